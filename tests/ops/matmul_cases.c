/* The cases for dense matmul. */
#include "gemm/family.h"
#include "matmul_fused_cases.h"

/* Run in each family. The first nine pair each of below, at and above on any two axes. */
static const gemm_case around_tile[] = {
    {MNK(BELOW, BELOW, BELOW), .a = ALIGN_16, .b = ALIGN_16, .c = ALIGN_16},
    {MNK(BELOW, AT, ABOVE), .c_dtype = F32, .values = INTEGERS, .a = ALIGN_8, .b = ALIGN_2},
    {MNK(BELOW, ABOVE, AT), .c_dtype = F16, .scale = SCALE(-0.75f, 0.5f), .c = ALIGN_8},
    {MNK(AT, BELOW, ABOVE), .c_dtype = BF16, .scale = SCALE(0.3f, -1), .a = ALIGN_4, .c = ALIGN_4},
    {MNK(AT, AT, AT), .a = UNFENCED, .b = UNFENCED, .c = UNFENCED},
    {MNK(AT, ABOVE, BELOW), .c_dtype = F32, .precision = IEEE, .b = ALIGN_8, .c = ALIGN_2},
    {MNK(ABOVE, BELOW, AT), .c_dtype = F16, .values = INTEGERS, .scale = SCALE(-2, 3), .a = ALIGN_2,
     .b = ALIGN_4, .c = ALIGN_2},
    {MNK(ABOVE, AT, BELOW), .c_dtype = BF16, .values = INTEGERS, .c = STEPPED},
    {MNK(ABOVE, ABOVE, ABOVE), .values = NON_FINITE, .batch = SHAPE(2), .a = ALIGN_16,
     .b = ALIGN_16},
    {MNK(ABOVE, 24, 300), .values = TINY_AND_NON_FINITE},
    {MNK(ABOVE, 24, 300), .values = WHOLE_RANGE},
    {MNK(ABOVE, ABOVE, 300), .values = LATE_WHOLE_RANGE, .forced.splits = 1},
    {MNK(BELOW, 5, ABOVE), .values = AT_MAX},
    {MNK(BELOW, 5, ABOVE), .values = OVERFLOWING},
    {MNK(SEVERAL, TWICE, SEVERAL), .c_dtype = F32, .scale = SCALE(1.5f, 1), .a = ALIGN_16,
     .b = ALIGN_16, .c = ALIGN_16, .forced.tiles_per_launch = 4},
    {MNK(SEVERAL, TWICE, ABOVE), .scale = SCALE(-0.25f, 0), .a = ALIGN_16, .b = ALIGN_16,
     .c = ALIGN_16},
    {MNK(SEVERAL, 328, ABOVE), .scale = SCALE(-0.25f, 2), .batch = SHAPE(2), .values = SPRINKLED,
     .a = ALIGN_16, .b = ALIGN_16, .c = ALIGN_16},
    {MNK(40, 24, SEVERAL), .batch = SHAPE(3), .a = ALIGN_16, .b = ALIGN_16, .c = ALIGN_16},
    {MNK(3, SEVERAL, TWICE), .a = UNFENCED, .b = UNFENCED, .c = UNFENCED},
    {MNK(BELOW, 5, 3), .batch = SHAPE(2, 3), .b_batch = SHAPE(3), .a = HEADS_INSIDE,
     .c = HEADS_INSIDE, .forced.tiles_per_launch = 5},
    {MNK(ABOVE, BELOW, SEVERAL), .a = STEPPED, .b = STEPPED, .c = REVERSED},
    {MNK(BELOW, ABOVE, ABOVE), .batch = SHAPE(2), .a = REVERSED, .b = REVERSED_ROWS},
    /* Long enough to go round a pipeline's stages, and to split. */
    {MNK(35, 37, 523), .c_dtype = F32, .values = INTEGERS, .forced.splits = 1},
    {MNK(ABOVE, 33, 1100), .scale = SCALE(-0.5f, 2), .batch = SHAPE(2), .c = ALIGN_2,
     .forced = {.splits = 3, .tiles_per_launch = 5}},
    {MNK(ABOVE, SEVERAL, 700), .values = INTEGERS, .batch = SHAPE(2), .a = ALIGN_16, .b = ALIGN_16,
     .c = ALIGN_16, .scale = SCALE(-2, 3), .forced.pieces = 3},
    {MNK(9, 7, SEVERAL), .c_dtype = F32, .values = INTEGERS, .forced.splits = 7},
};

/* Run in each type unless they name one, with the tile that the library chooses. */
static const gemm_case named[] = {
    /* The Triton scripts. */
    {"blocksparse.py's dense product", .dtype = F16, MNK(2048, 2048, 2048)},
    {"attention_gemm.py's scores", .dtype = F16, MNK(200, 200, 64), .batch = SHAPE(2, 3),
     .a = HEADS_INSIDE, .b = HEADS_INSIDE | TRANSPOSED, .scale = SCALE(0.125f, 0)},
    {"attention_gemm.py's values", .dtype = F16, MNK(200, 64, 200), .batch = SHAPE(2, 3),
     .b = HEADS_INSIDE, .c = HEADS_INSIDE},
    {"a negative scale", MNK(40, 40, 24), .scale = SCALE(-0.125f, 0)},
    {"a scale of 0", MNK(40, 40, 24), .scale = SCALE(0, 0)},
    {"a scale of 0", MNK(40, 40, 24), .scale = SCALE(0, -1.5f)},
    {"scaling before rounding", MNK(40, 40, 64), .c_dtype = F16, .values = LARGE,
     .scale = SCALE(0x1p-12f, 0)},
    {"scaling before rounding", MNK(40, 40, 640), .c_dtype = F16, .values = LARGE,
     .scale = SCALE(0x1p-14f, 1), .forced.splits = 4},

    /* Inputs that broke similar libraries. */
    {"offsets", MNK(2, 2, 2), .values = INTEGERS, .a = PLUS_1, .b = PLUS_2, .c = PLUS_1 | PLUS_2},
    {"beta = 0 over NaN", MNK(1, 1, 1), .values = TWO_BY_THREE, .scale = SCALE(1, 0)},
    {"partial sums", .dtype = F16, MNK(1, 1, 8192), .values = CANCELLING},
    {"partial sums", .dtype = F16, MNK(1, 1, 8192), .values = CANCELLING, .forced.splits = 2},
    {"partial sums", .dtype = F16, MNK(40, 40, 8192), .values = CANCELLING, .forced.splits = 1},
    {"wide range within a row", .dtype = F32, MNK(512, 512, 512), .values = WIDE_RANGE},
    {"wide range within a row", .dtype = BF16, MNK(40, 40, 64), .values = WIDE_RANGE},
    {"split operands", .dtype = F32, MNK(512, 512, 512), .values = NEAR_MAX},
    {"split operands", .dtype = F32, MNK(140, 136, 260), .values = NEAR_MIN},
    {"split operands", .dtype = F32, MNK(140, 136, 260), .values = NEAR_MIN, .c = TRANSPOSED},
    {"split operands", .dtype = F32, MNK(140, 136, 260), .values = VANISHING},
    {"split operands", .dtype = F32, MNK(140, 136, 260), .values = NEAR_MAX, .precision = TF32},
    {"split operands", .dtype = F32, MNK(300, 300, 300), .values = NON_FINITE},
    {"split operands", .dtype = F32, MNK(1024, 1024, 512), .values = AT_MAX, .precision = TF32},
    {"split operands", .dtype = F32, MNK(1024, 1024, 512), .values = NEAR_MIN, .precision = TF32},
    {"split operands", .dtype = F32, MNK(140, 136, 900), .values = WHOLE_RANGE, .forced.splits = 3},
    {"split operands", .dtype = F32, MNK(1024, 1024, 600), .values = WHOLE_RANGE},
    {"split operands", .dtype = F32, MNK(1024, 1024, 600), .values = LATE_WHOLE_RANGE,
     .precision = TF32},
    {"an operand larger than the work space", .dtype = F32, MNK(400, 8, 11003), .values = INTEGERS,
     .a = PLUS_1, .workspace_bytes = LEAST_WORKSPACE},
    {"an operand larger than the work space", .dtype = F16, .c_dtype = F32, MNK(8, 400, 11000),
     .values = INTEGERS, .workspace_bytes = LEAST_WORKSPACE},
    {"partial sums larger than the work space", .dtype = F32, MNK(600, 600, 520),
     .values = INTEGERS, .forced.splits = 8, .workspace_bytes = LEAST_WORKSPACE},
    {"a result larger than the work space", .dtype = F16, MNK(1200, 1104, 600),
     .scale = SCALE(1, 1), .workspace_bytes = LEAST_WORKSPACE},
    {"more batches than a launch grid's axis", .dtype = F16, MNK(1, 2, 2), .batch = SHAPE(66000),
     .values = INTEGERS},

    {"more tiles than a GPU holds", .dtype = F16, MNK(24, 16, 136), .batch = SHAPE(700),
     .values = INTEGERS},
    {"a last wave in pieces", .dtype = F16, MNK(24, 40, 264), .batch = SHAPE(300), .a = ALIGN_16,
     .b = ALIGN_16, .c = ALIGN_16, .forced.pieces = 2, .repeat = true},
    {"a last wave in pieces", .dtype = BF16, MNK(200, 264, 20000), .c_dtype = F32, .a = ALIGN_16,
     .b = ALIGN_16, .forced.pieces = 8, .repeat = true},
    {"a last wave in pieces", .dtype = F16, MNK(200, 520, 264), .a = ALIGN_16, .b = ALIGN_16,
     .c = ALIGN_16, .forced = {.pieces = 2, .tiles_per_launch = 5}},
    {"unaligned, with shared batches", .dtype = F16, MNK(70, 52, 150), .batch = SHAPE(2, 3),
     .a_batch = SHAPE(2, 1), .b_batch = SHAPE(3), .a = ALIGN_4, .b = ALIGN_2, .c = HEADS_INSIDE},

    /* Accuracy. */
    {"a long sum", MNK(32, 32, 100000), .c_dtype = F32},
    {"a long sum", MNK(32, 32, 100000), .c_dtype = F32, .forced.splits = 1},
    {"a long sum", .dtype = F16, MNK(32, 32, 100000), .forced.splits = 1},
    {"a long sum", .dtype = F32, MNK(32, 32, 100000), .precision = IEEE, .forced.splits = 1},
    {"a long sum", MNK(3, 8, 100008), .c_dtype = F32, .values = INTEGERS},
    {"a long sum", MNK(3, 8, 100008), .c_dtype = F32, .values = INTEGERS, .forced.splits = 1},
    {"sums over several launches", .dtype = F16, MNK(70, 150, 700), .c_dtype = F32,
     .values = INTEGERS, .scale = SCALE(2, -1),
     .forced = {.splits = 1, .tiles_per_launch = 2, .terms_per_launch = 256}},
    {"sums over several launches", .dtype = F32, MNK(1000, 1000, 1100), .values = LATE_WHOLE_RANGE,
     .forced = {.splits = 2, .terms_per_launch = 256}},
    {"a sum that matrix units flush twice", .dtype = F16, MNK(17, 20, 2100), .c_dtype = F32,
     .values = INTEGERS, .forced.splits = 1},
    {"precision", MNK(96, 96, 1000), .c_dtype = F32, .precision = IEEE},
    {"precision", MNK(96, 96, 1000), .c_dtype = F32, .precision = TF32},
    {"subnormal inputs", .dtype = F16, .c_dtype = F32, MNK(40, 40, 40), .values = TINY},
    {"subnormal results", MNK(40, 40, 40), .c_dtype = F16, .values = TINY},
    {"NaN and Inf across splits", MNK(40, 40, 1000), .values = NON_FINITE, .forced.splits = 3},
    {"same bits", MNK(304, 296, 520), .c_dtype = F32, .repeat = true},
    {"same bits", MNK(24, 24, 20000), .c_dtype = F32, .repeat = true},
    {"same bits", .dtype = F32, MNK(40, 40, 3000), .batch = SHAPE(5), .repeat = true},
    {"skinny", .dtype = F16, MNK(8, 1000, 1000)},
    {"skinny", .dtype = F32, MNK(1000, 3, 1000)},
    {"wide", .dtype = F32, MNK(13, 9001, 20), .values = INTEGERS},
    {"tall", .dtype = F32, MNK(9001, 13, 20), .values = INTEGERS},

    /* Shapes and views. */
    {"vector by matrix", MNK(1, 40, 304), .a_is_1d = true},
    {"matrix by vector", .dtype = F32, MNK(300, 1, 41), .b_is_1d = true, .b = STEPPED},
    {"dot product", .dtype = F32, MNK(1, 1, 77), .a_is_1d = true, .b_is_1d = true, .a = REVERSED},
    {"vector by matrices", MNK(1, 16, 24), .a_is_1d = true, .batch = SHAPE(2, 3),
     .a_batch = NO_AXES},
    {"matrices by vector", .dtype = F32, MNK(9, 1, 24), .b_is_1d = true, .batch = SHAPE(2, 3),
     .b_batch = NO_AXES},
    {"outer product", .dtype = F32, MNK(70, 50, 1)},
    {"shared weights", MNK(9, 40, 24), .batch = SHAPE(4, 3), .b_batch = NO_AXES},
    {"shared weights", MNK(9, 40, 24), .batch = SHAPE(4, 3), .b_batch = NO_AXES, .c = HEADS_INSIDE},
    {"one matrix, many vectors", MNK(40, 1, 24), .batch = SHAPE(4, 5), .a_batch = NO_AXES},
    {"one matrix, many vectors", .dtype = F32, MNK(40, 1, 24), .batch = SHAPE(7, 3),
     .a_batch = SHAPE(3), .b = REVERSED_BATCH, .scale = SCALE(2, -1)},
    {"one matrix, many pairs of vectors", MNK(48, 2, 40), .batch = SHAPE(37), .a_batch = NO_AXES,
     .scale = SCALE(2, -1)},
    {"one matrix, many columns", .dtype = F32, MNK(40, 9, 24), .batch = SHAPE(4, 3),
     .a_batch = NO_AXES, .b = TRANSPOSED | REVERSED_BATCH, .c = TRANSPOSED | REVERSED_BATCH},
    {"one matrix, many narrow ones", MNK(70, 8, 150), .batch = SHAPE(37), .a_batch = NO_AXES,
     .a = ALIGN_16, .b = ALIGN_16, .c = ALIGN_16, .scale = SCALE(2, -1)},
    {"one matrix, many narrow ones", .dtype = F16, MNK(40, 16, 1100), .batch = SHAPE(2, 21),
     .a_batch = SHAPE(2, 1), .b = ALIGN_2 | REVERSED_BATCH, .c = ALIGN_2, .values = INTEGERS,
     .forced.splits = 2},
    {"many low matrices, and one other", .dtype = F32, MNK(8, 300, 300), .batch = SHAPE(45),
     .b_batch = NO_AXES, .a = TRANSPOSED, .c = TRANSPOSED | REVERSED_BATCH, .values = NON_FINITE},
    {"vectors by vectors", .dtype = F32, MNK(1, 1, 24), .batch = SHAPE(9, 20),
     .a_batch = SHAPE(9, 1), .b_batch = SHAPE(20)},
    {"both broadcast", MNK(9, 8, 16), .batch = SHAPE(2, 4, 3), .a_batch = SHAPE(4, 1),
     .b_batch = SHAPE(1, 3)},
    {"rank 8", MNK(5, 8, 8), .batch = SHAPE(2, 3, 2, 2, 3, 2), .a_batch = SHAPE(2, 1, 2, 1, 3, 1),
     .b_batch = SHAPE(3, 1, 2, 1, 2), .c = REVERSED_BATCH},
    {"stride 0", MNK(37, 40, 48), .batch = SHAPE(3), .a = SAME_BATCH, .b = REVERSED_BATCH},
    {"stride 0", .dtype = F16, MNK(37, 40, 48), .a = SAME_ROWS, .b = SAME_COLS},
    {"stride 0", .dtype = F32, MNK(37, 40, 48), .a = SAME_COLS, .b = SAME_ROWS},
    {"column-major c", MNK(40, 48, 32), .a = TRANSPOSED, .b = TRANSPOSED, .c = TRANSPOSED | ALIGN_2,
     .scale = SCALE(1, 1)},
    {"mixed alignments", .dtype = F16, MNK(40, 40, 40), .a = ALIGN_16, .b = ALIGN_4},
    {"mixed alignments", .dtype = F16, MNK(40, 40, 40), .a = ALIGN_2, .b = ALIGN_16},

    /* Empty. */
    {"no rows", MNK(0, 5, 3)},
    {"no columns", MNK(5, 0, 3)},
    {"no batches", MNK(5, 4, 3), .batch = SHAPE(2, 0), .b_batch = SHAPE(1)},
    {"an empty sum", MNK(37, 40, 0), .a = ALIGN_16},
    {"an empty sum", MNK(37, 40, 0), .batch = SHAPE(2), .a = ALIGN_16, .scale = SCALE(2, -0.5f),
     .forced.splits = 2},
};

/* f32 through scaled f16 copies, or behind them where the values don't allow those. */
static const gemm_case scaled[] = {
    {MNK(70, 130, 600), .a = ALIGN_16, .b = ALIGN_16, .c = ALIGN_16},
    {MNK(65, 63, 513), .scale = SCALE(-0.75f, 0.5f), .a = ALIGN_4, .b = STEPPED, .c = ALIGN_4},
    {MNK(40, 34, 520), .values = INTEGERS, .batch = SHAPE(2, 2), .b_batch = SHAPE(2),
     .scale = SCALE(2, -1)},
    {MNK(40, 36, 512), .precision = TF32},
    {MNK(20, 24, 530), .precision = TF32, .values = NON_FINITE},
    {MNK(20, 24, 530), .values = NON_FINITE},
    {MNK(20, 24, 530), .values = HALF_ZERO},
    {MNK(20, 24, 530), .values = LARGE},
    {MNK(20, 24, 530), .values = SMALL_TERMS, .scale = SCALE(1, 1)},
    {MNK(20, 24, 530), .values = SMALL_TERMS, .precision = TF32},
    {MNK(20, 24, 530), .values = WIDE_RANGE},
    {MNK(20, 24, 530), .values = NEAR_MIN},
    {MNK(20, 24, 530), .values = AT_MAX},
    {MNK(20, 24, 530), .values = OVERFLOWING},
    {MNK(20, 24, 530), .values = WHOLE_RANGE},
    {MNK(20, 24, 530), .scale = SCALE(0, 2)},
    {MNK(32, 32, 100000), .repeat = true},
};

static void run_scaled(sweep_context *context)
{
    for (int i = 0; i < 4 * SWEEP_COUNT(scaled); i++) {
        gemm_case spec = scaled[i / 4];
        spec.dtype = F32;
        spec.forced.scales_operands = true;
        spec.forced.tile = context->tiles[0];
        spec.a |= i & 1 ? TRANSPOSED : PACKED;
        spec.b |= i & 2 ? TRANSPOSED : PACKED;
        if (sweep_owns(context, 2 + 3 * (i % 4)))
            gemm_run_case(context, &spec);
    }
}

/* For cpu, whose matrix unit streams a large operand past a few rows. Each runs in both orders. */
static const gemm_case few_rows[] = {
    {MNK(2, 256, 256), .a = UNFENCED, .b = UNFENCED, .c = UNFENCED},
    {MNK(8, 289, 1025), .c_dtype = F32, .values = INTEGERS, .b = UNFENCED},
    {MNK(16, 271, 543), .b = ALIGN_2, .c = TRANSPOSED, .scale = SCALE(-0.5f, 2)},
    {MNK(17, 273, 300), .values = SPRINKLED, .a = TRANSPOSED, .b = REVERSED_BATCH,
     .batch = SHAPE(2)},
    {MNK(33, 304, 290), .values = TINY_AND_NON_FINITE},
    {MNK(49, 257, 300), .values = WHOLE_RANGE, .a = STEPPED},
    {MNK(64, 1100, 520), .c_dtype = F32, .repeat = true},
    {MNK(255, 1030, 260), .c_dtype = F32, .values = INTEGERS},
    {MNK(127, 520, 2060), .c_dtype = F32, .values = INTEGERS, .forced.splits = 1,
     .workspace_bytes = LEAST_WORKSPACE},
    {MNK(128, 512, 380), .c_dtype = F32, .values = INTEGERS, .forced.splits = 6},
    {MNK(3, 256, 16400), .c_dtype = F32, .values = INTEGERS, .forced.splits = 1},
    {MNK(5, 300, 4100), .c_dtype = F32, .repeat = true},
    {MNK(300, 40, 270), .values = NON_FINITE},
    {MNK(300, 40, 270), .values = INTEGERS, .a = TRANSPOSED},
};

static void run_few_rows(sweep_context *context)
{
    gemm_case cases[2 * SWEEP_COUNT(few_rows)];
    for (int i = 0; i < SWEEP_COUNT(cases); i++) {
        cases[i] = few_rows[i / 2];
        cases[i].name = "few rows";
        cases[i].dtype = BF16;
        cases[i].b |= i % 2 ? TRANSPOSED : PACKED;
    }
    gemm_run_cases(context, cases, SWEEP_COUNT(cases));
}

#define VECTORS "a few vectors", .on_gpus = "fma vector"
#define SLICED_VECTORS "a few long vectors", .on_gpus = "fma vector split-k"

/* Run in each type unless one is given, and with the matrix in each order. */
static const gemm_case vectors[] = {
    {VECTORS, MNK(1, 70, 203), .values = INTEGERS, .a = ALIGN_16, .b = ALIGN_16, .c = ALIGN_16},
    {VECTORS, MNK(70, 1, 203), .c_dtype = F32, .scale = SCALE(-2, 0.5f), .a = ALIGN_16,
     .b = TRANSPOSED | ALIGN_16, .c = STEPPED},
    {VECTORS, MNK(1, 32, 64), .a = UNFENCED, .b = UNFENCED, .c = UNFENCED},
    {VECTORS, MNK(3, 13, 37), .values = INTEGERS, .a = UNFENCED, .b = UNFENCED, .c = UNFENCED},
    {VECTORS, MNK(4, 42, 75), .values = NON_FINITE, .a = ALIGN_16, .b = ALIGN_16, .c = TRANSPOSED},
    {VECTORS, MNK(42, 2, 75), .c_dtype = F16, .scale = SCALE(0.5f, 1), .a = ALIGN_8,
     .b = TRANSPOSED | ALIGN_16, .c = ALIGN_2},
    {VECTORS, MNK(2, 9, 150), .c_dtype = BF16, .a = REVERSED, .b = STEPPED, .c = REVERSED},
    {VECTORS, MNK(1, 50, 40), .batch = SHAPE(2, 3), .values = INTEGERS, .a = HEADS_INSIDE,
     .b = REVERSED_BATCH | ALIGN_16, .forced.tiles_per_launch = 2},
    {VECTORS, .dtype = F16, MNK(8, 42, 75), .values = INTEGERS, .a = ALIGN_16, .b = ALIGN_16,
     .c = ALIGN_16},
    {VECTORS, .dtype = BF16, MNK(300, 5, 37), .batch = SHAPE(2), .scale = SCALE(0.5f, 1),
     .a = UNFENCED},
    {SLICED_VECTORS, .dtype = F16, MNK(5, 6, 270003), .c_dtype = F32, .values = INTEGERS},
    {VECTORS, MNK(1, 1100, 1000), .c_dtype = F32, .repeat = true},
    {VECTORS, MNK(1, 1, 4400), .values = INTEGERS, .a = UNFENCED, .b = UNFENCED | STEPPED},
    {SLICED_VECTORS, MNK(1, 3, 40003), .c_dtype = F32, .values = INTEGERS, .scale = SCALE(2, -1),
     .a = ALIGN_16, .b = ALIGN_16},
    {SLICED_VECTORS, MNK(3, 6, 300003), .batch = SHAPE(2), .c_dtype = F32, .repeat = true,
     .a = ALIGN_16, .b = ALIGN_16, .forced.tiles_per_launch = 3},
};

static void run_vectors(sweep_context *context)
{
    for (int i = 0; i < 2 * SWEEP_COUNT(vectors); i++) {
        gemm_case spec = vectors[i / 2];
        *(spec.m < spec.n ? &spec.b : &spec.a) |= i % 2 ? TRANSPOSED : PACKED;
        gemm_run_cases(context, &spec, 1);
    }
}

static void run_family(sweep_context *context, const gemm_family *family)
{
    const ptl_tile *tile = &family->tile;
    for (int i = 0; i < SWEEP_COUNT(around_tile); i++)
        gemm_run_around(context, family, &around_tile[i], tile->m, tile->n, tile->k);
    /* A tile's parts have edges of their own. */
    for (int i = 0; i < 9; i++)
        gemm_run_around(context, family, &around_tile[i], tile->warp_m, tile->warp_n, 8);
    matmul_run_fused_family(context, family);
}

/* A device keeps what it has set up for recent shapes. The first of these are pushed out, and the
 * last take their places as one tile and then come back as enough to fill a GPU. */
static void run_many_shapes(sweep_context *context)
{
    enum { SHAPES = 136, WIDE_SHAPES = 8, WIDE_BATCH = 140 };
    for (int i = 0; i < SHAPES + WIDE_SHAPES; i++) {
        const int shape = i < SHAPES ? i : i - WIDE_SHAPES;
        const int batch = i < WIDE_SHAPES || i >= SHAPES ? WIDE_BATCH : 1;
        gemm_run_case(context,
                      &(gemm_case){"many shapes", .dtype = F16,
                                   MNK(9 + shape, 8 + 8 * (shape % 5), 16), .batch = SHAPE(batch),
                                   .values = INTEGERS, .forced.tile = context->tiles[0]});
    }
}

static void sweep(sweep_context *context)
{
    if (context->kind == PIPELINED_UNIT && sweep_owns(context, 15))
        run_many_shapes(context);
    if (context->kind == HALF_UNIT || context->kind == PIPELINED_UNIT)
        run_scaled(context);
    gemm_run_families(context, &(gemm_families){.orders = 4, .is_dense = true, .run = run_family});
    gemm_run_cases(context, named, SWEEP_COUNT(named));
    matmul_run_fused_cases(context);
    if (context->kind == AMX_UNIT)
        run_few_rows(context);
    if (context->kind == PLAIN_UNIT)
        run_vectors(context);
}

static void generate(generator *g)
{
    gemm_generate(g, MATMUL, false);
}

static void contend(sweep_context *context, int seed)
{
    gemm_run_case(context, &(gemm_case){.dtype = F32, MNK(120 + seed, 100, 100)});
    gemm_run_case(context, &(gemm_case){.dtype = F32, MNK(16, 16, 3000 + seed)});
}

const op_group matmul_group = {"matmul", sweep, generate, 4, contend};
