/* rms_norm and layer_norm. A row is summed in f64, where no f32's square overflows or underflows,
 * and then normalised in f32 while it is still in the cache. */
#include "cpu/operations.h"
#include "cpu/rows.h"
#include "src/core/report.h"

#include <float.h>
#include <math.h>

/* Of the columns so far. `squares` is the sum of their squared distances from `mean`. */
typedef struct moments {
    double mean, squares;
} moments;

/* Distances from one of the values are as small as their spread, however large their mean is. */
static void add_columns(bool is_centred, ptl_cpu_row_sums sums, ptl_cpu_range cols, moments *row)
{
    if (!is_centred) {
        row->squares += sums.squares;
        return;
    }
    const double distance = sums.distances / cols.count;
    const double step = sums.pivot - row->mean + distance;
    const double share = cols.first ? cols.count / (double)ptl_cpu_range_end(cols) : 1;
    row->squares +=
        sums.squares - sums.distances * distance + step * step * share * (double)cols.first;
    row->mean += step * share;
}

/* The power of two that brings a magnitude near 1, as far as a normal f32 can. */
static float scale_for(double magnitude)
{
    if (!isfinite(magnitude))
        return 1;
    const uint32_t exponent = ptl_cpu_bits_of((float)magnitude) >> 23;
    return ptl_cpu_float_of((uint32_t)ptl_max(254 - (int64_t)exponent, 1) << 23);
}

static ptl_cpu_norm_terms terms_of(const ptl_norm *norm, moments row)
{
    const double deviation = sqrt(row.squares / (double)norm->rows.cols + norm->eps);
    const float scale = scale_for(deviation + fabs(row.mean));
    const float centre = (float)(row.mean * scale);
    const double factor = 1 / (deviation * scale);
    /* Only a row of equal values has so large a factor, and its distances are 0. */
    const bool is_flat = factor > FLT_MAX && norm->eps > 0;
    return (ptl_cpu_norm_terms){.scale = scale,
                                .centre = centre,
                                .factor = is_flat ? FLT_MAX : (float)factor,
                                .shift = (float)((centre - row.mean * scale) * factor)};
}

static void run_tile(const void *problem, ptl_cpu_row_tile *tile)
{
    const ptl_norm *norm = problem;
    const int64_t width = norm->rows.cols;
    moments sums[PTL_CPU_TILE_ROWS];
    memset(sums, 0, (size_t)tile->rows * sizeof *sums);
    for (int64_t first = 0; first < width; first += PTL_CPU_ROOM_FLOATS) {
        const ptl_cpu_range cols = ptl_cpu_range_within(first, width, PTL_CPU_ROOM_FLOATS);
        const ptl_cpu_lines x = ptl_cpu_input_rows(tile, PTL_NORM_X, cols, tile->rooms[PTL_NORM_X]);
        for (int row = 0; row < tile->rows; row++)
            add_columns(norm->is_centred,
                        tile->unit->layer->sum_row(x, row, cols.count, norm->is_centred), cols,
                        &sums[row]);
    }
    ptl_cpu_norm_terms terms[PTL_CPU_TILE_ROWS];
    for (int row = 0; row < tile->rows; row++)
        terms[row] = terms_of(norm, sums[row]);

    for (int64_t first = 0; first < width; first += PTL_CPU_ROOM_FLOATS) {
        const ptl_cpu_range cols = ptl_cpu_range_within(first, width, PTL_CPU_ROOM_FLOATS);
        ptl_cpu_normalising part = {
            .x = ptl_cpu_input_rows(tile, PTL_NORM_X, cols, tile->rooms[PTL_NORM_X]),
            .weight = ptl_cpu_input_rows(tile, PTL_NORM_WEIGHT, cols, tile->rooms[PTL_NORM_WEIGHT]),
            .bias = ptl_cpu_input_rows(tile, PTL_NORM_BIAS, cols, tile->rooms[PTL_NORM_BIAS]),
            .out = ptl_cpu_result_rows(tile, cols, tile->rooms[PTL_ROWS_OUT]),
            .terms = terms,
            .rows = tile->rows,
            .cols = cols.count};
        part.bytes_ahead = tile->rows * part.x.stride;
        tile->unit->layer->normalise(&part);
        ptl_cpu_finish_rows(tile, cols, part.out);
    }
}

portile_status ptl_cpu_norm(void *state, const ptl_norm *problem, const portile_cl_events *events)
{
    (void)events;
    ptl_cpu_device *device = state;
    ptl_note_kernel(device->unit.tile.unit, problem->is_centred ? "layer_norm" : "rms_norm");
    ptl_cpu_run_rows(device, &problem->rows, run_tile, problem);
    return PORTILE_OK;
}
