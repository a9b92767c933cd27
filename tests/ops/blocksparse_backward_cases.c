/* The cases for the gradients of block-sparse matmul. */
#include "gemm/family.h"

static const gemm_sparse_case each_mode[] = {
    {3, 5, 19, .rest = {.block = 8, .batch = SHAPE(2, 2), .gradient_form = ALIGN_2}},
    {3, 2, ABOVE, .rest = {.block = 16, .batch = SHAPE(1, 2), .c_dtype = F32, .values = INTEGERS}},
    {2, 3, 40,
     .rest = {.block = 32, .c_dtype = F16, .scale = SCALE(-0.5f, 1.5f), .gradient_form = ALIGN_16}},
    {3, 2, 24, .rest = {.block = 64, .mask = EMPTY_LINES, .c_dtype = BF16}},
    {1, 2, 9, .rest = {.block = 128, .mask = FULL, .gradient_form = UNFENCED}},
    /* NaN opposite absent blocks. */
    {4, 3, 13, .rest = {.block = 16, .mask = EMPTY_LINES, .values = NON_FINITE}},
    {3, 2, 17,
     .rest = {.block = 8, .a = STEPPED, .c = REVERSED, .gradient_form = STEPPED | REVERSED}},

    /* Shared inputs, whose gradients sum. beta must count once. */
    {2, 3, 8,
     .rest = {.block = 8,
              .batch = SHAPE(3, 2),
              .a_batch = SHAPE(1, 2),
              .b_batch = SHAPE(1, 2),
              .values = INTEGERS,
              .scale = SCALE(2, -3)}},
    {2, 3, 8,
     .rest = {.block = 16,
              .batch = SHAPE(2, 6),
              .a_batch = SHAPE(2, 3),
              .b_batch = SHAPE(1, 2),
              .values = INTEGERS}},
    {3, 2, 5,
     .rest = {.block = 8,
              .batch = SHAPE(2, 6),
              .one_head_layout = true,
              .mask = EMPTY_LINES,
              .a_batch = SHAPE(1, 2),
              .b_batch = SHAPE(2, 3),
              .scale = SCALE(0.5f, 2)}},
    {2, 2, 8,
     .rest = {.block = 16,
              .batch = SHAPE(2, 4),
              .one_head_layout = true,
              .mask = UNEVEN,
              .a_batch = SHAPE(2, 1),
              .b_batch = SHAPE(2, 2),
              .values = INTEGERS,
              .c = HEADS_INSIDE,
              .gradient_form = HEADS_INSIDE}},
};

/* These want both gradients. On a GPU, a case with no type runs in each. */
static const gemm_case named[] = {
    {"a non-square layout", SDD, 0, MNK(1024, 768, 64), .block = 64, .mask = FULL, .trans_b = true},
    {"grouped-query scores", SDD, 0, MNK(256, 320, 64), .block = 64, .batch = SHAPE(2, 4),
     .b_batch = SHAPE(2, 2), .trans_b = true, .scale = SCALE(0.125f, 0), .repeat = true},
    {"grouped-query values", DSD, 0, MNK(256, 64, 320), .block = 64, .batch = SHAPE(2, 4),
     .b_batch = SHAPE(1, 2), .one_head_layout = true, .repeat = true},
    {"a long sum", DSD, F32, MNK(32, 20000, 32), .block = 16, .mask = FULL, .repeat = true},
    {"precision", DSD, F32, MNK(256, 160, 192), .block = 64, .precision = TF32},
    {"a scale of 0", DSD, F32, MNK(32, 16, 48), .block = 16, .scale = SCALE(0, 2)},
    {"no blocks, and two numbers of heads", SDD, F32, MNK(32, 32, 9), .block = 16, .mask = ALL_ZERO,
     .one_head_layout = true, .batch = SHAPE(1, 6), .a_batch = SHAPE(1, 2), .b_batch = SHAPE(1, 3)},
    {"no blocks", SDD, 0, MNK(64, 96, 9), .block = 32, .mask = ALL_ZERO, .trans_b = true,
     .batch = SHAPE(2, 2), .b_batch = SHAPE(2, 1)},
    {"no blocks", DSD, F32, MNK(64, 9, 96), .block = 32, .mask = ALL_ZERO, .scale = SCALE(1, -2)},
    {"no columns", DSD, F32, MNK(32, 0, 48), .block = 16, .mask = FULL},
    {"no inner axis", SDD, F32, MNK(32, 48, 0), .trans_b = true, .block = 16, .mask = FULL},
    {"no batches", DSD, F32, MNK(32, 8, 48), .block = 16, .batch = SHAPE(0, 2)},
    {"inputs that no batch used", DSD, F32, MNK(32, 8, 48), .block = 16, .batch = SHAPE(0, 2),
     .a_batch = SHAPE(1, 2), .b_batch = SHAPE(1, 1)},
    {"inputs that no batch used", SDD, F32, MNK(32, 48, 8), .trans_b = true, .block = 16,
     .batch = SHAPE(0, 2), .a_batch = SHAPE(1, 2), .b_batch = SHAPE(1, 2), .scale = SCALE(1, -2)},
};

/* The mode and transpositions of the product that gives a gradient. Applied twice it gives `order`
 * back, so it also finds the forward product whose gradient runs a family's kernel. */
static int order_of_gradient(int order, unsigned gradient)
{
    static const int modes[][3] = {[D_A] = {DSD, SDD, DDS}, [D_B] = {DDS, DSD, SDD}};
    const int a = order & 1;
    const int b = order >> 1 & 1;
    const int c = order >> 2 & 1;
    const int flags = gradient == D_A ? c + 2 * !b + 4 * a : !a + 2 * c + 4 * b;
    return 8 * (modes[gradient][order / 8] - SDD) + flags;
}

/* One gradient at a time, so that nothing is compiled but what the `blocksparse` group needs. */
static void run_family(sweep_context *context, const gemm_family *family)
{
    /* On "cpu" each order comes up in every type, which that group has covered. */
    if (sweep_is_host(context) && family->round != family->order % 3)
        return;
    for (unsigned gradient = D_A; gradient <= D_B; gradient++) {
        for (int i = 0; i < SWEEP_COUNT(each_mode); i++) {
            gemm_case spec = gemm_sparse_case_of(
                &each_mode[i], order_of_gradient(family->order, gradient), &family->tile);
            spec.gradients = gradient;
            gemm_run_in_family(context, family, &spec);
        }
    }
}

static void sweep(sweep_context *context)
{
    gemm_run_families(context, &(gemm_families){.orders = SPARSE_ORDERS, .run = run_family});
    /* Except on a real GPU, these get one configuration and one type. */
    for (int i = 0; i < SWEEP_COUNT(named) && !context->gpu_configuration; i++) {
        gemm_case spec = named[i];
        spec.gradients = D_A | D_B;
        if (sweep_is_host(context) || sweep_compiles_slowly(context))
            spec.dtype = F32;
        gemm_run_cases(context, &spec, 1);
    }
}

static void generate(generator *g)
{
    gemm_generate(g, (gemm_kind)(SDD + draw_below(g, 3)), true);
}

const op_group gradients_group = {"gradients", sweep, generate, 2, NULL};
