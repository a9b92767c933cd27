#include "plan.h"

#include "cl/gemm/pairs/rounds.h"
#include "cl/gemm/tuning/space.h"
#include "cl/gemm/tuning/tuning.h"
#include "cl/runtime/backlog.h"
#include "cl/runtime/program.h"
#include "cost.h"
#include "repack.h"

#include <math.h>
#include <string.h>

enum {
    MIN_SLICE_K = 128,
    MOST_PIECES = 8,
    LEAST_PIECE_STEPS = 2,
    MIN_LAUNCH_TERMS = 1024,
    ENOUGH_WAVES = 8 /* more slices can't improve the balance */
};

typedef struct search {
    const ptl_cl_device *device;
    const ptl_cl_problem *given;
    ptl_cl_problem flipped;
    int fixed_slices; /* or 0 */
    /* For the unit at hand. */
    const ptl_cl_problem *problem;
    ptl_cl_plan draft;
    /* So far. */
    bool has_candidate;
    double best_cycles;
    const ptl_cl_problem *best_problem;
    ptl_cl_plan *best;
} search;

/* False if TMA can't get at the operands. */
static bool draft_pipeline(search *s)
{
    if (s->given->gemm.a.kind == PTL_BLOCKS) {
        ptl_cl_describe_flipped(&s->given->gemm, &s->flipped);
        s->problem = &s->flipped;
    }
    const ptl_gemm *gemm = &s->problem->gemm;
    const ptl_cl_matrix *c = &s->problem->arguments.c;
    const ptl_pattern *pattern = ptl_cl_pattern_of(gemm);
    ptl_cl_gemm_config *config = &s->draft.config;
    config->block = pattern ? pattern->block : 0;
    config->c_transposed = !c->inner_major;
    /* TMA would write a ragged line's last 16 bytes whole. */
    config->stores_boxes = gemm->c.dtype == gemm->a.dtype && (gemm->beta == 0 || !pattern) &&
                           gemm->bias.row_stride == 0 && ptl_cl_suits_tma(c) &&
                           (c->inner_major ? gemm->n : gemm->m) % 8 == 0;
    s->draft.repack_bytes = ptl_cl_repack_bytes(s->problem);
    return s->draft.repack_bytes <= (pattern ? 0 : (double)s->device->workspace_limit);
}

/* Fills in what all of a unit's tiles share. False if it can't run the GEMM. */
static bool draft_unit(search *s, int index)
{
    const ptl_cl_gemm_unit *unit = &ptl_cl_gemm_units[index];
    if (ptl_cl_local_bytes_for(s->device, index) == 0 || !unit->serves(&s->given->gemm))
        return false;
    s->problem = s->given;
    s->draft = (ptl_cl_plan){.config = {.unit = unit, .gate = s->given->gate}};
    if (unit->is_pipelined && !draft_pipeline(s))
        return false;
    const ptl_gemm *gemm = &s->problem->gemm;
    const ptl_cl_gemm *arguments = &s->problem->arguments;
    ptl_cl_gemm_config *config = &s->draft.config;
    config->is_on_trial = unit->needs_sm_90a && s->device->is_on_trial;
    config->dtype = gemm->a.dtype;
    config->mode = ptl_cl_mode_of(gemm);
    config->groups_columns = gemm->col_group > 0;
    if (!ptl_cl_uses_cpu_configuration(s->device) && !unit->loads_patches && !unit->packs_pairs) {
        config->a_k_major = arguments->a.inner_major;
        config->b_k_major = arguments->b.inner_major;
    }
    if (unit->copies_by_width)
        config->copy_width = (int)ptl_min(arguments->a.vector_width, arguments->b.vector_width);
    if (index == PTL_CL_MMA_NARROW) {
        config->copy_width = arguments->b.vector_width;
        config->key_rows = arguments->pair_width > 16 ? 32 : 16;
    }
    if (unit->splits_operands)
        ptl_cl_choose_parts(config, ptl_cl_allows_tf32(gemm));
    return true;
}

/* A pipelined tile takes whole blocks, in the windows of gemm/hopper/tasks.cl. No lines means
 * that the block is too large for it. */
static ptl_cl_grouping choose_grouping(const ptl_cl_gemm_config *config, int block)
{
    const ptl_tile *tile = &config->tile;
    const bool is_result = config->mode == PTL_CL_SPARSE_C;
    if (!config->unit->is_pipelined)
        return (ptl_cl_grouping){
            1, block, is_result ? (int)ptl_max(tile->n / block, 1) : PTL_CL_WHOLE_GROUPS};
    if (!is_result)
        return (ptl_cl_grouping){tile->n / block, tile->k, PTL_CL_WHOLE_GROUPS};
    const int window = PTL_CL_HOPPER_WINDOW(config->mode, block);
    return (ptl_cl_grouping){tile->n < block ? 0 : tile->m / block, window, tile->n / window};
}

/* Leaves no tiles if the tile doesn't suit the layout. */
static portile_status count_tiles(const ptl_gemm *gemm, ptl_cl_plan *plan)
{
    const ptl_tile *tile = &plan->config.tile;
    const int mode = plan->config.mode;
    ptl_pattern *pattern = ptl_cl_pattern_of(gemm);
    int64_t jobs = gemm->batch_count;
    int64_t m = gemm->m;
    int64_t n = gemm->n;
    if (pattern) {
        if (ptl_cl_is_for_dense(plan->config.unit, tile))
            return PORTILE_OK;
        const ptl_cl_grouping grouping = choose_grouping(&plan->config, pattern->block);
        if (grouping.lines == 0)
            return PORTILE_OK;
        PTL_TRY(ptl_cl_measure_tables(pattern, grouping, &plan->tables));
        jobs = jobs / pattern->heads * plan->tables->table.jobs;
        m = mode == PTL_CL_SPARSE_B ? m : pattern->block;
        n = mode == PTL_CL_SPARSE_A ? n : pattern->block;
    }
    const int64_t width = gemm->a.pair_width;
    plan->tiles_m = plan->config.unit->packs_pairs
                        ? PTL_CL_ROW_GROUPS(width) * PTL_CL_DISTANCE_GROUPS(width)
                        : ptl_ceil_div(m, tile->m);
    plan->tiles_n = ptl_ceil_div(n, tile->n);
    plan->tiles = jobs * plan->tiles_m * plan->tiles_n;
    return PORTILE_OK;
}

/* False if the GEMM's panels can't be packed in `room` bytes. */
static bool count_panels(const ptl_gemm *gemm, int64_t room, ptl_cl_plan *plan)
{
    const ptl_tile *tile = &plan->config.tile;
    const double steps = (double)gemm->batch_count * (double)ptl_ceil_div(gemm->k, tile->k);
    const double a_panels = steps * (double)plan->tiles_m;
    const double b_panels = steps * (double)plan->tiles_n;
    const double bytes = sizeof(float) * (a_panels * (tile->m * tile->k + 2) +
                                          b_panels * (2 * tile->n * tile->k + 2));
    if (plan->tables || gemm->col_group || steps == 0 || bytes > (double)room)
        return false;
    plan->panels = (int64_t)(a_panels + b_panels);
    plan->panel_bytes = (int64_t)bytes;
    return true;
}

/* The most terms that a device full of these tiles should sum in one launch. No watchdog looks at a
 * CPU. */
static int64_t terms_in_a_launch(const ptl_cl_device *device, const ptl_tile *tile, int64_t terms)
{
    const ptl_cl_hardware *hardware = &device->hardware;
    if (device->forced.terms_per_launch && !ptl_cl_is_cpu_tile(tile))
        return device->forced.terms_per_launch;
    if (terms <= MIN_LAUNCH_TERMS || hardware->info.kind == PORTILE_DEVICE_CPU)
        return terms;
    const double places = (double)hardware->info.compute_units * tile->occupancy;
    const double launches =
        ceil(ptl_cl_tile_cost(tile, terms) * places / hardware->fma_rate / PTL_CL_SLICE_SECONDS);
    return (int64_t)fmax(ceil((double)terms / launches), MIN_LAUNCH_TERMS);
}

/* Cuts sums that would outlast a watchdog. False if the plan can't carry them between launches. */
static bool plan_carrying(const ptl_cl_device *device, const ptl_gemm *gemm, ptl_cl_plan *plan)
{
    const ptl_tile *tile = &plan->config.tile;
    const int64_t terms = ptl_cl_longest_sum(gemm, plan);
    const ptl_tile slowest =
        ptl_cl_splits_in_tiles(plan->config.unit) ? ptl_cl_fma_tile_like(tile) : *tile;
    const int64_t most = terms_in_a_launch(device, &slowest, terms);
    plan->config.carries = most < terms;
    plan->launch_terms = plan->carried_tiles = 0;
    if (!plan->config.carries)
        return true;
    const int64_t tile_bytes = (int64_t)sizeof(float) * tile->m * tile->n;
    const int64_t taken = plan->panel_bytes + ptl_cl_partial_bytes(gemm, plan);
    const int64_t places = device->forced.tiles_per_launch
                               ? device->forced.tiles_per_launch
                               : device->hardware.info.compute_units * tile->occupancy;
    const int64_t wanted = ptl_min(plan->tiles * plan->slices, places);
    plan->launch_terms = ptl_ceil_div(most, tile->k) * tile->k;
    plan->carried_tiles = ptl_min(wanted, (device->workspace_limit - taken) / tile_bytes);
    return !plan->config.unit->is_pipelined && plan->config.gate != PTL_CL_IF_SCALED &&
           (taken == 0 || plan->carried_tiles == wanted);
}

static bool has_rejected_kernel(const search *s, const ptl_cl_gemm_config *config)
{
    ptl_cl_spec specs[PTL_CL_GEMM_PROGRAMS];
    ptl_cl_gemm_specs(&s->device->hardware, config, &s->problem->arguments, specs);
    for (int i = 0; i < PTL_CL_GEMM_PROGRAMS && specs[i].root; i++) {
        if (ptl_cl_was_rejected(s->device, &specs[i]))
            return true;
    }
    return false;
}

static void keep_if_best(search *s, ptl_cl_plan *plan, int64_t slices)
{
    const ptl_gemm *gemm = &s->problem->gemm;
    /* No slice may be left empty. */
    const int64_t steps = ptl_max(ptl_ceil_div(gemm->k, plan->config.tile.k), 1);
    plan->slices = (int)ptl_ceil_div(steps, ptl_ceil_div(steps, slices));
    ptl_cl_gemm_config *config = &plan->config;
    config->has_wide_ordinals = ptl_max(plan->tiles * plan->slices, gemm->batch_count) > INT32_MAX;
    config->stores_boxes = s->draft.config.stores_boxes && plan->slices == 1;
    config->loads_old = config->stores_boxes && gemm->beta != 0;
    /* Slices store plain sums. */
    config->is_fused = ptl_gemm_is_fused(gemm) && plan->slices == 1;
    config->activation = config->is_fused ? gemm->activation : PORTILE_ACTIVATION_NONE;
    config->flushes =
        config->unit->is_pipelined && ptl_ceil_div(steps, plan->slices) * config->tile.k >
                                          ptl_cl_flush_k(config->unit, s->problem);
    if (config->unit->packs_pairs && !ptl_cl_plan_pair_rounds(s->device, gemm, plan))
        return;
    const double cycles = ptl_cl_estimate_cycles(&s->device->hardware, s->problem, plan);
    if (cycles >= s->best_cycles ||
        (!config->unit->packs_pairs && !plan_carrying(s->device, gemm, plan)) ||
        (s->device->has_rejects && has_rejected_kernel(s, config)))
        return;
    s->best_cycles = plan->cycles = cycles;
    s->best_problem = s->problem;
    *s->best = *plan;
}

/* A sparse operand's tiles differ in length, so those are cut only if all fit in one wave. */
static void consider_pieces(search *s, ptl_cl_plan *plan)
{
    const ptl_cl_device *device = s->device;
    const ptl_tile *tile = &plan->config.tile;
    const int64_t places = device->hardware.info.compute_units * tile->occupancy;
    const int64_t cut = plan->tiles % places ? plan->tiles % places : places;
    if (!plan->config.unit->is_pipelined || plan->config.mode == PTL_CL_SPARSE_C ||
        plan->repack_bytes > 0 || plan->config.gate || (plan->tables && plan->tiles > places) ||
        cut * (tile->m / tile->warp_m) > PTL_CL_MAP_COUNTERS)
        return;
    const int64_t steps = ptl_ceil_div(ptl_cl_longest_sum(&s->problem->gemm, plan), tile->k);
    const int forced = device->forced.pieces;
    const int64_t most =
        forced ? ptl_min(forced, steps)
               : ptl_min(ptl_min(MOST_PIECES, steps / LEAST_PIECE_STEPS), 2 * places / cut);
    ptl_cl_plan in_pieces = *plan;
    in_pieces.config.cuts_tiles = true;
    in_pieces.cut_tiles = cut;
    for (in_pieces.pieces = forced ? (int)most : 2;
         in_pieces.pieces > 1 && in_pieces.pieces <= most &&
         ptl_cl_piece_bytes(&in_pieces) <= device->workspace_limit;
         in_pieces.pieces++)
        keep_if_best(s, &in_pieces, 1);
}

static portile_status consider_tile(search *s, const ptl_tile *tile)
{
    const ptl_cl_device *device = s->device;
    const ptl_gemm *gemm = &s->problem->gemm;
    ptl_cl_plan plan = s->draft;
    plan.config.tile = *tile;
    if (plan.config.unit >= &ptl_cl_gemm_units[PTL_CL_UNITS])
        plan.config.tile.rate /= (float)ptl_cl_count_products(&plan.config);
    PTL_TRY(count_tiles(gemm, &plan));
    if (plan.tiles == 0)
        return PORTILE_OK;
    if (ptl_cl_packs_panels(plan.config.unit, tile) &&
        !count_panels(gemm, device->workspace_limit, &plan)) {
        if (tile != &device->forced.tile)
            return PORTILE_OK;
        plan.config.tile.stages = 2; /* the same tile, splitting for itself */
    }
    if (plan.config.unit->packs_pairs) {
        ptl_cl_plan least = plan;
        least.slices = 1;
        if (!ptl_cl_plan_pair_rounds(device, gemm, &least))
            return PORTILE_OK;
    }
    s->has_candidate = true;

    int64_t most = 1;
    if (!plan.tables && plan.repack_bytes == 0 && !plan.config.gate)
        most = ptl_min((device->workspace_limit - plan.panel_bytes) / (int)sizeof(float) /
                           ptl_cl_slice_stride(gemm),
                       PTL_CL_MAX_SLICES);
    plan.slices = 1;
    if (!s->fixed_slices)
        consider_pieces(s, &plan);
    if (device->forced.pieces && s->best_problem)
        return PORTILE_OK;
    if (s->fixed_slices) {
        keep_if_best(s, &plan, ptl_max(ptl_min(s->fixed_slices, most), 1));
        return PORTILE_OK;
    }
    const int64_t places = device->hardware.info.compute_units * tile->occupancy;
    most = ptl_min(most, ptl_min(ENOUGH_WAVES * places / plan.tiles, gemm->k / MIN_SLICE_K));
    keep_if_best(s, &plan, 1);
    /* For each number of waves, the most slices that fill no more than those. */
    int64_t tried = 1;
    for (int halves = 1; halves <= 2 * ENOUGH_WAVES && tried < most; halves += halves < 2 ? 1 : 2) {
        const int64_t slices = ptl_min(halves * places / 2 / plan.tiles, most);
        if (slices > tried)
            keep_if_best(s, &plan, tried = slices);
    }
    return PORTILE_OK;
}

/* The model overrates these tiles for these forms, which get them only from the tuning file. */
static bool is_overrated(const search *s, const ptl_tile *tile)
{
    const ptl_cl_gemm_config *config = &s->draft.config;
    if (config->unit->is_pipelined)
        return config->mode != PTL_CL_DENSE && tile->m == 64 && tile->n == 128;
    if (config->unit != &ptl_cl_gemm_units[PTL_CL_MMA])
        return false;
    const bool has_pipeline = s->best_problem && s->best->config.unit->is_pipelined;
    if (tile->stages == 2)
        return config->mode != PTL_CL_SPARSE_C || has_pipeline;
    return config->mode == PTL_CL_SPARSE_C && tile->k == 64 && tile->m != tile->n;
}

static portile_status consider_unit(search *s, int index)
{
    if (!draft_unit(s, index))
        return PORTILE_OK;
    ptl_tile tiles[PTL_CL_UNIT_TILES];
    const int count = ptl_cl_own_tiles(s->device, index, tiles);
    for (int i = 0; i < count; i++) {
        if (!is_overrated(s, &tiles[i]))
            PTL_TRY(consider_tile(s, &tiles[i]));
    }
    return PORTILE_OK;
}

static portile_status consider_given_tile(search *s, const ptl_tile *tile)
{
    for (int index = 0; tile->unit && index < PTL_CL_GEMM_UNITS; index++) {
        if (strcmp(tile->unit, ptl_cl_gemm_units[index].name) == 0 && draft_unit(s, index))
            return consider_tile(s, tile);
    }
    return PORTILE_OK;
}

/* Finds no plan if the tuned tile can't serve this member of its class, or was rejected. */
static portile_status consider_tuned(search *s)
{
    const ptl_forced *forced = &s->device->forced;
    if (s->device->tuning.count == 0 || forced->tile.unit || forced->splits || forced->pieces ||
        forced->gpu_configuration)
        return PORTILE_OK;
    const ptl_cl_class products = ptl_cl_classify(s->given);
    const ptl_cl_tuned *tuned = ptl_cl_find_tuned(&s->device->tuning, &products);
    if (!tuned)
        return PORTILE_OK;
    s->fixed_slices = tuned->choice.slices;
    PTL_TRY(consider_given_tile(s, &tuned->choice.tile));
    s->best->is_tuned = s->best_problem != NULL;
    return PORTILE_OK;
}

static portile_status consider_all(search *s)
{
    PTL_TRY(consider_tuned(s));
    if (s->best_problem)
        return PORTILE_OK;
    s->has_candidate = false;
    s->fixed_slices = s->device->forced.splits;
    PTL_TRY(consider_given_tile(s, &s->device->forced.tile));
    if (s->has_candidate)
        return PORTILE_OK;
    for (int index = PTL_CL_GEMM_UNITS - 1; index > 0; index--)
        PTL_TRY(consider_unit(s, index));
    /* What a matrix unit takes as it is runs there at any size. */
    if (!s->best_problem || s->best->config.unit->splits_operands)
        PTL_TRY(consider_unit(s, 0));
    return PORTILE_OK;
}

portile_status ptl_cl_make_plan(const ptl_cl_device *device, ptl_cl_problem *problem,
                                ptl_cl_plan *plan)
{
    search s = {.device = device, .given = problem, .best_cycles = INFINITY, .best = plan};
    plan->config.unit = NULL;
    PTL_TRY(consider_all(&s));
    if (s.best_problem == &s.flipped)
        *problem = s.flipped;
    return PORTILE_OK;
}
