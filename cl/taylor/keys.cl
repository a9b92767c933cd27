/* Taylor attention's first half: each segment of keys is summed into a state. */
#include "cl/taylor/tile.cl"

/* A group sums ITEMS features over one segment. Each item makes one feature's products. */
KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void sum_keys(const ptl_cl_taylor p,
                                                                        const __global void *k,
                                                                        const __global void *v,
                                                                        __global float *workspace)
{
    __local float4 keys[STEP * KEY_PITCH / 4], left[STEP * ITEMS / 4], right[RIGHT_QUADS];
    ordinal group = p.first_group + get_group_id(0);
    const int first_feature = take_digit(&group, (p.features - 1) / ITEMS + 1) * ITEMS;
    const long segment = take_digit(&group, p.segments);
    const strip b = find_strip(&p, group, workspace);
    const long first_key = (p.first_segment + segment) * p.segment_keys;
    tokens t = tokens_from(&p, &b, k, v, first_key, left_of(first_key, p.keys, p.segment_keys));

    const int2 pair = later_pair((int2)0, first_feature + ITEM);
    const int2 places = places_of(&p, pair);
    const __local float *factors = (const __local float *)keys;
    const bool has_rows = first_feature + FIRST_ROW < p.features;
    float4 sums[16] = {0};
    float denominator = 0;
    uint4 values[EARLY_QUADS];
    fetch_values(&p, &b, &t, values);
    stage_keys(&p, &t, fetch_key(&p, &t, ITEM), (__local float *)keys);
    do {
        barrier(CLK_LOCAL_MEM_FENCE);
        stage_values(&p, &b, &t, values, right);
        next_tokens(&p, &t);
        fetch_values(&p, &b, &t, values);
        const uint4 next_key = fetch_key(&p, &t, ITEM);
        float products[STEP];
        UNROLL_ON_GPU
        for (int token = 0; token < STEP; token++)
            products[token] =
                factors[token * KEY_PITCH + places.x] * factors[token * KEY_PITCH + places.y];
        UNROLL_ON_GPU
        for (int token = 0; token < STEP; token++) {
            ((__local float *)left)[token * ITEMS + ITEM] = products[token];
            denominator += products[token];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (has_rows)
            multiply_panels(left, right, sums);
        stage_keys(&p, &t, next_key, (__local float *)keys);
    } while (t.left > 0);

    /* Each item knows whether its own feature is a square, which counts half. */
    __local float *weights = (__local float *)left;
    barrier(CLK_LOCAL_MEM_FENCE);
    weights[ITEM] = pair.x == pair.y && pair.y > 0 ? 0.5f : 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!has_rows)
        return;
    __global float *state = b.states + (segment + 1) * state_floats(&p);
    state[p.features * STRIP + first_feature + ITEM] = weights[ITEM] * denominator;
    __global float4 *rows =
        (__global float4 *)(state + (first_feature + FIRST_ROW) * STRIP + FIRST_COL);
    UNROLL_ON_GPU
    for (int i = 0; i < 16; i++)
        rows[i * STRIP / 8] = weights[FIRST_ROW + i / 2] * sums[i];
}
