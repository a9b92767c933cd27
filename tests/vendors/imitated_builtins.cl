/* Stands in for the built-ins of AMD's and Intel's compilers. */

/* Element e of a lane's right operand is term K_OF(e) of column COLUMN, and its sum e is in that
 * column too, in row ROW_OF_SUM(e). */
#define COLUMN (lane % 16)
#if INSTRUCTION == PTL_CL_WMMA_GFX11
#define K_OF(e) (e)
#define ROW_OF_SUM(e) (2 * (e) + lane / 16)
#elif INSTRUCTION == PTL_CL_WMMA_GFX12
#define K_OF(e) (8 * ((e) / 4) + 4 * (lane / 16) + (e) % 4)
#define ROW_OF_SUM(e) (8 * (lane / 16) + (e))
#elif INSTRUCTION == PTL_CL_MFMA_GFX90A || INSTRUCTION == PTL_CL_MFMA_GFX942
#define K_OF(e) (4 * (lane / 16) + (e))
#define ROW_OF_SUM(e) (4 * (lane / 16) + (e))
#else
#define K_OF(e) (e)
#define ROW_OF_SUM(e) (e)
#endif

#if INSTRUCTION == PTL_CL_DPAS_8
#define LEFT_ROW_OF(e) ((e) / 2)
#define LEFT_K_OF(e) (2 * lane + (e) % 2)
#elif INSTRUCTION == PTL_CL_DPAS_16
#define LEFT_ROW_OF(e) (e)
#define LEFT_K_OF(e) lane
#else
#define LEFT_ROW_OF(e) COLUMN
#define LEFT_K_OF(e) K_OF(e)
#endif

INLINE void offer(LANE_OF_WAVE, int dtype, ushort16 left_bits, int left_count, ushort16 right_bits,
                  int right_count)
{
    const float16 left = decode(dtype, left_bits), right = decode(dtype, right_bits);
    /* On gfx11 two lanes hold each line, and the hardware may use either. Here it takes the even
     * terms from one, and the odd terms from the other. */
    const uint step = INSTRUCTION == PTL_CL_WMMA_GFX11 ? 2 : 1, first = lane / 16 % step;
    for (uint e = first; e < left_count; e += step)
        LEFT(LEFT_ROW_OF(e), LEFT_K_OF(e)) = left[e];
    for (uint e = first; e < right_count; e += step)
        wave->right[COLUMN][K_OF(e)] = right[e];
}

INLINE void offer_in_f32(LANE_OF_WAVE, float left, float right)
{
    LEFT(COLUMN, lane / 16) = left;
    wave->right[COLUMN][lane / 16] = right;
}

/* Returns the lane's share of the product. */
INLINE float8 take_sums(LANE_OF_WAVE, int depth, int sum_count)
{
    const float16 column = column_of_product(wave, COLUMN, depth);
    float8 sums = 0;
    for (int e = 0; e < sum_count; e++)
        sums[e] = column[ROW_OF_SUM(e)];
    return sums;
}

INLINE float8 meet_for_sums(int depth, int sum_count)
{
    MEET();
    const float8 sums = take_sums(OWN_WAVE, OWN_LANE, depth, sum_count);
    MEET();
    return sums;
}

INLINE float8 imitate(int dtype, ushort16 left, int left_count, ushort16 right, int right_count,
                      int sum_count)
{
    offer(OWN_WAVE, OWN_LANE, dtype, left, left_count, right, right_count);
    return meet_for_sums(16, sum_count);
}

INLINE float4 imitate_in_f32(float left, float right)
{
    offer_in_f32(OWN_WAVE, OWN_LANE, left, right);
    return meet_for_sums(4, 4).lo;
}

/* The votes of all waves count, since a branch around a barrier must be the same for them all. */
INLINE ulong imitate_ballot(bool vote)
{
    OWN_WAVE->offers[OWN_LANE] = vote;
    MEET();
    ulong16 any_vote = 0;
    NO_UNROLL
    for (int i = 0; i < ITEMS / 16; i++)
        any_vote |= vload16(i % 4, WAVES[i / 4].offers);
    MEET();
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
#define SUMS_8(type, left, right, sums) ((sums) + imitate(PTL_CL_##type, left, right, 8))
#define SUMS_4(type, left, right, sums) ((sums) + imitate(PTL_CL_##type, left, right, 4).lo)

/* Each chip has only its own built-ins. */
#if PTL_CL_IS_WMMA(INSTRUCTION)
/* Each hexadecimal digit picks a lane from the other half of the wave. */
#define __builtin_amdgcn_permlanex16(old, value, low, high, inactive, bound) \
    exchange(value,                                                          \
             (~OWN_LANE & 16) + (upsample((uint)(high), (uint)(low)) >> OWN_LANE % 16 * 4 & 15))
#endif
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
#define __builtin_amdgcn_mfma_f32_16x16x4f32(a, b, c, cbsz, abid, blgp) ((c) + imitate_in_f32(a, b))
#define __builtin_amdgcn_ds_bpermute(address, value) exchange(value, (address) / 4 % WAVE)
#define amdgpu_waves_per_eu(waves)
#define __builtin_amdgcn_ballot_w64(vote) imitate_ballot(vote)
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
