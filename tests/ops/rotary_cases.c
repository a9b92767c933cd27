/* The cases for rotary. */
#include "row_trial.h"
#include "tests/sweep/operands.h"

enum { X, COS, SIN, OUT };

enum { HALVES, INTERLEAVED };

/* A NaN and an Inf in x must reach only their own pairs. */
static void adjust(sweep_attempt *attempt, const row_case *spec)
{
    op_call *call = &attempt->call;
    call->options.rotary.is_interleaved = spec->variant;
    call->omits_options = spec->variant == HALVES;
    if (op_elements(&call->tensors[X]) == 0)
        return;
    const op_matrix x = op_matrix_of(call, X, X, 0);
    sweep_set(&x, 1, 1, NAN);
    sweep_set(&x, 2, x.cols - 1, -INFINITY);
    const op_matrix cosines = op_matrix_of(call, COS, COS, 0);
    row_set_full_nan(&cosines, 3, 0);
}

static const char *const variant_names[] = {"", " interleaved"};
static const row_family family = {adjust, variant_names, NULL};

/* With so few bits, a turn is exact in f32, and is often a tie in 16 bits. */
static void make_exact(sweep_attempt *attempt, const row_case *spec)
{
    attempt->call.options.rotary.is_interleaved = spec->variant;
    for (int i = X; i < OUT; i++) {
        const op_matrix x = op_matrix_of(&attempt->call, i, i, 0);
        for (int64_t at = 0; at < x.rows * x.cols; at++)
            sweep_set(&x, at / x.cols, at % x.cols,
                      ((double)sweep_random_below(&attempt->random, 256) - 128) / 16);
    }
}

static bool is_rounded_to_even(sweep_element *at, void *user)
{
    (void)user;
    const double got = sweep_load(at->dtype, at->attempt->tensors[OUT].after, at->offset);
    return got == sweep_decode(at->dtype, sweep_encode(at->dtype, at->exact.value)) ||
           sweep_fail(at->attempt->context, "got %.9g for %.9g", got, at->exact.value);
}

static const char *const exact_names[] = {" with ties", " interleaved, with ties"};
static const row_family exact_family = {make_exact, exact_names, is_rounded_to_even};

#define HEADS_OF(heads, tokens, width, pairs) \
    .shapes = {SHAPE(heads, tokens, width), SHAPE(tokens, pairs), SHAPE(tokens, pairs)}

static const row_case cases[] = {
    {HEADS_OF(1, 1, 2, 1)},
    {HEADS_OF(32, 1, 64, 32), .is_in_place = true},
    {HEADS_OF(3, 7, 128, 64), .tiles_per_launch = 1},
    {HEADS_OF(2, 67, 8, 4)},
    {HEADS_OF(2, 5, 70, 35)},
    {HEADS_OF(2, 5, 116, 58), .is_in_place = true},
    {HEADS_OF(5, 110, 128, 64), .repeat = true},
    {HEADS_OF(1, 2, 8400, 4200), .is_in_place = true},
    {HEADS_OF(0, 3, 8, 4)},
    /* Some values are only copied. */
    {HEADS_OF(2, 5, 80, 16)},
    {HEADS_OF(2, 5, 80, 12), .is_in_place = true},
    {HEADS_OF(2, 5, 11, 5)},
    {HEADS_OF(1, 2, 4400, 8)},
    {HEADS_OF(2, 3, 8, 0)},
    {HEADS_OF(2, 3, 8, 0), .is_in_place = true},
    /* Broadcasts. */
    {.shapes = {SHAPE(16), SHAPE(8), SHAPE(8)}},
    {.shapes = {SHAPE(2, 5, 3, 32), SHAPE(2, 5, 1, 16), SHAPE(5, 1, 16)}},
    {.shapes = {SHAPE(3, 1, 16), SHAPE(5, 1), SHAPE(5, 8), SHAPE(2, 3, 5, 16)}},
    {.shapes = {SHAPE(2, 3, 2, 1, 3, 2, 2, 4), SHAPE(2, 1, 2, 1, 3, 1, 2, 2), SHAPE(1)}},
    /* Views. */
    {HEADS_OF(3, 9, 64, 32), .forms = {HEADS_INSIDE, ALIGN_16, UNFENCED, ALIGN_16}},
    {HEADS_OF(3, 9, 64, 32), .forms[OUT] = HEADS_INSIDE | ALIGN_8, .is_in_place = true},
    {HEADS_OF(2, 9, 24, 12), .forms = {ALIGN_2, PLUS_1, SAME_ROWS, PLUS_2}},
    {HEADS_OF(2, 19, 40, 18), .forms = {TRANSPOSED, REVERSED, TRANSPOSED, STEPPED}},
    {HEADS_OF(2, 19, 40, 18), .forms[OUT] = TRANSPOSED | REVERSED, .is_in_place = true},
};

static void sweep(sweep_context *context)
{
    row_case both[2 * SWEEP_COUNT(cases)];
    for (int i = 0; i < SWEEP_COUNT(both); i++) {
        both[i] = cases[i / 2];
        both[i].variant = i % 2;
    }
    row_run_cases(context, &op_rotary, &family, both, SWEEP_COUNT(both), true);
    const row_case exact[] = {{HEADS_OF(1, 40, 116, 58)},
                              {HEADS_OF(1, 40, 116, 58), .variant = INTERLEAVED}};
    row_run_cases(context, &op_rotary, &exact_family, exact, SWEEP_COUNT(exact), true);
}

static void generate(generator *g)
{
    row_case spec = row_draw_case(g, &op_rotary);
    spec.variant = (int)draw_below(g, 2);
    const op_shape batch = draw_batch(g, PORTILE_MAX_RANK - 1);
    const int64_t cols = draw_length(g, INT64_MAX);
    const int64_t pairs = draw_chance(g, 2) ? cols / 2 : draw_below(g, cols / 2 + 1);
    spec.shapes[OUT] = row_shape_of(batch, cols);
    for (int i = X; i < OUT; i++)
        spec.shapes[i] =
            row_shape_of(sweep_shape_or(draw_broadcast(g, &batch), batch), i == X ? cols : pairs);
    row_run_case(g->context, &op_rotary, &family, spec);
}

const op_group rotary_group = {"rotary", sweep, generate, 1, NULL};
