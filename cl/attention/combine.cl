/* The small kernels that run before and after a loop. Both take any work-group of 2^n items. */
#define KEYS (p->step_keys)
#include "cl/attention/finish.cl"
#include "cl/attention/keys.cl"

#define MOST_ITEMS 256

/* Lanes of 32 work-items take the row's splits in turns, and are then added in order. */
INLINE void combine_row(const ptl_cl_attention *p, const buffers *x, const task *t, int row,
                        __local float4 *shares, __local float *sums)
{
    const int item = get_local_id(0), items = get_local_size(0);
    const int across = min(items, 32), lanes = items / across;
    const __global float *first = partial_row(p, x, t->in_round, row);
    const long pitch = partial_row(p, x, t->in_round + 1, row) - first;

    float reference = -INFINITY;
    for (int split = item; split < t->splits; split += items)
        reference = fmax(reference, first[split * pitch + p->tile_cols]);
    barrier(CLK_LOCAL_MEM_FENCE);
    sums[item] = reference;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int other = 0; other < min(items, t->splits); other++)
        reference = fmax(reference, sums[other]);

    for (int first_col = 0; first_col < p->tile_cols; first_col += 4 * across) {
        const int col = first_col + item % across * 4;
        float4 results = 0;
        float sum = 0;
        _Pragma("unroll 4")
        for (int split = item / across; split < t->splits; split += lanes) {
            const __global float *partial = first + split * pitch;
            const float2 own = *(const __global float2 *)(partial + p->tile_cols);
            const float weight = own.x == reference ? 1 : exp(own.x - reference);
            results += weight * *(const __global float4 *)(partial + min(col, p->tile_cols - 4));
            sum += weight * own.y;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        shares[item] = results;
        sums[item] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < across && col < p->tile_cols) {
            for (int lane = 1; lane < lanes; lane++) {
                results += shares[lane * across + item];
                sum += sums[lane * across + item];
            }
            const int2 place = place_of_row(p, t, row);
            results *= finish_row(p, x, t, place, reference, sum, col == 0);
            store_strided(
                p->out_dtype, x->out,
                offset_of_row(&p->out, t, place) + (t->first_col + col) * p->out.col_stride,
                p->out.col_stride, p->cols - t->first_col - col, to_bits(p->out_dtype, results));
        }
    }
}

/* A work-group takes some rows of a tile. One whose keys weren't split is already stored. */
KERNEL void combine(ATTENTION_PARAMETERS)
{
    __local float4 shares[MOST_ITEMS];
    __local float sums[MOST_ITEMS];
    const buffers x = ATTENTION_BUFFERS;
    const uint group = p.first_group + get_group_id(0);
    const uint tile_groups = (p.tile_tokens * p.pack_heads - 1) / p.combined_rows + 1;
    const task t = find_task(&p, &x, group / tile_groups * p.splits);
    const int first = group % tile_groups * p.combined_rows;
    const int end = t.splits > 1 ? min(first + p.combined_rows, t.tokens * p.pack_heads) : 0;
    for (int row = first; row < end; row++)
        combine_row(&p, &x, &t, row, shares, sums);
}

/* One work-group writes the bounds that find_packed_sequence() reads. Each start is raised to the
 * greatest so far, so that no row has two sequences, whatever the table holds. */
KERNEL void order_starts(ATTENTION_PARAMETERS)
{
    __local int greatest[MOST_ITEMS];
    __global int *bounds = (__global int *)work;
    const int item = get_local_id(0), count = p.packed_sequences + 1;
    const int each = (count + get_local_size(0) - 1) / get_local_size(0);
    const int first = item * each, end = min(first + each, count);
    int bound = 0;
    for (int i = first; i < end; i++)
        bound = max(bound, entry_of(query_starts, &p.query_starts, i));
    greatest[item] = bound;
    barrier(CLK_LOCAL_MEM_FENCE);
    bound = 0;
    for (int other = 0; other < item && first < end; other++)
        bound = max(bound, greatest[other]);
    for (int i = first; i < end; i++) {
        bound = max(bound, entry_of(query_starts, &p.query_starts, i));
        bounds[i + 1] = min(bound, p.queries);
    }
    if (item == 0) {
        bounds[0] = 0;
        bounds[count + 1] = p.queries;
    }
}
