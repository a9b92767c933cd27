/* The records of block-sparse matmul and of its gradients. */
#include "gemm/reference.h"
#include "programs.h"
#include "refusal.h"
#include "tests/fuzz/draft.h"

static portile_status forward(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    return portile_blocksparse_matmul(call->device, call->layout, call->mode, &x[GEMM_A],
                                      &x[GEMM_B], &x[GEMM_C], options);
}

static portile_status backward(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    return portile_blocksparse_matmul_backward(call->device, call->layout, call->mode, &x[GEMM_A],
                                               &x[GEMM_B], &x[GEMM_C], op_tensor(call, GEMM_D_A),
                                               op_tensor(call, GEMM_D_B), options);
}

/* A gradient is stored as its input is. */
static unsigned storage(const op_call *call, int tensor)
{
    static const portile_blocksparse_mode sparse_in[] = {PORTILE_DSD, PORTILE_DDS, PORTILE_SDD};
    const portile_blocksparse_matmul_options *options = &call->options.blocksparse_matmul;
    const int32_t transposed[] = {options->trans_a, options->trans_b, options->trans_c};
    const int side = tensor % GEMM_D_A;
    return (call->mode == sparse_in[side] ? OP_IN_BLOCKS : 0) |
           (transposed[side] ? OP_TRANSPOSED : 0);
}

static bool reference(const op_call *call, const op_region *region, op_exact *exact)
{
    static const gemm_formula formulas[] = {
        [GEMM_C] = {.left = GEMM_A, .right = GEMM_B},
        [GEMM_D_A] = {.left = GEMM_C, .right = GEMM_B, .transposes_right = true},
        [GEMM_D_B] = {.left = GEMM_A, .right = GEMM_C, .transposes_left = true}};
    gemm_formula formula = formulas[region->output];
    formula.alpha = call->options.blocksparse_matmul.alpha;
    formula.beta = call->options.blocksparse_matmul.beta;
    formula.precision = call->options.blocksparse_matmul.precision;
    return gemm_reference(call, &formula, region, exact);
}

static double backward_flops(const op_call *call)
{
    return gemm_flops(call) * (call->is_given[GEMM_D_A] + call->is_given[GEMM_D_B]);
}

static void draft(drafter *d)
{
    op_call *call = d->call;
    const int flags = fuzz_byte(d->input);
    call->options.blocksparse_matmul = (portile_blocksparse_matmul_options){
        call->options.common.size, .trans_a = flags & 1, .trans_b = flags & 2, .trans_c = flags & 4,
        .beta = (float)(flags & 8)};
    call->mode = PORTILE_SDD + fuzz_below(d->input, 3);
    draft_layout(d);
    int sparse = GEMM_A;
    while (!(storage(call, sparse) & OP_IN_BLOCKS))
        sparse++;
    int64_t *const sides[3][2] = {{&d->m, &d->k}, {&d->k, &d->n}, {&d->m, &d->n}};
    *sides[sparse][flags >> sparse & 1] = d->layout_rows;
    *sides[sparse][!(flags >> sparse & 1)] = d->layout_cols;
    for (int tensor = GEMM_A; tensor <= GEMM_C; tensor++) {
        const int turned = flags >> tensor & 1;
        if (tensor == sparse)
            draft_blocks(d, tensor);
        else
            draft_matrices(d, tensor, *sides[tensor][turned], *sides[tensor][!turned]);
    }
    for (int gradient = GEMM_D_A; gradient < op_tensor_count(call->op); gradient++) {
        call->tensors[gradient] = call->tensors[gradient - GEMM_D_A];
        call->tensors[gradient].dtype = draft_is_rare(d) ? d->dtype : PORTILE_F32;
        draft_strides(d, gradient);
    }
}

static void transpose_b(op_call *call)
{
    call->options.blocksparse_matmul.trans_b = 1;
}

#define ONE_HEAD(rows, cols) {1, 1, rows, cols}
#define HUGE_DENSE {OP_HUGE(2 * 128 * 128), 1, 2 * 128, 128}
#define HUGE_INPUTS FOR_HUGE_TENSORS, .shifted = GEMM_B, .mask = HUGE_MASK

static const op_mask one_block = {64, 1, 1, 1, {1}};
static const op_mask unlike_heads = {32, 2, 4, 2, {1, 0, 0, 1, 1, 0, 0, 1, 0, 1, 1, 0, 0, 1, 1, 0}};

static const op_example examples[] = {
    {"the sample", AS_SAMPLE, .shapes = {ONE_HEAD(6, 128), SAMPLE_BLOCKS, ONE_HEAD(6, 64)},
     .mask = &op_sample_mask, .mode = PORTILE_DDS, .values = {1, 2, 256}},
    {"sdd", FOR_FAULTS, PORTILE_F16,
     .shapes = {TWO_HEADS(128, 64), TWO_HEADS(64, 128), SIX_BLOCKS(64)}, .mask = MASK_OF_SIX(64),
     .mode = PORTILE_SDD, .on_hopper = "mma"},
    {"dsd", FOR_FAULTS_ON_MOCK, PORTILE_F16,
     .shapes = {SIX_BLOCKS(128), TWO_HEADS(256, 16384), TWO_HEADS(256, 16384)},
     .mask = MASK_OF_SIX(128), .mode = PORTILE_DSD, .on_hopper = "wgmma "},
    {"dds", FOR_FAULTS, .shapes = {TWO_HEADS(100, 16), SIX_BLOCKS(8), TWO_HEADS(100, 16)},
     .mask = MASK_OF_SIX(8), .mode = PORTILE_DDS, .on_hopper = "fma"},
    {"a long sum", FOR_ENDLESS_WORK,
     .shapes = {ONE_HEAD(64, OP_ENDLESS), ONE_HEAD(OP_ENDLESS, 64), ONE_HEAD(64, 64)},
     .mask = &one_block, .mode = PORTILE_SDD},
    {"sdd", HUGE_INPUTS, .mode = PORTILE_SDD, .adjust = transpose_b,
     .shapes = {HUGE_DENSE, HUGE_DENSE, HUGE_BLOCKS}},
    {"dsd", HUGE_INPUTS, .mode = PORTILE_DSD, .shapes = {HUGE_BLOCKS, HUGE_DENSE, HUGE_DENSE}},
    {0},
};

static const op_example backward_examples[] = {
    {"the sample", AS_SAMPLE,
     .shapes = {ONE_HEAD(6, 128), SAMPLE_BLOCKS, ONE_HEAD(6, 64), ONE_HEAD(6, 128), SAMPLE_BLOCKS},
     .mask = &op_sample_mask, .mode = PORTILE_DDS, .values = {1, 2, 3, 384, 18},
     .least_launches = 2},
    {"gradients with shared heads", FOR_FAULTS,
     .shapes = {TWO_HEADS(64, 32), ONE_HEAD(32, 64), SIX_BLOCKS(32), TWO_HEADS(64, 32),
                ONE_HEAD(32, 64)},
     .mask = MASK_OF_SIX(32), .mode = PORTILE_SDD, .on_hopper = "fma"},
    {"gradients with shared heads", FOR_ALLOCATIONS,
     .shapes = {ONE_HEAD(6, 128), SAMPLE_BLOCKS, TWO_HEADS(6, 64), ONE_HEAD(6, 128), SAMPLE_BLOCKS},
     .mask = &unlike_heads, .mode = PORTILE_DDS},
    {"dsd's gradient", HUGE_INPUTS, .mode = PORTILE_DSD,
     .shapes = {HUGE_BLOCKS, HUGE_DENSE, HUGE_DENSE, HUGE_BLOCKS}},
    {0},
};

static void share_and_narrow(op_call *call, int tensor)
{
    portile_tensor *x = call->tensors;
    x[GEMM_A].shape[0] = x[GEMM_C].shape[0] = x[GEMM_D_A].shape[0] = 2;
    x[tensor].dtype = PORTILE_F16;
}

/* clang-format off */
#define BOTH_REFUSE \
    REFUSES_MIXED_TYPES, REFUSES_SCALARS("all"), REFUSES_PRECISION(blocksparse_matmul), \
    {"a dense tensor for the sparse one", "b", .spoil = op_make_dense, .words = {"(1,8,32,32)"}}, \
    {"a mismatched Z", "a b", FIRST_LENGTH, 2, .words = {"2", "1"}}, \
    {"a mode of 0", MEMBER(mode), .value = 0, .words = {"mode", "0"}}, \
    {"an unknown mode", MEMBER(mode), .value = 4, .words = {"mode", "4"}}
/* clang-format on */

static const op_refusal refusals[] = {
    BOTH_REFUSE,
    {"rank 3", "all", RANK, 3, .words = {"3"}},
    {"mismatched inner sizes", "a", COLS, 96, .words = {"96", "128"}},
    {"too few output rows", "c", ROWS, 5, .words = {"5", "6"}},
    {"too few output columns", "c", COLS, 32, .words = {"32", "64"}},
    {"too few blocks", "b", HEADS, 7, .words = {"7", "8"}},
    {"blocks of another size", "b", COLS, 16, .words = {"16", "32"}},
    {"heads that don't divide", "a", HEADS, 3, .words = {"3", "1"}},
    {0},
};

static const op_refusal backward_refusals[] = {
    BOTH_REFUSE,
    {"a gradient unlike its input", "d_a", COLS, 96, .words = {"96", "128"}},
    {"a gradient unlike its input", "d_b", HEADS, 7, .words = {"7", "8"}},
    {"too few columns", "d_c", COLS, 32, .words = {"32", "64"}},
    {"a 16-bit gradient that must sum", "d_b", .spoil = share_and_narrow,
     .words = {"f16", "f32", "Z"}},
    {0},
};

extern const op_group blocksparse_group, gradients_group;

const op_record op_blocksparse_matmul = {
    .name = "portile_blocksparse_matmul",
    .tensors = {{"a", .role = OP_INPUT}, {"b", .role = OP_INPUT}, {"c", .role = OP_OUTPUT}},
    .defaults.blocksparse_matmul = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT,
    .run = forward,
    .storage = storage,
    .reference = reference,
    .flops = gemm_flops,
    .examples = examples,
    .refusals = refusals,
    .group = &blocksparse_group,
    .draft = draft,
    .programs = gemm_programs,
};

const op_record op_blocksparse_matmul_backward = {
    .name = "portile_blocksparse_matmul_backward",
    .tensors = {{"a", .role = OP_INPUT},
                {"b", .role = OP_INPUT},
                {"d_c", .role = OP_INPUT},
                {"d_a", .role = OP_OUTPUT, .is_optional = true},
                {"d_b", .role = OP_OUTPUT, .is_optional = true}},
    .defaults.blocksparse_matmul = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT,
    .run = backward,
    .storage = storage,
    .reference = reference,
    .flops = backward_flops,
    .examples = backward_examples,
    .refusals = backward_refusals,
    .group = &gradients_group,
    .draft = draft,
    .programs = gemm_programs,
};
