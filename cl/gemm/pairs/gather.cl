/* Pair products as main_loop.cl's operand a, where they aren't packed. A work-item takes some terms
 * of one pair: it loads both factors, and multiplies them later, on their way to local memory. */
#pragma once

#include "cl/gemm/operand.cl"

#define OWN_PAIR ((uint)get_local_id(0) % TILE_M)
#define OWN_TERMS (TILE_M * TILE_K / ITEMS)
#define FIRST_OWN_TERM ((uint)get_local_id(0) / TILE_M * OWN_TERMS)

typedef struct pair {
    const __global element *row; /* j */
    long partner;                /* from there to row i */
    uint factors[OWN_TERMS][2];
} pair;

INLINE void find_own_pair(pair *own, const ptl_cl_gemm *p, const work *w, const __global element *a)
{
    const int2 rows = find_pair(w->first_row + min((int)OWN_PAIR, w->rows - 1), p->pair_width);
    own->row = a + w->origin[A] + rows.y * p->a.outer_stride;
    own->partner = (rows.x - rows.y) * p->a.outer_stride;
}

/* The step that starts at term k, with zeros for the terms from `end` on. */
INLINE void load_factors(pair *own, const ptl_cl_gemm *p, long k, long end, __local uchar *stage)
{
    const int depth = left_of(k, end, TILE_K), count = depth - (int)FIRST_OWN_TERM;
    /* The clamp also keeps the compiler from giving each address a register to count in. */
    const __global element *at =
        own->row + (k + min((int)FIRST_OWN_TERM, depth - 1)) * p->a.inner_stride;
    UNROLL
    for (int term = 0; term < OWN_TERMS; term++, at += p->a.inner_stride) {
        own->factors[term][0] = term < count ? at[0] : 0;
        own->factors[term][1] = term < count ? at[own->partner] : 0;
    }
}

INLINE float pair_product(const pair *own, int term)
{
    return to_float(own->factors[term][0]) * to_float(own->factors[term][1]);
}
