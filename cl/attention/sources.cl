/* Where a task's rows of q, k and v lie. */
#pragma once

#include "cl/attention/keys.cl"
#include "cl/tile/rows.cl"

/* Fills in each key's (page, row in it). A key that is absent, or in a bad page, gets page -1. */
INLINE void look_up_pages(const ptl_cl_attention *p, const buffers *x, const task *t, key_step step,
                          __local int2 *places)
{
    const __global int *pages =
        x->page_table + p->page_table.offset + (long)t->sequence * p->page_table.stride;
    for (int key = get_local_id(0); PAGED && key < KEYS; key += ITEMS) {
        int2 place = (int2)(-1, 0);
        if (key < step.count) {
            const int entry = (uint)(step.first + key) / p->page_size;
            const int page = pages[entry * p->page_stride];
            place = (int2)(page < p->pages ? page : -1, step.first + key - entry * p->page_size);
        }
        places[key] = place;
    }
}

/* Where the task's head of k or v starts. */
INLINE const __global element *head_of_keys(const ptl_cl_attention *p, const task *t,
                                            const ptl_cl_heads *heads, const __global void *data)
{
    return (const __global element *)data +
           origin_of(heads, PAGED ? 0 : t->sequence, t->first_head / (ordinal)p->group);
}

/* A step's rows of k or v, whose head starts at `head`. */
INLINE row_source rows_of_step(const task *t, key_step step, const ptl_cl_heads *heads,
                               const __global element *head, int cols, const __local int2 *places)
{
    return (row_source){head + (PAGED ? 0 : (t->key_origin + step.first) * heads->row_stride),
                        heads->batch_stride,
                        heads->row_stride,
                        heads->col_stride,
                        step.count,
                        cols,
                        PAGED,
                        places};
}

/* Fills in the table of the tile's rows, which can be read after a barrier. Returns those of q. */
INLINE row_source look_up_queries(const ptl_cl_attention *p, buffers *x, const task *t,
                                  __local int2 *places)
{
    for (int row = get_local_id(0); row < TILE_ROWS; row += ITEMS)
        places[row] = place_of_row(p, t, row);
    x->row_places = places;
    return (row_source){(const __global element *)x->q + offset_of_row(&p->q, t, (int2)0),
                        p->q.head_stride,
                        p->q.row_stride,
                        p->q.col_stride,
                        0,
                        p->width,
                        true,
                        places};
}
