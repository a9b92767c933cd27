/* AMX's way through a whole tile with plain logits. Taken one after another, the products and the
 * softmax each leave the other's hardware idle. Here a square of 32 keys by 32 rows is weighed
 * while the next is scored, and while the panel before gets its values.
 *
 * That leaves no time to find the largest logits, so the bases stay where earlier tiles put them,
 * and weights may exceed 1. A panel whose weights grow too large is left to the ordinary steps. */
#ifndef PTL_CPU_UNITS_AMX_PLAIN_TILE_H
#define PTL_CPU_UNITS_AMX_PLAIN_TILE_H

#include "cpu/units/amx_attention.h"

#define MOST_TILE_SUM 0x1p24F
/* Beyond this, rounding base*log2(e) would show. */
#define MOST_PLAIN_BASE 256

enum {
    SQUARE_FLOATS = PART * PART,
    PANEL_WORDS = PTL_CPU_TILE_KEYS / 2 * PART,
};

typedef struct weigher {
    const float *scores;
    float *words;
    int pairs_left, pairs_each; /* of keys: in the square, and between two of AMX's turns */
    __m512 factor, offsets[2], sums[2];
} weigher;

PTL_SPECIALISED void weigh_some(weigher *w, int most_pairs)
{
    const int pairs = (int)ptl_min(most_pairs, w->pairs_left);
    w->pairs_left -= pairs;
    for (int pair = 0; pair < pairs; pair++, w->scores += 2 * PART, w->words += PART) {
        PTL_UNROLLED
        for (int i = 0; i < 2; i++) {
            const float *at = w->scores + i * SIDE;
            const __m512 first =
                rough_power(_mm512_fmadd_ps(_mm512_load_ps(at), w->factor, w->offsets[i]));
            const __m512 second =
                rough_power(_mm512_fmadd_ps(_mm512_load_ps(at + PART), w->factor, w->offsets[i]));
            w->sums[i] += first + second;
            _mm512_store_si512(w->words + i * SIDE, weights_word(first, second));
        }
    }
}

PTL_SPECIALISED void multiply_and_weigh(bool accumulates, const float *a, int64_t a_stride,
                                        const float *b, int64_t chunks, float *to, weigher *w)
{
    start_square(accumulates, to);
    for (int64_t i = 0; i < chunks; i++, a += REGISTER_WORDS, b += SIDE * PART) {
        add_chunk(a, a_stride, b);
        weigh_some(w, w->pairs_each);
    }
    end_square(to);
}

PTL_SPECIALISED void score_square(const ptl_cpu_attention_step *step, int panel, int square,
                                  weigher *w)
{
    const int64_t chunks = chunks_of(step->width);
    const int64_t stride = chunks * REGISTER_WORDS;
    multiply_and_weigh(false, step->keys + 2 * stride * square, stride,
                       step->queries + 2 * stride * panel, chunks,
                       step->scores + square % 2 * SQUARE_FLOATS, w);
}

/* For the squares of columns from `first` and short of `end`. */
PTL_SPECIALISED void add_value_squares(const ptl_cpu_attention_step *step, int panel,
                                       const float *words, int64_t first, int64_t end, weigher *w)
{
    const int64_t stride = (int64_t)KEY_CHUNKS * REGISTER_WORDS;
    float *acc = step->acc + panel * chunks_of(step->cols) * SQUARE_FLOATS;
    for (int64_t square = first; square < end; square++)
        multiply_and_weigh(true, step->values + 2 * stride * square, stride, words, KEY_CHUNKS,
                           acc + square * SQUARE_FLOATS, w);
}

/* Whether any of the panel's rows has a larger magnitude. A NaN can be left as it is. */
static inline bool any_above(const ptl_cpu_attention_step *step, int panel, __m512 upper,
                             __m512 lower, float limit)
{
    const __m512 bound = _mm512_set1_ps(limit);
    const uint32_t lanes = _mm512_cmp_ps_mask(_mm512_abs_ps(upper), bound, _CMP_GT_OQ) |
                           (uint32_t)_mm512_cmp_ps_mask(_mm512_abs_ps(lower), bound, _CMP_GT_OQ)
                               << SIDE;
    return lanes & first_lanes(step->rows - panel * PART);
}

/* Some of the next tile's. */
PTL_SPECIALISED void prefetch_keys(const ptl_cpu_attention_step *step, int first, int count)
{
    for (int key = first; key < first + count && key < step->next->count; key++) {
        ptl_cpu_prefetch_row(step->next->k[key], step->width * (int)sizeof(uint16_t));
        ptl_cpu_prefetch_row(step->next->v[key], step->cols * (int)sizeof(uint16_t));
    }
}

static uint32_t run_plain_panels(const ptl_cpu_attention_step *step, uint32_t panels, float scale,
                                 const float *bases, float *sums)
{
    uint32_t left = 0;
    for (uint32_t rest = panels; rest != 0; rest &= rest - 1) {
        const int panel = __builtin_ctz(rest);
        const float *base = bases + panel * PART;
        if (any_above(step, panel, _mm512_load_ps(base), _mm512_load_ps(base + SIDE),
                      MOST_PLAIN_BASE))
            left |= 1U << panel;
    }
    panels &= ~left;
    if (panels == 0)
        return left;

    const int64_t col_squares = chunks_of(step->cols);
    const int turns = (int)(chunks_of(step->width) + col_squares);
    const int keys_each = (int)ptl_min(ptl_ceil_div(PART, __builtin_popcount(panels)), 4);
    weigher w = {.pairs_each = (int)ptl_ceil_div(SIDE, ptl_max(turns, 1)),
                 .factor = _mm512_set1_ps(scale * (float)M_LOG2E)};
    score_square(step, __builtin_ctz(panels), 0, &w);
    int waiting = -1; /* the panel that has its weights but not its values */
    int done = 0;
    for (; panels != 0; done++) {
        const int panel = __builtin_ctz(panels);
        panels &= panels - 1;
        w.words = step->weights + done % 2 * PANEL_WORDS;
        PTL_UNROLLED
        for (int i = 0; i < 2; i++) {
            w.offsets[i] =
                _mm512_load_ps(bases + panel * PART + i * SIDE) * _mm512_set1_ps((float)-M_LOG2E);
            w.sums[i] = _mm512_setzero_ps();
        }
#pragma GCC unroll 1
        for (int square = 0; square < KEY_CHUNKS; square++) {
            w.scores = step->scores + square % 2 * SQUARE_FLOATS;
            w.pairs_left = SIDE;
            const bool is_last = square + 1 == KEY_CHUNKS;
            if (!is_last || panels != 0)
                score_square(step, is_last ? __builtin_ctz(panels) : panel,
                             (square + 1) % KEY_CHUNKS, &w);
            if (waiting >= 0)
                add_value_squares(step, waiting, step->weights + (done + 1) % 2 * PANEL_WORDS,
                                  col_squares * square / KEY_CHUNKS,
                                  col_squares * (square + 1) / KEY_CHUNKS, &w);
            prefetch_keys(step, (done * KEY_CHUNKS + square) * keys_each, keys_each);
            weigh_some(&w, SIDE);
        }
        waiting = any_above(step, panel, w.sums[0], w.sums[1], MOST_TILE_SUM) ? -1 : panel;
        left |= (uint32_t)(waiting < 0) << panel;
        float *sum = sums + panel * PART;
        if (waiting >= 0) {
            _mm512_store_ps(sum, _mm512_load_ps(sum) + w.sums[0]);
            _mm512_store_ps(sum + SIDE, _mm512_load_ps(sum + SIDE) + w.sums[1]);
        }
    }
    if (waiting >= 0)
        add_value_squares(step, waiting, step->weights + (done + 1) % 2 * PANEL_WORDS, 0,
                          col_squares, &w);
    return left;
}

#endif
