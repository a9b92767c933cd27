/* A side of attention's backward pass on the tile layer. A work-group holds two tiles of rows, and
 * takes two tiles of the other side's at each step. */
#define UNPACKED_HEADS
#include "cl/attention/fragment_products.cl"

#include "cl/attention/backward/gradients.cl"

#define HELD_BYTES ROW_TILE_BYTES(TILE_ROWS, WIDTH, true)
#define STEP_BYTES ROW_TILE_BYTES(KEYS, WIDTH, true)
/* A step's rows are multiplied along and across. Where fragments can't be read either way from one
 * tile, the task's columns are copied a second time. */
#define COPIES_TWICE (!COPIES_ASYNCHRONOUSLY)
#define ACROSS_BYTES (COPIES_TWICE ? ROW_TILE_BYTES(KEYS, TILE_COLS, false) : 0)
#define STAGE_BYTES (2 * STEP_BYTES + (1 + FOR_KEYS) * ACROSS_BYTES)

typedef struct storage {
    uint4 held[2][HELD_BYTES / 16];
    uint4 stages[STAGES][STAGE_BYTES / 16];
    float4 statistics[2][KEYS / 2];
} storage;

/* `which` is 0 for the side's k, and 1 for its v. */
INLINE row_tile tile_along(__local uchar *stage, int which, uint veil)
{
    return (row_tile){stage + which * STEP_BYTES, KEYS, WIDTH, true, true, veil};
}

INLINE row_tile tile_across(__local uchar *stage, int which, int first_col, uint veil)
{
    const uint start = COPIES_TWICE
                           ? 2 * STEP_BYTES + which * ACROSS_BYTES
                           : which * STEP_BYTES + (TILE_COLS < WIDTH ? first_col * KEYS * 2 : 0);
    return (row_tile){stage + start, KEYS, TILE_COLS, true, false, veil};
}

INLINE void copy_rows(row_tile to, row_source from)
{
    tile_copy copy;
    start_rows(&copy, to, &from);
    finish_rows(&copy, to);
}

INLINE void copy_step(const ptl_cl_gradients *g, const buffers *x, const task *visit, key_step step,
                      __local uchar *stage, uint veil)
{
    const ptl_cl_attention *p = &g->side;
    const int col = visit->first_col;
    if (step.count == 0)
        return;
    copy_rows(tile_along(stage, 0, veil), other_rows(p, &p->k, x->k, visit, step, 0, p->width));
    copy_rows(tile_along(stage, 1, veil),
              other_rows(p, &p->v, x->v, visit, step, 0, g->value_cols));
    if (COPIES_TWICE)
        copy_rows(tile_across(stage, 0, col, veil),
                  other_rows(p, &p->k, x->k, visit, step, col, p->width));
    if (COPIES_TWICE && FOR_KEYS)
        copy_rows(tile_across(stage, 1, col, veil),
                  other_rows(p, &p->v, x->v, visit, step, col, g->value_cols));
}

INLINE void add_visit(const ptl_cl_gradients *g, const buffers *x, const __global void *partner,
                      const task *visit, __local storage *shared, float *first_sums,
                      float *second_sums)
{
    const ptl_cl_attention *p = &g->side;
    const int item = get_local_id(0);
    row_tile held = {(__local uchar *)shared->held[0], TILE_ROWS, WIDTH, false, true};
    row_tile held_partner = {(__local uchar *)shared->held[1], TILE_ROWS, WIDTH, false, true};
    key_step step = step_at(p, x, visit, visit->first_step);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (step.count > 0) {
        held.veil = held_partner.veil = (uint)visit->first_step >> 31;
        copy_rows(held, held_rows(p, &p->q, x->q, visit, p->width));
        copy_rows(held_partner, held_rows(p, &g->partner, partner, visit, g->value_cols));
    }
    statistics s;
    load_row_statistics(g, x, visit, &s);
    float2 ahead = load_step_statistics(g, x, visit, step, item);
    if (STAGES > 1)
        copy_step(g, x, visit, step, (__local uchar *)shared->stages[visit->first_step % STAGES],
                  0);

    NO_UNROLL
    for (int index = visit->first_step; index < visit->end_step; index++) {
        const uint veil = held.veil = held_partner.veil = (uint)index >> 31;
        __local uchar *stage = (__local uchar *)shared->stages[(uint)index % STAGES];
        __local float2 *of_step = (__local float2 *)shared->statistics[index & 1];
        if (STAGES == 1)
            copy_step(g, x, visit, step, stage, veil);
        if (FOR_KEYS && item < KEYS)
            of_step[item] = ahead;
        s.of_step = of_step;
        commit_copies();
        AWAIT_COPIES(0);
        barrier(CLK_LOCAL_MEM_FENCE);
        const key_step next = step_at(p, x, visit, index + 1);
        if (STAGES > 1)
            copy_step(g, x, visit, next, (__local uchar *)shared->stages[(index + 1U) % STAGES],
                      veil);
        ahead = load_step_statistics(g, x, visit, next, item);

        float scores[SCORES], products[SCORES];
        multiply_scores(held, 0, tile_along(stage, 0, veil), scores);
        multiply_scores(held_partner, 0, tile_along(stage, 1, veil), products);
        find_gradients(g, x, visit, step, &s, scores, products);
        const row_tile across = tile_across(stage, 0, visit->first_col, veil);
        UNROLL_CALLS(key, KEY_FRAGMENTS, multiply_values(products, across, key, first_sums));
        if (FOR_KEYS) {
            const row_tile d_out = tile_across(stage, 1, visit->first_col, veil);
            UNROLL_CALLS(key, KEY_FRAGMENTS, multiply_values(scores, d_out, key, second_sums));
        }
        if (STAGES == 1)
            barrier(CLK_LOCAL_MEM_FENCE);
        step = next;
    }
}

KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void differentiate(GRADIENT_PARAMETERS)
{
    __local storage shared __attribute__((aligned(128)));
    if (is_idle(&g.side, work))
        return;
    const buffers x = GRADIENT_BUFFERS;
    const task t = find_rows(&g.side, &x, g.side.first_group + get_group_id(0));
    float first_sums[RESULTS], second_sums[RESULTS];
    clear(first_sums, RESULTS);
    clear(second_sums, RESULTS);
    outcome o = {0, t.is_bad};
    NO_UNROLL
    for (ordinal number = 0; number < count_visits(&g, &t); number++) {
        const task visit = find_visit(&g, &x, &t, number);
        note_visit(&visit, &o);
        add_visit(&g, &x, partner, &visit, &shared, first_sums, second_sums);
    }
    store_gradients(&g, &x, &t, o, second, first_sums, second_sums);
}
