/* The small kernels that run before and after a loop. Both take any work-group of 2^n items. */
#define KEYS (p->step_keys)
#include "cl/attention/finish.cl"
#include "cl/attention/keys.cl"
#include "cl/attention/sequences.cl"

#define AT_ONCE 4

/* Four columns of a row, over some of its splits. */
typedef struct share {
    float4 results;
    float reference, sum;
} share;

INLINE share add_shares(share a, share b)
{
    const float reference = fmax(a.reference, b.reference);
    const float a_weight = a.reference == reference ? 1 : exp(a.reference - reference);
    const float b_weight = b.reference == reference ? 1 : exp(b.reference - reference);
    return (share){a_weight * a.results + b_weight * b.results, reference,
                   a_weight * a.sum + b_weight * b.sum};
}

/* The loads of a few splits start together. */
INLINE share add_splits(const ptl_cl_attention *p, const buffers *x, const task *t, int row,
                        int col, int first, int stride)
{
    share total = {(float4)0, -INFINITY, 0};
    NO_UNROLL
    for (; first < t->splits; first += AT_ONCE * stride) {
        share loaded[AT_ONCE];
        UNROLL
        for (int i = 0; i < AT_ONCE; i++) {
            const __global float *partial =
                partial_row(p, x, t->in_round + min(first + i * stride, t->splits - 1), row);
            const float2 tail = *(const __global float2 *)(partial + p->tile_cols);
            loaded[i] = (share){*(const __global float4 *)(partial + col), tail.x, tail.y};
        }
        UNROLL
        for (int i = 0; i < AT_ONCE; i++) {
            if (first + i * stride < t->splits)
                total = add_shares(total, loaded[i]);
        }
    }
    return total;
}

/* Lanes of 32 work-items take the row's splits in turns, and are then added in order. */
INLINE void combine_row(const ptl_cl_attention *p, const buffers *x, const task *t, int row,
                        __local share *shares)
{
    const int item = get_local_id(0), items = get_local_size(0);
    const int across = min(items, 32), lanes = (items + 31) / 32;
    NO_UNROLL
    for (int first_col = 0; first_col < p->tile_cols; first_col += 4 * across) {
        const int col = first_col + item % 32 * 4;
        share total = add_splits(p, x, t, row, min(col, p->tile_cols - 4), item / 32, lanes);
        barrier(CLK_LOCAL_MEM_FENCE);
        shares[item] = total;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < across && col < p->tile_cols) {
            NO_UNROLL
            for (int lane = 1; lane < lanes; lane++)
                total = add_shares(total, shares[lane * 32 + item]);
            const int2 place = place_of_row(t, row);
            const float factor = finish_row(p, x, t, place, total.reference, total.sum, col == 0);
            store_strided(p->out_dtype, x->out,
                          offset_of_row(&p->out, t, place) +
                              (t->first_col + col) * p->out.col_stride,
                          p->out.col_stride, p->cols - t->first_col - col,
                          to_bits(p->out_dtype, factor * total.results));
        }
    }
}

/* A work-group takes some rows of a tile. One whose keys weren't split is already stored. */
KERNEL void combine(ATTENTION_PARAMETERS)
{
    __local share shares[MOST_ITEMS];
    if (is_idle(&p, work))
        return;
    const buffers x = ATTENTION_BUFFERS;
    const uint group = p.first_group + get_group_id(0);
    const uint tile_groups = (p.tile_tokens * p.pack_heads - 1) / p.combined_rows + 1;
    const task t = find_task(&p, &x, group / tile_groups * p.splits);
    const int first = group % tile_groups * p.combined_rows;
    const int end = t.splits > 1 ? min(first + p.combined_rows, t.tokens * t.heads) : 0;
    for (int row = first; row < end; row++)
        combine_row(&p, &x, &t, row, shares);
}
