#include "gemm/reference.h"
#include "programs.h"
#include "refusal.h"
#include "tests/fuzz/draft.h"
#include "tests/sweep/periodic.h"

static portile_status run(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    op_options own = call->options;
    own.matmul.bias = op_tensor(call, GEMM_BIAS);
    return portile_matmul(call->device, &x[GEMM_A], &x[GEMM_B], &x[GEMM_C],
                          options ? &own.matmul : NULL);
}

/* A 1-D `a` is a row and a 1-D `b` a column, and c and the bias lack that axis too. */
static unsigned storage(const op_call *call, int tensor)
{
    return (tensor != GEMM_B && call->tensors[GEMM_A].rank == 1 ? OP_LACKS_ROWS : 0) |
           (tensor != GEMM_A && call->tensors[GEMM_B].rank == 1 ? OP_LACKS_COLS : 0);
}

static bool reference(const op_call *call, const op_region *region, op_exact *exact)
{
    const portile_matmul_options *options = &call->options.matmul;
    const gemm_formula formula = {GEMM_A,
                                  GEMM_B,
                                  .alpha = options->alpha,
                                  .beta = options->beta,
                                  .precision = options->precision,
                                  .has_bias = call->is_given[GEMM_BIAS],
                                  .activation = options->activation};
    return gemm_reference(call, &formula, region, exact);
}

static void draft(drafter *d)
{
    portile_matmul_options *options = &d->call->options.matmul;
    portile_tensor *x = d->call->tensors;
    options->precision = fuzz_below(d->input, 3);
    options->beta = 1 - draft_scale(d);
    options->alpha = draft_scale(d);
    draft_matrices(d, GEMM_A, d->m, d->k);
    draft_matrices(d, GEMM_B, d->k, d->n);
    draft_matrices(d, GEMM_C, d->m, d->n);
    if (storage(d->call, GEMM_C)) {
        x[GEMM_C].rank--;
        if (x[GEMM_A].rank == 1 && x[GEMM_C].rank > 0)
            x[GEMM_C].shape[x[GEMM_C].rank - 1] = d->n;
        draft_strides(d, GEMM_C);
    }
    options->activation = fuzz_below(d->input, PORTILE_ACTIVATION_SILU + 1);
    const int bias = fuzz_byte(d->input);
    if (bias & 1)
        draft_matrices(d, GEMM_BIAS, bias & 2 ? d->m : 1, bias & 4 ? d->n : 1);
}

static double deep_sum(const op_call *call, int64_t index)
{
    const portile_tensor *b = &call->tensors[GEMM_B];
    const int64_t depth = b->shape[0];
    const int64_t width = b->strides[0];
    double sum = 0;
    for (int k = 0; k < PERIOD; k++)
        sum += periodic_repeats(depth, k) * periodic_at(index / width * depth + k) *
               periodic_at(SHIFT + k * width + index % width);
    return sum;
}

#define HEADS_OF(m, n, k) {TWO_HEADS(m, k), TWO_HEADS(k, n), TWO_HEADS(m, n)}
#define SHAPES(m, n, k) .shapes = {{m, k}, {k, n}, {m, n}}
#define HUGE_INPUTS FOR_HUGE_TENSORS, .shifted = GEMM_B

static const op_example examples[] = {
    {"the sample", AS_SAMPLE, .shapes = {{2, 6, 7}, {2, 7, 10}, SAMPLE_ROWS, SAMPLE_ROWS},
     .values = {1, 2, 14, 0}},
    {"a GEMM", FOR_FAULTS, .shapes = HEADS_OF(200, 200, 100), .on_hopper = "fma"},
    {"a long sum", FOR_FAULTS, .shapes = HEADS_OF(8, 8, 20000), .on_hopper = "split-k"},
    {"a long sum with a bias", FOR_FAULTS_ON_MOCK, .shapes = {{8, 20000}, {20000, 8}, {8, 8}, {8}},
     .on_hopper = "split-k"},
    {"a long vector", FOR_FAULTS_ON_MOCK, .shapes = HEADS_OF(8, 1, 40000),
     .on_hopper = "fma vector split-k"},
    {"a bf16 GEMM", FOR_FAULTS, PORTILE_BF16, .shapes = HEADS_OF(128, 128, 128),
     .on_hopper = "mma"},
    {"tensor maps", FOR_FAULTS_ON_MOCK, PORTILE_F16, .shapes = HEADS_OF(2048, 2048, 2048),
     .on_hopper = "wgmma "},
    {"repacking", FOR_FAULTS_ON_MOCK, PORTILE_F16, .shapes = HEADS_OF(2048, 2047, 2047),
     .on_hopper = "wgmma packed"},
    {"split panels", FOR_FAULTS_ON_MOCK, .shapes = HEADS_OF(2048, 2048, 2048),
     .on_hopper = "wgmma-tf32 packed"},
    {"a GEMM", FOR_ALLOCATIONS, SHAPES(400, 500, 600)},
    {"a long sum", FOR_ALLOCATIONS, SHAPES(16, 16, 40000)},
    {"a long sum", FOR_ENDLESS_WORK, SHAPES(64, 64, OP_ENDLESS)},
    {"matmul with a tall a and c", HUGE_INPUTS, SHAPES(OP_HUGE(64), 64, 64)},
    {"matmul with a deep a and b", HUGE_INPUTS, SHAPES(64, 64, OP_HUGE(64)), .expected = deep_sum},
    {"one long dot product", HUGE_INPUTS, .shapes = {{OP_HUGE(1)}, {OP_HUGE(1)}},
     .expected = deep_sum},
    {"a batch of 1x1 products", HUGE_INPUTS,
     .shapes = {{OP_HUGE(2), 1, 1}, {OP_HUGE(2), 1, 1}, {OP_HUGE(2), 1, 1}}},
    {0},
};

static const op_refusal refusals[] = {
    {"mismatched types", "a b", DTYPE, PORTILE_F16, .words = {"f16", "f32"}},
    REFUSES_SCALARS("a b c"),
    REFUSES_BATCHES,
    {"an output with too few batches", "c", FIRST_LENGTH, 1, .words = {"1", "2"}},
    {"mismatched inner sizes", "a", COLS, 5, .words = {"5", "7"}},
    {"mismatched inner sizes", "b", ROWS, 5, .words = {"5", "7"}},
    {"too few output rows", "c", ROWS, 5, .words = {"5", "6"}},
    {"too few output columns", "c", COLS, 9, .words = {"9", "10"}},
    {"rows that don't broadcast", "bias", ROWS, 5, .words = {"5", "6"}},
    {"columns that don't broadcast", "bias", COLS, 9, .words = {"9", "10"}},
    {"integers", "bias", DTYPE, PORTILE_I32, .words = {"i32"}},
    {"an unknown activation", MEMBER(options.matmul.activation), .value = 5,
     .words = {"activation", "5"}},
    {"a negative activation", MEMBER(options.matmul.activation), .value = -1,
     .words = {"activation", "-1"}},
    {"a reserved field", MEMBER(options.matmul.also_reserved), .value = 5,
     .words = {"also_reserved", "5"}},
    REFUSES_PRECISION(matmul),
    REFUSES_RESERVED(matmul),
    {0},
};

extern const op_group matmul_group;

const op_record op_matmul = {
    .name = "portile_matmul",
    .tensors = {{"a", .role = OP_INPUT},
                {"b", .role = OP_INPUT},
                {"c", .role = OP_OUTPUT},
                {"bias", .role = OP_INPUT, .is_optional = true}},
    .defaults.matmul = PORTILE_MATMUL_OPTIONS_INIT,
    .run = run,
    .storage = storage,
    .reference = reference,
    .flops = gemm_flops,
    .examples = examples,
    .refusals = refusals,
    .group = &matmul_group,
    .draft = draft,
    .programs = gemm_programs,
};
