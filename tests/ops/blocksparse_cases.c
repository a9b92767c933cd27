/* The cases for block-sparse matmul. */
#include "gemm/family.h"

static const gemm_sparse_case each_mode[] = {
    {5, 7, ABOVE, .rest = {.block = 8, .batch = SHAPE(2, 2), .c = ALIGN_2}},
    {3, 5, BELOW,
     .rest = {.block = 16,
              .batch = SHAPE(2, 3),
              .c_dtype = F32,
              .values = INTEGERS,
              .a = ALIGN_16,
              .b = ALIGN_16,
              .forced.tiles_per_launch = 7}},
    {9, 10, 19, .rest = {.block = 16, .c_dtype = F32, .values = INTEGERS, .forced.splits = 2}},
    {3, 2, AT,
     .rest = {.block = 32,
              .batch = SHAPE(1, 2),
              .c_dtype = F16,
              .scale = SCALE(-0.5f, 1.5f),
              .a = ALIGN_8,
              .b = ALIGN_4,
              .c = ALIGN_8}},
    {2, 3, 37, .rest = {.block = 64, .mask = EMPTY_LINES, .c_dtype = BF16, .a = ALIGN_2}},
    {2, 2, 21,
     .rest = {.block = 128,
              .batch = SHAPE(1, 2),
              .c_dtype = F32,
              .a = UNFENCED,
              .b = UNFENCED,
              .c = UNFENCED}},
    /* More lines than a tile takes together, and results that leave in whole blocks. */
    {19, 18, 72, .rest = {.block = 16, .mask = EIGHTH_FULL, .values = INTEGERS, .c = ALIGN_16}},
    {9, 11, 40, .rest = {.block = 32, .scale = SCALE(0.5f, 0), .c = ALIGN_16}},
    {5, 5, 24, .rest = {.block = 64, .batch = SHAPE(1, 2), .values = NON_FINITE, .c = ALIGN_16}},
    {3, 3, 16, .rest = {.block = 128, .mask = EMPTY_LINES, .values = INTEGERS, .c = ALIGN_16}},
    /* NaN opposite absent blocks. */
    {4, 3, 13, .rest = {.block = 8, .mask = EMPTY_LINES, .values = NON_FINITE}},
    {4, 5, 24, .rest = {.block = 16, .batch = SHAPE(1, 2), .values = NON_FINITE}},
    {3, 4, 24, .rest = {.block = 16, .values = TINY_AND_NON_FINITE}},
    {3, 4, 24, .rest = {.block = 16, .values = WHOLE_RANGE}},
    /* Empty lines keep beta*c, and nothing else. */
    {3, 3, 9,
     .rest = {.block = 16, .mask = EMPTY_LINES, .scale = SCALE(1, -2), .values = INTEGERS}},
    /* Shared layouts and inputs. */
    {3, 4, 11,
     .rest = {.block = 16,
              .batch = SHAPE(2, 3),
              .one_head_layout = true,
              .a_batch = SHAPE(1, 3),
              .a = HEADS_INSIDE,
              .b = HEADS_INSIDE,
              .c = HEADS_INSIDE}},
    {2, 3, 8,
     .rest = {.block = 16, .batch = SHAPE(2, 6), .a_batch = SHAPE(2, 3), .b_batch = SHAPE(1, 2)}},
    {2, 2, 5,
     .rest = {.block = 8,
              .batch = SHAPE(2, 4),
              .one_head_layout = true,
              .mask = FULL,
              .a_batch = SHAPE(1, 1),
              .b_batch = SHAPE(2, 2)}},
    {3, 2, 17,
     .rest =
         {.block = 16, .batch = SHAPE(2, 2), .a = STEPPED, .b = REVERSED, .c = STEPPED | REVERSED}},
};

static const gemm_case named[] = {
    /* The Triton script's own run, and its default shape. */
    {"blocksparse.py", DDS, F16, MNK(64, 4096, 4096), .block = 32, .batch = SHAPE(1, 2)},
    {"blocksparse.py", SDD, F16, MNK(512, 384, 256), .block = 32, .batch = SHAPE(3, 2)},
    {"blocksparse.py", DSD, F16, MNK(512, 384, 256), .block = 64, .batch = SHAPE(3, 2),
     .repeat = true},
    {"blocksparse.py", DDS, F32, MNK(512, 384, 256), .block = 128, .batch = SHAPE(3, 2)},

    /* Inputs that broke similar libraries. */
    {"K is no multiple of the tile", SDD, F32, MNK(32, 32, 16), .block = 16, .trans_b = true,
     .mask = FULL},
    {"K is no multiple of the tile", SDD, F32, MNK(32, 32, 48), .block = 16, .trans_b = true,
     .mask = FULL},
    {"an empty block row", DSD, F32, MNK(32, 16, 16), .block = 16, .mask = FIRST_ROW},

    {"attention scores", SDD, F16, MNK(512, 512, 64), .block = 64, .batch = SHAPE(2, 4),
     .b_batch = SHAPE(2, 2), .trans_b = true, .mask = EIGHTH_FULL, .a = HEADS_INSIDE,
     .b = HEADS_INSIDE, .scale = SCALE(0.125f, 0)},
    {"more tiles than a GPU holds", SDD, F16, MNK(128, 128, 16), .block = 64, .trans_b = true,
     .one_head_layout = true, .mask = FIRST_ROW, .batch = SHAPE(401, 3), .values = INTEGERS},
    {"more tiles than a GPU holds", DSD, F16, MNK(128, 8, 128), .block = 64, .batch = SHAPE(150, 2),
     .values = INTEGERS},
    {"one line far longer than the rest", DSD, F16, MNK(1024, 600, 256), .block = 64,
     .mask = FIRST_ROW, .values = INTEGERS},
    {"lines in pieces", DSD, F16, MNK(256, 72, 1024), .block = 32, .mask = EMPTY_LINES,
     .values = INTEGERS, .a = ALIGN_16, .b = ALIGN_16, .c = ALIGN_16, .forced.pieces = 3},
    {"lines in pieces", DDS, BF16, MNK(70, 512, 1024), .block = 64, .mask = UNEVEN,
     .batch = SHAPE(1, 2), .a = ALIGN_16, .b = ALIGN_16, .scale = SCALE(2, -1), .forced.pieces = 5,
     .repeat = true},
    {"a dense operand larger than a cache", DSD, F16, MNK(48, 712, 16 * 1024), .block = 16,
     .mask = EIGHTH_FULL},
    {"a long sum", SDD, F32, MNK(32, 32, 100000), .block = 16, .trans_b = true, .mask = FULL,
     .repeat = true},
    {"a long sum", DSD, F32, MNK(32, 32, 100000), .block = 16, .mask = FULL, .repeat = true},
    {"a long sum", DDS, F16, F32, MNK(64, 32, 32 * 1000), .block = 32, .mask = FULL},
    {"a long sum", DSD, F32, MNK(32, 16, 100000), .block = 16, .values = INTEGERS},
    {"sums over several launches", DSD, F32, MNK(64, 40, 640), .block = 16, .mask = EMPTY_LINES,
     .values = INTEGERS, .forced.terms_per_launch = 96},
    {"precision", DSD, F32, MNK(64, 40, 64), .block = 16, .precision = TF32},
    {"precision", DSD, F32, MNK(64, 40, 64), .block = 16, .precision = IEEE},
    {"a scale of 0", DSD, F32, MNK(32, 16, 32), .block = 16, .scale = SCALE(0, 2)},
    {"an empty sum", SDD, F32, MNK(32, 32, 0), .block = 16, .trans_b = true, .mask = FULL},
    {"an empty sum", DSD, F32, MNK(32, 16, 0), .block = 16},
    {"no blocks", SDD, F32, MNK(64, 96, 9), .block = 32, .mask = ALL_ZERO, .batch = SHAPE(2, 2)},
    {"no blocks", DSD, F32, MNK(64, 9, 96), .block = 32, .mask = ALL_ZERO, .batch = SHAPE(2, 2)},
    {"no blocks", DDS, F16, MNK(9, 96, 64), .block = 32, .mask = ALL_ZERO, .batch = SHAPE(2, 2)},
    {"no blocks", DDS, F16, MNK(9, 96, 64), .block = 32, .mask = ALL_ZERO, .scale = SCALE(1, -2)},
    {"no columns", DSD, F32, MNK(32, 0, 32), .block = 16},
    {"no block rows", SDD, F32, MNK(0, 32, 8), .block = 16},
    {"no batches", DDS, F32, MNK(8, 32, 32), .block = 16, .batch = SHAPE(0, 2)},
};

/* For cpu, whose threads keep rows of a dense b packed from one task to the next. */
static const gemm_case kept_rows[] = {
    {"several tiles", DSD, F32, MNK(640, 300, 256), .block = 32, .mask = EIGHTH_FULL,
     .batch = SHAPE(2, 2), .b_batch = SHAPE(1, 2), .repeat = true},
    {"several tiles", DSD, F16, MNK(272, 161, 96), .block = 8, .values = NON_FINITE,
     .trans_a = true},
    {"several tiles", DDS, F32, MNK(145, 384, 256), .block = 128, .trans_a = true, .trans_c = true,
     .values = INTEGERS, .b = STEPPED},
    {"several steps", DSD, F32, MNK(96, 161, 4096), .block = 32, .mask = EMPTY_LINES,
     .values = INTEGERS, .scale = SCALE(2, -1), .workspace_bytes = LEAST_WORKSPACE},
    {"several steps", DSD, F32, MNK(48, 64, 1544), .block = 8, .mask = FULL, .repeat = true,
     .a = UNFENCED, .b = UNFENCED, .c = UNFENCED},
    {"no blocks", DSD, F32, MNK(64, 64, 544), .block = 32, .mask = ALL_ZERO},
};

static void run_family(sweep_context *context, const gemm_family *family)
{
    for (int i = 0; i < SWEEP_COUNT(each_mode); i++) {
        const gemm_case spec = gemm_sparse_case_of(&each_mode[i], family->order, &family->tile);
        gemm_run_in_family(context, family, &spec);
    }
}

static void sweep(sweep_context *context)
{
    gemm_run_families(context, &(gemm_families){.orders = SPARSE_ORDERS, .run = run_family});
    gemm_run_cases(context, named, SWEEP_COUNT(named));
    if (sweep_is_host(context))
        gemm_run_cases(context, kept_rows, SWEEP_COUNT(kept_rows));
}

static void generate(generator *g)
{
    gemm_generate(g, (gemm_kind)(SDD + draw_below(g, 3)), false);
}

static void contend(sweep_context *context, int seed)
{
    gemm_run_case(context, &(gemm_case){NULL, DDS, F32, MNK(100 + seed, 128, 128), .block = 32});
    gemm_run_case(context, &(gemm_case){NULL, SDD, F32, MNK(128, 128, 100 + seed), .block = 32});
}

const op_group blocksparse_group = {"blocksparse", sweep, generate, 4, contend};
