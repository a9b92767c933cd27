/* Stores a tile of rows' results. */
#pragma once

#include "cl/taylor/rows.cl"

INLINE slab slab_in(__local shared_memory *shared)
{
    return (slab){(__local float *)shared->passing.slab, SLAB_COLS};
}

/* Makes SLAB_COLS columns of the sums readable by all. */
INLINE void share_sums(const task *t, __local shared_memory *shared, const float *acc,
                       int first_col)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL_ON_GPU
    for (int stack = 0; stack < SLAB_COLS / 16; stack++) {
        UNROLL_ON_GPU
        for (int fragment = 0; fragment < t->fragments; fragment++) {
            UNROLL
            for (int i = 0; i < ACC_SIZE; i += ACC_RUN)
                put_run(slab_in(shared),
                        (int2)(row_in_group(fragment * ACC_ROWS + acc_row(i)),
                               16 * stack + acc_coord(i).y),
                        acc + (first_col / 16 + stack) * STACK + fragment * ACC_SIZE + i, ACC_RUN);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void store_slab(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                       int first_col, int cols, __global void *out)
{
    enum { ACROSS = SLAB_COLS / 4 };
    /* It comes last, as its product with a multiplier alone may underflow. */
    const float scale = FACTOR_GRADIENTS ? p->rows.power * p->rows.mantissa : 1;
    const long origin = t->rows.out + t->first_row * p->out.outer_stride +
                        (t->first_col + first_col) * p->out.inner_stride;
#if ITEMS > 1
    /* The usual tile has a loop without branches. */
    if (!shared->is_irregular && t->count == GROUP_ROWS && cols == TILE_COLS &&
        p->out_dtype == DTYPE && p->out.vector_width >= 4) {
        const int2 first = (int2)((uint)t->item / ACROSS, (uint)t->item % ACROSS * 4);
        __global element *to =
            (__global element *)out + origin + first.x * p->out.outer_stride + first.y;
        UNROLL_ON_GPU
        for (int row = 0; row < GROUP_ROWS;
             row += ITEMS / ACROSS, to += ITEMS / ACROSS * p->out.outer_stride) {
            const float4 x = shared->multipliers[first.x + row] *
                             take_quad(slab_in(shared), first + (int2)(row, 0)) * scale;
#if UNIT && DTYPE != PTL_CL_F32
            *(__global uint2 *)to = (uint2)(pack_pair(DTYPE, x.x, x.y), pack_pair(DTYPE, x.z, x.w));
#else
            store_quad(DTYPE, to, 0, to_bits(DTYPE, x));
#endif
        }
        return;
    }
#endif
    NO_UNROLL
    for (uint which = t->item; which < t->count * ACROSS; which += ITEMS) {
        const int2 at = (int2)(which / ACROSS, which % ACROSS * 4);
        const float multiplier = shared->multipliers[at.x];
        const int4 spoilt_from = *(const __local int4 *)&shared->spoilt_from[first_col + at.y];
        const float4 sums =
            turn_in_tile(p, at.x) >= spoilt_from ? NAN : take_quad(slab_in(shared), at);
        if (shared->stands[at.x] == READY && first_col + at.y < cols)
            store_results(&p->out, p->out_dtype, out,
                          origin + at.x * p->out.outer_stride + at.y * p->out.inner_stride,
                          cols - first_col - at.y, multiplier == 0 ? 0 : multiplier * sums * scale,
                          0);
    }
}

/* The READY rows, each times its multiplier. */
INLINE void store_rows(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                       const float *acc, long end_col, __global void *out)
{
    const int cols = left_of(t->first_col, end_col, TILE_COLS);
    UNROLL_CALLS(i, TILE_COLS / SLAB_COLS, {
        share_sums(t, shared, acc, i * SLAB_COLS);
        store_slab(p, t, shared, i * SLAB_COLS, cols, out);
    });
}
