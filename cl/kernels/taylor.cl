/* Taylor attention in three kernels: each segment of keys is summed into a state, the states are
 * added up in order, and each tile of queries is answered from the one that it may see. */

/* A group sums KEY_ITEMS features over one segment. Each item makes one feature's products. */
__kernel __attribute__((reqd_work_group_size(KEY_ITEMS, 1, 1))) void
sum_keys(const ptl_cl_taylor p, const __global void *k, const __global void *v,
         __global float *workspace)
{
    __local float4 keys[STEP * KEY_PITCH / 4], left[STEP * KEY_ITEMS / 4], right[RIGHT_QUADS];
    ordinal group = p.first_group + get_group_id(0);
    const int first_feature = take_digit(&group, (p.features - 1) / KEY_ITEMS + 1) * KEY_ITEMS;
    const long segment = take_digit(&group, p.segments);
    const band b = find_band(&p, group, workspace);
    const long first_key = (p.first_segment + segment) * p.segment_keys;
    tokens t = tokens_from(&p, &b, k, v, first_key, left_of(first_key, p.keys, p.segment_keys));
    const int steps = (t.left + STEP - 1) / STEP;

    const int2 pair = later_pair((int2)0, first_feature + ITEM);
    const int2 places = places_of(&p, pair);
    const __local float *factors = (const __local float *)keys;
    const bool has_rows = first_feature + FIRST_ROW < p.features;
    float4 sums[16] = {0};
    float denominator = 0;
    uint4 values[OWN_QUADS(KEY_ITEMS)];
    fetch_values(&p, &b, &t, KEY_ITEMS, values);
    stage_keys(&p, &t, KEY_ITEMS, fetch_key(&p, &t, ITEM), (__local float *)keys);
    for (int step = 0; step < steps; step++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        stage_right(DTYPE, KEY_ITEMS, values, right);
        next_tokens(&p, &t);
        fetch_values(&p, &b, &t, KEY_ITEMS, values);
        const uint4 next_key = fetch_key(&p, &t, ITEM);
        float products[STEP];
        UNROLL_ON_GPU
        for (int token = 0; token < STEP; token++)
            products[token] =
                factors[token * KEY_PITCH + places.x] * factors[token * KEY_PITCH + places.y];
        UNROLL_ON_GPU
        for (int token = 0; token < STEP; token++) {
            ((__local float *)left)[token * KEY_ITEMS + ITEM] = products[token];
            denominator += products[token];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (has_rows)
            multiply_panels(KEY_ITEMS, left, right, sums);
        stage_keys(&p, &t, KEY_ITEMS, next_key, (__local float *)keys);
    }

    /* Each item knows whether its own feature is a square, which counts half. */
    __local float *weights = (__local float *)left;
    barrier(CLK_LOCAL_MEM_FENCE);
    weights[ITEM] = pair.x == pair.y && pair.y > 0 ? 0.5f : 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!has_rows)
        return;
    __global float *state = b.states + (segment + 1) * state_floats(&p);
    state[p.features * BAND + first_feature + ITEM] = weights[ITEM] * denominator;
    __global float4 *rows =
        (__global float4 *)(state + (first_feature + FIRST_ROW) * BAND + FIRST_COL);
    UNROLL
    for (int i = 0; i < 16; i++)
        rows[i * BAND / 8] = weights[FIRST_ROW + i / 2] * sums[i];
}

/* An item adds up one element of a band's states. If causal, each segment's state becomes the sum
 * of those before it. */
__kernel __attribute__((reqd_work_group_size(QUERY_ITEMS, 1, 1))) void
add_states(const ptl_cl_taylor p, __global float *workspace)
{
    enum { AT_ONCE = 16 };
    const long stride = state_floats(&p);
    ordinal in_round = (p.first_group + get_group_id(0)) * QUERY_ITEMS + ITEM;
    const long element = take_digit(&in_round, stride);
    if (in_round >= p.bands)
        return;
    __global float *total = workspace + in_round * (p.segments + 1) * stride + element;
    float sum = p.first_segment > 0 ? *total : 0;
    for (long first = 1; first <= p.segments; first += AT_ONCE) {
        const int count = left_of(first, p.segments + 1, AT_ONCE);
        __global float *states = total + first * stride;
        float parts[AT_ONCE];
        UNROLL_ON_GPU
        for (int i = 0; i < AT_ONCE; i++)
            parts[i] = i < count ? states[i * stride] : 0;
        UNROLL_ON_GPU
        for (int i = 0; i < AT_ONCE; i++) {
            if (p.is_causal && i < count)
                states[i * stride] = sum;
            sum += parts[i];
        }
    }
    *total = sum;
}

/* To make a step's left panel, an item takes four queries and a quarter of the terms. */
#define QUERY_QUADS (QUERY_ITEMS / 4)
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
            queries[(col + i) * QUERY_ITEMS + ITEM] = col + i < p->width ? p->scale * lanes[i] : 0;
    }
    queries[ONE * QUERY_ITEMS + ITEM] = 1;
    queries[ZERO * QUERY_ITEMS + ITEM] = 0;
}

INLINE void fetch_state(const ptl_cl_taylor *p, const __global float *state, int first_feature,
                        uint4 *rows, float *denominators)
{
    const __global uint4 *quads = (const __global uint4 *)(state + first_feature * BAND) + ITEM;
    UNROLL
    for (int i = 0; i < OWN_QUADS(QUERY_ITEMS); i++)
        rows[i] = quads[i * QUERY_ITEMS];
    UNROLL
    for (int i = 0; i < OWN_TERMS; i++)
        denominators[i] = state[p->features * BAND + first_feature + FIRST_TERM + i];
}

INLINE void add_from_state(const ptl_cl_taylor *p, const __global float *state, const panels *l,
                           float4 *sums, float4 *denominators)
{
    uint4 rows[OWN_QUADS(QUERY_ITEMS)];
    float feature_sums[OWN_TERMS];
    fetch_state(p, state, 0, rows, feature_sums);
    int2 pair = later_pair((int2)0, FIRST_TERM);
    for (int first = 0; first < p->features; first += STEP) {
        barrier(CLK_LOCAL_MEM_FENCE);
        stage_right(PTL_CL_F32, QUERY_ITEMS, rows, l->right);
        UNROLL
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
        multiply_panels(QUERY_ITEMS, l->left, l->right, sums);
    }
}

/* `lag` is the tile's first query less the step's first key. */
INLINE void make_weights(const ptl_cl_taylor *p, const panels *l, int lag, float4 *denominators)
{
    float4 scores[OWN_TERMS] = {0};
    for (int col = 0; col < p->width; col += 4) {
        const __local float4 *q = l->queries + col * QUERY_QUADS + OWN_QUAD;
        UNROLL
        for (int i = 0; i < OWN_TERMS; i++) {
            const float4 key = l->keys[((FIRST_TERM + i) * KEY_PITCH + col) / 4];
            scores[i] += key.x * q[0];
            scores[i] += key.y * q[QUERY_QUADS];
            scores[i] += key.z * q[2 * QUERY_QUADS];
            scores[i] += key.w * q[3 * QUERY_QUADS];
        }
    }
    const int4 queries = lag + 4 * OWN_QUAD + (int4)(0, 1, 2, 3);
    UNROLL
    for (int i = 0; i < OWN_TERMS; i++) {
        const float4 weights =
            FIRST_TERM + i <= queries ? 1 + scores[i] * (1 + 0.5f * scores[i]) : (float4)0;
        l->left[(FIRST_TERM + i) * QUERY_QUADS + OWN_QUAD] = weights;
        *denominators += weights;
    }
}

/* The keys of the queries' own segment, whose weights are cheaper to form than their features. */
INLINE void add_own_keys(const ptl_cl_taylor *p, const band *b, tokens t, int lag, const panels *l,
                         float4 *sums, float4 *denominators)
{
    const int steps = (t.left + STEP - 1) / STEP;
    uint4 values[OWN_QUADS(QUERY_ITEMS)];
    fetch_values(p, b, &t, QUERY_ITEMS, values);
    stage_keys(p, &t, QUERY_ITEMS, fetch_key(p, &t, ITEM), (__local float *)l->keys);
    for (int step = 0; step < steps; step++, lag -= STEP) {
        barrier(CLK_LOCAL_MEM_FENCE);
        stage_right(DTYPE, QUERY_ITEMS, values, l->right);
        make_weights(p, l, lag, denominators);
        next_tokens(p, &t);
        fetch_values(p, b, &t, QUERY_ITEMS, values);
        const uint4 next_key = fetch_key(p, &t, ITEM);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lag + FIRST_ROW + 8 > 0)
            multiply_panels(QUERY_ITEMS, l->left, l->right, sums);
        stage_keys(p, &t, QUERY_ITEMS, next_key, (__local float *)l->keys);
    }
}

INLINE void store_quotients(const ptl_cl_taylor *p, __global void *out, long corner, int rows,
                            int cols, const float4 *sums, const __local float *denominators)
{
    UNROLL
    for (int r = 0; r < 8; r++) {
        const __local float *parts = denominators + FIRST_ROW + r;
        const float factor = 1 / ((parts[0] + parts[QUERY_ITEMS]) +
                                  (parts[2 * QUERY_ITEMS] + parts[3 * QUERY_ITEMS]));
        UNROLL
        for (int half_band = 0; half_band < 2; half_band++) {
            const int col = FIRST_COL + half_band * BAND / 2;
            if (FIRST_ROW + r >= rows || col >= cols)
                continue;
            const long offset =
                corner + (FIRST_ROW + r) * p->out.outer_stride + col * p->out.inner_stride;
            const uint4 bits = to_bits(p->out_dtype, factor * sums[2 * r + half_band]);
            if (p->out.vector_width >= 4)
                store_quad(p->out_dtype, out, offset, bits);
            else
                store_strided(p->out_dtype, out, offset, p->out.inner_stride, cols - col, bits);
        }
    }
}

/* A group answers QUERY_ITEMS queries. */
__kernel __attribute__((reqd_work_group_size(QUERY_ITEMS, 1, 1))) void
answer(const ptl_cl_taylor p, const __global void *q, const __global void *k,
       const __global void *v, __global void *out, __global float *workspace)
{
    __local float4 queries[(MAX_WIDTH + 2) * QUERY_QUADS], keys[STEP * KEY_PITCH / 4];
    __local float4 left[STEP * QUERY_QUADS], right[RIGHT_QUADS];
    const panels l = {queries, keys, left, right};
    ordinal group = p.first_group + get_group_id(0);
    const long in_round = take_digit(&group, p.query_tiles) * QUERY_ITEMS;
    const long first_query = p.first_query + in_round;
    const int count = left_of(first_query, p.queries, QUERY_ITEMS);
    const band b = find_band(&p, group, workspace);
    stage_queries(&p, q, b.q + first_query * p.q.outer_stride, count, (__local float *)queries);

    float4 sums[16] = {0};
    float4 denominators = 0;
    const long slot = p.is_causal ? 1 + in_round / p.segment_keys : 0;
    add_from_state(&p, b.states + slot * state_floats(&p), &l, sums, &denominators);
    const int lag = p.is_causal ? in_round - (slot - 1) * p.segment_keys : 0;
    add_own_keys(&p, &b,
                 tokens_from(&p, &b, k, v, first_query - lag, p.is_causal ? lag + count : 0), lag,
                 &l, sums, &denominators);

    barrier(CLK_LOCAL_MEM_FENCE);
    left[ITEM] = denominators;
    barrier(CLK_LOCAL_MEM_FENCE);
    store_quotients(&p, out, b.out + first_query * p.out.outer_stride, count, b.cols, sums,
                    (const __local float *)left);
}
