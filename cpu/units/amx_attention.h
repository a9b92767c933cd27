/* Attention's tall form in bf16, for amx.c. A panel of 32 rows is the right operand of both
 * products, so k is the left one as it lies, while v is transposed once for all panels. Both are
 * packed as whole tile registers, by 16 lines and then by 32 terms. */
#ifndef PTL_CPU_UNITS_AMX_ATTENTION_H
#define PTL_CPU_UNITS_AMX_ATTENTION_H

#include "cpu/units/amx_registers.h"
#include "cpu/units/avx512_transpose.h"

#include <math.h>

enum {
    REGISTER_WORDS = SIDE * SIDE,
    REGISTER_STRIDE = SIDE * sizeof(float),
    LINE_STRIDE = PART * sizeof(float),
    KEY_CHUNKS = PTL_CPU_TILE_KEYS / PART,
};

static void begin_attention(void)
{
    configure_registers(PART, SIDE, SIDE);
}

static void end_attention(void)
{
    _tile_release();
}

static inline int64_t chunks_of(int terms)
{
    return (terms + PART - 1) / PART;
}

/* Up to 32 elements of a row from `col`, followed by zeros. */
static inline __m512i load_chunk(const char *row, int col, int cols)
{
    return _mm512_maskz_loadu_epi16(first_lanes(cols - col), row + col * sizeof(uint16_t));
}

static void pack_rows(const char *const *rows, int count, int cols, float *packed)
{
    const int64_t chunks = chunks_of(cols);
    for (int key = 0; key < count; key++) {
        float *to = packed + key / SIDE * chunks * REGISTER_WORDS + key % SIDE * SIDE;
        for (int col = 0; col < cols; col += PART, to += REGISTER_WORDS)
            _mm512_store_si512(to, load_chunk(rows[key], col, cols));
    }
}

static void pack_transposed(const char *const *rows, int count, int cols, float *packed)
{
    for (int first = 0; first < count; first += PART) {
        for (int col = 0; col < cols; col += PART) {
            _Alignas(64) float pairs[SIDE][PART];
            for (int i = 0, key = first; i < SIDE; i++, key += 2) {
                const __m512i zero = _mm512_setzero_si512();
                interleave(key < count ? load_chunk(rows[key], col, cols) : zero,
                           key + 1 < count ? load_chunk(rows[key + 1], col, cols) : zero, pairs[i]);
            }
            for (int half = 0; half < PART; half += SIDE) {
                __m512 square[SIDE];
                PTL_UNROLLED
                for (int i = 0; i < SIDE; i++)
                    square[i] = _mm512_load_ps(pairs[i] + half);
                transpose(square);
                float *to =
                    packed + ((col + half) / SIDE * KEY_CHUNKS + first / PART) * REGISTER_WORDS;
                PTL_UNROLLED
                for (int i = 0; i < SIDE; i++)
                    _mm512_store_ps(to + i * SIDE, square[i]);
            }
        }
    }
}

static void pack_attention_tile(const ptl_cpu_attention_step *step)
{
    pack_rows(step->tile->k, step->tile->count, step->width, step->keys);
    pack_transposed(step->tile->v, step->tile->count, step->cols, step->values);
}

/* A square of 32 lines stays in the registers from its start to its end. GCC's tile loads and
 * stores don't declare the memory that they touch, hence the barriers. */
PTL_SPECIALISED void start_square(bool accumulates, const float *to)
{
    __asm__ volatile("" : : : "memory");
    if (accumulates) {
        _tile_loadd(0, to, LINE_STRIDE);
        _tile_loadd(1, to + SIDE, LINE_STRIDE);
        _tile_loadd(2, to + SIDE * PART, LINE_STRIDE);
        _tile_loadd(3, to + SIDE * PART + SIDE, LINE_STRIDE);
    } else {
        _tile_zero(0);
        _tile_zero(1);
        _tile_zero(2);
        _tile_zero(3);
    }
}

/* The lower 16 lines of a are `a_stride` further on. */
PTL_SPECIALISED void add_chunk(const float *a, int64_t a_stride, const float *b)
{
    _tile_stream_loadd(4, a, REGISTER_STRIDE);
    _tile_loadd(6, b, LINE_STRIDE);
    _tile_dpbf16ps(0, 4, 6);
    _tile_loadd(7, b + SIDE, LINE_STRIDE);
    _tile_dpbf16ps(1, 4, 7);
    _tile_stream_loadd(5, a + a_stride, REGISTER_STRIDE);
    _tile_dpbf16ps(2, 5, 6);
    _tile_dpbf16ps(3, 5, 7);
}

// NOLINTNEXTLINE(readability-non-const-parameter)
PTL_SPECIALISED void end_square(float *to)
{
    _tile_stored(0, to, LINE_STRIDE);
    _tile_stored(1, to + SIDE, LINE_STRIDE);
    _tile_stored(2, to + SIDE * PART, LINE_STRIDE);
    _tile_stored(3, to + SIDE * PART + SIDE, LINE_STRIDE);
    __asm__ volatile("" : : : "memory");
}

PTL_SPECIALISED void multiply_square(bool accumulates, const float *a, int64_t a_stride,
                                     const float *b, int64_t chunks, float *to)
{
    start_square(accumulates, to);
    for (int64_t i = 0; i < chunks; i++, a += REGISTER_WORDS, b += SIDE * PART)
        add_chunk(a, a_stride, b);
    end_square(to);
}

/* Scores beyond the step's keys come from whatever the packed tile holds, and are never read. */
static void score_in_tiles(const ptl_cpu_attention_step *step)
{
    const int64_t chunks = chunks_of(step->width);
    const int64_t stride = chunks * REGISTER_WORDS;
    for (int key = 0; key < step->count; key += PART)
        multiply_square(false, step->keys + (step->first + key) / SIDE * stride, stride,
                        step->queries, chunks, step->scores + key * PART);
}

/* 2^power, to 3 parts in a million, and exactly 1 at 0. Below 2^-100 it is 0. */
static inline __m512 rough_power(__m512 power)
{
    static const float series[] = {0.0522422791F, 0.241280302F, 0.693044841F, 1};
    const __m512 rest = _mm512_reduce_ps(power, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
    __m512 sum = _mm512_set1_ps(0.0134268049F);
    PTL_UNROLLED
    for (size_t i = 0; i < sizeof series / sizeof *series; i++)
        sum = _mm512_fmadd_ps(sum, rest, _mm512_set1_ps(series[i]));
    return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(power, _mm512_set1_ps(-100), _CMP_NLT_UQ), sum,
                                  power);
}

static inline __m512 rough_exponential(__m512 x)
{
    return rough_power(x * _mm512_set1_ps((float)M_LOG2E));
}

/* Rounds both to bf16. A NaN may be lost here, but the row's sum has it. */
static inline __m512i weights_word(__m512 first, __m512 second)
{
    const __m512i half = _mm512_set1_epi32(0x8000);
    const __m512i low = _mm512_srli_epi32(_mm512_add_epi32(_mm512_castps_si512(first), half), 16);
    return _mm512_mask_blend_epi16(0xaaaaaaaa, low,
                                   _mm512_add_epi32(_mm512_castps_si512(second), half));
}

static void weigh_in_pairs(const ptl_cpu_attention_step *step, const float *bases, float *sums)
{
    const int count = step->count;
    const float *scores = step->scores;
    float *words = step->weights;
    const __m512 base[2] = {_mm512_loadu_ps(bases), _mm512_loadu_ps(bases + SIDE)};
    __m512 sum[2] = {_mm512_setzero_ps(), _mm512_setzero_ps()};
    int key = 0;
    for (; key + 2 <= count; key += 2, scores += 2 * PART, words += PART) {
        PTL_UNROLLED
        for (int i = 0; i < 2; i++) {
            const __m512 first = rough_exponential(_mm512_load_ps(scores + i * SIDE) - base[i]);
            const __m512 second =
                rough_exponential(_mm512_load_ps(scores + PART + i * SIDE) - base[i]);
            sum[i] += first + second;
            _mm512_store_si512(words + i * SIDE, weights_word(first, second));
        }
    }
    for (; key % PART != 0 || key < count; key += 2, words += PART) {
        PTL_UNROLLED
        for (int i = 0; i < 2; i++) {
            const __m512 zero = _mm512_setzero_ps();
            const __m512 last =
                key < count ? rough_exponential(_mm512_load_ps(scores + i * SIDE) - base[i]) : zero;
            sum[i] += last;
            _mm512_store_si512(words + i * SIDE, weights_word(last, zero));
        }
    }
    PTL_UNROLLED
    for (int i = 0; i < 2; i++)
        _mm512_storeu_ps(sums + i * SIDE, _mm512_loadu_ps(sums + i * SIDE) + sum[i]);
}

static void add_values_in_tiles(const ptl_cpu_attention_step *step)
{
    for (int lane = 0; lane < PART; lane += SIDE) {
        const __m512 factors = _mm512_loadu_ps(step->factors + lane);
        if (_mm512_cmp_ps_mask(factors, _mm512_set1_ps(1), _CMP_NEQ_UQ) == 0)
            continue;
        float *const end = step->acc + step->cols * PART;
#pragma GCC unroll 4
        for (float *line = step->acc; line < end; line += PART)
            _mm512_store_ps(line + lane, _mm512_load_ps(line + lane) * factors);
    }
    const int64_t stride = (int64_t)KEY_CHUNKS * REGISTER_WORDS;
    const float *values = step->values + step->first / PART * REGISTER_WORDS;
    for (int col = 0; col < step->cols; col += PART)
        multiply_square(true, values + col / SIDE * stride, stride, step->weights,
                        chunks_of(step->count), step->acc + col * PART);
}

#endif
