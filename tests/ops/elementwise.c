/* The records of copy, add and mul. */
#include "cl/elementwise/elementwise.h"
#include "programs.h"
#include "refusal.h"
#include "tests/fuzz/draft.h"

/* With only one input, the result comes second. */
enum { A, B, SUM };
enum { ONLY_RESULT = B };

static portile_status on_tensors(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    return (call->op == &op_add ? portile_add : portile_mul)(call->device, &x[A], &x[B], &x[SUM],
                                                             options);
}

static portile_status with_number(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    return (call->op == &op_add_number ? portile_add_number : portile_mul_number)(
        call->device, &x[A], call->number, &x[ONLY_RESULT], options);
}

static portile_status copy(const op_call *call, const void *options)
{
    return portile_copy(call->device, &call->tensors[A], &call->tensors[ONLY_RESULT], options);
}

/* f64 has over twice f32's digits, so rounding twice is harmless, and there is no slack. A result
 * with a number is defined to be rounded to f32 first. */
static bool reference(const op_call *call, const op_region *region, op_exact *exact)
{
    const op_matrix a = op_matrix_of(call, A, region->output, region->batch);
    const op_matrix b = op_matrix_of(call, B, region->output, region->batch);
    const bool multiplies = call->op == &op_mul || call->op == &op_mul_number;
    const bool has_b = region->output == SUM;
    const double number = call->op == &op_copy ? -0.0 : call->number;
    for (int64_t i = 0; i < region->rows.count; i++) {
        for (int64_t j = 0; j < region->cols.count; j++, exact++) {
            const int64_t row = op_line(&region->rows, i);
            const int64_t col = op_line(&region->cols, j);
            const double x = op_read(&a, row, col);
            const double y = has_b ? op_read(&b, row, col) : number;
            const double value = multiplies ? x * y : x + y;
            exact->value = has_b ? value : (float)value;
        }
    }
    return true;
}

static void draft(drafter *d)
{
    for (int tensor = 0; tensor < op_tensor_count(d->call->op); tensor++)
        draft_matrices(d, tensor, d->m, d->n);
}

static void empty(op_call *call)
{
    for (int tensor = A; tensor <= SUM; tensor++)
        call->tensors[tensor].shape[1] = 0;
}

static void transpose_a(op_call *call)
{
    portile_tensor *a = &call->tensors[A];
    a->strides[0] = 1;
    a->strides[1] = a->shape[0];
}

#define SQUARES(side) {TWO_HEADS(side, side), TWO_HEADS(side, side), TWO_HEADS(side, side)}

static const op_example add_examples[] = {
    {"the sample", AS_SAMPLE, .shapes = {SAMPLE_ROWS, SAMPLE_ROWS, SAMPLE_ROWS},
     .values = {1, 2, 3}},
    {"add", FOR_FAULTS, .shapes = SQUARES(256), .on_hopper = "add"},
    {"an empty result", FOR_FAULTS, .shapes = SQUARES(1), .adjust = empty, .on_hopper = "none"},
    {"add", FOR_HUGE_TENSORS, .shapes = {{OP_HUGE(1)}, {OP_HUGE(1)}, {OP_HUGE(1)}}, .shifted = B},
    {0},
};

static const op_example mul_examples[] = {
    {"the sample", AS_SAMPLE, .shapes = {SAMPLE_ROWS, SAMPLE_ROWS, SAMPLE_ROWS},
     .values = {2, 3, 6}},
    {0},
};

static void set_number(op_call *call)
{
    call->number = 3;
}

/* 1.5 + 3 is also 1.5 * 3. */
static const op_example number_examples[] = {
    {"the sample", AS_SAMPLE, .shapes = {SAMPLE_ROWS, SAMPLE_ROWS}, .adjust = set_number,
     .values = {1.5f, 4.5f}},
    {0},
};

static const op_example copy_examples[] = {
    {"the sample", AS_SAMPLE, .shapes = {SAMPLE_ROWS, SAMPLE_ROWS}, .values = {1, 1}},
    {"copy", FOR_FAULTS, PORTILE_BF16, .shapes = SQUARES(256), .on_hopper = "copy"},
    {"a transposing copy", FOR_HUGE_TENSORS,
     .shapes = {{1 << 15, OP_HUGE(1 << 15)}, {1 << 15, OP_HUGE(1 << 15)}}, .adjust = transpose_a},
    {0},
};

static const op_refusal arithmetic_refusals[] = {
    REFUSES_MIXED_TYPES,
    REFUSES_RESULT_TYPE,
    {"shapes that don't broadcast", "all", COLS, 9, .words = {"9", "10"}},
    {"an output that would broadcast", "out", ROWS, 1, .words = {"1", "6"}},
    {0},
};

static const op_refusal copy_refusals[] = {
    {"shapes that don't broadcast", "all", COLS, 9, .words = {"9", "10"}},
    {"an output that would broadcast", "out", ROWS, 1, .words = {"1", "6"}},
    {0},
};

extern const op_group add_group, copy_group, mul_group;

static void elementwise_programs(const op_target *target)
{
    target->add(target, ptl_cl_elementwise_spec, "base_elementwise");
}

#define A_B_OUT                                                   \
    {                                                             \
        {"a", .role = OP_INPUT}, {"b", .role = OP_INPUT},         \
        {                                                         \
            "out", .role = OP_OUTPUT, .in_place = 1 << A | 1 << B \
        }                                                         \
    }
#define A_OUT                                            \
    {                                                    \
        {"a", .role = OP_INPUT},                         \
        {                                                \
            "out", .role = OP_OUTPUT, .in_place = 1 << A \
        }                                                \
    }
#define ARITHMETIC                                                               \
    .defaults.common = PORTILE_ELEMENTWISE_OPTIONS_INIT, .reference = reference, \
    .flops = op_count_outputs, .refusals = arithmetic_refusals, .draft = draft

const op_record op_add = {
    "portile_add",      A_B_OUT, ARITHMETIC, .run = on_tensors, .examples = add_examples,
    .group = &add_group};
const op_record op_mul = {
    "portile_mul",      A_B_OUT, ARITHMETIC, .run = on_tensors, .examples = mul_examples,
    .group = &mul_group};
const op_record op_add_number = {
    "portile_add_number", A_OUT, ARITHMETIC, .run = with_number, .examples = number_examples,
    .group = &add_group};
const op_record op_mul_number = {
    "portile_mul_number", A_OUT, ARITHMETIC, .run = with_number, .examples = number_examples,
    .group = &mul_group};

const op_record op_copy = {
    .name = "portile_copy",
    .tensors = {{"a", .role = OP_INPUT}, {"out", .role = OP_OUTPUT}},
    .defaults.copy = PORTILE_ELEMENTWISE_OPTIONS_INIT,
    .run = copy,
    .reference = reference,
    .flops = op_count_outputs,
    .examples = copy_examples,
    .refusals = copy_refusals,
    .group = &copy_group,
    .draft = draft,
    .programs = elementwise_programs,
};
