/* The cases for merge_attention. */
#include "attention_trial.h"
#include "tests/sweep/draw.h"
#include "tests/sweep/judge.h"

#include <inttypes.h>
#include <math.h>

enum { SIDE_A, SIDE_B, RESULT, PARTS };

typedef struct merge_case {
    const char *name;
    int64_t m, dv;
    op_shape batch, a_batch, b_batch; /* the sides' are `batch` by default */
    portile_dtype dtypes[PARTS];
    sweep_form forms[PARTS];
    char in_place; /* 'a' or 'b': that side is the same view as the result */
    bool lacks_lse;
    bool repeat;
} merge_case;

/* Among every 16 rows, each side and then both are empty, far apart, or NaN. */
static double lse_at(int side, int64_t row, double normal)
{
    static const double special[][2] = {{-INFINITY, 1},     {-2, -INFINITY}, {-INFINITY, -INFINITY},
                                        {1e30, -1e30},      {-3e38, -3e38},  {-200, 0},
                                        {-INFINITY, -3e38}, {NAN, 1}};
    return row % 2 ? special[row % 16 / 2][side] : 3 * normal;
}

/* An empty side's values are NaN, as they must not be used. */
static void fill_side(sweep_attempt *attempt, int side)
{
    const op_call *call = &attempt->call;
    const op_shape batches = op_batch(call, 2 * side);
    for (int64_t batch = 0; batch < op_shape_count(&batches); batch++) {
        const op_matrix out = op_matrix_of(call, 2 * side, 2 * side, batch);
        const op_matrix lse = op_matrix_of(call, 2 * side + 1, 2 * side, batch);
        for (int64_t m = 0; m < out.rows; m++) {
            const double total = lse_at(side, m, sweep_random_normal(&attempt->random));
            sweep_set(&lse, m, 0, total);
            for (int64_t j = 0; j < out.cols; j++)
                sweep_set(&out, m, j,
                          total == -INFINITY ? NAN : sweep_random_normal(&attempt->random));
        }
    }
}

static bool make_part(sweep_attempt *attempt, const merge_case *spec, int part, op_shape batch)
{
    const sweep_matrices shape = {sweep_shape_or(batch, spec->batch), spec->m, spec->dv, 0};
    if (spec->in_place == 'a' + part) {
        sweep_run_in_place(attempt, 2 * part, MERGE_OUT);
        sweep_run_in_place(attempt, 2 * part + 1, MERGE_LSE);
        return true;
    }
    return sweep_make_matrices(attempt, 2 * part, spec->dtypes[part], spec->forms[part], shape) &&
           ((part == RESULT && spec->lacks_lse) ||
            sweep_make_matrices(attempt, 2 * part + 1, F32, spec->forms[part], shape));
}

static bool prepare(sweep_attempt *attempt, const void *given)
{
    const merge_case *spec = given;
    if (!make_part(attempt, spec, RESULT, spec->batch) ||
        !make_part(attempt, spec, SIDE_A, spec->a_batch) ||
        !make_part(attempt, spec, SIDE_B, spec->b_batch))
        return false;
    fill_side(attempt, SIDE_A);
    fill_side(attempt, SIDE_B);
    return true;
}

static bool judge(sweep_element *at, void *user)
{
    (void)user;
    return sweep_is_within_bound(at);
}

static bool verify(sweep_attempt *attempt, const void *given)
{
    (void)given;
    return sweep_judge_all(attempt, MERGE_OUT, judge, NULL) &&
           sweep_judge_all(attempt, MERGE_LSE, judge, NULL);
}

static void run_case(sweep_context *context, const merge_case *spec)
{
    sweep_trial trial = {.op = &op_merge_attention,
                         .spec = spec,
                         .prepare = prepare,
                         .verify = verify,
                         .work = 4 * SWEEP_WORK_PER_ELEMENT * op_shape_count(&spec->batch) *
                                 spec->m * (spec->dv + 1),
                         .repeat = spec->repeat};
    sweep_text *text = &trial.description;
    if (spec->name)
        sweep_append(text, "%s: ", spec->name);
    sweep_append(text, "merging %s and %s to %s M=%" PRId64 " dv=%" PRId64 "%s",
                 portile_dtype_name(spec->dtypes[SIDE_A]), portile_dtype_name(spec->dtypes[SIDE_B]),
                 portile_dtype_name(spec->dtypes[RESULT]), spec->m, spec->dv,
                 spec->lacks_lse ? ", no lse" : "");
    sweep_append_batch(text, "batch", &spec->batch);
    sweep_append_batch(text, "a's batch", &spec->a_batch);
    sweep_append_batch(text, "b's batch", &spec->b_batch);
    for (int part = 0; part < PARTS; part++)
        sweep_append_form(text, op_merge_attention.tensors[2 * part].name, spec->forms[part]);
    if (spec->in_place)
        sweep_append(text, ", in place of %c", spec->in_place);
    sweep_run_trial(context, &trial);
}

static const merge_case cases[] = {
    {NULL, .m = 1, .dv = 1},
    {NULL, .m = 33, .dv = 64, .batch = SHAPE(2, 3)},
    {NULL, .m = 17, .dv = 5, .batch = SHAPE(3), .lacks_lse = true},
    {NULL, .m = 16, .dv = 1000},
    {NULL, .m = 1500, .dv = 72, .repeat = true},
    {NULL, .m = 300, .dv = 128, .in_place = 'a'},
    {NULL, .m = 20, .dv = 577, .batch = SHAPE(2), .in_place = 'b'},
    {"no columns", .m = 20, .dv = 0, .batch = SHAPE(2)},
    {"no rows", .m = 0, .dv = 8},
    {NULL, .m = 18, .dv = 9, .batch = SHAPE(2, 3, 2), .a_batch = SHAPE(3, 1), .b_batch = NO_AXES},
    {NULL, .m = 18, .dv = 16, .batch = SHAPE(2, 3), .forms = {HEADS_INSIDE, PACKED, HEADS_INSIDE}},
    {NULL, .m = 18, .dv = 16, .batch = SHAPE(2), .forms = {TRANSPOSED, REVERSED, STEPPED}},
    {NULL, .m = 18, .dv = 16, .batch = SHAPE(2), .forms = {ALIGN_2, UNFENCED, REVERSED | PLUS_1}},
};

void merge_attention_sweep(sweep_context *context)
{
    static const portile_dtype mixes[][PARTS] = {
        {F32, F16, BF16}, {F32, F32, F32}, {BF16, BF16, BF16}, {F16, BF16, F32}, {F16, F16, F16}};
    const int count = sweep_compiles_slowly(context) ? 1 : SWEEP_COUNT(mixes);
    for (int mix = 0; context->kind == PLAIN_UNIT && mix < count; mix++) {
        for (int i = 0; sweep_owns(context, mix) && i < SWEEP_COUNT(cases); i++) {
            merge_case spec = cases[i];
            for (int part = 0; part < PARTS; part++)
                spec.dtypes[part] = mixes[mix][spec.in_place == 'a' + part ? RESULT : part];
            run_case(context, &spec);
        }
    }
}

void merge_attention_generate(generator *g)
{
    static const char in_place[] = {0, 0, 'a', 'b'};
    draw_room(g, 1 << 12);
    merge_case spec = {.name = g->name, .repeat = g->repeat};
    spec.batch = draw_batch(g, PORTILE_MAX_RANK - 2);
    draw_lengths(g, (int64_t *[]){&spec.m, &spec.dv}, (int64_t[]){2000, 600}, 2);
    spec.in_place = DRAW_FROM(g, in_place);
    spec.lacks_lse = !spec.in_place && draw_chance(g, 2);
    spec.a_batch = draw_broadcast(g, &spec.batch);
    spec.b_batch = draw_broadcast(g, &spec.batch);
    for (int part = 0; part < PARTS; part++) {
        spec.dtypes[part] = draw_kernel_dtype(g);
        spec.forms[part] = draw_form(g, part == RESULT ? OP_OUTPUT : OP_INPUT);
    }
    run_case(g->context, &spec);
}
