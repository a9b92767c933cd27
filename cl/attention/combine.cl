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

#define NO_SHARE ((share){(float4)0, -INFINITY, 0})

/* Against one reference, so that the exponentials don't wait for each other. */
INLINE share add_shares(share total, const share *others, int count)
{
    float reference = total.reference;
    UNROLL
    for (int i = 0; i < count; i++)
        reference = fmax(reference, others[i].reference);
    const float shrink = total.reference == reference ? 1 : exp(total.reference - reference);
    total = (share){shrink * total.results, reference, shrink * total.sum};
    UNROLL
    for (int i = 0; i < count; i++) {
        const float weight =
            others[i].reference == reference ? 1 : exp(others[i].reference - reference);
        total.results += weight * others[i].results;
        total.sum += weight * others[i].sum;
    }
    return total;
}

/* Lanes of 32 work-items take a row's splits in turns. */
INLINE int count_lanes(void)
{
    return ((int)get_local_size(0) + 31) / 32;
}

/* The work-item's next few splits. Those that the tile doesn't use may hold anything. */
INLINE void load_splits(const ptl_cl_attention *p, const buffers *x, uint in_round, int row,
                        int first_col, int first_split, share *loaded)
{
    const int item = get_local_id(0), col = min(first_col + item % 32 * 4, p->tile_cols - 4);
    UNROLL
    for (int i = 0; i < AT_ONCE; i++) {
        const int split = min(first_split + i * count_lanes() + item / 32, p->splits - 1);
        const __global float *partial = partial_row(p, x, in_round + split, row);
        const float2 tail = *(const __global float2 *)(partial + p->tile_cols);
        loaded[i] = (share){*(const __global float4 *)(partial + col), tail.x, tail.y};
    }
}

/* `loaded` has the first of them already if `is_loaded`. */
INLINE share add_splits(const ptl_cl_attention *p, const buffers *x, const task *t, int row,
                        int first_col, bool is_loaded, share *loaded)
{
    share total = NO_SHARE;
    NO_UNROLL
    for (int first = 0; first < t->splits; first += AT_ONCE * count_lanes()) {
        if (first > 0 || !is_loaded)
            load_splits(p, x, t->in_round, row, first_col, first, loaded);
        UNROLL
        for (int i = 0; i < AT_ONCE; i++) {
            if (first + i * count_lanes() + (int)get_local_id(0) / 32 >= t->splits)
                loaded[i] = NO_SHARE;
        }
        total = add_shares(total, loaded, AT_ONCE);
    }
    return total;
}

/* The lanes' totals are added in order. */
INLINE void combine_row(const ptl_cl_attention *p, const buffers *x, const task *t, int row,
                        bool is_loaded, share *loaded, __local share *shares)
{
    const int item = get_local_id(0), across = min((int)get_local_size(0), 32);
    NO_UNROLL
    for (int first_col = 0; first_col < p->tile_cols; first_col += 4 * across) {
        const int col = first_col + item % 32 * 4;
        share total = add_splits(p, x, t, row, first_col, is_loaded && first_col == 0, loaded);
        barrier(CLK_LOCAL_MEM_FENCE);
        shares[item] = total;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < across && col < p->tile_cols) {
            share others[MOST_ITEMS / 32 - 1];
            UNROLL
            for (int lane = 1; lane < MOST_ITEMS / 32; lane++)
                others[lane - 1] = lane < count_lanes() ? shares[lane * 32 + item] : NO_SHARE;
            total = add_shares(total, others, MOST_ITEMS / 32 - 1);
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
    const uint tile_groups = (PTL_CL_MOST_ROWS(&p) - 1) / p.combined_rows + 1;
    const uint in_round = group / tile_groups * p.splits;
    const int first = group % tile_groups * p.combined_rows;
    /* Finding the task takes as long as these loads, and in decoding that shows. */
    share loaded[AT_ONCE];
    load_splits(&p, &x, in_round, first, 0, 0, loaded);
    const task t = find_task(&p, &x, in_round);
    const int end = t.splits > 1 ? min(first + p.combined_rows, t.tokens * t.heads) : 0;
    for (int row = first; row < end; row++)
        combine_row(&p, &x, &t, row, row == first, loaded, shares);
}
