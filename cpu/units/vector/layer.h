/* The kernels of units/layer.h. The scalar unit includes this too, so it uses only load_part,
 * put_floats, splat, multiply_add and the compiler's vector operators. */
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

PTL_SPECIALISED vector load_lanes(ptl_cpu_floats from, int row, int col, int count)
{
    return load_part(PORTILE_F32, from.data + row * from.stride + col, count);
}

PTL_SPECIALISED void put_lanes(ptl_cpu_floats to, int row, int col, int count, vector values)
{
    float *first = to.data + row * to.stride + col;
    if (count == LANES)
        put_floats(first, values);
    else
        memcpy(first, &values, (size_t)count * sizeof(float));
}

/* ---- Norms ---- */

/* Several vectors of f64 sums hide the latency of adding. Compilers vectorise these loops. */
enum { F64_SUMS = 2 * LANES };

static inline double total_of(double sums[F64_SUMS])
{
    PTL_UNROLLED
    for (int i = F64_SUMS - 1; i > 0; i--)
        sums[i / 2] += sums[i];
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

PTL_SPECIALISED void normalise_lanes(ptl_cpu_floats x, ptl_cpu_floats weight, ptl_cpu_floats bias,
                                     ptl_cpu_floats out, ptl_cpu_norm_terms terms, int row, int col,
                                     int count)
{
    const vector distances =
        multiply_add(load_lanes(x, row, col, count), splat(terms.scale), splat(-terms.centre));
    vector values = multiply_add(distances, splat(terms.factor), splat(terms.shift));
    if (weight.data)
        values *= load_lanes(weight, row, col, count);
    if (bias.data)
        values += load_lanes(bias, row, col, count);
    put_lanes(out, row, col, count, values);
}

static void normalise(ptl_cpu_floats x, ptl_cpu_floats weight, ptl_cpu_floats bias,
                      ptl_cpu_floats out, int rows, int cols, const ptl_cpu_norm_terms *terms)
{
    for (int row = 0; row < rows; row++) {
        const ptl_cpu_norm_terms own = terms[row];
        FOR_EACH_VECTOR(cols, normalise_lanes, x, weight, bias, out, own, row);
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

PTL_SPECIALISED void turn_neighbour_lanes(const ptl_cpu_turn *turn, int row, int pair, int count)
{
    float values[2 * LANES] = {0};
    float lanes[2][LANES];
    vector sides[2];
    const size_t bytes = (size_t)count * 2 * sizeof(float);
    const int64_t col = 2 * (int64_t)pair;
    memcpy(values, turn->x[0].data + row * turn->x[0].stride + col, bytes);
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
    memcpy(turn->out[0].data + row * turn->out[0].stride + col, values, bytes);
}

static void turn_halves(const ptl_cpu_turn *given)
{
    const ptl_cpu_turn turn = *given; /* a copy that the stores can't alias */
    for (int row = 0; row < turn.rows; row++)
        FOR_EACH_VECTOR(turn.pairs, turn_half_lanes, &turn, row);
}

static void turn_neighbours(const ptl_cpu_turn *given)
{
    const ptl_cpu_turn turn = *given;
    for (int row = 0; row < turn.rows; row++)
        FOR_EACH_VECTOR(turn.pairs, turn_neighbour_lanes, &turn, row);
}

static const ptl_cpu_layer_kernels layer_kernels = {sum_row_squares, sum_distances, normalise,
                                                    turn_halves, turn_neighbours};

#endif
