/* Random cases of every GEMM. */
#include "trial.h"

static void draw_dense_sizes(generator *g, gemm_case *spec)
{
    const bool is_pairs = spec->operation == K_CROSS_MM;
    spec->batch = draw_batch(g, PORTILE_MAX_RANK - 2);
    spec->a_batch = draw_broadcast(g, &spec->batch);
    spec->b_batch = draw_broadcast(g, &spec->batch);
    if (is_pairs) {
        spec->m = draw_length(g, draw_chance(g, 16) ? 300 : 48);
        g->room = 1 + g->room / (1 + spec->m / 2);
        spec->chunks = draw_chance(g, 4) ? 2 + (int)draw_below(g, 3) : 0;
    }
    draw_lengths(g, (int64_t *[]){&spec->n, &spec->k, &spec->m}, (int64_t[]){1500, 20000, 1500},
                 is_pairs ? 2 : 3);
    spec->a_is_1d = !is_pairs && spec->m == 1 && draw_chance(g, 3);
    spec->b_is_1d = !is_pairs && spec->n == 1 && draw_chance(g, 3);
    if (spec->a_is_1d)
        spec->a_batch = (op_shape)NO_AXES;
    if (spec->b_is_1d)
        spec->b_batch = (op_shape)NO_AXES;
}

static void draw_sparse_sizes(generator *g, gemm_case *spec)
{
    spec->block = draw_block(g);
    spec->mask = draw_chance(g, 2) ? HALF_FULL : (sweep_mask)draw_below(g, UNEVEN + 1);
    spec->batch = draw_heads(g);
    spec->a_batch = draw_shared_heads(g, &spec->batch, spec->operation != DSD);
    spec->b_batch = draw_shared_heads(g, &spec->batch, spec->operation != DDS);
    spec->one_head_layout = draw_chance(g, 2);
    spec->trans_a = draw_chance(g, 2);
    spec->trans_b = draw_chance(g, 2);
    spec->trans_c = draw_chance(g, 2);
    spec->gradient_form = spec->gradients ? draw_form(g, OP_OUTPUT) : PACKED;
    int64_t *const rows = spec->operation == DDS ? &spec->k : &spec->m;
    int64_t *const cols = spec->operation == DSD ? &spec->k : &spec->n;
    *rows = whole_blocks(draw_length(g, 1200), spec->block);
    *cols = whole_blocks(draw_length(g, 1200), spec->block);
    g->room = 1 + g->room / (1 + spec->block / 16);
    int64_t *const free_axis[] = {[SDD] = &spec->k, [DSD] = &spec->n, [DDS] = &spec->m};
    *free_axis[spec->operation] = draw_length(g, 1500);
}

static void draw_values(generator *g, gemm_case *spec)
{
    static const gemm_values kinds[] = {NORMAL,    NORMAL,     INTEGERS, INTEGERS, SPRINKLED,
                                        SPRINKLED, NON_FINITE, LARGE,    TINY};
    static const gemm_values wide_kinds[] = {WIDE_RANGE, NEAR_MIN, VANISHING};
    static const float scales[] = {1, 1, 0, -1, 0.5f, -2};
    spec->values = DRAW_FROM(g, kinds);
    /* A pair product of such values would leave f32's range. */
    if (spec->dtype == F32 && spec->operation < K_CROSS_MM && !spec->gradients && draw_chance(g, 6))
        spec->values = DRAW_FROM(g, wide_kinds);
    spec->scale.given = draw_chance(g, 2);
    if (spec->scale.given) {
        spec->scale.alpha = DRAW_FROM(g, scales);
        spec->scale.beta = DRAW_FROM(g, scales);
    }
}

/* They have kernels of their own, so a family of seeds agrees on whether it has them. */
static void draw_bias_and_activation(generator *g, gemm_case *spec)
{
    if (g->spares_kernels ? g->seed / FAMILY_SEEDS % 2 : draw_chance(g, 2))
        return;
    spec->bias = (gemm_bias)draw_below(g, ALL_AT_ONCE + 1);
    spec->bias_dtype = draw_dtype(g);
    spec->bias_form = spec->bias ? draw_form(g, OP_INPUT) : PACKED;
    spec->activation = (portile_activation)draw_below(g, SILU + 1);
}

void gemm_generate(generator *g, gemm_kind kind, bool is_backward)
{
    const sweep_context *context = g->context;
    draw_room(g, 1 << 18);
    gemm_case spec = {.name = g->name, .operation = kind, .repeat = g->repeat};
    spec.dtype = draw_kernel_dtype(g);
    spec.c_dtype = kind == K_CROSS_MM ? F32 : draw_dtype(g);
    spec.precision = (portile_precision)draw_below(g, 3);
    spec.gradients = is_backward ? 1 + (unsigned)draw_below(g, D_A | D_B) : 0;
    if (kind == MATMUL || kind == K_CROSS_MM)
        draw_dense_sizes(g, &spec);
    else
        draw_sparse_sizes(g, &spec);
    spec.a = draw_form(g, OP_INPUT);
    spec.b = draw_form(g, OP_INPUT);
    spec.c = draw_form(g, spec.gradients ? OP_INPUT : OP_OUTPUT);
    draw_values(g, &spec);
    spec.forced.splits = draw_chance(g, 4) ? 2 + (int)draw_below(g, 6) : 0;
    spec.forced.tiles_per_launch = draw_chance(g, 4) ? 8 + (int)draw_below(g, 40) : 0;
    const uint64_t tile = g->spares_kernels ? g->seed / FAMILY_SEEDS : (uint64_t)draw_below(g, 999);
    if (g->spares_kernels || draw_chance(g, 2))
        spec.forced.tile = context->tiles[tile % (uint64_t)context->tile_count];
    if (kind == MATMUL)
        draw_bias_and_activation(g, &spec);
    gemm_run_case(g->context, &spec);
}
