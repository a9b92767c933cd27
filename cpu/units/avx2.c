/* The unit for x86-64 with AVX2, FMA and F16C. */
#include "cpu/units/unit.h"

#include <immintrin.h>

typedef __m256 vector;

/* 6 x 2 vectors of accumulators, two of b and one of a take 15 of the 16 registers. */
enum { LANES = 8, MR = 6, NR_VECTORS = 2 };

static inline vector splat(float value)
{
    return _mm256_set1_ps(value);
}

static inline vector multiply_add(vector a, vector b, vector sum)
{
    return _mm256_fmadd_ps(a, b, sum);
}

static inline vector larger(vector a, vector b)
{
    return _mm256_max_ps(a, b);
}

PTL_SPECIALISED vector load(portile_dtype dtype, const void *from)
{
    if (dtype == PORTILE_F32)
        return _mm256_loadu_ps(from);
    const __m128i halves = _mm_loadu_si128(from);
    if (dtype == PORTILE_F16)
        return _mm256_cvtph_ps(halves);
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
}

static inline vector with_quiet_nans(vector values)
{
    const vector quiet = _mm256_castsi256_ps(_mm256_set1_epi32(PTL_CPU_QUIET_NAN));
    return _mm256_blendv_ps(values, quiet, _mm256_cmp_ps(values, values, _CMP_UNORD_Q));
}

static inline __m128i narrow_bf16(vector values)
{
    const __m256i bits = _mm256_castps_si256(values);
    const __m256i is_odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    const __m256i bias = _mm256_add_epi32(is_odd, _mm256_set1_epi32(0x7fff));
    const __m256i rounded = _mm256_srli_epi32(_mm256_add_epi32(bits, bias), 16);
    return _mm_packus_epi32(_mm256_castsi256_si128(rounded), _mm256_extracti128_si256(rounded, 1));
}

/* In lanes of 16 bits, both vectors round at once. Taking 1 off the dropped half of an even value
 * keeps its tie from rounding up. */
#define HAS_BF16_PAIRS
static inline vector bf16_pairs(vector low, vector high)
{
    const __m256i first = _mm256_castps_si256(low);
    const __m256i second = _mm256_castps_si256(high);
    const __m256i kept = _mm256_blend_epi16(_mm256_srli_epi32(first, 16), second, 0xaa);
    const __m256i dropped = _mm256_blend_epi16(first, _mm256_slli_epi32(second, 16), 0xaa);
    const __m256i is_even = _mm256_andnot_si256(kept, _mm256_set1_epi16(1));
    const __m256i carry = _mm256_srli_epi16(_mm256_subs_epu16(dropped, is_even), 15);
    return _mm256_castsi256_ps(_mm256_add_epi16(kept, carry));
}

PTL_SPECIALISED void put(portile_dtype dtype, void *to, vector values, bool stream)
{
    if (dtype == PORTILE_F32) {
        if (stream)
            _mm256_stream_ps(to, values);
        else
            _mm256_storeu_ps(to, values);
        return;
    }
    const __m128i halves = dtype == PORTILE_F16 ? _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)
                                                : narrow_bf16(values);
    if (stream)
        _mm_stream_si128(to, halves);
    else
        _mm_storeu_si128(to, halves);
}

static inline void end_streaming(void)
{
    _mm_sfence();
}

static inline vector read_part(const void *from, int bytes)
{
    vector raw = splat(0);
    ptl_cpu_copy_few(&raw, from, bytes);
    return raw;
}

static inline void write_part(void *to, vector raw, int bytes)
{
    ptl_cpu_copy_few(to, &raw, bytes);
}

static inline float sum_of_lanes(vector lanes)
{
    const __m128 four = _mm256_castps256_ps128(lanes) + _mm256_extractf128_ps(lanes, 1);
    const __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

static inline void put_four_sums(float *to, const vector four[4])
{
    const vector halves =
        _mm256_hadd_ps(_mm256_hadd_ps(four[0], four[1]), _mm256_hadd_ps(four[2], four[3]));
    _mm_storeu_ps(to, _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1));
}

PTL_SPECIALISED void transpose(vector square[LANES])
{
    vector quads[LANES];
    PTL_UNROLLED
    for (int i = 0; i < LANES; i += 4) {
        const vector low01 = _mm256_unpacklo_ps(square[i], square[i + 1]);
        const vector high01 = _mm256_unpackhi_ps(square[i], square[i + 1]);
        const vector low23 = _mm256_unpacklo_ps(square[i + 2], square[i + 3]);
        const vector high23 = _mm256_unpackhi_ps(square[i + 2], square[i + 3]);
        quads[i] = _mm256_shuffle_ps(low01, low23, 0x44);
        quads[i + 1] = _mm256_shuffle_ps(low01, low23, 0xee);
        quads[i + 2] = _mm256_shuffle_ps(high01, high23, 0x44);
        quads[i + 3] = _mm256_shuffle_ps(high01, high23, 0xee);
    }
    PTL_UNROLLED
    for (int i = 0; i < 4; i++) {
        square[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        square[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

#include "cpu/units/vector/install.h"

void ptl_cpu_install_avx2(ptl_cpu_unit *unit)
{
    install_vector_unit("avx2", unit);
}
