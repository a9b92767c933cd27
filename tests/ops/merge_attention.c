/* The record of merge_attention, with its reference. */
#include "attention.h"
#include "refusal.h"
#include "tests/fuzz/draft.h"

#include <math.h>

#define WEIGHT_ERROR 2e-6

static portile_status run(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    return portile_merge_attention(call->device, &x[MERGE_OUT_A], &x[MERGE_LSE_A], &x[MERGE_OUT_B],
                                   &x[MERGE_LSE_B], &x[MERGE_OUT], op_tensor(call, MERGE_LSE),
                                   options);
}

static unsigned storage(const op_call *call, int tensor)
{
    (void)call;
    return tensor % 2 ? OP_LACKS_COLS : 0;
}

static op_exact merge(const op_matrix *outs, const op_matrix *totals, int output, int64_t row,
                      int64_t col)
{
    const double lses[] = {op_read(&totals[0], row, 0), op_read(&totals[1], row, 0)};
    if (lses[0] == -INFINITY && lses[1] == -INFINITY)
        return (op_exact){.value = output == MERGE_LSE ? -INFINITY : 0};
    const double top = fmax(lses[0], lses[1]);
    const double sum = exp(lses[0] - top) + exp(lses[1] - top);
    if (output == MERGE_LSE)
        return (op_exact){top + log(sum), .slack = WEIGHT_ERROR};
    op_exact merged = {0};
    for (int side = 0; side < 2; side++) {
        if (lses[side] == -INFINITY)
            continue;
        const double term = exp(lses[side] - top) / sum * op_read(&outs[side], row, col);
        merged.value += term;
        merged.slack += (WEIGHT_ERROR + 0x1p-22 * (top - lses[side])) * fabs(term) + 1e-30;
    }
    return merged;
}

static bool reference(const op_call *call, const op_region *region, op_exact *exact)
{
    op_matrix outs[2];
    op_matrix lses[2];
    for (int side = 0; side < 2; side++) {
        outs[side] = op_matrix_of(call, 2 * side, MERGE_OUT, region->batch);
        lses[side] = op_matrix_of(call, 2 * side + 1, MERGE_OUT, region->batch);
    }
    for (int64_t i = 0; i < region->rows.count; i++)
        for (int64_t j = 0; j < region->cols.count; j++)
            *exact++ = merge(outs, lses, region->output, op_line(&region->rows, i),
                             op_line(&region->cols, j));
    return true;
}

static void draft(drafter *d)
{
    const bool has_lse = fuzz_below(d->input, 2);
    for (int i = MERGE_OUT_A; i <= MERGE_OUT; i += 2) {
        draft_matrices(d, i, d->m, d->n);
        portile_tensor *lse = &d->call->tensors[i + 1];
        *lse = d->call->tensors[i];
        lse->dtype = PORTILE_F32;
        lse->rank--;
        if (i < MERGE_OUT || has_lse)
            draft_strides(d, i + 1);
    }
}

#define THRICE(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__

/* The sample's weights are a quarter and three quarters. */
static const op_example examples[] = {
    {"the sample", AS_SAMPLE, .shapes = {THRICE({2, 6, 6, 10}, {2, 6, 6})},
     .values = {2, 0, 6, 1.0986123f, 5, 1.3862944f}, .tolerance = 4e-6f},
    {"merging attention", FOR_FAULTS, .shapes = {THRICE({2, 1000, 64}, {2, 1000})},
     .on_hopper = "merge"},
    {0},
};

static void take_other_rows(op_call *call, int tensor)
{
    call->tensors[tensor].shape[2] = call->tensors[tensor + 1].shape[2] = 5;
}

static void take_another_batch(op_call *call, int tensor)
{
    call->tensors[tensor].shape[0] = call->tensors[tensor + 1].shape[0] = 3;
}

static const op_refusal refusals[] = {
    {"a table's type", "all", DTYPE, PORTILE_I32, .words = {"i32"}},
    {"a 16-bit lse", "lse_a lse_b lse", DTYPE, PORTILE_F16, .words = {"f16", "f32"}},
    {"a vector", "all", RANK, .value = 1},
    {"an lse of another shape", "all", ROWS, 5, .words = {"5", "6"}},
    {"mismatched widths", "out_a out_b out", COLS, 9, .words = {"9", "10"}},
    {"mismatched tokens", "out_a out_b out", .spoil = take_other_rows, .words = {"5", "6"}},
    {"batches that don't broadcast", "out_a out_b out", .spoil = take_another_batch,
     .words = {"3", "2"}},
    {0},
};

extern const op_group attention_group;

enum { SIDES = (1 << MERGE_OUT) - 1 };

const op_record op_merge_attention = {
    .name = "portile_merge_attention",
    .tensors = {{"out_a", .role = OP_INPUT},
                {"lse_a", .role = OP_INPUT, .dtype = PORTILE_F32},
                {"out_b", .role = OP_INPUT},
                {"lse_b", .role = OP_INPUT, .dtype = PORTILE_F32},
                {"out", .role = OP_OUTPUT, .in_place = SIDES},
                {"lse", OP_OUTPUT, .is_optional = true, .in_place = SIDES, .dtype = PORTILE_F32}},
    .defaults.merge_attention = PORTILE_ELEMENTWISE_OPTIONS_INIT,
    .run = run,
    .storage = storage,
    .reference = reference,
    .flops = op_count_outputs,
    .examples = examples,
    .refusals = refusals,
    .group = &attention_group,
    .draft = draft,
};
