/* portile_merge_attention. row_items neighbouring work-items share a row. */
#include "cl/attention/arguments.h"
#include "cl/tile/batch.cl"

/* A side that saw no key adds nothing, whatever it holds. */
INLINE float4 weighted(const ptl_cl_matrix *x, int dtype, const __global void *data,
                       long row_offset, long col, int count, float lse, float weight)
{
    const long offset = row_offset + col * x->inner_stride;
    if (lse == -INFINITY)
        return 0;
    return weight * to_floats(dtype, x->vector_width >= 4 ? load_quad(dtype, data, offset)
                                                          : load_strided(dtype, data, offset,
                                                                         x->inner_stride, count));
}

KERNEL void merge(const ptl_cl_merge p, const __global void *out_a, const __global float *lse_a,
                  const __global void *out_b, const __global float *lse_b, __global void *out,
                  __global float *lse)
{
    const uint item = get_local_id(0), in_row = item % p.row_items;
    ordinal number = (p.first_group + get_group_id(0)) * ((uint)get_local_size(0) / p.row_items) +
                     item / p.row_items;
    const bool exists = number < p.all_rows;
    const long row = take_digit(&number, p.rows);
    const long4 outs =
        origins_in_batch(&p.batch, number, &p.out_a, &p.out_b, &p.out, &p.out) +
        row * (long4)(p.out_a.outer_stride, p.out_b.outer_stride, p.out.outer_stride, 0);
    const long4 lses =
        origins_in_batch(&p.batch, number, &p.lse_a, &p.lse_b, &p.lse, &p.lse) +
        row * (long4)(p.lse_a.outer_stride, p.lse_b.outer_stride, p.lse.outer_stride, 0);
    const float a = exists ? lse_a[lses.x] : 0, b = exists ? lse_b[lses.y] : 0;
    /* `lse` may be a side's own. */
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (!exists)
        return;

    const float largest = fmax(a, b);
    const float a_share = a == -INFINITY ? 0 : exp(a - largest);
    const float b_share = b == -INFINITY ? 0 : exp(b - largest), sum = a_share + b_share;
    if (p.has_lse && in_row == 0)
        lse[lses.z] = largest + log(sum);
    for (long col = 4 * in_row; col < p.cols; col += 4 * p.row_items) {
        const int count = left_of(col, p.cols, 4);
        const uint4 bits =
            to_bits(p.out_dtype,
                    weighted(&p.out_a, p.a_dtype, out_a, outs.x, col, count, a, a_share / sum) +
                        weighted(&p.out_b, p.b_dtype, out_b, outs.y, col, count, b, b_share / sum));
        if (p.out.vector_width >= 4)
            store_quad(p.out_dtype, out, outs.z + col, bits);
        else
            store_strided(p.out_dtype, out, outs.z + col * p.out.inner_stride, p.out.inner_stride,
                          count, bits);
    }
}
