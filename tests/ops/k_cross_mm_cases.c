/* The cases for k_cross_mm. In MNK(), the sizes are d, dv and N. */
#include "gemm/family.h"

/* Run in each family. A `d` around the tile is the one whose pairs come nearest to that size. */
static const gemm_case around_tile[] = {
    {MNK(BELOW, BELOW, BELOW), .a = ALIGN_16, .b = ALIGN_16, .c = ALIGN_16},
    {MNK(BELOW, AT, ABOVE), .values = INTEGERS, .a = ALIGN_8, .b = ALIGN_2},
    {MNK(ABOVE, ABOVE, AT), .scale = SCALE(1, -0.5f), .a = ALIGN_2, .c = ALIGN_2},
    {MNK(SEVERAL, 9, SEVERAL), .values = INTEGERS, .forced.tiles_per_launch = 2},
    {MNK(2, 5, TWICE), .a = UNFENCED, .b = UNFENCED, .c = UNFENCED},
    {MNK(131, 4, 3), .values = INTEGERS},
    {MNK(2, 5, 40), .a = STEPPED | ALIGN_16},
    {MNK(2, 5, 40), .a = REVERSED_COLS | ALIGN_16},
    {MNK(3, 2, 2), .values = INTEGERS},
    {MNK(16, 24, 70), .batch = SHAPE(2, 3), .a = HEADS_INSIDE, .b = HEADS_INSIDE, .c = TRANSPOSED},
    {MNK(7, 11, 50), .batch = SHAPE(2, 3), .a_batch = SHAPE(2, 1), .b_batch = SHAPE(3)},
    {MNK(9, 10, 45), .a = STEPPED, .b = REVERSED, .c = STEPPED | REVERSED},
    {MNK(9, 10, 45), .a = REVERSED, .b = STEPPED},
    {MNK(11, 13, 45), .values = NON_FINITE, .batch = SHAPE(2)},
    {MNK(18, 13, 300), .values = TINY_AND_NON_FINITE},
    {MNK(18, 13, 300), .values = WHOLE_RANGE},
    {MNK(18, 13, 300), .values = LATE_WHOLE_RANGE, .forced.splits = 1},
    {MNK(24, 13, 600), .values = HALF_ZERO},
    {MNK(32, 13, 300), .values = SMALL_TERMS},
    {MNK(12, 20, 100), .values = LARGE},
    {MNK(12, 20, 100), .values = TINY},
    {MNK(12, 20, 700), .chunks = 3},
    {MNK(12, 20, 1100), .values = INTEGERS, .scale = SCALE(1, 2), .forced.splits = 3},
    {MNK(12, 20, 1100), .precision = IEEE, .batch = SHAPE(2), .forced.splits = 2},
};

static const gemm_case named[] = {
    {"k_cross_mm.py at a smaller N", K_CROSS_MM, F32, MNK(128, 128, 600)},
    {"many heads", K_CROSS_MM, BF16, MNK(16, 64, 512), .batch = SHAPE(8), .repeat = true},
    {"a wide k", K_CROSS_MM, F32, MNK(200, 8, 130), .values = INTEGERS},
    {"a wide k", K_CROSS_MM, F32, MNK(400, 3, 5), .values = INTEGERS},
    {"pair products that overflow f16", K_CROSS_MM, F16, MNK(16, 64, 256), .values = LARGE},
    {"a long sum", K_CROSS_MM, MNK(12, 16, 100000)},
    {"a long sum", K_CROSS_MM, F32, MNK(12, 16, 100000), .forced.splits = 1},
    {"a long sum", K_CROSS_MM, F32, MNK(4, 3, 100003), .values = INTEGERS, .chunks = 2},
    {"sums over several launches", K_CROSS_MM, F32, MNK(41, 7, 1300), .values = LATE_WHOLE_RANGE,
     .forced = {.splits = 2, .terms_per_launch = 512}},
    {"wide range within a column", K_CROSS_MM, F32, MNK(12, 16, 300), .values = WIDE_RANGE},
    {"same bits", K_CROSS_MM, F32, MNK(12, 16, 20000), .repeat = true},
    {"precision", K_CROSS_MM, F32, MNK(12, 16, 1000), .precision = TF32},
    {"the least work space", K_CROSS_MM, F32, MNK(128, 128, 300), .forced.splits = 4,
     .workspace_bytes = LEAST_WORKSPACE},
    {"no pairs", K_CROSS_MM, MNK(0, 4, 5)},
    {"no pairs", K_CROSS_MM, MNK(1, 4, 5)},
    {"no columns", K_CROSS_MM, MNK(4, 0, 5)},
    {"an empty sum", K_CROSS_MM, F32, MNK(12, 16, 0)},
    {"an empty sum", K_CROSS_MM, F32, MNK(12, 16, 0), .scale = SCALE(1, 1)},
};

static int64_t width_around(int64_t size, int tile_rows)
{
    if (size >= 0)
        return size;
    const int64_t pairs = gemm_size_around(size, tile_rows);
    int64_t width = 2;
    while (width * (width + 1) / 2 <= pairs)
        width++;
    return size == BELOW ? width : width + 1;
}

static void run_family(sweep_context *context, const gemm_family *family)
{
    for (int i = 0; i < SWEEP_COUNT(around_tile); i++) {
        gemm_case spec = around_tile[i];
        spec.operation = K_CROSS_MM;
        spec.m = width_around(spec.m, family->tile.m);
        spec.n = gemm_size_around(spec.n, family->tile.n);
        spec.k = gemm_size_around(spec.k, family->tile.k);
        spec.a |= family->order & 1 ? TRANSPOSED : PACKED;
        spec.b |= family->order & 2 ? TRANSPOSED : PACKED;
        gemm_run_in_family(context, family, &spec);
    }
}

static void sweep(sweep_context *context)
{
    gemm_run_families(context, &(gemm_families){.orders = 4, .has_pairs = true, .run = run_family});
    gemm_run_cases(context, named, SWEEP_COUNT(named));
}

static void generate(generator *g)
{
    gemm_generate(g, K_CROSS_MM, false);
}

static void contend(sweep_context *context, int seed)
{
    gemm_run_case(context, &(gemm_case){NULL, K_CROSS_MM, F32, MNK(16, 32, 300 + seed)});
}

const op_group k_cross_mm_group = {"k_cross_mm", sweep, generate, 2, contend};
