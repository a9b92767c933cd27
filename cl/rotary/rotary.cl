/* The rotary embedding. A work-item reads both values of its pairs, so it can run in place. */
#include "cl/rotary/arguments.h"
#include "cl/rows/gpu_rows.cl"

/* The pieces are the pairs' two sides, or else hold them one after the other. */
INLINE void turn(bool is_interleaved, piece *first, piece *second, piece cosines, piece sines)
{
    piece a = *first, b = *second;
#if WIDTH == 4
    if (is_interleaved) {
        a = (piece)((*first).even, (*second).even);
        b = (piece)((*first).odd, (*second).odd);
    }
#endif
    const piece turned_a = a * cosines - b * sines, turned_b = b * cosines + a * sines;
    *first = turned_a;
    *second = turned_b;
#if WIDTH == 4
    if (is_interleaved) {
        *first = (piece)(turned_a.lo, turned_b.lo).xzyw;
        *second = (piece)(turned_a.hi, turned_b.hi).xzyw;
    }
#endif
}

ROW_KERNEL void rotary(const ptl_cl_rotary arguments, const __global char *x,
                       const __global char *cosines, const __global char *sines, __global char *out)
{
    const ptl_cl_rows *p = &arguments.rows;
    const bool is_interleaved = KIND(p) & PTL_CL_KIND_FLAG;
    const team t = find_team(p);
    const long col = t.first;
    if (col >= t.end)
        return;
    const bool is_pair = col < arguments.pairs;
    const long of_pair = is_interleaved ? 2 * col : col;
    const long first = is_pair ? of_pair : col + arguments.pairs;
    const long second = first + (is_interleaved ? WIDTH : arguments.pairs);
    raw_piece bits[IN_FLIGHT][4];
    UNROLL
    for (int i = 0; i < IN_FLIGHT; i++) {
        const bool exists = i < t.rows, turns = exists && is_pair;
        bits[i][0] = load_from(p, X, x + bytes_to(p, &t, X, i, first), exists);
        bits[i][1] = load_from(p, X, x + bytes_to(p, &t, X, i, second), turns);
        bits[i][2] = load_from(p, COS, cosines + bytes_to(p, &t, COS, i, col), turns);
        bits[i][3] = load_from(p, SIN, sines + bytes_to(p, &t, SIN, i, col), turns);
    }
    UNROLL
    for (int i = 0; i < IN_FLIGHT; i++) {
        const bool exists = i < t.rows;
        piece a = values_of(p, X, bits[i][0]), b = values_of(p, X, bits[i][1]);
        if (is_pair)
            turn(is_interleaved, &a, &b, values_of(p, COS, bits[i][2]),
                 values_of(p, SIN, bits[i][3]));
        store_result(p, out + bytes_to(p, &t, OUT, i, first), a, exists);
        store_result(p, out + bytes_to(p, &t, OUT, i, second), b, exists && is_pair);
    }
}
