/* rms_norm and layer_norm. A row is summed, and then normalised while it is still in the cache. If
 * its sums in f32 can't be trusted, it is summed again in f64, where no f32's square overflows or
 * underflows. */
#include "cpu/operations.h"
#include "cpu/rows.h"
#include "src/core/report.h"

#include <float.h>
#include <math.h>

enum {
    MOST_COLS = 1 << 20, /* that a kernel takes at once */
    FEWEST_CENTRED = 16  /* fewer values have too large a mean too often for sums in f32 */
};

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

static moments careful_moments(const ptl_norm *norm, ptl_cpu_row_tile *tile, int row)
{
    const int64_t width = norm->rows.cols;
    const ptl_cpu_view *x = &tile->views[PTL_NORM_X];
    float *room = tile->rooms[PTL_NORM_X];
    moments sums = {0};
    for (int64_t first = 0; first < width; first += PTL_CPU_ROOM_FLOATS) {
        const ptl_cpu_range cols = ptl_cpu_range_within(first, width, PTL_CPU_ROOM_FLOATS);
        portile_dtype dtype = x->dtype;
        const char *values = ptl_cpu_element(x, row, first);
        if (x->col_stride != 1) {
            const ptl_cpu_view from = ptl_cpu_view_from(x, row, first);
            tile->unit->pack(&from, 1, cols.count, room, cols.count);
            dtype = PORTILE_F32;
            values = (const char *)room;
        }
        add_columns(norm->is_centred,
                    tile->unit->layer->sum_row(dtype, values, cols.count, norm->is_centred), cols,
                    &sums);
    }
    return sums;
}

/* Sums in f32 keep the bound on errors if no square overflowed, none underflowed that matters, and
 * the mean is within half a deviation of 0, so that little cancels. A NaN fails the test. */
static bool find_quick_terms(const ptl_norm *norm, ptl_cpu_row_sums sums, ptl_cpu_norm_terms *terms)
{
    const double per_col = 1 / (double)norm->rows.cols;
    const double mean = sums.distances * per_col;
    const double variance = sums.squares * per_col - mean * mean;
    if (!(variance >= 0x1p-100 && variance <= FLT_MAX && 4 * mean * mean <= variance))
        return false;
    const double factor = 1 / sqrt(variance + norm->eps);
    *terms =
        (ptl_cpu_norm_terms){.scale = 1, .factor = (float)factor, .shift = (float)(-mean * factor)};
    return true;
}

/* Sets x and the sizes, which is all that the sums need. */
static void aim_at(ptl_cpu_row_tile *tile, ptl_cpu_range cols, ptl_cpu_normalising *part)
{
    part->x = ptl_cpu_input_rows(tile, PTL_NORM_X, cols, tile->rooms[PTL_NORM_X]);
    part->bytes_ahead = tile->rows * part->x.stride;
    part->rows = tile->rows;
    part->cols = cols.count;
}

static void find_terms(const ptl_norm *norm, ptl_cpu_row_tile *tile, int step,
                       ptl_cpu_norm_terms *terms)
{
    const int64_t width = norm->rows.cols;
    ptl_cpu_normalising part;
    ptl_cpu_row_sums sums[PTL_CPU_TILE_ROWS];
    memset(sums, 0, (size_t)tile->rows * sizeof *sums);
    const bool tries_f32 = !norm->is_centred || width >= FEWEST_CENTRED;
    for (int64_t first = 0; tries_f32 && first < width; first += step) {
        aim_at(tile, ptl_cpu_range_within(first, width, step), &part);
        tile->unit->layer->sum_quickly(&part, norm->is_centred, sums);
    }
    int doubted[PTL_CPU_TILE_ROWS];
    moments found[PTL_CPU_TILE_ROWS];
    int count = 0;
    for (int row = 0; row < tile->rows; row++) {
        if (!tries_f32 || !find_quick_terms(norm, sums[row], &terms[row])) {
            doubted[count] = row;
            found[count++] = careful_moments(norm, tile, row);
        }
    }
    /* In a loop of their own, the rows' roots and quotients overlap. */
    for (int i = 0; i < count; i++)
        terms[doubted[i]] = terms_of(norm, found[i]);
}

static void run_tile(const void *problem, ptl_cpu_row_tile *tile)
{
    const ptl_norm *norm = problem;
    const int64_t width = norm->rows.cols;
    const int step = ptl_cpu_rows_are_contiguous(&norm->rows) ? MOST_COLS : PTL_CPU_ROOM_FLOATS;
    ptl_cpu_norm_terms terms[PTL_CPU_TILE_ROWS];
    find_terms(norm, tile, step, terms);
    ptl_cpu_normalising part;
    part.terms = terms;
    for (int64_t first = 0; first < width; first += step) {
        const ptl_cpu_range cols = ptl_cpu_range_within(first, width, step);
        aim_at(tile, cols, &part);
        part.weight = ptl_cpu_input_rows(tile, PTL_NORM_WEIGHT, cols, tile->rooms[PTL_NORM_WEIGHT]);
        part.bias = ptl_cpu_input_rows(tile, PTL_NORM_BIAS, cols, tile->rooms[PTL_NORM_BIAS]);
        part.out = ptl_cpu_result_rows(tile, cols, tile->rooms[PTL_ROWS_OUT]);
        tile->unit->layer->normalise(&part);
        ptl_cpu_finish_rows(tile, cols, part.out);
    }
}

portile_status ptl_cpu_norm(void *state, const ptl_norm *problem, const portile_cl_events *events)
{
    (void)events;
    ptl_cpu_device *device = state;
    ptl_note_kernel(device->unit.tile.unit, problem->is_centred ? "layer_norm" : "rms_norm");
    ptl_cpu_run_rows(device, &problem->rows, !ptl_cpu_rows_are_contiguous(&problem->rows), run_tile,
                     problem);
    return PORTILE_OK;
}
