/* Holds a GEMM's results to the reference, element by element and in the Frobenius norm. */
#include "tests/sweep/judge.h"
#include "trial.h"

#include <math.h>
#include <stdlib.h>

enum {
    FULL_CHECK_TERMS = 30 * 1000 * 1000, /* a larger GEMM is checked on sampled lines */
    LEAST_SAMPLES = 1600,
    FROBENIUS_OUTPUTS = 1000
};

typedef struct checker {
    const gemm_case *spec;
    const void *peer;
    double squared_error, squared_norm;
    int64_t outputs;
} checker;

static double frobenius_limit(const gemm_case *spec)
{
    if (spec->c_dtype == PORTILE_BF16)
        return 2.4e-3;
    if (spec->precision == TF32 && spec->dtype == F32)
        return 5e-4;
    return spec->c_dtype == PORTILE_F16 ? 3e-4 : 5e-6;
}

static bool judge(sweep_element *at, void *user)
{
    checker *check = user;
    const gemm_values values = check->spec->values;
    const double expected = at->exact.value;
    const bool is_exact = values == INTEGERS || values == CANCELLING || values == TWO_BY_THREE ||
                          values == CANCELLED_BY_BIAS;
    if (is_exact && check->spec->activation <= RELU)
        at->exact.slack = 0;
    check->squared_error += (at->actual - expected) * (at->actual - expected);
    check->squared_norm += expected * expected;
    check->outputs += expected != 0;
    if (!sweep_is_within_bound(at))
        return false;
    if (!check->peer)
        return true;
    /* Each may be off by the bound. */
    const double theirs = sweep_load(at->dtype, check->peer, at->offset);
    return sweep_is_close(at->dtype, at->actual, theirs, 2 * at->exact.slack) ||
           sweep_fail(at->attempt->context, "got %.9g for CLBlast's %.9g", at->actual, theirs);
}

static bool check_frobenius(sweep_context *context, const checker *check)
{
    const gemm_case *spec = check->spec;
    /* Broadcast inputs repeat outputs, and too few distinct errors don't average out. */
    if (spec->values != NORMAL || check->outputs < FROBENIUS_OUTPUTS ||
        ((spec->a | spec->b) & (ANY_SAME | OVERLAPPING)))
        return true;
    const double error = sqrt(check->squared_error / check->squared_norm);
    return error <= frobenius_limit(spec) ||
           sweep_fail(context, "the relative Frobenius error is %.3g, above %.3g", error,
                      frobenius_limit(spec));
}

/* One line from each of equal stretches, and always the last, where ragged tiles end. */
static op_lines choose_lines(int64_t *room, int64_t count, int64_t total, sweep_random *random)
{
    for (int64_t i = 0; i < count; i++) {
        const int64_t start = i * total / count;
        const int64_t end = (i + 1) * total / count;
        room[i] = end == total ? end - 1 : start + sweep_random_below(random, end - start);
    }
    return (op_lines){count, .listed = room};
}

static int64_t at_most(double wanted, int64_t limit)
{
    return wanted < (double)limit ? (int64_t)ceil(wanted) : limit;
}

static bool judge_samples(sweep_attempt *attempt, int64_t batches, checker *check)
{
    const op_matrix c = op_matrix_of(&attempt->call, GEMM_C, GEMM_C, 0);
    const double samples =
        fmax(LEAST_SAMPLES, FULL_CHECK_TERMS / ((double)check->spec->k + 1)) / (double)batches;
    const int64_t rows = at_most(fmax(sqrt(samples), samples / (double)c.cols), c.rows);
    const int64_t cols = at_most(samples / (double)rows, c.cols);
    int64_t *lines = calloc((size_t)(rows + cols), sizeof *lines);
    bool passed = sweep_has_memory(attempt->context, lines);
    for (int64_t batch = 0; passed && batch < batches; batch++) {
        sweep_random random = {(uint64_t)batch};
        op_region region = {GEMM_C, batch, .rows = choose_lines(lines, rows, c.rows, &random)};
        region.cols = choose_lines(lines + rows, cols, c.cols, &random);
        passed = sweep_judge_region(attempt, &region, judge, check);
    }
    free(lines);
    return passed;
}

bool gemm_verify(sweep_attempt *attempt, const gemm_case *spec, const void *peer)
{
    checker check = {spec, .peer = peer};
    if (spec->gradients)
        return sweep_judge_all(attempt, GEMM_D_A, judge, &check) &&
               sweep_judge_all(attempt, GEMM_D_B, judge, &check);
    return op_elements(&attempt->call.tensors[GEMM_C]) == 0 ||
           (judge_samples(attempt, op_shape_count(&spec->batch), &check) &&
            (gemm_has_non_finite(spec->values) || spec->values == TAILS ||
             sweep_has_no_nan(attempt, GEMM_C)) &&
            check_frobenius(attempt->context, &check));
}
