/* Attention's two kinds of product on the tile layer: rows by rows, and weights by rows. */
#pragma once

#include "cl/attention/fragment_layout.cl"
#include "cl/tile/row_tiles.cl"

INLINE void load_queries(row_tile queries, int term, frag_a *lefts)
{
    UNROLL_ON_GPU
    for (int i = 0; i < ROW_FRAGMENTS; i++)
        lefts[i] = load_a_from_rows(queries, WARP_NUMBER * WARP_ROWS + 16 * i, term);
}

/* For the 16 terms from `term` on. */
INLINE void multiply_keys(const frag_a *lefts, row_tile keys, int term, float *scores)
{
    frag_b rights[KEY_FRAGMENTS];
    UNROLL_ON_GPU
    for (int j = 0; j < KEY_FRAGMENTS; j++)
        rights[j] = load_b_from_rows(keys, 16 * j, term);
    mma(scores, lefts, ROW_FRAGMENTS, rights, KEY_FRAGMENTS);
}

INLINE void multiply_scores(row_tile queries, const frag_a *held, row_tile keys, float *scores)
{
    UNROLL_ON_GPU
    for (int i = 0; i < SCORES; i++)
        scores[i] = 0;
#if HOLDS_QUERIES
    UNROLL_CALLS(i, WIDTH / 16, multiply_keys(held + i * ROW_FRAGMENTS, keys, 16 * i, scores));
#else
    UNROLL_TERMS
    for (int term = 0; term < WIDTH; term += 16) {
        frag_a lefts[ROW_FRAGMENTS];
        load_queries(queries, term, lefts);
        multiply_keys(lefts, keys, term, scores);
    }
#endif
}

/* For the 16 keys of fragment `key`. */
INLINE void multiply_values(const float *weights, row_tile values, int key, float *results)
{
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

INLINE void await_rows(const tile_copy *copy, row_tile to)
{
    finish_rows(copy, to);
    commit_copies();
    AWAIT_COPIES(0);
    barrier(CLK_LOCAL_MEM_FENCE);
}
