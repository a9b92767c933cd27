/* The row functions of unit.h. The scalar unit includes this too, so it uses only load_floats,
 * put_floats, splat, multiply_add, larger, sum_of_lanes and the compiler's vector operators. */
#ifndef PTL_CPU_UNITS_VECTOR_ROWS_H
#define PTL_CPU_UNITS_VECTOR_ROWS_H

#include "cpu/units/unit.h"

#include <float.h>
#include <math.h>

typedef uint32_t lane_bits __attribute__((vector_size(sizeof(vector))));

/* Rounding errors don't cancel in a row of equal values, so sums go to a double this often. */
enum { FLOATS_PER_SUM = 16 * LANES };

/* The first `count` lanes of `values`, if it has that many, and then `filler`. */
static inline vector first_lanes_or(vector values, int count, float filler)
{
    static const float numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    if (count >= LANES)
        return values;
    const lane_bits kept = (lane_bits)(load_floats(numbers) < splat((float)count));
    return (vector)(((lane_bits)values & kept) | ((lane_bits)splat(filler) & ~kept));
}

/* Arithmetic that takes or makes a subnormal number can be a hundred times slower, so softmax
 * avoids both. The hardware's mode for that would flush partial results too, which the bounds on
 * error don't allow. This factor lifts the products of small weights clear of those numbers. */
#define LIFT 0x1p63F

/* `values`, with 0 in the lanes where `x` is below `limit`. */
static inline vector zero_if_below(vector values, vector x, float limit)
{
    return (vector)((lane_bits)values & ~(lane_bits)(x < splat(limit)));
}

/* x*y, or 0 where that would be subnormal. */
static inline vector flushed_product(vector x, vector y)
{
    const vector lifted = (x * splat(LIFT)) * (y * splat(LIFT));
    return zero_if_below(x, (vector)((lane_bits)lifted & 0x7fffffff), 1) * y;
}

/* For x <= 0 or NaN. What would be subnormal is 0. */
static inline vector exponential(vector x)
{
    /* Adding this leaves an f32's exponent, biased, in the sum's low bits. */
    const vector shifter = splat(0x1.8p23F + 127);
    const vector shifted = multiply_add(x, splat((float)M_LOG2E), shifter);
    const vector power = shifted - shifter;
    /* ln 2 in two parts, of which the first is short enough to multiply exactly. */
    const float ln2_high = 0x1.62ep-1F;
    vector rest = multiply_add(power, splat(-ln2_high), x);
    rest = multiply_add(power, splat((float)(ln2_high - M_LN2)), rest);

    static const float series[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
    vector sum = splat(1.0F / 720);
    PTL_UNROLLED
    for (size_t i = 0; i < sizeof series / sizeof *series; i++)
        sum = multiply_add(sum, rest, splat(series[i]));
    const float least = -87.33654F;
    return zero_if_below(sum, x, least) *
           zero_if_below((vector)((lane_bits)shifted << 23), x, least);
}

static inline float largest_lane(vector values)
{
    float lanes[LANES];
    put_floats(lanes, values);
    /* A tree in one loop, as GCC doesn't unroll two. */
    PTL_UNROLLED
    for (int i = LANES - 1; i > 0; i--)
        lanes[i / 2] = lanes[i / 2] > lanes[i] ? lanes[i / 2] : lanes[i];
    return lanes[0];
}

static float make_logits(float *row, const float *relative, int count, float scale, float *least)
{
    vector largest = splat(-INFINITY);
    vector negated_least = largest;
    for (int c = 0; c < count; c += LANES) {
        const vector logits = multiply_add(splat(scale), load_floats(row + c),
                                           relative ? load_floats(relative + c) : splat(0));
        put_floats(row + c, logits);
        largest = larger(largest, first_lanes_or(logits, count - c, -INFINITY));
        negated_least = larger(negated_least, first_lanes_or(-logits, count - c, -INFINITY));
    }
    *least = -largest_lane(negated_least);
    return largest_lane(largest);
}

static double exponentiate(float *row, int count, float base)
{
    double total = 0;
    for (int first = 0; first < count; first += FLOATS_PER_SUM) {
        const int end = (int)ptl_min(first + FLOATS_PER_SUM, count);
        vector sum = splat(0);
        for (int c = first; c < end; c += LANES) {
            const vector values =
                exponential(first_lanes_or(load_floats(row + c) - splat(base), end - c, -INFINITY));
            put_floats(row + c, values);
            sum += values;
        }
        total += sum_of_lanes(sum);
    }
    return total;
}

static void drop_underflows(float *row, int count, float factor)
{
    const float least = FLT_MIN / factor;
    for (int c = 0; c < count; c += LANES) {
        const vector values = load_floats(row + c);
        put_floats(row + c, zero_if_below(values, values, least));
    }
}

/* Negating the weights as they are lifted lets `larger` find the least. */
PTL_SPECIALISED double lifted_dot(const float *row, const float *weights, int count, float lift,
                                  float *least)
{
    double total = 0;
    vector largest = splat(-INFINITY);
    for (int first = 0; first < count; first += FLOATS_PER_SUM) {
        const int end = (int)ptl_min(first + FLOATS_PER_SUM, count);
        vector sum = splat(0);
        int c = first;
        for (; c + LANES <= end; c += LANES) {
            const vector negated = load_floats(weights + c) * splat(-lift);
            sum -= negated * load_floats(row + c);
            largest = larger(negated, largest);
        }
        if (c < end) {
            const vector negated = load_floats(weights + c) * splat(-lift);
            sum -= first_lanes_or(negated * load_floats(row + c), end - c, 0);
            largest = larger(first_lanes_or(negated, end - c, -INFINITY), largest);
        }
        total += sum_of_lanes(sum);
    }
    *least = largest_lane(largest) / -lift;
    return total;
}

static double dot(const float *row, const float *weights, int count, float *least)
{
    const double lifted = lifted_dot(row, weights, count, LIFT, least);
    return isfinite(lifted) ? lifted / LIFT : lifted_dot(row, weights, count, 1, least);
}

static void weigh_deviations(float *row, const float *weights, int count, float mean)
{
    for (int c = 0; c < count; c += LANES)
        put_floats(row + c, load_floats(weights + c) * (load_floats(row + c) - splat(mean)));
}

static void weigh_faint_deviations(float *row, float *weights, int count, float mean, float scale,
                                   bool keeps_unscaled)
{
    /* A weight is at most 1, so this way no factor overflows or underflows before the product. */
    const vector weight_scale = splat(fabsf(scale) > 1 ? scale : 1);
    const vector deviation_scale = splat(fabsf(scale) > 1 ? 1 : scale);
    for (int c = 0; c < count; c += LANES) {
        const vector weight = load_floats(weights + c);
        const vector deviation = load_floats(row + c) - splat(mean);
        put_floats(row + c, flushed_product(weight * weight_scale, deviation * deviation_scale));
        if (keeps_unscaled)
            put_floats(weights + c, flushed_product(weight, deviation));
    }
}

static void add_to_sums(const float *row, int count, double *sums)
{
    for (int c = 0; c < count; c++)
        sums[c] += row[c];
}

static const ptl_cpu_row_functions row_functions = {
    make_logits,      exponentiate,           drop_underflows, dot,
    weigh_deviations, weigh_faint_deviations, add_to_sums};

#endif
