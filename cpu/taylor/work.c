#include "cpu/taylor/work.h"

#include "src/core/taylor_marks.h"

enum {
    CHUNK = PTL_CPU_TAYLOR_CHUNK,
    STRIDE = PTL_CPU_TAYLOR_STRIDE,
    FEATURE_STEP = PTL_CPU_TAYLOR_FEATURE_STEP,
    LINE = PTL_CPU_LINE_FLOATS,
};

static int64_t whole_lines(int64_t floats)
{
    return ptl_ceil_div(floats, LINE) * LINE;
}

/* Returns the floats that the parts take, and places them unless `scratch` is NULL. */
static int64_t lay_out(ptl_cpu_taylor_work *work, const ptl_cpu_taylor_shape *shape, float *scratch)
{
    const int64_t factors = shape->width + 1;
    const int64_t values = shape->tile_cols + 1;
    const int64_t if_backward = shape->kind != PTL_CPU_TAYLOR_FORWARD;
    work->block.value_stride = shape->tile_cols + LINE;
    const struct {
        float **part;
        int64_t floats;
    } parts[] = {
        {&work->block.x, CHUNK * (int64_t)shape->width},
        {&work->block.values, CHUNK * work->block.value_stride},
        {&work->lanes.x, CHUNK * (int64_t)shape->width},
        {&work->lanes.factors, CHUNK * factors},
        {&work->lanes.values, if_backward * CHUNK * values},
        {&work->sums, values * STRIDE},
        {&work->d_by_values, if_backward * factors * STRIDE},
        {&work->d_by_lasts, if_backward * factors * STRIDE},
        {&work->transposed, values * (FEATURE_STEP + LINE)},
        {&work->features, FEATURE_STEP * STRIDE},
        {&work->spare_x, factors * STRIDE},
        {&work->spare_values, (values + shape->unit->tile.nr) * STRIDE},
        {&work->square, if_backward * factors * factors},
    };
    int64_t used = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        *parts[i].part = scratch ? scratch + used : NULL;
        used += whole_lines(parts[i].floats);
    }
    return used;
}

ptl_cpu_taylor_shape ptl_cpu_taylor_shape_of(const ptl_cpu_unit *unit, ptl_cpu_taylor_kind kind,
                                             int width, int cols)
{
    ptl_cpu_taylor_shape shape = {.unit = unit,
                                  .kind = kind,
                                  .width = width,
                                  .features = kind == PTL_CPU_K_CROSS_BACKWARD
                                                  ? width * (width - 1) / 2
                                                  : ptl_taylor_features(width),
                                  .tile_cols = (int)whole_lines(ptl_max(cols, 1))};
    shape.state_floats = shape.features * (int64_t)shape.tile_cols +
                         whole_lines(shape.features + 1 + PTL_TAYLOR_MARKS);
    ptl_cpu_taylor_work work;
    shape.scratch_floats = lay_out(&work, &shape, NULL);
    return shape;
}

void ptl_cpu_taylor_begin_work(ptl_cpu_taylor_work *work, const ptl_cpu_taylor_shape *shape,
                               float *scratch)
{
    work->shape = shape;
    work->block.key_tile = -1;
    work->lanes.scale = 1;
    work->transposed_name = 0;
    lay_out(work, shape, scratch);
}

void ptl_cpu_taylor_transpose(const ptl_cpu_unit *unit, const ptl_cpu_view *from, int rows,
                              int cols, float *to, int64_t to_stride)
{
    const ptl_cpu_view transposed = {from->data, from->dtype, from->col_stride, from->row_stride};
    if (cols > 0)
        unit->pack(&transposed, cols, rows, to, to_stride);
}

void ptl_cpu_taylor_multiply(const ptl_cpu_unit *unit, ptl_cpu_strip strip, int rows,
                             const ptl_cpu_panel *panels, int count)
{
    for (int left = rows; left > 0; left -= strip.rows) {
        strip.values += strip.rows * strip.stride;
        strip.acc += strip.rows * strip.acc_stride;
        strip.rows = ptl_cpu_strip_rows(left, unit->tile.mr);
        unit->multiply(&strip, panels, count);
    }
}

/* ---- Blocks ---- */

static void pack_rows(const ptl_cpu_unit *unit, const ptl_cpu_view *from, ptl_cpu_range tokens,
                      int cols, float *to, int64_t to_stride)
{
    const ptl_cpu_view rows = ptl_cpu_view_from(from, tokens.first, 0);
    if (cols > 0)
        unit->pack(&rows, tokens.count, cols, to, to_stride);
}

bool ptl_cpu_taylor_load_block(ptl_cpu_taylor_work *work, const ptl_cpu_view *x,
                               const ptl_cpu_view *values)
{
    const ptl_cpu_unit *unit = work->shape->unit;
    const int width = work->shape->width;
    const int cols = work->cols;
    ptl_cpu_taylor_block *block = &work->block;
    const int count = block->tokens.count;
    int present = 0;
    for (int t = 0; t < count; t++)
        present += block->weights[t] != 0;
    block->present = present;
    block->key_tile = -1;
    if (present == 0)
        return false;
    pack_rows(unit, x, block->tokens, width, block->x, width);
    pack_rows(unit, values, block->tokens, cols, block->values, block->value_stride);
    for (int t = 0; t < count; t++) {
        float *row = block->values + t * block->value_stride;
        if (block->weights[t] == 0) {
            ptl_cpu_taylor_fill(block->x + t * width, width, 0);
            ptl_cpu_taylor_fill(row, cols, 0);
            block->lasts[t] = 0;
        }
        row[cols] = block->lasts[t];
    }
    return true;
}

/* ---- Lanes ---- */

/* Each panel takes `depth` rows, of which the tokens fill `cols`. Spare lanes get zeros. */
static void pack_lanes(const ptl_cpu_taylor_work *work, const ptl_cpu_view *from, int cols,
                       int depth, float *to)
{
    const ptl_cpu_unit *unit = work->shape->unit;
    const ptl_cpu_range tokens = work->lanes.tokens;
    const int nr = unit->tile.nr;
    for (int lane = 0; lane < tokens.count; lane += nr, to += (int64_t)depth * nr) {
        const ptl_cpu_view rows = ptl_cpu_view_from(from, tokens.first + lane, 0);
        const int count = (int)ptl_min(nr, tokens.count - lane);
        if (count < nr)
            ptl_cpu_taylor_fill(to, (int64_t)cols * nr, 0);
        ptl_cpu_taylor_transpose(unit, &rows, count, cols, to, nr);
        ptl_cpu_taylor_fill(to + (int64_t)cols * nr, (depth - cols) * nr, 1);
    }
}

void ptl_cpu_taylor_load_lanes(ptl_cpu_taylor_work *work, const ptl_cpu_view *x,
                               ptl_cpu_range tokens)
{
    ptl_cpu_taylor_lanes *lanes = &work->lanes;
    lanes->tokens = tokens;
    lanes->panels = 0;
    for (lanes->padded = 0; lanes->padded < tokens.count;
         lanes->padded += work->shape->unit->tile.nr)
        lanes->starts[lanes->panels++] = lanes->padded;
    pack_lanes(work, x, work->shape->width, work->shape->width, lanes->x);
}

void ptl_cpu_taylor_load_lane_values(ptl_cpu_taylor_work *work, const ptl_cpu_view *values)
{
    pack_lanes(work, values, work->cols, work->cols + 1, work->lanes.values);
}

void ptl_cpu_taylor_make_factors(ptl_cpu_taylor_work *work, float scale)
{
    ptl_cpu_taylor_lanes *lanes = &work->lanes;
    const ptl_cpu_unit *unit = work->shape->unit;
    const int width = work->shape->width;
    const int nr = unit->tile.nr;
    lanes->scale = scale;
    for (int i = 0; i < lanes->panels; i++) {
        float *factors = lanes->factors + lanes->starts[i] * (width + 1);
        ptl_cpu_taylor_fill(factors, nr, scale);
        unit->pack_pairs(factors, lanes->x + lanes->starts[i] * width, width, nr, factors + nr, nr);
        ptl_cpu_taylor_fill(factors, nr, 1);
    }
}

void ptl_cpu_taylor_keep_lanes(ptl_cpu_taylor_work *work, const bool *is_chosen)
{
    ptl_cpu_taylor_lanes *lanes = &work->lanes;
    const int nr = work->shape->unit->tile.nr;
    lanes->panels = 0;
    for (int start = 0; start < lanes->tokens.count; start += nr) {
        if (memchr(is_chosen + start, true, (size_t)ptl_min(nr, lanes->tokens.count - start)))
            lanes->starts[lanes->panels++] = start;
    }
}

void ptl_cpu_taylor_clear_results(const ptl_cpu_taylor_work *work, float *results, int rows)
{
    for (int r = 0; r < rows; r++)
        ptl_cpu_taylor_fill(results + (int64_t)r * STRIDE, work->lanes.padded, 0);
}

void ptl_cpu_taylor_store_results(const ptl_cpu_taylor_work *work, const float *results, int rows,
                                  float scale, const bool *is_chosen, const ptl_cpu_view *to)
{
    const ptl_cpu_range tokens = work->lanes.tokens;
    for (int first = 0, end = 0; rows > 0 && first < tokens.count; first = end + 1) {
        end = is_chosen ? first : tokens.count;
        while (end < tokens.count && is_chosen[end])
            end++;
        if (end == first)
            continue;
        const ptl_cpu_view transposed = {ptl_cpu_element(to, tokens.first + first, 0), to->dtype,
                                         to->col_stride, to->row_stride};
        work->shape->unit->epilogue(results + first, STRIDE, rows, end - first,
                                    (ptl_cpu_scale){scale, 0}, &transposed);
    }
}
