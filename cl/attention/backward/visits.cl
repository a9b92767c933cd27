/* A task's rows may be shared by several heads and sequences. It visits each in a fixed order, and
 * a visit is a task as keys.cl knows one. */
#pragma once

#include "cl/attention/backward/arguments.h"
#include "cl/attention/keys.cl"

#define GRADIENT_PARAMETERS                                                                        \
    const ptl_cl_gradients g, const __global void *q, const __global void *partner,                \
        const __global void *k, const __global void *v, __global void *out, __global void *second, \
        const __global void *mask, const __global int *key_lengths,                                \
        const __global int *query_starts, const __global int *key_starts,                          \
        const __global int *layout, __global float *work
#define GRADIENT_BUFFERS \
    {q, k, v, out, 0, mask, 0, key_lengths, 0, query_starts, key_starts, layout, work}

INLINE ordinal count_visits(const ptl_cl_gradients *g, const task *t)
{
    return t->has_keys && t->tokens > 0 ? g->sharing_sequences * g->sharing_heads : 0;
}

/* With the sides exchanged: limits the held keys to their length, and counts the queries. */
INLINE int count_queries(const ptl_cl_gradients *g, const buffers *x, task *visit)
{
    const ptl_cl_attention *p = &g->side;
    int count = p->keys;
    visit->key_origin = 0;
    if (p->key_starts.exists) {
        const __global int *bounds =
            sequence_table(p, x->work, PTL_CL_KEY_BOUNDS) + visit->sequence;
        visit->key_origin = bounds[1];
        count = bounds[2] - bounds[1];
        visit->is_bad |= entry_of(x->key_starts, &p->key_starts, visit->sequence) != bounds[1] ||
                         entry_of(x->key_starts, &p->key_starts, visit->sequence + 1) != bounds[2];
    }
    if (p->key_lengths.exists) {
        const int length = entry_of(x->key_lengths, &p->key_lengths, visit->sequence);
        visit->is_bad |= length < 0 || length > visit->sequence_tokens;
        visit->sequence_tokens = visit->is_bad ? 0 : length;
        visit->tokens = clamp(visit->sequence_start + visit->sequence_tokens - visit->first_token,
                              0, visit->tokens);
    }
    return visit->is_bad || visit->tokens == 0 ? 0 : count;
}

/* The visit's batch is its sequence, since a tensor with a Z of 1 has no stride there. Its head is
 * the queries'. */
INLINE task find_visit(const ptl_cl_gradients *g, const buffers *x, const task *t, ordinal number)
{
    const ptl_cl_attention *p = &g->side;
    task visit = *t;
    if (FOR_KEYS)
        visit.first_head =
            t->first_head * (ordinal)p->group + take_digit(&number, g->sharing_heads);
    visit.batch = visit.sequence = g->sums_sequences ? number : t->sequence;
    if (p->block) {
        const int head = p->layout_heads > 1 ? g->first_layout_head + (int)visit.first_head : 0;
        visit.line = head * p->lines + (uint)t->first_token / p->block;
    }
    find_keys(p, x, FOR_KEYS ? count_queries(g, x, &visit) : count_keys(p, x, &visit), &visit);
    return visit;
}

INLINE long origin_of_visit(const ptl_cl_attention *p, const ptl_cl_heads *x, const task *visit,
                            bool is_held)
{
    const bool is_of_keys = is_held == FOR_KEYS;
    return origin_of(x, visit->sequence,
                     is_of_keys ? visit->first_head / (ordinal)p->group : visit->first_head);
}

/* Those of the visit's query `token`, or ones that give a weight of 0 if it doesn't exist. */
INLINE float2 load_statistics(const ptl_cl_gradients *g, const buffers *x, const task *visit,
                              int token, bool exists)
{
    const long at = origin_of(&g->statistics, visit->sequence, visit->first_head) + token;
    return exists ? ((const __global float2 *)x->work)[at] : (float2)(-INFINITY, 0);
}

/* What the visits leave for the epilogue. */
typedef struct outcome {
    int tokens; /* that exist in any of them */
    bool is_bad;
} outcome;

INLINE void note_visit(const task *visit, outcome *o)
{
    o->tokens = max(o->tokens, visit->tokens);
    o->is_bad |= visit->is_bad;
}

/* Where a task's partial sums for a row start: those of `out`, and then those of `second`. */
INLINE __global float *partial_sums(const ptl_cl_attention *p, const buffers *x, uint in_round,
                                    int row)
{
    return x->work + p->partials_offset +
           ((long)in_round * p->tile_tokens + row) * 2 * p->tile_cols;
}
