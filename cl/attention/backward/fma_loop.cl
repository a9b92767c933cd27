/* A side of attention's backward pass by plain multiply-add, for any GPU, type and width. Each
 * product alternates between the two slabs, going on from where the last left off. */
#define UNPACKED_HEADS
#include "cl/attention/slabs.cl"

#include "cl/attention/backward/gradients.cl"

INLINE void multiply_rows(row_source held, row_source others, __local slab *slabs, int *turn,
                          float *acc)
{
    loads ahead;
    load_quads(&held, (int2)0, TILE_ROWS, TERMS, ahead.left);
    load_quads(&others, (int2)0, KEYS, TERMS, ahead.right);
    clear(acc, SCORES);
    NO_UNROLL
    for (int term = 0; term < max(held.cols, 1); term += TERMS, *turn ^= 1) {
        store_transposed(ahead.left, TILE_ROWS, slabs[*turn].left);
        store_transposed(ahead.right, KEYS, slabs[*turn].right);
        barrier(CLK_LOCAL_MEM_FENCE);
        load_quads(&held, (int2)(0, term + TERMS), TILE_ROWS, TERMS, ahead.left);
        load_quads(&others, (int2)(0, term + TERMS), KEYS, TERMS, ahead.right);
        multiply_slab(&slabs[*turn], KEYS, false, acc);
    }
}

INLINE void multiply_weights(const float *weights, row_source others, __local slab *slabs,
                             int *turn, float *sums)
{
    loads ahead;
    load_quads(&others, (int2)0, TERMS, TILE_COLS, ahead.right);
    NO_UNROLL
    for (int key = 0; key < others.rows; key += TERMS, *turn ^= 1) {
        UNROLL
        for (int first = 0; first < KEYS / ROW_ITEMS; first += RUN)
            store_weights(weights, first, key, slabs[*turn].left);
        store_values(ahead.right, slabs[*turn].right);
        barrier(CLK_LOCAL_MEM_FENCE);
        load_quads(&others, (int2)(key + TERMS, 0), TERMS, TILE_COLS, ahead.right);
        multiply_slab(&slabs[*turn], TILE_COLS, false, sums);
    }
}

KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void differentiate(GRADIENT_PARAMETERS)
{
    __local slab slabs[2] __attribute__((aligned(16)));
    __local float2 of_step[KEYS];
    const ptl_cl_attention *p = &g.side;
    const buffers x = GRADIENT_BUFFERS;
    const task t = find_rows(p, &x, p->first_group + get_group_id(0));
    float first_sums[RESULTS], second_sums[RESULTS], scores[SCORES], products[SCORES];
    clear(first_sums, RESULTS);
    clear(second_sums, RESULTS);
    outcome o = {0, t.is_bad};
    int turn = 0;
    NO_UNROLL
    for (ordinal number = 0; number < count_visits(&g, &t); number++) {
        const task visit = find_visit(&g, &x, &t, number);
        note_visit(&visit, &o);
        statistics s = {.of_step = of_step};
        load_row_statistics(&g, &x, &visit, &s);
        NO_UNROLL
        for (int index = visit.first_step; index < visit.end_step; index++) {
            const key_step step = step_at(p, &x, &visit, index);
            for (int i = get_local_id(0); FOR_KEYS && i < KEYS; i += ITEMS)
                of_step[i] = load_step_statistics(&g, &x, &visit, step, i);
            multiply_rows(held_rows(p, &p->q, q, &visit, p->width),
                          other_rows(p, &p->k, k, &visit, step, 0, p->width), slabs, &turn, scores);
            multiply_rows(held_rows(p, &g.partner, partner, &visit, g.value_cols),
                          other_rows(p, &p->v, v, &visit, step, 0, g.value_cols), slabs, &turn,
                          products);
            find_gradients(&g, &x, &visit, step, &s, scores, products);
            multiply_weights(products, other_rows(p, &p->k, k, &visit, step, t.first_col, p->width),
                             slabs, &turn, first_sums);
            if (FOR_KEYS)
                multiply_weights(scores,
                                 other_rows(p, &p->v, v, &visit, step, t.first_col, g.value_cols),
                                 slabs, &turn, second_sums);
        }
    }
    store_gradients(&g, &x, &t, o, second, first_sums, second_sums);
}
