/* From a step's scores q.k and products d_out.v to its weights and the logits' gradients, and from
 * a task's sums to memory. The including file supplies a layout: see softmax.cl. */
#pragma once

#include "cl/attention/backward/visits.cl"
#include "cl/attention/mask.cl"
#include "cl/attention/store_row.cl"

/* A long row's weights would be subnormal in f16. */
#define WEIGHT_SCALE (DTYPE == PTL_CL_F16 ? 0x1p14f : 1)

#if defined(INSTRUCTION) && INSTRUCTION == PTL_CL_MMA_SYNC
#define at_most_zero(x) min_or_nan(x, 0)
#else
INLINE float at_most_zero(float x)
{
    return x > 0 ? 0 : x;
}
#endif

/* The queries' statistics: the own rows' if those are held, and else the step's. */
typedef struct statistics {
    float2 of_rows[OWN_ROWS];
    const __local float2 *of_step;
} statistics;

INLINE void load_row_statistics(const ptl_cl_gradients *g, const buffers *x, const task *visit,
                                statistics *s)
{
    UNROLL
    for (int row = 0; !FOR_KEYS && row < OWN_ROWS; row++)
        s->of_rows[row] = load_statistics(g, x, visit, visit->first_token + own_row(row),
                                          own_row(row) < visit->tokens);
}

INLINE float2 load_step_statistics(const ptl_cl_gradients *g, const buffers *x, const task *visit,
                                   key_step step, int index)
{
    return load_statistics(g, x, visit, visit->key_origin + step.first + index,
                           FOR_KEYS && index < step.count);
}

INLINE float2 statistics_of(const statistics *s, int index)
{
    return FOR_KEYS ? s->of_step[first_own_col() + col_distance(index, KEYS)]
                    : s->of_rows[row_index(index, KEYS)];
}

/* Turns the scores into weights, and the products into the logits' gradients but for the scale. */
INLINE void find_gradients(const ptl_cl_gradients *g, const buffers *x, const task *visit,
                           key_step step, const statistics *s, float *scores, float *products)
{
    const ptl_cl_attention *p = &g->side;
    make_logits(p, 0, scores);
    UNROLL_ON_GPU
    for (int i = 0; i < (LOGITS == PTL_CL_CAPPED_LOGITS ? SCORES : 0); i++) {
        const float squashed = scores[i] * (1 / p->softcap);
        products[i] = (products[i] - statistics_of(s, i).y) * (1 - squashed * squashed);
    }
    /* A key beyond one sequence's length may exist in another that shares it. */
    const bool lacks_rows = FOR_KEYS && g->sums_sequences && visit->tokens < TILE_ROWS;
    if (MASK_DTYPE || cuts_band(visit, step) || lacks_rows)
        apply_masks(p, x, visit, step, scores);
    UNROLL_ON_GPU
    for (int i = 0; i < SCORES; i++) {
        const float2 own = statistics_of(s, i);
        const float weight = weight_exp2(
            at_most_zero(LOGITS == PTL_CL_RAW_LOGITS ? fma(scores[i], p->scale * M_LOG2E_F, own.x)
                                                     : (scores[i] + own.x) * M_LOG2E_F));
        products[i] = weight * (LOGITS == PTL_CL_CAPPED_LOGITS ? products[i] : products[i] - own.y);
        scores[i] = weight * WEIGHT_SCALE;
    }
}

INLINE void clear(float *acc, int count)
{
    UNROLL_ON_GPU
    for (int i = 0; i < count; i++)
        acc[i] = 0;
}

INLINE void store_sums(const ptl_cl_gradients *g, const buffers *x, const task *t, outcome o,
                       bool is_second, __global void *data, float *sums)
{
    const ptl_cl_attention *p = &g->side;
    const ptl_cl_heads *to = is_second ? &g->second : &p->out;
    const float factor = o.is_bad ? NAN : is_second ? 1 / WEIGHT_SCALE : p->scale;
    const int cols = (is_second ? g->value_cols : p->width) - t->first_col;
    /* Whatever a key beyond the length held has reached only its own sums. */
    UNROLL_ON_GPU
    for (int i = 0; i < RESULTS; i++)
        sums[i] = own_row(row_index(i, TILE_COLS)) < o.tokens ? sums[i] : 0;
    UNROLL_ON_GPU
    for (int row = 0; row < OWN_ROWS; row++) {
        if (own_row(row) < t->tokens && p->splits > 1)
            store_row(PTL_CL_F32, true, partial_sums(p, x, t->in_round, own_row(row)),
                      is_second * TILE_COLS, 1, TILE_COLS, row, sums, factor);
        else if (own_row(row) < t->tokens)
            store_row(DTYPE, ALIGNED, data,
                      offset_of_row(to, t, (int2)(0, own_row(row))) + t->first_col * to->col_stride,
                      to->col_stride, cols, row, sums, factor);
    }
}

INLINE void store_gradients(const ptl_cl_gradients *g, const buffers *x, const task *t, outcome o,
                            __global void *second, float *first_sums, float *second_sums)
{
    if (g->has_first)
        store_sums(g, x, t, o, false, x->out, first_sums);
    if (FOR_KEYS && g->has_second)
        store_sums(g, x, t, o, true, second, second_sums);
}

/* A visit's rows of a held tensor, or a step's rows of another from column `first_col` on. */
INLINE row_source held_rows(const ptl_cl_attention *p, const ptl_cl_heads *heads,
                            const __global void *data, const task *visit, int cols)
{
    return (row_source){(const __global element *)data + origin_of_visit(p, heads, visit, true) +
                            visit->first_token * heads->row_stride,
                        heads->row_stride, heads->col_stride, visit->tokens, cols};
}

INLINE row_source other_rows(const ptl_cl_attention *p, const ptl_cl_heads *heads,
                             const __global void *data, const task *visit, key_step step,
                             int first_col, int cols)
{
    const __global element *head = (const __global element *)data +
                                   origin_of_visit(p, heads, visit, false) +
                                   first_col * heads->col_stride;
    return rows_of_step(visit, step, heads, head, cols - first_col, 0);
}
