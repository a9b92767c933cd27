/* Random weights for block.c, and the same block in plain C. */
#ifndef BLOCK_REFERENCE_H
#define BLOCK_REFERENCE_H

#include "example.h"

enum { VOCABULARY = 50, TOKENS = 12, HEADS = 4, KV_HEADS = 2, INNER = 320, PAIRS = HEAD_SIZE / 2 };
enum { WIDTH = HEADS * HEAD_SIZE, QKV_HEADS = HEADS + 2 * KV_HEADS };
enum { QKV_WIDTH = QKV_HEADS * HEAD_SIZE };

typedef struct checkpoint {
    float embedding[VOCABULARY * WIDTH], attention_norm[WIDTH], mlp_norm[WIDTH];
    float qkv[QKV_WIDTH * WIDTH], o[WIDTH * WIDTH];
    float gate[INNER * WIDTH], up[INNER * WIDTH], down[WIDTH * INNER];
    float cos[TOKENS][PAIRS], sin[TOKENS][PAIRS];
} checkpoint;

static inline void make_checkpoint(checkpoint *w)
{
    fill_randomly(w, sizeof *w);
    /* Small gains keep the logits near 1. */
    for (int i = 0; i < WIDTH; i++) {
        w->attention_norm[i] /= 4;
        w->mlp_norm[i] /= 4;
    }
    for (int token = 0; token < TOKENS; token++) {
        for (int pair = 0; pair < PAIRS; pair++) {
            const double angle = token * pow(10000, -(double)pair / PAIRS);
            w->cos[token][pair] = (float)cos(angle);
            w->sin[token][pair] = (float)sin(angle);
        }
    }
}

static inline float dot(const float *x, const float *rows, int row, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += (double)x[i] * rows[row * count + i];
    return (float)sum;
}

static inline void normalise(const float *x, const float *weight, float *normed)
{
    const float rms = sqrtf(dot(x, x, 0, WIDTH) / WIDTH + 1e-6f);
    for (int i = 0; i < WIDTH; i++)
        normed[i] = x[i] / rms * weight[i];
}

/* Takes the tokens in order, and keeps their keys and values. */
static inline void add_plain_attention(const checkpoint *w, int token, float *x)
{
    static float qkv[TOKENS][QKV_HEADS][HEAD_SIZE];
    float normed[WIDTH], mixed[WIDTH];
    normalise(x, w->attention_norm, normed);
    for (int i = 0; i < QKV_WIDTH; i++)
        qkv[token][i / HEAD_SIZE][i % HEAD_SIZE] = dot(normed, w->qkv, i, WIDTH);
    for (int head = 0; head < HEADS + KV_HEADS; head++) {
        for (int i = 0; i < PAIRS; i++) {
            const float a = qkv[token][head][i], b = qkv[token][head][i + PAIRS];
            qkv[token][head][i] = a * w->cos[token][i] - b * w->sin[token][i];
            qkv[token][head][i + PAIRS] = b * w->cos[token][i] + a * w->sin[token][i];
        }
    }
    for (int head = 0; head < HEADS; head++) {
        const int keys = HEADS + head / (HEADS / KV_HEADS);
        reference sums = {0};
        for (int n = 0; n <= token; n++)
            attend(&sums, qkv[token][head], qkv[n][keys], qkv[n][keys + KV_HEADS]);
        for (int i = 0; i < HEAD_SIZE; i++)
            mixed[head * HEAD_SIZE + i] = (float)(sums.values[i] / sums.weights);
    }
    for (int i = 0; i < WIDTH; i++)
        x[i] += dot(mixed, w->o, i, WIDTH);
}

static inline void add_plain_mlp(const checkpoint *w, float *x)
{
    float normed[WIDTH], inner[INNER];
    normalise(x, w->mlp_norm, normed);
    for (int i = 0; i < INNER; i++) {
        const float gate = dot(normed, w->gate, i, WIDTH);
        inner[i] = gate / (1 + expf(-gate)) * dot(normed, w->up, i, WIDTH);
    }
    for (int i = 0; i < WIDTH; i++)
        x[i] += dot(inner, w->down, i, INNER);
}

static inline int check_block(const checkpoint *w, const int32_t *tokens, float (*results)[WIDTH])
{
    int mismatches = 0;
    for (int token = 0; token < TOKENS; token++) {
        float x[WIDTH];
        for (int i = 0; i < WIDTH; i++)
            x[i] = w->embedding[tokens[token] * WIDTH + i];
        add_plain_attention(w, token, x);
        add_plain_mlp(w, x);
        const float bound = 2e-5f * sqrtf(dot(x, x, 0, WIDTH) / WIDTH);
        for (int i = 0; i < WIDTH; i++)
            mismatches += !(fabsf(results[token][i] - x[i]) < bound);
    }
    printf("%d values differ from the block in plain C\n", mismatches);
    return mismatches == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

#endif
