/* The unit for x86-64 with AVX-512 F, BW, DQ and VL. It widens bf16 like any other type, as
 * AVX512-BF16's dot products flush subnormals, and on Intel run at half the rate of f32. */
#include "cpu/units/avx512_transpose.h"
#include "cpu/units/unit.h"

#include <immintrin.h>

typedef __m512 vector;

/* Two vectors are as wide as a block of 32, and 12 rows make few enough loads of b for the L2
 * cache to supply them. */
enum { LANES = 16, MR = 12, NR_VECTORS = 2 };

static inline vector splat(float value)
{
    return _mm512_set1_ps(value);
}

static inline vector multiply_add(vector a, vector b, vector sum)
{
    return _mm512_fmadd_ps(a, b, sum);
}

static inline vector larger(vector a, vector b)
{
    return _mm512_max_ps(a, b);
}

PTL_SPECIALISED vector load(portile_dtype dtype, const void *from)
{
    if (dtype == PORTILE_F32)
        return _mm512_loadu_ps(from);
    const __m256i halves = _mm256_loadu_si256(from);
    if (dtype == PORTILE_F16)
        return _mm512_cvtph_ps(halves);
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(halves), 16));
}

static inline vector with_quiet_nans(vector values)
{
    const vector quiet = _mm512_castsi512_ps(_mm512_set1_epi32(PTL_CPU_QUIET_NAN));
    return _mm512_mask_mov_ps(values, _mm512_cmp_ps_mask(values, values, _CMP_UNORD_Q), quiet);
}

static inline __m256i narrow_bf16(vector values)
{
    const __m512i bits = _mm512_castps_si512(values);
    const __m512i is_odd = _mm512_and_si512(_mm512_srli_epi32(bits, 16), _mm512_set1_epi32(1));
    const __m512i bias = _mm512_add_epi32(is_odd, _mm512_set1_epi32(0x7fff));
    return _mm512_cvtepi32_epi16(_mm512_srli_epi32(_mm512_add_epi32(bits, bias), 16));
}

PTL_SPECIALISED void put(portile_dtype dtype, void *to, vector values, bool stream)
{
    if (dtype == PORTILE_F32) {
        if (stream)
            _mm512_stream_ps(to, values);
        else
            _mm512_storeu_ps(to, values);
        return;
    }
    const __m256i halves = dtype == PORTILE_F16 ? _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)
                                                : narrow_bf16(values);
    if (stream)
        _mm256_stream_si256(to, halves);
    else
        _mm256_storeu_si256(to, halves);
}

static inline void end_streaming(void)
{
    _mm_sfence();
}

static inline __mmask32 mask_of_halves(int bytes)
{
    return (__mmask32)((UINT64_C(1) << bytes / 2) - 1);
}

static inline vector read_part(const void *from, int bytes)
{
    return _mm512_castsi512_ps(_mm512_maskz_loadu_epi16(mask_of_halves(bytes), from));
}

static inline void write_part(void *to, vector raw, int bytes)
{
    _mm512_mask_storeu_epi16(to, mask_of_halves(bytes), _mm512_castps_si512(raw));
}

static inline float sum_of_lanes(vector lanes)
{
    return _mm512_reduce_add_ps(lanes);
}

static inline void put_four_sums(float *to, const vector four[4])
{
    const vector first =
        _mm512_unpacklo_ps(four[0], four[1]) + _mm512_unpackhi_ps(four[0], four[1]);
    const vector last = _mm512_unpacklo_ps(four[2], four[3]) + _mm512_unpackhi_ps(four[2], four[3]);
    const vector quarters =
        _mm512_shuffle_ps(first, last, 0x44) + _mm512_shuffle_ps(first, last, 0xee);
    const __m256 halves = _mm512_castps512_ps256(quarters) + _mm512_extractf32x8_ps(quarters, 1);
    _mm_storeu_ps(to, _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1));
}

#include "cpu/units/vector/install.h"

void ptl_cpu_install_avx512(ptl_cpu_unit *unit)
{
    install_vector_unit("avx512", unit);
    unit->keeps_sparse_a = true;
}
