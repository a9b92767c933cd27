/* The rotary embedding, for pairs in two halves and for neighbours. */
#ifndef PTL_CPU_UNITS_VECTOR_ROTARY_H
#define PTL_CPU_UNITS_VECTOR_ROTARY_H

#include "cpu/units/vector/lines.h"

static inline void turn_by(vector cosines, vector sines, vector *first, vector *second)
{
    const vector turned = multiply_add(*first, cosines, -(*second * sines));
    *second = multiply_add(*second, cosines, *first * sines);
    *first = turned;
}

PTL_SPECIALISED void turn_pairs(const ptl_cpu_turn *turn, vector sides[2], int pair, int count)
{
    turn_by(load_lanes(turn->cos, pair, count), load_lanes(turn->sin, pair, count), &sides[0],
            &sides[1]);
}

PTL_SPECIALISED void prefetch_lanes(const ptl_cpu_turn *turn, int side, int col)
{
    const ptl_cpu_lines x = turn->x[side];
    prefetch_address((uintptr_t)x.data + (int64_t)col * ptl_dtype_size(x.dtype) +
                     turn->bytes_ahead);
}

PTL_SPECIALISED void turn_half_lanes(const ptl_cpu_turn *turn, int pair, int count)
{
    prefetch_lanes(turn, 0, pair);
    prefetch_lanes(turn, 1, pair);
    vector sides[] = {load_lanes(turn->x[0], pair, count), load_lanes(turn->x[1], pair, count)};
    turn_pairs(turn, sides, pair, count);
    put_lanes(turn->out[0], pair, count, sides[0]);
    put_lanes(turn->out[1], pair, count, sides[1]);
}

/* Compilers make shuffles of these loops. */
PTL_SPECIALISED void turn_neighbour_lanes(const ptl_cpu_turn *turn, int pair, int count)
{
    prefetch_lanes(turn, 0, 2 * pair);
    const int first_count = count > LANES / 2 ? LANES : 2 * count;
    const int second_count = 2 * count - first_count;
    vector sides[] = {load_lanes(turn->x[0], 2 * pair, first_count), splat(0)};
    if (second_count > 0)
        sides[1] = load_lanes(turn->x[0], 2 * pair + LANES, second_count);
    float values[2 * LANES];
    float lanes[2][LANES];
    memcpy(values, sides, sizeof sides);
    for (size_t i = 0; i < LANES; i++) {
        lanes[0][i] = values[2 * i];
        lanes[1][i] = values[2 * i + 1];
    }
    memcpy(sides, lanes, sizeof sides);
    turn_pairs(turn, sides, pair, count);
    memcpy(lanes, sides, sizeof sides);
    for (size_t i = 0; i < LANES; i++) {
        values[2 * i] = lanes[0][i];
        values[2 * i + 1] = lanes[1][i];
    }
    memcpy(sides, values, sizeof sides);
    put_lanes(turn->out[0], 2 * pair, first_count, sides[0]);
    if (second_count > 0)
        put_lanes(turn->out[0], 2 * pair + LANES, second_count, sides[1]);
}

/* Takes `vectors` of bf16 from each half. */
PTL_SPECIALISED void turn_bf16_halves(const ptl_cpu_turn *turn, int64_t pair, int vectors)
{
    vector values[2][VECTORS_PER_LINE][2];
    PTL_UNROLLED
    for (int64_t i = 0; i < vectors; i++) {
        const int64_t at = pair + i * 2 * LANES;
        vector cosines[2];
        vector sines[2];
        load_even_and_odd(bf16_at(turn->x[0], at), values[0][i]);
        load_even_and_odd(bf16_at(turn->x[1], at), values[1][i]);
        load_even_and_odd(bf16_at(turn->cos, at), cosines);
        load_even_and_odd(bf16_at(turn->sin, at), sines);
        turn_by(cosines[0], sines[0], &values[0][i][0], &values[1][i][0]);
        turn_by(cosines[1], sines[1], &values[0][i][1], &values[1][i][1]);
    }
    PTL_UNROLLED
    for (int side = 0; side < 2; side++) {
        prefetch_address((uintptr_t)bf16_at(turn->x[side], pair) + turn->bytes_ahead);
        vector results[VECTORS_PER_LINE];
        PTL_UNROLLED
        for (int i = 0; i < vectors; i++)
            results[i] = rounded_even_and_odd(values[side][i], true);
        put_vectors(bf16_at(turn->out[side], pair), results, vectors, turn->out[side].streams);
    }
}

/* Takes `vectors` of bf16. The angles may have any type. */
PTL_SPECIALISED void turn_bf16_neighbours(const ptl_cpu_turn *turn, int pair, int vectors,
                                          bool is_all_bf16)
{
    const char *x = bf16_at(turn->x[0], (int64_t)2 * pair);
    prefetch_address((uintptr_t)x + turn->bytes_ahead);
    vector sides[VECTORS_PER_LINE][2];
    vector results[VECTORS_PER_LINE];
    PTL_UNROLLED
    for (int i = 0; i < vectors; i++) {
        load_even_and_odd(x + i * sizeof(vector), sides[i]);
        turn_pairs(turn, sides[i], pair + i * LANES, LANES);
    }
    PTL_UNROLLED
    for (int i = 0; i < vectors; i++)
        results[i] = rounded_even_and_odd(sides[i], is_all_bf16);
    put_vectors(bf16_at(turn->out[0], (int64_t)2 * pair), results, vectors, turn->out[0].streams);
}

PTL_SPECIALISED void turn_half_row(const ptl_cpu_turn *turn, bool is_all_bf16)
{
    int pair = 0;
    for (; is_all_bf16 && pair + BF16_PER_LINE <= turn->pairs; pair += BF16_PER_LINE)
        turn_bf16_halves(turn, pair, VECTORS_PER_LINE);
    for (; is_all_bf16 && pair + 2 * LANES <= turn->pairs; pair += 2 * LANES)
        turn_bf16_halves(turn, pair, 1);
    FOR_EACH_VECTOR(pair, turn->pairs, turn_half_lanes, turn);
}

PTL_SPECIALISED void turn_neighbour_row(const ptl_cpu_turn *turn, bool is_all_bf16)
{
    const bool is_bf16 = turn->x[0].dtype == PORTILE_BF16 && turn->out[0].dtype == PORTILE_BF16;
    int pair = 0;
    for (; is_bf16 && pair + BF16_PER_LINE / 2 <= turn->pairs; pair += BF16_PER_LINE / 2)
        turn_bf16_neighbours(turn, pair, VECTORS_PER_LINE, is_all_bf16);
    for (; is_bf16 && pair + LANES <= turn->pairs; pair += LANES)
        turn_bf16_neighbours(turn, pair, 1, is_all_bf16);
    FOR_EACH_VECTOR(pair, turn->pairs, turn_neighbour_lanes, turn);
}

/* By value, so that the stores can't alias it. */
PTL_SPECIALISED void turn_rows(ptl_cpu_turn turn, bool is_interleaved, bool is_all_bf16)
{
    if (is_all_bf16) {
        turn.x[0].dtype = turn.x[1].dtype = turn.out[0].dtype = turn.out[1].dtype = PORTILE_BF16;
        turn.cos.dtype = turn.sin.dtype = PORTILE_BF16;
    }
    for (int i = 0; i < turn.rows; i++) {
        const ptl_cpu_turn row = {.x = {lines_from(turn.x[0], i), lines_from(turn.x[1], i)},
                                  .cos = lines_from(turn.cos, i),
                                  .sin = lines_from(turn.sin, i),
                                  .out = {lines_from(turn.out[0], i), lines_from(turn.out[1], i)},
                                  .bytes_ahead = turn.bytes_ahead,
                                  .pairs = turn.pairs};
        if (is_interleaved)
            turn_neighbour_row(&row, is_all_bf16);
        else
            turn_half_row(&row, is_all_bf16);
    }
}

PTL_SPECIALISED void turn_any_types(const ptl_cpu_turn *turn, bool is_interleaved)
{
    if (turn->x[0].dtype == PORTILE_BF16 && turn->out[0].dtype == PORTILE_BF16 &&
        turn->cos.dtype == PORTILE_BF16 && turn->sin.dtype == PORTILE_BF16)
        turn_rows(*turn, is_interleaved, true);
    else
        turn_rows(*turn, is_interleaved, false);
}

static void turn_halves(const ptl_cpu_turn *turn)
{
    turn_any_types(turn, false);
}

static void turn_neighbours(const ptl_cpu_turn *turn)
{
    turn_any_types(turn, true);
}

#endif
