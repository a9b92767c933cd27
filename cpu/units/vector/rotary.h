/* The rotary embedding, for pairs in two halves and for neighbours. */
#ifndef PTL_CPU_UNITS_VECTOR_ROTARY_H
#define PTL_CPU_UNITS_VECTOR_ROTARY_H

#include "cpu/units/vector/lines.h"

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

#endif
