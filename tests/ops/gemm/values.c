/* Fills a GEMM's operands with the kind of values that its case asks for. */
#include "trial.h"

#include <float.h>
#include <math.h>

static double small_integer(sweep_random *random)
{
    static const double values[] = {-3, -2, -1, 1, 2, 3};
    return values[sweep_random_below(random, SWEEP_COUNT(values))];
}

static void fill_random(sweep_tensor *tensor, bool integers, double scale, sweep_random *random)
{
    for (sweep_cursor at = sweep_first(&tensor->view); at.left > 0; sweep_next(&at))
        sweep_store(tensor->view.dtype, tensor->before, at.offset,
                    integers ? small_integer(random) : scale * sweep_random_normal(random));
}

static void sprinkle(sweep_tensor *tensor, sweep_random *random)
{
    static const double values[] = {NAN, INFINITY, -INFINITY, 0.0, -0.0};
    const int64_t count = tensor->view.buffer ? sweep_first(&tensor->view).left : 0;
    for (sweep_cursor at = sweep_first(&tensor->view); count > 0 && at.left > 0; sweep_next(&at))
        if (sweep_random_below(random, count) < 3)
            sweep_store(tensor->view.dtype, tensor->before, at.offset,
                        values[sweep_random_below(random, SWEEP_COUNT(values))]);
}

/* Gives term `k` of every sum the factors x and y. */
static void set_term(const op_matrix *a, const op_matrix *b, int64_t k, double x, double y)
{
    for (int64_t row = 0; row < a->rows; row++)
        sweep_set(a, row, k, x);
    for (int64_t col = 0; col < b->cols; col++)
        sweep_set(b, k, col, y);
}

/* A kernel that pads a ragged edge by repeating an element, or that multiplies an absent block as
 * zeros, turns these into NaN where none belongs. EMPTY_LINES has no block at k = block. */
static void plant_non_finite(const gemm_case *spec, const op_matrix *a, const op_matrix *b)
{
    sweep_set(a, 0, 0, INFINITY);
    sweep_set(a, spec->m - 1, spec->k - 1, -INFINITY);
    sweep_set(a, spec->m / 2, spec->block ? spec->block : spec->k / 2, NAN);
    sweep_set(b, spec->k - 1, spec->n - 1, INFINITY);
    sweep_set(b, 0, 1, -INFINITY);
    sweep_set(b, spec->block ? spec->block : spec->k / 3, spec->n / 2, NAN);
}

/* Beside its inverse, f16 keeps few bits of this, or of its square in a pair product. */
static double small_term(const gemm_case *spec)
{
    return spec->operation == K_CROSS_MM ? 0x1p-9 : 0x1p-17;
}

static void clear_negatives(sweep_tensor *tensor)
{
    for (sweep_cursor at = sweep_first(&tensor->view); at.left > 0; sweep_next(&at))
        if (sweep_load(tensor->view.dtype, tensor->before, at.offset) < 0)
            sweep_store(tensor->view.dtype, tensor->before, at.offset, 0);
}

/* The special values, and then steps that are finest near 0. */
static void fill_tails(sweep_tensor *bias)
{
    static const double special[] = {-14,       40,   0,     NAN,   INFINITY,
                                     -INFINITY, 1e38, -1e38, 1e-30, -1e-30};
    const int64_t count = op_elements(&bias->view);
    for (sweep_cursor at = sweep_first(&bias->view); at.left > 0; sweep_next(&at)) {
        const int64_t i = count - at.left;
        const double place = 2 * (double)i / (double)count - 1;
        sweep_store(bias->view.dtype, bias->before, at.offset,
                    i < SWEEP_COUNT(special) ? special[i] : 150 * place * place * place);
    }
}

static void fill_bias(sweep_attempt *attempt, const gemm_case *spec)
{
    sweep_tensor *bias = &attempt->tensors[GEMM_BIAS];
    if (spec->values == TAILS)
        fill_tails(bias);
    else
        fill_random(bias, spec->values == INTEGERS, spec->values == TINY ? 0x1p-17 : 1,
                    &attempt->random);
    for (sweep_cursor at = sweep_first(&bias->view);
         spec->values == CANCELLED_BY_BIAS && at.left > 0; sweep_next(&at))
        sweep_store(bias->view.dtype, bias->before, at.offset, -2048);
}

static void apply_pattern(const gemm_case *spec, const op_matrix *a, const op_matrix *b)
{
    if (gemm_has_tiny_terms(spec->values)) {
        set_term(a, b, 1, 0x1.234p-60, 1);
        set_term(a, b, 2, 0x1.234p-120, 1);
        set_term(a, b, spec->k - 2, 1, 0x1.234p-120);
    }
    if (spec->values == WHOLE_RANGE || spec->values == LATE_WHOLE_RANGE)
        sweep_set(a, 1, spec->values == WHOLE_RANGE ? 3 : spec->k - 5, 0x1.234p100);
    if (gemm_has_non_finite(spec->values) && spec->values != SPRINKLED)
        plant_non_finite(spec, a, b);
    if (spec->values == NEAR_MAX || spec->values == AT_MAX || spec->values == OVERFLOWING) {
        const double factor = spec->values == OVERFLOWING ? -1e6 : 1;
        set_term(a, b, spec->k / 2, 1, spec->values == NEAR_MAX ? 0.5 : factor);
        sweep_set(a, spec->m / 2, spec->k / 2, FLT_MAX);
    }
    for (int64_t k = 0; k < spec->k; k++) {
        if (spec->values == WIDE_RANGE)
            set_term(a, b, k, k % 2 ? 1e-8 : 1e8, k % 2 ? 1e8 : 1e-8);
        else if (spec->values == CANCELLING)
            set_term(a, b, k, 8, k < spec->k / 2 ? 8 : -8);
        else if (spec->values == VANISHING && k % 3 == 0)
            set_term(a, b, k, FLT_MIN * (double)k / 7, 1);
        else if (spec->values == SMALL_TERMS && k % 2 == 0)
            set_term(a, b, k, 1 / small_term(spec), 0);
        else if (spec->values == TWO_BY_THREE)
            set_term(a, b, k, 2, 3);
        else if (spec->values == CANCELLED_BY_BIAS)
            set_term(a, b, k, k == 0 ? 2048 : k == spec->k - 1, 1);
    }
}

void gemm_fill(sweep_attempt *attempt, const gemm_case *spec)
{
    sweep_random *random = &attempt->random;
    sweep_tensor *tensors = attempt->tensors;
    const bool integers = spec->values == INTEGERS;
    double a_scale = spec->values == TINY ? 0x1p-17 : 1;
    double b_scale = 1;
    if (spec->values == SMALL_TERMS)
        a_scale = small_term(spec);
    if (spec->values == TAILS)
        a_scale = 0;
    if (spec->values == LARGE)
        a_scale = b_scale = 512;
    if (spec->values == NEAR_MIN) {
        a_scale = FLT_MIN;
        b_scale = 0x1p120;
    }
    fill_random(&tensors[GEMM_A], integers, a_scale, random);
    fill_random(&tensors[GEMM_B], integers, b_scale, random);
    for (int i = GEMM_A; spec->values == HALF_ZERO && i <= GEMM_B; i++)
        clear_negatives(&tensors[i]);
    /* CLBlast doesn't promise to ignore a NaN in c when beta is 0. */
    if (spec->scale.beta != 0 || spec->against_clblast || spec->gradients)
        fill_random(&tensors[GEMM_C], integers, 1, random);
    if (spec->scale.beta != 0 && (spec->gradients & D_A))
        fill_random(&tensors[GEMM_D_A], integers, 1, random);
    if (spec->scale.beta != 0 && (spec->gradients & D_B))
        fill_random(&tensors[GEMM_D_B], integers, 1, random);
    if (spec->bias)
        fill_bias(attempt, spec);
    for (int i = GEMM_A; spec->values == SPRINKLED && i <= GEMM_D_B; i++)
        sprinkle(&tensors[i], random);

    /* Only the first of a batch has the pattern, so a NaN that leaks into the others shows. */
    if (op_shape_count(&spec->batch) > 0) {
        const op_matrix a = op_matrix_of(&attempt->call, GEMM_A, GEMM_C, 0);
        const op_matrix b = op_matrix_of(&attempt->call, GEMM_B, GEMM_C, 0);
        apply_pattern(spec, &a, &b);
    }
}
