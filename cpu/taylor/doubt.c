#include "cpu/taylor/doubt.h"

#include <float.h>
#include <math.h>

void ptl_cpu_taylor_assess(const ptl_cpu_taylor_work *work, const ptl_cpu_taylor_state *state,
                           const float *denominators, ptl_cpu_taylor_doubts *doubts)
{
    const ptl_cpu_taylor_lanes *lanes = &work->lanes;
    const ptl_cpu_unit *unit = work->shape->unit;
    const int factors = work->shape->width + 1;
    float key_squares[PTL_TAYLOR_MAX_WIDTH + 1];
    bool has_large_keys = false;
    doubts->are_possible = !state->is_empty && isfinite(lanes->scale);
    for (int j = 0; j < factors && doubts->are_possible; j++) {
        doubts->are_possible = isfinite(ptl_cpu_taylor_last(state, j * (j + 1) / 2));
        key_squares[j] = ptl_cpu_taylor_last(state, j * (j + 3) / 2);
        has_large_keys |= key_squares[j] > PTL_TAYLOR_LARGEST_KEY_SQUARES;
    }
    if (!doubts->are_possible)
        return;
    const bool doubts_all = has_large_keys && work->shape->kind == PTL_CPU_TAYLOR_BACKWARD;
    const float largest_squares = doubts_all ? 0 : PTL_TAYLOR_LARGEST_QUERY_SQUARES;
    float squares[PTL_CPU_TAYLOR_CHUNK];
    ptl_cpu_taylor_fill(doubts->risks, lanes->padded, 0);
    for (int i = 0; i < lanes->panels; i++) {
        const int start = lanes->starts[i];
        unit->taylor->sum_squares(lanes->factors + start * factors, key_squares, factors,
                                  squares + start, doubts->risks + start);
        for (int lane = start; lane < start + unit->tile.nr; lane++) {
            if (!(squares[lane] <= largest_squares && doubts->risks[lane] <= FLT_MAX &&
                  fabsf(denominators[lane]) <= FLT_MAX))
                doubts->risks[lane] = INFINITY;
        }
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
        const float risk = doubts->risks[lane];
        doubts->is_doubtful[lane] =
            (risk > FLT_MAX || risk > most_cancellation * denominators[lane]) &&
            is_finite_query(work, lane);
        has_any |= doubts->is_doubtful[lane];
    }
    return has_any;
}
