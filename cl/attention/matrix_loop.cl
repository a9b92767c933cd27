/* Fused attention on the tile layer, for mma, wmma, mfma and dpas. A work-group takes one task, and
 * each warp has whole rows, whose weights never leave its registers. A step's values are copied
 * while its scores are made, and the next step's keys while those values are multiplied. */
#include "cl/attention/non_finite.cl"
#include "cl/tile/row_tiles.cl"

#include "cl/attention/epilogue.cl"

#define KEY_FRAGMENTS (KEYS / 16)
#define VALUE_BYTES ROW_TILE_BYTES(KEYS, TILE_COLS, false)

typedef struct storage {
    uint4 queries[ROW_TILE_BYTES(TILE_ROWS, WIDTH, true) / 16];
    uint4 keys[ROW_TILE_BYTES(KEYS, WIDTH, true) / 16];
    uint4 values[VALUE_BYTES / 16];
    marks found;
    int2 query_places[TILE_ROWS];
    int2 key_places[2][PAGED ? KEYS : 1];
    int dirty_step; /* the latest in which clear_non_finite() found any */
} storage;

INLINE void multiply_scores(row_tile queries, row_tile keys, float *scores)
{
    UNROLL_ON_GPU
    for (int i = 0; i < SCORES; i++)
        scores[i] = 0;
    UNROLL_TERMS
    for (int term = 0; term < WIDTH; term += 16) {
        frag_a lefts[ROW_FRAGMENTS];
        frag_b rights[KEY_FRAGMENTS];
        UNROLL_ON_GPU
        for (int i = 0; i < ROW_FRAGMENTS; i++)
            lefts[i] = load_a_from_rows(queries, WARP_NUMBER * WARP_ROWS + 16 * i, term);
        UNROLL_ON_GPU
        for (int j = 0; j < KEY_FRAGMENTS; j++)
            rights[j] = load_b_from_rows(keys, 16 * j, term);
        mma(scores, lefts, ROW_FRAGMENTS, rights, KEY_FRAGMENTS);
    }
}

INLINE void multiply_values(const float *weights, row_tile values, float *results)
{
    UNROLL_ON_GPU
    for (int key = 0; key < KEY_FRAGMENTS; key++) {
        frag_a lefts[ROW_FRAGMENTS];
        UNROLL_ON_GPU
        for (int i = 0; i < ROW_FRAGMENTS; i++)
            lefts[i] = acc_to_a(weights + (i * KEY_FRAGMENTS + key) * ACC_SIZE);
        UNROLL_ON_GPU
        for (int j = 0; j < COL_FRAGMENTS; j++) {
            const frag_b right = load_b_from_rows(values, 16 * key, 16 * j);
            UNROLL_ON_GPU
            for (int i = 0; i < ROW_FRAGMENTS; i++)
                mma(results + (i * COL_FRAGMENTS + j) * ACC_SIZE, lefts + i, 1, &right, 1);
        }
    }
}

INLINE void await_rows(const tile_copy *copy, row_tile to)
{
    finish_rows(copy, to);
    commit_copies();
    AWAIT_COPIES(0);
    barrier(CLK_LOCAL_MEM_FENCE);
}

KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void attend(ATTENTION_PARAMETERS)
{
    __local storage shared __attribute__((aligned(128)));
    buffers x = ATTENTION_BUFFERS;
    const row_tile queries = {(__local uchar *)shared.queries, TILE_ROWS, WIDTH, false, true};
    const row_tile keys = {(__local uchar *)shared.keys, KEYS, WIDTH, true, true};
    const row_tile values = {(__local uchar *)shared.values, KEYS, TILE_COLS, true, false};
    const task t = find_task(&p, &x, p.first_group + get_group_id(0));
    const __global element *k_head = head_of_keys(&p, &t, &p.k, k);
    const __global element *v_head = head_of_keys(&p, &t, &p.v, v) + t.first_col * p.v.col_stride;

    key_step step = step_at(&p, &x, &t, t.first_step);
    look_up_pages(&p, &x, &t, step, shared.key_places[t.first_step % 2]);
    row_source from = look_up_queries(&p, &x, &t, shared.query_places);
    if (get_local_id(0) == 0)
        shared.dirty_step = -1;
    barrier(CLK_LOCAL_MEM_FENCE);
    tile_copy copy;
    if (step.count > 0) {
        start_rows(&copy, queries, &from);
        finish_rows(&copy, queries);
        from = rows_of_step(&t, step, &p.k, k_head, p.width, shared.key_places[t.first_step % 2]);
        start_rows(&copy, keys, &from);
    }

    softmax s;
    float scores[SCORES], results[RESULTS], factors[OWN_ROWS];
    start_softmax(&s, results);
    NO_UNROLL
    for (int index = t.first_step; index < t.end_step; index++) {
        const __local int2 *places = shared.key_places[index % 2];
        await_rows(&copy, keys);
        const row_source v_rows =
            rows_of_step(&t, step, &p.v, v_head, p.cols - t.first_col, places);
        start_rows(&copy, values, &v_rows);
        const key_step next = step_at(&p, &x, &t, index + 1);
        look_up_pages(&p, &x, &t, next, shared.key_places[(index + 1) % 2]);
        multiply_scores(queries, keys, scores);
        await_rows(&copy, values);
        from = rows_of_step(&t, next, &p.k, k_head, p.width, shared.key_places[(index + 1) % 2]);
        if (next.count > 0)
            start_rows(&copy, keys, &from);

        make_logits(&p, places, scores);
        const bool hides_keys = MASK_DTYPE || cuts_band(&t, step);
        if (hides_keys) {
            apply_masks(&p, &x, &t, step, scores);
            if (clear_non_finite(shared.values, VALUE_BYTES, get_local_id(0), ITEMS))
                atomic_xchg(&shared.dirty_step, index);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        take_weights(&p, &s, scores, 0);
        rescale_results(&s, results);
        multiply_values(scores, values, results);
        if (hides_keys && shared.dirty_step == index) {
            mark_non_finite(&v_rows, &shared.found, get_local_id(0), ITEMS);
            barrier(CLK_LOCAL_MEM_FENCE);
            add_non_finite(&p, &x, &t, step, &shared.found, results);
        }
        step = next;
    }
    if (finish_softmax(&p, &x, &t, &s, results, factors, 0))
        store_tile(&p, &x, &t, results, factors);
}
