/* rotary on a CPU device. */
#include "cl/rotary/arguments.h"
#include "cl/rows/cpu_runs.cl"

#define PREFETCH_BYTES 4096 /* how far ahead x is fetched */

INLINE void turn_by(float16 cosines, float16 sines, float16 *a, float16 *b)
{
    const float16 turned = *a * cosines - *b * sines;
    *b = *b * cosines + *a * sines;
    *a = turned;
}

/* Interleaved pairs fill two neighbouring vectors. */
INLINE void turn(bool is_interleaved, long pairs, const line *lines, long pair, int count)
{
    const long first = is_interleaved ? 2 * pair : pair;
    const long second = first + (is_interleaved ? WIDTH : pairs);
    const int first_count = is_interleaved ? min(2 * count, WIDTH) : count;
    const int second_count = 2 * count - first_count;
    const float16 one = load_values(lines[X], first, first_count);
    const float16 other = load_values(lines[X], second, second_count);
    float16 a = is_interleaved ? (float16)(one.even, other.even) : one;
    float16 b = is_interleaved ? (float16)(one.odd, other.odd) : other;
    turn_by(load_values(lines[COS], pair, count), load_values(lines[SIN], pair, count), &a, &b);
    store_values(lines[OUT], first, first_count,
                 is_interleaved ? (float16)(a.lo, b.lo).s08192a3b4c5d6e7f : a);
    store_values(lines[OUT], second, second_count,
                 is_interleaved ? (float16)(a.hi, b.hi).s08192a3b4c5d6e7f : b);
}

INLINE void load_ahead(line x, long col, float16 *values)
{
    prefetch_address((ulong)address_of(PTL_CL_BF16, x, col) + PREFETCH_BYTES);
    load_run(PTL_CL_BF16, x, col, values);
}

/* This and the next return how many pairs they turned. */
INLINE long turn_bf16_halves(const line *lines, long pairs, bool streams)
{
    long pair = 0;
    NO_UNROLL
    for (; pair + RUN <= pairs; pair += RUN) {
        float16 a[2], b[2], cosines[2], sines[2];
        load_ahead(lines[X], pair, a);
        load_ahead(lines[X], pairs + pair, b);
        load_run(PTL_CL_BF16, lines[COS], pair, cosines);
        load_run(PTL_CL_BF16, lines[SIN], pair, sines);
        turn_by(cosines[0], sines[0], &a[0], &b[0]);
        turn_by(cosines[1], sines[1], &a[1], &b[1]);
        store_run(PTL_CL_BF16, lines[OUT], pair, a, streams);
        store_run(PTL_CL_BF16, lines[OUT], pairs + pair, b, streams);
    }
    return pair;
}

INLINE long turn_bf16_neighbours(const line *lines, long pairs, bool streams)
{
    const line cosines = {lines[COS].data, lines[COS].offset, 1, PTL_CL_BF16};
    const line sines = {lines[SIN].data, lines[SIN].offset, 1, PTL_CL_BF16};
    long pair = 0;
    NO_UNROLL
    for (; pair + WIDTH <= pairs; pair += WIDTH) {
        float16 sides[2];
        load_ahead(lines[X], 2 * pair, sides);
        turn_by(load_values(cosines, pair, WIDTH), load_values(sines, pair, WIDTH), &sides[0],
                &sides[1]);
        store_run(PTL_CL_BF16, lines[OUT], 2 * pair, sides, streams);
    }
    return pair;
}

ROW_KERNEL void rotary(const ptl_cl_rotary arguments, __global void *x, __global void *cosines,
                       __global void *sines, __global void *out)
{
    const ptl_cl_rows *p = &arguments.rows;
    const long pairs = arguments.pairs;
    const team t = find_team(p);
    const bool is_interleaved = KIND(p) & PTL_CL_KIND_FLAG;
    bool has_runs = true;
    for (int i = 0; i <= OUT; i++)
        has_runs &= TYPE_OF(p, i) == PTL_CL_BF16 && p->tensors[i].inner_stride == 1;
    const bool streams = has_runs && pairs % (is_interleaved ? WIDTH : RUN) == 0 &&
                         should_stream(p, &t, pairs + p->cols, x, out);
    for (int row = 0; row < t.rows; row++) {
        const line lines[] = {line_of(p, &t, X, x, row), line_of(p, &t, COS, cosines, row),
                              line_of(p, &t, SIN, sines, row), line_of(p, &t, OUT, out, row)};
        long done = 0;
        if (has_runs)
            done = is_interleaved ? turn_bf16_neighbours(lines, pairs, streams)
                                  : turn_bf16_halves(lines, pairs, streams);
        FOR_EACH_VECTOR(done, pairs, turn(is_interleaved, pairs, lines, col, count));
        FOR_EACH_VECTOR(2 * pairs, pairs + p->cols,
                        store_values(lines[OUT], col, count, load_values(lines[X], col, count)));
    }
    end_streaming(streams);
}
