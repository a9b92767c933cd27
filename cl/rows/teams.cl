/* Where a team's rows lie. */
#pragma once

#define UNGROUPED_HEADS

#include "cl/rows/arguments.h"
#include "cl/tile/batch.cl"

#define OUT PTL_CL_ROWS_OUT
#define KIND(p) (FIXED_KIND ? FIXED_KIND : (p)->kind)
#define TYPE_OF(p, tensor) (FIXED_KIND ? PTL_CL_KIND_TYPE(FIXED_KIND, tensor) : (p)->dtypes[tensor])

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
