/* The record of rotary, with its reference. */
#include "cl/rotary/rotary.h"
#include "programs.h"
#include "refusal.h"
#include "tests/fuzz/draft.h"

enum { X, COS, SIN, OUT };

static portile_status run(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    return portile_rotary(call->device, &x[X], &x[COS], &x[SIN], &x[OUT], options);
}

static op_exact turn(const op_matrix *inputs, bool is_interleaved, int64_t row, int64_t col)
{
    const int64_t pairs = inputs[COS].cols == 1 ? inputs[SIN].cols : inputs[COS].cols;
    const double own = op_read(&inputs[X], row, col);
    if (col >= 2 * pairs)
        return (op_exact){.value = own};
    const int64_t pair = is_interleaved ? col / 2 : col % pairs;
    const bool is_second = is_interleaved ? col % 2 : col >= pairs;
    const int64_t gap = is_interleaved ? 1 : pairs;
    const double other = op_read(&inputs[X], row, is_second ? col - gap : col + gap);
    const double along = own * op_read(&inputs[COS], row, pair);
    const double across = (is_second ? other : -other) * op_read(&inputs[SIN], row, pair);
    return (op_exact){along + across, .slack = 0x1p-22 * (fabs(along) + fabs(across))};
}

static bool reference(const op_call *call, const op_region *region, op_exact *exact)
{
    op_matrix inputs[OUT];
    for (int i = 0; i < OUT; i++)
        inputs[i] = op_matrix_of(call, i, OUT, region->batch);
    for (int64_t i = 0; i < region->rows.count; i++)
        for (int64_t j = 0; j < region->cols.count; j++)
            *exact++ = turn(inputs, call->options.rotary.is_interleaved, op_line(&region->rows, i),
                            op_line(&region->cols, j));
    return true;
}

static void draft(drafter *d)
{
    d->call->options.rotary.is_interleaved = fuzz_below(d->input, 2);
    const int64_t pairs = draft_is_rare(d) ? d->k : d->n / 2;
    for (int i = X; i <= OUT; i++)
        draft_matrices(d, i, d->m, i == X || i == OUT ? d->n : pairs);
}

#define HUGE_HEADS {OP_HUGE(64 * 128), 64, 128}

/* With a sine of 0, both values of a pair get the same result. */
static const op_example examples[] = {
    {"the sample", AS_SAMPLE, .shapes = {SAMPLE_ROWS, {6, 5}, {6, 5}, SAMPLE_ROWS},
     .values = {3, 2, 0, 6}},
    {"rotary", FOR_FAULTS, .shapes = {{8, 128, 64}, {128, 32}, {128, 32}, {8, 128, 64}},
     .on_hopper = "rotary"},
    {"rotary", FOR_HUGE_TENSORS, .shapes = {HUGE_HEADS, {64, 64}, {64, 64}, HUGE_HEADS},
     .shifted = SIN},
    {0},
};

static void give_too_many_angles(op_call *call, int tensor)
{
    (void)tensor;
    call->tensors[COS].shape[1] = call->tensors[SIN].shape[1] = 6;
}

static const op_refusal refusals[] = {
    {"a table's type", "all", DTYPE, PORTILE_I32, .words = {"i32"}},
    REFUSES_SCALARS("all"),
    {"mismatched widths", "x out", COLS, 9, .words = {"9", "10"}},
    {"mismatched angles", "cos sin", COLS, 4, .words = {"4", "5"}},
    {"more angles than pairs", "cos x", .spoil = give_too_many_angles, .words = {"6", "half"}},
    {"rows that don't broadcast", "all", ROWS, 4, .words = {"4", "6"}},
    REFUSES_RESERVED(rotary),
    {0},
};

static void programs(const op_target *target)
{
    const int kind = ROW_KIND(PORTILE_BF16, PORTILE_F32, PORTILE_F32, PORTILE_BF16);
    row_programs(target, ptl_cl_rotary_spec, "rotary",
                 (ptl_cl_row_traits){.kind = kind | PTL_CL_KIND_FLAG});
}

extern const op_group rotary_group;

const op_record op_rotary = {
    .name = "portile_rotary",
    .tensors = {{"x", .role = OP_INPUT},
                {"cos", .role = OP_INPUT},
                {"sin", .role = OP_INPUT},
                {"out", .role = OP_OUTPUT, .in_place = 1 << X}},
    .defaults.rotary = PORTILE_ROTARY_OPTIONS_INIT,
    .run = run,
    .reference = reference,
    .flops = op_count_outputs,
    .examples = examples,
    .refusals = refusals,
    .group = &rotary_group,
    .draft = draft,
    .programs = programs,
};
