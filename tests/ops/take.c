/* The record of take, with its reference. */
#include "cl/take/take.h"
#include "programs.h"
#include "refusal.h"
#include "tests/fuzz/draft.h"

enum { TABLE, INDICES, OUT };

static portile_status run(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    return portile_take(call->device, &x[TABLE], &x[INDICES], &x[OUT], options);
}

/* `place` counts the tensor's elements in row-major order. */
static double element_at(const op_call *call, int tensor, int64_t place)
{
    const portile_tensor *view = &call->tensors[tensor];
    op_matrix one = {call->contents[tensor], view->dtype, .offset = view->offset};
    for (int axis = view->rank - 1; axis >= 0; place /= view->shape[axis--])
        one.offset += place % view->shape[axis] * view->strides[axis];
    return op_read(&one, 0, 0);
}

static bool reference(const op_call *call, const op_region *region, op_exact *exact)
{
    const op_matrix out = op_matrix_of(call, OUT, OUT, region->batch);
    const int64_t width = op_elements(&call->tensors[OUT]) / op_elements(&call->tensors[INDICES]);
    for (int64_t i = 0; i < region->rows.count; i++) {
        const int64_t first = (region->batch * out.rows + op_line(&region->rows, i)) * out.cols;
        for (int64_t j = 0; j < region->cols.count; j++, exact++) {
            const int64_t place = first + op_line(&region->cols, j);
            const int64_t index = (int64_t)element_at(call, INDICES, place / width);
            const bool exists = index >= 0 && index < call->tensors[TABLE].shape[0];
            exact->value = exists ? element_at(call, TABLE, index * width + place % width) : NAN;
        }
    }
    return true;
}

/* The indices get some of the result's first axes, and the table gets the others. */
static void draft(drafter *d)
{
    portile_tensor *x = d->call->tensors;
    draft_matrices(d, OUT, d->m, d->n);
    x[INDICES] = (portile_tensor){PORTILE_I32, .rank = fuzz_below(d->input, x[OUT].rank + 1)};
    x[TABLE] = (portile_tensor){x[OUT].dtype, .rank = 1, .shape = {d->k}};
    for (int axis = 0; axis < x[OUT].rank; axis++) {
        if (axis < x[INDICES].rank)
            x[INDICES].shape[axis] = x[OUT].shape[axis];
        else if (x[TABLE].rank < PORTILE_MAX_RANK)
            x[TABLE].shape[x[TABLE].rank++] = x[OUT].shape[axis];
    }
    draft_strides(d, TABLE);
    draft_strides(d, INDICES);
}

static const op_example examples[] = {
    {"the sample", AS_SAMPLE, .shapes = {{7, 10}, {6, 6}, {6, 6, 10}}, .values = {2, 6, 2}},
    {"take", FOR_FAULTS, .shapes = {{50, 256}, {300}, {300, 256}}, .on_hopper = "take"},
    {0},
};

static const op_refusal refusals[] = {
    {"a table of integers", "table out", DTYPE, PORTILE_I32, .words = {"i32"}},
    {"mismatched types", "table out", DTYPE, PORTILE_F16, .words = {"f16", "f32"}},
    {"indices that are floats", "indices", DTYPE, PORTILE_F32, .words = {"f32", "i32"}},
    REFUSES_SCALARS("all"),
    {"mismatched widths", "table out", COLS, 9, .words = {"9", "10"}},
    {"too few indices", "indices", COLS, 1, .words = {"1", "6"}},
    {0},
};

static void programs(const op_target *target)
{
    row_programs(target, ptl_cl_take_spec, "take",
                 (ptl_cl_row_traits){.kind = ROW_KIND(PORTILE_F32, 0, 0, PORTILE_F32)});
}

extern const op_group take_group;

const op_record op_take = {
    .name = "portile_take",
    .tensors = {{"table", .role = OP_INPUT},
                {"indices", OP_INPUT, .dtype = PORTILE_I32},
                {"out", .role = OP_OUTPUT}},
    .defaults.take = PORTILE_ELEMENTWISE_OPTIONS_INIT,
    .run = run,
    .reference = reference,
    .flops = op_count_outputs,
    .examples = examples,
    .refusals = refusals,
    .group = &take_group,
    .draft = draft,
    .programs = programs,
};
