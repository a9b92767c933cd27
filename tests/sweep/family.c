#include "family.h"

static const sweep_form lesser_alignments[] = {ALIGN_8, ALIGN_4, ALIGN_2};

/* Where programs are few, every choice meets every other. */
static void run_full_cross(sweep_context *context, const sweep_plan *plan)
{
    const int rounds = 3 * (plan->each_tile_in_each_order ? context->tile_count : 1);
    for (int index = 0; index < rounds * plan->orders; index++) {
        sweep_family family = {index, index % plan->orders, index / plan->orders,
                               .alignment = PACKED};
        const int tile = plan->each_tile_in_each_order ? family.round / 3 : index + family.round;
        family.tile = context->tiles[tile % context->tile_count];
        family.dtype = (portile_dtype)(PORTILE_F32 + family.round % 3);
        if (sweep_owns(context, index))
            plan->run(context, &family);
    }
}

static void run_pairwise(sweep_context *context, const sweep_plan *plan)
{
    const bool matrix_unit = sweep_is_matrix_unit(context);
    const int tiles = context->tile_count;
    const int lesser = SWEEP_COUNT(lesser_alignments);
    int count = plan->orders > tiles ? plan->orders : tiles;
    if (plan->each_tile_in_each_order)
        count = plan->orders * (tiles + (matrix_unit ? lesser : 0));

    for (int index = 0; index < count; index++) {
        sweep_family family = {index, index % plan->orders, index / plan->orders,
                               .alignment = PACKED};
        /* Adding quotients keeps the rotations out of step with each other. */
        const int tile = plan->each_tile_in_each_order ? family.round + family.order : index;
        const int type = index + index / 12;
        family.tile = context->tiles[tile % tiles];
        family.dtype = (portile_dtype)(PORTILE_F32 + type % 3);
        if (matrix_unit) {
            const int alignment = plan->each_tile_in_each_order
                                      ? family.round - tiles
                                      : (index + index / 6) % (2 * lesser) - lesser;
            family.alignment = alignment < 0 ? ALIGN_16 : lesser_alignments[alignment];
            family.dtype = (index + index / 4) % 2 ? PORTILE_BF16 : PORTILE_F16;
        }
        if (sweep_owns(context, index))
            plan->run(context, &family);
    }
}

void sweep_run_families(sweep_context *context, const sweep_plan *plan)
{
    if (sweep_compiles_often(context))
        run_pairwise(context, plan);
    else
        run_full_cross(context, plan);
}

void sweep_run_in_family(sweep_context *context, const sweep_family *family,
                         const sweep_product *product)
{
    sweep_product spec = *product;
    spec.dtype = family->dtype;
    spec.forced.tile = family->tile;
    if (family->alignment != PACKED) {
        /* Views with no contiguous lines load element by element, as the least aligned ones do. */
        const sweep_form irregular = STEPPED | REVERSED_ROWS | REVERSED_COLS;
        if (((spec.a | spec.b) & irregular) && family->alignment != ALIGN_2)
            return;
        spec.a = (spec.a & ~(sweep_form)ANY_ALIGN) | family->alignment;
        spec.b = (spec.b & ~(sweep_form)ANY_ALIGN) | family->alignment;
    }
    sweep_run_product(context, &spec);
}

int64_t sweep_size_around(int64_t size, int tile_size)
{
    switch (size) {
    case BELOW:
        return tile_size - 1;
    case AT:
        return tile_size;
    case ABOVE:
        return tile_size + 1;
    case TWICE:
        return 2 * (int64_t)tile_size;
    case SEVERAL:
        return 2 * (int64_t)tile_size + 3;
    default:
        return size;
    }
}
