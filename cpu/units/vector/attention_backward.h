/* Attention's backward pass on a vector unit. Three of its products are those of the tall form. */
#ifndef PTL_CPU_UNITS_VECTOR_ATTENTION_BACKWARD_H
#define PTL_CPU_UNITS_VECTOR_ATTENTION_BACKWARD_H

#include "cpu/units/vector/attention_tall.h"
#include "cpu/units/vector/attention_weights.h"

enum { PANEL_FACTORS = PTL_CPU_TILE_KEYS * NR };

static void pack_gradient_tile(const ptl_cpu_gradient_step *step)
{
    const ptl_cpu_gradient_side *sides = step->sides;
    pack_key_tile(&(ptl_cpu_attention_step){.dtype = step->dtype,
                                            .width = sides[PTL_CPU_LOGITS].width,
                                            .cols = sides[PTL_CPU_VALUES].width,
                                            .tile = step->tile,
                                            .keys = sides[PTL_CPU_LOGITS].keys,
                                            .values = sides[PTL_CPU_VALUES].keys});
}

PTL_SPECIALISED void differentiate_with(bool is_plain, const ptl_cpu_gradient_step *step,
                                        const ptl_cpu_logit_rule *rule, float *scores,
                                        float *products)
{
    const vector scale = splat(rule->scale);
    const float softcap = is_plain ? 0 : rule->softcap;
    const vector inverse_cap = splat(softcap != 0 ? 1 / softcap : 0);
    const float *bias = is_plain ? NULL : rule->bias;
    const bool is_limited = !is_plain && rule->is_limited;
    const int end = step->count * NR;
    for (int lane = 0; lane < NR; lane += LANES) {
        const vector lse = load_floats(step->lses + lane);
        const vector delta = load_floats(step->deltas + lane);
        vector number = splat(0);
#pragma GCC unroll 2
        for (int at = lane; at < end; at += NR, number += splat(1)) {
            vector logits = load_floats(scores + at) * scale;
            vector slope = load_floats(products + at) - delta;
            lane_bits is_hidden = is_plain ? (lane_bits){0} : (lane_bits)(lse == splat(-INFINITY));
            if (softcap != 0) {
                const vector tangent = hyperbolic_tangent(logits * inverse_cap);
                logits = tangent * splat(softcap);
                slope *= multiply_add(-tangent, tangent, splat(1));
            }
            if (bias) {
                const vector added = load_floats(bias + at);
                is_hidden |= (lane_bits)(added == splat(-INFINITY));
                logits += added;
            }
            if (is_limited)
                is_hidden |= (lane_bits)(number < load_floats(rule->first + lane)) |
                             (lane_bits)(number >= load_floats(rule->end + lane));
            const vector weights = weight_of(-larger(splat(0), lse - logits));
            put_floats(scores + at, (vector)((lane_bits)weights & ~is_hidden));
            /* A subnormal one would slow down every product that it enters. */
            const lane_bits bits = (lane_bits)(weights * slope);
            const lane_bits is_faint = (lane_bits)((bits & ptl_cpu_bits_of(INFINITY)) == 0);
            put_floats(products + at, (vector)(bits & ~(is_hidden | is_faint)));
        }
    }
}

static void differentiate_logits(const ptl_cpu_gradient_step *step, const ptl_cpu_logit_rule *rule,
                                 float *scores, float *products)
{
    differentiate_with(false, step, rule, scores, products);
}

/* It borrows the forward pass's functions, rather than have their loops compiled again. */
static void run_gradient_panel(const ptl_cpu_gradient_step *step, const ptl_cpu_logit_rule *rule,
                               bool is_plain, ptl_cpu_differentiate_fn *differentiate)
{
    const int64_t at = (int64_t)step->panel * PANEL_FACTORS + step->first * NR;
    float *weights = step->sides[PTL_CPU_VALUES].factors + at;
    float *gradients = step->sides[PTL_CPU_LOGITS].factors + at;
    float ones[NR];
    for (int lane = 0; lane < NR; lane += LANES)
        put_floats(ones + lane, splat(1));
    ptl_cpu_attention_step product = {
        .first = step->first, .count = step->count, .rows = step->rows, .factors = ones};
    for (int i = 0; i < PTL_CPU_SIDES; i++) {
        product.width = step->sides[i].width;
        product.keys = step->sides[i].keys;
        product.queries = step->sides[i].panel;
        product.scores = i == PTL_CPU_LOGITS ? weights : gradients;
        score_tall(&product);
    }
    if (is_plain)
        differentiate_with(true, step, rule, weights, gradients);
    else
        differentiate(step, rule, weights, gradients);
    product.cols = step->sides[PTL_CPU_LOGITS].width;
    product.values = step->sides[PTL_CPU_LOGITS].keys;
    product.acc = step->row_sums;
    if (product.acc)
        add_values_tall(&product);
}

/* NR columns of the sums of `keys` keys. */
PTL_SPECIALISED void add_to_key_strip(const ptl_cpu_gradient_step *step,
                                      const ptl_cpu_gradient_side *side, int first, int keys,
                                      int col)
{
    vector sums[MR * NR_VECTORS];
    float *key_sums = side->key_sums + col;
    const int *positions = step->tile->positions + first;
    PTL_UNROLLED
    for (int i = 0; i < keys * NR_VECTORS; i++)
        sums[i] = splat(0);
    PTL_UNROLLED
    for (int i = 0; i < keys; i++) {
        const float *to = key_sums + (positions[i] - step->first_position) * side->key_sum_floats;
        for (int lane = 0; lane < NR; lane += PTL_CPU_LINE_FLOATS)
            __builtin_prefetch(to + lane, 1);
    }
    const int64_t stride = side->row_words;
    const float *row = side->rows + col;
    const float *factors = side->factors + first * NR;
    for (int left = step->rows; left > 0; left -= NR, factors += PANEL_FACTORS) {
        const float *end = factors + ptl_min(left, NR);
#pragma GCC unroll 2
        for (const float *a = factors; a < end; a++, row += stride) {
            vector b[NR_VECTORS];
            PTL_UNROLLED
            for (int v = 0; v < NR_VECTORS; v++)
                b[v] = load_floats(row + v * LANES);
            PTL_UNROLLED
            for (int i = 0; i < keys; i++) {
                const vector element = splat(a[i * NR]);
                PTL_UNROLLED
                for (int v = 0; v < NR_VECTORS; v++)
                    sums[i * NR_VECTORS + v] =
                        multiply_add(element, b[v], sums[i * NR_VECTORS + v]);
            }
        }
    }
    PTL_UNROLLED
    for (int i = 0; i < keys; i++) {
        float *to = key_sums + (positions[i] - step->first_position) * side->key_sum_floats;
        PTL_UNROLLED
        for (int v = 0; v < NR_VECTORS; v++)
            put_floats(to + v * LANES, load_floats(to + v * LANES) + sums[i * NR_VECTORS + v]);
    }
}

static void add_to_key_sums(const ptl_cpu_gradient_step *step, const ptl_cpu_gradient_side *side)
{
    const int end = step->first + step->count;
    for (int col = 0; col < side->width; col += NR) {
        int key = step->first;
        for (; takes_whole_strip(end - key); key += MR)
            add_to_key_strip(step, side, key, MR, col);
        for (; end - key >= 4; key += 4)
            add_to_key_strip(step, side, key, 4, col);
        for (; key < end; key++)
            add_to_key_strip(step, side, key, 1, col);
    }
}

static float dot_of_padded_rows(const float *a, const float *b, int count)
{
    vector sum = splat(0);
    for (int c = 0; c < count; c += LANES)
        sum = multiply_add(load_floats(a + c), load_floats(b + c), sum);
    return sum_of_lanes(sum);
}

static ptl_cpu_gradient_kernels gradient_kernels(void)
{
    return (ptl_cpu_gradient_kernels){
        .tall = {.pack = pack_gradient_tile,
                 .run_panel = run_gradient_panel,
                 .add_to_keys = add_to_key_sums},
        .differentiate = differentiate_logits,
        .dot = dot_of_padded_rows,
    };
}

#endif
