/* Which row a team of softmax's work-items takes, and where it lies. */
#pragma once

#include "cl/softmax/arguments.h"

#define UNGROUPED_HEADS
#include "cl/tile/batch.cl"

#define SLICES (LONG_ROWS && !SPARSE)
#define SHIFT_OF_BLOCK (BLOCK_SHIFT ? BLOCK_SHIFT : p->block_shift)

typedef struct row {
    int shift, lane;
    int pieces; /* that an item uses, so that a row which doesn't fill its team is spread evenly */
    bool exists;
    long begin, end; /* the entries that this team covers */
    long live_end;   /* the entries from here on are masked, as columns rise along a row */
    long number;
    long a, gradient, out, relative; /* each matrix's offset of the row */
    long first_partial;
    int slice;
    const __global int *positions; /* of the row's blocks */
    long fringe;                   /* this item's entry in it */
    bool has_fringe, has_live_fringe;
} row;

/* How many of a sparse row's entries lie before a column. */
INLINE long entries_before(const ptl_cl_softmax *p, const __global int *positions, int count,
                           long col)
{
    /* A causal layout has no block beyond the diagonal, so the last one is tried first. */
    int before = 0;
    long last_end = col;
    for (int probe = count - 1; before < count; probe = before + (count - before) / 2) {
        const long position = positions[probe];
        if (position << SHIFT_OF_BLOCK < col) {
            before = probe + 1;
            last_end = (position + 1) << SHIFT_OF_BLOCK;
        } else {
            count = probe;
        }
    }
    return ((long)before << SHIFT_OF_BLOCK) - max(last_end - col, 0L);
}

/* It leaves the pieces and the fringe to rows.cl. */
INLINE row row_of_item(const ptl_cl_softmax *p, const __global int4 *table, int item)
{
    row r = {0};
    ordinal batch = p->first_group + get_group_id(0);
    long first_block = 0;
#if SPARSE
    const int4 job = table[take_digit(&batch, p->jobs)];
    r.shift = job.w;
    r.exists = item >> r.shift < job.z;
    const int in_job = job.y + min(item >> r.shift, job.z - 1);
    const int4 line = table[p->jobs + job.x + (in_job >> SHIFT_OF_BLOCK)];
    const int in_matrix = in_job & ((1 << SHIFT_OF_BLOCK) - 1);
    batch = batch * p->layout_heads + line.x;
    r.number = ((long)line.y << SHIFT_OF_BLOCK) + in_matrix;
    first_block = line.z;
    r.positions = (const __global int *)(table + p->jobs + p->lines) + first_block;
    r.end = r.exists ? (long)line.w << SHIFT_OF_BLOCK : 0;
#else
    r.shift = p->team_shift;
    batch = batch * (GROUP_ITEMS >> r.shift) + (item >> r.shift);
    r.exists = batch < p->teams;
    r.first_partial = batch;
    if (SLICES && p->slices > 1)
        r.slice = take_digit(&batch, p->slices);
    r.first_partial -= r.slice;
    r.begin = r.slice * p->slice_cols;
    r.end = !r.exists ? r.begin : SLICES ? min(r.begin + p->slice_cols, p->cols) : p->cols;
    r.number = take_digit(&batch, p->rows);
    const long in_matrix = r.number;
#endif
    r.lane = item & ((1 << r.shift) - 1);
    r.live_end = p->is_causal ? r.number + p->query_offset + 1 : r.end;
#if SPARSE
    if (p->is_causal)
        r.live_end = entries_before(p, r.positions, line.w, r.live_end);
#endif

    const long4 origins =
        origins_in_batch(&p->batch, batch, &p->a, &p->gradient, &p->out, &p->relative);
#define ROW_OFFSET(x) (first_block * p->x.block_stride + in_matrix * p->x.outer_stride)
    r.a = origins.x + ROW_OFFSET(a);
    r.gradient = origins.y + ROW_OFFSET(gradient);
    r.out = origins.z + ROW_OFFSET(out);
    r.relative = origins.w + r.number * p->relative.outer_stride;
    return r;
}
