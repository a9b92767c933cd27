/* Softmax and its gradients in f64, straight from the definitions, with the documented bounds. */
#include "softmax.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#define RELATIVE_ERROR 2e-6
/* A logit is rounded to f32, and exp() turns that absolute error into a relative one. */
#define ERROR_PER_LOGIT 3e-7

void softmax_of_row(const double *logits, int64_t count, double if_all_masked, op_exact *exact)
{
    double largest = -INFINITY;
    bool is_spoilt = false;
    for (int64_t n = 0; n < count; n++) {
        largest = logits[n] > largest ? logits[n] : largest;
        is_spoilt |= !(logits[n] < INFINITY);
    }
    if (is_spoilt || largest == -INFINITY) {
        for (int64_t n = 0; n < count; n++)
            exact[n] = (op_exact){.value = is_spoilt ? NAN : if_all_masked};
        return;
    }
    double sum = 0;
    for (int64_t n = 0; n < count; n++) {
        exact[n] = (op_exact){.value = exp(logits[n] - largest)};
        sum += exact[n].value;
    }
    for (int64_t n = 0; n < count; n++) {
        exact[n].value /= sum;
        if (logits[n] > -INFINITY)
            exact[n].slack =
                FLT_MIN + exact[n].value * (RELATIVE_ERROR +
                                            ERROR_PER_LOGIT * (fabs(logits[n]) + fabs(largest)));
    }
}

void softmax_find_columns(const op_call *call, const op_matrix *result, int64_t m,
                          softmax_columns *columns)
{
    const portile_softmax_options *options = &call->options.softmax;
    columns->visible = columns->stored = 0;
    for (int64_t n = 0; n < result->cols; n++) {
        if (op_locate(result, m, n) == OP_ABSENT)
            continue;
        columns->listed[columns->stored++] = n;
        columns->visible += !options->is_causal || n <= m + options->query_offset;
    }
}

/* Room for the stored entries of one row. */
typedef struct row {
    softmax_columns columns;
    double *x, *dy;
    op_exact *exact;
    int64_t batch; /* backward: that of these matrices */
    op_matrix y, d_out, d_a;
} row;

static bool make_row(const op_call *call, int result, row *made)
{
    const portile_tensor *view = &call->tensors[result];
    const size_t room =
        (size_t)(view->shape[view->rank - 1] * (call->pattern ? call->pattern->cols : 1)) + 1;
    *made = (row){{.listed = malloc(room * sizeof(int64_t))},
                  malloc(room * sizeof(double)),
                  malloc(room * sizeof(double)),
                  malloc(room * sizeof(op_exact)),
                  .batch = -1};
    return made->columns.listed && made->x && made->dy && made->exact;
}

static void free_row(row *line)
{
    free(line->columns.listed);
    free(line->x);
    free(line->dy);
    free(line->exact);
}

/* Copies those of the first `count` entries that lie in the wanted columns. */
static void pick(const row *line, int64_t count, const op_lines *wanted, op_exact *exact)
{
    for (int64_t i = 0, j = 0; i < count && j < wanted->count;) {
        const int64_t ahead = line->columns.listed[i] - op_line(wanted, j);
        if (ahead == 0)
            exact[j] = line->exact[i];
        i += ahead <= 0;
        j += ahead >= 0;
    }
}

/* Negative if the entry has no relative logit. */
static int64_t relative_column(const op_call *call, int64_t extent, int64_t m, int64_t n)
{
    const int64_t column = extent - 1 - (m + call->options.softmax.query_offset) + n;
    return column < extent ? column : -1;
}

bool softmax_reference(const op_call *call, const op_region *region, op_exact *exact)
{
    const portile_softmax_options *options = &call->options.softmax;
    const op_matrix a = op_matrix_of(call, SOFTMAX_A, SOFTMAX_OUT, region->batch);
    const op_matrix out = op_matrix_of(call, SOFTMAX_OUT, SOFTMAX_OUT, region->batch);
    const op_matrix relative = call->is_given[SOFTMAX_REL]
                                   ? op_matrix_of(call, SOFTMAX_REL, SOFTMAX_OUT, region->batch)
                                   : (op_matrix){0};
    row line;
    const bool fits = make_row(call, SOFTMAX_OUT, &line);
    for (int64_t r = 0; fits && r < region->rows.count; r++) {
        const int64_t m = op_line(&region->rows, r);
        softmax_find_columns(call, &out, m, &line.columns);
        for (int64_t i = 0; i < line.columns.stored; i++) {
            const int64_t n = line.columns.listed[i];
            const int64_t column = relative_column(call, relative.cols, m, n);
            line.x[i] = i >= line.columns.visible
                            ? -INFINITY
                            : options->scale * op_read(&a, m, n) +
                                  (column >= 0 ? op_read(&relative, m, column) : 0);
        }
        softmax_of_row(line.x, line.columns.stored, options->zero_masked_rows ? 0 : NAN,
                       line.exact);
        pick(&line, line.columns.stored, &region->cols, exact + r * region->cols.count);
    }
    free_row(&line);
    return fits;
}

/* The gradient of a row's visible logits, times `scale`. */
static void differentiate(const op_call *call, int64_t batch, int64_t m, double scale, row *line)
{
    if (batch != line->batch) {
        line->batch = batch;
        line->y = op_matrix_of(call, SOFTMAX_Y, SOFTMAX_D_A, batch);
        line->d_out = op_matrix_of(call, SOFTMAX_D_OUT, SOFTMAX_D_A, batch);
        line->d_a = op_matrix_of(call, SOFTMAX_D_A, SOFTMAX_D_A, batch);
    }
    softmax_find_columns(call, &line->d_a, m, &line->columns);
    double sum = 0;
    double magnitude = 0;
    for (int64_t i = 0; i < line->columns.visible; i++) {
        line->x[i] = op_read(&line->y, m, line->columns.listed[i]);
        line->dy[i] = op_read(&line->d_out, m, line->columns.listed[i]);
        sum += line->x[i] * line->dy[i];
        magnitude += fabs(line->x[i] * line->dy[i]);
    }
    for (int64_t i = 0; i < line->columns.visible; i++)
        line->exact[i] = (op_exact){.value = scale * line->x[i] * (line->dy[i] - sum),
                                    .slack = FLT_MIN + RELATIVE_ERROR * fabs(scale * line->x[i]) *
                                                           (fabs(line->dy[i]) + magnitude)};
}

/* Sums one row of d_rel_logits over all the rows of logits that share it. An entry that no visible
 * logit used stays 0. */
static bool sum_relative_row(const op_call *call, const op_region *region, int64_t own_row,
                             row *line, op_exact *exact)
{
    const op_shape whole = op_batch(call, SOFTMAX_D_A);
    const op_shape own = op_batch(call, SOFTMAX_D_REL);
    const op_matrix relative = op_matrix_of(call, SOFTMAX_D_REL, SOFTMAX_D_REL, region->batch);
    const int64_t batches = op_shape_count(&whole) / op_shape_count(&own);
    const int64_t rows =
        batches ? op_matrix_of(call, SOFTMAX_D_A, SOFTMAX_D_A, 0).rows / relative.rows : 0;
    /* A sum's own roundings add half as much again to the bounds of its terms. */
    const double growth = batches * rows > 1 ? 1.5 : 1;
    op_exact *sums = calloc((size_t)relative.cols + 1, sizeof *sums);
    if (!sums)
        return false;
    for (int64_t term = 0; term < batches * rows; term++) {
        const int64_t m = own_row + term % rows;
        differentiate(call, op_served(&whole, &own, region->batch, term / rows), m, 1, line);
        for (int64_t i = 0; i < line->columns.visible; i++) {
            const int64_t column = relative_column(call, relative.cols, m, line->columns.listed[i]);
            if (column < 0)
                continue;
            sums[column].value += line->exact[i].value;
            sums[column].slack += growth * line->exact[i].slack;
        }
    }
    for (int64_t j = 0; j < region->cols.count; j++)
        exact[j] = sums[op_line(&region->cols, j)];
    free(sums);
    return true;
}

bool softmax_backward_reference(const op_call *call, const op_region *region, op_exact *exact)
{
    row line;
    bool fits = make_row(call, SOFTMAX_D_A, &line);
    for (int64_t r = 0; fits && r < region->rows.count; r++, exact += region->cols.count) {
        const int64_t m = op_line(&region->rows, r);
        if (region->output == SOFTMAX_D_REL) {
            fits = sum_relative_row(call, region, m, &line, exact);
        } else {
            differentiate(call, region->batch, m, call->options.softmax.scale, &line);
            pick(&line, line.columns.visible, &region->cols, exact);
        }
    }
    free_row(&line);
    return fits;
}
