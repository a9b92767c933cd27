#include "cpu/taylor/direct.h"

#include <math.h>

enum { CHUNK = PTL_CPU_TAYLOR_CHUNK, STRIDE = PTL_CPU_TAYLOR_STRIDE };

/* Which of the block's tokens a lane sees. The value is the sign of the ranks. */
typedef enum sight { SEES_LATER = -1, SEES_ALL, SEES_EARLIER } sight;

typedef struct meeting {
    const ptl_cpu_taylor_work *work;
    sight sight;
    float scale;
    float ranks[CHUNK], lane_ranks[CHUNK];
    /* The panel in hand, and the first token that it may see. */
    int lane, first;
    ptl_cpu_taylor_scores scores;
} meeting;

static void begin_meeting(meeting *m, const ptl_cpu_taylor_work *work, float scale, sight sees)
{
    m->work = work;
    m->sight = sees;
    m->scale = scale;
    for (int t = 0; t < work->block.tokens.count; t++)
        m->ranks[t] = work->block.weights[t] == 0 ? INFINITY : (float)(sees * t);
    for (int lane = 0; lane < work->lanes.padded; lane++)
        m->lane_ranks[lane] = (float)(sees * lane);
}

/* A weight of 0 would not keep a NaN or Inf from the lanes that can't see it. So it becomes 0,
 * and the lanes that do see it start from NaN. */
static void divert_non_finite(const meeting *m, float *row, float *results)
{
    const int count = m->work->block.tokens.count;
    int first = count;
    int last = 0;
    for (int t = 0; t < count; t++) {
        if (!isfinite(row[t])) {
            row[t] = 0;
            first = (int)ptl_min(first, t);
            last = t;
        }
    }
    if (m->sight == SEES_EARLIER)
        ptl_cpu_taylor_fill(results + first, count - first, NAN);
    else
        ptl_cpu_taylor_fill(results, last + 1, NAN);
}

/* Makes `cols` columns of the block ready to be weighed into `results`. */
static void transpose_block(const meeting *m, float *rows, int64_t stride, int cols, float *to,
                            float *results)
{
    static const float zeros[CHUNK];
    const ptl_cpu_unit *unit = m->work->shape->unit;
    const int count = m->work->block.tokens.count;
    const ptl_cpu_view view = ptl_cpu_view_of_floats(rows, stride);
    ptl_cpu_taylor_transpose(unit, &view, count, cols, to, STRIDE);
    for (int64_t first = 0; m->sight != SEES_ALL && first < cols; first += CHUNK) {
        const int height = (int)ptl_min(CHUNK, cols - first);
        float probes[CHUNK];
        ptl_cpu_taylor_fill(probes, height, 0);
        unit->taylor->add_row_dots(to + first * STRIDE, STRIDE, height, zeros, count, probes);
        for (int r = 0; r < height; r++) {
            if (isnan(probes[r]))
                divert_non_finite(m, to + (first + r) * STRIDE, results + (first + r) * STRIDE);
        }
    }
}

static void dot_with_panel(const meeting *m, const float *rows, int64_t stride, int depth,
                           const float *lanes, float *dots)
{
    const ptl_cpu_unit *unit = m->work->shape->unit;
    const ptl_cpu_panel panel = ptl_cpu_taylor_panel(lanes, 0, unit->tile.nr);
    ptl_cpu_strip strip = {.values = rows + m->first * stride,
                           .stride = stride,
                           .run_depth = depth,
                           .acc_stride = unit->tile.nr};
    strip.acc = dots;
    ptl_cpu_taylor_multiply(unit, strip, m->scores.rows, &panel, 1);
}

/* Takes up a panel, and scores the tokens that it may see. */
static void score_panel(meeting *m, int panel)
{
    const ptl_cpu_taylor_work *work = m->work;
    const int width = work->shape->width;
    const int nr = work->shape->unit->tile.nr;
    const int count = work->block.tokens.count;
    m->lane = work->lanes.starts[panel];
    m->first = m->sight == SEES_LATER ? m->lane : 0;
    const int end = m->sight == SEES_EARLIER ? (int)ptl_min(m->lane + nr, count) : count;
    m->scores = (ptl_cpu_taylor_scores){.scores = work->features,
                                        .products = work->features + CHUNK * nr,
                                        .rows = end - m->first,
                                        .row_weights = work->block.weights + m->first,
                                        .ranks = m->ranks + m->first,
                                        .lane_ranks = m->lane_ranks + m->lane,
                                        .scale = m->scale};
    dot_with_panel(m, work->block.x, width, width, work->lanes.x + m->lane * width,
                   m->scores.scores);
}

static void multiply_values(const meeting *m, int depth)
{
    const ptl_cpu_taylor_work *work = m->work;
    dot_with_panel(m, work->block.values, work->block.value_stride, depth,
                   work->lanes.values + (int64_t)m->lane * (work->cols + 1), m->scores.products);
}

static void add_weighted(const meeting *m, const float *transposed, int rows, const float *weights,
                         float *results)
{
    const ptl_cpu_unit *unit = m->work->shape->unit;
    const ptl_cpu_panel panel = ptl_cpu_taylor_panel(weights, m->lane, unit->tile.nr);
    ptl_cpu_strip strip = {.values = transposed + m->first,
                           .stride = STRIDE,
                           .run_depth = m->scores.rows,
                           .acc_stride = STRIDE,
                           .accumulate = true};
    strip.acc = results;
    ptl_cpu_taylor_multiply(unit, strip, rows, &panel, 1);
}

void ptl_cpu_taylor_weigh_keys(const ptl_cpu_taylor_work *work, float scale, bool is_diagonal)
{
    const ptl_cpu_taylor_block *block = &work->block;
    meeting m;
    begin_meeting(&m, work, scale, is_diagonal ? SEES_EARLIER : SEES_ALL);
    transpose_block(&m, block->values, block->value_stride, work->cols, work->spare_values,
                    work->sums);
    memcpy(work->spare_values + work->cols * STRIDE, block->lasts,
           (size_t)block->tokens.count * sizeof(float));
    for (int panel = 0; panel < work->lanes.panels; panel++) {
        score_panel(&m, panel);
        work->shape->unit->taylor->weigh(&m.scores);
        add_weighted(&m, work->spare_values, work->cols + 1, m.scores.scores, work->sums);
    }
}

void ptl_cpu_taylor_differentiate_queries(const ptl_cpu_taylor_work *work, float scale,
                                          bool is_diagonal, float *weights, float *products)
{
    const int width = work->shape->width;
    meeting m;
    begin_meeting(&m, work, scale, is_diagonal ? SEES_EARLIER : SEES_ALL);
    transpose_block(&m, work->block.x, width, width, work->spare_x, work->d_by_values + STRIDE);
    for (int panel = 0; panel < work->lanes.panels; panel++) {
        score_panel(&m, panel);
        multiply_values(&m, work->cols);
        work->shape->unit->taylor->weigh_for_queries(&m.scores, weights + m.lane,
                                                     products + m.lane);
        add_weighted(&m, work->spare_x, width, m.scores.products, work->d_by_values + STRIDE);
        add_weighted(&m, work->spare_x, width, m.scores.scores, work->d_by_lasts + STRIDE);
    }
}

void ptl_cpu_taylor_differentiate_keys(const ptl_cpu_taylor_work *work, float scale,
                                       bool is_diagonal)
{
    const ptl_cpu_taylor_block *block = &work->block;
    const int width = work->shape->width;
    meeting m;
    begin_meeting(&m, work, scale, is_diagonal ? SEES_LATER : SEES_ALL);
    transpose_block(&m, block->x, width, width, work->spare_x, work->d_by_lasts + STRIDE);
    transpose_block(&m, block->values, block->value_stride, work->cols, work->spare_values,
                    work->sums);
    for (int panel = 0; panel < work->lanes.panels; panel++) {
        score_panel(&m, panel);
        multiply_values(&m, work->cols + 1);
        work->shape->unit->taylor->weigh_for_keys(&m.scores);
        add_weighted(&m, work->spare_values, work->cols, m.scores.scores, work->sums);
        add_weighted(&m, work->spare_x, width, m.scores.products, work->d_by_lasts + STRIDE);
    }
}
