/* Attention's softmax, from scores to weights. */
#ifndef PTL_CPU_UNITS_VECTOR_ATTENTION_WEIGHTS_H
#define PTL_CPU_UNITS_VECTOR_ATTENTION_WEIGHTS_H

#include "cpu/units/vector/rows.h"

/* Weights below 2^-100 are 0, so their products with ordinary values are never subnormal. */
#define LEAST_POWER 100

typedef struct split_exponent {
    vector power, rest;
} split_exponent;

/* exp(x) = power * 2^(127 - LEAST_POWER) * 2^rest, for x <= 0 or NaN, with |rest| <= 1/2. */
static inline split_exponent split_exponential(vector x)
{
    /* Adding this leaves an exponent in the sum's low bits. At the limit it is that of 0. */
    const vector shifter = splat(0x1.8p23F + LEAST_POWER);
    const vector held = larger(splat((float)(-LEAST_POWER * M_LN2)), x);
    const vector shifted = multiply_add(held, splat((float)M_LOG2E), shifter);
    return (split_exponent){(vector)((lane_bits)shifted << 23),
                            multiply_add(held, splat((float)M_LOG2E), shifter - shifted)};
}

static const float power_unit = 1 << (127 - LEAST_POWER);

/* exp(x) to a part in 10^7, and exactly 1 at 0. */
static inline vector weight_of(vector x)
{
    static const float series[] = {0.00967151765F, 0.0555073395F, 0.240222424F, 0.693147004F, 1};
    const split_exponent parts = split_exponential(x);
    vector sum = splat(0.00132647355F * power_unit);
    PTL_UNROLLED
    for (size_t i = 0; i < sizeof series / sizeof *series; i++)
        sum = multiply_add(sum, parts.rest, splat(series[i] * power_unit));
    return sum * parts.power;
}

/* By way of exp(x) - 1, which keeps its digits near 0. */
static inline vector hyperbolic_tangent(vector x)
{
    static const float series[] = {0.00133907399F, 0.00961823761F, 0.0555035733F, 0.240226492F,
                                   0.693147182F};
    const lane_bits sign = (lane_bits)x & 0x80000000;
    const split_exponent parts = split_exponential((vector)((lane_bits)(x + x) | 0x80000000));
    vector sum = splat(0.000154035195F);
    PTL_UNROLLED
    for (size_t i = 0; i < sizeof series / sizeof *series; i++)
        sum = multiply_add(sum, parts.rest, splat(series[i]));
    const vector power = parts.power * splat(power_unit);
    const vector less_one = multiply_add(sum * parts.rest, power, power - splat(1));
    return (vector)((lane_bits)(less_one / (splat(-2) - less_one)) ^ sign);
}

static inline vector hidden_where(lane_bits is_hidden, vector logits)
{
    return (vector)(((lane_bits)logits & ~is_hidden) | ((lane_bits)splat(-INFINITY) & is_hidden));
}

PTL_SPECIALISED void make_logits_with(bool is_plain, float *scores, int lines,
                                      const ptl_cpu_logit_rule *rule, float *largest)
{
    const vector scale = splat(rule->scale);
    const float softcap = is_plain ? 0 : rule->softcap;
    const vector inverse_cap = splat(softcap != 0 ? 1 / softcap : 0);
    const float *bias = is_plain ? NULL : rule->bias;
    const bool is_limited = !is_plain && rule->is_limited;
    vector most[NR_VECTORS];
    PTL_UNROLLED
    for (int v = 0; v < NR_VECTORS; v++)
        most[v] = load_floats(largest + v * LANES);
    vector number = splat(0);
    for (int line = 0; line < lines; line++, number += splat(1)) {
        PTL_UNROLLED
        for (int v = 0; v < NR_VECTORS; v++) {
            const int at = line * NR + v * LANES;
            vector logits = load_floats(scores + at) * scale;
            if (softcap != 0)
                logits = hyperbolic_tangent(logits * inverse_cap) * splat(softcap);
            if (bias) {
                const vector added = load_floats(bias + at);
                logits = hidden_where((lane_bits)(added == splat(-INFINITY)), logits + added);
            }
            if (is_limited)
                logits = hidden_where((lane_bits)(number < load_floats(rule->first + v * LANES)) |
                                          (lane_bits)(number >= load_floats(rule->end + v * LANES)),
                                      logits);
            put_floats(scores + at, logits);
            most[v] = larger(most[v], logits);
        }
    }
    PTL_UNROLLED
    for (int v = 0; v < NR_VECTORS; v++)
        put_floats(largest + v * LANES, most[v]);
}

/* In the flat form a row has several lanes, which must agree on its base. */
static inline void share_largest(float *largest, int pitch)
{
    for (int lane = pitch; lane < NR; lane++) {
        const float earlier = largest[lane - pitch];
        largest[lane] = largest[lane] > earlier ? largest[lane] : earlier;
    }
    for (int lane = NR - pitch - 1; lane >= 0; lane--)
        largest[lane] = largest[lane + pitch];
}

static void make_attention_logits(const ptl_cpu_attention_step *step,
                                  const ptl_cpu_logit_rule *rule, float *bases, float *sums)
{
    float largest[NR];
    memcpy(largest, bases, sizeof largest);
    if (rule->softcap == 0 && !rule->bias && !rule->is_limited)
        make_logits_with(true, step->scores, step->lines, rule, largest);
    else
        make_logits_with(false, step->scores, step->lines, rule, largest);
    share_largest(largest, step->pitch);
    for (int lane = 0; lane < NR; lane += LANES) {
        const vector base = load_floats(largest + lane);
        const vector factor = weight_of(load_floats(bases + lane) - base);
        put_floats(step->factors + lane, factor);
        put_floats(bases + lane, base);
        put_floats(sums + lane, load_floats(sums + lane) * factor);
    }
}

static void weigh_logits(const ptl_cpu_attention_step *step, const float *bases, float *sums)
{
    float *const end = step->scores + step->lines * NR;
    for (int lane = 0; lane < NR; lane += LANES) {
        const vector base = load_floats(bases + lane);
        vector sum = splat(0);
#pragma GCC unroll 2
        for (float *line = step->scores; line < end; line += NR) {
            const vector weights = weight_of(load_floats(line + lane) - base);
            put_floats(line + lane, weights);
            sum += weights;
        }
        put_floats(sums + lane, load_floats(sums + lane) + sum);
    }
}

#endif
