/* The kernels of cpu/units/taylor.h. The scalar unit includes this too, as it does rows.h. */
#ifndef PTL_CPU_UNITS_VECTOR_TAYLOR_H
#define PTL_CPU_UNITS_VECTOR_TAYLOR_H

#include "cpu/units/vector/rows.h"

typedef enum weighing { FOR_OUTPUTS, FOR_QUERIES, FOR_KEYS } weighing;

PTL_SPECIALISED void weigh_scores(weighing kind, ptl_cpu_taylor_scores s, float *weights,
                                  float *products)
{
    const vector one = splat(1);
    for (int lane = 0; lane < NR; lane += LANES) {
        const vector lane_ranks = load_floats(s.lane_ranks + lane);
        vector weight_sum = splat(0);
        vector product_sum = splat(0);
        for (int r = 0, at = lane; r < s.rows; r++, at += NR) {
            const float rank = s.ranks[r];
            const vector score = load_floats(s.scores + at) * splat(s.scale);
            const vector row_weight = kind == FOR_KEYS ? splat(s.row_weights[r]) : one;
            const vector weight = zero_if_below(
                multiply_add(score, multiply_add(score, splat(0.5F), one), one) * row_weight,
                lane_ranks, rank);
            const vector slope = zero_if_below(score + one, lane_ranks, rank);
            put_floats(s.scores + at, kind == FOR_QUERIES ? slope : weight);
            if (kind == FOR_OUTPUTS)
                continue;
            const vector product = zero_if_below(load_floats(s.products + at), lane_ranks, rank);
            if (kind == FOR_KEYS) {
                put_floats(s.products + at,
                           zero_if_below(slope * product * row_weight, lane_ranks, rank));
                continue;
            }
            put_floats(s.products + at, slope * product);
            weight_sum += weight;
            product_sum = multiply_add(weight, product, product_sum);
        }
        if (kind == FOR_QUERIES) {
            put_floats(weights + lane, load_floats(weights + lane) + weight_sum);
            put_floats(products + lane, load_floats(products + lane) + product_sum);
        }
    }
}

static void weigh_for_outputs(const ptl_cpu_taylor_scores *scores)
{
    weigh_scores(FOR_OUTPUTS, *scores, NULL, NULL);
}

static void weigh_for_queries(const ptl_cpu_taylor_scores *scores, float *weights, float *products)
{
    weigh_scores(FOR_QUERIES, *scores, weights, products);
}

static void weigh_for_keys(const ptl_cpu_taylor_scores *scores)
{
    weigh_scores(FOR_KEYS, *scores, NULL, NULL);
}

static void add_factor_gradients(ptl_cpu_taylor_run run, const float *factors,
                                 const float *d_features, float *d_factors, int64_t stride)
{
    vector factor[NR_VECTORS];
    vector sum[NR_VECTORS];
    PTL_UNROLLED
    for (int v = 0; v < NR_VECTORS; v++) {
        factor[v] = load_floats(factors + run.factor * NR + v * LANES);
        sum[v] = splat(0);
    }
    const float *other = factors + run.first_other * NR;
    float *d_other = d_factors + run.first_other * stride;
    for (int r = 0; r < run.count; r++, other += NR, d_other += stride, d_features += stride) {
        PTL_UNROLLED
        for (int v = 0; v < NR_VECTORS; v++) {
            const vector gradient = load_floats(d_features + v * LANES);
            sum[v] = multiply_add(gradient, load_floats(other + v * LANES), sum[v]);
            put_floats(d_other + v * LANES,
                       multiply_add(gradient, factor[v], load_floats(d_other + v * LANES)));
        }
    }
    /* A square's factor is also the last of the others, so this must come after them. */
    float *d_factor = d_factors + run.factor * stride;
    PTL_UNROLLED
    for (int v = 0; v < NR_VECTORS; v++)
        put_floats(d_factor + v * LANES, load_floats(d_factor + v * LANES) + sum[v]);
}

static void sum_squares(const float *factors, const float *weights, int count, float *plain,
                        float *weighted)
{
    for (int lane = 0; lane < NR; lane += LANES) {
        vector plain_sum = splat(0);
        vector weighted_sum = splat(0);
        for (int i = 0; i < count; i++) {
            const vector factor = load_floats(factors + i * NR + lane);
            plain_sum += factor * factor;
            weighted_sum = multiply_add(factor * factor, splat(weights[i]), weighted_sum);
        }
        put_floats(plain + lane, plain_sum);
        put_floats(weighted + lane, weighted_sum);
    }
}

PTL_SPECIALISED void dot_rows(int height, const float *rows, int64_t stride, const float *weights,
                              int count, vector sums[4])
{
    int c = 0;
    for (; c + LANES <= count; c += LANES) {
        PTL_UNROLLED
        for (int r = 0; r < height; r++)
            sums[r] =
                multiply_add(load_floats(rows + r * stride + c), load_floats(weights + c), sums[r]);
    }
    if (c == count)
        return;
    PTL_UNROLLED
    for (int r = 0; r < height; r++)
        sums[r] += first_lanes_or(load_floats(rows + r * stride + c) * load_floats(weights + c),
                                  count - c, 0);
}

static void add_row_dots(const float *rows, int64_t stride, int height, const float *weights,
                         int count, float *sums)
{
    for (int first = 0; first < height; first += 4, rows += 4 * stride) {
        vector lanes[4] = {{0}};
        const int left = height - first;
        if (left >= 4)
            dot_rows(4, rows, stride, weights, count, lanes);
        else if (left == 3)
            dot_rows(3, rows, stride, weights, count, lanes);
        else if (left == 2)
            dot_rows(2, rows, stride, weights, count, lanes);
        else
            dot_rows(1, rows, stride, weights, count, lanes);
        float four[4];
        put_four_sums(four, lanes);
        for (int r = 0; r < 4 && r < left; r++)
            sums[first + r] += four[r];
    }
}

enum { STATE_VECTORS = 8 };

/* Calls a PTL_SPECIALISED function for as many vectors of columns at once as registers allow. */
#define FOR_VECTORS_OF(col, cols, function, ...)                                        \
    do {                                                                                \
        for (; (col) + STATE_VECTORS * LANES <= (cols); (col) += STATE_VECTORS * LANES) \
            function(STATE_VECTORS, __VA_ARGS__);                                       \
        for (; (col) + 4 * LANES <= (cols); (col) += 4 * LANES)                         \
            function(4, __VA_ARGS__);                                                   \
        for (; (col) + LANES <= (cols); (col) += LANES)                                 \
            function(1, __VA_ARGS__);                                                   \
    } while (0)

PTL_SPECIALISED void add_weighted_vectors(int vectors, const float *rows, int64_t stride,
                                          int height, const float *weights, float *sums)
{
    vector acc[STATE_VECTORS] = {{0}};
    for (int r = 0; r < height; r++, rows += stride) {
        PTL_UNROLLED
        for (int v = 0; v < vectors; v++)
            acc[v] = multiply_add(splat(weights[r]), load_floats(rows + v * LANES), acc[v]);
    }
    PTL_UNROLLED
    for (int v = 0; v < vectors; v++)
        put_floats(sums + v * LANES, load_floats(sums + v * LANES) + acc[v]);
}

static void add_weighted_rows(const float *rows, int64_t stride, int height, const float *weights,
                              int cols, float *sums)
{
    int c = 0;
    FOR_VECTORS_OF(c, cols, add_weighted_vectors, rows + c, stride, height, weights, sums + c);
    for (; c < cols; c++) {
        float sum = 0;
        for (int r = 0; r < height; r++)
            sum += weights[r] * rows[r * stride + c];
        sums[c] += sum;
    }
}

PTL_SPECIALISED void add_outer_vectors(int vectors, float *rows, int64_t stride, int height,
                                       const float *weights, const float *values)
{
    vector held[STATE_VECTORS];
    PTL_UNROLLED
    for (int v = 0; v < vectors; v++)
        held[v] = load_floats(values + v * LANES);
    for (int r = 0; r < height; r++, rows += stride) {
        const vector weight = splat(weights[r]);
        PTL_UNROLLED
        for (int v = 0; v < vectors; v++)
            put_floats(rows + v * LANES,
                       multiply_add(weight, held[v], load_floats(rows + v * LANES)));
    }
}

static void add_outer_product(float *rows, int64_t stride, int height, const float *weights,
                              int cols, const float *values)
{
    int c = 0;
    FOR_VECTORS_OF(c, cols, add_outer_vectors, rows + c, stride, height, weights, values + c);
    for (; c < cols; c++) {
        for (int r = 0; r < height; r++)
            rows[r * stride + c] += weights[r] * values[c];
    }
}

static const ptl_cpu_taylor_kernels taylor_kernels = {
    weigh_for_outputs, weigh_for_queries, weigh_for_keys,    add_factor_gradients,
    sum_squares,       add_row_dots,      add_weighted_rows, add_outer_product};

#endif
