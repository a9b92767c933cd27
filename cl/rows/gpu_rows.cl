/* Access to the pieces of a team's rows on a GPU. The host defines WIDTH as 4 if every row is made
 * of aligned quads, and else as 1. */
#pragma once

#include "cl/rows/pieces.cl"
#include "cl/rows/teams.cl"

#define IN_FLIGHT PTL_CL_ROWS_IN_FLIGHT

INLINE long bytes_across(const ptl_cl_rows *p, int tensor, long cols)
{
    return cols * (WIDTH > 1 ? 1 : p->tensors[tensor].inner_stride) * SIZE_OF(TYPE_OF(p, tensor));
}

/* Where a column of one of the team's rows lies in a tensor's buffer. */
INLINE long bytes_to(const ptl_cl_rows *p, const team *t, int tensor, int row, long col)
{
    return (t->offsets[tensor] + row * p->tensors[tensor].outer_stride) *
               SIZE_OF(TYPE_OF(p, tensor)) +
           bytes_across(p, tensor, col);
}

INLINE raw_piece load_from(const ptl_cl_rows *p, int tensor, const __global char *from,
                           bool is_wanted)
{
    return load_piece(WIDTH, TYPE_OF(p, tensor), from, is_wanted, false);
}

INLINE piece values_of(const ptl_cl_rows *p, int tensor, raw_piece bits)
{
    return NARROW(widened(TYPE_OF(p, tensor), bits));
}

INLINE void store_result(const ptl_cl_rows *p, __global char *to, piece values, bool is_wanted)
{
    store_piece(WIDTH, TYPE_OF(p, OUT), to, (float4)(values), is_wanted);
}
