/* Random cases for Taylor attention, forward and backward. */
#include "taylor_trial.h"

static void draw_batches(generator *g, taylor_case *spec)
{
    spec->batch = draw_batch(g, PORTILE_MAX_RANK - 2);
    spec->q_batch = draw_broadcast(g, &spec->batch);
    spec->key_batch = draw_broadcast(g, &spec->batch);
    const op_shape keys = sweep_shape_or(spec->key_batch, spec->batch);
    spec->k_batch = draw_broadcast(g, &keys);
    spec->v_batch = draw_broadcast(g, &keys);
    spec->mask_batch = draw_broadcast(g, &keys);
    if (spec->is_backward)
        spec->state_batch = draw_broadcast(g, &keys);
}

static void draw_forms(generator *g, taylor_case *spec)
{
    spec->q = draw_form(g, OP_INPUT);
    spec->k = draw_form(g, OP_INPUT);
    spec->v = draw_form(g, OP_INPUT) | (g->spares_kernels ? STEPPED : PACKED);
    spec->out = draw_form(g, spec->is_backward ? OP_INPUT : OP_OUTPUT);
    spec->mask_form = spec->mask ? draw_form(g, OP_INPUT) : PACKED;
    /* Its elements must each hold their own sum, even where it is only read. */
    spec->state = spec->has_state ? draw_form(g, OP_OUTPUT) : PACKED;
    spec->gradients = draw_form(g, OP_OUTPUT);
}

static void generate(generator *g, bool is_backward)
{
    /* The last could make a row cancel against a state of few keys, by chance. */
    static const float scales[] = {0.125f, -0.25f, 0, 1};
    draw_room(g, is_backward ? 1 << 13 : 1 << 15);
    taylor_case spec = {
        .name = g->name, .repeat = g->repeat, .is_backward = is_backward, .is_generated = true};
    spec.dtype = draw_kernel_dtype(g);
    spec.out_dtype = draw_dtype(g);
    spec.mixes_types = is_backward && draw_chance(g, 4);
    draw_batches(g, &spec);
    const int64_t widest = draw_chance(g, 16) ? 160 : 40;
    spec.d = draw_length(g, g->spares_kernels ? 16 : widest);
    g->room = 1 + g->room / (1 + spec.d / 8);
    draw_lengths(g, (int64_t *[]){&spec.n, &spec.dv}, (int64_t[]){1400, 140}, 2);
    spec.is_causal = draw_chance(g, 2);
    spec.has_m = !spec.is_causal;
    spec.m = draw_below(g, 2 * spec.n + 3);
    spec.tiles_per_launch = draw_chance(g, 3) ? 1 + (int)draw_below(g, 4) : 0;
    spec.mask = draw_chance(g, 3) ? RANDOM_MASK + draw_below(g, WHOLE_HEADS) : NO_MASK;
    spec.has_state = draw_chance(g, 3);
    spec.past = spec.has_state ? draw_below(g, 20) : 0;
    if (spec.has_state && !is_backward && spec.mask != WHOLE_HEADS && draw_chance(g, 2))
        spec.pieces = UNEVEN_PIECES;
    draw_forms(g, &spec);
    spec.has_scale = draw_chance(g, 2);
    spec.scale = scales[draw_below(g, SWEEP_COUNT(scales) - spec.has_state)];
    /* At a scale of 0, d_q and d_k depend on nothing, so either 0 or NaN would be right. */
    const bool is_constant = is_backward && spec.has_scale && spec.scale == 0;
    if (draw_chance(g, 3) && spec.dv > 0 && !is_constant) {
        spec.nan_in = "qkvg"[draw_below(g, is_backward ? 4 : 3)];
        spec.is_infinite = draw_chance(g, 3);
    }
    taylor_run_case(g->context, &spec);
}

void taylor_generate(generator *g)
{
    generate(g, false);
}

void taylor_generate_backward(generator *g)
{
    generate(g, true);
}
