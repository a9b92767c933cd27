/* Attention's backward pass in bf16, for amx.c. The scores, d_out.v and d_q are products like those
 * of the forward pass. In those for d_k and d_v the terms are a panel's rows, and a word holds rows
 * j and j + 16, which lie in the same lane of two vectors. A key's factors are thus 16 words. */
#ifndef PTL_CPU_UNITS_AMX_ATTENTION_BACKWARD_H
#define PTL_CPU_UNITS_AMX_ATTENTION_BACKWARD_H

#include "cpu/units/amx_plain_tile.h"

enum {
    PANEL_FACTORS = PTL_CPU_TILE_KEYS * SIDE,
    PANEL_SCORES = PTL_CPU_TILE_KEYS * PART,
};

/* For each 32 columns, 16 lines of words. */
static void pair_rows(const float *rows, int row_words, int width, float *to)
{
    for (int word = 0; 2 * word < width; word += SIDE) {
        for (int j = 0; j < SIDE; j++, to += PART)
            interleave(_mm512_castps_si512(_mm512_load_ps(rows + j * row_words + word)),
                       _mm512_castps_si512(_mm512_load_ps(rows + (j + SIDE) * row_words + word)),
                       to);
    }
}

static void pack_gradient_tile(const ptl_cpu_gradient_step *step)
{
    const ptl_cpu_key_tile *tile = step->tile;
    const ptl_cpu_gradient_side *logits = &step->sides[PTL_CPU_LOGITS];
    const ptl_cpu_gradient_side *values = &step->sides[PTL_CPU_VALUES];
    pack_rows(tile->k, tile->count, logits->width, logits->keys);
    pack_rows(tile->v, tile->count, values->width, values->keys);
    if (step->row_sums)
        pack_transposed(tile->k, tile->count, logits->width, step->transposed_keys);
}

/* Where the next two keys of a panel come from and go. */
typedef struct encoder {
    const float *scores; /* d_out.v is PANEL_SCORES further on */
    float *weights, *gradients;
    float *key_pairs; /* g again, as d_q's product takes it */
    __m512 scale, lses[2], deltas[2];
} encoder;

PTL_SPECIALISED void put_two_keys(encoder *e, __m512 w[2][2], __m512 g[2][2])
{
    PTL_UNROLLED
    for (int i = 0; i < 2; i++) {
        _mm512_store_si512(e->weights + i * SIDE, weights_word(w[i][0], w[i][1]));
        _mm512_store_si512(e->gradients + i * SIDE, weights_word(g[i][0], g[i][1]));
        _mm512_store_si512(e->key_pairs + i * SIDE, weights_word(g[0][i], g[1][i]));
    }
    e->scores += 2 * PART;
    e->weights += 2 * SIDE;
    e->gradients += 2 * SIDE;
    e->key_pairs += PART;
}

PTL_SPECIALISED void differentiate_plain_keys(encoder *e, int pairs)
{
    for (int pair = 0; pair < pairs; pair++) {
        __m512 w[2][2];
        __m512 g[2][2];
        PTL_UNROLLED
        for (int i = 0; i < 4; i++) {
            const __m512 logits = _mm512_load_ps(e->scores + i * SIDE) * e->scale;
            const __m512 gap = _mm512_max_ps(_mm512_setzero_ps(), e->lses[i % 2] - logits);
            w[i / 2][i % 2] = rough_power(gap * _mm512_set1_ps((float)-M_LOG2E));
            g[i / 2][i % 2] =
                w[i / 2][i % 2] *
                (_mm512_load_ps(e->scores + PANEL_SCORES + i * SIDE) - e->deltas[i % 2]);
        }
        put_two_keys(e, w, g);
    }
}

/* For w and g that are there already. Zeros follow them to the end of a square. */
static void encode_factors(encoder e, int count)
{
    for (int key = 0; key < count || key % PART != 0; key += 2) {
        __m512 w[2][2];
        __m512 g[2][2];
        PTL_UNROLLED
        for (int i = 0; i < 4; i++) {
            const bool exists = key + i / 2 < count;
            const float *at = e.scores + i * SIDE;
            w[i / 2][i % 2] = exists ? _mm512_load_ps(at) : _mm512_setzero_ps();
            g[i / 2][i % 2] = exists ? _mm512_load_ps(at + PANEL_SCORES) : _mm512_setzero_ps();
        }
        put_two_keys(&e, w, g);
    }
}

/* Both sides' products for the 32 keys from `key`. Between AMX's turns, the vector unit does
 * `pairs` pairs of earlier keys. */
PTL_SPECIALISED void score_both_sides(const ptl_cpu_gradient_step *step, int key, float *to,
                                      encoder *e, int pairs)
{
    const int64_t turns =
        chunks_of(step->sides[PTL_CPU_LOGITS].width) + chunks_of(step->sides[PTL_CPU_VALUES].width);
    const int each = (SIDE + (int)turns) / ((int)turns + 1);
#pragma GCC unroll 1
    for (int i = 0; i < PTL_CPU_SIDES; i++, to += PANEL_SCORES) {
        const ptl_cpu_gradient_side *side = &step->sides[i];
        const int64_t chunks = chunks_of(side->width);
        const int64_t stride = chunks * REGISTER_WORDS;
        const float *a = side->keys + key / SIDE * stride;
        start_square(false, to);
        for (int64_t chunk = 0; chunk < chunks; chunk++) {
            add_chunk(a + chunk * REGISTER_WORDS, stride, side->panel + chunk * SIDE * PART);
            const int now = (int)ptl_min(each, pairs);
            differentiate_plain_keys(e, now);
            pairs -= now;
        }
        end_square(to);
    }
    differentiate_plain_keys(e, pairs);
}

/* Two squares of scratch take turns, so that they stay in the L1 cache. */
static void make_plain_factors(const ptl_cpu_gradient_step *step, encoder e)
{
    const int squares = step->count / PART;
    for (int square = 0; square < squares; square++) {
        e.scores = step->scratch + (square + 1) % 2 * SQUARE_FLOATS;
        score_both_sides(step, step->first + square * PART,
                         step->scratch + square % 2 * SQUARE_FLOATS, &e, square > 0 ? SIDE : 0);
    }
    e.scores = step->scratch + (squares + 1) % 2 * SQUARE_FLOATS;
    differentiate_plain_keys(&e, SIDE);
}

static void run_gradient_panel(const ptl_cpu_gradient_step *step, const ptl_cpu_logit_rule *rule,
                               bool is_plain, ptl_cpu_differentiate_fn *differentiate)
{
    const int64_t at = (int64_t)step->panel * PANEL_FACTORS + step->first * SIDE;
    float *key_pairs = step->scratch + 2 * PANEL_SCORES;
    encoder e = {.scores = step->scratch,
                 .weights = step->sides[PTL_CPU_VALUES].factors + at,
                 .gradients = step->sides[PTL_CPU_LOGITS].factors + at,
                 .key_pairs = key_pairs,
                 .scale = _mm512_set1_ps(rule->scale),
                 .lses = {_mm512_load_ps(step->lses), _mm512_load_ps(step->lses + SIDE)},
                 .deltas = {_mm512_load_ps(step->deltas), _mm512_load_ps(step->deltas + SIDE)}};
    if (is_plain && step->count % PART == 0) {
        make_plain_factors(step, e);
    } else {
        for (int key = 0; key < step->count; key += PART)
            score_both_sides(step, step->first + key, step->scratch + key * PART, &e, 0);
        differentiate(step, rule, step->scratch, step->scratch + PANEL_SCORES);
        encode_factors(e, step->count);
    }
    const int64_t stride = (int64_t)KEY_CHUNKS * REGISTER_WORDS;
    const float *keys = step->transposed_keys + step->first / PART * REGISTER_WORDS;
    for (int col = 0; step->row_sums && col < step->sides[PTL_CPU_LOGITS].width; col += PART)
        multiply_square(true, keys + col / SIDE * stride, stride, key_pairs, chunks_of(step->count),
                        step->row_sums + col * PART);
}

/* 32 keys by 32 columns, at `to` with `floats` from one key to the next. */
// NOLINTNEXTLINE(readability-non-const-parameter)
PTL_SPECIALISED void add_to_key_square(const ptl_cpu_gradient_step *step,
                                       const ptl_cpu_gradient_side *side, int key, int col,
                                       float *to, int64_t floats)
{
    const int64_t bytes = floats * (int64_t)sizeof(float);
    __asm__ volatile("" : : : "memory");
    _tile_stream_loadd(0, to, bytes);
    _tile_stream_loadd(1, to + SIDE, bytes);
    _tile_stream_loadd(2, to + SIDE * floats, bytes);
    _tile_stream_loadd(3, to + SIDE * floats + SIDE, bytes);
    const float *a = side->factors + key * SIDE;
    const float *b = side->rows + col * SIDE;
    for (int row = 0; row < step->rows;
         row += PART, a += PANEL_FACTORS, b += PART * side->row_words)
        add_chunk(a, REGISTER_WORDS, b);
    _tile_stored(0, to, bytes);
    _tile_stored(1, to + SIDE, bytes);
    _tile_stored(2, to + SIDE * floats, bytes);
    _tile_stored(3, to + SIDE * floats + SIDE, bytes);
    __asm__ volatile("" : : : "memory");
}

/* Keys that don't fill 32 consecutive rows of the sums go by way of the scratch. */
static void add_to_scattered_keys(const ptl_cpu_gradient_step *step,
                                  const ptl_cpu_gradient_side *side, int key, int count, int col)
{
    memset(step->scratch, 0, SQUARE_FLOATS * sizeof(float));
    add_to_key_square(step, side, key, col, step->scratch, PART);
    for (int i = 0; i < count; i++) {
        const int row = step->tile->positions[key + i] - step->first_position;
        float *to = side->key_sums + row * side->key_sum_floats + col;
        for (int lane = 0; lane < PART; lane += SIDE)
            _mm512_store_ps(to + lane, _mm512_load_ps(to + lane) +
                                           _mm512_load_ps(step->scratch + i * PART + lane));
    }
}

static void add_to_keys_in_tiles(const ptl_cpu_gradient_step *step,
                                 const ptl_cpu_gradient_side *side)
{
    const int *positions = step->tile->positions;
    const int end = step->first + step->count;
    for (int col = 0; col < side->width; col += PART) {
        for (int key = step->first; key < end; key += PART) {
            const int64_t row = positions[key] - step->first_position;
            if (end - key >= PART && positions[key + PART - 1] == positions[key] + PART - 1)
                add_to_key_square(step, side, key, col,
                                  side->key_sums + row * side->key_sum_floats + col,
                                  side->key_sum_floats);
            else
                add_to_scattered_keys(step, side, key, (int)ptl_min(end - key, PART), col);
        }
    }
}

#endif
