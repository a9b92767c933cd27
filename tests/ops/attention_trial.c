/* Runs a case of fused attention, and judges its results. */
#include "attention_trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    FULL_CHECK_TERMS = 6 * 1000 * 1000, /* a larger case is checked on sampled rows */
    LONGEST_STRETCH = 32,               /* one of this many rows is always among them */
    FEWEST_FOR_A_NORM = 1000
};

attention_case attention_complete(const attention_case *given)
{
    attention_case spec = *given;
    spec.group += !spec.group;
    spec.z += !spec.z && !spec.is_empty;
    spec.h = spec.h || spec.is_empty ? spec.h : spec.group;
    spec.out_dtype = spec.out_dtype ? spec.out_dtype : spec.dtype;
    spec.mask_dtype = spec.mask_dtype ? spec.mask_dtype : spec.dtype;
    spec.gain = spec.gain != 0 ? spec.gain : 1;
    spec.has_lengths |= spec.lengths || spec.page_size;
    spec.packs_keys |= spec.key_starts != NULL;
    spec.packs_queries |= spec.query_starts || spec.packs_keys;
    return spec;
}

static int64_t count_terms(const attention_case *spec)
{
    const int64_t keys = spec->packs_keys && spec->z ? spec->n / spec->z : spec->n;
    return (spec->packs_queries ? 1 : spec->z) * spec->h * spec->m * keys *
           (spec->d + spec->dv + 8) * (spec->is_backward ? 3 : 1);
}

void attention_count_error(attention_tally *sums, const sweep_element *at)
{
    if (!isfinite(at->exact.value) || at->exact.value == 0)
        return;
    sums->count++;
    sums->error_squares += (at->actual - at->exact.value) * (at->actual - at->exact.value);
    sums->value_squares += at->exact.value * at->exact.value;
    sums->slack_squares += at->exact.slack * at->exact.slack;
}

static bool judge_lse(sweep_element *at, void *user)
{
    (void)user;
    return isinf(at->exact.slack) || (at->exact.value == INFINITY && isnan(at->actual)) ||
           sweep_is_within_bound(at);
}

static bool judge_out(sweep_element *at, void *user)
{
    attention_tally *sums = user;
    const attention_case *spec = sums->spec;
    const int64_t known = at->row - (spec->m - spec->result_count);
    if (known >= 0)
        at->exact = (op_exact){spec->results[known], .slack = 1e-6 * spec->results[known]};
    /* An infinite v gives NaN where its weight underflows. */
    if (isinf(at->exact.slack) || (isinf(at->exact.value) && isnan(at->actual)))
        return true;
    attention_count_error(sums, at);
    return sweep_is_within_bound(at);
}

static bool has_normal_inputs(const attention_case *spec)
{
    return spec->values == NORMAL_LOGITS && spec->gain == 1 && !spec->value_of &&
           fabsf(spec->scale) * sqrt((double)spec->d) <= 4 &&
           !((spec->q | spec->k | spec->v) & (ANY_SAME | OVERLAPPING));
}

bool attention_is_within_norm(sweep_context *context, const attention_tally *sums, double bound)
{
    const attention_case *spec = sums->spec;
    if (sums->count < FEWEST_FOR_A_NORM || !has_normal_inputs(spec))
        return true;
    const double error = sqrt(sums->error_squares / sums->value_squares);
    return error <= bound ||
           sweep_fail(context, "the Frobenius error is %.2e, above %.1e", error, bound);
}

/* The first row, the last, and one from each stretch of rows. */
int64_t attention_sample_rows(const attention_case *spec, int64_t batch, int64_t count,
                              int64_t *rows)
{
    const int64_t wanted = spec->plants[0].is_given ? 1 : 1 + count_terms(spec) / FULL_CHECK_TERMS;
    const int64_t stretch = wanted < LONGEST_STRETCH ? wanted : LONGEST_STRETCH;
    sweep_random random = {(uint64_t)batch};
    int64_t listed = 0;
    int64_t drawn = 0;
    for (int64_t m = 0; m < count; m++) {
        if (m % stretch == 0)
            drawn = m + sweep_random_below(&random, stretch);
        if (m == drawn || m == 0 || m == count - 1)
            rows[listed++] = m;
    }
    return listed;
}

static bool verify(sweep_attempt *attempt, const void *given)
{
    const attention_case *spec = given;
    attention_tally sums = {.spec = spec};
    int64_t *rows = calloc((size_t)spec->m + 1, sizeof *rows);
    bool passed = sweep_has_memory(attempt->context, rows);
    const op_shape batches = op_batch(&attempt->call, ATTENTION_OUT);
    for (int64_t batch = 0; passed && batch < op_shape_count(&batches); batch++) {
        const op_lines sampled = {attention_sample_rows(spec, batch, spec->m, rows),
                                  .listed = rows};
        const op_region out = {ATTENTION_OUT, batch, sampled, {.count = spec->dv}};
        const op_region lse = {ATTENTION_LSE, batch, sampled, {.count = !spec->lacks_lse}};
        passed = sweep_judge_region(attempt, &out, judge_out, &sums) &&
                 sweep_judge_region(attempt, &lse, judge_lse, NULL);
    }
    free(rows);
    const double bound =
        fmax(attention_norm_bound(spec->dtype), attention_norm_bound(spec->out_dtype));
    return passed && attention_is_within_norm(attempt->context, &sums, bound) &&
           (spec->plants[0].is_given ||
            (sweep_has_no_nan(attempt, ATTENTION_OUT) &&
             (spec->lacks_lse || sweep_has_no_nan(attempt, ATTENTION_LSE))));
}

static void describe_mask(sweep_text *text, const attention_case *spec)
{
    static const char *const kinds[] = {"",         "random", "padding",
                                        "last-ten", "lowest", "lowest-padding"};
    if (!spec->mask)
        return;
    sweep_append(text, ", %s %s mask (", kinds[spec->mask], portile_dtype_name(spec->mask_dtype));
    for (int axis = 0; axis < 4; axis++)
        sweep_append(text, "%c%c", spec->mask_axes >> axis & 1 ? '1' : "ZHMN"[axis], ",,,)"[axis]);
}

static void describe_options(sweep_text *text, const attention_case *spec)
{
    const struct {
        bool is_set;
        const char *words;
        double number;
    } options[] = {{spec->group > 1, "groups of", (double)spec->group},
                   {spec->is_causal, "causal", NAN},
                   {spec->offset != 0, "offset", (double)spec->offset},
                   {spec->has_left, "left", (double)spec->left},
                   {spec->has_right, "right", (double)spec->right},
                   {spec->has_scale, "scale", spec->scale},
                   {spec->softcap != 0, "softcap", spec->softcap},
                   {spec->has_sinks, "sinks", NAN},
                   {spec->has_lengths, "lengths", NAN},
                   {spec->page_size != 0, "pages of", (double)spec->page_size},
                   {spec->packs_queries, "packed queries", NAN},
                   {spec->packs_keys, "packed keys", NAN},
                   {spec->lacks_lse, "no lse", NAN},
                   {spec->shared & 1 << ATTENTION_Q, "shared q", NAN},
                   {spec->shared & 1 << ATTENTION_K, "shared k", NAN},
                   {spec->shared & 1 << ATTENTION_V, "shared v", NAN},
                   {spec->spare_tokens != 0, "spare tokens", (double)spec->spare_tokens},
                   {spec->splits != 0, "splits", spec->splits},
                   {spec->gain != 1, "q and k times", spec->gain},
                   {spec->has_d_lse, "d_lse", NAN},
                   {spec->lacks & 1 << ATTENTION_Q, "no d_q", NAN},
                   {spec->lacks & 1 << ATTENTION_K, "no d_k", NAN},
                   {spec->lacks & 1 << ATTENTION_V, "no d_v", NAN},
                   {spec->merged != 0, "lse raised by", spec->merged},
                   {spec->hides_nans, "NaN in unseen keys", NAN}};
    for (int i = 0; i < SWEEP_COUNT(options); i++) {
        if (options[i].is_set)
            sweep_append(text, ", %s", options[i].words);
        if (options[i].is_set && !isnan(options[i].number))
            sweep_append(text, " %g", options[i].number);
    }
}

static sweep_text describe(const attention_case *spec)
{
    sweep_text text = {""};
    if (spec->name)
        sweep_append(&text, "%s: ", spec->name);
    sweep_append(&text,
                 "attention%s %s to %s Z=%" PRId64 " H=%" PRId64 " M=%" PRId64 " N=%" PRId64
                 " d=%" PRId64 " dv=%" PRId64,
                 spec->is_backward ? " backward" : "", portile_dtype_name(spec->dtype),
                 portile_dtype_name(spec->out_dtype), spec->z, spec->h, spec->m, spec->n, spec->d,
                 spec->dv);
    sweep_append_layout(&text, spec->layout);
    describe_mask(&text, spec);
    describe_options(&text, spec);
    sweep_append_form(&text, "q", spec->q);
    sweep_append_form(&text, "k", spec->k);
    sweep_append_form(&text, "v", spec->v);
    sweep_append_form(&text, "out", spec->out);
    sweep_append_form(&text, "others", spec->others);
    sweep_append_form(&text, "d_out", spec->d_out);
    sweep_append_form(&text, "gradients", spec->gradients);
    for (int i = 0; i < SWEEP_COUNT(spec->plants) && spec->plants[i].is_given; i++) {
        const attention_plant *plant = &spec->plants[i];
        sweep_append(&text, ", %s[%" PRId64 ",%" PRId64 "] = %.10g",
                     op_attention_backward.tensors[plant->tensor].name, plant->row, plant->col,
                     plant->value);
    }
    return text;
}

void attention_run_case(sweep_context *context, const attention_case *given)
{
    const attention_case spec = attention_complete(given);
    const int64_t elements = spec.z * spec.h * (spec.m + spec.n) * (spec.d + spec.dv);
    const op_record *const records[2][2] = {
        {&op_attention, &op_blocksparse_attention},
        {&op_attention_backward, &op_blocksparse_attention_backward}};
    sweep_run_trial(
        context,
        &(sweep_trial){.op = records[spec.is_backward][spec.layout.block != 0],
                       .spec = &spec,
                       .prepare = spec.is_backward ? attention_backward_prepare : attention_prepare,
                       .verify = spec.is_backward ? attention_backward_verify : verify,
                       .description = describe(&spec),
                       .layout = spec.layout,
                       .forced = {.splits = spec.splits, .tiles_per_launch = spec.tiles_per_launch},
                       .work = 2 * count_terms(&spec) + SWEEP_WORK_PER_ELEMENT * elements,
                       .workspace_bytes = spec.workspace_bytes,
                       .repeat = spec.repeat});
}
