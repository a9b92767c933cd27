/* The f64 reference for every product, and the error bounds that a result must keep. */
#include "operands.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    FULL_CHECK_TERMS = 30 * 1000 * 1000, /* a larger product is checked on sampled lines */
    LEAST_SAMPLES = 1600,
    FROBENIUS_OUTPUTS = 1000
};

/* Some rows of a or columns of b, each packed along k. */
typedef struct panel {
    int64_t count;
    int64_t *lines;
    double *values;
    bool *stored; /* for each line and run of k */
} panel;

typedef struct checker {
    sweep_context *context;
    const sweep_operands *operands;
    const void *peer;
    int64_t run, runs; /* k in runs that are stored or absent as a whole */
    panel a, b;
    double squared_error, squared_norm;
    int64_t outputs;
} checker;

static bool make_panel(const checker *check, int64_t count, panel *made)
{
    made->count = count;
    made->lines = calloc((size_t)count, sizeof *made->lines);
    made->values = calloc((size_t)(count * check->operands->spec->k) + 1, sizeof *made->values);
    made->stored = calloc((size_t)(count * check->runs) + 1, sizeof *made->stored);
    return made->lines && made->values && made->stored;
}

static void free_panel(panel *made)
{
    free(made->lines);
    free(made->values);
    free(made->stored);
}

/* One line from each of equal stretches, and always the last, where ragged tiles end. */
static void choose_lines(panel *chosen, int64_t total, sweep_random *random)
{
    for (int64_t i = 0; i < chosen->count; i++) {
        const int64_t start = i * total / chosen->count;
        const int64_t end = (i + 1) * total / chosen->count;
        chosen->lines[i] = end == total ? end - 1 : start + sweep_random_below(random, end - start);
    }
}

static void pack_line(const checker *check, const sweep_slice *slice, bool is_row, panel *into,
                      int64_t place)
{
    const int64_t line = into->lines[place];
    double *values = into->values + place * check->operands->spec->k;
    for (int64_t run = 0; run < check->runs; run++) {
        const int64_t start = run * check->run;
        const bool stored = (is_row ? sweep_locate(slice, line, start)
                                    : sweep_locate(slice, start, line)) != SWEEP_ABSENT;
        into->stored[place * check->runs + run] = stored;
        for (int64_t k = start; stored && k < start + check->run; k++)
            values[k] = is_row ? sweep_before(slice, line, k) : sweep_before(slice, k, line);
    }
}

static void pack_pair(const gemm_case *spec, const sweep_slice *slice, panel *into, int64_t place)
{
    int64_t i = 0;
    int64_t rest = into->lines[place];
    for (; rest >= spec->m - 1 - i; i++)
        rest -= spec->m - 1 - i;
    for (int64_t k = 0; k < spec->k; k++)
        into->values[place * spec->k + k] =
            sweep_before(slice, i, k) * sweep_before(slice, i + 1 + rest, k);
    if (spec->k > 0)
        into->stored[place] = true;
}

typedef struct dot_product {
    double sum, magnitude;
} dot_product;

static dot_product multiply(const checker *check, int64_t i, int64_t j)
{
    const double *a = check->a.values + i * check->operands->spec->k;
    const double *b = check->b.values + j * check->operands->spec->k;
    dot_product dot = {0, 0};
    for (int64_t run = 0; run < check->runs; run++) {
        if (!check->a.stored[i * check->runs + run] || !check->b.stored[j * check->runs + run])
            continue;
        for (int64_t k = run * check->run; k < (run + 1) * check->run; k++) {
            dot.sum += a[k] * b[k];
            dot.magnitude += fabs(a[k] * b[k]);
        }
    }
    return dot;
}

static bool rounds_operands(const gemm_case *spec)
{
    return spec->precision == PORTILE_PRECISION_TF32 && spec->dtype == PORTILE_F32;
}

double sweep_error_constant(const gemm_case *spec, int64_t terms)
{
    const double k = (double)terms;
    return (fmin(k, 4096) + k / 64 + 8) * 0x1p-23 + (rounds_operands(spec) ? 0x1p-10 : 0);
}

static double frobenius_limit(const gemm_case *spec)
{
    if (spec->c_dtype == PORTILE_BF16)
        return 2.4e-3;
    if (rounds_operands(spec))
        return 5e-4;
    return spec->c_dtype == PORTILE_F16 ? 3e-4 : 5e-6;
}

static bool is_acceptable(const gemm_case *spec, double actual, double expected, double slack)
{
    if (spec->values == INTEGERS || spec->values == CANCELLING || spec->values == TWO_BY_THREE)
        slack = 0;
    return sweep_is_close(spec->c_dtype, actual, expected, slack);
}

static bool check_element(checker *check, const sweep_slice *c, int64_t i, int64_t j)
{
    const gemm_case *spec = check->operands->spec;
    const sweep_tensor *output = &c->matrix->tensor;
    const int64_t offset = sweep_locate(c, check->a.lines[i], check->b.lines[j]);
    if (offset == SWEEP_ABSENT)
        return true;
    const dot_product dot = multiply(check, i, j);
    const double alpha = spec->operation == K_CROSS_MM ? 2 : spec->scale.alpha;
    const double beta = spec->scale.beta;
    const double carried = beta == 0 ? 0 : beta * sweep_load(spec->c_dtype, output->before, offset);
    const double expected = alpha * dot.sum + carried;
    const double slack =
        sweep_error_constant(spec, spec->k) * (fabs(alpha) * dot.magnitude + fabs(carried));
    const double actual = sweep_load(spec->c_dtype, output->after, offset);
    if (!is_acceptable(spec, actual, expected, slack))
        return sweep_fail(check->context, "got %.9g for %.9g", actual, expected);
    if (check->peer) {
        /* Each may be off by the bound. */
        const double theirs = sweep_load(spec->c_dtype, check->peer, offset);
        if (!is_acceptable(spec, actual, theirs, 2 * slack))
            return sweep_fail(check->context, "got %.9g for CLBlast's %.9g", actual, theirs);
    }
    check->squared_error += (actual - expected) * (actual - expected);
    check->squared_norm += expected * expected;
    check->outputs += expected != 0;
    return true;
}

static bool check_matrix(checker *check, int64_t batch)
{
    const sweep_operands *operands = check->operands;
    const sweep_slice a = sweep_slice_of(&operands->spec->batch, &operands->a, batch);
    const sweep_slice b = sweep_slice_of(&operands->spec->batch, &operands->b, batch);
    const sweep_slice c = sweep_slice_of(&operands->spec->batch, &operands->c, batch);
    sweep_random random = {(uint64_t)batch};
    choose_lines(&check->a, operands->c.rows, &random);
    choose_lines(&check->b, operands->c.cols, &random);
    for (int64_t i = 0; i < check->a.count; i++) {
        if (operands->spec->operation == K_CROSS_MM)
            pack_pair(operands->spec, &a, &check->a, i);
        else
            pack_line(check, &a, true, &check->a, i);
    }
    for (int64_t j = 0; j < check->b.count; j++)
        pack_line(check, &b, false, &check->b, j);

    for (int64_t i = 0; i < check->a.count; i++)
        for (int64_t j = 0; j < check->b.count; j++)
            if (!check_element(check, &c, i, j))
                return sweep_fail(check->context,
                                  " in batch %" PRId64 ", row %" PRId64 ", column %" PRId64, batch,
                                  check->a.lines[i], check->b.lines[j]);
    return true;
}

static bool check_frobenius(const checker *check)
{
    const gemm_case *spec = check->operands->spec;
    /* Broadcast inputs repeat outputs, and too few distinct errors don't average out. */
    if (spec->values != NORMAL || check->outputs < FROBENIUS_OUTPUTS ||
        ((spec->a | spec->b) & (ANY_SAME | OVERLAPPING)))
        return true;
    const double error = sqrt(check->squared_error / check->squared_norm);
    return error <= frobenius_limit(spec) ||
           sweep_fail(check->context, "the relative Frobenius error is %.3g, above %.3g", error,
                      frobenius_limit(spec));
}

/* Covers the elements that sampling passes over. */
static bool check_poison_is_gone(sweep_context *context, const sweep_operands *operands)
{
    const sweep_tensor *c = &operands->c.tensor;
    if (gemm_has_non_finite(operands->spec->values))
        return true;
    for (sweep_cursor at = sweep_first(&c->view); at.left > 0; sweep_next(&at))
        if (isnan(sweep_load(c->view.dtype, c->after, at.offset)))
            return sweep_fail(context, "the output has NaN at offset %+" PRId64,
                              at.offset - c->view.offset);
    return true;
}

static int64_t at_most(double wanted, int64_t limit)
{
    return wanted < (double)limit ? (int64_t)ceil(wanted) : limit;
}

bool sweep_verify_product(sweep_context *context, const sweep_operands *operands, const void *peer)
{
    const gemm_case *spec = operands->spec;
    const int64_t batches = sweep_shape_count(&spec->batch);
    if (batches == 0 || operands->c.rows == 0 || operands->c.cols == 0)
        return true;
    const bool sparse_input = operands->a.layout || operands->b.layout;
    checker check = {.context = context,
                     .operands = operands,
                     .peer = peer,
                     .run = sparse_input ? spec->block : spec->k,
                     .runs = sparse_input ? spec->k / spec->block : spec->k > 0};

    const double samples =
        fmax(LEAST_SAMPLES, FULL_CHECK_TERMS / ((double)spec->k + 1)) / (double)batches;
    const int64_t rows =
        at_most(fmax(sqrt(samples), samples / (double)operands->c.cols), operands->c.rows);
    const int64_t cols = at_most(samples / (double)rows, operands->c.cols);
    bool passed = (make_panel(&check, rows, &check.a) && make_panel(&check, cols, &check.b)) ||
                  sweep_fail(context, "the host is out of memory");
    for (int64_t batch = 0; passed && batch < batches; batch++)
        passed = check_matrix(&check, batch);
    free_panel(&check.a);
    free_panel(&check.b);
    return passed && check_poison_is_gone(context, operands) && check_frobenius(&check);
}
