/* Fused attention by plain multiply-add, for any GPU, type and width. Slabs of q and k come first,
 * then slabs of the weights and v. Each is loaded while the one before is multiplied. */
#include "cl/attention/slabs.cl"

#include "cl/attention/epilogue.cl"
#include "cl/attention/mask.cl"

INLINE ulong find_hidden(const float *scores)
{
    ulong hidden = 0;
    UNROLL
    for (int i = 0; i < SCORES; i++)
        hidden |= (ulong)(scores[i] == -INFINITY) << i;
    return hidden;
}

KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void attend(ATTENTION_PARAMETERS)
{
    __local slab slabs[2] __attribute__((aligned(16)));
    __local float scratch[ROW_ITEMS * PITCH(TILE_ROWS)] __attribute__((aligned(16)));
    __local task kept; /* for the masks and the epilogue, so that it takes no registers */
    __local query_rows rows;
    __local paged_rows pages[2];
    buffers x = ATTENTION_BUFFERS;
    const task t = find_task(&p, &x, p.first_group + get_group_id(0));
    const __global element *k_head = head_of_keys(&p, &t, &p.k, k);
    const __global element *v_head = head_of_keys(&p, &t, &p.v, v) + t.first_col * p.v.col_stride;

    key_step step = step_at(&p, &x, &t, t.first_step);
    look_up_pages(&p, &x, &t, step, &pages[t.first_step % 2]);
    const row_source q_rows = look_up_queries(&p, &x, &t, &rows);
    row_source k_rows = rows_of_step(&t, step, &p.k, k_head, p.width, pages[t.first_step % 2].k);
    if (get_local_id(0) == 0)
        kept = t;
    barrier(CLK_LOCAL_MEM_FENCE);
    loads ahead;
    load_quads(&q_rows, (int2)0, TILE_ROWS, TERMS, ahead.left);
    load_quads(&k_rows, (int2)0, KEYS, TERMS, ahead.right);

    softmax s;
    float scores[SCORES], results[RESULTS], factors[OWN_ROWS];
    start_softmax(&s, results);
    int turn = 0;
    NO_UNROLL
    for (int index = t.first_step; index < t.end_step; index++) {
        const __local paged_rows *own_pages = &pages[index % 2];
        const row_source v_rows =
            rows_of_step(&t, step, &p.v, v_head, p.cols - t.first_col, own_pages->v);
        UNROLL
        for (int i = 0; i < SCORES; i++)
            scores[i] = 0;
        NO_UNROLL
        for (int term = 0; term < max(p.width, 1); term += TERMS, turn ^= 1) {
            store_transposed(ahead.left, TILE_ROWS, slabs[turn].left);
            store_transposed(ahead.right, KEYS, slabs[turn].right);
            barrier(CLK_LOCAL_MEM_FENCE);
            if (term + TERMS < p.width) {
                load_quads(&q_rows, (int2)(0, term + TERMS), TILE_ROWS, TERMS, ahead.left);
                load_quads(&k_rows, (int2)(0, term + TERMS), KEYS, TERMS, ahead.right);
            }
            multiply_slab(&slabs[turn], KEYS, false, scores);
        }

        load_quads(&v_rows, (int2)0, TERMS, TILE_COLS, ahead.right);
        const key_step next = step_at(&p, &x, &t, index + 1);
        look_up_pages(&p, &x, &t, next, &pages[(index + 1) % 2]);
        k_rows = rows_of_step(&t, next, &p.k, k_head, p.width, pages[(index + 1) % 2].k);
        make_logits(&p, own_pages, scores);
        const bool hides_keys = MASK_DTYPE || cuts_band(&t, step);
        ulong hidden = 0;
        if (hides_keys) {
            const task own = kept;
            apply_masks(&p, &x, &own, step, scores);
            hidden = find_hidden(scores);
        }
        take_weights(&p, &s, scores, USUAL_SLACK, scratch);
        rescale_results(&s, results);
        if (hidden) {
            UNROLL
            for (int i = 0; i < SCORES; i++)
                scores[i] = hidden >> i & 1 ? -0.0f : scores[i];
        }

        NO_UNROLL
        for (int key = 0; key < step.count; key += TERMS, turn ^= 1) {
            UNROLL
            for (int first = 0; first < KEYS / ROW_ITEMS; first += RUN)
                store_weights(scores, first, key, slabs[turn].left);
            store_values(ahead.right, slabs[turn].right);
            barrier(CLK_LOCAL_MEM_FENCE);
            if (key + TERMS < step.count) {
                load_quads(&v_rows, (int2)(key + TERMS, 0), TERMS, TILE_COLS, ahead.right);
            } else {
                load_quads(&q_rows, (int2)0, TILE_ROWS, TERMS, ahead.left);
                load_quads(&k_rows, (int2)0, KEYS, TERMS, ahead.right);
            }
            multiply_slab(&slabs[turn], TILE_COLS, hides_keys, results);
        }
        step = next;
    }
    const task own = kept;
    if (finish_softmax(&p, &x, &own, &s, results, factors, scratch))
        store_tile(&p, &x, &own, results, factors);
}
