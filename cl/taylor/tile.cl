/* What Taylor attention's two products share. Both run in steps of STEP terms. For each, a group
 * makes a panel of pair products in local memory, and multiplies it by a panel of a strip's
 * columns:
 *
 *             left (STEP x ITEMS)        right (STEP x 64)      a work-item's 8 x 8 sums
 *   keys      token, feature             token, column of v     feature, column
 *   queries   feature, query             feature, column        query, column
 *
 * No loop around a barrier can be skipped, or PoCL would compile all that follows it twice.
 * Factors are staged for widths up to MAX_WIDTH, followed by a one and a zero. */
#pragma once

#include "cl/taylor/states.cl"

#define ONE MAX_WIDTH
#define ZERO (MAX_WIDTH + 1)
#define KEY_QUADS (MAX_WIDTH / 4)
#define KEY_PITCH (MAX_WIDTH + 4)
#define RIGHT_QUADS (STEP * STRIP / 4)
/* Loads start early and wait in registers, as far as a small group's items have room for them. */
#define EARLY_QUADS 2
#define FIRST_ROW (ITEM / 8 * 8)
#define FIRST_COL (ITEM % 8 * 4) /* and four more half a strip on */

/* The causal form multiplies in two places, which in full would overflow the instruction cache. */
#if CAUSAL && !ON_CPU
#define UNROLL_PRODUCT _Pragma("unroll 4")
#else
#define UNROLL_PRODUCT UNROLL_ON_GPU
#endif

/* Moves a pair (i, j) on by `count` features. */
INLINE int2 later_pair(int2 pair, int count)
{
    pair.x += count;
    while (pair.x > pair.y)
        pair.x -= ++pair.y;
    return pair;
}

/* Where a pair's factors are staged. */
INLINE int2 places_of(const ptl_cl_taylor *p, int2 pair)
{
    if (pair.y > p->width)
        return (int2)ZERO;
    return (int2)(pair.x ? pair.x - 1 : ONE, pair.y ? pair.y - 1 : ONE);
}

/* Four elements of a row, with zeros beyond `rows` and `cols`. */
INLINE uint4 fetch(const ptl_cl_matrix *x, const __global void *data, long corner, int row, int col,
                   int rows, int cols)
{
    if (row >= rows || col >= cols)
        return 0;
    const long offset = corner + row * x->outer_stride;
    if (ALIGNED)
        return load_quad(DTYPE, data, offset + col);
    return load_strided(DTYPE, data, offset + col * x->inner_stride, x->inner_stride, cols - col);
}

/* A step's keys and values. */
typedef struct tokens {
    const __global void *k, *v;
    long k_corner, v_corner; /* of the next step */
    int left;
} tokens;

INLINE tokens tokens_from(const ptl_cl_taylor *p, const strip *b, const __global void *k,
                          const __global void *v, long first, int count)
{
    const tokens t = {k, v, b->k + first * p->k.outer_stride, b->v + first * p->v.outer_stride,
                      count};
    return t;
}

INLINE void next_tokens(const ptl_cl_taylor *p, tokens *t)
{
    t->k_corner += STEP * p->k.outer_stride;
    t->v_corner += STEP * p->v.outer_stride;
    t->left -= STEP;
}

INLINE uint4 fetch_key(const ptl_cl_taylor *p, const tokens *t, int index)
{
    return fetch(&p->k, t->k, t->k_corner, index / KEY_QUADS, index % KEY_QUADS * 4,
                 min(t->left, STEP), p->width);
}

/* Only an item's first quad was fetched early. */
INLINE void stage_keys(const ptl_cl_taylor *p, const tokens *t, uint4 first_quad,
                       __local float *keys)
{
    NO_UNROLL
    for (int index = ITEM; index < STEP * KEY_QUADS; index += ITEMS) {
        const uint4 bits = index < ITEMS ? first_quad : fetch_key(p, t, index);
        *(__local float4 *)(keys + index / KEY_QUADS * KEY_PITCH + index % KEY_QUADS * 4) =
            to_floats(DTYPE, bits);
    }
    if (ITEM < STEP)
        *(__local float2 *)(keys + ITEM * KEY_PITCH + ONE) = (float2)(ITEM < t->left ? 1 : 0, 0);
}

INLINE uint4 fetch_value(const ptl_cl_taylor *p, const strip *b, const tokens *t, int index)
{
    return fetch(&p->v, t->v, t->v_corner, index / (STRIP / 4), index % (STRIP / 4) * 4,
                 min(t->left, STEP), b->cols);
}

INLINE void fetch_values(const ptl_cl_taylor *p, const strip *b, const tokens *t, uint4 *early)
{
    UNROLL_ON_GPU
    for (int i = 0; i < EARLY_QUADS; i++)
        early[i] = fetch_value(p, b, t, ITEM + i * ITEMS);
}

INLINE void stage_values(const ptl_cl_taylor *p, const strip *b, const tokens *t,
                         const uint4 *early, __local float4 *right)
{
    UNROLL_ON_GPU
    for (int i = 0; i < EARLY_QUADS; i++) {
        if (ITEM + i * ITEMS < RIGHT_QUADS)
            right[ITEM + i * ITEMS] = to_floats(DTYPE, early[i]);
    }
    NO_UNROLL
    for (int i = EARLY_QUADS; i < RIGHT_QUADS / ITEMS; i++)
        right[ITEM + i * ITEMS] = to_floats(DTYPE, fetch_value(p, b, t, ITEM + i * ITEMS));
}

/* sums[2*r + h] is half h of the item's row r. */
INLINE void multiply_panels(const __local float4 *left, const __local float4 *right, float4 *sums)
{
    left += FIRST_ROW / 4;
    right += FIRST_COL / 4;
    UNROLL_PRODUCT
    for (int term = 0; term < STEP; term++) {
        const float4 low = left[term * ITEMS / 4], high = left[term * ITEMS / 4 + 1];
        const float rows[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
        const float4 first = right[term * STRIP / 4], second = right[term * STRIP / 4 + STRIP / 8];
        UNROLL
        for (int r = 0; r < 8; r++) {
            sums[2 * r] += rows[r] * first;
            sums[2 * r + 1] += rows[r] * second;
        }
    }
}
