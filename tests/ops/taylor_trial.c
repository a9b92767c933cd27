#include "taylor_trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    CHUNK = 128,                        /* the tokens that the causal form takes together */
    FULL_CHECK_TERMS = 4 * 1000 * 1000, /* a larger case is checked on sampled rows */
    LEAST_ROWS = 4
};

typedef struct operands {
    const taylor_case *spec;
    sweep_matrix q, k, v, out;
    bool ran_on_mma;
} operands;

#define TENSORS_OF(x) \
    (sweep_tensor *[]){&(x)->q.tensor, &(x)->k.tensor, &(x)->v.tensor, &(x)->out.tensor}, 4

static int64_t nan_token(const sweep_matrix *input)
{
    return 2 * input->rows / 3;
}

static bool make_input(sweep_attempt *attempt, const taylor_case *spec, char name, sweep_form form,
                       sweep_matrix *input)
{
    if (!input->batch.given)
        input->batch = spec->batch;
    if (!sweep_matrix_make(attempt, spec->dtype, form, SWEEP_INPUT, input))
        return false;
    sweep_tensor_fill_normal(&input->tensor, &attempt->random);
    if (spec->nan_in == name) {
        const sweep_slice first = sweep_slice_of(&spec->batch, input, 0);
        sweep_set(&first, nan_token(input), input->cols - 1, NAN);
    }
    return true;
}

static bool make_operands(sweep_attempt *attempt, const taylor_case *spec, operands *all)
{
    *all = (operands){spec,
                      {.batch = spec->q_batch, .rows = spec->m, .cols = spec->d},
                      {.batch = spec->k_batch, .rows = spec->n, .cols = spec->d},
                      {.batch = spec->v_batch, .rows = spec->n, .cols = spec->dv},
                      {.batch = spec->batch, .rows = spec->m, .cols = spec->dv},
                      false};
    return make_input(attempt, spec, 'q', spec->q, &all->q) &&
           make_input(attempt, spec, 'k', spec->k, &all->k) &&
           make_input(attempt, spec, 'v', spec->v, &all->v) &&
           sweep_matrix_make(attempt, spec->out_dtype, spec->out, SWEEP_OUTPUT, &all->out) &&
           sweep_upload_all(attempt, TENSORS_OF(all));
}

/* NULL without memory. */
static double *unpack(const operands *all, const sweep_matrix *matrix, int64_t batch)
{
    const sweep_slice slice = sweep_slice_of(&all->spec->batch, matrix, batch);
    double *values = calloc((size_t)(matrix->rows * matrix->cols) + 1, sizeof *values);
    for (int64_t row = 0; values && row < matrix->rows; row++)
        for (int64_t col = 0; col < matrix->cols; col++)
            values[row * matrix->cols + col] = sweep_before(&slice, row, col);
    return values;
}

/* Always the first and the last, and those at the edge of the first chunk. */
static bool is_sampled(const taylor_case *spec, int64_t m, sweep_random *random)
{
    const int64_t terms = sweep_shape_count(&spec->batch) * spec->n * (spec->d + spec->dv);
    return spec->nan_in || m == 0 || m == CHUNK - 1 || m == CHUNK || m == spec->m - 1 ||
           sweep_random_below(random, spec->m) < LEAST_ROWS + FULL_CHECK_TERMS / (terms + 1);
}

/* The causal form multiplies a whole chunk of v, with weights of 0 for the later tokens. */
static bool may_be_spoilt(const operands *all, int64_t batch, int64_t m, int64_t j)
{
    const taylor_case *spec = all->spec;
    return spec->is_causal && spec->nan_in == 'v' && batch == 0 && j == spec->dv - 1 &&
           m / CHUNK == nan_token(&all->v) / CHUNK;
}

/* The documented bound of 4e-5, as a multiple of the usual one. */
#define MMA_SLACK 20

static bool check_rows(sweep_context *context, const operands *all, int64_t batch,
                       const sweep_taylor_head *head, const double *queries, sweep_exact *exact)
{
    const taylor_case *spec = all->spec;
    const sweep_slice out = sweep_slice_of(&spec->batch, &all->out, batch);
    sweep_random random = {(uint64_t)batch};
    for (int64_t m = 0; m < spec->m; m++) {
        const bool is_checked = spec->n == 0 || is_sampled(spec, m, &random);
        if (is_checked)
            sweep_define_taylor(head, queries + m * spec->d, spec->is_causal ? m + 1 : spec->n,
                                exact);
        for (int64_t j = 0; j < spec->dv; j++) {
            if (is_checked && all->ran_on_mma)
                exact[j].slack *= MMA_SLACK;
            const bool is_nan = isnan(sweep_after(&out, m, j));
            if (is_nan && may_be_spoilt(all, batch, m, j))
                continue;
            if (is_nan && !is_checked)
                return sweep_fail(context, "got NaN at row %" PRId64 ", column %" PRId64, m, j);
            if (is_checked && !sweep_check_element(context, &out, m, j, exact[j]))
                return false;
        }
    }
    return true;
}

static bool check_head(sweep_context *context, const operands *all, int64_t batch)
{
    const taylor_case *spec = all->spec;
    double *q = unpack(all, &all->q, batch);
    double *k = unpack(all, &all->k, batch);
    double *v = unpack(all, &all->v, batch);
    sweep_exact *exact = calloc((size_t)spec->dv + 1, sizeof *exact);
    const sweep_taylor_head head = {k, v, spec->d, spec->dv,
                                    spec->has_scale ? spec->scale : 1 / sqrt((double)spec->d)};
    const bool passed = q && k && v && exact ? check_rows(context, all, batch, &head, q, exact)
                                             : sweep_fail(context, "the host is out of memory");
    free(q);
    free(k);
    free(v);
    free(exact);
    return passed || sweep_fail(context, " in batch %" PRId64, batch);
}

static portile_status call(portile_device *device, const operands *all)
{
    const taylor_case *spec = all->spec;
    portile_taylor_attention_options options = PORTILE_TAYLOR_ATTENTION_OPTIONS_INIT;
    options.is_causal = spec->is_causal;
    if (spec->has_scale)
        options.scale = spec->scale;
    return portile_taylor_attention(device, &all->q.tensor.view, &all->k.tensor.view,
                                    &all->v.tensor.view, &all->out.tensor.view,
                                    spec->is_causal || spec->has_scale ? &options : NULL);
}

static bool is_refused(sweep_attempt *attempt, operands *all)
{
    const portile_status status = call(attempt->device, all);
    if (status != PORTILE_UNSUPPORTED)
        return sweep_fail(attempt->context, "the status is \"%s\"", portile_status_name(status));
    if (!strstr(portile_last_error(), "work"))
        return sweep_fail(attempt->context, "\"%s\" doesn't name the work space",
                          portile_last_error());
    return sweep_download(attempt->context, &all->out.tensor, SWEEP_INPUT);
}

static bool is_right(sweep_attempt *attempt, operands *all)
{
    sweep_force(attempt->context, attempt->device,
                (ptl_forced){.tiles_per_launch = all->spec->tiles_per_launch});
    bool passed = sweep_called(attempt, call(attempt->device, all));
    sweep_force(attempt->context, attempt->device, (ptl_forced){0});
    all->ran_on_mma = strncmp(portile_last_kernel(), "mma ", strlen("mma ")) == 0;
    if (passed && all->spec->needs_mma && !all->ran_on_mma)
        return sweep_fail(attempt->context, "it ran on %s", portile_last_kernel());
    passed = passed && sweep_download_all(attempt, TENSORS_OF(all));
    const int64_t heads = attempt->is_repeat ? 0 : sweep_shape_count(&all->spec->batch);
    for (int64_t batch = 0; passed && batch < heads; batch++)
        passed = check_head(attempt->context, all, batch);
    return passed;
}

static bool passes(sweep_attempt *attempt, const void *spec)
{
    operands all;
    const bool passed = make_operands(attempt, spec, &all) &&
                        (all.spec->is_too_wide ? is_refused : is_right)(attempt, &all);
    sweep_free_all(TENSORS_OF(&all));
    return passed;
}

static sweep_text describe(const taylor_case *spec)
{
    sweep_text text = {""};
    if (spec->name)
        sweep_append(&text, "%s: ", spec->name);
    sweep_append(&text, "%staylor %s to %s M=%" PRId64 " N=%" PRId64 " d=%" PRId64 " dv=%" PRId64,
                 spec->is_causal ? "causal " : "", portile_dtype_name(spec->dtype),
                 portile_dtype_name(spec->out_dtype), spec->m, spec->n, spec->d, spec->dv);
    sweep_append_batch(&text, "batch", &spec->batch);
    sweep_append_batch(&text, "q's batch", &spec->q_batch);
    sweep_append_batch(&text, "k's batch", &spec->k_batch);
    sweep_append_batch(&text, "v's batch", &spec->v_batch);
    sweep_append_form(&text, "q", spec->q);
    sweep_append_form(&text, "k", spec->k);
    sweep_append_form(&text, "v", spec->v);
    sweep_append_form(&text, "out", spec->out);
    if (spec->has_scale)
        sweep_append(&text, ", scale %g", spec->scale);
    if (spec->nan_in)
        sweep_append(&text, ", a NaN in %c", spec->nan_in);
    return text;
}

/* The kernel's, and then the reference's. */
static int64_t work_of(const taylor_case *spec)
{
    const int64_t features = (spec->d + 1) * (spec->d + 2) / 2;
    return sweep_shape_count(&spec->batch) *
           ((spec->m + spec->n + CHUNK) * features * (spec->dv + 16) +
            4 * spec->m * spec->n * (spec->d + spec->dv));
}

void taylor_run_case(sweep_context *context, const taylor_case *given)
{
    taylor_case spec = *given;
    if (!spec.has_m)
        spec.m = spec.n;
    sweep_run_trial(context, &(sweep_trial){.spec = &spec,
                                            .passes = passes,
                                            .description = describe(&spec),
                                            .work = work_of(&spec),
                                            .workspace_bytes = spec.workspace_bytes,
                                            .repeat = spec.repeat,
                                            .ignores_workspace = true});
}
