/* The cases for take, which must be exact. */
#include "row_trial.h"

enum { TABLE, INDICES, OUT };

enum { GOOD, SOME_BAD };

static void adjust(sweep_attempt *attempt, const row_case *spec)
{
    const int64_t entries = spec->shapes[TABLE].sizes[0];
    const int64_t bad[] = {-1, entries, INT32_MAX, INT32_MIN, entries + (1 << 30)};
    sweep_tensor *indices = &attempt->tensors[INDICES];
    attempt->call.omits_options = true;
    for (sweep_cursor at = sweep_first(&indices->view); at.left > 0; sweep_next(&at)) {
        const bool is_bad = entries == 0 || (spec->variant == SOME_BAD && at.left % 2);
        const int64_t index = is_bad ? bad[at.left % SWEEP_COUNT(bad)]
                                     : sweep_random_below(&attempt->random, entries);
        sweep_store_bits(PORTILE_I32, indices->before, at.offset, (uint32_t)index);
    }
}

/* The result starts as another NaN, so this tells a bad row from one that was never written. */
static bool judge(sweep_element *at, void *user)
{
    (void)user;
    const uint32_t bits = sweep_load_bits(at->dtype, at->attempt->tensors[OUT].after, at->offset);
    return bits == sweep_encode(at->dtype, at->exact.value) ||
           sweep_fail(at->attempt->context, "got the bits %#x for %.9g", bits, at->exact.value);
}

static const char *const variant_names[] = {"", " with bad indices"};
static const row_family family = {adjust, variant_names, judge};

#define TAKE(entries, count, width) \
    .shapes = {SHAPE(entries, width), SHAPE(count), SHAPE(count, width)}

static const row_case cases[] = {
    {TAKE(1, 1, 1)},
    {TAKE(5, 1, 2048)},
    {TAKE(50, 67, 4)},
    {TAKE(50, 33, 72), .tiles_per_launch = 1},
    {TAKE(9, 13, 37)},
    {TAKE(3, 5, 4200)},
    {TAKE(9, 11, 1025), .variant = SOME_BAD},
    {TAKE(40, 130, 576), .repeat = true},
    {TAKE(5, 0, 8)},
    {TAKE(5, 3, 0)},
    {TAKE(0, 7, 8), .forms = {UNFENCED}},
    {TAKE(9, 21, 64), .forms = {UNFENCED}, .variant = SOME_BAD},
    {TAKE(9, 21, 12), .forms = {UNFENCED}, .variant = SOME_BAD},
    {TAKE(9, 21, 7), .forms = {UNFENCED | REVERSED}, .variant = SOME_BAD},
    /* Other ranks. */
    {.shapes = {SHAPE(9), NO_AXES, NO_AXES}},
    {.shapes = {SHAPE(9, 16), NO_AXES, SHAPE(16)}},
    {.shapes = {SHAPE(9), SHAPE(3, 50), SHAPE(3, 50)}, .variant = SOME_BAD},
    {.shapes = {SHAPE(9, 3, 5, 8), SHAPE(2, 7), SHAPE(2, 7, 3, 5, 8)}, .variant = SOME_BAD},
    {.shapes = {SHAPE(4, 2, 3, 4), SHAPE(2, 1, 3, 2, 2), SHAPE(2, 1, 3, 2, 2, 2, 3, 4)},
     .forms = {HEADS_INSIDE, TRANSPOSED}},
    {.shapes = {SHAPE(9), SHAPE(2, 3, 2, 2, 2, 3, 4), SHAPE(2, 3, 2, 2, 2, 3, 4)},
     .forms = {STEPPED, TRANSPOSED}},
    /* Views. */
    {TAKE(19, 23, 64), .forms = {ALIGN_16, STEPPED, ALIGN_16}},
    {TAKE(19, 23, 64), .forms = {ALIGN_8, REVERSED, REVERSED_ROWS}},
    {TAKE(19, 23, 64), .forms = {ALIGN_2, SAME_COLS, PLUS_1}},
    {TAKE(19, 23, 24), .forms = {TRANSPOSED, PLUS_1, STEPPED}},
    {TAKE(19, 23, 24), .forms = {SAME_ROWS, UNFENCED, TRANSPOSED}},
};

static void sweep(sweep_context *context)
{
    row_run_cases(context, &op_take, &family, cases, SWEEP_COUNT(cases), false);
}

static void generate(generator *g)
{
    row_case spec = row_draw_case(g, &op_take);
    spec.variant = (int)draw_below(g, 2);
    spec.dtypes[OUT] = spec.dtypes[TABLE];
    spec.shapes[TABLE] = row_shape_of((op_shape){0}, draw_below(g, 20));
    spec.shapes[OUT] = spec.shapes[INDICES] = draw_batch(g, PORTILE_MAX_RANK - 3);
    for (int64_t more = draw_below(g, 4); more > 0; more--) {
        const int64_t length = draw_length(g, INT64_MAX);
        spec.shapes[TABLE] = row_shape_of(spec.shapes[TABLE], length);
        spec.shapes[OUT] = row_shape_of(spec.shapes[OUT], length);
    }
    row_run_case(g->context, &op_take, &family, spec);
}

const op_group take_group = {"take", sweep, generate, 1, NULL};
