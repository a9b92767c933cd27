/* Pair products as main_loop.cl's operand a, where they aren't packed. A work-item takes some terms
 * of one pair: it loads both factors, and multiplies them later, on their way to local memory. */
#pragma once

#include "cl/gemm/operand.cl"

#define OWN_PAIR ((uint)get_local_id(0) % TILE_M)
#define OWN_TERMS (TILE_M * TILE_K / ITEMS)
#define FIRST_OWN_TERM ((uint)get_local_id(0) / TILE_M * OWN_TERMS)

typedef struct pair {
    const __global element *rows[2]; /* at the work-item's first term */
    uint factors[OWN_TERMS][2];
} pair;

INLINE void find_own_pair(pair *own, const ptl_cl_gemm *p, const work *w, const __global element *a)
{
    const int2 rows = find_pair(w->first_row + min((int)OWN_PAIR, w->rows - 1), p->pair_width);
    a += w->origin[A] + FIRST_OWN_TERM * p->a.inner_stride;
    own->rows[0] = a + rows.x * p->a.outer_stride;
    own->rows[1] = a + rows.y * p->a.outer_stride;
}

/* The step that starts at term k, with zeros for the terms from `end` on. */
INLINE void load_factors(pair *own, const ptl_cl_gemm *p, long k, long end)
{
    const int count = left_of(k, end, TILE_K) - (int)FIRST_OWN_TERM;
    const long stride = p->a.inner_stride;
    const __global element *first = own->rows[0] + k * stride, *second = own->rows[1] + k * stride;
    UNROLL
    for (int term = 0; term < OWN_TERMS; term++, first += stride, second += stride) {
        own->factors[term][0] = term < count ? *first : 0;
        own->factors[term][1] = term < count ? *second : 0;
    }
}

INLINE float pair_product(const pair *own, int term)
{
    return to_float(own->factors[term][0]) * to_float(own->factors[term][1]);
}
