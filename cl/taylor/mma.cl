/* Taylor attention of width 16 on NVIDIA's tensor cores, for 16-bit inputs and results. Features
 * and states are split into two bf16, which keeps 16 bits of each and f32's range. Every warp loads
 * its own fragments, so there is no local memory and no barrier.
 *
 * Features come in ten steps of 16 slots, in an order that lets a lane hold its own factors:
 *
 *   step s < 8   slot i is x[i] * x[(i + s) % 16]
 *   step 8       the same for i < 8; slot 8 is 1, and the rest 0
 *   step 9       slot i is x[i]
 *
 * In mma's terms a lane is (GROUP, MEMBER), and holds slots 4*MEMBER to 4*MEMBER + 3. A state is
 * stored as the queries load it: a float4 for each step, tile of 8 columns and lane. Column n of
 * tile j is column 32*(j/4) + 8*(n/2) + 2*(j%4) + n%2 of the strip, so that a lane's results make
 * whole 16-byte stores. Offsets within a segment fit 32 bits. */
#include "cl/taylor/states.cl"
#include "cl/tile/nvidia.cl"

#define STEPS 10
#define TILES (STRIP / 8)
#define GROUP ((int)LANE / 4)
#define MEMBER ((int)LANE % 4)

/* Four values along mma's k, as two words of their high parts and two of the rest. */
typedef struct parts {
    uint2 high, low;
} parts;

INLINE parts split(float4 x)
{
    parts both;
    both.high = (uint2)(pack_pair(PTL_CL_BF16, x.x, x.y), pack_pair(PTL_CL_BF16, x.z, x.w));
    x -= (float4)(unpack_pair(PTL_CL_BF16, both.high.x), unpack_pair(PTL_CL_BF16, both.high.y));
    both.low = (uint2)(pack_pair(PTL_CL_BF16, x.x, x.y), pack_pair(PTL_CL_BF16, x.z, x.w));
    return both;
}

INLINE float4 widened(uint2 words)
{
    return (float4)(unpack_pair(DTYPE, words.x), unpack_pair(DTYPE, words.y));
}

/* One column of v in four tokens' words, where `is_odd` picks the half. bf16 has no low part. */
INLINE parts column_of(uint4 words, int is_odd)
{
    const uint halves = is_odd ? 0x7632 : 0x5410;
    const parts exact = {
        (uint2)(pick_bytes(words.x, words.y, halves), pick_bytes(words.z, words.w, halves)),
        (uint2)0};
    return DTYPE == PTL_CL_BF16 ? exact : split(widened(exact.high));
}

INLINE uint4 same_word_of(const uint4 rows[4], int index)
{
#define WORD(row) (index == 0 ? row.x : index == 1 ? row.y : index == 2 ? row.z : row.w)
    return (uint4)(WORD(rows[0]), WORD(rows[1]), WORD(rows[2]), WORD(rows[3]));
}

/* Rows GROUP and GROUP + 8 by column GROUP. The sums are two columns of each of those rows. */
INLINE void multiply(int dtype, uint2 upper, uint2 lower, uint2 right, float sums[4])
{
    multiply_16x8(dtype, sums, (uint4)(upper.x, lower.x, upper.y, lower.y), right);
}

INLINE void multiply_parts(parts upper, parts lower, bool left_has_low, parts right,
                           bool right_has_low, float sums[4])
{
    if (left_has_low)
        multiply(PTL_CL_BF16, upper.low, lower.low, right.high, sums);
    if (right_has_low)
        multiply(PTL_CL_BF16, upper.high, lower.high, right.low, sums);
    multiply(PTL_CL_BF16, upper.high, lower.high, right.high, sums);
}

INLINE float4 four_from(const float *values)
{
    return (float4)(values[0], values[1], values[2], values[3]);
}

INLINE float sum_of(float4 x)
{
    return (x.x + x.y) + (x.z + x.w);
}

INLINE float sum_over_members(float value)
{
    value += from_other_lane(value, 1);
    return value + from_other_lane(value, 2);
}

/* A chunk beyond the strip's end reads the first again, into columns that are never stored. */
INLINE int chunk_within(const strip *b, int col)
{
    return col < b->cols ? col : 0;
}

#if FOR_KEYS

enum { TOKENS_AHEAD = 96 };

/* Warp w sums steps 2w and 2w + 1, as the transposed state: rows are v's columns, and each step is
 * two tiles of features. Tile n is of step 2w + n%2, and its column GROUP is slot + 2*(n/2). */
KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void sum_keys(const ptl_cl_taylor p,
                                                                        const __global ushort *k,
                                                                        const __global ushort *v,
                                                                        __global float *workspace)
{
    ordinal group = p.first_group + get_group_id(0);
    const long segment = take_digit(&group, p.segments);
    const strip b = find_strip(&p, group, workspace);
    const long first_key = (p.first_segment + segment) * p.segment_keys;
    const int count = left_of(first_key, p.keys, p.segment_keys);
    k += b.k + first_key * p.k.outer_stride;
    v += b.v + first_key * p.v.outer_stride + chunk_within(&b, 8 * GROUP);
    const int slot = GROUP / 2 * 4 + GROUP % 2;

    float sums[4][4][4] = {0};
    float denominators[4] = {0};
    for (int first = 0; first < count; first += 16) {
        uint4 values[4];
        float own[2][4], others[4][4], exists[4];
        UNROLL
        for (int e = 0; e < 4; e++) {
            const int token = first + 4 * e + MEMBER;
            const int key = min(token, count - 1) * (int)p.k.outer_stride;
            values[e] =
                *(const __global uint4 *)(v + min(token, count - 1) * (int)p.v.outer_stride);
            exists[e] = token < count;
            UNROLL
            for (int h = 0; h < 2; h++)
                own[h][e] = exists[e] * unpack_pair(DTYPE, (k + (key + slot))[2 * h]).x;
            UNROLL
            for (int n = 0; n < 4; n++)
                others[n][e] = unpack_pair(DTYPE, k[key + (int)((slot + 2 * WARP + n) % 16)]).x;
        }
        /* A line of k or v for each of 16 tokens, so that later steps find them in the cache. */
        const int ahead = min(first + TOKENS_AHEAD + ITEM % 16, count - 1);
        if (ITEM < 16)
            prefetch_line(v + ahead * (int)p.v.outer_stride);
        else if (ITEM < 32)
            prefetch_line(k + ahead * (int)p.k.outer_stride);

        parts features[4];
        UNROLL
        for (int n = 0; n < 4; n++) {
            float4 products = four_from(own[n / 2]);
            const int own_slot = slot + n / 2 * 2;
            if (WARP < 4 || (n % 2 == 0 && own_slot < 8))
                products *= four_from(others[n]);
            else if (n % 2 == 0)
                products = own_slot == 8 ? four_from(exists) : (float4)0;
            denominators[n] += sum_of(products);
            features[n] = split(products);
        }
        UNROLL
        for (int m = 0; m < 4; m++) {
            const parts even = column_of(same_word_of(values, m), false);
            const parts odd = column_of(same_word_of(values, m), true);
            UNROLL
            for (int n = 0; n < 4; n++)
                multiply_parts(even, odd, DTYPE != PTL_CL_BF16, features[n], true, sums[m][n]);
        }
    }

    __global float *state = b.states + (segment + 1) * state_floats(&p);
    UNROLL
    for (int n = 0; n < 2; n++) {
        const int step = 2 * WARP + n;
        const float weight = step == 0 ? 0.5f : 1; /* squares count half */
        UNROLL
        for (int i = 0; i < 8; i++) {
            const int m = i / 2, is_odd = i % 2;
            const float *low = sums[m][n] + 2 * is_odd, *high = sums[m][n + 2] + 2 * is_odd;
            const int tile = GROUP / 4 * 4 + m, col = GROUP % 4 * 2 + is_odd;
            ((__global float4 *)state)[(step * TILES + tile) * 32 + col * 4 + MEMBER] =
                weight * (float4)(low[0], low[1], high[0], high[1]);
        }
        UNROLL
        for (int h = 0; h < 2; h++) {
            const float sum = sum_over_members(denominators[n + 2 * h]);
            if (MEMBER == 0)
                state[STEPS * 16 * STRIP + step * 16 + slot + 2 * h] = weight * sum;
        }
    }
}

#else

/* A warp's 32 queries. A lane has rows GROUP + 8r of them. */
typedef struct answers {
    float sums[2][TILES][4];
    float denominators[4];
} answers;

INLINE float from_next_member(float value)
{
    return as_float(from_lane(as_uint(value), 4 * GROUP + (MEMBER + 1) % 4));
}

INLINE void add_from_state(const ptl_cl_taylor *p, const __global float *state,
                           const __global ushort *const queries[4], answers *a)
{
    float4 own[4], others[4];
    UNROLL
    for (int r = 0; r < 4; r++)
        own[r] = others[r] = p->scale * widened(((const __global uint2 *)queries[r])[MEMBER]);
    NO_UNROLL
    for (int step = 0; step < STEPS; step++) {
        const float4 totals =
            ((const __global float4 *)(state + STEPS * 16 * STRIP))[4 * step + MEMBER];
        parts features[4];
        UNROLL
        for (int r = 0; r < 4; r++) {
            float4 products = step < 9 ? own[r] * others[r] : own[r];
            if (step == 8 && MEMBER >= 2)
                products = (float4)(MEMBER == 2 ? 1 : 0, 0, 0, 0);
            /* The next member holds the factor that comes into the window. */
            others[r] = (float4)(others[r].yzw, from_next_member(others[r].x));
            a->denominators[r] += sum_of(products * totals);
            features[r] = split(products);
        }
        UNROLL
        for (int tile = 0; tile < TILES; tile++) {
            const parts rows =
                split(((const __global float4 *)state)[(step * TILES + tile) * 32 + LANE]);
            UNROLL
            for (int m = 0; m < 2; m++)
                multiply_parts(features[2 * m], features[2 * m + 1], true, rows, true,
                               a->sums[m][tile]);
        }
    }
}

/* The first `count` keys from k and v on, where the lane's first query sees `lag` + 1 of them. */
INLINE void add_own_keys(const ptl_cl_taylor *p, const strip *b, const __global ushort *k,
                         const __global ushort *v, int count, int lag,
                         const __global ushort *const queries[4], answers *a)
{
    uint2 raw[4];
    UNROLL
    for (int r = 0; r < 4; r++)
        raw[r] = ((const __global uint2 *)queries[r])[MEMBER];
    for (int first = 0; first < count; first += 16) {
        const int4 own = first + 2 * MEMBER + (int4)(0, 1, 8, 9);
        const int tokens[4] = {own.x, own.y, own.z, own.w};
        uint2 keys[2];
        uint4 values[2][4];
        UNROLL
        for (int h = 0; h < 2; h++) {
            const int key = min(first + 8 * h + GROUP, count - 1);
            keys[h] = ((const __global uint2 *)(k + key * (int)p->k.outer_stride))[MEMBER];
            UNROLL
            for (int e = 0; e < 4; e++)
                values[h][e] = *(
                    const __global uint4 *)(v + min(tokens[e], count - 1) * (int)p->v.outer_stride +
                                            chunk_within(b, 32 * h + GROUP / 2 * 8));
        }

        float scores[2][2][4] = {0};
        parts weights[4];
        UNROLL
        for (int i = 0; i < 4; i++)
            multiply(DTYPE, raw[i / 2 * 2], raw[i / 2 * 2 + 1], keys[i % 2], scores[i / 2][i % 2]);
        UNROLL
        for (int r = 0; r < 4; r++) {
            const float *low = scores[r / 2][0] + r % 2 * 2, *high = scores[r / 2][1] + r % 2 * 2;
            const float4 s = p->scale * (float4)(low[0], low[1], high[0], high[1]);
            const float4 seen = own <= lag + 8 * r ? 1 + s * (1 + 0.5f * s) : (float4)0;
            a->denominators[r] += sum_of(seen);
            weights[r] = split(seen);
        }
        UNROLL
        for (int tile = 0; tile < TILES; tile++) {
            const parts cols = column_of(same_word_of(values[tile / 4], tile % 4), GROUP % 2);
            UNROLL
            for (int m = 0; m < 2; m++)
                multiply_parts(weights[2 * m], weights[2 * m + 1], true, cols, DTYPE != PTL_CL_BF16,
                               a->sums[m][tile]);
        }
    }
}

KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void
answer(const ptl_cl_taylor p, const __global ushort *q, const __global ushort *k,
       const __global ushort *v, __global ushort *out, __global float *workspace)
{
    ordinal group = p.first_group + get_group_id(0);
    const long in_round = take_digit(&group, p.query_tiles) * ITEMS + 32 * WARP;
    const long first_query = p.first_query + in_round;
    const int count = left_of(first_query, p.queries, 32);
    if (count <= 0)
        return;
    const strip b = find_strip(&p, group, workspace);
    const __global ushort *queries[4];
    UNROLL
    for (int r = 0; r < 4; r++)
        queries[r] = q + b.q + (first_query + min(8 * r + GROUP, count - 1)) * p.q.outer_stride;

    answers a = {0};
    const long slot = CAUSAL ? 1 + in_round / p.segment_keys : 0;
    add_from_state(&p, b.states + slot * state_floats(&p), queries, &a);
    if (CAUSAL) {
        const int lag = in_round - (slot - 1) * p.segment_keys;
        add_own_keys(&p, &b, k + b.k + (first_query - lag) * p.k.outer_stride,
                     v + b.v + (first_query - lag) * p.v.outer_stride, lag + count, lag + GROUP,
                     queries, &a);
    }

    UNROLL
    for (int r = 0; r < 4; r++) {
        const float factor = 1 / sum_over_members(a.denominators[r]);
        __global ushort *row = out + b.out + (first_query + 8 * r + GROUP) * p.out.outer_stride;
        uint words[TILES];
        UNROLL
        for (int tile = 0; tile < TILES; tile++) {
            const float *pair = a.sums[r / 2][tile] + r % 2 * 2;
            words[tile] = pack_pair(p.out_dtype, factor * pair[0], factor * pair[1]);
        }
        UNROLL
        for (int h = 0; h < 2; h++) {
            const uint *chunk = words + 4 * h;
            if (8 * r + GROUP < count && 32 * h + 8 * MEMBER < b.cols)
                *(__global uint4 *)(row + 32 * h + 8 * MEMBER) =
                    (uint4)(chunk[0], chunk[1], chunk[2], chunk[3]);
        }
    }
}

#endif
