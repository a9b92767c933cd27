/* Attention's products by plain multiply-add. They go through local memory in slabs of TERMS terms,
 * as f32 (term, outer). ROW_ITEMS work-items share OWN_ROWS rows, and hold their scores and results
 * in runs of four: softmax.cl says what such a layout supplies. */
#pragma once

#include "cl/attention/sources.cl"

#define TERMS PTL_CL_SLAB_TERMS
#define ROW_ITEMS (ITEMS * OWN_ROWS / TILE_ROWS)
#define SCORES (OWN_ROWS * KEYS / ROW_ITEMS)
#define RESULTS (OWN_ROWS * TILE_COLS / ROW_ITEMS)
#define RUN 4
#define NEIGHBOURS 4
#define weight_exp2 exp2
#define logit_tanh tanh

/* Two neighbours share their columns and the next but one their rows, which lets local memory serve
 * a vector load in half the usual cycles. */
INLINE int own_row(int index)
{
    const uint item = get_local_id(0);
    return (item / (2 * ROW_ITEMS) * 2 + item % 2) * 4 + index / 4 * (4 * ITEMS / ROW_ITEMS) +
           index % 4;
}

INLINE int first_own_col(void)
{
    return (uint)get_local_id(0) / 2 % ROW_ITEMS * 4;
}

INLINE int row_index(int index, int cols)
{
    return index / (cols / ROW_ITEMS);
}

INLINE int col_distance(int index, int cols)
{
    return index % (cols / ROW_ITEMS) / 4 * (4 * ROW_ITEMS) + index % 4;
}

#define PITCH(outers) ((outers) + PTL_CL_SLAB_PADDING)

/* A barrier must come between two uses of `scratch`. */
INLINE void share_rows(float *values, __local float *scratch, bool sums)
{
    UNROLL
    for (int i = 0; i < OWN_ROWS; i += 4)
        *(__local float4 *)(scratch + first_own_col() / 4 * PITCH(TILE_ROWS) + own_row(i)) =
            (float4)(values[i], values[i + 1], values[i + 2], values[i + 3]);
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL
    for (int i = 0; i < OWN_ROWS; i += 4) {
        float4 all = sums ? 0 : -INFINITY;
        UNROLL_TERMS
        for (int item = 0; item < ROW_ITEMS; item++) {
            const float4 one = *(__local float4 *)(scratch + item * PITCH(TILE_ROWS) + own_row(i));
            all = sums ? all + one : fmax(all, one);
        }
        values[i] = all.x, values[i + 1] = all.y, values[i + 2] = all.z, values[i + 3] = all.w;
    }
}

#define share_max(values, scratch) share_rows(values, scratch, false)
#define share_sum(values, scratch) share_rows(values, scratch, true)

#define WIDEST (KEYS > TILE_COLS ? KEYS : TILE_COLS)
#define QUADS(outers) (((outers) * TERMS / 4 + ITEMS - 1) / ITEMS)

typedef struct slab {
    float left[TERMS * PITCH(TILE_ROWS)], right[TERMS * PITCH(WIDEST)];
} slab;

/* A slab on its way to local memory. */
typedef struct loads {
    uint4 left[QUADS(TILE_ROWS)], right[QUADS(WIDEST)];
} loads;

/* The (row, column) of a work-item's quad in a piece of a matrix that is `cols` wide. */
INLINE int2 quad_corner(int index, uint cols)
{
    const uint number = (uint)get_local_id(0) % ITEMS + index * ITEMS;
    return (int2)(number / (cols / 4), number % (cols / 4) * 4);
}

INLINE void load_quads(const row_source *from, int2 corner, int rows, int cols, uint4 *quads)
{
    UNROLL
    for (int i = 0; i < QUADS(rows * cols / TERMS); i++) {
        const int2 at = quad_corner(i, cols);
        if (at.x < rows)
            quads[i] = load_from_row(from, corner.x + at.x, corner.y + at.y);
    }
}

INLINE void store_transposed(const uint4 *quads, int rows, __local float *to)
{
    UNROLL
    for (int i = 0; i < QUADS(rows); i++) {
        const int2 at = quad_corner(i, TERMS);
        const float4 four = loaded_values(quads[i]);
        __local float *column = to + at.y * PITCH(rows) + at.x;
        if (at.x < rows) {
            column[0] = four.x;
            column[PITCH(rows)] = four.y;
            column[2 * PITCH(rows)] = four.z;
            column[3 * PITCH(rows)] = four.w;
        }
    }
}

INLINE void store_values(const uint4 *quads, __local float *to)
{
    UNROLL
    for (int i = 0; i < QUADS(TILE_COLS); i++) {
        const int2 at = quad_corner(i, TILE_COLS);
        if (at.x < TERMS)
            *(__local float4 *)(to + at.x * PITCH(TILE_COLS) + at.y) = loaded_values(quads[i]);
    }
}

/* Those of the work-item's run of keys from score `first` on, if they lie in the slab at `key`. */
INLINE void store_weights(const float *weights, int first, int key, __local float *to)
{
    const uint term = first_own_col() + col_distance(first, KEYS) - key;
    const int pitch = KEYS / ROW_ITEMS;
    if (term >= TERMS)
        return;
    UNROLL
    for (int i = 0; i < OWN_ROWS; i++) {
        const float *column = weights + i / 4 * 4 * pitch + first + i % 4;
        *(__local float4 *)(to + (term + i % 4) * PITCH(TILE_ROWS) + own_row(i / 4 * 4)) =
            (float4)(column[0], column[pitch], column[2 * pitch], column[3 * pitch]);
    }
}

/* A hidden key has the weight -0. With `skips`, it adds nothing even if its value isn't finite. */
INLINE void multiply_term(const __local slab *from, int term, int cols, bool skips, float *acc)
{
    const int own_cols = cols / ROW_ITEMS;
    float left[OWN_ROWS], right[WIDEST / ROW_ITEMS];
    UNROLL
    for (int i = 0; i < OWN_ROWS; i += 4)
        vstore4(*(const __local float4 *)(from->left + term * PITCH(TILE_ROWS) + own_row(i)), 0,
                left + i);
    UNROLL
    for (int j = 0; j < own_cols; j += 4)
        vstore4(*(const __local float4 *)(from->right + term * PITCH(cols) + first_own_col() +
                                          col_distance(j, cols)),
                0, right + j);
    UNROLL
    for (int i = 0; i < OWN_ROWS; i++) {
        UNROLL
        for (int j = 0; j < own_cols; j++) {
            const float sum = acc[i * own_cols + j] + left[i] * right[j];
            acc[i * own_cols + j] =
                skips && as_int(left[i]) == INT_MIN ? acc[i * own_cols + j] : sum;
        }
    }
}

INLINE void multiply_slab(const __local slab *from, int cols, bool skips, float *acc)
{
    if (skips) {
        NO_UNROLL
        for (int term = 0; term < TERMS; term++)
            multiply_term(from, term, cols, true, acc);
    } else {
        UNROLL_TERMS
        for (int term = 0; term < TERMS; term++)
            multiply_term(from, term, cols, false, acc);
    }
}
