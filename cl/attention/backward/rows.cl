/* The small kernels that run before and after the backward loops. Both take any work-group of 2^n
 * items. */
#define KEYS (p->step_keys)
#define FOR_KEYS false
#include "cl/attention/backward/visits.cl"

#define MOST_ITEMS 256

INLINE float4 load_four(const ptl_cl_statistics *p, const ptl_cl_heads *x, int dtype,
                        const __global void *data, long row_offset, int col)
{
    return to_floats(dtype, p->is_aligned
                                ? load_quad(dtype, data, row_offset + col)
                                : load_strided(dtype, data, row_offset + col * x->col_stride,
                                               x->col_stride, p->cols - col));
}

/* row_items neighbouring work-items share a row. */
KERNEL void find_statistics(const ptl_cl_statistics p, const __global void *out,
                            const __global void *d_out, const __global float *lse,
                            const __global float *d_lse, __global float2 *work)
{
    __local float shares[MOST_ITEMS];
    const uint item = get_local_id(0), in_row = item % p.row_items;
    ordinal batch = (p.first_group + get_group_id(0)) * ((uint)get_local_size(0) / p.row_items) +
                    item / p.row_items;
    const bool exists = batch < p.all_rows;
    const long token = take_digit(&batch, p.queries), head = take_digit(&batch, p.heads);
#define ROW_OF(x) (origin_of(&p.x, batch, head) + token * p.x.row_stride)
    float4 sums = 0;
#if ON_NVIDIA /* other compilers warn that they can't */
    _Pragma("unroll 4")
#endif
    for (int col = 4 * in_row; exists && col < p.cols; col += 4 * p.row_items)
        sums += load_four(&p, &p.out, p.out_dtype, out, ROW_OF(out), col) *
                load_four(&p, &p.d_out, p.d_out_dtype, d_out, ROW_OF(d_out), col);
    shares[item] = (sums.x + sums.y) + (sums.z + sums.w);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!exists || in_row > 0)
        return;
    float mean = p.has_d_lse ? -d_lse[ROW_OF(d_lse)] : 0;
    for (int i = 0; i < p.row_items; i++)
        mean += shares[item + i];
    /* A row that saw no key has no gradient, whatever came for it. */
    const float own = lse[ROW_OF(lse)];
    work[ROW_OF(statistics)] =
        own == -INFINITY ? (float2)(-INFINITY, 0) : (float2)(-own * p.lse_factor, mean);
}

/* A work-group adds up the splits of one tile, in order. */
KERNEL void add_splits(GRADIENT_PARAMETERS)
{
    const ptl_cl_attention *p = &g.side;
    if (is_idle(p, work))
        return;
    const buffers x = GRADIENT_BUFFERS;
    const task t = find_rows(p, &x, (p->first_group + get_group_id(0)) * p->splits);
    const int quads = p->tile_cols / 4;
    for (int i = get_local_id(0); i < t.tokens * 2 * quads; i += get_local_size(0)) {
        const int row = i / (2 * quads), in_row = i % (2 * quads);
        const bool is_second = in_row >= quads;
        if (!(is_second ? g.has_second : g.has_first))
            continue;
        float4 sum = 0;
        _Pragma("unroll 4")
        for (int split = 0; split < p->splits; split++)
            sum += ((const __global float4 *)partial_sums(p, &x, t.in_round + split, row))[in_row];
        const ptl_cl_heads to = is_second ? g.second : p->out;
        const int col = t.first_col + in_row % quads * 4;
        store_strided(p->out_dtype, is_second ? second : out,
                      offset_of_row(&to, &t, (int2)(0, row)) + col * to.col_stride, to.col_stride,
                      (is_second ? g.value_cols : p->width) - col, to_bits(p->out_dtype, sum));
    }
}
