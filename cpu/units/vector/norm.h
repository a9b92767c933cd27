/* The sums and the results of rms_norm and layer_norm. */
#ifndef PTL_CPU_UNITS_VECTOR_NORM_H
#define PTL_CPU_UNITS_VECTOR_NORM_H

#include "cpu/units/vector/lines.h"

typedef double doubles __attribute__((vector_size(sizeof(vector))));

/* Several vectors of sums hide the latency of adding. */
enum { F64_LANES = LANES / 2, F64_SUMS = 4 };

static inline void widen(vector values, doubles halves[2])
{
    typedef double all_lanes __attribute__((vector_size(2 * sizeof(vector))));
    const all_lanes wide = __builtin_convertvector(values, all_lanes);
    memcpy(halves, &wide, sizeof wide);
}

static inline double total_of(const doubles sums[F64_SUMS])
{
    const doubles lanes = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    double total = lanes[0];
    for (int i = 1; i < F64_LANES; i++)
        total += lanes[i];
    return total;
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

static ptl_cpu_row_sums sum_row(ptl_cpu_lines x, int row, int count, bool is_centred)
{
    ptl_cpu_row_sums sums;
    if (is_centred)
        FOR_FLOAT_TYPE(x.dtype, sum_powers, true, x.data + row * x.stride, count, &sums);
    else
        FOR_FLOAT_TYPE(x.dtype, sum_powers, false, x.data + row * x.stride, count, &sums);
    return sums;
}

/* The address may lie beyond x, which a prefetch allows and a pointer doesn't. */
PTL_SPECIALISED void prefetch_next(const ptl_cpu_normalising *norm, int row, int col)
{
    const uintptr_t next = (uintptr_t)(norm->x.data + row * norm->x.stride) + norm->bytes_ahead +
                           (uintptr_t)col * (norm->x.dtype == PORTILE_F32 ? 4 : 2);
    __builtin_prefetch((const void *)next, 0, PTL_CPU_INTO_L2); /* NOLINT(*-int-to-ptr) */
}

static inline vector standardised(vector x, ptl_cpu_norm_terms terms)
{
    const vector distances = multiply_add(x, splat(terms.scale), splat(-terms.centre));
    return multiply_add(distances, splat(terms.factor), splat(terms.shift));
}

PTL_SPECIALISED void normalise_lanes(const ptl_cpu_normalising *norm, ptl_cpu_norm_terms terms,
                                     int row, int col, int count)
{
    prefetch_next(norm, row, col);
    vector values = standardised(load_lanes(norm->x, row, col, count), terms);
    if (norm->weight.data)
        values *= load_lanes(norm->weight, row, col, count);
    if (norm->bias.data)
        values += load_lanes(norm->bias, row, col, count);
    put_lanes(norm->out, row, col, count, values);
}

PTL_SPECIALISED void normalise_even_and_odd(const ptl_cpu_normalising *norm,
                                            ptl_cpu_norm_terms terms, int row, int col)
{
    prefetch_next(norm, row, col);
    vector values[2];
    vector others[2];
    load_even_and_odd(bf16_at(norm->x, row, col), values);
    values[0] = standardised(values[0], terms);
    values[1] = standardised(values[1], terms);
    if (norm->weight.data) {
        load_even_and_odd(bf16_at(norm->weight, row, col), others);
        values[0] *= others[0];
        values[1] *= others[1];
    }
    if (norm->bias.data) {
        load_even_and_odd(bf16_at(norm->bias, row, col), others);
        values[0] += others[0];
        values[1] += others[1];
    }
    put_even_and_odd(bf16_at(norm->out, row, col), values, norm->out.streams);
}

/* By value, so that the stores can't alias it. */
PTL_SPECIALISED void normalise_rows(ptl_cpu_normalising norm, bool is_all_bf16)
{
    for (int row = 0; row < norm.rows; row++) {
        const ptl_cpu_norm_terms terms = norm.terms[row];
        int col = 0;
        for (; is_all_bf16 && col + 2 * LANES <= norm.cols; col += 2 * LANES)
            normalise_even_and_odd(&norm, terms, row, col);
        FOR_EACH_VECTOR(col, norm.cols, normalise_lanes, &norm, terms, row);
    }
}

PTL_SPECIALISED void normalise_as(portile_dtype dtype, ptl_cpu_normalising norm)
{
    norm.x.dtype = norm.weight.dtype = norm.bias.dtype = norm.out.dtype = dtype;
    normalise_rows(norm, dtype == PORTILE_BF16);
}

static inline bool is_absent_or(portile_dtype dtype, ptl_cpu_lines lines)
{
    return !lines.data || lines.dtype == dtype;
}

/* Tensors of one type get a loop that doesn't ask for it at each vector. */
static void normalise(const ptl_cpu_normalising *norm)
{
    const portile_dtype dtype = norm->x.dtype;
    if (norm->out.dtype == dtype && is_absent_or(dtype, norm->weight) &&
        is_absent_or(dtype, norm->bias))
        FOR_FLOAT_TYPE(dtype, normalise_as, *norm);
    else
        normalise_rows(*norm, false);
}

#endif
