/* The records of softmax, dense and block-sparse, forward and backward. */
#include "softmax.h"
#include "programs.h"
#include "refusal.h"
#include "tests/fuzz/draft.h"
#include "tests/sweep/periodic.h"

#include <math.h>

static portile_status forward(const op_call *call, const void *given)
{
    const portile_tensor *x = call->tensors;
    op_options own = call->options;
    own.softmax.rel_logits = op_tensor(call, SOFTMAX_REL);
    const portile_softmax_options *options = given ? &own.softmax : NULL;
    if (call->op == &op_softmax)
        return portile_softmax(call->device, &x[SOFTMAX_A], &x[SOFTMAX_OUT], options);
    return portile_blocksparse_softmax(call->device, call->layout, &x[SOFTMAX_A], &x[SOFTMAX_OUT],
                                       options);
}

static portile_status backward(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    const portile_tensor *d_rel = op_tensor(call, SOFTMAX_D_REL);
    if (call->op == &op_softmax_backward)
        return portile_softmax_backward(call->device, &x[SOFTMAX_Y], &x[SOFTMAX_D_OUT],
                                        &x[SOFTMAX_D_A], d_rel, options);
    return portile_blocksparse_softmax_backward(call->device, call->layout, &x[SOFTMAX_Y],
                                                &x[SOFTMAX_D_OUT], &x[SOFTMAX_D_A], d_rel, options);
}

/* Only the relative logits and their gradient are dense. */
static unsigned sparse_storage(const op_call *call, int tensor)
{
    return call->op->tensors[tensor].is_optional ? 0 : OP_IN_BLOCKS;
}

static void draft(drafter *d)
{
    const op_record *op = d->call->op;
    portile_softmax_options *options = &d->call->options.softmax;
    const bool is_sparse = op->storage != NULL;
    const int relative = op_tensor_count(op) - 1;
    const int flags = fuzz_byte(d->input);
    options->query_offset = fuzz_number(d->input);
    options->is_causal = flags & 1;
    options->zero_masked_rows = flags & 2;
    options->scale = draft_scale(d);
    if (is_sparse)
        draft_layout(d);
    for (int tensor = 0; tensor < relative; tensor++) {
        if (is_sparse)
            draft_blocks(d, tensor);
        else
            draft_matrices(d, tensor, d->m, d->n);
    }
    if (flags & 4)
        draft_matrices(d, relative, is_sparse ? d->layout_rows : d->m, d->k);
}

/* Forward, every entry then has a relative logit. Backward, every one of those is used. */
static void offset_queries(op_call *call)
{
    call->options.softmax.query_offset = call->op == &op_softmax ? 9 : 4;
}

static double in_one_row(const op_call *call, int64_t index)
{
    double sum = 0;
    for (int n = 0; n < PERIOD; n++)
        sum += periodic_repeats(call->tensors[SOFTMAX_A].shape[1], n) * exp(periodic_at(n));
    return exp(periodic_at(index)) / sum;
}

#define TWICE(...) __VA_ARGS__, __VA_ARGS__
#define THRICE(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__

static const op_example dense_examples[] = {
    {"the sample", AS_SAMPLE, .shapes = {TWICE(SAMPLE_ROWS), {2, 6, 15}}, .adjust = offset_queries,
     .values = {1, 0.1f, 2}, .tolerance = 4e-6f},
    {"softmax", FOR_FAULTS, .shapes = {TWICE(TWO_HEADS(1, 100000))}, .on_hopper = "softmax"},
    {"long rows", FOR_ALLOCATIONS, .shapes = {TWICE({2, 300000}), {2, 5}}},
    {"softmax of short rows", FOR_HUGE_TENSORS, .shapes = {TWICE({OP_HUGE(64), 64})}},
    {"softmax of one row", FOR_HUGE_TENSORS, .shapes = {TWICE({1, OP_HUGE(1)})},
     .expected = in_one_row},
    {0},
};

static const op_example dense_backward_examples[] = {
    {"the sample", AS_SAMPLE, .shapes = {THRICE(SAMPLE_ROWS), {2, 6, 5}}, .adjust = offset_queries,
     .values = {1, 2, -18, -18}},
    {"softmax's gradient", FOR_FAULTS, .shapes = {TWICE(TWICE(TWO_HEADS(128, 128)))},
     .on_hopper = "backward"},
    {"softmax's gradient", FOR_HUGE_TENSORS, .shapes = {THRICE({OP_HUGE(1 << 15), 1 << 15})},
     .shifted = SOFTMAX_D_OUT},
    {0},
};

static const op_example sparse_examples[] = {
    {"the sample", AS_SAMPLE, .shapes = {TWICE(SAMPLE_BLOCKS)}, .mask = &op_sample_mask,
     .adjust = offset_queries, .values = {1, 1 / 64.0f}, .tolerance = 4e-6f},
    {"sparse softmax", FOR_FAULTS, PORTILE_F16, .shapes = {TWICE(SIX_BLOCKS(64))},
     .mask = MASK_OF_SIX(64), .on_hopper = "softmax"},
    {"sparse softmax", FOR_HUGE_TENSORS, .shapes = {TWICE(HUGE_BLOCKS)}, .mask = HUGE_MASK},
    {0},
};

static const op_example sparse_backward_examples[] = {
    {"the sample", AS_SAMPLE, .shapes = {THRICE(SAMPLE_BLOCKS)}, .mask = &op_sample_mask,
     .adjust = offset_queries, .values = {1, 2, -126}},
    {"sparse softmax's gradient", FOR_FAULTS, .shapes = {THRICE(SIX_BLOCKS(32)), TWO_HEADS(64, 64)},
     .mask = MASK_OF_SIX(32), .on_hopper = "backward"},
    {"shared relative logits", FOR_FAULTS, .shapes = {THRICE(SIX_BLOCKS(32)), {1, 1, 1, 64}},
     .mask = MASK_OF_SIX(32), .on_hopper = "backward"},
    {0},
};

static void scale_infinitely(op_call *call, int tensor)
{
    (void)tensor;
    call->options.softmax.scale = INFINITY;
}

/* clang-format off */
#define REFUSES_OPTIONS \
    {"an offset that overflows", MEMBER(options.softmax.query_offset), .value = INT64_MAX, \
     .words = {"query_offset", "9223372036854775807"}}, \
    {"an infinite scale", .spoil = scale_infinitely, .words = {"scale", "inf"}}, \
    REFUSES_RESERVED(softmax)
/* clang-format on */

static const op_refusal dense_refusals[] = {
    REFUSES_OPTIONS,
    REFUSES_SCALARS("outputs"),
    REFUSES_BATCHES,
    {"rows that don't broadcast", "all", ROWS, 5, .words = {"5", "6"}},
    {"rows of another length", "a out d_a", COLS, 9, .words = {"9", "10"}},
    {"a broadcast output", "result", FIRST_LENGTH, 1, .words = {"1", "2"}},
    {0},
};

static const op_refusal sparse_refusals[] = {
    REFUSES_OPTIONS,
    REFUSES_SCALARS("all"),
    {"rank 3", "all", RANK, 3, .words = {"3"}},
    {"a dense tensor for a sparse one", "all", .spoil = op_make_dense, .words = {"(1,8,32,32)"}},
    {"a mismatched Z", "inputs", FIRST_LENGTH, 2, .words = {"2", "1"}},
    {"too few blocks", "all", HEADS, 7, .words = {"7", "8"}},
    {"blocks of another size", "all", COLS, 16, .words = {"16", "32"}},
    {0},
};

extern const op_group softmax_group;

#define SHARED                                                                   \
    .defaults.softmax = PORTILE_SOFTMAX_OPTIONS_INIT, .flops = op_count_outputs, \
    .group = &softmax_group, .draft = draft, .programs = softmax_programs

#define FORWARD                                                         \
    .tensors = {{"a", .role = OP_INPUT},                                \
                {"out", .role = OP_OUTPUT, .in_place = 1 << SOFTMAX_A}, \
                {"rel_logits", .role = OP_INPUT, .is_optional = true}}, \
    .run = forward, .reference = softmax_reference, SHARED

#define BACKWARD                                                                             \
    .tensors = {{"out", .role = OP_INPUT},                                                   \
                {"d_out", .role = OP_INPUT},                                                 \
                {"d_a", .role = OP_OUTPUT, .in_place = 1 << SOFTMAX_Y | 1 << SOFTMAX_D_OUT}, \
                {"d_rel_logits", .role = OP_OUTPUT, .is_optional = true}},                   \
    .run = backward, .reference = softmax_backward_reference, SHARED

const op_record op_softmax = {"portile_softmax", FORWARD, .examples = dense_examples,
                              .refusals = dense_refusals};

const op_record op_softmax_backward = {"portile_softmax_backward", BACKWARD,
                                       .examples = dense_backward_examples,
                                       .refusals = dense_refusals};

const op_record op_blocksparse_softmax = {"portile_blocksparse_softmax", FORWARD,
                                          .storage = sparse_storage, .examples = sparse_examples,
                                          .refusals = sparse_refusals};

const op_record op_blocksparse_softmax_backward = {
    "portile_blocksparse_softmax_backward", BACKWARD, .storage = sparse_storage,
    .examples = sparse_backward_examples, .refusals = sparse_refusals};
