/* The kernels of units/layer.h. The scalar unit includes this too, so it uses only the loads
 * and stores, splat, multiply_add and the compiler's vector operators. */
#ifndef PTL_CPU_UNITS_VECTOR_LAYER_H
#define PTL_CPU_UNITS_VECTOR_LAYER_H

#include "cpu/units/unit.h"

/* Calls a PTL_SPECIALISED function for each vector of a row, with its first column and its count of
 * lanes as the last arguments. */
#define FOR_EACH_VECTOR(cols, function, ...)            \
    do {                                                \
        int col_ = 0;                                   \
        for (; col_ + LANES <= (cols); col_ += LANES)   \
            function(__VA_ARGS__, col_, LANES);         \
        if (col_ < (cols))                              \
            function(__VA_ARGS__, col_, (cols) - col_); \
    } while (0)

PTL_SPECIALISED vector load_lanes(ptl_cpu_lines from, int row, int col, int count)
{
    const char *line = from.data + row * from.stride;
    if (from.dtype == PORTILE_F32)
        return load_part(PORTILE_F32, line + col * sizeof(float), count);
    line += col * sizeof(uint16_t);
    return from.dtype == PORTILE_F16 ? load_part(PORTILE_F16, line, count)
                                     : load_part(PORTILE_BF16, line, count);
}

PTL_SPECIALISED void put_lanes_as(portile_dtype dtype, ptl_cpu_lines to, int row, int col,
                                  int count, vector values)
{
    char *first = to.data + row * to.stride + (int64_t)col * ptl_dtype_size(dtype);
    /* Rounding to bf16 could carry a NaN's payload into its sign. */
    if (dtype == PORTILE_BF16)
        values = with_quiet_nans(values);
    if (count == LANES)
        put(dtype, first, values, to.streams);
    else
        put_part(dtype, first, values, count);
}

PTL_SPECIALISED void put_lanes(ptl_cpu_lines to, int row, int col, int count, vector values)
{
    FOR_FLOAT_TYPE(to.dtype, put_lanes_as, to, row, col, count, values);
}

/* ---- Norms ---- */

/* Several vectors of f64 sums hide the latency of adding. Compilers vectorise these loops. */
enum { F64_SUMS = 2 * LANES };

static inline double total_of(double sums[F64_SUMS])
{
    PTL_UNROLLED
    for (int half = F64_SUMS / 2; half > 0; half /= 2) {
        for (int i = 0; i < half; i++)
            sums[i] += sums[i + half];
    }
    return sums[0];
}

PTL_SPECIALISED double sum_powers(bool is_centred, const float *row, int count, double *sum)
{
    const double pivot = is_centred ? row[0] : 0;
    double sums[F64_SUMS] = {0};
    double squares[F64_SUMS] = {0};
    int col = 0;
    for (; col + F64_SUMS <= count; col += F64_SUMS) {
        for (int i = 0; i < F64_SUMS; i++) {
            const double distance = row[col + i] - pivot;
            sums[i] += distance;
            squares[i] += distance * distance;
        }
    }
    *sum = total_of(sums);
    double total = total_of(squares);
    for (; col < count; col++) {
        const double distance = row[col] - pivot;
        *sum += distance;
        total += distance * distance;
    }
    return total;
}

static double sum_row_squares(const float *row, int count)
{
    double unused = 0;
    return sum_powers(false, row, count, &unused);
}

static double sum_distances(const float *row, int count, double *sum)
{
    return sum_powers(true, row, count, sum);
}

PTL_SPECIALISED void normalise_lanes(const ptl_cpu_normalising *norm, ptl_cpu_norm_terms terms,
                                     uintptr_t next_row, int row, int col, int count)
{
    /* The address may lie beyond x, which a prefetch allows and a pointer doesn't. */
    const uintptr_t next = next_row + (uintptr_t)col * (norm->x.dtype == PORTILE_F32 ? 4 : 2);
    __builtin_prefetch((const void *)next, 0, PTL_CPU_INTO_L2); /* NOLINT(*-int-to-ptr) */
    const vector distances = multiply_add(load_lanes(norm->x, row, col, count), splat(terms.scale),
                                          splat(-terms.centre));
    vector values = multiply_add(distances, splat(terms.factor), splat(terms.shift));
    if (norm->weight.data)
        values *= load_lanes(norm->weight, row, col, count);
    if (norm->bias.data)
        values += load_lanes(norm->bias, row, col, count);
    put_lanes(norm->out, row, col, count, values);
}

static void normalise(const ptl_cpu_normalising *given)
{
    const ptl_cpu_normalising norm = *given; /* a copy that the stores can't alias */
    for (int row = 0; row < norm.rows; row++) {
        const ptl_cpu_norm_terms terms = norm.terms[row];
        const uintptr_t next = (uintptr_t)(norm.x.data + row * norm.x.stride) + norm.bytes_ahead;
        FOR_EACH_VECTOR(norm.cols, normalise_lanes, &norm, terms, next, row);
    }
}

/* ---- Rotary ---- */

PTL_SPECIALISED void turn_pairs(const ptl_cpu_turn *turn, vector sides[2], int row, int pair,
                                int count)
{
    const vector cosines = load_lanes(turn->cos, row, pair, count);
    const vector sines = load_lanes(turn->sin, row, pair, count);
    const vector first = multiply_add(sides[0], cosines, -sides[1] * sines);
    sides[1] = multiply_add(sides[1], cosines, sides[0] * sines);
    sides[0] = first;
}

PTL_SPECIALISED void turn_half_lanes(const ptl_cpu_turn *turn, int row, int pair, int count)
{
    vector sides[] = {load_lanes(turn->x[0], row, pair, count),
                      load_lanes(turn->x[1], row, pair, count)};
    turn_pairs(turn, sides, row, pair, count);
    put_lanes(turn->out[0], row, pair, count, sides[0]);
    put_lanes(turn->out[1], row, pair, count, sides[1]);
}

/* Compilers make shuffles of these loops. */
PTL_SPECIALISED void turn_neighbour_lanes(const ptl_cpu_turn *turn, int row, int pair, int count)
{
    const int first_count = count > LANES / 2 ? LANES : 2 * count;
    const int second_count = 2 * count - first_count;
    vector sides[] = {load_lanes(turn->x[0], row, 2 * pair, first_count), splat(0)};
    if (second_count > 0)
        sides[1] = load_lanes(turn->x[0], row, 2 * pair + LANES, second_count);
    float values[2 * LANES];
    float lanes[2][LANES];
    memcpy(values, sides, sizeof sides);
    for (size_t i = 0; i < LANES; i++) {
        lanes[0][i] = values[2 * i];
        lanes[1][i] = values[2 * i + 1];
    }
    memcpy(sides, lanes, sizeof sides);
    turn_pairs(turn, sides, row, pair, count);
    memcpy(lanes, sides, sizeof sides);
    for (size_t i = 0; i < LANES; i++) {
        values[2 * i] = lanes[0][i];
        values[2 * i + 1] = lanes[1][i];
    }
    memcpy(sides, values, sizeof sides);
    put_lanes(turn->out[0], row, 2 * pair, first_count, sides[0]);
    if (second_count > 0)
        put_lanes(turn->out[0], row, 2 * pair + LANES, second_count, sides[1]);
}

static void turn_halves(const ptl_cpu_turn *given)
{
    const ptl_cpu_turn turn = *given;
    for (int row = 0; row < turn.rows; row++)
        FOR_EACH_VECTOR(turn.pairs, turn_half_lanes, &turn, row);
}

static void turn_neighbours(const ptl_cpu_turn *given)
{
    const ptl_cpu_turn turn = *given;
    for (int row = 0; row < turn.rows; row++)
        FOR_EACH_VECTOR(turn.pairs, turn_neighbour_lanes, &turn, row);
}

static const ptl_cpu_layer_kernels layer_kernels = {
    sum_row_squares, sum_distances, normalise, turn_halves, turn_neighbours, end_streaming};

#endif
