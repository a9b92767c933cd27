/* The cases for rms_norm and layer_norm. */
#include "row_trial.h"
#include "tests/sweep/operands.h"

#include <float.h>

enum { X, WEIGHT, BIAS, OUT };

enum { NORMAL, AWKWARD, AWKWARD_WITHOUT_EPS, AWKWARD_WITH_LARGE_EPS, NAN_FACTORS, VARIANTS };

/* The kinds of row that an awkward case takes in turn. */
enum {
    LARGE_MEAN,
    HUGE_SQUARES,
    ONE_STEP_APART,
    FIRST_FAR_OFF,
    LAST_FAR_OFF,
    BOTH_EXTREMES,
    ALL_LARGEST,
    TINY_SQUARES,
    RISING,
    ZEROS,
    ONE_NAN,
    ONE_INF,
    /* On both sides of each limit within which a CPU's kernels trust their first sums. */
    MEAN_BELOW_QUARTER,
    MEAN_ABOVE_QUARTER,
    MEAN_BELOW_HALF,
    MEAN_ABOVE_HALF,
    MEAN_OF_TEN,
    LEAST_TRUSTED,
    BELOW_LEAST_TRUSTED,
    SUBNORMAL_SQUARES,
    SMALL_ONE_STEP_APART,
    LARGEST_TRUSTED,
    ABOVE_LARGEST_TRUSTED,
    HUGE_SUM,
    KINDS_OF_ROW
};

static double awkward_value(const op_matrix *x, int kind, int64_t col, double normal)
{
    static const double largests[] = {[F32] = FLT_MAX, [F16] = 65504, [BF16] = 0x1.fep127};
    const double largest = largests[x->dtype];
    const double step = 2 * sweep_rounding_error(x->dtype, 3000);
    const bool is_middle = col == x->cols / 2;
    /* Rounding errors don't cancel in sums of equal terms. */
    const double swing = col % 2 ? 1.1 : -1.1;
    const bool has_range = x->dtype != F16;
    const double values[KINDS_OF_ROW] = {
        [LARGE_MEAN] = -3000 + 4 * step * normal,
        [HUGE_SQUARES] = largest / 4 * normal,
        [ONE_STEP_APART] = 3008 + step * is_middle,
        [FIRST_FAR_OFF] = col == 0 ? 50000 : normal,
        [LAST_FAR_OFF] = col == x->cols - 1 ? -largest : normal,
        [BOTH_EXTREMES] = col % 7 ? largest : -largest,
        [ALL_LARGEST] = largest,
        [TINY_SQUARES] = (x->dtype == F16 ? 1e-6 : 1e-28) * normal,
        [RISING] = 1 + (double)col / 3,
        [ONE_NAN] = is_middle ? NAN : normal,
        [ONE_INF] = is_middle ? INFINITY : normal,
        [MEAN_BELOW_QUARTER] = swing + 1.1 * 0.24,
        [MEAN_ABOVE_QUARTER] = swing + 1.1 * 0.26,
        [MEAN_BELOW_HALF] = swing - 1.1 * 0.49,
        [MEAN_ABOVE_HALF] = swing - 1.1 * 0.51,
        [MEAN_OF_TEN] = swing + 10,
        [LEAST_TRUSTED] = swing * (has_range ? 0x1p-50 : 0x1p-14),
        [BELOW_LEAST_TRUSTED] = swing * (has_range ? 0x1p-51 : 0x1p-20),
        [SUBNORMAL_SQUARES] = normal * (has_range ? 0x1p-70 : 0x1p-20),
        [SMALL_ONE_STEP_APART] = (3008 + step * is_middle) * (has_range ? 0x1p-60 : 0x1p-20),
        [LARGEST_TRUSTED] = swing * (has_range ? 0x1p49 : 0x1p14),
        [ABOVE_LARGEST_TRUSTED] = swing * (has_range ? 0x1p50 : 0x1p15),
        [HUGE_SUM] = swing * (has_range ? 0x1p63 : 0x1p15),
    };
    return values[kind];
}

/* Each must reach only its own column. */
static void spoil_factors(op_call *call)
{
    for (int i = WEIGHT; i < op_first_output(call->op); i++) {
        if (!op_tensor(call, i) || op_elements(&call->tensors[i]) == 0)
            continue;
        const op_matrix factors = op_matrix_of(call, i, i, 0);
        row_set_full_nan(&factors, 0, i);
        sweep_set(&factors, 0, 2 + i, INFINITY);
    }
}

static void adjust(sweep_attempt *attempt, const row_case *spec)
{
    op_call *call = &attempt->call;
    call->omits_options = spec->variant <= AWKWARD || spec->variant == NAN_FACTORS;
    if (spec->variant == NAN_FACTORS) {
        spoil_factors(call);
        return;
    }
    if (!call->omits_options)
        call->options.rms_norm.eps = spec->variant == AWKWARD_WITHOUT_EPS ? 0 : 1e30f;
    const op_shape batches = op_batch(call, X);
    for (int64_t batch = 0; spec->variant != NORMAL && batch < op_shape_count(&batches); batch++) {
        const op_matrix x = op_matrix_of(call, X, X, batch);
        for (int64_t row = 0; row < x.rows; row++) {
            const int kind = (int)((batch * x.rows + row) % KINDS_OF_ROW);
            for (int64_t col = 0; col < x.cols; col++)
                sweep_set(&x, row, col,
                          awkward_value(&x, kind, col, sweep_random_normal(&attempt->random)));
        }
    }
}

static const char *const variant_names[VARIANTS] = {
    "", " of awkward rows", " of awkward rows with eps 0", " of awkward rows with eps 1e30",
    " with NaN and Inf factors"};
static const row_family family = {adjust, variant_names, NULL};

#define PLAIN(rows, cols) .shapes = {SHAPE(rows, cols)}
#define AFFINE(rows, cols) .shapes = {SHAPE(rows, cols), SHAPE(cols), SHAPE(cols)}

static const row_case cases[] = {
    /* Around the sizes of vectors, teams, segments and tiles. */
    {AFFINE(1, 1)},
    {AFFINE(70, 3)},
    {AFFINE(67, 4)},
    {AFFINE(9, 15)},
    {AFFINE(9, 16)},
    {AFFINE(9, 31)},
    {AFFINE(9, 32)},
    {AFFINE(33, 36)},
    {AFFINE(130, 128), .tiles_per_launch = 3},
    {AFFINE(2, 576), .is_in_place = true},
    {AFFINE(1, 1028)},
    {AFFINE(1, 2048)},
    {AFFINE(1, 2049), .is_in_place = true},
    {AFFINE(3, 5120), .is_in_place = true},
    {AFFINE(1, 8196)},
    {AFFINE(2, 16384)},
    {AFFINE(1, 16388), .is_in_place = true},
    {AFFINE(300, 256), .repeat = true},
    {AFFINE(1, 70001), .is_in_place = true, .repeat = true},
    {AFFINE(0, 8)},
    {AFFINE(3, 0)},
    /* Values that a plain sum of squares gets wrong. */
    {AFFINE(KINDS_OF_ROW, 2), .variant = AWKWARD},
    {AFFINE(KINDS_OF_ROW, 100), .variant = AWKWARD, .is_in_place = true},
    {AFFINE(KINDS_OF_ROW, 64), .variant = AWKWARD_WITHOUT_EPS},
    {AFFINE(KINDS_OF_ROW, 77), .variant = AWKWARD_WITH_LARGE_EPS},
    {AFFINE(KINDS_OF_ROW, 2112), .variant = AWKWARD},
    {"sliced", AFFINE(5, 20000), .variant = AWKWARD},
    {AFFINE(KINDS_OF_ROW, 1120), .variant = AWKWARD_WITHOUT_EPS, .is_in_place = true},
    {AFFINE(KINDS_OF_ROW, 40), .variant = AWKWARD, .forms = {STEPPED}},
    {AFFINE(2, 2100), .variant = AWKWARD, .forms = {REVERSED}},
    {AFFINE(3, 70), .variant = NAN_FACTORS},
    /* Absent and broadcast inputs. */
    {PLAIN(7, 48)},
    {.shapes = {SHAPE(40), [BIAS] = SHAPE(40)}},
    {.shapes = {SHAPE(2, 3, 5, 20), SHAPE(3, 1, 20), SHAPE(2, 1, 5, 20)}},
    {.shapes = {SHAPE(3, 1, 20), NO_AXES, SHAPE(4, 1), SHAPE(2, 3, 4, 20)}},
    {.shapes = {SHAPE(2, 3, 2, 1, 3, 2, 2, 4), SHAPE(2, 1, 2, 1, 3, 1, 2, 4), SHAPE(4)}},
    /* Views. */
    {AFFINE(19, 64), .forms = {ALIGN_16, ALIGN_16, UNFENCED, ALIGN_16}},
    {AFFINE(19, 64), .forms = {ALIGN_8, PLUS_1, PACKED, ALIGN_4}},
    {AFFINE(37, 40), .forms = {TRANSPOSED, STEPPED, REVERSED, TRANSPOSED}},
    {AFFINE(19, 24), .forms = {REVERSED, SAME_COLS, PACKED, STEPPED}},
    {AFFINE(19, 24), .forms[OUT] = TRANSPOSED | REVERSED, .is_in_place = true},
    {.shapes = {SHAPE(2, 3, 5, 32), SHAPE(32), SHAPE(32)}, .forms = {HEADS_INSIDE}},
};

static void sweep(sweep_context *context)
{
    row_case uncentred[SWEEP_COUNT(cases)];
    for (int i = 0; i < SWEEP_COUNT(cases); i++) {
        uncentred[i] = cases[i];
        uncentred[i].shapes[BIAS] = cases[i].shapes[OUT];
        uncentred[i].forms[BIAS] = cases[i].forms[OUT];
    }
    row_run_cases(context, &op_rms_norm, &family, uncentred, SWEEP_COUNT(cases), true);
    row_run_cases(context, &op_layer_norm, &family, cases, SWEEP_COUNT(cases), true);
    /* `cpu` takes so long a row in two parts. */
    const row_case longest = {PLAIN(1, (1 << 20) + 40)};
    if (sweep_is_host(context))
        row_run_cases(context, &op_layer_norm, &family, &longest, 1, false);
}

static void generate(generator *g)
{
    const op_record *op = draw_chance(g, 2) ? &op_layer_norm : &op_rms_norm;
    const int out = op_first_output(op);
    row_case spec = row_draw_case(g, op);
    spec.variant = (int)draw_below(g, VARIANTS);
    const op_shape batch = draw_batch(g, PORTILE_MAX_RANK - 1);
    const int64_t cols = draw_length(g, INT64_MAX);
    spec.shapes[out] = row_shape_of(batch, cols);
    spec.shapes[X] = row_shape_of(sweep_shape_or(draw_broadcast(g, &batch), batch), cols);
    for (int i = WEIGHT; i < out; i++) {
        if (draw_chance(g, 2))
            spec.shapes[i] = row_shape_of((op_shape){0}, cols);
        else
            spec.shapes[i] = draw_broadcast(g, &spec.shapes[out]);
    }
    row_run_case(g->context, op, &family, spec);
}

const op_group norm_group = {"norm", sweep, generate, 1, NULL};
