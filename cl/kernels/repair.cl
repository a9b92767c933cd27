/* Plain multiply-add for the few sums that split operands can't be trusted with: Inf's rest is NaN,
 * values near FLT_MAX round up to Inf, and the rests of tiny values underflow. */

typedef struct operand_row {
    const __global element *start;
    long partner;
} operand_row;

INLINE operand_row find_row(const ptl_cl_product *p, const work *w, int side,
                            const __global element *data, int index)
{
    index = min(index, outer_count(w, side) - 1);
    data += w->origin[side];
    if (!IS_PAIRS(side))
        return (operand_row){data + outer_offset(p, w, side, index), 0};
    const int2 pair = find_pair(w->first_row + index, p->pair_width);
    return (operand_row){data + pair.x * p->a.outer_stride, (pair.y - pair.x) * p->a.outer_stride};
}

INLINE float value_in_row(const ptl_cl_product *p, const work *w, int side, operand_row row, long k)
{
    const __global element *at = row.start + inner_offset(p, w, side, k);
    return IS_PAIRS(side) ? to_float(at[0]) * to_float(at[row.partner]) : to_float(at[0]);
}

/* The magnitude below which underflow may have spoilt a sum of this tile. It is 0 unless a tiny
 * value came by, and even then so small that a softmax's vanishing weights need no repair. */
INLINE float find_doubt(const ptl_cl_product *p, const work *w, const __global element *a,
                        const __global element *b, bool saw_tiny, __local uint *shared)
{
    shared[0] = shared[1] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (saw_tiny)
        shared[0] = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!shared[0])
        return 0;
    float largest = 0;
    UNROLL
    for (int side = A; side <= B; side++) {
        const uint item = get_local_id(0);
        const operand_row row = find_row(p, w, side, side == A ? a : b, item % TILE_OUTER(side));
        _Pragma("unroll 4")
        for (long k = w->k_begin + item / TILE_OUTER(side); k < w->k_end;
             k += ITEMS / TILE_OUTER(side))
            largest = fmax(largest, fabs(value_in_row(p, w, side, row, k)));
    }
    atomic_max(&shared[1], as_uint(largest));
    barrier(CLK_LOCAL_MEM_FENCE);
    return as_float(shared[1]) * SMALLEST_SPLIT * (w->k_end - w->k_begin);
}

INLINE float4 repair(const ptl_cl_product *p, const work *w, const __global element *a,
                     const __global element *b, int row, int col, float4 sums, float doubt)
{
    const int4 trusted =
        (fabs(sums) >= doubt && fabs(sums) < INFINITY) || (int4)(0, 1, 2, 3) >= w->cols - col;
    if (all(trusted))
        return sums;
    const operand_row left = find_row(p, w, A, a, row);
    operand_row right[4];
    UNROLL
    for (int i = 0; i < 4; i++)
        right[i] = find_row(p, w, B, b, col + i);
    float4 total = 0;
    for (long k = w->k_begin; k < w->k_end;) {
        float4 sum = 0;
        NO_UNROLL
        for (const long stop = min(w->k_end, k + 256); k < stop; k++)
            sum += value_in_row(p, w, A, left, k) *
                   (float4)(value_in_row(p, w, B, right[0], k), value_in_row(p, w, B, right[1], k),
                            value_in_row(p, w, B, right[2], k), value_in_row(p, w, B, right[3], k));
        total += sum;
    }
    return select(total, sums, trusted);
}
