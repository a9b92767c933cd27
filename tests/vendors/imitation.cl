/* AMD's and Intel's matrix instructions for a CPU runtime, from the vendors' tables of which lane
 * holds what. It goes before a unit's files, and replaces only the built-ins that they call.
 *
 * Lanes meet in local memory, so the whole work-group must run each instruction together. */

/* WRONG_WHERE says in which kernels MISTAKE is made. */
#if WRONG_WHERE
#define MAKES(mistake) (MISTAKE == (mistake))
#else
#define MAKES(mistake) false
#endif
#define SWAPS_ROWS 1
#define SWAPS_TERMS 2
#define FLUSHES_SUBNORMALS 3

/* Element e of a lane's right operand is term K_OF(e) of column COLUMN, and its sum e is in that
 * column too, in row ROW_OF_SUM(e). */
#define IN_WAVE ((uint)get_local_id(0) % WAVE)
#define COLUMN (IN_WAVE % 16)
#if INSTRUCTION == PTL_CL_WMMA_GFX11
#define WAVE 32
#define K_OF(e) (e)
#define ROW_OF_SUM(e) (2 * (e) + IN_WAVE / 16)
#elif INSTRUCTION == PTL_CL_WMMA_GFX12
#define WAVE 32
#define K_OF(e) (8 * ((e) / 4) + 4 * (IN_WAVE / 16) + (e) % 4)
#define ROW_OF_SUM(e) (8 * (IN_WAVE / 16) + (e))
#elif INSTRUCTION == PTL_CL_MFMA_GFX90A || INSTRUCTION == PTL_CL_MFMA_GFX942
#define WAVE 64
#define K_OF(e) (4 * (IN_WAVE / 16) + (e))
#define ROW_OF_SUM(e) (4 * (IN_WAVE / 16) + (e))
#else
#define WAVE (INSTRUCTION == PTL_CL_DPAS_8 ? 8 : 16)
#define K_OF(e) (e)
#define ROW_OF_SUM(e) (e)
#endif

#if INSTRUCTION == PTL_CL_DPAS_8
#define LEFT_ROW_OF(e) ((e) / 2)
#define LEFT_K_OF(e) (2 * IN_WAVE + (e) % 2)
#elif INSTRUCTION == PTL_CL_DPAS_16
#define LEFT_ROW_OF(e) (e)
#define LEFT_K_OF(e) IN_WAVE
#else
#define LEFT_ROW_OF(e) COLUMN
#define LEFT_K_OF(e) K_OF(e)
#endif

typedef struct wave_operands {
    float16 left[16];    /* for each k, all rows */
    float right[16][16]; /* column, k */
} wave_operands;

typedef struct meeting_place {
    wave_operands waves[ITEMS / WAVE];
    uint votes[ITEMS];
} meeting_place;

#define OWN_WAVE (place->waves + get_local_id(0) / WAVE)

INLINE float16 decode(int dtype, ushort16 bits)
{
    const bool flushes = INSTRUCTION == PTL_CL_MFMA_GFX90A || MAKES(FLUSHES_SUBNORMALS);
    const ushort exponent = dtype == PTL_CL_F16 ? 0x7c00 : 0x7f80;
    if (flushes)
        bits &= as_ushort16((bits & exponent) != (ushort)0) | (ushort)0x8000;
    return dtype == PTL_CL_F16 ? vload_half16(0, (const __private half *)&bits)
                               : as_float16(convert_uint16(bits) << 16);
}

/* Returns the lane's share of the product, whose first `depth` terms have been handed in. */
INLINE float8 meet(__local meeting_place *place, int depth, int sum_count)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    float16 column = 0;
    NO_UNROLL
    for (int k = 0; k < depth; k++)
        column += OWN_WAVE->left[k] * OWN_WAVE->right[COLUMN][k];
    if (MAKES(SWAPS_ROWS))
        column.s12 = column.s21;
    float8 sums = 0;
    UNROLL
    for (int e = 0; e < sum_count; e++)
        sums[e] = column[ROW_OF_SUM(e)];
    barrier(CLK_LOCAL_MEM_FENCE);
    return sums;
}

INLINE float8 imitate(__local meeting_place *place, int dtype, ushort16 left_bits, int left_count,
                      ushort16 right_bits, int right_count, int sum_count)
{
    const float16 left = decode(dtype, left_bits);
    float16 right = decode(dtype, right_bits);
    if (MAKES(SWAPS_TERMS))
        right.s12 = right.s21;
    /* On gfx11 two lanes hold each line, and the hardware may use either. Here it takes the even
     * terms from one, and the odd terms from the other. */
    const uint step = INSTRUCTION == PTL_CL_WMMA_GFX11 ? 2 : 1, first = IN_WAVE / 16 % step;
    NO_UNROLL
    for (uint e = first; e < left_count; e += step)
        ((__local float *)&OWN_WAVE->left[LEFT_K_OF(e)])[LEFT_ROW_OF(e)] = left[e];
    NO_UNROLL
    for (uint e = first; e < right_count; e += step)
        OWN_WAVE->right[COLUMN][K_OF(e)] = right[e];
    return meet(place, 16, sum_count);
}

INLINE float4 imitate_in_f32(__local meeting_place *place, float left, float right)
{
    ((__local float *)&OWN_WAVE->left[IN_WAVE / 16])[COLUMN] = left;
    OWN_WAVE->right[COLUMN][IN_WAVE / 16] = right;
    return meet(place, 4, 4).lo;
}

/* The votes of all waves count, since a branch around a barrier must be the same for them all. */
INLINE ulong imitate_ballot(__local meeting_place *place, bool vote)
{
    place->votes[get_local_id(0)] = vote;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint16 any_vote = 0;
    NO_UNROLL
    for (int i = 0; i < ITEMS / 16; i++)
        any_vote |= vload16(i, place->votes);
    barrier(CLK_LOCAL_MEM_FENCE);
    return any(any_vote != 0);
}

/* A CPU runtime may have no type for f16. */
#undef as_half4
#undef as_half8
#undef as_half16
#define as_half4 as_ushort4
#define as_half8 as_ushort8
#define as_half16 as_ushort16

#define ELEMENTS_4(x) (ushort16)(as_ushort4(x), (ushort4)0, (ushort8)0), 4
#define ELEMENTS_8(x) (ushort16)(as_ushort8(x), (ushort8)0), 8
#define ELEMENTS_16(x) as_ushort16(x), 16
#define SUMS_8(type, left, right, sums) ((sums) + imitate(place, PTL_CL_##type, left, right, 8))
#define SUMS_4(type, left, right, sums) ((sums) + imitate(place, PTL_CL_##type, left, right, 4).lo)

/* Each chip has only its own built-ins. */
#if INSTRUCTION == PTL_CL_WMMA_GFX11
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c) \
    SUMS_8(F16, ELEMENTS_16(a), ELEMENTS_16(b), c)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, c) \
    SUMS_8(BF16, ELEMENTS_16(a), ELEMENTS_16(b), c)
#elif INSTRUCTION == PTL_CL_WMMA_GFX12
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c) \
    SUMS_8(F16, ELEMENTS_8(a), ELEMENTS_8(b), c)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c) \
    SUMS_8(BF16, ELEMENTS_8(a), ELEMENTS_8(b), c)
#elif INSTRUCTION == PTL_CL_MFMA_GFX90A || INSTRUCTION == PTL_CL_MFMA_GFX942
#define __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, cbsz, abid, blgp) \
    SUMS_4(F16, ELEMENTS_4(a), ELEMENTS_4(b), c)
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, cbsz, abid, blgp) \
    SUMS_4(BF16, ELEMENTS_4(a), ELEMENTS_4(b), c)
#define __builtin_amdgcn_mfma_f32_16x16x4f32(a, b, c, cbsz, abid, blgp) \
    ((c) + imitate_in_f32(place, a, b))
#define __builtin_amdgcn_ballot_w64(vote) imitate_ballot(place, vote)
#else
#if WAVE == 8
#define DPAS_LEFT ELEMENTS_16
#else
#define DPAS_LEFT ELEMENTS_8
#endif
#define intel_sub_group_f16_f16_matrix_mad_k16(a, b, c) SUMS_8(F16, DPAS_LEFT(a), ELEMENTS_16(b), c)
#define intel_sub_group_bf16_bf16_matrix_mad_k16(a, b, c) \
    SUMS_8(BF16, DPAS_LEFT(a), ELEMENTS_16(b), c)
#endif

/* Gives the function that calls the built-ins one more parameter. See meeting_place.cl. */
#define multiply_step(...) multiply_step(__VA_ARGS__, __local meeting_place *place)
