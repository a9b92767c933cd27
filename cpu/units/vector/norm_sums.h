/* The sums of rms_norm and layer_norm: for any row in f64, and for most rows in f32. */
#ifndef PTL_CPU_UNITS_VECTOR_NORM_SUMS_H
#define PTL_CPU_UNITS_VECTOR_NORM_SUMS_H

#include "cpu/units/vector/norm.h"

typedef double doubles __attribute__((vector_size(sizeof(vector))));

/* Several vectors of sums hide the latency of adding. */
enum { F64_LANES = LANES / 2, F64_SUMS = 4 };

static inline void widen(vector values, doubles halves[2])
{
    typedef double all_lanes __attribute__((vector_size(2 * sizeof(vector))));
    const all_lanes wide = __builtin_convertvector(values, all_lanes);
    memcpy(halves, &wide, sizeof wide);
}

static inline double sum_of_doubles(doubles lanes)
{
    double total = lanes[0];
    for (int i = 1; i < F64_LANES; i++)
        total += lanes[i];
    return total;
}

static inline double total_of(const doubles sums[F64_SUMS])
{
    return sum_of_doubles((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

PTL_SPECIALISED void sum_powers(portile_dtype dtype, bool is_centred, const char *row, int count,
                                ptl_cpu_row_sums *result)
{
    const int size = ptl_dtype_size(dtype);
    const double pivot = is_centred ? load_part(dtype, row, 1)[0] : 0;
    doubles sums[F64_SUMS] = {0};
    doubles squares[F64_SUMS] = {0};
    for (; count >= 2 * LANES; count -= 2 * LANES, row += (int64_t)2 * LANES * size) {
        vector two[2];
        if (dtype == PORTILE_BF16) {
            load_even_and_odd(row, two);
        } else {
            two[0] = load(dtype, row);
            two[1] = load(dtype, row + (int64_t)LANES * size);
        }
        doubles values[F64_SUMS];
        widen(two[0], values);
        widen(two[1], values + 2);
        PTL_UNROLLED
        for (int i = 0; i < F64_SUMS; i++) {
            const doubles distances = values[i] - pivot;
            sums[i] += distances;
            squares[i] += distances * distances;
        }
    }
    *result = (ptl_cpu_row_sums){pivot, is_centred ? total_of(sums) : 0, total_of(squares)};
    for (; count > 0; count -= LANES, row += (int64_t)LANES * size) {
        const vector values = load_part(dtype, row, count < LANES ? count : LANES);
        for (int i = 0; i < LANES && i < count; i++) {
            const double distance = values[i] - pivot;
            result->distances += distance;
            result->squares += distance * distance;
        }
    }
}

static ptl_cpu_row_sums sum_row(portile_dtype dtype, const char *row, int count, bool is_centred)
{
    ptl_cpu_row_sums sums;
    if (is_centred)
        FOR_FLOAT_TYPE(dtype, sum_powers, true, row, count, &sums);
    else
        FOR_FLOAT_TYPE(dtype, sum_powers, false, row, count, &sums);
    return sums;
}

/* Sums come in two groups, which hide the latency of adding. Each vector of them takes 16 terms
 * before it is added to the sums in f64. */
enum {
    GROUP = 4,
    GROUP_COLS = GROUP * LANES,
    F32_STEP = 2 * GROUP_COLS,
    F32_BLOCK = 16 * F32_STEP
};

/* In any order, and with zeros for the values from `count` on. */
PTL_SPECIALISED void load_group(portile_dtype dtype, const char *from, int count,
                                vector values[GROUP])
{
    if (dtype == PORTILE_BF16 && count >= GROUP_COLS) {
        load_even_and_odd(from, values);
        load_even_and_odd(from + sizeof(vector), values + 2);
        return;
    }
    PTL_UNROLLED
    for (int i = 0; i < GROUP; i++) {
        const int lanes = (int)ptl_min(count - i * LANES, LANES);
        values[i] = splat(0);
        if (lanes > 0)
            values[i] = load_part(dtype, from + (int64_t)i * LANES * ptl_dtype_size(dtype), lanes);
    }
}

static inline vector sum_of_group(const vector sums[GROUP])
{
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

PTL_SPECIALISED void add_group(portile_dtype dtype, const char *from, int count, vector *sums,
                               vector squares[GROUP])
{
    vector values[GROUP];
    load_group(dtype, from, count, values);
    PTL_UNROLLED
    for (int i = 0; i < GROUP; i++)
        squares[i] = multiply_add(values[i], values[i], squares[i]);
    *sums += sum_of_group(values);
}

static inline doubles widened_sum(vector values)
{
    doubles halves[2];
    widen(values, halves);
    return halves[0] + halves[1];
}

PTL_SPECIALISED void sum_rows_in_f32(portile_dtype dtype, bool is_centred,
                                     const ptl_cpu_normalising *norm, ptl_cpu_row_sums *results)
{
    const int64_t size = ptl_dtype_size(dtype);
    const int64_t ahead = F32_STEP * size / PREFETCH_PARTS;
    const int cols = norm->cols;
    for (int row = 0; row < norm->rows; row++) {
        const char *x = norm->x.data + row * norm->x.stride;
        uintptr_t next = (uintptr_t)x + norm->bytes_ahead;
        doubles all_sums = {0};
        doubles all_squares = {0};
        for (int first = 0; first < cols; first += F32_BLOCK) {
            vector sums[2] = {0};
            vector squares[2][GROUP] = {0};
            int left = (int)ptl_min(cols - first, F32_BLOCK);
            for (; left >= F32_STEP; left -= F32_STEP, x += F32_STEP * size) {
                PTL_UNROLLED
                for (int at = 0; at < ahead; at += PTL_CPU_LINE_BYTES)
                    prefetch_address(next + at);
                next += ahead;
                add_group(dtype, x, GROUP_COLS, &sums[0], squares[0]);
                add_group(dtype, x + GROUP_COLS * size, GROUP_COLS, &sums[1], squares[1]);
            }
            if (left >= GROUP_COLS) {
                add_group(dtype, x, GROUP_COLS, &sums[0], squares[0]);
                left -= GROUP_COLS;
                x += GROUP_COLS * size;
            }
            if (left > 0)
                add_group(dtype, x, left, &sums[1], squares[1]);
            all_sums += widened_sum(sums[0] + sums[1]);
            all_squares += widened_sum(sum_of_group(squares[0]) + sum_of_group(squares[1]));
        }
        if (is_centred)
            results[row].distances += sum_of_doubles(all_sums);
        results[row].squares += sum_of_doubles(all_squares);
    }
}

static void sum_quickly(const ptl_cpu_normalising *norm, bool is_centred, ptl_cpu_row_sums *sums)
{
    if (is_centred)
        FOR_FLOAT_TYPE(norm->x.dtype, sum_rows_in_f32, true, norm, sums);
    else
        FOR_FLOAT_TYPE(norm->x.dtype, sum_rows_in_f32, false, norm, sums);
}

#endif
