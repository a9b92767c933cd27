#include "cpu/taylor/chunk.h"

#include <math.h>

enum {
    CHUNK = PTL_CPU_TAYLOR_CHUNK,
    /* Rows of tokens lie an odd number of cache lines apart, to use all of the cache's sets. */
    TOKEN_STRIDE = CHUNK + PTL_CPU_LINE_FLOATS,
    FEATURE_STEP = 160,
    MAX_PANELS = CHUNK / PTL_CPU_SMALLEST_BLOCK,
};

static const int one_run[] = {0};

/* The scratch memory. Each part has rows of TOKEN_STRIDE. */
typedef struct parts {
    float *factors; /* a row of ones, and the chunk of q or k transposed */
    float *work;    /* features, or the weights within a chunk */
    float *values;  /* v, as panels or transposed */
    float *acc;
    float *keys; /* row-major */
} parts;

static int64_t whole_lines(int64_t floats)
{
    return ptl_ceil_div(floats, PTL_CPU_LINE_FLOATS) * PTL_CPU_LINE_FLOATS;
}

static int64_t value_rows(const ptl_cpu_taylor_shape *shape)
{
    return shape->tile_cols + shape->unit->tile.nr;
}

static parts parts_of(const ptl_cpu_taylor_tile *tile)
{
    const ptl_cpu_taylor_shape *shape = tile->shape;
    parts p = {.factors = tile->scratch};
    p.work = p.factors + (shape->problem->width + 1) * TOKEN_STRIDE;
    p.values = p.work + FEATURE_STEP * TOKEN_STRIDE;
    p.acc = p.values + value_rows(shape) * TOKEN_STRIDE;
    p.keys = p.acc + (shape->tile_cols + 1) * TOKEN_STRIDE;
    return p;
}

ptl_cpu_taylor_shape ptl_cpu_taylor_shape_of(const ptl_taylor *problem, const ptl_cpu_unit *unit,
                                             int tile_cols)
{
    ptl_cpu_taylor_shape shape = {.problem = problem,
                                  .unit = unit,
                                  .features = ptl_taylor_features(problem->width),
                                  .tile_cols = tile_cols};
    shape.feature_stride = whole_lines(shape.features) | PTL_CPU_LINE_FLOATS;
    shape.state_floats = shape.features * (int64_t)tile_cols + shape.feature_stride;
    shape.transposed_floats = (tile_cols + 1) * shape.feature_stride;
    shape.scratch_floats =
        (2 * problem->width + 1 + FEATURE_STEP + value_rows(&shape) + tile_cols + 1) * TOKEN_STRIDE;
    return shape;
}

static void fill(float *to, int count, float value)
{
    for (int i = 0; i < count; i++)
        to[i] = value;
}

static void pack_transposed(const ptl_cpu_unit *unit, const ptl_cpu_view *from, int64_t first_token,
                            int tokens, int cols, float *to, int64_t to_stride)
{
    if (cols == 0)
        return;
    const ptl_cpu_view transposed = {ptl_cpu_element(from, first_token, 0), from->dtype,
                                     from->col_stride, from->row_stride};
    unit->pack(&transposed, cols, tokens, to, to_stride);
}

/* Makes `count` features from number `first` on, in rows of the same stride as the factors'. */
static void make_features(const ptl_cpu_unit *unit, const float *factors, int first, int count,
                          int tokens, int64_t stride, float *to)
{
    int j = (int)((sqrtf((float)(8 * first + 1)) - 1) / 2);
    for (int i = first - j * (j + 1) / 2; count > 0; i = 0, j++) {
        const int run = (int)ptl_min(j + 1 - i, count);
        unit->pack_pairs(factors + j * stride, factors + i * stride, run, tokens, to, stride);
        to += run * stride;
        count -= run;
    }
}

/* Multiplies `rows` rows, which start as `strip` says. */
static void multiply_rows(const ptl_cpu_unit *unit, ptl_cpu_strip strip, int rows,
                          const ptl_cpu_panel *panels, int count)
{
    for (int left = rows; left > 0; left -= strip.rows) {
        strip.values += strip.rows * strip.stride;
        strip.acc += strip.rows * strip.acc_stride;
        strip.rows = ptl_cpu_strip_rows(left, unit->tile.mr);
        unit->multiply(&strip, panels, count);
    }
}

/* Panels of `depth` rows that cover `cols` columns. Returns their number. */
static int lay_out_panels(const ptl_cpu_unit *unit, const float *values, int depth, int cols,
                          ptl_cpu_panel panels[MAX_PANELS])
{
    const int nr = unit->tile.nr;
    int count = 0;
    for (int col = 0; col < cols; col += nr)
        panels[count++] = (ptl_cpu_panel){values + (int64_t)col * depth, one_run, 1, col,
                                          (int)ptl_min(nr, cols - col)};
    return count;
}

static void pack_values(const ptl_cpu_taylor_tile *tile, ptl_cpu_range keys, float *to)
{
    const ptl_cpu_unit *unit = tile->shape->unit;
    const int nr = unit->tile.nr;
    for (int col = 0; col < tile->cols; col += nr, to += CHUNK * nr) {
        const ptl_cpu_view from = ptl_cpu_view_from(&tile->v, keys.first, col);
        if (tile->cols - col < nr)
            fill(to, CHUNK * nr, 0);
        unit->pack(&from, keys.count, (int)ptl_min(nr, tile->cols - col), to, nr);
    }
}

void ptl_cpu_taylor_add_keys(const ptl_cpu_taylor_tile *tile, ptl_cpu_range keys, float *state)
{
    const ptl_cpu_taylor_shape *shape = tile->shape;
    const ptl_cpu_unit *unit = shape->unit;
    const parts p = parts_of(tile);
    fill(p.factors, CHUNK, 1);
    pack_transposed(unit, &tile->k, keys.first, keys.count, shape->problem->width,
                    p.factors + TOKEN_STRIDE, TOKEN_STRIDE);
    pack_values(tile, keys, p.values);
    ptl_cpu_panel panels[MAX_PANELS];
    const int count = lay_out_panels(unit, p.values, CHUNK, tile->cols, panels);

    float *denominators = state + shape->features * (int64_t)shape->tile_cols;
    ptl_cpu_strip strip = {.values = p.work,
                           .stride = TOKEN_STRIDE,
                           .run_depth = keys.count,
                           .acc_stride = shape->tile_cols,
                           .accumulate = true};
    for (int first = 0; first < shape->features; first += strip.rows) {
        strip.rows = ptl_cpu_strip_rows(shape->features - first, unit->tile.mr);
        strip.acc = state + first * (int64_t)shape->tile_cols;
        make_features(unit, p.factors, first, strip.rows, keys.count, TOKEN_STRIDE, p.work);
        unit->multiply(&strip, panels, count);
        unit->rows->add_row_sums(p.work, TOKEN_STRIDE, strip.rows, keys.count,
                                 denominators + first);
    }
}

void ptl_cpu_taylor_transpose(const ptl_cpu_taylor_tile *tile, const float *state,
                              float *transposed)
{
    const ptl_cpu_taylor_shape *shape = tile->shape;
    const int64_t stride = shape->feature_stride;
    const ptl_cpu_view rows = ptl_cpu_view_of_floats((float *)state, shape->tile_cols);
    pack_transposed(shape->unit, &rows, 0, shape->features, tile->cols, transposed, stride);
    memcpy(transposed + tile->cols * stride, state + shape->features * (int64_t)shape->tile_cols,
           (size_t)shape->features * sizeof(float));
    for (int row = 0; row <= tile->cols; row++) {
        for (int j = 1; j <= shape->problem->width; j++)
            transposed[row * stride + j * (j + 3) / 2] /= 2;
    }
}

/* A panel's factors: a row of ones, and its queries transposed and scaled. */
static float *factors_of(const ptl_cpu_taylor_tile *tile, const parts *p,
                         const ptl_cpu_panel *panel)
{
    return p->factors + (int64_t)panel->col * (tile->shape->problem->width + 1);
}

static void pack_queries(const ptl_cpu_taylor_tile *tile, int64_t first_query, int count,
                         float *factors)
{
    const ptl_taylor *problem = tile->shape->problem;
    const ptl_cpu_unit *unit = tile->shape->unit;
    const int nr = unit->tile.nr;
    float *queries = factors + nr;
    if (count < nr)
        fill(queries, problem->width * nr, 0);
    pack_transposed(unit, &tile->q, first_query, count, problem->width, queries, nr);
    fill(factors, nr, problem->scale);
    unit->pack_pairs(factors, queries, problem->width, nr, queries, nr);
    fill(factors, nr, 1);
}

/* The chunk's own keys, whose weights are cheaper to form than their features. */
static void add_own_keys(const ptl_cpu_taylor_tile *tile, const parts *p, ptl_cpu_range tokens,
                         const ptl_cpu_panel *panels, int count)
{
    const ptl_cpu_unit *unit = tile->shape->unit;
    const int width = tile->shape->problem->width;
    const int nr = unit->tile.nr;
    const ptl_cpu_view keys = ptl_cpu_view_from(&tile->k, tokens.first, 0);
    if (width > 0)
        unit->pack(&keys, tokens.count, width, p->keys, width);
    pack_transposed(unit, &tile->v, tokens.first, tokens.count, tile->cols, p->values,
                    TOKEN_STRIDE);
    fill(p->values + tile->cols * TOKEN_STRIDE, CHUNK, 1);

    for (const ptl_cpu_panel *panel = panels; panel < panels + count; panel++) {
        const int seen = panel->col + panel->cols;
        const ptl_cpu_panel queries = {factors_of(tile, p, panel) + nr, one_run, 1, 0, nr};
        const ptl_cpu_strip scores = {.values = p->keys,
                                      .stride = width,
                                      .run_depth = width,
                                      .acc = p->work,
                                      .acc_stride = nr};
        multiply_rows(unit, scores, seen, &queries, 1);
        unit->rows->expand_taylor(p->work, seen * nr);
        for (int later = 1; later < panel->cols; later++)
            fill(p->work + (panel->col + later) * nr, later, 0);

        const ptl_cpu_panel weights = {p->work, one_run, 1, panel->col, panel->cols};
        const ptl_cpu_strip values = {.values = p->values,
                                      .stride = TOKEN_STRIDE,
                                      .run_depth = seen,
                                      .acc = p->acc,
                                      .acc_stride = TOKEN_STRIDE,
                                      .accumulate = true};
        multiply_rows(unit, values, tile->cols + 1, &weights, 1);
    }
}

static void store_quotients(const ptl_cpu_taylor_tile *tile, ptl_cpu_range queries, float *acc)
{
    const ptl_cpu_unit *unit = tile->shape->unit;
    float *denominators = acc + tile->cols * TOKEN_STRIDE;
    for (int i = 0; i < queries.count; i++)
        denominators[i] = 1 / denominators[i];
    unit->pack_pairs(denominators, acc, tile->cols, queries.count, acc, TOKEN_STRIDE);
    const ptl_cpu_view *out = &tile->out;
    const ptl_cpu_view transposed = {ptl_cpu_element(out, queries.first, 0), out->dtype,
                                     out->col_stride, out->row_stride};
    unit->epilogue(acc, TOKEN_STRIDE, tile->cols, queries.count, (ptl_cpu_scale){1, 0},
                   &transposed);
}

void ptl_cpu_taylor_answer(const ptl_cpu_taylor_tile *tile, ptl_cpu_range queries,
                           const float *transposed)
{
    const ptl_cpu_taylor_shape *shape = tile->shape;
    const ptl_cpu_unit *unit = shape->unit;
    const int nr = unit->tile.nr;
    const parts p = parts_of(tile);
    ptl_cpu_panel panels[MAX_PANELS];
    const int count = lay_out_panels(unit, p.work, FEATURE_STEP, queries.count, panels);
    for (int i = 0; i < count; i++)
        pack_queries(tile, queries.first + panels[i].col, panels[i].cols,
                     factors_of(tile, &p, &panels[i]));

    for (int first = 0; first < shape->features; first += FEATURE_STEP) {
        const ptl_cpu_strip strip = {.values = transposed + first,
                                     .stride = shape->feature_stride,
                                     .run_depth =
                                         (int)ptl_min(FEATURE_STEP, shape->features - first),
                                     .acc = p.acc,
                                     .acc_stride = TOKEN_STRIDE,
                                     .accumulate = first > 0};
        for (int i = 0; i < count; i++)
            make_features(unit, factors_of(tile, &p, &panels[i]), first, strip.run_depth, nr, nr,
                          p.work + (int64_t)panels[i].col * FEATURE_STEP);
        multiply_rows(unit, strip, tile->cols + 1, panels, count);
    }
    if (shape->problem->is_causal)
        add_own_keys(tile, &p, queries, panels, count);
    store_quotients(tile, queries, p.acc);
}
