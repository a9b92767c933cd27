/* Fragments on Intel's dpas, through cl_intel_subgroup_matrix_multiply_accumulate. One takes two
 * instructions of eight columns each. A lane holds a whole row of a and of the accumulators. Where
 * sub-groups have 8 lanes, two of them make a warp, and both hold all of b. */
#pragma once

#define B_RUN (INSTRUCTION == PTL_CL_DPAS_8 ? 2 : 1)
#include "cl/tile/patch_copy.cl"

typedef int8 frag_a;

INLINE frag_a load_a(shared_tile from, uint row, uint k)
{
    return as_int8(read_sixteen_terms(from, row + LANE_IN(from), k));
}

#if INSTRUCTION == PTL_CL_DPAS_8

/* A lane holds two terms of each column. */
typedef int16 frag_b;

INLINE int4 read_four_cols(shared_tile from, uint col, uint k)
{
    return *(const __local int4 *)(from.data + patch_place(from.shape, col,
                                                           k + LANE_IN(from) % 8 * 2,
                                                           LANE_IN(from) % 2 * 16));
}

#else

/* A lane holds one term of each column. */
typedef short16 frag_b;

INLINE short4 read_four_cols(shared_tile from, uint col, uint k)
{
    return as_short4(
        *(const __local uint2 *)(from.data + patch_place(from.shape, col, k + LANE_IN(from),
                                                         LANE_IN(from) % 4 * 8)));
}

#endif

INLINE frag_b load_b(shared_tile from, uint col, uint k)
{
    return (frag_b)(read_four_cols(from, col, k), read_four_cols(from, col + 4, k),
                    read_four_cols(from, col + 8, k), read_four_cols(from, col + 12, k));
}

#if FRAGMENT_DTYPE == PTL_CL_F16
#define DPAS intel_sub_group_f16_f16_matrix_mad_k16
#else
#define DPAS intel_sub_group_bf16_bf16_matrix_mad_k16
#endif

INLINE void multiply_fragment(float *acc, frag_a a, frag_b b)
{
    vstore8(DPAS(b.lo, a, vload8(0, acc)), 0, acc);
    vstore8(DPAS(b.hi, a, vload8(1, acc)), 1, acc);
}

INLINE frag_a words_to_a(const uint *words)
{
    return as_int8(vload8(0, words));
}

/* No other lane shares a row. */
#define from_other_lane(value, bits) (value)
