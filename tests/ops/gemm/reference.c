#include "reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Some rows of a matrix, packed. Each is cut into runs that are stored or absent as a whole. */
typedef struct panel {
    int64_t run, runs;
    double *values;
    bool *stored;
} panel;

/* Pairs i < j are numbered in row-major order. */
static void pack_pair(const op_matrix *matrix, int64_t pair, double *values)
{
    int64_t i = 0;
    for (; pair >= matrix->rows - 1 - i; i++)
        pair -= matrix->rows - 1 - i;
    for (int64_t k = 0; k < matrix->cols; k++)
        values[k] = op_read(matrix, i, k) * op_read(matrix, i + 1 + pair, k);
}

static bool pack(const op_matrix *matrix, const op_lines *rows, bool has_pairs, panel *into)
{
    into->values = malloc((size_t)(rows->count * matrix->cols + 1) * sizeof *into->values);
    into->stored = malloc((size_t)(rows->count * into->runs + 1) * sizeof *into->stored);
    if (!into->values || !into->stored)
        return false;
    for (int64_t at = 0; at < rows->count * into->runs; at++) {
        const int64_t row = op_line(rows, at / into->runs);
        const int64_t start = at % into->runs * into->run;
        double *values = into->values + at * into->run;
        into->stored[at] = has_pairs || op_locate(matrix, row, start) != OP_ABSENT;
        if (has_pairs)
            pack_pair(matrix, row, values);
        for (int64_t k = 0; !has_pairs && into->stored[at] && k < into->run; k++)
            values[k] = op_read(matrix, row, start + k);
    }
    return true;
}

typedef double two_doubles __attribute__((vector_size(16)));
typedef int64_t two_integers __attribute__((vector_size(16)));

/* Four sums at a time, since each add waits for the one before. Returns the terms that it took. */
static int64_t add_fours(const double *x, const double *y, int64_t count, op_exact *sum)
{
    two_doubles values[2] = {{0}}, magnitudes[2] = {{0}};
    for (int64_t k = 0; k + 4 <= count; k += 4) {
        for (int half = 0; half < 2; half++) {
            two_doubles left, right;
            memcpy(&left, x + k + 2 * half, sizeof left);
            memcpy(&right, y + k + 2 * half, sizeof right);
            values[half] += left * right;
            magnitudes[half] += (two_doubles)((two_integers)(left * right) & INT64_MAX);
        }
    }
    for (int i = 0; i < 4; i++) {
        sum->value += values[i / 2][i % 2];
        sum->magnitude += magnitudes[i / 2][i % 2];
    }
    return count / 4 * 4;
}

/* Until finish() sets it, the slack counts the terms. */
static op_exact add_terms(op_exact sum, const panel *a, int64_t i, const panel *b, int64_t j)
{
    for (int64_t run = 0; run < a->runs; run++) {
        if (!a->stored[i * a->runs + run] || !b->stored[j * a->runs + run])
            continue;
        const double *x = a->values + (i * a->runs + run) * a->run;
        const double *y = b->values + (j * a->runs + run) * a->run;
        for (int64_t k = add_fours(x, y, a->run, &sum); k < a->run; k++) {
            sum.value += x[k] * y[k];
            sum.magnitude += fabs(x[k] * y[k]);
        }
        sum.slack += (double)a->run;
    }
    return sum;
}

static bool add_product(const op_call *call, const gemm_formula *formula, int64_t batch,
                        const op_matrix *output, const op_region *region, op_exact *sums)
{
    op_matrix left = op_matrix_of(call, formula->left, GEMM_C, batch);
    op_matrix right = op_matrix_of(call, formula->right, GEMM_C, batch);
    left = formula->transposes_left ? op_transpose(left) : left;
    right = formula->transposes_right ? right : op_transpose(right);
    const int block = left.block ? left.block : right.block;
    panel a = {.run = block ? block : left.cols, .runs = block ? left.cols / block : left.cols > 0};
    panel b = a;
    const bool fits = pack(&left, &region->rows, formula->has_pairs, &a) &&
                      pack(&right, &region->cols, false, &b);
    for (int64_t i = 0; fits && i < region->rows.count; i++)
        for (int64_t j = 0; j < region->cols.count; j++, sums++)
            if (op_locate(output, op_line(&region->rows, i), op_line(&region->cols, j)) !=
                OP_ABSENT)
                *sums = add_terms(*sums, &a, i, &b, j);
    free(a.values);
    free(a.stored);
    free(b.values);
    free(b.stored);
    return fits;
}

static double activated(portile_activation activation, double x)
{
    if (x == -INFINITY)
        return 0;
    if (activation == PORTILE_ACTIVATION_RELU)
        return x < 0 ? 0 : x;
    if (activation == PORTILE_ACTIVATION_GELU)
        return x / 2 * erfc(-x / sqrt(2));
    if (activation == PORTILE_ACTIVATION_SILU)
        return x / (1 + exp(-x));
    /* (1 + tanh(y))/2 would cancel in the tail. */
    return x / (1 + exp(-2 * sqrt(2 / acos(-1)) * (x + 0.044715 * x * x * x)));
}

/* The activation may be that of any value within the slack, and adds an error of its own. */
static op_exact activate(portile_activation activation, op_exact x, portile_dtype dtype)
{
    op_exact y = {activated(activation, x.value), 0, x.magnitude};
    if (!isfinite(x.value))
        return y;
    y.slack = fmax(fabs(activated(activation, x.value - x.slack) - y.value),
                   fabs(activated(activation, x.value + x.slack) - y.value));
    if (activation != PORTILE_ACTIVATION_RELU)
        y.slack += (dtype == PORTILE_F32 ? 0x1p-20 : 0x1p-14) * (1 + pow(fmin(x.value, 0), 2)) *
                       fabs(y.value) +
                   0x1p-118;
    return y;
}

static op_exact finish(const gemm_formula *formula, op_exact sum, double bias, double carried,
                       bool is_tf32, portile_dtype dtype)
{
    const double terms = sum.slack;
    const double error = (fmin(terms, 4096) + terms / 64 + 8) * 0x1p-23 + (is_tf32 ? 0x1p-10 : 0);
    const double magnitude = fabs(formula->alpha) * sum.magnitude + fabs(bias);
    op_exact x = {formula->alpha * sum.value + bias, error * magnitude, magnitude};
    if (formula->activation)
        x = activate(formula->activation, x, dtype);
    return (op_exact){x.value + carried, x.slack + error * fabs(carried),
                      magnitude + fabs(carried)};
}

bool gemm_reference(const op_call *call, const gemm_formula *formula, const op_region *region,
                    op_exact *exact)
{
    const op_matrix output = op_matrix_of(call, region->output, region->output, region->batch);
    const op_shape whole = op_batch(call, GEMM_C);
    const op_shape own = op_batch(call, region->output);
    for (int64_t i = 0; i < op_shape_count(&whole) / op_shape_count(&own); i++)
        if (!add_product(call, formula, op_served(&whole, &own, region->batch, i), &output, region,
                         exact))
            return false;

    const bool is_tf32 =
        formula->precision == PORTILE_PRECISION_TF32 && call->tensors[GEMM_A].dtype == PORTILE_F32;
    /* A forward call's bound is documented in terms of K, whatever blocks are absent. */
    const bool is_forward = region->output == GEMM_C;
    const int64_t depth = is_forward ? op_matrix_of(call, GEMM_B, GEMM_C, 0).rows : 0;
    const op_matrix bias =
        formula->has_bias ? op_matrix_of(call, GEMM_BIAS, GEMM_C, region->batch) : (op_matrix){0};
    for (int64_t i = 0; i < region->rows.count; i++) {
        for (int64_t j = 0; j < region->cols.count; j++, exact++) {
            const int64_t row = op_line(&region->rows, i);
            const int64_t col = op_line(&region->cols, j);
            if (op_locate(&output, row, col) == OP_ABSENT)
                continue;
            exact->slack = is_forward ? (double)depth : exact->slack;
            const double carried =
                formula->beta == 0 ? 0 : formula->beta * op_read(&output, row, col);
            *exact = finish(formula, *exact, formula->has_bias ? op_read(&bias, row, col) : 0,
                            carried, is_tf32, output.dtype);
        }
    }
    return true;
}

double gemm_flops(const op_call *call)
{
    const op_shape batch = op_batch(call, GEMM_C);
    if (op_shape_count(&batch) == 0)
        return 0;
    const op_matrix c = op_matrix_of(call, GEMM_C, GEMM_C, 0);
    const int64_t depth = op_matrix_of(call, GEMM_B, GEMM_C, 0).rows;
    const double dense =
        2.0 * (double)op_shape_count(&batch) * (double)c.rows * (double)c.cols * (double)depth;
    const op_pattern *pattern = call->pattern;
    if (!pattern || dense == 0)
        return dense;
    return dense / (double)(pattern->heads * pattern->rows * pattern->cols) * (double)pattern->nnz;
}
