#include "softmax_trial.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef struct operands {
    const softmax_case *spec;
    sweep_layout layout;
    sweep_matrix own_input, own_d_out, result, relative;
    const sweep_matrix *input, *d_out; /* either may be the result */
    /* Room for one row. */
    int64_t *columns;
    double *x, *dy;
    sweep_exact *exact;
    sweep_exact *sums; /* backward, each element of the relative logits, row-major */
} operands;

#define TENSORS_OF(x)                                                                       \
    (sweep_tensor *[]){&(x)->own_input.tensor, &(x)->own_d_out.tensor, &(x)->result.tensor, \
                       &(x)->relative.tensor},                                              \
        4

/* A row of the logits. Its stored columns are in the operands' `columns`. */
typedef struct row {
    int64_t batch, m;
    int64_t stored, visible; /* the masked ones come last */
    sweep_slice input, d_out, result, relative;
} row;

static row find_row(const operands *all, int64_t index)
{
    const softmax_case *spec = all->spec;
    const int64_t batch = index / spec->m;
    row found = {.batch = batch,
                 .m = index % spec->m,
                 .input = sweep_slice_of(&spec->batch, all->input, batch),
                 .d_out = sweep_slice_of(&spec->batch, all->d_out, batch),
                 .result = sweep_slice_of(&spec->batch, &all->result, batch),
                 .relative = sweep_slice_of(&spec->batch, &all->relative, batch)};
    for (int64_t n = 0; n < spec->n; n++) {
        if (sweep_locate(&found.result, found.m, n) == SWEEP_ABSENT)
            continue;
        all->columns[found.stored++] = n;
        found.visible += !spec->is_causal || n <= found.m + spec->query_offset;
    }
    return found;
}

/* Negative if the entry has no relative logit. */
static int64_t relative_column(const softmax_case *spec, int64_t m, int64_t n)
{
    const int64_t column = spec->extent - 1 - (m + spec->query_offset) + n;
    return column < spec->extent ? column : -1;
}

static int64_t count_rows(const softmax_case *spec)
{
    return sweep_shape_count(&spec->batch) * spec->m;
}

static int64_t count_relative_rows(const operands *all)
{
    return sweep_shape_count(&all->relative.batch) * all->relative.rows;
}

/* Which of them serves a row of the logits. */
static int64_t relative_row(const operands *all, const row *line)
{
    const sweep_shape *whole = &all->spec->batch;
    const sweep_shape *own = &all->relative.batch;
    int64_t index = line->m % all->relative.rows;
    int64_t place = all->relative.rows;
    int64_t batch = line->batch;
    for (int back = 1; back <= own->rank; back++) {
        const int64_t length = whole->sizes[whole->rank - back];
        index += batch % length % own->sizes[own->rank - back] * place;
        place *= own->sizes[own->rank - back];
        batch /= length;
    }
    return index;
}

/* ---- Making the operands ---- */

static double draw_logit(softmax_logits kind, const row *line, int64_t place, sweep_random *random)
{
    const double noise = 2 * sweep_random_normal(random);
    switch (kind) {
    case ENORMOUS:
        return (line->m % 2 ? -60000 : 60000) + 4 * noise;
    case SLOPED:
        return (line->m % 2 ? -200 : 200) * (double)place / (double)line->visible + noise;
    case FAINT:
        return place % 4 == 0 ? noise / 4 : noise - 86;
    case MOSTLY_GONE:
        return line->m % 3 == 1 || place < line->visible - 3 ? -INFINITY : noise;
    case SPOILT:
        if (line->m % 4 == 1 && place == line->visible / 2)
            return INFINITY;
        return line->m % 4 == 2 || (line->m % 4 == 0 && place == line->visible - 1) ? NAN : noise;
    default:
        return noise;
    }
}

static double if_all_masked(const softmax_case *spec)
{
    return spec->zero_masked_rows ? 0 : NAN;
}

/* Backward, the input is what a forward call would have left. */
static void fill_row(const operands *all, const row *line, sweep_random *random)
{
    const softmax_case *spec = all->spec;
    for (int64_t i = 0; i < line->stored; i++)
        all->x[i] = i < line->visible ? draw_logit(spec->logits, line, i, random) : -INFINITY;
    if (spec->is_backward)
        sweep_define_softmax(all->x, line->stored, if_all_masked(spec), all->exact);
    const int d_out_exponent = spec->types.d_out == PORTILE_F16 ? 0 : spec->d_out_exponent;
    for (int64_t i = 0; i < line->stored; i++) {
        const int64_t n = all->columns[i];
        if (!spec->is_backward) {
            sweep_set(&line->input, line->m, n, i < line->visible ? all->x[i] : NAN);
            continue;
        }
        sweep_set(&line->input, line->m, n, all->exact[i].value);
        sweep_set(&line->d_out, line->m, n,
                  i < line->visible ? ldexp(sweep_random_normal(random), d_out_exponent) : NAN);
    }
}

static bool make_relative(sweep_attempt *attempt, operands *all)
{
    const softmax_case *spec = all->spec;
    all->relative =
        (sweep_matrix){.batch = spec->relative_batch.given ? spec->relative_batch : spec->batch,
                       .rows = spec->has_one_relative_row ? 1 : spec->m,
                       .cols = spec->extent,
                       .lacks_rows = spec->is_vector};
    if (!sweep_matrix_make(attempt, spec->types.relative, spec->relative,
                           spec->is_backward ? SWEEP_OUTPUT : SWEEP_INPUT, &all->relative))
        return false;
    if (!spec->is_backward) {
        sweep_tensor_fill_normal(&all->relative.tensor, &attempt->random);
        return true;
    }
    all->sums = calloc((size_t)(count_relative_rows(all) * spec->extent) + 1, sizeof *all->sums);
    return all->sums || sweep_fail(attempt->context, "the host is out of memory");
}

static bool make_matrices(sweep_attempt *attempt, operands *all)
{
    const softmax_case *spec = all->spec;
    sweep_matrix model = {.batch = spec->batch,
                          .rows = spec->m,
                          .cols = spec->n,
                          .lacks_rows = spec->is_vector,
                          .layout = spec->block ? &all->layout : NULL};
    all->result = model;
    if (spec->input_batch.given)
        model.batch = spec->input_batch;
    all->own_input = all->own_d_out = model;
    all->input = spec->place == OVER_INPUT ? &all->result : &all->own_input;
    all->d_out = spec->place == OVER_D_OUT ? &all->result : &all->own_d_out;
    return sweep_matrix_make(attempt, spec->types.result, spec->result, SWEEP_OUTPUT,
                             &all->result) &&
           (spec->place == OVER_INPUT || sweep_matrix_make(attempt, spec->types.input, spec->input,
                                                           SWEEP_INPUT, &all->own_input)) &&
           (!spec->is_backward || spec->place == OVER_D_OUT ||
            sweep_matrix_make(attempt, spec->types.d_out, spec->d_out, SWEEP_INPUT,
                              &all->own_d_out)) &&
           (!spec->extent || make_relative(attempt, all));
}

static bool make_operands(sweep_attempt *attempt, const softmax_case *spec, operands *all)
{
    const size_t room = (size_t)spec->n + 1;
    *all = (operands){.spec = spec,
                      .columns = calloc(room, sizeof *all->columns),
                      .x = calloc(room, sizeof *all->x),
                      .dy = calloc(room, sizeof *all->dy),
                      .exact = calloc(room, sizeof *all->exact)};
    if (!all->columns || !all->x || !all->dy || !all->exact)
        return sweep_fail(attempt->context, "the host is out of memory");
    if (spec->block) {
        all->layout = (sweep_layout){.block = spec->block,
                                     .mask = spec->mask,
                                     .has_one_head = spec->one_head_layout,
                                     .heads = spec->batch.sizes[1],
                                     .block_rows = spec->m / spec->block,
                                     .block_cols = spec->n / spec->block};
        if (!sweep_layout_make(attempt, &all->layout))
            return false;
    }
    if (!make_matrices(attempt, all))
        return false;
    for (int64_t index = 0; index < count_rows(spec); index++) {
        const row line = find_row(all, index);
        fill_row(all, &line, &attempt->random);
    }
    return sweep_upload_all(attempt, TENSORS_OF(all));
}

static void free_operands(operands *all)
{
    sweep_free_all(TENSORS_OF(all));
    sweep_layout_free(&all->layout);
    free(all->columns);
    free(all->x);
    free(all->dy);
    free(all->exact);
    free(all->sums);
}

/* ---- Judging the result ---- */

/* A subnormal result would be within its bound, but would slow the product that takes it. */
static bool check_element(sweep_context *context, const sweep_slice *slice, int64_t m, int64_t n,
                          sweep_exact expected)
{
    const double actual = sweep_after(slice, m, n);
    if (actual != 0 && fabs(actual) < FLT_MIN)
        return sweep_fail(context, "got the subnormal %.9g at row %" PRId64 ", column %" PRId64,
                          actual, m, n);
    return sweep_check_element(context, slice, m, n, expected);
}

static bool check_result(sweep_context *context, const operands *all, const row *line)
{
    for (int64_t i = 0; i < line->stored; i++)
        if (!check_element(context, &line->result, line->m, all->columns[i], all->exact[i]))
            return false;
    return true;
}

static bool check_forward(sweep_context *context, const operands *all, const row *line)
{
    const softmax_case *spec = all->spec;
    for (int64_t i = 0; i < line->visible; i++) {
        const int64_t column = relative_column(spec, line->m, all->columns[i]);
        all->x[i] = spec->scale * sweep_before(&line->input, line->m, all->columns[i]);
        if (column >= 0)
            all->x[i] +=
                sweep_before(&line->relative, spec->has_one_relative_row ? 0 : line->m, column);
    }
    for (int64_t i = line->visible; i < line->stored; i++)
        all->x[i] = -INFINITY;
    sweep_define_softmax(all->x, line->stored, if_all_masked(spec), all->exact);
    return check_result(context, all, line);
}

static void add_relative_gradient(const operands *all, const row *line)
{
    const softmax_case *spec = all->spec;
    /* A sum's own roundings add half as much again to the bounds of its terms. */
    const double growth = count_relative_rows(all) < count_rows(spec) ? 1.5 : 1;
    sweep_exact *sums = all->sums + relative_row(all, line) * spec->extent;
    sweep_define_softmax_gradient(all->x, all->dy, line->visible, 1, all->exact);
    for (int64_t i = 0; i < line->visible; i++) {
        const int64_t column = relative_column(spec, line->m, all->columns[i]);
        if (column < 0)
            continue;
        sums[column].value += all->exact[i].value;
        sums[column].slack += growth * all->exact[i].slack;
    }
}

/* A relative logit that no visible entry used has a gradient of 0. */
static bool check_relative_gradient(sweep_context *context, const operands *all)
{
    const sweep_matrix *relative = &all->relative;
    for (int64_t index = 0; index < count_relative_rows(all); index++) {
        const int64_t batch = index / relative->rows;
        const sweep_slice slice = sweep_slice_of(&relative->batch, relative, batch);
        for (int64_t column = 0; column < relative->cols; column++) {
            if (!check_element(context, &slice, index % relative->rows, column,
                               all->sums[index * relative->cols + column]))
                return sweep_fail(context, " of d_rel_logits in batch %" PRId64, batch);
        }
    }
    return true;
}

static bool check_backward(sweep_context *context, const operands *all, const row *line)
{
    for (int64_t i = 0; i < line->visible; i++) {
        all->x[i] = sweep_before(&line->input, line->m, all->columns[i]);
        all->dy[i] = sweep_before(&line->d_out, line->m, all->columns[i]);
    }
    sweep_define_softmax_gradient(all->x, all->dy, line->visible, all->spec->scale, all->exact);
    for (int64_t i = line->visible; i < line->stored; i++)
        all->exact[i] = (sweep_exact){0, 0};
    if (!check_result(context, all, line))
        return false;
    if (all->sums)
        add_relative_gradient(all, line);
    return true;
}

static bool verify(sweep_context *context, const operands *all)
{
    for (int64_t index = 0; index < count_rows(all->spec); index++) {
        const row line = find_row(all, index);
        if (!(all->spec->is_backward ? check_backward : check_forward)(context, all, &line))
            return sweep_fail(context, " in batch %" PRId64, index / all->spec->m);
    }
    return !all->sums || check_relative_gradient(context, all);
}

/* ---- The case ---- */

static portile_status call(portile_device *device, const operands *all)
{
    const softmax_case *spec = all->spec;
    const portile_layout *layout = all->layout.handle;
    const portile_tensor *input = &all->input->tensor.view;
    const portile_tensor *d_out = &all->d_out->tensor.view;
    const portile_tensor *result = &all->result.tensor.view;
    const portile_tensor *relative = spec->extent ? &all->relative.tensor.view : NULL;
    portile_softmax_options options = PORTILE_SOFTMAX_OPTIONS_INIT;
    options.rel_logits = relative; /* backward it is all NaN, and must not be read */
    options.query_offset = spec->query_offset;
    options.is_causal = spec->is_causal;
    options.zero_masked_rows = spec->zero_masked_rows;
    if (spec->has_scale)
        options.scale = spec->scale;
    if (!spec->is_backward)
        return layout ? portile_blocksparse_softmax(device, layout, input, result, &options)
                      : portile_softmax(device, input, result, &options);
    return layout ? portile_blocksparse_softmax_backward(device, layout, input, d_out, result,
                                                         relative, &options)
                  : portile_softmax_backward(device, input, d_out, result, relative, &options);
}

static portile_status call_in_launches(const sweep_attempt *attempt, const operands *all)
{
    sweep_force(attempt->context, attempt->device,
                (ptl_forced){.tiles_per_launch = all->spec->tiles_per_launch});
    const portile_status status = call(attempt->device, all);
    sweep_force(attempt->context, attempt->device, (ptl_forced){0});
    return status;
}

static bool passes(sweep_attempt *attempt, const void *spec)
{
    operands all;
    const bool passed = make_operands(attempt, spec, &all) &&
                        sweep_called(attempt, call_in_launches(attempt, &all)) &&
                        sweep_download_all(attempt, TENSORS_OF(&all)) &&
                        (attempt->is_repeat || verify(attempt->context, &all));
    free_operands(&all);
    return passed;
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
    if (spec->block)
        sweep_append_layout(&text, spec->block, spec->mask, spec->one_head_layout);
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
    return count_rows(spec) * spec->n * SWEEP_WORK_PER_ELEMENT * (sweep_is_host(context) ? 32 : 2);
}

void softmax_run_case(sweep_context *context, const softmax_case *given)
{
    softmax_case spec = *given;
    if (!spec.has_scale)
        spec.scale = 1;
    if (spec.block && !spec.batch.given)
        spec.batch = (sweep_shape){true, 2, {1, 1}};
    if (!spec.is_backward && spec.place == OVER_D_OUT)
        spec.place = OVER_INPUT;
    if (spec.place == OVER_INPUT)
        spec.types.input = spec.types.result;
    if (spec.place == OVER_D_OUT)
        spec.types.d_out = spec.types.result;
    sweep_run_trial(context, &(sweep_trial){.spec = &spec,
                                            .passes = passes,
                                            .description = describe(&spec),
                                            .work = work_of(context, &spec),
                                            .workspace_bytes = spec.workspace_bytes,
                                            .repeat = spec.repeat,
                                            .ignores_workspace = true});
}
