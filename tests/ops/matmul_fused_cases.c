#include "matmul_fused_cases.h"

#define ALIGNED .a = ALIGN_16, .b = ALIGN_16, .c = ALIGN_16
#define BIAS(kind, type, form) .bias = (kind), .bias_dtype = (type), .bias_form = (form)

/* Run in a family, whose activation replaces GELU. Hopper stores a c that is ALIGNED, and a
 * multiple of 8 wide, by other means. */
static const gemm_case around_tile[] = {
    {MNK(ABOVE, 328, ABOVE), ALIGNED, .bias = EACH_COLUMN, .activation = GELU,
     .scale = SCALE(0.25f, 0)},
    {MNK(AT, AT, AT), .a = UNFENCED, .b = UNFENCED, .c = UNFENCED, BIAS(EACH_COLUMN, F32, UNFENCED),
     .activation = GELU},
    {MNK(BELOW, 72, ABOVE), ALIGNED, .batch = SHAPE(2, 2), .values = SPRINKLED,
     BIAS(EACH_COLUMN_OF_EACH_MATRIX, F16, REVERSED), .activation = GELU, .scale = SCALE(0.5f, -2)},
    {MNK(ABOVE, 136, BELOW), ALIGNED, .c_dtype = F32, BIAS(EACH_COLUMN, BF16, STEPPED),
     .activation = GELU, .scale = SCALE(-0.25f, 1)},
    {MNK(ABOVE, BELOW, BELOW), .c_dtype = F16, BIAS(EACH_ROW, F32, PLUS_1), .activation = GELU},
    {MNK(BELOW, ABOVE, 5), .batch = SHAPE(2), .c_dtype = BF16, .c = STEPPED, .values = SPRINKLED,
     BIAS(EACH_ELEMENT, F16, TRANSPOSED), .activation = GELU},
    {MNK(ABOVE, 24, 300), .values = WHOLE_RANGE, .bias = ALL_AT_ONCE, .activation = GELU,
     .forced.splits = 1},
    {MNK(ABOVE, 24, 300), .values = TINY_AND_NON_FINITE, .activation = GELU, .forced.splits = 1},
    {MNK(35, 37, 1100), .batch = SHAPE(2), BIAS(EACH_ELEMENT, F32, ALIGN_16), .activation = GELU,
     .scale = SCALE(0.03f, 2), .forced.splits = 3},
    {"tails", MNK(2, 1000, 1), ALIGNED, .values = TAILS, BIAS(EACH_COLUMN, F32, PACKED),
     .activation = GELU},
    {"tails", MNK(2, 1000, 1), ALIGNED, .c_dtype = F32, .values = TAILS,
     BIAS(EACH_COLUMN, F32, PACKED), .activation = GELU},
    {"bias before rounding", MNK(8, 8, 2), ALIGNED, .values = CANCELLED_BY_BIAS,
     .bias = EACH_COLUMN, .bias_form = PLUS_1},
};

/* These cases need programs of their own. So a GPU takes each tile once, and a slow compiler only
 * the first. */
static bool takes_family(const sweep_context *context, const gemm_family *family)
{
    if (sweep_is_host(context))
        return true;
    /* A share of one unit's sweep has only one family of each form. */
    if (context->request->unit && context->request->parts)
        return context->kind != SPLITTING_UNIT || family->order == 1;
    if (sweep_compiles_slowly(context))
        return family->order == 0 && family->round == 0;
    return family->order < 2 && !(family->alignment & ~(sweep_form)ALIGN_16);
}

void matmul_run_fused_family(sweep_context *context, const gemm_family *family)
{
    const ptl_tile *tile = &family->tile;
    if (!takes_family(context, family))
        return;
    /* Only Hopper's pipeline has a program for each activation. */
    const bool takes_one = context->kind == PIPELINED_UNIT || sweep_is_host(context);
    for (int turn = 0; turn < (takes_one ? 1 : SILU); turn++) {
        for (int i = 0; i < SWEEP_COUNT(around_tile); i++) {
            gemm_case spec = around_tile[i];
            if (turn > 0 && spec.values != TAILS)
                continue;
            if (spec.activation)
                spec.activation = RELU + (family->order + family->round +
                                          (takes_one || spec.values == TAILS ? turn : i)) %
                                             SILU;
            gemm_run_around(context, family, &spec, tile->m, tile->n, tile->k);
        }
    }
}

/* The paths that no family takes. Each names its type, as that is a program. */
static const gemm_case named[] = {
    {"bias before rounding", .dtype = F16, MNK(1, 1, 2), .values = CANCELLED_BY_BIAS,
     .bias = ALL_AT_ONCE, .bias_form = PLUS_1},
    {"an empty sum", .dtype = F32, MNK(17, 20, 0), .bias = EACH_COLUMN, .activation = SILU,
     .scale = SCALE(1, 2)},
    {"sums over several launches", .dtype = F32, MNK(17, 20, 700), .values = INTEGERS,
     .bias = EACH_ELEMENT, .activation = RELU, .scale = SCALE(2, -1),
     .forced = {.splits = 1, .terms_per_launch = 256}},
    {"shared weights", .dtype = F32, MNK(3, 20, 24), .batch = SHAPE(2, 3), .b_batch = NO_AXES,
     .a = REVERSED_BATCH, .c = REVERSED_BATCH, BIAS(EACH_ELEMENT, F16, REVERSED_BATCH),
     .activation = GELU},
    {"shared weights", .dtype = F32, MNK(5, 20, 24), .batch = SHAPE(4), .b_batch = NO_AXES,
     .bias = EACH_COLUMN_OF_EACH_MATRIX},
    {"one matrix, many narrow ones", .dtype = F32, MNK(40, 8, 24), .batch = SHAPE(5),
     .a_batch = NO_AXES, .bias = EACH_COLUMN},
    {"a batch of small products", .dtype = F32, MNK(16, 16, 16), .batch = SHAPE(9),
     .activation = RELU},
};

/* The sweep holds another unit's f32 cases to its tiles, so a GPU takes these only on `fma`. */
static const gemm_case vectors[] = {
    {"a few vectors", .on_gpus = "fma vector", .dtype = F16, MNK(1, 70, 200), ALIGNED,
     .a_is_1d = true, .bias = EACH_COLUMN, .activation = SILU, .scale = SCALE(0.1f, 1)},
    {"a few vectors", .on_gpus = "fma vector", .dtype = F16, MNK(70, 1, 200), .a = TRANSPOSED,
     .b_is_1d = true, .b_batch = NO_AXES, .batch = SHAPE(2), .values = SPRINKLED,
     BIAS(EACH_ELEMENT, F32, STEPPED), .activation = GELU},
    {"a few vectors", .on_gpus = "fma vector", .dtype = F32, MNK(3, 42, 75), .b = TRANSPOSED,
     .c = TRANSPOSED, BIAS(EACH_ELEMENT, BF16, UNFENCED), .activation = GELU_TANH},
    {"a few vectors", .on_gpus = "fma vector", .dtype = F16, MNK(7, 42, 75), .b = TRANSPOSED,
     .bias = EACH_ELEMENT, .activation = RELU},
    {"a few long vectors", .on_gpus = "fma vector split-k", .dtype = F32, MNK(1, 3, 40003),
     .values = INTEGERS, .bias = EACH_COLUMN, .activation = RELU},
};

/* For matrix units, which PoCL runs only in imitation. */
static const gemm_case on_matrix_units[] = {
    {"a last wave in pieces", .dtype = F16, MNK(200, 264, 700), ALIGNED, .bias = EACH_COLUMN,
     .activation = SILU, .scale = SCALE(0.05f, 1), .forced.pieces = 3, .repeat = true},
    {"few rows", .dtype = BF16, MNK(8, 289, 300), .b = TRANSPOSED, .bias = EACH_COLUMN,
     .activation = GELU},
    {"few rows", .dtype = BF16, MNK(33, 304, 290), .values = TINY_AND_NON_FINITE, .bias = EACH_ROW,
     .activation = RELU},
    {"one matrix, many narrow ones", .dtype = F16, MNK(70, 8, 150), .batch = SHAPE(37),
     .a_batch = NO_AXES, .activation = RELU},
};

/* f32 through scaled copies, whose two products both pass through c, or behind them. */
static const gemm_case scaled[] = {
    {MNK(70, 130, 600), .bias = EACH_COLUMN, .activation = GELU, .scale = SCALE(0.05f, 0)},
    {MNK(20, 24, 530), .values = INTEGERS, BIAS(EACH_ROW, F16, PACKED), .scale = SCALE(2, -1)},
    {MNK(20, 24, 530), .values = INTEGERS, .activation = RELU, .scale = SCALE(2, -1)},
    {MNK(20, 24, 530), .values = NON_FINITE, .bias = EACH_COLUMN, .activation = SILU},
    {MNK(20, 24, 530), .precision = TF32, .bias = EACH_COLUMN, .activation = RELU,
     .scale = SCALE(1, 1)},
};

void matmul_run_fused_cases(sweep_context *context)
{
    gemm_run_cases(context, named, SWEEP_COUNT(named));
    if (context->kind == PLAIN_UNIT || sweep_is_host(context))
        gemm_run_cases(context, vectors, SWEEP_COUNT(vectors));
    if (context->kind != PLAIN_UNIT || sweep_is_host(context))
        gemm_run_cases(context, on_matrix_units, SWEEP_COUNT(on_matrix_units));
    const bool scales = context->kind == HALF_UNIT || context->kind == PIPELINED_UNIT;
    for (int i = 0; scales && sweep_owns(context, 2) && i < SWEEP_COUNT(scaled); i++) {
        gemm_case spec = scaled[i];
        spec.dtype = F32;
        spec.forced = (ptl_forced){.tile = context->tiles[0], .scales_operands = true};
        gemm_run_case(context, &spec);
    }
}
