#include "cpu/taylor/doubt.h"

#include "src/core/taylor_range.h"

bool ptl_cpu_taylor_read_key_squares(const ptl_cpu_taylor_state *state, int width, float scale,
                                     float *key_squares)
{
    bool is_finite = !state->is_empty && isfinite(scale);
    for (int j = 0; j <= width && is_finite; j++) {
        is_finite = isfinite(ptl_cpu_taylor_last(state, j * (j + 1) / 2));
        key_squares[j] = ptl_cpu_taylor_last(state, j * (j + 3) / 2);
    }
    return is_finite;
}

void ptl_cpu_taylor_assess(const ptl_cpu_taylor_work *work, const ptl_cpu_taylor_state *state,
                           const float *denominators, ptl_cpu_taylor_doubts *doubts)
{
    const ptl_cpu_taylor_lanes *lanes = &work->lanes;
    const ptl_cpu_unit *unit = work->shape->unit;
    const int width = work->shape->width;
    float key_squares[PTL_TAYLOR_MAX_WIDTH + 1];
    doubts->are_possible = ptl_cpu_taylor_read_key_squares(state, width, lanes->scale, key_squares);
    if (!doubts->are_possible)
        return;
    doubts->key_squares = 0;
    for (int j = 0; work->shape->kind == PTL_CPU_TAYLOR_BACKWARD && j <= width; j++) {
        doubts->key_squares += j > 0 ? key_squares[j] : 0;
        if (key_squares[j] > PTL_TAYLOR_LARGEST_KEY_SQUARES)
            key_squares[j] = INFINITY;
    }
    float *squares = doubts->squares;
    float *risks = doubts->risks;
    ptl_cpu_taylor_fill(risks, lanes->padded, 0);
    for (int i = 0; i < lanes->panels; i++) {
        const int start = lanes->starts[i];
        unit->taylor->sum_squares(lanes->factors + start * (width + 1), key_squares, width + 1,
                                  squares + start, risks + start);
        for (int lane = start; lane < start + unit->tile.nr; lane++)
            risks[lane] = ptl_cpu_taylor_risk(squares[lane], risks[lane], denominators[lane]);
    }
}

static float largest_value(const ptl_cpu_taylor_work *work, int lane)
{
    const int64_t nr = work->shape->unit->tile.nr;
    const float *values = work->lanes.values + lane / nr * nr * (work->cols + 1) + lane % nr;
    float largest = 0;
    for (int col = 0; col < work->cols; col++)
        largest = fmaxf(largest, fabsf(values[col * nr]));
    return largest;
}

void ptl_cpu_taylor_assess_range(const ptl_cpu_taylor_work *work, const float *denominators,
                                 const float *numerators, ptl_cpu_taylor_doubts *doubts)
{
    for (int lane = 0; doubts->are_possible && lane < work->lanes.tokens.count; lane++) {
        const float query = doubts->squares[lane], keys = doubts->key_squares;
        const float denominator = denominators[lane];
        if (!PTL_TAYLOR_HAS_LARGE_FACTORS(query, keys, denominator) || !isfinite(numerators[lane]))
            continue;
        const float largest = largest_value(work, lane);
        const float mean = fabsf(numerators[lane] / denominator);
        if (PTL_TAYLOR_LEAVES_RANGE(largest, query, keys, denominator) ||
            PTL_TAYLOR_LEAVES_RANGE(mean, query, keys, denominator))
            doubts->risks[lane] = INFINITY;
    }
}

static bool is_finite_query(const ptl_cpu_taylor_work *work, int lane)
{
    const int nr = work->shape->unit->tile.nr;
    const int width = work->shape->width;
    const float *q = work->lanes.x + lane / nr * nr * width + lane % nr;
    for (int i = 0; i < width; i++) {
        if (!isfinite(q[i * nr]))
            return false;
    }
    return true;
}

bool ptl_cpu_taylor_find_doubts(const ptl_cpu_taylor_work *work, const float *denominators,
                                float most_cancellation, ptl_cpu_taylor_doubts *doubts)
{
    bool has_any = false;
    for (int lane = 0; doubts->are_possible && lane < work->lanes.tokens.count; lane++) {
        doubts->is_doubtful[lane] =
            ptl_cpu_taylor_is_too_risky(doubts->risks[lane], denominators[lane],
                                        most_cancellation) &&
            is_finite_query(work, lane);
        has_any |= doubts->is_doubtful[lane];
    }
    return has_any;
}
