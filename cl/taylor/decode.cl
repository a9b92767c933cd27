/* One more key, and a few queries, in one pass over the caller's state. A group has a matrix of
 * keys. A work-item has a column of the state, and shares its rows with the rest of a team. */
#pragma once

#include "cl/taylor/features.cl"
#include "src/core/taylor_range.h"

#define UNGROUPED_HEADS
#include "cl/tile/batch.cl"

#define ITEMS ((int)get_local_size(0))
#define QUERIES PTL_CL_DECODED_QUERIES
#define KEY QUERIES /* its place after the queries */
#define CHUNK PTL_CL_DECODING_ITEMS

typedef struct shared_memory {
    /* First, so that its quads are aligned. */
    union {
        float features[CHUNK][QUERIES + 4]; /* of some rows of the state */
        float sums[QUERIES][CHUNK];
    } passing;
    float factors[QUERIES + 1][PTL_CL_WIDEST + 1]; /* 1, and then k or the unscaled q */
    float squares[PTL_CL_WIDEST + 1];              /* as in doubts.cl */
    float value_sums[CHUNK];                       /* as they were, and then the count of keys */
    float weights[QUERIES], multipliers[QUERIES];
    uchar overflows[QUERIES];
} __attribute__((aligned(16))) shared_memory;

/* Where a query's row starts in q and in out. */
INLINE long2 find_query(const ptl_cl_decoding *p, long matrix, int query)
{
    const int sharer = query / p->queries;
    const long4 origins =
        origins_in_batch(&p->batch, matrix * p->sharers + sharer, &p->q, &p->out, &p->q, &p->q);
    return origins.xy +
           (query - sharer * p->queries) * (long2)(p->q.outer_stride, p->out.outer_stride);
}

INLINE void make_features(const ptl_cl_decoding *p, __local shared_memory *shared, int row,
                          __local float *to)
{
    /* Halfway between two rows, so that the root's error can't matter. */
    const int j = (int)(sqrt(2.0f * row + 1.25f) - 0.5f), i = row - triangle(j);
    const float scale_i = i > 0 ? p->scale : 1, scale_j = j > 0 ? p->scale : 1;
    UNROLL_ON_GPU
    for (int query = 0; query < QUERIES; query++)
        to[query] = (i == j && j > 0 ? 0.5f : 1) * (scale_i * shared->factors[query][i]) *
                    (scale_j * shared->factors[query][j]);
    to[KEY] = shared->factors[KEY][i] * shared->factors[KEY][j];
    if (i == j && to[KEY] == 0 && shared->factors[KEY][i] != 0)
        to[KEY] = p->trace;
}

/* For every `teams`-th of a chunk's rows. All loads of a turn come before its stores. */
INLINE float8 pass_over_rows(const __local shared_memory *shared, __global float *at, long stride,
                             int first, int count, int teams, bool has_key, float value)
{
    enum { AT_ONCE = ON_CPU ? 1 : 8 };
    float8 sums = 0;
    NO_UNROLL
    for (; first < count; first += AT_ONCE * teams) {
        float old[AT_ONCE];
        UNROLL
        for (int i = 0; i < AT_ONCE; i++)
            old[i] = at[(first + i * teams < count ? first + i * teams : first) * stride];
        UNROLL
        for (int i = 0, row = first; i < AT_ONCE && row < count; i++, row += teams) {
            const __local float4 *features = (const __local float4 *)shared->passing.features[row];
            sums += (float8)(features[0], features[1]) * old[i];
            if (has_key)
                at[row * stride] = old[i] + shared->passing.features[row][KEY] * value;
        }
    }
    return sums;
}

INLINE bool has_underflow(const ptl_cl_decoding *p, const __local shared_memory *shared, int query,
                          float denominator)
{
    ptl_taylor_sizes s = {.count = shared->value_sums[p->cols],
                          .trusted_gain = p->trusted_gain,
                          .denominator = denominator};
    NO_UNROLL
    for (int i = 1; i <= p->width; i++)
        s.factors = ptl_taylor_widen(s.factors, p->scale * shared->factors[query][i]);
    NO_UNROLL
    for (int col = 0; col < p->cols; col++)
        ptl_taylor_note_values(&s, shared->value_sums[col]);
    return ptl_taylor_keys_underflow(&s);
}

/* See doubts.cl. A doubtful query is NaN, as the state's keys are no longer at hand. */
INLINE void judge_query(const ptl_cl_decoding *p, __local shared_memory *shared, int query,
                        bool has_key, bool has_state)
{
    float score = 0, squares = 0, spread = 0;
    NO_UNROLL
    for (int i = 1; i <= p->width; i++) {
        const float factor = p->scale * shared->factors[query][i];
        score += shared->factors[query][i] * shared->factors[KEY][i];
        squares += factor * factor;
        spread += factor * factor * shared->squares[i];
    }
    const float slope = 1 + p->scale * score, weight = has_key ? 0.5f * slope * slope + 0.5f : 0;
    const float denominator = shared->passing.sums[query][p->cols] + weight;
    const bool is_doubtful =
        has_state &&
        (shared->overflows[query] || squares > p->largest_squares ||
         !(spread <= p->most_cancellation * denominator) ||
         (ptl_taylor_is_large(squares) && has_underflow(p, shared, query, denominator)));
    const float without_keys = p->has_mask ? 0 : NAN;
    shared->weights[query] = weight;
    shared->multipliers[query] = is_doubtful || !(denominator < 0x1p126f) ? NAN
                                 : denominator != 0                       ? 1 / denominator
                                                                          : without_keys;
}

KERNEL void decode(const ptl_cl_decoding p, const __global void *q, const __global void *k,
                   const __global void *v, const __global uchar *mask, __global float *state,
                   __global void *out)
{
    __local shared_memory shared;
    const long matrix = p.first_group + get_group_id(0);
    const long4 origins =
        origins_in_batch(&p.batch, matrix * p.sharers, &p.k, &p.v, &p.mask, &p.state);
    const int queries = p.queries * p.sharers, rows = triangle(p.width + 1);
    const int teams = ITEMS / (p.cols + 1), team = ITEM / (p.cols + 1),
              col = ITEM - team * (p.cols + 1);
    const bool has_key = p.keys > 0 && (!p.has_mask || mask[origins.z]);
    __global float *own = state + origins.w + col * p.state.inner_stride;
    const __global float *last_col = state + origins.w + p.cols * p.state.inner_stride;
    const float key_count = *last_col, plain_sum = *own;
    const bool has_state = key_count != 0;
    const long down = p.width > 0 ? p.state.outer_stride : 0; /* to k[0]'s row, and its square's */
    const float weighted_sum = own[down], first_squares = last_col[2 * down];
    const float value = !has_key       ? 0
                        : col < p.cols ? load_float(p.dtype, v, origins.y + col * p.v.inner_stride)
                                       : 1;
    NO_UNROLL
    for (int which = ITEM; which < (QUERIES + 1) * (p.width + 1); which += ITEMS) {
        const int token = which / (p.width + 1), i = which - token * (p.width + 1);
        float factor = i == 0;
        if (i > 0 && token < queries)
            factor = load_float(p.dtype, q,
                                find_query(&p, matrix, token).x + (i - 1) * p.q.inner_stride);
        else if (i > 0 && token == KEY && has_key)
            factor = load_float(p.dtype, k, origins.x + (i - 1) * p.k.inner_stride);
        shared.factors[token][i] = factor;
        if (token == KEY)
            shared.squares[i] = last_col[(triangle(i) + i) * p.state.outer_stride];
        else if (i == 0)
            shared.overflows[token] = false;
    }

    shared.value_sums[ITEM] =
        col < p.cols ? ptl_taylor_value_sum(plain_sum, weighted_sum, first_squares, key_count)
                     : key_count;

    float8 sums = 0;
    NO_UNROLL
    for (int first = 0; first < rows; first += CHUNK) {
        const int count = min(rows - first, CHUNK);
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        NO_UNROLL
        for (int row = ITEM; row < count; row += ITEMS)
            make_features(&p, &shared, first + row, shared.passing.features[row]);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (team < teams)
            sums += pass_over_rows(&shared, own + first * p.state.outer_stride,
                                   p.state.outer_stride, team, count, teams, has_key, value);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    NO_UNROLL
    for (int query = 0; query < queries; query++, sums = sums.s12345670)
        shared.passing.sums[query][ITEM] = has_state ? sums.s0 : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    NO_UNROLL
    for (int query = 0; team == 0 && query < queries; query++) {
        __local float *sum = &shared.passing.sums[query][col];
        for (int other = 1; other < teams; other++)
            *sum += sum[other * (p.cols + 1)];
        if (!isfinite(*sum) && isfinite(plain_sum))
            shared.overflows[query] = true;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    NO_UNROLL
    for (int query = ITEM; query < queries; query += ITEMS)
        judge_query(&p, &shared, query, has_key, has_state);
    barrier(CLK_LOCAL_MEM_FENCE);
    NO_UNROLL
    for (int query = team; col < p.cols && team < teams && query < queries; query += teams) {
        const float result = (shared.passing.sums[query][col] + shared.weights[query] * value) *
                             shared.multipliers[query];
        store_one(p.out_dtype, out, find_query(&p, matrix, query).y + col * p.out.inner_stride,
                  to_bits(p.out_dtype, (float4)result).x);
    }
}
