/* No expression here draws twice, as C leaves the order open and a seed must mean one case. */
#include "cases.h"

#include "tests/ops/elementwise.h"
#include "tests/ops/gemm/trial.h"
#include "tests/ops/softmax_trial.h"
#include "tests/ops/taylor_trial.h"
#include "tests/sweep/draw.h"

#include <inttypes.h>

typedef struct generator {
    drawer d;
    sweep_context *context;
    uint64_t seed;
    const char *name; /* the sweep draws a case's values from its description */
    bool spares_kernels;
    bool repeat;
} generator;

static const int blocks[] = {8, 8, 16, 16, 32, 32, 64, 128};

static portile_dtype draw_dtype(drawer *d)
{
    return F32 + (portile_dtype)draw_below(d, 3);
}

/* A type that the kernel is compiled for. */
static portile_dtype draw_kernel_dtype(generator *g)
{
    return g->spares_kernels ? F32 + (portile_dtype)(g->seed / FAMILY_SEEDS % 3)
                             : draw_dtype(&g->d);
}

/* Most cases are small, and a few are large enough for several threads, tiles and steps. */
static void draw_room(generator *g, int64_t usual)
{
    g->d.room = draw_chance(&g->d, 8) ? 32 * usual : usual;
}

static sweep_shape draw_heads(drawer *d)
{
    sweep_shape batch = {.given = true, .rank = 2};
    batch.sizes[0] = draw_length(d, 3);
    batch.sizes[1] = 1 + draw_length(d, 5);
    return batch;
}

static int64_t whole_blocks(int64_t length, int block)
{
    return (length + block - 1) / block * block;
}

static void run_elementwise(generator *g)
{
    drawer *d = &g->d;
    draw_room(g, 1 << 13);
    const bool is_add = draw_chance(d, 2);
    elementwise_case spec = {.shape = draw_batch(d, PORTILE_MAX_RANK - 2)};
    for (int64_t more = draw_below(d, 3); more > 0; more--)
        spec.shape.sizes[spec.shape.rank++] = draw_length(d, INT64_MAX);
    spec.a_shape = draw_broadcast(d, &spec.shape);
    spec.b_shape = draw_broadcast(d, &spec.shape);
    spec.a = draw_form(d, SWEEP_INPUT);
    spec.b = draw_form(d, SWEEP_INPUT);
    spec.out = draw_form(d, SWEEP_OUTPUT);
    if (is_add && draw_chance(d, 3))
        spec.placement = (elementwise_place)draw_below(d, OUT_IS_BOTH + 1);
    const portile_dtype from = draw_dtype(d);
    elementwise_run_case(g->context, &spec, is_add, from, is_add ? from : draw_dtype(d), g->seed);
}

static void draw_dense_sizes(drawer *d, gemm_case *spec)
{
    const bool is_pairs = spec->operation == K_CROSS_MM;
    spec->batch = draw_batch(d, PORTILE_MAX_RANK - 2);
    spec->a_batch = draw_broadcast(d, &spec->batch);
    spec->b_batch = draw_broadcast(d, &spec->batch);
    if (is_pairs) {
        spec->m = draw_length(d, draw_chance(d, 16) ? 300 : 48);
        d->room = 1 + d->room / (1 + spec->m / 2);
        spec->chunks = draw_chance(d, 4) ? 2 + (int)draw_below(d, 3) : 0;
    }
    draw_lengths(d, (int64_t *[]){&spec->n, &spec->k, &spec->m}, (int64_t[]){1500, 20000, 1500},
                 is_pairs ? 2 : 3);
    spec->a_is_1d = !is_pairs && spec->m == 1 && draw_chance(d, 3);
    spec->b_is_1d = !is_pairs && spec->n == 1 && draw_chance(d, 3);
    if (spec->a_is_1d)
        spec->a_batch = (sweep_shape)NO_AXES;
    if (spec->b_is_1d)
        spec->b_batch = (sweep_shape)NO_AXES;
}

static void draw_sparse_sizes(drawer *d, gemm_case *spec)
{
    spec->block = DRAW_FROM(d, blocks);
    spec->mask = draw_chance(d, 2) ? HALF_FULL : (sweep_mask)draw_below(d, UNEVEN + 1);
    spec->batch = draw_heads(d);
    spec->a_batch = draw_shared_heads(d, &spec->batch, spec->operation != DSD);
    spec->b_batch = draw_shared_heads(d, &spec->batch, spec->operation != DDS);
    spec->one_head_layout = draw_chance(d, 2);
    spec->trans_a = draw_chance(d, 2);
    spec->trans_b = draw_chance(d, 2);
    spec->trans_c = draw_chance(d, 2);
    spec->gradients = draw_chance(d, 3) ? 1 + (unsigned)draw_below(d, D_A | D_B) : 0;
    spec->gradient_form = spec->gradients ? draw_form(d, SWEEP_OUTPUT) : PACKED;
    int64_t *const rows = spec->operation == DDS ? &spec->k : &spec->m;
    int64_t *const cols = spec->operation == DSD ? &spec->k : &spec->n;
    *rows = whole_blocks(draw_length(d, 1200), spec->block);
    *cols = whole_blocks(draw_length(d, 1200), spec->block);
    d->room = 1 + d->room / (1 + spec->block / 16);
    int64_t *const free_axis[] = {[SDD] = &spec->k, [DSD] = &spec->n, [DDS] = &spec->m};
    *free_axis[spec->operation] = draw_length(d, 1500);
}

static void draw_values(drawer *d, gemm_case *spec)
{
    static const gemm_values kinds[] = {NORMAL,    NORMAL,     INTEGERS, INTEGERS, SPRINKLED,
                                        SPRINKLED, NON_FINITE, LARGE,    TINY};
    static const gemm_values wide_kinds[] = {WIDE_RANGE, NEAR_MIN, VANISHING};
    static const float scales[] = {1, 1, 0, -1, 0.5f, -2};
    spec->values = DRAW_FROM(d, kinds);
    /* A pair product of such values would leave f32's range. */
    if (spec->dtype == F32 && spec->operation < K_CROSS_MM && !spec->gradients && draw_chance(d, 6))
        spec->values = DRAW_FROM(d, wide_kinds);
    spec->scale.given = draw_chance(d, 2);
    if (spec->scale.given) {
        spec->scale.alpha = DRAW_FROM(d, scales);
        spec->scale.beta = DRAW_FROM(d, scales);
    }
}

static void run_product(generator *g, gemm_kind operation)
{
    drawer *d = &g->d;
    const sweep_context *context = g->context;
    draw_room(g, 1 << 18);
    gemm_case spec = {.name = g->name, .operation = operation, .repeat = g->repeat};
    spec.dtype = draw_kernel_dtype(g);
    spec.c_dtype = operation == K_CROSS_MM ? F32 : draw_dtype(d);
    spec.precision = (portile_precision)draw_below(d, 3);
    if (operation == MATMUL || operation == K_CROSS_MM)
        draw_dense_sizes(d, &spec);
    else
        draw_sparse_sizes(d, &spec);
    spec.a = draw_form(d, SWEEP_INPUT);
    spec.b = draw_form(d, SWEEP_INPUT);
    spec.c = draw_form(d, spec.gradients ? SWEEP_INPUT : SWEEP_OUTPUT);
    draw_values(d, &spec);
    spec.forced.splits = draw_chance(d, 4) ? 2 + (int)draw_below(d, 6) : 0;
    spec.forced.tiles_per_launch = draw_chance(d, 4) ? 8 + (int)draw_below(d, 40) : 0;
    const uint64_t tile = g->spares_kernels ? g->seed / FAMILY_SEEDS : (uint64_t)draw_below(d, 999);
    if (g->spares_kernels || draw_chance(d, 2))
        spec.forced.tile = context->tiles[tile % (uint64_t)context->tile_count];
    gemm_run_case(g->context, &spec);
}

static void draw_softmax_sizes(drawer *d, softmax_case *spec)
{
    spec->block = draw_chance(d, 2) ? DRAW_FROM(d, blocks) : 0;
    spec->batch = spec->block ? draw_heads(d) : draw_batch(d, PORTILE_MAX_RANK - 2);
    spec->input_batch =
        spec->block ? draw_shared_heads(d, &spec->batch, false) : draw_broadcast(d, &spec->batch);
    spec->relative_batch = draw_broadcast(d, &spec->batch);
    draw_lengths(d, (int64_t *[]){&spec->m, &spec->n}, (int64_t[]){300, INT64_MAX}, 2);
    if (spec->block) {
        spec->m = whole_blocks(spec->m, spec->block);
        spec->n =
            whole_blocks(spec->n < 1024 ? spec->n : 1024 + spec->n / spec->block, spec->block);
        spec->mask = (sweep_mask)draw_below(d, UNEVEN + 1);
        spec->one_head_layout = draw_chance(d, 2);
    }
    spec->is_vector = spec->batch.rank == 0 && spec->m == 1 && draw_chance(d, 2);
}

static void run_softmax(generator *g)
{
    static const float scales[] = {0.125f, -1, 0, 3};
    drawer *d = &g->d;
    draw_room(g, 1 << 12);
    softmax_case spec = {.name = g->name, .repeat = g->repeat};
    spec.is_backward = draw_chance(d, 2);
    draw_softmax_sizes(d, &spec);
    spec.types.input = draw_kernel_dtype(g);
    spec.types.d_out = draw_kernel_dtype(g);
    spec.types.result = draw_kernel_dtype(g);
    spec.types.relative = draw_kernel_dtype(g);
    spec.input = draw_form(d, SWEEP_INPUT);
    spec.d_out = draw_form(d, SWEEP_INPUT);
    spec.result = draw_form(d, SWEEP_OUTPUT) | (g->spares_kernels ? STEPPED : PACKED);
    spec.relative = draw_form(d, spec.is_backward ? SWEEP_OUTPUT : SWEEP_INPUT);
    if (g->spares_kernels || draw_chance(d, 2))
        spec.extent = 1 + draw_below(d, 2 * spec.n + 9);
    spec.has_one_relative_row = draw_chance(d, 4);
    spec.is_causal = draw_chance(d, 2);
    if (draw_chance(d, 2))
        spec.query_offset = draw_below(d, spec.n + 2 * spec.m + 1) - spec.m;
    if (draw_chance(d, 30))
        spec.query_offset = (draw_below(d, 3) - 1) * (INT64_C(1) << 60);
    spec.zero_masked_rows = draw_chance(d, 2);
    spec.has_scale = draw_chance(d, 2);
    spec.scale = DRAW_FROM(d, scales);
    spec.logits = draw_chance(d, 2) ? SPREAD : (softmax_logits)draw_below(d, SPOILT + 1);
    if (draw_chance(d, 3))
        spec.place = (softmax_place)draw_below(d, OVER_D_OUT + 1);
    softmax_run_case(g->context, &spec);
}

static void run_taylor(generator *g)
{
    static const float scales[] = {0.125f, -0.25f, 0, 1};
    static const char spoilt[] = {0, 0, 0, 0, 0, 'q', 'k', 'v'};
    drawer *d = &g->d;
    draw_room(g, 1 << 15);
    taylor_case spec = {.name = g->name, .repeat = g->repeat};
    spec.dtype = draw_kernel_dtype(g);
    spec.out_dtype = draw_dtype(d);
    spec.batch = draw_batch(d, PORTILE_MAX_RANK - 2);
    spec.q_batch = draw_broadcast(d, &spec.batch);
    spec.k_batch = draw_broadcast(d, &spec.batch);
    spec.v_batch = draw_broadcast(d, &spec.batch);
    const int64_t widest = draw_chance(d, 16) ? 160 : 40;
    spec.d = draw_length(d, g->spares_kernels ? 16 : widest);
    d->room = 1 + d->room / (1 + spec.d / 8);
    draw_lengths(d, (int64_t *[]){&spec.n, &spec.dv}, (int64_t[]){1400, 140}, 2);
    spec.is_causal = draw_chance(d, 2);
    spec.has_m = !spec.is_causal;
    spec.m = draw_below(d, 2 * spec.n + 3);
    spec.q = draw_form(d, SWEEP_INPUT);
    spec.k = draw_form(d, SWEEP_INPUT);
    spec.v = draw_form(d, SWEEP_INPUT) | (g->spares_kernels ? STEPPED : PACKED);
    spec.out = draw_form(d, SWEEP_OUTPUT);
    spec.has_scale = draw_chance(d, 2);
    spec.scale = DRAW_FROM(d, scales);
    /* The sweep knows which rows a NaN may spoil only if it stands in one place. */
    const bool repeats_v = spec.v_batch.given || (spec.v & (ANY_SAME | OVERLAPPING));
    spec.nan_in = DRAW_FROM(d, spoilt);
    if ((repeats_v && spec.nan_in == 'v') || sweep_shape_count(&spec.batch) == 0)
        spec.nan_in = 0;
    taylor_run_case(g->context, &spec);
}

void run_generated_case(sweep_context *context, uint64_t seed)
{
    static const gemm_kind products[] = {MATMUL, MATMUL, SDD, DSD, DDS, K_CROSS_MM};
    sweep_text name = {""};
    sweep_append(&name, "case %" PRIu64, seed);
    generator g = {{{seed}, 0}, context, seed, name.text, sweep_compiles_slowly(context), false};
    g.repeat = draw_chance(&g.d, 8);
    const int64_t kind = draw_below(&g.d, SWEEP_COUNT(products) + 4);
    if (kind < SWEEP_COUNT(products))
        run_product(&g, products[kind]);
    else if (kind == SWEEP_COUNT(products))
        run_elementwise(&g);
    else if (kind == SWEEP_COUNT(products) + 1)
        run_taylor(&g);
    else
        run_softmax(&g);
}
