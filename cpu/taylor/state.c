#include "cpu/taylor/state.h"

#include "cpu/taylor/features.h"
#include "src/core/taylor_marks.h"

enum {
    CHUNK = PTL_CPU_TAYLOR_CHUNK,
    STRIDE = PTL_CPU_TAYLOR_STRIDE,
    FEATURE_STEP = PTL_CPU_TAYLOR_FEATURE_STEP,
    FEATURE_STRIDE = FEATURE_STEP + PTL_CPU_LINE_FLOATS,
    MAX_PANELS = PTL_CPU_TAYLOR_MAX_PANELS,
    MAX_TILE_COLS = PTL_CPU_TAYLOR_MAX_TILE_COLS,
    SHORT_STEP = PTL_CPU_TAYLOR_SHORT_STEP,
};

/* The features get rows of the same stride as the factors'. */
static void make_features(const ptl_cpu_taylor_step *s, const float *factors, int tokens,
                          int64_t stride, float *to)
{
    for (const ptl_cpu_taylor_run *run = s->run; run < s->run + s->runs; run++) {
        s->shape->unit->pack_pairs(factors + run->factor * stride,
                                   factors + run->first_other * stride, run->count, tokens, to,
                                   stride);
        to += run->count * stride;
    }
}

/* ---- States in the work space ---- */

static float *lasts_in(const ptl_cpu_taylor_shape *shape, float *floats)
{
    return floats + shape->features * (int64_t)shape->tile_cols;
}

ptl_cpu_taylor_state ptl_cpu_taylor_state_in(const ptl_cpu_taylor_shape *shape, float *floats)
{
    float *lasts = lasts_in(shape, floats);
    int marks = 0;
    for (int i = 0; i < PTL_TAYLOR_MARKS; i++)
        marks |= (lasts[shape->features + 1 + i] != 0) << i;
    return (ptl_cpu_taylor_state){.values = ptl_cpu_view_of_floats(floats, shape->tile_cols),
                                  .lasts = ptl_cpu_view_of_floats(lasts, 1),
                                  .is_empty = lasts[shape->features] == 0,
                                  .marks = marks};
}

void ptl_cpu_taylor_load_state(const ptl_cpu_taylor_work *work, const ptl_cpu_taylor_state *from,
                               float *floats)
{
    const ptl_cpu_taylor_shape *shape = work->shape;
    float *lasts = lasts_in(shape, floats);
    ptl_cpu_taylor_fill(floats, shape->state_floats, 0);
    if (!from->lasts.data)
        return;
    if (work->cols > 0)
        shape->unit->pack(&from->values, shape->features, work->cols, floats, shape->tile_cols);
    shape->unit->pack(&from->lasts, shape->features, 1, lasts, 1);
    lasts[shape->features] = lasts[0];
}

void ptl_cpu_taylor_store_state(const ptl_cpu_taylor_work *work, float *floats,
                                const ptl_cpu_taylor_state *to, bool with_lasts)
{
    const ptl_cpu_taylor_shape *shape = work->shape;
    const ptl_cpu_scale plain = {1, 0};
    if (work->cols > 0)
        shape->unit->epilogue(floats, shape->tile_cols, shape->features, work->cols, plain,
                              &to->values);
    if (with_lasts)
        shape->unit->epilogue(lasts_in(shape, floats), 1, shape->features, 1, plain, &to->lasts);
}

/* ---- Adding ---- */

static void make_block_factors(const ptl_cpu_taylor_work *work, float scale, float *factors)
{
    const ptl_cpu_taylor_block *block = &work->block;
    const ptl_cpu_unit *unit = work->shape->unit;
    const int width = work->shape->width;
    const int count = block->tokens.count;
    const ptl_cpu_view x = ptl_cpu_view_of_floats(block->x, width);
    ptl_cpu_taylor_transpose(unit, &x, count, width, factors + STRIDE, STRIDE);
    if (scale != 1) {
        ptl_cpu_taylor_fill(factors, count, scale);
        unit->pack_pairs(factors, factors + STRIDE, width, count, factors + STRIDE, STRIDE);
    }
    for (int t = 0; t < count; t++)
        factors[t] = block->weights[t] != 0 ? 1.0F : 0.0F;
}

/* Returns the number of panels. */
static int pack_block_values(const ptl_cpu_taylor_work *work, ptl_cpu_range cols,
                             ptl_cpu_panel panels[MAX_PANELS])
{
    const ptl_cpu_taylor_block *block = &work->block;
    const ptl_cpu_unit *unit = work->shape->unit;
    const int nr = unit->tile.nr;
    const int depth = block->tokens.count;
    int count = 0;
    for (int col = 0; col < cols.count; col += nr) {
        float *values = work->spare_values + col * depth;
        if (cols.count - col < nr)
            ptl_cpu_taylor_fill(values, depth * nr, 0);
        panels[count++] = ptl_cpu_taylor_panel(values, col, (int)ptl_min(nr, cols.count - col));
    }
    const ptl_cpu_view from =
        ptl_cpu_view_of_floats(block->values + cols.first, block->value_stride);
    unit->pack_panels(&from, depth, cols.count, work->spare_values, depth * nr);
    return count;
}

static void add_columns(const ptl_cpu_taylor_work *work, ptl_cpu_range cols, float *floats)
{
    const ptl_cpu_taylor_shape *shape = work->shape;
    const ptl_cpu_unit *unit = shape->unit;
    ptl_cpu_panel panels[MAX_PANELS];
    const int count = pack_block_values(work, cols, panels);
    ptl_cpu_strip strip = {.values = work->features,
                           .stride = STRIDE,
                           .run_depth = work->block.tokens.count,
                           .acc_stride = shape->tile_cols,
                           .accumulate = true};
    ptl_cpu_taylor_step s;
    ptl_cpu_taylor_begin_steps(&s, shape);
    while (ptl_cpu_taylor_take_step(
        &s, ptl_cpu_strip_rows(shape->features - s.first - s.count, unit->tile.mr))) {
        strip.rows = s.count;
        strip.acc = floats + s.first * (int64_t)shape->tile_cols + cols.first;
        make_features(&s, work->spare_x, strip.run_depth, STRIDE, work->features);
        unit->multiply(&strip, panels, count);
        if (cols.first == 0)
            unit->taylor->add_row_dots(work->features, STRIDE, s.count, work->block.lasts,
                                       strip.run_depth, lasts_in(shape, floats) + s.first);
    }
}

void ptl_cpu_taylor_add_block(const ptl_cpu_taylor_work *work, float scale, float *floats)
{
    make_block_factors(work, scale, work->spare_x);
    for (int col = 0; col == 0 || col < work->cols; col += MAX_TILE_COLS)
        add_columns(work, ptl_cpu_range_within(col, work->cols, MAX_TILE_COLS), floats);
    lasts_in(work->shape, floats)[work->shape->features] += (float)work->block.present;
}

void ptl_cpu_taylor_add_marks(const ptl_cpu_taylor_shape *shape, int marks, float *floats)
{
    for (int i = 0; i < PTL_TAYLOR_MARKS; i++)
        lasts_in(shape, floats)[shape->features + 1 + i] += (float)(marks >> i & 1);
}

/* ---- Answering ---- */

static void transpose_step(ptl_cpu_taylor_work *work, const ptl_cpu_taylor_state *state,
                           const ptl_cpu_taylor_step *s, int rows)
{
    if (state->name != 0 && state->name == work->transposed_name)
        return;
    work->transposed_name = s->count == work->shape->features ? state->name : 0;
    float *to = work->transposed;
    const ptl_cpu_view values = ptl_cpu_view_from(&state->values, s->first, 0);
    ptl_cpu_taylor_transpose(work->shape->unit, &values, s->count, work->cols, to, FEATURE_STRIDE);
    for (int i = 0; state->lasts.data && i < s->count; i++)
        to[(int64_t)work->cols * FEATURE_STRIDE + i] = ptl_cpu_taylor_last(state, s->first + i);
    ptl_cpu_taylor_halve_squares(s, to, 1, rows, FEATURE_STRIDE);
}

/* The lanes' panels in `values`, which has `depth` rows for each. */
static void list_panels(const ptl_cpu_taylor_work *work, const float *values, int64_t depth,
                        ptl_cpu_panel panels[MAX_PANELS])
{
    for (int i = 0; i < work->lanes.panels; i++) {
        const int lane = work->lanes.starts[i];
        panels[i] = ptl_cpu_taylor_panel(values + lane * depth, lane, work->shape->unit->tile.nr);
    }
}

void ptl_cpu_taylor_answer(ptl_cpu_taylor_work *work, const ptl_cpu_taylor_state *state)
{
    const ptl_cpu_taylor_lanes *lanes = &work->lanes;
    const ptl_cpu_taylor_shape *shape = work->shape;
    const int nr = shape->unit->tile.nr;
    if (state->is_empty) {
        ptl_cpu_taylor_clear_results(work, work->sums, work->cols + 1);
        return;
    }
    ptl_cpu_panel panels[MAX_PANELS];
    list_panels(work, work->features, FEATURE_STEP, panels);
    const int rows = work->cols + (state->lasts.data != NULL);
    ptl_cpu_taylor_step s;
    ptl_cpu_taylor_begin_steps(&s, shape);
    while (ptl_cpu_taylor_take_step(&s, FEATURE_STEP)) {
        transpose_step(work, state, &s, rows);
        for (int i = 0; i < lanes->panels; i++)
            make_features(&s, lanes->factors + lanes->starts[i] * (shape->width + 1), nr, nr,
                          work->features + lanes->starts[i] * FEATURE_STEP);
        const ptl_cpu_strip strip = {.values = work->transposed,
                                     .stride = FEATURE_STRIDE,
                                     .run_depth = s.count,
                                     .acc = work->sums,
                                     .acc_stride = STRIDE,
                                     .accumulate = s.first > 0};
        ptl_cpu_taylor_multiply(shape->unit, strip, rows, panels, lanes->panels);
    }
}

/* ---- Differentiating ---- */

static void add_step_gradients(const ptl_cpu_taylor_work *work, const ptl_cpu_taylor_step *s)
{
    const ptl_cpu_taylor_lanes *lanes = &work->lanes;
    for (int i = 0; i < lanes->panels; i++) {
        const int lane = lanes->starts[i];
        const float *d_features = work->features + lane;
        for (const ptl_cpu_taylor_run *run = s->run; run < s->run + s->runs; run++) {
            work->shape->unit->taylor->add_factor_gradients(
                *run, lanes->factors + lane * (work->shape->width + 1), d_features,
                work->d_by_values + lane, STRIDE);
            d_features += run->count * STRIDE;
        }
    }
}

void ptl_cpu_taylor_differentiate_values(const ptl_cpu_taylor_work *work,
                                         const ptl_cpu_taylor_state *state, float *first_products)
{
    const ptl_cpu_taylor_shape *shape = work->shape;
    ptl_cpu_panel panels[MAX_PANELS];
    list_panels(work, work->lanes.values, work->cols + 1, panels);
    const ptl_cpu_strip strip = {.values = work->spare_values,
                                 .stride = work->block.value_stride,
                                 .run_depth = work->cols,
                                 .acc = work->features,
                                 .acc_stride = STRIDE};
    ptl_cpu_taylor_step s;
    ptl_cpu_taylor_begin_steps(&s, shape);
    while (ptl_cpu_taylor_take_step(&s, SHORT_STEP)) {
        const ptl_cpu_view rows = ptl_cpu_view_from(&state->values, s.first, 0);
        if (work->cols > 0)
            shape->unit->pack(&rows, s.count, work->cols, work->spare_values, strip.stride);
        ptl_cpu_taylor_halve_squares(&s, work->spare_values, strip.stride, work->cols, 1);
        ptl_cpu_taylor_multiply(shape->unit, strip, s.count, panels, work->lanes.panels);
        if (s.first == 0 && first_products)
            memcpy(first_products, work->features, (size_t)work->lanes.padded * sizeof(float));
        add_step_gradients(work, &s);
    }
}

/* The last column's answer is half a quadratic form of the factors. */
void ptl_cpu_taylor_differentiate_lasts(const ptl_cpu_taylor_work *work,
                                        const ptl_cpu_taylor_state *state, float *results)
{
    const int factors = work->shape->width + 1;
    float *square = work->square;
    for (int j = 0, feature = 0; j < factors; j++) {
        for (int i = 0; i <= j; i++)
            square[i * factors + j] = square[j * factors + i] =
                ptl_cpu_taylor_last(state, feature++);
    }
    square[0] *= 2;
    ptl_cpu_panel panels[MAX_PANELS];
    list_panels(work, work->lanes.factors, factors, panels);
    ptl_cpu_strip strip = {.values = square,
                           .stride = factors,
                           .run_depth = factors,
                           .acc_stride = STRIDE,
                           .accumulate = true};
    strip.acc = results;
    ptl_cpu_taylor_multiply(work->shape->unit, strip, factors, panels, work->lanes.panels);
}
