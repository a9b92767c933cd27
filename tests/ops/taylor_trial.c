#include "taylor.h"
#include "tests/sweep/judge.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    CHUNK = 128,                        /* the tokens that the causal form takes together */
    FULL_CHECK_TERMS = 4 * 1000 * 1000, /* a larger case is checked on sampled rows */
    LEAST_ROWS = 4
};

static int64_t nan_token(int64_t tokens)
{
    return 2 * tokens / 3;
}

static bool make_input(sweep_attempt *attempt, const taylor_case *spec, int tensor, sweep_form form,
                       sweep_matrices shape)
{
    shape.batch = sweep_shape_or(shape.batch, spec->batch);
    if (!sweep_make_matrices(attempt, tensor, spec->dtype, form, shape))
        return false;
    sweep_tensor_fill_normal(&attempt->tensors[tensor], &attempt->random);
    if (spec->nan_in == attempt->call.op->tensors[tensor].name[0]) {
        const op_matrix first = op_matrix_of(&attempt->call, tensor, tensor, 0);
        sweep_set(&first, nan_token(shape.rows), shape.cols - 1, NAN);
    }
    return true;
}

static bool prepare(sweep_attempt *attempt, const void *given)
{
    const taylor_case *spec = given;
    attempt->call.options.taylor_attention.is_causal = spec->is_causal;
    if (spec->has_scale)
        attempt->call.options.taylor_attention.scale = spec->scale;
    attempt->call.omits_options = !spec->is_causal && !spec->has_scale;
    return make_input(attempt, spec, TAYLOR_Q, spec->q,
                      (sweep_matrices){spec->q_batch, spec->m, spec->d, 0}) &&
           make_input(attempt, spec, TAYLOR_K, spec->k,
                      (sweep_matrices){spec->k_batch, spec->n, spec->d, 0}) &&
           make_input(attempt, spec, TAYLOR_V, spec->v,
                      (sweep_matrices){spec->v_batch, spec->n, spec->dv, 0}) &&
           sweep_make_matrices(attempt, TAYLOR_OUT, spec->out_dtype, spec->out,
                               (sweep_matrices){spec->batch, spec->m, spec->dv, 0});
}

static bool expects_nan(const taylor_case *spec)
{
    return spec->nan_in || spec->n == 0;
}

/* Always the first and the last, and those at the edge of the first chunk. */
static bool is_sampled(const taylor_case *spec, int64_t m, sweep_random *random)
{
    const int64_t terms = op_shape_count(&spec->batch) * spec->n * (spec->d + spec->dv);
    return expects_nan(spec) || m == 0 || m == CHUNK - 1 || m == CHUNK || m == spec->m - 1 ||
           sweep_random_below(random, spec->m) < LEAST_ROWS + FULL_CHECK_TERMS / (terms + 1);
}

static bool ran_on_mma(const sweep_attempt *attempt)
{
    return strncmp(attempt->kernel.text, "mma ", strlen("mma ")) == 0;
}

/* The documented bound of 4e-5, as a multiple of the usual one. */
#define MMA_SLACK 20

static bool judge(sweep_element *at, void *user)
{
    const taylor_case *spec = user;
    /* The causal form multiplies a whole chunk of v, with weights of 0 for the later tokens. */
    const bool may_be_spoilt = spec->is_causal && spec->nan_in == 'v' && at->batch == 0 &&
                               at->col == spec->dv - 1 &&
                               at->row / CHUNK == nan_token(spec->n) / CHUNK;
    if (ran_on_mma(at->attempt))
        at->exact.slack *= MMA_SLACK;
    return (may_be_spoilt && isnan(at->actual)) || sweep_is_within_bound(at);
}

static bool verify(sweep_attempt *attempt, const void *given)
{
    const taylor_case *spec = given;
    if (spec->needs_mma && !ran_on_mma(attempt))
        return sweep_fail(attempt->context, "the unit should be mma");
    int64_t *rows = calloc((size_t)spec->m + 1, sizeof *rows);
    bool passed = sweep_has_memory(attempt->context, rows);
    for (int64_t batch = 0; passed && batch < op_shape_count(&spec->batch); batch++) {
        op_region region = {TAYLOR_OUT, batch, {.listed = rows}, {.count = spec->dv}};
        sweep_random random = {(uint64_t)batch};
        for (int64_t m = 0; m < spec->m; m++)
            if (is_sampled(spec, m, &random))
                rows[region.rows.count++] = m;
        passed = sweep_judge_region(attempt, &region, judge, (void *)spec);
    }
    free(rows);
    return passed && (expects_nan(spec) || sweep_has_no_nan(attempt, TAYLOR_OUT));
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
    return op_shape_count(&spec->batch) *
           ((spec->m + spec->n + CHUNK) * features * (spec->dv + 16) +
            4 * spec->m * spec->n * (spec->d + spec->dv));
}

void taylor_run_case(sweep_context *context, const taylor_case *given)
{
    taylor_case spec = *given;
    if (!spec.has_m)
        spec.m = spec.n;
    sweep_run_trial(context, &(sweep_trial){.op = &op_taylor_attention,
                                            .spec = &spec,
                                            .prepare = prepare,
                                            .verify = verify,
                                            .refusal = spec.is_too_wide ? "work" : NULL,
                                            .forced.tiles_per_launch = spec.tiles_per_launch,
                                            .description = describe(&spec),
                                            .work = work_of(&spec),
                                            .workspace_bytes = spec.workspace_bytes,
                                            .repeat = spec.repeat,
                                            .ignores_workspace = true});
}
