/* Taylor attention's second half: each tile of queries is answered from the state that it may see.
 */
#include "cl/taylor/tile.cl"

/* To make a step's left panel, an item takes four queries and a quarter of the terms. */
#define QUERY_QUADS (ITEMS / 4)
#define OWN_QUAD (ITEM % QUERY_QUADS)
#define OWN_TERMS (STEP / 4)
#define FIRST_TERM (ITEM / QUERY_QUADS * OWN_TERMS)

typedef struct panels {
    __local float4 *queries; /* factor, query */
    __local float4 *keys, *left, *right;
} panels;

INLINE void stage_queries(const ptl_cl_taylor *p, const __global void *q, long corner, int count,
                          __local float *queries)
{
    for (int col = 0; col < p->width; col += 4) {
        const float4 values = to_floats(DTYPE, fetch(&p->q, q, corner, ITEM, col, count, p->width));
        const float lanes[4] = {values.x, values.y, values.z, values.w};
        UNROLL
        for (int i = 0; i < 4; i++)
            queries[(col + i) * ITEMS + ITEM] = col + i < p->width ? p->scale * lanes[i] : 0;
    }
    queries[ONE * ITEMS + ITEM] = 1;
    queries[ZERO * ITEMS + ITEM] = 0;
}

INLINE void fetch_state(const ptl_cl_taylor *p, const __global float *state, int first_feature,
                        uint4 *rows, float *denominators)
{
    const __global uint4 *quads = (const __global uint4 *)(state + first_feature * STRIP) + ITEM;
    UNROLL
    for (int i = 0; i < EARLY_QUADS; i++)
        rows[i] = quads[i * ITEMS];
    UNROLL_ON_GPU
    for (int i = 0; i < OWN_TERMS; i++)
        denominators[i] = state[p->features * STRIP + first_feature + FIRST_TERM + i];
}

INLINE void add_from_state(const ptl_cl_taylor *p, const __global float *state, const panels *l,
                           float4 *sums, float4 *denominators)
{
    uint4 rows[EARLY_QUADS];
    float feature_sums[OWN_TERMS];
    fetch_state(p, state, 0, rows, feature_sums);
    int2 pair = later_pair((int2)0, FIRST_TERM);
    int first = 0;
    do {
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL
        for (int i = 0; i < EARLY_QUADS; i++)
            l->right[ITEM + i * ITEMS] = as_float4(rows[i]);
        NO_UNROLL
        for (int i = EARLY_QUADS; i < RIGHT_QUADS / ITEMS; i++)
            l->right[ITEM + i * ITEMS] =
                ((const __global float4 *)(state + first * STRIP))[ITEM + i * ITEMS];
        UNROLL_ON_GPU
        for (int i = 0; i < OWN_TERMS; i++) {
            const int2 places = places_of(p, pair);
            const float4 products = l->queries[places.x * QUERY_QUADS + OWN_QUAD] *
                                    l->queries[places.y * QUERY_QUADS + OWN_QUAD];
            l->left[(FIRST_TERM + i) * QUERY_QUADS + OWN_QUAD] = products;
            *denominators += products * feature_sums[i];
            pair = pair.x < pair.y ? (int2)(pair.x + 1, pair.y) : (int2)(0, pair.y + 1);
        }
        pair = later_pair(pair, STEP - OWN_TERMS);
        if (first + STEP < p->features)
            fetch_state(p, state, first + STEP, rows, feature_sums);
        barrier(CLK_LOCAL_MEM_FENCE);
        multiply_panels(l->left, l->right, sums);
        first += STEP;
    } while (first < p->features);
}

/* `lag` is the tile's first query less the step's first key. */
INLINE void make_weights(const ptl_cl_taylor *p, const panels *l, int lag, float4 *denominators)
{
    float4 scores[OWN_TERMS] = {0};
    NO_UNROLL
    for (int col = 0; col < p->width; col += 4) {
        const __local float4 *q = l->queries + col * QUERY_QUADS + OWN_QUAD;
        UNROLL_ON_GPU
        for (int i = 0; i < OWN_TERMS; i++) {
            const float4 key = l->keys[((FIRST_TERM + i) * KEY_PITCH + col) / 4];
            scores[i] += key.x * q[0];
            scores[i] += key.y * q[QUERY_QUADS];
            scores[i] += key.z * q[2 * QUERY_QUADS];
            scores[i] += key.w * q[3 * QUERY_QUADS];
        }
    }
    const int4 queries = lag + 4 * OWN_QUAD + (int4)(0, 1, 2, 3);
    UNROLL_ON_GPU
    for (int i = 0; i < OWN_TERMS; i++) {
        const float4 weights =
            FIRST_TERM + i <= queries ? 1 + scores[i] * (1 + 0.5f * scores[i]) : (float4)0;
        l->left[(FIRST_TERM + i) * QUERY_QUADS + OWN_QUAD] = weights;
        *denominators += weights;
    }
}

/* The keys of the queries' own segment, whose weights are cheaper to form than their features. */
INLINE void add_own_keys(const ptl_cl_taylor *p, const strip *b, tokens t, int lag, const panels *l,
                         float4 *sums, float4 *denominators)
{
    stage_keys(p, &t, fetch_key(p, &t, ITEM), (__local float *)l->keys);
    do {
        /* The multiplying leaves no registers for these loads to wait in. */
        uint4 values[EARLY_QUADS];
        fetch_values(p, b, &t, values);
        tokens next = t;
        next_tokens(p, &next);
        const uint4 next_key = fetch_key(p, &next, ITEM);
        barrier(CLK_LOCAL_MEM_FENCE);
        make_weights(p, l, lag, denominators);
        stage_values(p, b, &t, values, l->right);
        t = next;
        barrier(CLK_LOCAL_MEM_FENCE);
        stage_keys(p, &t, next_key, (__local float *)l->keys);
        if (lag + FIRST_ROW + 8 > 0)
            multiply_panels(l->left, l->right, sums);
        lag -= STEP;
    } while (t.left > 0);
}

INLINE void store_quotients(const ptl_cl_taylor *p, __global void *out, long corner, int rows,
                            int cols, const float4 *sums, const __local float *denominators)
{
    UNROLL_ON_GPU
    for (int r = 0; r < 8; r++) {
        const __local float *parts = denominators + FIRST_ROW + r;
        const float factor =
            1 / ((parts[0] + parts[ITEMS]) + (parts[2 * ITEMS] + parts[3 * ITEMS]));
        UNROLL_ON_GPU
        for (int half_band = 0; half_band < 2; half_band++) {
            const int col = FIRST_COL + half_band * STRIP / 2;
            if (FIRST_ROW + r >= rows || col >= cols)
                continue;
            const long offset =
                corner + (FIRST_ROW + r) * p->out.outer_stride + col * p->out.inner_stride;
            const uint4 bits = to_bits(p->out_dtype, factor * sums[2 * r + half_band]);
            if (ALIGNED)
                store_quad(p->out_dtype, out, offset, bits);
            else
                store_strided(p->out_dtype, out, offset, p->out.inner_stride, cols - col, bits);
        }
    }
}

/* A group answers ITEMS queries. */
KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void
answer(const ptl_cl_taylor p, const __global void *q, const __global void *k,
       const __global void *v, __global void *out, __global float *workspace)
{
    __local float4 queries[(MAX_WIDTH + 2) * QUERY_QUADS], keys[STEP * KEY_PITCH / 4];
    __local float4 left[STEP * QUERY_QUADS], right[RIGHT_QUADS];
    const panels l = {queries, keys, left, right};
    ordinal group = p.first_group + get_group_id(0);
    const long in_round = take_digit(&group, p.query_tiles) * ITEMS;
    const long first_query = p.first_query + in_round;
    const int count = left_of(first_query, p.queries, ITEMS);
    const strip b = find_strip(&p, group, workspace);
    stage_queries(&p, q, b.q + first_query * p.q.outer_stride, count, (__local float *)queries);

    float4 sums[16] = {0};
    float4 denominators = 0;
    const long slot = CAUSAL ? 1 + in_round / p.segment_keys : 0;
    add_from_state(&p, b.states + slot * state_floats(&p), &l, sums, &denominators);
    if (CAUSAL) {
        const int lag = in_round - (slot - 1) * p.segment_keys;
        add_own_keys(&p, &b, tokens_from(&p, &b, k, v, first_query - lag, lag + count), lag, &l,
                     sums, &denominators);
    }

    barrier(CLK_LOCAL_MEM_FENCE);
    left[ITEM] = denominators;
    barrier(CLK_LOCAL_MEM_FENCE);
    store_quotients(&p, out, b.out + first_query * p.out.outer_stride, count, b.cols, sums,
                    (const __local float *)left);
}
