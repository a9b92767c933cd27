/* Fused attention on the tile layer, for mma, wmma, mfma and dpas. A work-group takes one task, and
 * each warp has whole rows, whose weights never leave its registers. A step's values are copied
 * while its scores are made, and the next step's keys while those values are multiplied. */
#include "cl/attention/fragment_products.cl"
#include "cl/attention/non_finite.cl"

#include "cl/attention/epilogue.cl"

#define VALUE_BYTES ROW_TILE_BYTES(KEYS, TILE_COLS, false)

#define QUERY_BYTES ROW_TILE_BYTES(TILE_ROWS, WIDTH, true)
#define KEY_BYTES ROW_TILE_BYTES(KEYS, WIDTH, true)
/* With HOLDS_QUERIES they only pass through, to registers, and the keys and values take their
 * place.
 */
#define KEYS_START (HOLDS_QUERIES ? 0 : QUERY_BYTES)
#define VALUES_START (KEYS_START + KEY_BYTES)
#define TILES_END \
    (VALUES_START + VALUE_BYTES > QUERY_BYTES ? VALUES_START + VALUE_BYTES : QUERY_BYTES)

typedef struct storage {
    uint4 tiles[TILES_END / 16];
    marks found;
    task kept; /* for the masks and the epilogue, so that it takes no registers */
    query_rows rows;
    paged_rows pages[2];
    int dirty_step; /* the latest in which clear_non_finite() found any */
} storage;

INLINE void clear_non_finite(__local storage *shared, int step_index)
{
    __local uint4 *values = shared->tiles + VALUES_START / 16;
    if (!finds_non_finite(values, VALUE_BYTES, get_local_id(0), ITEMS))
        return;
    NO_UNROLL
    for (int i = get_local_id(0); i < VALUE_BYTES / 16; i += ITEMS)
        values[i] = finite_only(values[i]);
    atomic_xchg(&shared->dirty_step, step_index);
}

/* From global memory, where no vendor's layout is in the way. */
INLINE void mark_non_finite(const row_source *values, __local marks *found)
{
    NO_UNROLL
    for (uint i = get_local_id(0); i < KEYS * COL_FRAGMENTS; i += ITEMS) {
        const int key = i / COL_FRAGMENTS, fragment = i % COL_FRAGMENTS;
        uint2 words[4];
        UNROLL
        for (int j = 0; j < 4; j++)
            words[j] = load_from_row(values, key, 16 * fragment + 4 * j).xy;
        found->words[key][fragment] = marks_of(words[0]) | marks_of(words[1]) << 4 |
                                      marks_of(words[2]) << 8 | marks_of(words[3]) << 12;
    }
}

KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void attend(ATTENTION_PARAMETERS)
{
    __local storage shared __attribute__((aligned(128)));
    if (is_idle(&p, work))
        return;
    buffers x = ATTENTION_BUFFERS;
    __local uchar *tiles = (__local uchar *)shared.tiles;
    row_tile queries = {tiles, TILE_ROWS, WIDTH, false, true};
    row_tile keys = {tiles + KEYS_START, KEYS, WIDTH, true, true};
    row_tile values = {tiles + VALUES_START, KEYS, TILE_COLS, true, false};
    const task t = find_task(&p, &x, p.first_group + get_group_id(0));
    const __global element *k_head = head_of_keys(&p, &t, &p.k, k);
    const __global element *v_head = head_of_keys(&p, &t, &p.v, v) + t.first_col * p.v.col_stride;

    key_step step = step_at(&p, &x, &t, t.first_step);
    look_up_pages(&p, &x, &t, step, &shared.pages[t.first_step % 2]);
    row_source from = look_up_queries(&p, &x, &t, &shared.rows);
    if (get_local_id(0) == 0) {
        shared.kept = t;
        shared.dirty_step = -1;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    tile_copy copy = {0};
    frag_a held[WIDTH / 16 * ROW_FRAGMENTS];
    if (step.count > 0)
        start_rows(&copy, queries, &from);
    if (HOLDS_QUERIES) {
        await_rows(&copy, queries);
        UNROLL_CALLS(i, WIDTH / 16, load_queries(queries, 16 * i, held + i * ROW_FRAGMENTS));
        barrier(CLK_LOCAL_MEM_FENCE);
    } else {
        finish_rows(&copy, queries);
    }
    from = rows_of_step(&t, step, &p.k, k_head, p.width, shared.pages[t.first_step % 2].k);
    if (step.count > 0)
        start_rows(&copy, keys, &from);

    softmax s;
    float scores[SCORES], results[RESULTS], factors[OWN_ROWS];
    start_softmax(&s, results);
    NO_UNROLL
    for (int index = t.first_step; index < t.end_step; index++) {
        const __local paged_rows *own_pages = &shared.pages[index % 2];
        queries.veil = keys.veil = values.veil = (uint)index >> 31;
        await_rows(&copy, keys);
        const row_source v_rows =
            rows_of_step(&t, step, &p.v, v_head, p.cols - t.first_col, own_pages->v);
        start_rows(&copy, values, &v_rows);
        const key_step next = step_at(&p, &x, &t, index + 1);
        look_up_pages(&p, &x, &t, next, &shared.pages[(index + 1) % 2]);
        multiply_scores(queries, held, keys, scores);
        await_rows(&copy, values);
        from = rows_of_step(&t, next, &p.k, k_head, p.width, shared.pages[(index + 1) % 2].k);
        if (next.count > 0)
            start_rows(&copy, keys, &from);

        make_logits(&p, own_pages, scores);
        const bool hides_keys = MASK_DTYPE || cuts_band(&t, step);
        if (hides_keys) {
            const task own = shared.kept;
            apply_masks(&p, &x, &own, step, scores);
            clear_non_finite(&shared, index);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        take_weights(&p, &s, scores, USUAL_SLACK, 0);
        rescale_results(&s, results);
        UNROLL_CALLS(key, KEY_FRAGMENTS, multiply_values(scores, values, key, results));
        if (hides_keys && shared.dirty_step == index) {
            mark_non_finite(&v_rows, &shared.found);
            barrier(CLK_LOCAL_MEM_FENCE);
            const task own = shared.kept;
            add_non_finite(&p, &x, &own, step, &shared.found, results);
        }
        step = next;
    }
    const task own = shared.kept;
    if (finish_softmax(&p, &x, &own, &s, results, factors, 0))
        store_tile(&p, &x, &own, results, factors);
}
