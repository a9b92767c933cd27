#include "gemm/reference.h"
#include "programs.h"
#include "refusal.h"
#include "tests/fuzz/draft.h"
#include "tests/sweep/periodic.h"

static portile_status run(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    return portile_k_cross_mm(call->device, &x[GEMM_A], &x[GEMM_B], &x[GEMM_C], options);
}

/* As a GEMM it sums over k's rows. */
static unsigned storage(const op_call *call, int tensor)
{
    (void)call;
    return tensor == GEMM_A ? OP_TRANSPOSED : 0;
}

static bool reference(const op_call *call, const op_region *region, op_exact *exact)
{
    const portile_k_cross_mm_options *options = &call->options.k_cross_mm;
    const gemm_formula formula = {GEMM_A,
                                  GEMM_B,
                                  .has_pairs = true,
                                  .alpha = 2,
                                  .beta = options->beta,
                                  .precision = options->precision};
    return gemm_reference(call, &formula, region, exact);
}

static void draft(drafter *d)
{
    d->call->options.k_cross_mm.precision = fuzz_below(d->input, 3);
    d->call->options.k_cross_mm.beta = 1 - draft_scale(d);
    draft_matrices(d, GEMM_A, d->k, d->m);
    draft_matrices(d, GEMM_B, d->k, d->n);
    d->dtype = PORTILE_F32;
    draft_matrices(d, GEMM_C, (int64_t)((fuzz_wide)d->m * ((fuzz_wide)d->m - 1) / 2), d->n);
}

/* With two columns in k there is one pair. */
static double sum_of_one_pair(const op_call *call, int64_t index)
{
    const int64_t *v_shape = call->tensors[GEMM_B].shape;
    double sum = 0;
    for (int n = 0; n < PERIOD; n++)
        sum += periodic_repeats(v_shape[0], n) * periodic_at(2 * n) * periodic_at(2 * n + 1) *
               periodic_at(SHIFT + n * v_shape[1] + index);
    return 2 * sum;
}

#define SHAPES(n, d, dv) .shapes = {{n, d}, {n, dv}, {(d) * ((d) - 1) / 2, dv}}

static const op_example examples[] = {
    {"the sample", AS_SAMPLE, .shapes = {{2, 7, 4}, {2, 7, 10}, SAMPLE_ROWS}, .values = {1, 2, 28}},
    {"k_cross_mm", FOR_FAULTS,
     .shapes = {TWO_HEADS(2000, 16), TWO_HEADS(2000, 16), TWO_HEADS(120, 16)},
     .on_hopper = "split-k"},
    {"a long sum", FOR_ALLOCATIONS, SHAPES(5000, 16, 32)},
    {"a long sum", FOR_ENDLESS_WORK, SHAPES(OP_ENDLESS, 4, 64)},
    {"k_cross_mm", FOR_HUGE_TENSORS, SHAPES(OP_HUGE(64), 2, 64), .shifted = GEMM_B,
     .expected = sum_of_one_pair},
    {0},
};

static const op_refusal refusals[] = {
    REFUSES_MIXED_TYPES,
    REFUSES_RESULT_TYPE,
    REFUSES_SCALARS("all"),
    REFUSES_BATCHES,
    {"an output with too few batches", "out", FIRST_LENGTH, 1, .words = {"1", "2"}},
    {"mismatched inner sizes", "v", ROWS, 5, .words = {"5", "7"}},
    {"too few output rows", "out", ROWS, 5, .words = {"5", "6"}},
    {"too few output columns", "out", COLS, 9, .words = {"9", "10"}},
    REFUSES_PRECISION(k_cross_mm),
    {0},
};

extern const op_group k_cross_mm_group;

const op_record op_k_cross_mm = {
    .name = "portile_k_cross_mm",
    .tensors = {{"k", .role = OP_INPUT},
                {"v", .role = OP_INPUT},
                {"out", .role = OP_OUTPUT, .dtype = PORTILE_F32}},
    .defaults.k_cross_mm = PORTILE_K_CROSS_MM_OPTIONS_INIT,
    .run = run,
    .storage = storage,
    .reference = reference,
    .flops = gemm_flops,
    .examples = examples,
    .refusals = refusals,
    .group = &k_cross_mm_group,
    .draft = draft,
    .programs = gemm_programs,
};
