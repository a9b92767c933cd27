/* On a CPU device, one work-item takes a band of rows. */
#pragma once

#include "cl/rows/cpu_lines.cl"
#include "cl/rows/teams.cl"

INLINE line line_of(const ptl_cl_rows *p, const team *t, int tensor, __global void *data, int row)
{
    const ptl_cl_matrix *x = &p->tensors[tensor];
    return (line){data, t->offsets[tensor] + row * x->outer_stride, x->inner_stride,
                  TYPE_OF(p, tensor)};
}
