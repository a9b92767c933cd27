/* Draws a case of fused attention. */
#include "attention_trial.h"
#include "tests/sweep/draw.h"

#include <math.h>

static void draw_sizes(generator *g, attention_case *spec)
{
    draw_room(g, 1 << 13);
    spec->z = draw_length(g, 4);
    spec->group = 1 + draw_below(g, 3);
    spec->h = spec->group * (1 + draw_below(g, 2));
    draw_lengths(g, (int64_t *[]){&spec->m, &spec->n}, (int64_t[]){300, 3000}, 2);
    const int64_t widest = draw_chance(g, 16) ? 576 : 80;
    g->room = INT32_MAX;
    spec->d = draw_length(g, g->spares_kernels ? 16 : widest);
    spec->dv = draw_length(g, g->spares_kernels ? 16 : widest);
}

static void draw_keys(generator *g, attention_case *spec)
{
    enum { PAGES, PACKED_KEYS, LAYOUT, PLAIN_KEYS, KINDS };
    const int64_t kind = draw_below(g, KINDS);
    spec->has_lengths = kind == PAGES || draw_chance(g, 3);
    spec->packs_keys = kind == PACKED_KEYS;
    spec->packs_queries = kind != LAYOUT && spec->has_lengths && draw_chance(g, 3);
    spec->page_size =
        kind == PAGES && !g->spares_kernels && !spec->is_backward ? 1 + draw_below(g, 40) : 0;
    spec->shared = (unsigned)draw_below(g, spec->page_size ? 2 : 8) * draw_chance(g, 3);
    if (kind == LAYOUT && !g->spares_kernels) {
        spec->layout.block = draw_block(g);
        spec->layout.mask = (sweep_mask)draw_below(g, UNEVEN + 1);
        spec->layout.has_one_head = draw_chance(g, 3);
    }
}

static void draw_options(generator *g, attention_case *spec)
{
    static const float scales[] = {0.125f, 3, -0.25f, 0};
    const bool may_transform = !g->spares_kernels;
    spec->is_causal = draw_chance(g, 2);
    spec->offset = draw_chance(g, 2) ? draw_below(g, spec->m + spec->n + 1) - spec->m : 0;
    spec->has_left = draw_chance(g, 3);
    spec->left = draw_below(g, spec->n + 1);
    spec->has_right = draw_chance(g, 4);
    spec->right = draw_below(g, spec->n + 1);
    spec->has_scale = draw_chance(g, 2);
    spec->scale = spec->has_scale ? scales[draw_below(g, may_transform ? 4 : 2)] : 0;
    spec->softcap = may_transform && draw_chance(g, 4) ? 2 : 0;
    spec->has_sinks = draw_chance(g, 4);
    spec->splits = draw_chance(g, 4) ? 2 + (int)draw_below(g, 4) : 0;
    spec->lacks_lse = draw_chance(g, 3);
    spec->mask =
        g->spares_kernels || draw_chance(g, 2) ? NO_MASK : RANDOM_MASK + (unsigned)draw_below(g, 2);
    spec->mask_dtype = draw_chance(g, 2) ? draw_dtype(g) : PORTILE_BOOL;
    spec->mask_axes = (unsigned)draw_below(g, 16);
}

/* A NaN or Inf in an input, or any entry in a table. */
static void draw_plant(generator *g, attention_case *spec)
{
    static const double entries[] = {INT32_MIN, -1, 0, 1, 7, 100, 100000, INT32_MAX};
    const bool is_given[] = {true,
                             true,
                             true,
                             [ATTENTION_KEY_LENGTHS] = spec->has_lengths,
                             spec->page_size > 0,
                             spec->packs_queries || spec->packs_keys,
                             spec->packs_keys};
    attention_plant *plant = &spec->plants[0];
    plant->tensor = (int)draw_below(g, SWEEP_COUNT(is_given));
    const bool is_table = plant->tensor > ATTENTION_V;
    plant->is_given = is_given[plant->tensor] && spec->z > 0;
    plant->row = is_table ? 0 : draw_below(g, spec->n + 1);
    plant->col = draw_below(g, 4);
    plant->value = plant->tensor == ATTENTION_V && draw_chance(g, 2) ? INFINITY : NAN;
    if (is_table)
        plant->value = DRAW_FROM(g, entries);
}

static void draw_gradients(generator *g, attention_case *spec)
{
    spec->lacks_lse = false;
    spec->splits = 0;
    spec->has_d_lse = draw_chance(g, 3);
    spec->lacks = draw_chance(g, 3) ? (unsigned)draw_below(g, 8) : 0;
    spec->merged = draw_chance(g, 6) ? 0.5f : 0;
    if (draw_chance(g, 2)) {
        spec->d_out = draw_form(g, OP_INPUT);
        spec->gradients = draw_form(g, OP_OUTPUT);
    }
    /* Such a plant would be in several sequences. */
    if (spec->plants[0].tensor <= ATTENTION_V &&
        (spec->shared || (spec->q | spec->k | spec->v) & (ANY_SAME | OVERLAPPING)))
        spec->plants[0].is_given = false;
}

void attention_generate(generator *g, bool is_backward)
{
    attention_case spec = {
        .name = g->name, .repeat = g->repeat, .is_empty = true, .is_backward = is_backward};
    spec.dtype = draw_kernel_dtype(g);
    spec.out_dtype = draw_kernel_dtype(g);
    draw_sizes(g, &spec);
    draw_keys(g, &spec);
    draw_options(g, &spec);
    if (draw_chance(g, 2)) {
        spec.q = draw_form(g, OP_INPUT);
        spec.k = draw_form(g, OP_INPUT);
        spec.v = draw_form(g, OP_INPUT);
        spec.out = draw_form(g, OP_OUTPUT);
    }
    spec.v |= g->spares_kernels ? STEPPED : PACKED;
    spec.others = draw_form(g, OP_OUTPUT);
    /* Where tokens share elements, a NaN in one that no row sees would be in the others too. */
    spec.hides_nans = !((spec.k | spec.v) & (ANY_SAME | OVERLAPPING)) && draw_chance(g, 2);
    draw_plant(g, &spec);
    if (is_backward)
        draw_gradients(g, &spec);
    attention_run_case(g->context, &spec);
}
