#include "k_cross_mm_backward.h"
#include "refusal.h"
#include "taylor.h"
#include "tests/fuzz/draft.h"

static portile_status run(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    return portile_k_cross_mm_backward(call->device, &x[CROSS_K], &x[CROSS_V], &x[CROSS_D_OUT],
                                       op_tensor(call, CROSS_D_K), op_tensor(call, CROSS_D_V),
                                       options);
}

typedef struct inputs {
    op_matrix k, v, d_out;
} inputs;

/* Pairs i < j are numbered in row-major order. */
static int64_t pair_of(int64_t d, int64_t i, int64_t j)
{
    return i * (2 * d - i - 1) / 2 + j - i - 1;
}

static void add(op_exact *sum, double term)
{
    sum->value += 2 * term;
    sum->slack += 2 * TAYLOR_ERROR * fabs(2 * term);
}

static op_exact d_k_at(const inputs *x, int64_t token, int64_t i)
{
    const int64_t d = x->k.cols;
    op_exact sum = {0};
    for (int64_t j = 0; j < d; j++) {
        const int64_t pair = i < j ? pair_of(d, i, j) : pair_of(d, j, i);
        const double other = op_read(&x->k, token, j);
        for (int64_t col = 0; j != i && col < x->v.cols; col++)
            add(&sum, other * op_read(&x->d_out, pair, col) * op_read(&x->v, token, col));
    }
    return sum;
}

static op_exact d_v_at(const inputs *x, int64_t token, int64_t col)
{
    const int64_t d = x->k.cols;
    op_exact sum = {0};
    for (int64_t i = 0; i < d; i++) {
        const double first = op_read(&x->k, token, i);
        for (int64_t j = i + 1; j < d; j++)
            add(&sum, first * op_read(&x->k, token, j) * op_read(&x->d_out, pair_of(d, i, j), col));
    }
    return sum;
}

static bool reference(const op_call *call, const op_region *region, op_exact *exact)
{
    const inputs x = {op_matrix_of(call, CROSS_K, CROSS_D_OUT, region->batch),
                      op_matrix_of(call, CROSS_V, CROSS_D_OUT, region->batch),
                      op_matrix_of(call, CROSS_D_OUT, CROSS_D_OUT, region->batch)};
    for (int64_t i = 0; i < region->rows.count; i++)
        for (int64_t j = 0; j < region->cols.count; j++)
            *exact++ = (region->output == CROSS_D_K ? d_k_at : d_v_at)(
                &x, op_line(&region->rows, i), op_line(&region->cols, j));
    return true;
}

/* Each gradient has the terms of the forward pass. */
static double flops(const op_call *call)
{
    const portile_tensor *k = &call->tensors[CROSS_K];
    return 2.0 * (call->is_given[CROSS_D_K] + call->is_given[CROSS_D_V]) *
           (double)op_elements(&call->tensors[CROSS_D_OUT]) * (double)k->shape[k->rank - 2];
}

static void draft(drafter *d)
{
    const int absent = fuzz_byte(d->input);
    d->call->options.k_cross_mm.precision = fuzz_below(d->input, 3);
    draft_matrices(d, CROSS_K, d->k, d->m);
    draft_matrices(d, CROSS_V, d->k, d->n);
    if (!(absent & 1))
        draft_matrices(d, CROSS_D_K, d->k, d->m);
    if (!(absent & 2))
        draft_matrices(d, CROSS_D_V, d->k, d->n);
    d->dtype = PORTILE_F32;
    draft_matrices(d, CROSS_D_OUT, (int64_t)((fuzz_wide)d->m * ((fuzz_wide)d->m - 1) / 2), d->n);
}

#define SHAPES(h, n, d, dv) \
    .shapes = {{h, n, d}, {h, n, dv}, {h, (d) * ((d) - 1) / 2, dv}, {h, n, d}, {h, n, dv}}

/* In the sample, d_k is 2 * 9 * 10 * 2 * 3 and d_v is 2 * 45 * 3. */
static const op_example examples[] = {
    {"the sample", AS_SAMPLE, SHAPES(2, 7, 10, 10), .values = {1, 2, 3, 1080, 270}},
    {"k_cross_mm's gradients", FOR_FAULTS, SHAPES(2, 1000, 16, 16),
     .on_hopper = "k_cross backward"},
    {"many tokens' gradients", FOR_ALLOCATIONS, SHAPES(1, 3000, 16, 32)},
    {0},
};

static void carry(op_call *call, int tensor)
{
    (void)tensor;
    call->options.k_cross_mm.beta = 1;
}

static void widen(op_call *call, int tensor)
{
    portile_tensor *d_out = &call->tensors[CROSS_D_OUT];
    call->is_given[CROSS_D_K] = false;
    call->tensors[tensor].shape[2] = 257;
    d_out->shape[1] = 257 * 256 / 2;
    d_out->strides[1] = 0;
}

static const op_refusal refusals[] = {
    {"mismatched types", "k v", DTYPE, PORTILE_F16, .words = {"f16", "f32"}},
    {"a 16-bit d_out", "d_out", DTYPE, PORTILE_BF16, .words = {"bf16", "f32"}},
    {"a gradient of integers", "outputs", DTYPE, PORTILE_I32, .words = {"i32"}},
    REFUSES_SCALARS("all"),
    REFUSES_BATCHES,
    {"a gradient with too few batches", "outputs", FIRST_LENGTH, 1, .words = {"1", "2"}},
    {"unequal tokens", "v d_k d_v", ROWS, 5, .words = {"5", "7"}},
    {"too few pairs", "d_out", ROWS, 44, .words = {"44", "45"}},
    {"mismatched widths", "d_out d_k d_v", COLS, 9, .words = {"9", "10"}},
    {"a beta", .spoil = carry, .words = {"beta", "0"}},
    {"too great a width", "k", .spoil = widen, .words = {"257", "256"}, .is_unsupported = true},
    REFUSES_PRECISION(k_cross_mm),
    {0},
};

extern const op_group k_cross_mm_backward_group;

const op_record op_k_cross_mm_backward = {
    .name = "portile_k_cross_mm_backward",
    .tensors = {{"k", .role = OP_INPUT},
                {"v", .role = OP_INPUT},
                {"d_out", .role = OP_INPUT, .dtype = PORTILE_F32},
                {"d_k", .role = OP_OUTPUT, .is_optional = true},
                {"d_v", .role = OP_OUTPUT, .is_optional = true}},
    .defaults.k_cross_mm = PORTILE_K_CROSS_MM_OPTIONS_INIT,
    .run = run,
    .reference = reference,
    .flops = flops,
    .examples = examples,
    .refusals = refusals,
    .group = &k_cross_mm_backward_group,
    .draft = draft,
};
