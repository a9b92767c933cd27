#include "cpu/taylor/doubt.h"

static bool are_ample(const float *x, int count)
{
    int ample = 0;
    for (int i = 0; i < count; i++)
        ample += fabsf(x[i]) >= PTL_TAYLOR_AMPLE;
    return ample == count;
}

int ptl_cpu_taylor_mark_keys(const ptl_cpu_taylor_work *work)
{
    const ptl_cpu_taylor_block *block = &work->block;
    const int width = work->shape->width;
    if (work->shape->kind == PTL_CPU_TAYLOR_FORWARD && are_ample(block->x, width) &&
        are_ample(block->values, work->cols))
        return 0;
    int marks = 0;
    for (int i = 0; i < block->tokens.count * width; i++)
        marks |= ptl_taylor_mark_keys(fabsf(block->x[i]));
    for (int t = 0; t < block->tokens.count; t++) {
        const float *values = block->values + t * block->value_stride;
        for (int col = 0; col < work->cols; col++)
            marks |= ptl_taylor_mark_values(fabsf(values[col]), fabsf(values[col]));
    }
    return marks;
}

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
    for (int j = 0; work->shape->kind == PTL_CPU_TAYLOR_BACKWARD && j <= width; j++) {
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

ptl_taylor_sizes ptl_cpu_taylor_measure(const ptl_cpu_taylor_state *state, int width, int cols)
{
    ptl_taylor_sizes sizes = {.count = ptl_cpu_taylor_last(state, 0),
                              .marks = state->marks,
                              .trusted_gain = state->has_given ? ptl_taylor_trusted_gain(true) : 0};
    for (int j = 1; j <= width; j++)
        ptl_taylor_note_keys(&sizes, ptl_cpu_taylor_last(state, j * (j + 1) / 2),
                             ptl_cpu_taylor_last(state, j * (j + 3) / 2));
    const int first = width > 0; /* the row of k[0], which its square's follows */
    const float squares = ptl_cpu_taylor_last(state, 2 * first);
    for (int col = 0; col < cols; col++) {
        const float plain = ptl_cpu_load(ptl_cpu_element(&state->values, 0, col), PORTILE_F32);
        const float weighted =
            ptl_cpu_load(ptl_cpu_element(&state->values, first, col), PORTILE_F32);
        ptl_taylor_note_values(&sizes, ptl_taylor_value_sum(plain, weighted, squares, sizes.count));
    }
    return sizes;
}

/* A lane's i-th of `count` numbers, in panels that have one row more. */
static float number_of_lane(const ptl_cpu_taylor_work *work, const float *panels, int lane,
                            int count, int i)
{
    const int64_t nr = work->shape->unit->tile.nr;
    return panels[(lane / nr * (count + 1) + i) * nr + lane % nr];
}

static ptl_taylor_span span_of_lane(const ptl_cpu_taylor_work *work, const float *panels, int lane,
                                    int count)
{
    ptl_taylor_span span = {0, 0};
    for (int i = 0; i < count; i++)
        span = ptl_taylor_widen(span, number_of_lane(work, panels, lane, count, i));
    return span;
}

static float least_cover(const ptl_cpu_taylor_work *work, const float *panels, int lane, int other,
                         int count)
{
    float least = 1;
    for (int i = 0; i < count && least > 0; i++)
        least = ptl_taylor_narrow_cover(least, number_of_lane(work, panels, lane, count, i),
                                        number_of_lane(work, panels, other, count, i));
    return least;
}

static bool has_cover(const ptl_cpu_taylor_work *work, const float *factors, int lane,
                      const float *denominators, const ptl_taylor_sizes *sizes)
{
    for (int tried = 0; tried < PTL_TAYLOR_COVERS; tried++) {
        const int other = tried * work->lanes.tokens.count / PTL_TAYLOR_COVERS;
        if (ptl_taylor_is_covered(sizes,
                                  least_cover(work, factors, lane, other, work->shape->width),
                                  least_cover(work, work->lanes.values, lane, other, work->cols),
                                  denominators[other]))
            return true;
    }
    return false;
}

static bool has_tiny_factor_or_large_d_out(const ptl_cpu_taylor_work *work)
{
    const int nr = work->shape->unit->tile.nr, factors = work->shape->width + 1;
    int found = 0;
    for (int panel = 0; panel < work->lanes.panels; panel++) {
        const float *y = work->lanes.factors + work->lanes.starts[panel] * factors;
        for (int i = 0; i < factors * nr; i++)
            found |= ptl_taylor_is_tiny(fabsf(y[i]));
        const float *d_out = work->lanes.values + work->lanes.starts[panel] * (work->cols + 1);
        for (int i = 0; i < work->cols * nr; i++)
            found |= ptl_taylor_is_large(fabsf(d_out[i]));
    }
    return found;
}

void ptl_cpu_taylor_assess_range(const ptl_cpu_taylor_work *work, const ptl_cpu_taylor_state *state,
                                 const float *denominators, const float *numerators,
                                 bool is_careful, ptl_cpu_taylor_doubts *doubts)
{
    const int count = work->lanes.tokens.count, width = work->shape->width;
    int large_queries = 0;
    for (int lane = 0; doubts->are_possible && lane < count; lane++)
        large_queries += ptl_taylor_is_large(doubts->squares[lane]);
    if (!doubts->are_possible || (!numerators && large_queries == 0))
        return;
    ptl_taylor_sizes sizes = ptl_cpu_taylor_measure(state, width, work->cols);
    sizes.is_backward = numerators != NULL;
    const float *after_ones = work->lanes.factors + work->shape->unit->tile.nr;
    const bool is_unusual =
        numerators && (ptl_taylor_is_unusual_state(sizes.key_squares, sizes.count, sizes.marks) ||
                       has_tiny_factor_or_large_d_out(work));
    for (int lane = 0; lane < count; lane++) {
        const bool is_suspect =
            is_unusual || ptl_taylor_is_large(doubts->squares[lane]) ||
            (numerators && ptl_taylor_is_huge_mean(numerators[lane], denominators[lane]));
        if (!is_suspect || !isfinite(denominators[lane]))
            continue;
        sizes.factors = span_of_lane(work, after_ones, lane, width);
        sizes.denominator = denominators[lane];
        if (numerators) {
            sizes.d_out = span_of_lane(work, work->lanes.values, lane, work->cols);
            sizes.mean = numerators[lane] / denominators[lane];
        }
        if (ptl_taylor_leaves_range(&sizes, is_careful) ||
            (!is_careful && ptl_taylor_queries_underflow(&sizes) &&
             !has_cover(work, after_ones, lane, denominators, &sizes)))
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
