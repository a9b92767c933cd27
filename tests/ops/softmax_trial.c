#include "softmax_trial.h"

#include "softmax.h"
#include "tests/sweep/judge.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Room for one row of logits. */
typedef struct row {
    op_matrix input, d_out;
    int64_t m;
    softmax_columns columns;
    double *logits;
    op_exact *weights;
} row;

static double draw_logit(softmax_logits kind, const row *line, int64_t place, sweep_random *random)
{
    const double noise = 2 * sweep_random_normal(random);
    const int64_t visible = line->columns.visible;
    switch (kind) {
    case ENORMOUS:
        return (line->m % 2 ? -60000 : 60000) + 4 * noise;
    case SLOPED:
        return (line->m % 2 ? -200 : 200) * (double)place / (double)visible + noise;
    case FAINT:
        return place % 4 == 0 ? noise / 4 : noise - 86;
    case MOSTLY_GONE:
        return line->m % 3 == 1 || place < visible - 3 ? -INFINITY : noise;
    case SPOILT:
        if (line->m % 4 == 1 && place == visible / 2)
            return INFINITY;
        return line->m % 4 == 2 || (line->m % 4 == 0 && place == visible - 1) ? NAN : noise;
    default:
        return noise;
    }
}

/* Backward, the input is what a forward call would have left. */
static void fill_row(sweep_attempt *attempt, const softmax_case *spec, row *line)
{
    const softmax_columns *columns = &line->columns;
    softmax_find_columns(&attempt->call, &line->input, line->m, &line->columns);
    for (int64_t i = 0; i < columns->stored; i++)
        line->logits[i] =
            i < columns->visible ? draw_logit(spec->logits, line, i, &attempt->random) : -INFINITY;
    if (spec->is_backward)
        softmax_of_row(line->logits, columns->stored, spec->zero_masked_rows ? 0 : NAN,
                       line->weights);
    const int exponent = spec->types.d_out == PORTILE_F16 ? 0 : spec->d_out_exponent;
    for (int64_t i = 0; i < columns->stored; i++) {
        const int64_t n = columns->listed[i];
        if (!spec->is_backward) {
            sweep_set(&line->input, line->m, n, i < columns->visible ? line->logits[i] : NAN);
            continue;
        }
        sweep_set(&line->input, line->m, n, line->weights[i].value);
        sweep_set(&line->d_out, line->m, n,
                  i < columns->visible ? ldexp(sweep_random_normal(&attempt->random), exponent)
                                       : NAN);
    }
}

static bool fill(sweep_attempt *attempt, const softmax_case *spec)
{
    const size_t room = (size_t)spec->n + 1;
    row line = {.columns.listed = calloc(room, sizeof(int64_t)),
                .logits = calloc(room, sizeof(double)),
                .weights = calloc(room, sizeof(op_exact))};
    const bool fits = line.columns.listed && line.logits && line.weights;
    const int result = op_first_output(attempt->call.op);
    for (int64_t batch = 0; fits && batch < op_shape_count(&spec->batch); batch++) {
        line.input = op_matrix_of(&attempt->call, SOFTMAX_A, result, batch);
        if (spec->is_backward)
            line.d_out = op_matrix_of(&attempt->call, SOFTMAX_D_OUT, result, batch);
        for (line.m = 0; line.m < spec->m; line.m++)
            fill_row(attempt, spec, &line);
    }
    free(line.columns.listed);
    free(line.logits);
    free(line.weights);
    return sweep_has_memory(attempt->context, fits);
}

static bool make_relative(sweep_attempt *attempt, const softmax_case *spec, unsigned lacks)
{
    const int tensor = spec->is_backward ? SOFTMAX_D_REL : SOFTMAX_REL;
    if (!sweep_make_matrices(attempt, tensor, spec->types.relative, spec->relative,
                             (sweep_matrices){sweep_shape_or(spec->relative_batch, spec->batch),
                                              spec->has_one_relative_row ? 1 : spec->m,
                                              spec->extent, lacks}))
        return false;
    /* Backward it is all NaN, and must not be read. */
    attempt->call.options.softmax.rel_logits = &attempt->call.tensors[tensor];
    if (!spec->is_backward)
        sweep_tensor_fill_normal(&attempt->tensors[tensor], &attempt->random);
    return true;
}

static bool prepare(sweep_attempt *attempt, const void *given)
{
    const softmax_case *spec = given;
    portile_softmax_options *options = &attempt->call.options.softmax;
    options->query_offset = spec->query_offset;
    options->is_causal = spec->is_causal;
    options->zero_masked_rows = spec->zero_masked_rows;
    if (spec->has_scale)
        options->scale = spec->scale;

    const int result = op_first_output(attempt->call.op);
    sweep_matrices shape = {spec->batch, spec->m, spec->n, spec->is_vector ? OP_LACKS_ROWS : 0};
    if (!sweep_make_matrices(attempt, result, spec->types.result, spec->result, shape))
        return false;
    shape.batch = sweep_shape_or(spec->input_batch, spec->batch);
    for (int input = 0; input < result; input++) {
        if (spec->place == (input ? OVER_D_OUT : OVER_INPUT))
            sweep_run_in_place(attempt, input, result);
        else if (!sweep_make_matrices(attempt, input, input ? spec->types.d_out : spec->types.input,
                                      input ? spec->d_out : spec->input, shape))
            return false;
    }
    return (!spec->extent || make_relative(attempt, spec, shape.lacks)) && fill(attempt, spec);
}

/* A subnormal result would be within its bound, but would slow the GEMM that takes it. */
static bool judge(sweep_element *at, void *user)
{
    (void)user;
    if (at->actual != 0 && fabs(at->actual) < FLT_MIN)
        return sweep_fail(at->attempt->context, "got the subnormal %.9g", at->actual);
    return sweep_is_within_bound(at);
}

static bool verify(sweep_attempt *attempt, const void *spec)
{
    (void)spec;
    return sweep_judge_all(attempt, op_first_output(attempt->call.op), judge, NULL) &&
           sweep_judge_all(attempt, SOFTMAX_D_REL, judge, NULL);
}

static sweep_layout layout_of(const softmax_case *spec)
{
    return (sweep_layout){spec->block, spec->mask, spec->one_head_layout};
}

static sweep_text describe(const softmax_case *spec)
{
    static const char *const kinds[] = {"spread", "enormous",    "sloped",
                                        "faint",  "mostly -Inf", "spoilt"};
    static const char *const places[] = {"", ", in place", ", over d_out"};
    sweep_text text = {""};
    if (spec->name)
        sweep_append(&text, "%s: ", spec->name);
    sweep_append(&text, "softmax %s", portile_dtype_name(spec->types.input));
    if (spec->is_backward)
        sweep_append(&text, " backward with %s", portile_dtype_name(spec->types.d_out));
    sweep_append(&text, " to %s M=%" PRId64 " N=%" PRId64 "%s",
                 portile_dtype_name(spec->types.result), spec->m, spec->n,
                 spec->is_vector ? ", 1-D" : "");
    sweep_append_batch(&text, "batch", &spec->batch);
    sweep_append_batch(&text, "input's batch", &spec->input_batch);
    sweep_append_layout(&text, layout_of(spec));
    sweep_append_form(&text, "input", spec->input);
    sweep_append_form(&text, "d_out", spec->is_backward ? spec->d_out : PACKED);
    sweep_append_form(&text, "result", spec->result);
    sweep_append(&text, "%s, %s logits, scale %g%s, offset %" PRId64 "%s", places[spec->place],
                 kinds[spec->logits], spec->scale, spec->is_causal ? ", causal" : "",
                 spec->query_offset, spec->zero_masked_rows ? ", zero_masked_rows" : "");
    if (spec->is_backward && spec->d_out_exponent)
        sweep_append(&text, ", d_out times 2^%d", spec->d_out_exponent);
    if (spec->extent) {
        sweep_append(&text, ", %s relative logits E=%" PRId64 "%s",
                     portile_dtype_name(spec->types.relative), spec->extent,
                     spec->has_one_relative_row ? " in one row" : "");
        sweep_append_batch(&text, "their batch", &spec->relative_batch);
        sweep_append_form(&text, "their form", spec->relative);
    }
    return text;
}

/* The reference's exponentials are dear where the host itself is emulated. */
static int64_t work_of(const sweep_context *context, const softmax_case *spec)
{
    const int64_t scores = op_shape_count(&spec->batch) * spec->m * spec->n;
    /* On OpenCL, each entry of d_rel_logits takes a work-item. */
    return SWEEP_WORK_PER_ELEMENT *
           (sweep_is_host(context) ? 32 * scores : 2 * scores + spec->extent);
}

void softmax_run_case(sweep_context *context, const softmax_case *given)
{
    static const op_record *const records[2][2] = {
        {&op_softmax, &op_softmax_backward},
        {&op_blocksparse_softmax, &op_blocksparse_softmax_backward}};
    softmax_case spec = *given;
    if (!spec.has_scale)
        spec.scale = 1;
    if (spec.block && !spec.batch.given)
        spec.batch = (op_shape){true, 2, {1, 1}};
    if (!spec.is_backward && spec.place == OVER_D_OUT)
        spec.place = OVER_INPUT;
    if (spec.place == OVER_INPUT)
        spec.types.input = spec.types.result;
    if (spec.place == OVER_D_OUT)
        spec.types.d_out = spec.types.result;
    sweep_run_trial(context, &(sweep_trial){.op = records[spec.block > 0][spec.is_backward],
                                            .spec = &spec,
                                            .prepare = prepare,
                                            .verify = verify,
                                            .layout = layout_of(&spec),
                                            .forced.tiles_per_launch = spec.tiles_per_launch,
                                            .description = describe(&spec),
                                            .work = work_of(context, &spec),
                                            .workspace_bytes = spec.workspace_bytes,
                                            .repeat = spec.repeat,
                                            .ignores_workspace = true});
}
