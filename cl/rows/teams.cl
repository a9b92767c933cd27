/* Where a team's rows lie, and access to their pieces. The host defines WIDTH as 4 if every row is
 * made of aligned quads, and else as 1. */
#pragma once

#define UNGROUPED_HEADS

#include "cl/rows/arguments.h"
#include "cl/rows/pieces.cl"
#include "cl/tile/batch.cl"

#define OUT PTL_CL_ROWS_OUT
#define KIND(p) (FIXED_KIND ? FIXED_KIND : (p)->kind)
#define TYPE_OF(p, tensor) PTL_CL_KIND_TYPE(KIND(p), tensor)

/* NVIDIA's kernels also take smaller groups, which hand their registers on sooner. */
#if ON_NVIDIA
#define ROW_KERNEL KERNEL
#define LAUNCHED_ITEMS ((int)get_local_size(0))
#else
#define ROW_KERNEL KERNEL __attribute__((reqd_work_group_size(GROUP_ITEMS, 1, 1)))
#define LAUNCHED_ITEMS GROUP_ITEMS
#endif

typedef struct team {
    long number, slice;
    int shift, lane;
    int rows;              /* 0 for a team beyond the last */
    long first, end;       /* this item's first column, and the end of the slice */
    long offsets[OUT + 1]; /* of each tensor's first row */
} team;

INLINE team find_team(const ptl_cl_rows *p)
{
    const int item = get_local_id(0);
    team t;
    t.shift = GROUP_ITEMS == 1 ? 0 : p->team_shift;
    t.lane = item & ((1 << t.shift) - 1);
    t.number = (p->first_group + get_group_id(0)) * (LAUNCHED_ITEMS >> t.shift) + (item >> t.shift);
    ordinal rest = t.number;
    t.slice = p->slices > 1 ? take_digit(&rest, p->slices) : 0;
    const long row = take_digit(&rest, p->bands) * p->band_rows;
    t.rows = t.number < p->teams ? left_of(row, p->rows, p->band_rows) : 0;
    t.first = t.slice * p->slice_cols + t.lane * WIDTH;
    t.end = t.rows ? min((t.slice + 1) * p->slice_cols, p->cols) : 0;
    const long4 origins = origins_in_batch(&p->batch, rest, &p->tensors[0], &p->tensors[1],
                                           &p->tensors[2], &p->tensors[OUT]);
    t.offsets[0] = origins.x + row * p->tensors[0].outer_stride;
    t.offsets[1] = origins.y + row * p->tensors[1].outer_stride;
    t.offsets[2] = origins.z + row * p->tensors[2].outer_stride;
    t.offsets[OUT] = origins.w + row * p->tensors[OUT].outer_stride;
    return t;
}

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

/* For kernels without sums: visits the team's columns, for IN_FLIGHT rows from `row` on at a time.
 * On a GPU that is one turn, and a loop would only cost registers. */
#if ON_CPU
#define IN_FLIGHT 1
#define FOR_EACH_PLACE(row, col, t)           \
    NO_UNROLL                                 \
    for (int row = 0; row < (t)->rows; row++) \
        NO_UNROLL                             \
    for (long col = (t)->first; col < (t)->end; col += WIDTH << (t)->shift)
#else
#define IN_FLIGHT PTL_CL_ROWS_IN_FLIGHT
#define FOR_EACH_PLACE(row, col, t) \
    const int row = 0;              \
    const long col = (t)->first;    \
    if (col < (t)->end)
#endif
