/* The kernels of units/layer.h. The scalar unit includes this too, so it uses only the loads
 * and stores, splat, multiply_add and the compiler's vector operators. */
#ifndef PTL_CPU_UNITS_VECTOR_LAYER_H
#define PTL_CPU_UNITS_VECTOR_LAYER_H

#include "cpu/units/unit.h"

/* Calls a PTL_SPECIALISED function for each vector of a row from column `first` on, with its first
 * column and its count of lanes as the last arguments. */
#define FOR_EACH_VECTOR(first, cols, function, ...)     \
    do {                                                \
        int col_ = (first);                             \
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

/* Two vectors of bf16 are quickest as their even and their odd values, which takes no shuffle. */
typedef uint32_t bf16_pairs __attribute__((vector_size(sizeof(vector))));

enum { LOW_HALF = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ };

static inline void load_even_and_odd(const char *from, vector values[2])
{
    bf16_pairs pairs;
    memcpy(&pairs, from, sizeof pairs);
    values[LOW_HALF] = (vector)(pairs << 16);
    values[!LOW_HALF] = (vector)(pairs & 0xffff0000);
}

static inline bf16_pairs with_rounded_top(vector values)
{
    const bf16_pairs bits = (bf16_pairs)with_quiet_nans(values);
    return bits + (bits >> 16 & 1) + 0x7fff;
}

static inline void put_even_and_odd(char *to, const vector values[2], bool streams)
{
    const bf16_pairs pairs = with_rounded_top(values[LOW_HALF]) >> 16 |
                             (with_rounded_top(values[!LOW_HALF]) & 0xffff0000);
    put(PORTILE_F32, to, (vector)pairs, streams);
}

static inline char *bf16_at(ptl_cpu_lines lines, int row, int col)
{
    return lines.data + row * lines.stride + col * sizeof(uint16_t);
}

/* ---- Norms ---- */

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

/* ---- Rotary ---- */

static inline void turn_by(vector cosines, vector sines, vector *first, vector *second)
{
    const vector turned = multiply_add(*first, cosines, -*second * sines);
    *second = multiply_add(*second, cosines, *first * sines);
    *first = turned;
}

PTL_SPECIALISED void turn_pairs(const ptl_cpu_turn *turn, vector sides[2], int row, int pair,
                                int count)
{
    turn_by(load_lanes(turn->cos, row, pair, count), load_lanes(turn->sin, row, pair, count),
            &sides[0], &sides[1]);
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

PTL_SPECIALISED void turn_even_and_odd_halves(const ptl_cpu_turn *turn, int row, int pair)
{
    vector firsts[2];
    vector seconds[2];
    vector cosines[2];
    vector sines[2];
    load_even_and_odd(bf16_at(turn->x[0], row, pair), firsts);
    load_even_and_odd(bf16_at(turn->x[1], row, pair), seconds);
    load_even_and_odd(bf16_at(turn->cos, row, pair), cosines);
    load_even_and_odd(bf16_at(turn->sin, row, pair), sines);
    turn_by(cosines[0], sines[0], &firsts[0], &seconds[0]);
    turn_by(cosines[1], sines[1], &firsts[1], &seconds[1]);
    put_even_and_odd(bf16_at(turn->out[0], row, pair), firsts, turn->out[0].streams);
    put_even_and_odd(bf16_at(turn->out[1], row, pair), seconds, turn->out[1].streams);
}

static void turn_halves(const ptl_cpu_turn *given)
{
    const ptl_cpu_turn turn = *given;
    const bool is_all_bf16 = turn.x[0].dtype == PORTILE_BF16 && turn.out[0].dtype == PORTILE_BF16 &&
                             turn.cos.dtype == PORTILE_BF16 && turn.sin.dtype == PORTILE_BF16;
    for (int row = 0; row < turn.rows; row++) {
        int pair = 0;
        for (; is_all_bf16 && pair + 2 * LANES <= turn.pairs; pair += 2 * LANES)
            turn_even_and_odd_halves(&turn, row, pair);
        FOR_EACH_VECTOR(pair, turn.pairs, turn_half_lanes, &turn, row);
    }
}

static void turn_neighbours(const ptl_cpu_turn *given)
{
    const ptl_cpu_turn turn = *given;
    const bool is_bf16 = turn.x[0].dtype == PORTILE_BF16 && turn.out[0].dtype == PORTILE_BF16;
    for (int row = 0; row < turn.rows; row++) {
        int pair = 0;
        for (; is_bf16 && pair + LANES <= turn.pairs; pair += LANES) {
            vector sides[2];
            load_even_and_odd(bf16_at(turn.x[0], row, 2 * pair), sides);
            turn_pairs(&turn, sides, row, pair, LANES);
            put_even_and_odd(bf16_at(turn.out[0], row, 2 * pair), sides, turn.out[0].streams);
        }
        FOR_EACH_VECTOR(pair, turn.pairs, turn_neighbour_lanes, &turn, row);
    }
}

static const ptl_cpu_layer_kernels layer_kernels = {sum_row, normalise, turn_halves,
                                                    turn_neighbours, end_streaming};

#endif
