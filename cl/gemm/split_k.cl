/* Finishes a split-K GEMM. Partial sums lie as (slice, batch, m, n padded to fours), and are
 * added in slice order, which keeps the result the same from run to run. */
#include "cl/gemm/epilogue.cl"
#include "cl/gemm/schedule.cl"

__kernel void add_slices(const ptl_cl_gemm p, const __global float4 *partials, __global void *c,
                         const __global void *bias)
{
    const long index = get_global_id(0);
    const long slice_quads = p.slice_stride / 4;
    if (index >= slice_quads)
        return;
    float4 acc = partials[index];
    _Pragma("unroll 8")
    for (int slice = 1; slice < p.slices; slice++)
        acc += partials[index + slice * slice_quads];

    ordinal rest = index;
    const long col = 4 * take_digit(&rest, (p.n + 3) / 4);
    const long row = take_digit(&rest, p.m);
    work w;
    find_batch(&p, rest, &w);
    const long along = p.block_shift ? grouped_offset(&p, C, col) : col * p.c.inner_stride;
    const int count = left_of(col, p.n, 4);
    apply_epilogue(&p, p.alpha, c, w.origin[C] + row * p.c.outer_stride + along, count, acc,
                   load_bias(&p, bias, find_bias(&p, rest), row, col, count));
}
