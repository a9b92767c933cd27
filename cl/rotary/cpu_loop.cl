/* rotary on a CPU device. */
#include "cl/rotary/arguments.h"
#include "cl/rows/cpu_rows.cl"

/* Interleaved pairs fill two neighbouring vectors. */
INLINE void turn(bool is_interleaved, long pairs, const line *lines, long pair, int count)
{
    const long first = is_interleaved ? 2 * pair : pair;
    const long second = first + (is_interleaved ? WIDTH : pairs);
    const int first_count = is_interleaved ? min(2 * count, WIDTH) : count;
    const int second_count = 2 * count - first_count;
    const float16 one = load_values(lines[X], first, first_count);
    const float16 other = load_values(lines[X], second, second_count);
    const float16 a = is_interleaved ? (float16)(one.even, other.even) : one;
    const float16 b = is_interleaved ? (float16)(one.odd, other.odd) : other;
    const float16 cosines = load_values(lines[COS], pair, count);
    const float16 sines = load_values(lines[SIN], pair, count);
    const float16 turned_a = a * cosines - b * sines, turned_b = b * cosines + a * sines;
    store_values(lines[OUT], first, first_count,
                 is_interleaved ? (float16)(turned_a.lo, turned_b.lo).s08192a3b4c5d6e7f : turned_a);
    store_values(lines[OUT], second, second_count,
                 is_interleaved ? (float16)(turned_a.hi, turned_b.hi).s08192a3b4c5d6e7f : turned_b);
}

ROW_KERNEL void rotary(const ptl_cl_rotary arguments, __global void *x, __global void *cosines,
                       __global void *sines, __global void *out)
{
    const ptl_cl_rows *p = &arguments.rows;
    const long pairs = arguments.pairs;
    const team t = find_team(p);
    for (int row = 0; row < t.rows; row++) {
        const line lines[] = {line_of(p, &t, X, x, row), line_of(p, &t, COS, cosines, row),
                              line_of(p, &t, SIN, sines, row), line_of(p, &t, OUT, out, row)};
        FOR_EACH_VECTOR(0, pairs, turn(KIND(p) & PTL_CL_KIND_FLAG, pairs, lines, col, count));
        FOR_EACH_VECTOR(2 * pairs, pairs + p->cols,
                        store_values(lines[OUT], col, count, load_values(lines[X], col, count)));
    }
}
