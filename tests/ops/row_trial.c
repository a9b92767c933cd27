#include "row_trial.h"

#include "tests/sweep/operands.h"

enum { SMALL_ELEMENTS = 5000 };

typedef struct row_run {
    const row_family *family;
    row_case spec;
} row_run;

static bool prepare(sweep_attempt *attempt, const void *given)
{
    const row_run *run = given;
    const row_case *spec = &run->spec;
    const int out = op_first_output(attempt->call.op);
    for (int i = out; i >= 0; i--) {
        if (!spec->shapes[i].given)
            continue;
        const bool is_in_place = i == 0 && spec->is_in_place;
        if (is_in_place)
            sweep_run_in_place(attempt, i, out);
        else if (!sweep_make_tensor(attempt, i, spec->dtypes[i], spec->forms[i], &spec->shapes[i]))
            return false;
        if (i < out && spec->dtypes[i] != PORTILE_I32)
            sweep_tensor_fill_normal(&attempt->tensors[is_in_place ? out : i], &attempt->random);
    }
    run->family->adjust(attempt, spec);
    return true;
}

static bool is_within_bound(sweep_element *at, void *user)
{
    (void)user;
    return sweep_is_within_bound(at);
}

static bool verify(sweep_attempt *attempt, const void *given)
{
    const row_family *family = ((const row_run *)given)->family;
    return sweep_judge_all(attempt, op_first_output(attempt->call.op),
                           family->judge ? family->judge : is_within_bound, NULL);
}

static sweep_text describe(const op_record *op, const row_family *family, const row_case *spec)
{
    sweep_text text = {""};
    if (spec->name)
        sweep_append(&text, "%s: ", spec->name);
    sweep_append(&text, "%s%s", op->name, family->variant_names[spec->variant]);
    for (int i = 0; i < op_tensor_count(op); i++) {
        if (!spec->shapes[i].given || (i == 0 && spec->is_in_place))
            continue;
        sweep_append(&text, ", %s %s ", op->tensors[i].name, portile_dtype_name(spec->dtypes[i]));
        sweep_append_shape(&text, &spec->shapes[i]);
        sweep_append_form(&text, op->tensors[i].name, spec->forms[i]);
    }
    sweep_append(&text, "%s", spec->is_in_place ? ", in place" : "");
    return text;
}

void row_run_case(sweep_context *context, const op_record *op, const row_family *family,
                  row_case spec)
{
    const int out = op_first_output(op);
    spec.shapes[out] = sweep_shape_or(spec.shapes[out], spec.shapes[0]);
    for (int i = 0; i < out; i++)
        if (op->tensors[i].dtype)
            spec.dtypes[i] = op->tensors[i].dtype;
    sweep_run_trial(context, &(sweep_trial){.op = op,
                                            .spec = &(row_run){family, spec},
                                            .prepare = prepare,
                                            .verify = verify,
                                            .description = describe(op, family, &spec),
                                            .forced.tiles_per_launch = spec.tiles_per_launch,
                                            .work = 2 * SWEEP_WORK_PER_ELEMENT *
                                                    op_shape_count(&spec.shapes[out]),
                                            .repeat = spec.repeat});
}

void row_run_cases(sweep_context *context, const op_record *op, const row_family *family,
                   const row_case *cases, int count, bool mixes_types)
{
    static const portile_dtype mixes[][ROW_TENSORS] = {
        {F32, F32, F32, F32},  {F16, F16, F16, F16},  {BF16, BF16, BF16, BF16},
        {BF16, F32, F16, F32}, {F32, F16, BF16, F16}, {BF16, F32, F32, BF16}};
    /* A GPU's best unit brings its shuffles and predicated loads. */
    const bool is_served = context->kind == PLAIN_UNIT || !sweep_is_host(context);
    /* Oclgrind is slow, and the mixed cases take all the same paths there. */
    const int first = mixes_types && sweep_is_oclgrind(context) ? 3 : 0;
    /* Only `cpu` has a path of its own for the last mix. */
    const int end = mixes_types ? SWEEP_COUNT(mixes) - !sweep_is_host(context) : 3;
    for (int mix = first; is_served && mix < end; mix++) {
        /* A device that compiles slowly has one program for all types. */
        if (!sweep_owns(context, sweep_compiles_slowly(context) ? op_tensor_count(op) : mix))
            continue;
        for (int i = 0; i < count; i++) {
            row_case spec = cases[i];
            memcpy(spec.dtypes, mixes[mix], sizeof spec.dtypes);
            if (mix < 3 || op_shape_count(&spec.shapes[0]) <= SMALL_ELEMENTS)
                row_run_case(context, op, family, spec);
        }
    }
}

row_case row_draw_case(generator *g, const op_record *op)
{
    draw_room(g, 1 << 12);
    row_case spec = {.name = g->name, .repeat = g->repeat};
    spec.is_in_place = op->tensors[op_first_output(op)].in_place && draw_chance(g, 3);
    for (int i = 0; i < op_tensor_count(op); i++) {
        spec.dtypes[i] = draw_dtype(g);
        spec.forms[i] = draw_form(g, op->tensors[i].role);
    }
    return spec;
}

void row_set_full_nan(const op_matrix *x, int64_t row, int64_t col)
{
    if (row < x->rows && col < x->cols)
        sweep_store_bits(x->dtype, (void *)x->contents.data, op_locate(x, row, col),
                         x->dtype == PORTILE_F32 ? 0x7fffffff : 0x7fff);
}

op_shape row_shape_of(op_shape batch, int64_t cols)
{
    batch.given = true;
    batch.sizes[batch.rank++] = cols;
    return batch;
}
