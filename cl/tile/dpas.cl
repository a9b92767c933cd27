/* Intel's dpas, through cl_intel_subgroup_matrix_multiply_accumulate. See unit_matrix.cl. Where
 * sub-groups have 8 lanes, two of them share a left operand and take half of the right one each. */
#pragma once

#include "cl/tile/patches.cl"

#define LEFT_ROWS 8
#define FIRST_ROW 0
typedef float8 lane_sums;

/* A lane holds all 16 k of a column. */
typedef int8 right_fragment;
#define read_right(stage, outer, k) as_int8(read_sixteen(stage, A, (outer) + LANE, k))

#if INSTRUCTION == PTL_CL_DPAS_8

/* A lane holds two k of all eight rows. */
#define LEFT_RUN 2
typedef int8 left_fragment;

INLINE int4 read_four_rows(const __local uchar *stage, uint outer, uint k)
{
    return *(const __local int4 *)(stage + patch_place(B, outer, k + LANE % 8 * 2, LANE % 2 * 16));
}

#else

/* A lane holds one k of all eight rows. */
#define LEFT_RUN 1
typedef short8 left_fragment;

INLINE short4 read_four_rows(const __local uchar *stage, uint outer, uint k)
{
    return as_short4(
        *(const __local uint2 *)(stage + patch_place(B, outer, k + LANE, LANE % 4 * 8)));
}

#endif

INLINE left_fragment read_left(const __local uchar *stage, uint outer, uint k)
{
    return (left_fragment)(read_four_rows(stage, outer, k), read_four_rows(stage, outer + 4, k));
}

#if DTYPE == PTL_CL_F16
#define MULTIPLY intel_sub_group_f16_f16_matrix_mad_k16
#else
#define MULTIPLY intel_sub_group_bf16_bf16_matrix_mad_k16
#endif
