#include "family.h"

static const sweep_form lesser_alignments[] = {ALIGN_8, ALIGN_4, ALIGN_2};

/* Where nothing is compiled, every choice meets every other. */
static void run_full_cross(sweep_context *context, const gemm_families *plan)
{
    const int rounds = 3 * (plan->is_dense ? context->tile_count : 1);
    for (int index = 0; index < rounds * plan->orders; index++) {
        gemm_family family = {.order = index % plan->orders, .round = index / plan->orders};
        const int tile = plan->is_dense ? family.round / 3 : index + family.round;
        family.tile = context->tiles[tile % context->tile_count];
        family.dtype = (PORTILE_F32 + family.round % 3);
        if (sweep_owns(context, index))
            plan->run(context, &family);
    }
}

/* Each tile gets two opposite orders, so it loads each operand both ways. Then a matrix unit gets
 * each lesser alignment in all four. */
static gemm_family dense_family(const sweep_context *context, int index)
{
    static const int orders[] = {0, 3, 1, 2};
    const int later = index - 2 * context->tile_count;
    return (gemm_family){.order = orders[index % 4],
                         .round = index / 4,
                         .tile =
                             context->tiles[(later < 0 ? index / 2 : later) % context->tile_count],
                         .alignment = later < 0 ? ALIGN_16 : lesser_alignments[later / 4]};
}

/* Each order once. Half are aligned to 16 bytes, the usual case. */
static gemm_family rotating_family(const sweep_context *context, int index, int orders)
{
    const int lesser = SWEEP_COUNT(lesser_alignments);
    const int alignment = (index + index / 6) % (2 * lesser) - lesser;
    int tiles = context->tile_count;
    while (gemm_is_for_dense(&context->tiles[tiles - 1]))
        tiles--;
    return (gemm_family){.order = index % orders,
                         .round = index / orders,
                         .tile = context->tiles[index % tiles],
                         .alignment = alignment < 0 ? ALIGN_16 : lesser_alignments[alignment]};
}

static void fit_to_unit(sweep_unit_kind kind, const gemm_families *plan, int index,
                        gemm_family *family)
{
    /* Adding a quotient keeps the types out of step with the tiles and orders. */
    if (kind == HALF_UNIT || kind == PIPELINED_UNIT) {
        family->dtype = (F16 + (index + index / 4) % 2);
        if (kind == PIPELINED_UNIT && !plan->is_dense)
            family->alignment = ALIGN_16;
        return;
    }
    family->dtype = (kind == SPLITTING_UNIT ? F32 : F32 + (index + index / 6) % 3);
    family->alignment = PACKED;
}

static void run_pairwise(sweep_context *context, const gemm_families *plan)
{
    const bool by_alignment = context->kind == HALF_UNIT || context->kind == PIPELINED_UNIT;
    const int tiles = context->tile_count;
    int count = plan->orders > tiles ? plan->orders : tiles;
    if (plan->is_dense)
        count = 2 * tiles + (by_alignment ? 4 * SWEEP_COUNT(lesser_alignments) : 0);

    for (int index = 0; index < count; index++) {
        gemm_family family = plan->is_dense ? dense_family(context, index)
                                            : rotating_family(context, index, plan->orders);
        fit_to_unit(context->kind, plan, index, &family);
        const bool is_left_out = context->request->is_brief && context->gpu_configuration &&
                                 plan->orders > 8 && __builtin_parity(family.order % 8);
        if (!is_left_out && sweep_owns(context, index))
            plan->run(context, &family);
    }
}

/* Pairs have their own parts in each type, but for narrow ones, whose kernels go by alignment. A
 * share of one unit's sweep gets one family. */
static void run_form(sweep_context *context, const gemm_families *plan)
{
    const int count = plan->has_pairs ? 3 * context->tile_count + 1 : plan->orders;
    const sweep_request *request = context->request;
    static const sweep_form alignments[] = {ALIGN_16, ALIGN_16, ALIGN_4, ALIGN_2};
    const bool is_narrow = gemm_is_of_form(context->tiles, "-narrow");
    for (int index = 0; index < count; index++) {
        const gemm_family family = {.order = index % plan->orders,
                                    .round = index % 2,
                                    .tile = context->tiles[index / 3 % context->tile_count],
                                    .dtype =
                                        is_narrow ? BF16 : F32 + (plan->has_pairs ? index % 3 : 0),
                                    .alignment = is_narrow ? alignments[index] : PACKED};
        if (request->unit && request->parts ? index == request->part % count
                                            : sweep_owns(context, index))
            plan->run(context, &family);
    }
}

void gemm_run_families(sweep_context *context, const gemm_families *plan)
{
    if (sweep_is_host(context))
        run_full_cross(context, plan);
    else if (!plan->has_pairs || context->kind == PLAIN_UNIT)
        run_pairwise(context, plan);
    for (int form = 0; form < GEMM_FORMS; form++) {
        sweep_context in_form;
        if (gemm_enter_form(context, form, plan->has_pairs, &in_form))
            run_form(&in_form, plan);
    }
}

void gemm_run_in_family(sweep_context *context, const gemm_family *family, const gemm_case *given)
{
    gemm_case spec = *given;
    spec.dtype = family->dtype;
    spec.forced.tile = family->tile;
    if (context->kind == SPLITTING_UNIT && spec.k < SHORTEST_SPLIT_SUM)
        spec.k += SHORTEST_SPLIT_SUM;
    if (family->alignment != PACKED) {
        /* Views with no contiguous lines load element by element, as the least aligned ones do. */
        const sweep_form irregular = STEPPED | REVERSED_ROWS | REVERSED_COLS;
        if (((spec.a | spec.b) & irregular) && family->alignment != ALIGN_2)
            return;
        spec.a = (spec.a & ~(sweep_form)ANY_ALIGN) | family->alignment;
        spec.b = (spec.b & ~(sweep_form)ANY_ALIGN) | family->alignment;
        if (spec.gradients)
            spec.c = (spec.c & ~(sweep_form)ANY_ALIGN) | family->alignment;
    }
    gemm_run_case(context, &spec);
}

int64_t gemm_size_around(int64_t size, int tile_size)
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

void gemm_run_around(sweep_context *context, const gemm_family *family, const gemm_case *given,
                     int m, int n, int k)
{
    gemm_case spec = *given;
    spec.m = gemm_size_around(spec.m, m);
    spec.n = gemm_size_around(spec.n, n);
    spec.k = gemm_size_around(spec.k, k);
    spec.a |= family->order & 1 ? TRANSPOSED : PACKED;
    spec.b |= family->order & 2 ? TRANSPOSED : PACKED;
    /* A back end may swap the operands for a column-major c, so c's order is the family's. */
    spec.c |= family->round % 4 == 1 ? TRANSPOSED : PACKED;
    gemm_run_in_family(context, family, &spec);
}

static void set_sizes(gemm_case *spec, const ptl_tile *tile, int64_t rows, int64_t cols,
                      int64_t other)
{
    if (spec->operation == SDD) {
        spec->m = rows;
        spec->n = cols;
        spec->k = gemm_size_around(other, tile->k);
    } else if (spec->operation == DSD) {
        spec->m = rows;
        spec->k = cols;
        spec->n = gemm_size_around(other, tile->n);
    } else {
        spec->k = rows;
        spec->n = cols;
        spec->m = gemm_size_around(other, tile->m);
    }
}

gemm_case gemm_sparse_case_of(const gemm_sparse_case *entry, int order, const ptl_tile *tile)
{
    gemm_case spec = entry->rest;
    spec.operation = (gemm_kind)(SDD + order / 8);
    spec.trans_a = order & 1;
    spec.trans_b = order & 2;
    spec.trans_c = order & 4;
    set_sizes(&spec, tile, entry->rows * spec.block, entry->cols * spec.block, entry->other);
    /* Only a dense input may have fewer heads. */
    if (spec.operation == DSD)
        spec.a_batch.sizes[1] = spec.batch.sizes[1];
    if (spec.operation == DDS)
        spec.b_batch.sizes[1] = spec.batch.sizes[1];
    return spec;
}
