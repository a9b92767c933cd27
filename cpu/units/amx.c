/* The unit for Intel's AMX, on top of avx512. Its one instruction adds to a 16 x 16 tile of f32 the
 * products of 32-bit words that each hold two bf16. Three encodings feed it, and all are exact:
 *
 *   GEMM            a word of a           the words of b that it meets
 *   bf16            terms k and k + 1     terms k and k + 1
 *   bf16 pairs      high and low parts    the term twice
 *   f16             high and low parts    the high part twice, and then the low part twice
 *
 * The instruction takes subnormals as zero. No part or product of f16 is that small, and survey.h
 * watches for them in bf16. */
#include "cpu/units/amx_attention.h"
#include "cpu/units/amx_attention_backward.h"
#include "cpu/units/amx_plain_tile.h"
#include "cpu/units/amx_registers.h"
#include "cpu/units/amx_square.h"
#include "cpu/units/amx_stream.h"
#include "cpu/units/lift.h"

enum {
    ROWS_AHEAD = 8,
    /* Sums run on from step to step in the tile registers, so they must be carried over sooner. */
    STEPS_PER_CARRY = 32,
};

/* ---- The micro-kernel ---- */

PTL_SPECIALISED void multiply_panel(bool tall, bool wide, int b_parts, const ptl_cpu_strip *strip,
                                    const ptl_cpu_panel *panel)
{
    const int64_t b_stride = (int64_t)b_parts * PART;
    const int depth = strip->run_depth;
    load_acc(tall, wide, strip, strip->acc + panel->col);
    for (int run = 0; run < panel->runs; run++) {
        const float *a = strip->values + panel->run_starts[run];
        const float *b = panel->values + run * b_stride * depth;
        for (int k = 0; k < depth; k += SIDE, b += SIDE * b_stride) {
            add_terms(tall, wide, true, a + k, strip->stride, b, b_stride);
            if (b_parts == 2)
                add_terms(tall, wide, false, a + k, strip->stride, b + PART, b_stride);
        }
    }
    save_acc(tall, wide, strip, strip->acc + panel->col);
}

/* It ignores the strip's hints: prefetches compete with the tiles' own loads, and slow it down. */
PTL_SPECIALISED void multiply_with(int b_parts, const ptl_cpu_strip *strip,
                                   const ptl_cpu_panel *panels, int count)
{
    if (count == 0)
        return;
    /* Only the last panel can be narrower than the first, and strip->acc has room beyond it. */
    configure_registers(strip->rows, (int)ptl_min(strip->run_depth, SIDE),
                        (int)ptl_min(panels[0].cols, SIDE));
    const bool tall = strip->rows > SIDE;
    for (int i = 0; i < count; i++) {
        const bool wide = panels[i].cols > SIDE;
        if (tall && wide)
            multiply_panel(true, true, b_parts, strip, &panels[i]);
        else
            multiply_panel(tall, wide, b_parts, strip, &panels[i]);
    }
    /* Live tile registers would add 8 KiB to each of the thread's context switches. */
    _tile_release();
}

static void multiply(const ptl_cpu_strip *strip, const ptl_cpu_panel *panels, int count)
{
    multiply_with(1, strip, panels, count);
}

static void multiply_two_parts(const ptl_cpu_strip *strip, const ptl_cpu_panel *panels, int count)
{
    multiply_with(2, strip, panels, count);
}

/* ---- Encoding ---- */

static inline __m512 load_f16(const char *from, int count)
{
    return _mm512_cvtph_ps(_mm256_maskz_loadu_epi16((__mmask16)first_lanes(count), from));
}

typedef struct parts {
    __m512i high, low; /* each a bf16 in the upper half of a word */
} parts;

/* For values of up to 16 significant bits. Both parts have the value's sign and neither is zero,
 * so they meet an Inf just as the value would: one that has no low part is split into halves. */
static inline parts split(__m512 values)
{
    const __m512 upper_bits = _mm512_castsi512_ps(_mm512_set1_epi32(~0xffff));
    const __mmask16 has_low =
        _mm512_test_epi32_mask(_mm512_castps_si512(values), _mm512_set1_epi32(0xffff));
    const __m512 half = _mm512_mul_ps(values, _mm512_set1_ps(0.5F));
    const __m512 high = _mm512_mask_and_ps(half, has_low, values, upper_bits);
    const __m512 low = _mm512_mask_sub_ps(half, has_low, values, high);
    return (parts){_mm512_castps_si512(high), _mm512_castps_si512(low)};
}

static inline __m512i word_of(__m512i first, __m512i second)
{
    return _mm512_or_si512(_mm512_srli_epi32(first, 16), second);
}

static void encode_bf16_rows(const ptl_cpu_view *from, int rows, int cols, float *to,
                             int64_t to_stride)
{
    for (int r = 0; r < rows; r++, to += to_stride) {
        const char *row = ptl_cpu_element(from, r, 0);
        for (int c = 0; c < cols; c += 2 * SIDE)
            _mm512_store_si512(to + c / 2, _mm512_maskz_loadu_epi16(first_lanes(cols - c),
                                                                    row + c * sizeof(uint16_t)));
    }
}

static void encode_f16_rows(const ptl_cpu_view *from, int rows, int cols, float *to,
                            int64_t to_stride)
{
    for (int r = 0; r < rows; r++, to += to_stride) {
        const char *row = ptl_cpu_element(from, r, 0);
        for (int c = 0; c < cols; c += SIDE) {
            const parts value = split(load_f16(row + c * sizeof(uint16_t), cols - c));
            _mm512_store_si512(to + c, word_of(value.high, value.low));
        }
    }
}

static void encode_pairs(const float *row, const float *others, int rows, int cols, float *to,
                         int64_t stride)
{
    for (int r = 0; r < rows; r++, others += stride, to += stride) {
        for (int c = 0; c < cols; c += SIDE) {
            const parts value =
                split(_mm512_maskz_mul_ps((__mmask16)first_lanes(cols - c), _mm512_load_ps(row + c),
                                          _mm512_load_ps(others + c)));
            _mm512_store_si512(to + c, word_of(value.high, value.low));
        }
    }
}

/* One panel's width of row k, which is zero beyond the matrix. */
static inline __m512i load_row(const ptl_cpu_view *from, int depth, int k, int col, int count)
{
    if (k >= depth)
        return _mm512_setzero_si512();
    __builtin_prefetch(ptl_cpu_element(from, ptl_min(k + ROWS_AHEAD, depth - 1), col));
    return _mm512_maskz_loadu_epi16(first_lanes(count), ptl_cpu_element(from, k, col));
}

static inline void put_parts_twice(__m256i halves, float *to)
{
    const parts value = split(_mm512_cvtph_ps(halves));
    _mm512_store_si512(to, word_of(value.high, value.high));
    _mm512_store_si512(to + PART, word_of(value.low, value.low));
}

PTL_SPECIALISED void encode_panels(ptl_cpu_encoding encoding, ptl_cpu_view from, int depth,
                                   int cols, float *to, int64_t panel_stride)
{
    from.dtype = PORTILE_BF16; /* only its size matters */
    from.col_stride = 1;
    const int words = ptl_cpu_words(&encoding, depth);
    for (int word = 0; word < words; word++, to += (int64_t)encoding.b_parts * PART) {
        const int k = word * encoding.terms_per_word;
        float *panel = to;
        for (int c = 0; c < cols; c += PART, panel += panel_stride) {
            const __m512i row = load_row(&from, depth, k, c, cols - c);
            if (encoding.b_parts == 2) {
                put_parts_twice(_mm512_castsi512_si256(row), panel);
                put_parts_twice(_mm512_extracti64x4_epi64(row, 1), panel + SIDE);
            } else if (encoding.terms_per_word == 2) {
                interleave(row, load_row(&from, depth, k + 1, c, cols - c), panel);
            } else {
                interleave(row, row, panel);
            }
        }
    }
}

static void encode_bf16_panels(const ptl_cpu_view *from, int depth, int cols, float *to,
                               int64_t panel_stride)
{
    encode_panels(of_bf16, *from, depth, cols, to, panel_stride);
}

static void encode_panels_for_pairs(const ptl_cpu_view *from, int depth, int cols, float *to,
                                    int64_t panel_stride)
{
    encode_panels(of_pairs, *from, depth, cols, to, panel_stride);
}

static void encode_f16_panels(const ptl_cpu_view *from, int depth, int cols, float *to,
                              int64_t panel_stride)
{
    encode_panels(of_f16, *from, depth, cols, to, panel_stride);
}

/* ---- Which GEMMs it takes ---- */

static unsigned least_in_rows(const ptl_cpu_view *from, int64_t rows, int64_t cols)
{
    const int together = from->col_stride == 1 ? PART : 1;
    __m512i least = _mm512_set1_epi16(-1);
    for (int64_t r = 0; r < rows; r++) {
        const char *row = ptl_cpu_element(from, r, 0);
        const char *ahead = ptl_cpu_element(from, ptl_min(r + ROWS_AHEAD, rows - 1), 0);
        for (int64_t c = 0; c < cols; c += together) {
            const int64_t at = c * from->col_stride * (int64_t)sizeof(uint16_t);
            const __mmask32 lanes = first_lanes((int)ptl_min(together, cols - c));
            __builtin_prefetch(ahead + at);
            least = keep_least(least, _mm512_maskz_loadu_epi16(lanes, row + at));
        }
    }
    return least_of_lanes(least);
}

static unsigned least_magnitude(const ptl_cpu_view *from, int64_t rows, int64_t cols)
{
    if (from->col_stride == 1)
        return least_in_rows(from, rows, cols);
    const ptl_cpu_view transposed = {from->data, from->dtype, from->col_stride, from->row_stride};
    return least_in_rows(&transposed, cols, rows); // NOLINT(readability-suspicious-call-argument)
}

static bool can_run(const ptl_gemm *gemm)
{
    if (gemm->k == 0 || gemm->precision == PORTILE_PRECISION_IEEE)
        return false;
    return gemm->a.dtype == PORTILE_BF16 ||
           (gemm->a.dtype == PORTILE_F16 && gemm->a.kind != PTL_PAIRS);
}

/* 0 for a GEMM with no layout. */
static int block_of(const ptl_gemm *gemm)
{
    const ptl_matrix *const matrices[] = {&gemm->a, &gemm->b, &gemm->c};
    for (int i = 0; i < 3; i++) {
        if (matrices[i]->kind == PTL_BLOCKS)
            return matrices[i]->by_row->block;
    }
    return 0;
}

/* Encoding must be repaid by many uses of each element. Splitting needs more, and full tiles.
 * Streaming encodes little, but a single row is still faster on the vector unit. */
static bool is_worthwhile(const ptl_gemm *gemm)
{
    enum { FEWEST_USES = 4, LEAST_WORK = 1 << 14 };
    const bool splits = gemm->a.dtype == PORTILE_F16 || gemm->a.kind == PTL_PAIRS;
    const int block = block_of(gemm);
    if (block > 0 && block < (splits ? PART : SIDE))
        return false;
    if (!splits && ptl_cpu_suits_streaming(gemm))
        return ptl_min(gemm->m, gemm->n) > 1;
    const double work = (double)gemm->m * (double)gemm->n * (double)gemm->k;
    return ptl_min(gemm->m, gemm->n) >= (splits ? PART : FEWEST_USES) && gemm->k >= SIDE &&
           work >= LEAST_WORK;
}

static bool take_over(const ptl_gemm *gemm, bool is_forced, ptl_cpu_unit *unit)
{
    if (!can_run(gemm) || !(is_forced || is_worthwhile(gemm)))
        return false;
    unit->tile = (ptl_cpu_tile){.unit = "amx", .m = 2 * PART, .k = 256, .mr = PART, .nr = PART};
    unit->steps_per_carry = STEPS_PER_CARRY;
    unit->multiply = multiply;
    unit->row_times_rows = unit->row_times_columns = NULL;
    if (gemm->a.dtype == PORTILE_BF16) {
        unit->least_magnitude = least_magnitude;
        unit->least_headroom = ptl_cpu_least_headroom;
        unit->lift = ptl_cpu_lift_words;
    }
    if (gemm->a.kind == PTL_PAIRS) {
        unit->encoding = of_pairs;
        unit->pack_pairs = encode_pairs;
        unit->pack_panels = encode_panels_for_pairs;
    } else if (gemm->a.dtype == PORTILE_F16) {
        unit->encoding = of_f16;
        unit->multiply = multiply_two_parts;
        unit->encode_rows = encode_f16_rows;
        unit->pack_panels = encode_f16_panels;
    } else {
        unit->encoding = of_bf16;
        unit->tile.k *= 2;
        unit->stream_a = stream_a;
        unit->stream_b = stream_b;
        unit->encode_rows = encode_bf16_rows;
        unit->pack_panels = encode_bf16_panels;
    }
    return true;
}

static const ptl_cpu_attention_form attention_in_tiles = {
    .unit = "amx",
    .block_rows = 512,
    .key_group = PART,
    .query_dtype = PORTILE_BF16,
    .begin = begin_attention,
    .end = end_attention,
    .pack = pack_attention_tile,
    .score = score_in_tiles,
    .weigh = weigh_in_pairs,
    .add_values = add_values_in_tiles,
    .run_plain_panels = run_plain_panels,
};

void ptl_cpu_install_amx(ptl_cpu_unit *unit)
{
    unit->take_over = take_over;
    unit->attention.matrix = attention_in_tiles;
    unit->gradients.matrix = (ptl_cpu_gradient_form){.encode_rows = pair_rows,
                                                     .pack = pack_gradient_tile,
                                                     .run_panel = run_gradient_panel,
                                                     .add_to_keys = add_to_keys_in_tiles};
}
