/* Where a task's rows of q, k and v lie. */
#pragma once

#include "cl/attention/keys.cl"
#include "cl/tile/rows.cl"

/* The offsets of a step's paged keys in k and in v. */
typedef struct paged_rows {
    long k[PAGED ? KEYS : 1], v[PAGED ? KEYS : 1];
} paged_rows;

/* A key in a bad page doesn't exist. */
INLINE void look_up_pages(const ptl_cl_attention *p, const buffers *x, const task *t, key_step step,
                          __local paged_rows *rows)
{
    const __global int *pages =
        x->page_table + p->page_table.offset + (long)t->sequence * p->page_table.stride;
    for (int key = get_local_id(0); PAGED && key < KEYS; key += ITEMS) {
        const int entry = (uint)(step.first + key) / p->page_size;
        const int row = step.first + key - entry * p->page_size;
        const int page = key < step.count ? pages[entry * p->page_stride] : -1;
        const bool exists = page >= 0 && page < p->pages;
        rows->k[key] = exists ? page * p->k.batch_stride + row * p->k.row_stride : NO_ROW;
        rows->v[key] = exists ? page * p->v.batch_stride + row * p->v.row_stride : NO_ROW;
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
                               const __global element *head, int cols, const __local long *offsets)
{
    return (row_source){head + (PAGED ? 0 : (t->key_origin + step.first) * heads->row_stride),
                        heads->row_stride,
                        heads->col_stride,
                        step.count,
                        cols,
                        PAGED,
                        offsets};
}

typedef struct query_rows {
    long offsets[TILE_ROWS];
    int2 places[TILE_ROWS];
} query_rows;

/* Fills in the tables of the tile's rows, which can be read after a barrier. Returns those of q. */
INLINE row_source look_up_queries(const ptl_cl_attention *p, buffers *x, const task *t,
                                  __local query_rows *rows)
{
    for (int row = get_local_id(0); row < TILE_ROWS; row += ITEMS) {
        const int2 place = place_of_row(t, row);
        rows->places[row] = place;
        rows->offsets[row] = place.x >= 0 ? offset_of_row(&p->q, t, place) - p->q.offset : NO_ROW;
    }
    x->row_places = rows->places;
    return (row_source){(const __global element *)x->q + p->q.offset,
                        0,
                        p->q.col_stride,
                        0,
                        p->width,
                        true,
                        rows->offsets};
}
