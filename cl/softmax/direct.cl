/* Softmax on rows where they lie. `extra` is a layout's table, or the slices' partial sums. */
#include "cl/softmax/softmax.cl"

KERNEL __attribute__((reqd_work_group_size(GROUP_ITEMS, 1, 1))) void
softmax(const ptl_cl_softmax p, const __global void *a, const __global void *gradient,
        __global void *out, __global void *relative, __global void *extra)
{
    __local float4 scratch[SCRATCH_QUADS + KEEPING_ITEMS * ELEMENTS / 4];
    const row r = find_row(&p, extra);
    run_row(&p, &r, a, gradient, out, relative, extra, (__local float *)scratch);
}
