/* Runs a Taylor case and judges its results. */
#include "taylor_trial.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    STATE_TERMS = 4000000, /* a larger state is checked on sampled rows */
    FEWEST_FOR_A_NORM = 200
};

/* An element's bound has room for all errors to fall one way, so on a long sum it could hide a lost
 * key. The norm of the errors on normal values must stay within this many times c. */
#define NORM_FACTOR 10

typedef struct verdict {
    const taylor_case *spec;
    int output;
    double error; /* c */
    int64_t count;
    double error_squares, rounding_squares, value_squares;
} verdict;

static bool judge(sweep_element *at, void *user)
{
    verdict *sums = user;
    if (sums->spec->is_infinite && !isfinite(at->exact.value) && !isfinite(at->actual))
        return true;
    if (sums->spec->checks_reference && !taylor_matches_differences(at, sums->output))
        return false;
    at->exact.slack *= sums->error / TAYLOR_ERROR;
    if (at->exact.slack > 0)
        at->exact.slack += 0x1p-126;
    if (isfinite(at->exact.value)) {
        const double rounding = sweep_rounding_error(at->dtype, fabs(at->exact.value));
        sums->count++;
        sums->error_squares += (at->actual - at->exact.value) * (at->actual - at->exact.value);
        sums->rounding_squares += rounding * rounding;
        sums->value_squares += at->exact.value * at->exact.value;
    }
    return sweep_is_within_bound(at);
}

static bool has_small_norm(sweep_attempt *attempt, const verdict *sums)
{
    const taylor_case *spec = sums->spec;
    const double most =
        sqrt(sums->rounding_squares) + NORM_FACTOR * sums->error * sqrt(sums->value_squares);
    /* With few keys, equal values or a column that all keys share, a gradient may be nothing but
     * rounding errors. */
    return spec->values != NORMAL_VALUES || spec->is_generated || spec->n + spec->past < 16 ||
           (spec->cancelling[0] != 0 && sums->output == TAYLOR_D_Q) ||
           sums->count < FEWEST_FOR_A_NORM || sqrt(sums->error_squares) <= most ||
           sweep_fail(attempt->context, "the relative error of %s is %.2g, and above %.2g",
                      attempt->call.op->tensors[sums->output].name,
                      sqrt(sums->error_squares / sums->value_squares),
                      most / sqrt(sums->value_squares));
}

static bool checks_row(const taylor_case *spec, int output, int64_t batch, int64_t row)
{
    if (output == TAYLOR_OUT || output == TAYLOR_D_Q)
        return taylor_checks_query(spec, batch, row);
    if (output != TAYLOR_STATE)
        return true;
    const int64_t features = taylor_features(spec->d);
    const int64_t terms =
        op_shape_count(&spec->key_batch) * (spec->past + spec->n) * (spec->dv + 1);
    sweep_random random = {(uint64_t)(batch * features + row)};
    return row == 0 || row == features - 1 ||
           sweep_random_below(&random, features) <= STATE_TERMS / (terms + 1);
}

static bool verify_output(sweep_attempt *attempt, const taylor_case *spec, int output)
{
    const portile_tensor *view = &attempt->call.tensors[output];
    const int64_t count = view->shape[view->rank - 2];
    const op_shape batches = op_batch(&attempt->call, output);
    verdict sums = {spec, output,
                    .error =
                        taylor_error_of(attempt, spec->dtype,
                                        output == TAYLOR_STATE ? spec->out_dtype : view->dtype)};
    int64_t *rows = calloc((size_t)count + 1, sizeof *rows);
    bool passed = sweep_has_memory(attempt->context, rows);
    for (int64_t batch = 0; passed && batch < op_shape_count(&batches); batch++) {
        op_region region = {
            output, batch, {.listed = rows}, {.count = view->shape[view->rank - 1]}};
        for (int64_t row = 0; row < count; row++)
            if (checks_row(spec, output, batch, row))
                rows[region.rows.count++] = row;
        passed = sweep_judge_region(attempt, &region, judge, &sums);
    }
    free(rows);
    return passed && has_small_norm(attempt, &sums) &&
           (taylor_expects_nan(spec) || sweep_has_no_nan(attempt, output));
}

static bool verify(sweep_attempt *attempt, const void *given)
{
    const taylor_case *spec = given;
    const char *forward = spec->is_causal ? "taylor causal" : "taylor";
    const bool has_work = op_shape_count(&spec->batch) * spec->m * spec->n * spec->dv > 0;
    /* A single causal token is the same as a plain one. */
    const char *name = spec->m == 1 || spec->pieces ? "taylor" : forward;
    const bool is_one_token =
        spec->has_state && !spec->is_backward && (spec->n <= 1 || spec->pieces);
    const bool decoded = is_one_token && strcmp(attempt->kernel.text, "fma taylor decoding") == 0;
    if (has_work && !decoded &&
        !taylor_ran_on_unit(attempt, spec->is_backward ? "taylor backward" : name, false))
        return false;
    for (int i = 0; i < OP_MAX_TENSORS; i++)
        if (op_tensor(&attempt->call, i) && attempt->call.op->tensors[i].role == OP_OUTPUT &&
            !verify_output(attempt, spec, i))
            return false;
    return true;
}

static portile_status run(const op_call *call, const void *given)
{
    const taylor_case *spec = given;
    return spec->pieces ? taylor_run_in_pieces(call, spec->pieces) : op_run(call);
}

static void describe_layout(const taylor_case *spec, sweep_text *text)
{
    sweep_append_batch(text, "batch", &spec->batch);
    sweep_append_batch(text, "q's batch", &spec->q_batch);
    sweep_append_batch(text, "the keys' batch", &spec->key_batch);
    sweep_append_batch(text, "k's batch", &spec->k_batch);
    sweep_append_batch(text, "v's batch", &spec->v_batch);
    sweep_append_batch(text, "the mask's batch", &spec->mask_batch);
    sweep_append_batch(text, "the state's batch", &spec->state_batch);
    sweep_append_form(text, "q", spec->q);
    sweep_append_form(text, "k", spec->k);
    sweep_append_form(text, "v", spec->v);
    sweep_append_form(text, spec->is_backward ? "d_out" : "out", spec->out);
    sweep_append_form(text, "state", spec->state);
    sweep_append_form(text, "key_mask", spec->mask_form);
    sweep_append_form(text, "gradients", spec->is_backward ? spec->gradients : PACKED);
}

static sweep_text describe(const taylor_case *spec)
{
    static const char *const masks[] = {"", ", a random mask", ", left padding", ", all masked",
                                        ", masked heads"};
    static const char *const pieces[] = {"", ", in pieces", ", token by token", ", in two shards"};
    sweep_text text = {""};
    if (spec->name)
        sweep_append(&text, "%s: ", spec->name);
    sweep_append(
        &text, "%staylor %s%s to %s%s M=%" PRId64 " N=%" PRId64 " d=%" PRId64 " dv=%" PRId64,
        spec->is_causal ? "causal " : "", spec->is_backward ? "backward " : "",
        portile_dtype_name(spec->dtype), portile_dtype_name(spec->out_dtype),
        spec->mixes_types ? " and the next types" : "", spec->m, spec->n, spec->d, spec->dv);
    describe_layout(spec, &text);
    if (spec->has_state)
        sweep_append(&text, ", a state of %" PRId64 " keys", spec->past);
    sweep_append(&text, "%s%s%s", pieces[spec->pieces], masks[spec->mask],
                 spec->has_hidden_nan ? " over NaN" : "");
    if (spec->has_scale)
        sweep_append(&text, ", scale %g", spec->scale);
    if (spec->nan_in)
        sweep_append(&text, ", %s in %.*s", spec->is_infinite ? "an Inf" : "a NaN",
                     spec->nan_in == 'g' ? 5 : 1, spec->nan_in == 'g' ? "d_out" : &spec->nan_in);
    if (spec->tiles_per_launch)
        sweep_append(&text, ", %d tiles a launch", spec->tiles_per_launch);
    return text;
}

/* Each token meets a state, and each query some keys directly. */
static int64_t work_of(const taylor_case *spec)
{
    const int64_t calls = spec->pieces == TOKEN_BY_TOKEN ? spec->m + spec->n : 1;
    const int64_t direct = spec->n < 256 || spec->checks_all ? spec->n : 256;
    return op_shape_count(&spec->batch) * (spec->is_backward ? 3 : 1) *
           ((spec->m + spec->n + 32 * calls) * taylor_features(spec->d) * (spec->dv + 16) +
            spec->m * direct * (spec->d + spec->dv));
}

void taylor_run_case(sweep_context *context, const taylor_case *given)
{
    taylor_case spec = *given;
    if (!spec.has_m)
        spec.m = spec.n;
    spec.has_state |= spec.past > 0 || spec.pieces;
    const sweep_text description = describe(&spec);
    spec.key_batch = sweep_shape_or(spec.key_batch, spec.batch);
    sweep_run_trial(context,
                    &(sweep_trial){.op = spec.is_backward ? &op_taylor_attention_backward
                                                          : &op_taylor_attention,
                                   .spec = &spec,
                                   .prepare = taylor_prepare,
                                   .run = run,
                                   .verify = verify,
                                   .refusal = spec.may_be_refused ? "workspace_bytes" : NULL,
                                   .may_succeed = spec.may_be_refused,
                                   .forced.tiles_per_launch = spec.tiles_per_launch,
                                   .description = description,
                                   .work = work_of(&spec),
                                   .workspace_bytes = spec.workspace_bytes,
                                   .repeat = spec.repeat,
                                   .ignores_workspace = !spec.is_backward && spec.d <= 64});
}
