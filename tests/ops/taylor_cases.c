/* The cases for Taylor attention. Each runs with and without the causal mask, if M is N. */
#include "taylor.h"
#include "tests/sweep/draw.h"

#include <string.h>

#define SIZES(tokens, width, columns) .n = (tokens), .d = (width), .dv = (columns)
#define QUERIES(count) .has_m = true, .m = (count)
#define SCALED(value) .has_scale = true, .scale = (value)

static const taylor_case cases[] = {
    /* Widths. Those with 129 tokens or more carry a state from one chunk to the next. */
    {NULL, SIZES(130, 0, 16), .batch = SHAPE(2)},
    {NULL, SIZES(130, 1, 1), .batch = SHAPE(2)},
    {NULL, SIZES(33, 5, 3), .batch = SHAPE(3), .repeat = true},
    {NULL, SIZES(300, 5, 63), .batch = SHAPE(2)},
    {NULL, SIZES(200, 16, 64), .batch = SHAPE(2, 2), .q = ALIGN_16, .out = ALIGN_16},
    {NULL, SIZES(140, 16, 130)},
    {NULL, SIZES(131, 17, 65), .batch = SHAPE(2)},
    {NULL, SIZES(260, 32, 16), .repeat = true},
    {NULL, SIZES(129, 33, 64)},
    {NULL, SIZES(150, 64, 65)},
    {NULL, SIZES(130, 65, 1)},
    {NULL, SIZES(130, 128, 16)},
    {NULL, SIZES(9, 129, 5)},
    {NULL, SIZES(129, 256, 3)},

    /* Lengths. */
    {NULL, SIZES(1, 4, 5)},
    {NULL, SIZES(15, 8, 16)},
    {NULL, SIZES(16, 8, 16)},
    {NULL, SIZES(17, 8, 16)},
    {NULL, SIZES(127, 3, 2)},
    {NULL, SIZES(128, 16, 16)},
    {NULL, SIZES(129, 2, 2)},
    {NULL, SIZES(1023, 16, 16)},
    {NULL, SIZES(1024, 16, 64), .batch = SHAPE(2)},
    {NULL, SIZES(1025, 5, 65)},
    {NULL, SIZES(4095, 5, 16)},
    {NULL, SIZES(4096, 16, 16)},
    {NULL, SIZES(4097, 16, 63), .batch = SHAPE(2), .repeat = true},
    {"a long sum", SIZES(100000, 4, 4)},
    {"many heads", SIZES(5, 3, 4), .batch = SHAPE(700)},
    {"decoding", SIZES(1500, 16, 64), QUERIES(1), .batch = SHAPE(2, 3)},
    {NULL, SIZES(7, 5, 16), QUERIES(300)},
    {NULL, SIZES(300, 17, 65), QUERIES(129)},
    {"no keys", SIZES(0, 16, 5), QUERIES(20), .batch = SHAPE(2)},
    {"no tokens", SIZES(0, 16, 5)},
    {"no queries", SIZES(20, 16, 5), QUERIES(0)},
    {"no columns", SIZES(20, 16, 0)},
    {"no heads", SIZES(20, 16, 5), .batch = SHAPE(2, 0)},

    /* Views. */
    {"grouped heads", SIZES(140, 8, 9), .batch = SHAPE(2, 2, 3), .k_batch = SHAPE(2, 2, 1),
     .v_batch = SHAPE(2, 2, 1), .repeat = true},
    {NULL, SIZES(140, 5, 7), .batch = SHAPE(2, 3), .k_batch = SHAPE(3), .v_batch = SHAPE(2, 1)},
    {NULL, SIZES(20, 5, 7), .batch = SHAPE(2, 3), .q_batch = NO_AXES},
    {NULL, SIZES(140, 16, 24), .batch = SHAPE(2, 3), .q = HEADS_INSIDE, .k = HEADS_INSIDE,
     .v = HEADS_INSIDE, .out = HEADS_INSIDE},
    {NULL, SIZES(150, 16, 20), .q = TRANSPOSED, .k = TRANSPOSED, .v = TRANSPOSED,
     .out = TRANSPOSED},
    {NULL, SIZES(150, 7, 20), .batch = SHAPE(2), .q = REVERSED, .k = STEPPED,
     .v = STEPPED | REVERSED, .out = STEPPED | REVERSED},
    {NULL, SIZES(150, 16, 64), .q = ALIGN_2, .k = ALIGN_4, .v = ALIGN_8, .out = ALIGN_2},
    {NULL, SIZES(133, 13, 11), .q = UNFENCED, .k = UNFENCED, .v = UNFENCED, .out = UNFENCED},

    {NULL, SIZES(140, 6, 5), SCALED(0)},
    {NULL, SIZES(140, 6, 5), SCALED(-0.7f)},
    {NULL, SIZES(140, 16, 5), SCALED(30)},
    {NULL, SIZES(300, 5, 6), .batch = SHAPE(2), .nan_in = 'q'},
    {NULL, SIZES(300, 5, 6), .batch = SHAPE(2), .nan_in = 'k'},
    {NULL, SIZES(300, 5, 6), .batch = SHAPE(2), .nan_in = 'v'},

    {"rounds of heads", SIZES(140, 16, 64), .batch = SHAPE(130),
     .workspace_bytes = LEAST_WORKSPACE},
    {"rounds of tokens", SIZES(20000, 16, 64), .workspace_bytes = LEAST_WORKSPACE},
    {"rounds of both", SIZES(600, 64, 65), .batch = SHAPE(3), .workspace_bytes = LEAST_WORKSPACE,
     .repeat = true},
    {"too wide for the work space", SIZES(200, 256, 64), .workspace_bytes = LEAST_WORKSPACE,
     .is_too_wide = true},
    /* As with a million tokens, where the work space has room for more than a round takes. */
    {"a short last round", SIZES(300, 5, 6), .batch = SHAPE(3), .tiles_per_launch = 2},
};

/* Widths of one class share a kernel, for each type. */
static int class_of(int64_t d)
{
    int width_class = 0;
    while (16 << width_class < d)
        width_class++;
    return width_class;
}

/* PoCL takes several seconds for each of these kernels, which are the same in both configurations,
 * so there each configuration gets one. On "cpu", which compiles nothing, a large case gets one
 * type.
 */
static bool runs_in_type(const sweep_context *context, int index, int type)
{
    const taylor_case *spec = &cases[index];
    if (sweep_compiles_slowly(context))
        return context->gpu_configuration ? class_of(spec->d) == class_of(64) && F32 + type == F16
                                          : class_of(spec->d) == 0 && F32 + type == F32;
    const bool is_large = spec->d > 32 || op_shape_count(&spec->batch) * spec->n > 1000;
    return !is_large || !sweep_is_host(context) || type == index % 3;
}

/* Only width 16, with 16-bit types and aligned rows, runs on mma. */
static const taylor_case on_mma[] = {
    {NULL, SIZES(1, 16, 8)},
    {NULL, SIZES(17, 16, 40), .batch = SHAPE(3)},
    {NULL, SIZES(255, 16, 64), SCALED(-0.7f)},
    {NULL, SIZES(257, 16, 136), .batch = SHAPE(2, 2), .k_batch = SHAPE(2, 1), .repeat = true},
    {NULL, SIZES(700, 16, 64), .batch = SHAPE(2, 3), .q = HEADS_INSIDE, .k = HEADS_INSIDE,
     .v = HEADS_INSIDE, .out = HEADS_INSIDE},
    {NULL, SIZES(300, 16, 24), .q = REVERSED_ROWS, .k = REVERSED_ROWS, .v = REVERSED_ROWS,
     .out = REVERSED_ROWS},
    {NULL, SIZES(300, 16, 8), SCALED(30)},
    {NULL, SIZES(300, 16, 8), .batch = SHAPE(2), .nan_in = 'q'},
    {NULL, SIZES(300, 16, 8), .batch = SHAPE(2), .nan_in = 'k'},
    {NULL, SIZES(300, 16, 8), .batch = SHAPE(2), .nan_in = 'v'},
    {"decoding", SIZES(1500, 16, 64), QUERIES(1), .batch = SHAPE(2, 3)},
    {"rounds of tokens", SIZES(30001, 16, 64), .workspace_bytes = LEAST_WORKSPACE},
};

static void run_on_mma(sweep_context *context)
{
    for (int i = 0; i < SWEEP_COUNT(on_mma); i++) {
        for (int choice = 0; choice < 4; choice++) {
            taylor_case spec = on_mma[i];
            spec.dtype = F16 + choice % 2;
            spec.out_dtype = i % 3 ? F16 : BF16;
            spec.is_causal = choice / 2;
            spec.needs_mma = true;
            if (sweep_owns(context, choice) && !(spec.is_causal && spec.has_m))
                taylor_run_case(context, &spec);
        }
    }
}

static void sweep(sweep_context *context)
{
    if (strcmp(context->unit, "mma") == 0)
        run_on_mma(context);
    if (context->kind != PLAIN_UNIT)
        return;
    for (int i = 0; i < SWEEP_COUNT(cases); i++) {
        const int width_class = class_of(cases[i].d);
        for (int type = 0; type < 3; type++) {
            if (!runs_in_type(context, i, type) || !sweep_owns(context, 3 * width_class + type))
                continue;
            taylor_case spec = cases[i];
            spec.dtype = F32 + type;
            /* An f32 result shows the most, so every case gets one. */
            spec.out_dtype = F32;
            taylor_run_case(context, &spec);
            spec.is_causal = !spec.has_m;
            if (spec.is_causal)
                taylor_run_case(context, &spec);
            spec.is_causal &= i % 2;
            spec.out_dtype = F16 + (i / 2 + type) % 2;
            if (op_shape_count(&spec.batch) * spec.n < 1000 && spec.d <= 64)
                taylor_run_case(context, &spec);
        }
    }
}

static void generate(generator *g)
{
    static const float scales[] = {0.125f, -0.25f, 0, 1};
    static const char spoilt[] = {0, 0, 0, 0, 0, 'q', 'k', 'v'};
    draw_room(g, 1 << 15);
    taylor_case spec = {.name = g->name, .repeat = g->repeat};
    spec.dtype = draw_kernel_dtype(g);
    spec.out_dtype = draw_dtype(g);
    spec.batch = draw_batch(g, PORTILE_MAX_RANK - 2);
    spec.q_batch = draw_broadcast(g, &spec.batch);
    spec.k_batch = draw_broadcast(g, &spec.batch);
    spec.v_batch = draw_broadcast(g, &spec.batch);
    const int64_t widest = draw_chance(g, 16) ? 160 : 40;
    spec.d = draw_length(g, g->spares_kernels ? 16 : widest);
    g->room = 1 + g->room / (1 + spec.d / 8);
    draw_lengths(g, (int64_t *[]){&spec.n, &spec.dv}, (int64_t[]){1400, 140}, 2);
    spec.is_causal = draw_chance(g, 2);
    spec.has_m = !spec.is_causal;
    spec.m = draw_below(g, 2 * spec.n + 3);
    spec.q = draw_form(g, OP_INPUT);
    spec.k = draw_form(g, OP_INPUT);
    spec.v = draw_form(g, OP_INPUT) | (g->spares_kernels ? STEPPED : PACKED);
    spec.out = draw_form(g, OP_OUTPUT);
    spec.has_scale = draw_chance(g, 2);
    spec.scale = DRAW_FROM(g, scales);
    /* The sweep knows which rows a NaN may spoil only if it stands in one place. */
    const bool repeats_v = spec.v_batch.given || (spec.v & (ANY_SAME | OVERLAPPING));
    spec.nan_in = DRAW_FROM(g, spoilt);
    if ((repeats_v && spec.nan_in == 'v') || op_shape_count(&spec.batch) == 0)
        spec.nan_in = 0;
    taylor_run_case(g->context, &spec);
}

/* An OpenCL device has no thread pool of ours, and would compile for seconds. */
static void contend(sweep_context *context, int seed)
{
    if (sweep_is_host(context))
        taylor_run_case(context, &(taylor_case){SIZES(300 + seed, 16, 16), .dtype = F32,
                                                .out_dtype = F32, .is_causal = seed % 2});
}

const op_group taylor_group = {"taylor", sweep, generate, 2, contend};
