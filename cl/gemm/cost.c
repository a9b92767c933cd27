#include "cost.h"

#include "cl/runtime/call.h"
#include "cost_on_hopper.h"

#include <math.h>

/* Tiles' rates are for a compute unit that does so many plain multiply-adds a cycle. */
#define RATED_LANES 128.0
#define RATED_CPU_LANES 8.0

#define LAUNCH_CYCLES 8000.0
#define TILE_START_CYCLES 1500.0
#define STORES_A_CYCLE 8.0
#define MEMORY_BYTES_A_CYCLE 12.0 /* each compute unit's share */
#define CACHE_BYTES_A_CYCLE 40.0
#define LONE_GROUP_SPEED 0.6  /* of a compute unit with nothing else to hide latency behind */
#define UNEVEN_TAIL_TURNS 0.3 /* that jobs of unequal length leave partly idle at the end */
/* For each value of a step. */
#define SPLIT_CYCLES 0.19
#define GATHERED_PAIR_CYCLES 0.4
#define PACKED_PAIR_CYCLES 0.1
#define SCALING_LAUNCHES 8  /* with those that find their gate shut */
#define PACKING_TRAFFIC 1.7 /* bytes moved for each byte of packed panels */

/* The pipelined GEMM. */
#define PIPELINE_START_CYCLES 1500.0
#define LATENCY_CYCLES 2500.0 /* from freeing a stage to having it filled from memory */
#define JOIN_CYCLES 3100.0
#define SKIP_CYCLES 24.0 /* for the consumers to test whether one block is stored */
#define PERSISTENT_TILE_START_CYCLES (TILE_START_CYCLES / 4)
#define TWO_STAGE_SLOWDOWN 2.0 /* of loading, with two stages */
#define LOOK_UP_STEPS 0.5      /* of the pipeline's slack that a layout's look-ups take */
#define UNHIDDEN_SHARE 0.15    /* of the quicker of loading and multiplying */
#define LAST_STORE_SPEEDUP 2   /* for a tile that no other waits for */
#define MOST_TOTALS_IN_REGISTERS (64 * 128) /* of one warp tile */
#define SPILLED_TOTALS_SLOWDOWN 1.5

/* The mean of a plan's tiles. */
typedef struct tile_size {
    double m, n, k;
    double stored;      /* of a sparse operand's area that its steps cover */
    double together;    /* on one compute unit */
    bool has_successor; /* there, which a quick store lets start sooner */
} tile_size;

static tile_size measure_tile(const ptl_gemm *gemm, const ptl_cl_plan *plan)
{
    tile_size size = {(double)gemm->m / (double)plan->tiles_m,
                      (double)gemm->n / (double)plan->tiles_n,
                      (double)gemm->k / plan->slices,
                      1,
                      1,
                      false};
    if (!plan->tables)
        return size;
    const ptl_pattern *pattern = ptl_cl_pattern_of(gemm);
    const ptl_cl_grouping grouping = plan->tables->grouping;
    const double across = grouping.lines * pattern->block;
    const double covered = (double)plan->tables->entries * grouping.window;
    const double job_length = covered / (double)plan->tables->table.jobs;
    if (plan->config.mode == PTL_CL_SPARSE_B)
        size.n = across / (double)plan->tiles_n;
    else
        size.m = across / (double)plan->tiles_m;
    if (plan->config.mode == PTL_CL_SPARSE_C) {
        size.n = job_length / (double)plan->tiles_n;
    } else if (covered > 0) {
        size.k = job_length;
        size.stored = (double)pattern->count * pattern->block * pattern->block / (covered * across);
    } else {
        size.k = 0;
    }
    return size;
}

/* The slower of loading and multiplying sets a pipeline's pace, and the other isn't quite hidden.
 */
static double pipelined_step_cycles(const ptl_cl_gemm_config *config, const tile_size *size)
{
    const ptl_tile *tile = &config->tile;
    double multiplying = (double)tile->m * tile->n * tile->k * size->stored / tile->rate;
    double loading = (tile->m + tile->n * size->stored) * tile->k * 2 / CACHE_BYTES_A_CYCLE;
    if (config->mode == PTL_CL_SPARSE_B) {
        const double box = fmin(config->block, tile->k);
        multiplying += tile->n * tile->k / (box * box) * SKIP_CYCLES / tile->occupancy;
    }
    /* A stage is freed a step late, and a layout's look-ups need the pipeline's slack. */
    if (tile->stages == 2 && size->k > tile->k)
        loading *= TWO_STAGE_SLOWDOWN;
    else if (config->mode != PTL_CL_DENSE)
        loading *= 1 + LOOK_UP_STEPS / (tile->stages * tile->occupancy);
    loading = fmax(loading, LATENCY_CYCLES / tile->stages / size->together);
    return fmax(multiplying, loading) + UNHIDDEN_SHARE * fmin(multiplying, loading);
}

/* For the values of one term, on their way to the unit. */
static double preparing_cycles(const ptl_cl_gemm_config *config)
{
    const ptl_tile *tile = &config->tile;
    if (config->unit->copies_by_width)
        return 0;
    if (config->unit->packs_pairs)
        return tile->m * PACKED_PAIR_CYCLES;
    const bool splits = config->unit->splits_operands && config->unit->loads_patches;
    return (splits ? (tile->m + tile->n) * SPLIT_CYCLES : 0) +
           (config->mode == PTL_CL_PAIRS ? tile->m * GATHERED_PAIR_CYCLES : 0);
}

static double tile_cycles(const ptl_cl_gemm_config *config, const tile_size *size)
{
    const ptl_tile *tile = &config->tile;
    const double storing = size->m * size->n / STORES_A_CYCLE;
    /* A CPU's loops stop at the edges. */
    if (ptl_cl_is_cpu_tile(tile))
        return size->m * size->n * size->k / tile->rate + storing + TILE_START_CYCLES;
    const double steps = ceil(size->k / tile->k);
    /* Totals that don't fit the registers cost about a step of memory traffic at each flush. */
    const bool spills = config->flushes && tile->warp_m * tile->warp_n > MOST_TOTALS_IN_REGISTERS;
    const double flushing = spills ? SPILLED_TOTALS_SLOWDOWN : 1;
    if (config->unit->is_pipelined)
        return steps * pipelined_step_cycles(config, size) * flushing +
               PERSISTENT_TILE_START_CYCLES +
               storing / (size->has_successor ? ptl_cl_staged_squares(tile) : LAST_STORE_SPEEDUP);
    return steps * tile->k * (tile->m * (double)tile->n / tile->rate + preparing_cycles(config)) +
           storing + TILE_START_CYCLES * (1 + 1.0 / tile->occupancy);
}

int64_t ptl_cl_longest_sum(const ptl_gemm *gemm, const ptl_cl_plan *plan)
{
    const int step = plan->config.tile.k;
    if (plan->tables && plan->config.mode != PTL_CL_SPARSE_C)
        return plan->tables->longest_job * plan->tables->grouping.window;
    return ptl_ceil_div(ptl_ceil_div(gemm->k, step), plan->slices) * step;
}

double ptl_cl_tile_cost(const ptl_tile *tile, int64_t terms)
{
    const double lanes = ptl_cl_is_cpu_tile(tile) ? RATED_CPU_LANES : RATED_LANES;
    return (double)tile->m * tile->n *
           ((double)terms * lanes / tile->rate + sizeof(float) * PTL_CL_BYTE_COST);
}

double ptl_cl_estimate_cycles(const ptl_cl_hardware *hardware, const ptl_cl_problem *problem,
                              const ptl_cl_plan *plan)
{
    const ptl_gemm *gemm = &problem->gemm;
    const ptl_cl_gemm_config *config = &plan->config;
    const double compute_units = (double)hardware->info.compute_units;
    if (config->mode == PTL_CL_DENSE && hardware->nvidia_capability == 90 &&
        (config->unit->is_pipelined || config->unit->copies_by_width))
        return ptl_cl_cycles_on_hopper(problem, plan, compute_units);
    /* All of a sparse GEMM's tiles are cut, or none. */
    const int pieces = plan->cut_tiles ? plan->pieces : 1;
    tile_size size = measure_tile(gemm, plan);
    size.k /= pieces;
    const double share = (double)plan->tiles * plan->slices * pieces / compute_units;
    double turns = ceil(share);
    /* Half-empty tiles of a sparse c take half the time, and pair up. */
    if (config->unit->is_pipelined && config->mode == PTL_CL_SPARSE_C &&
        config->tile.warp_n == 256) {
        turns = fmax(ceil(2 * share * size.n / config->tile.n) / 2, 1);
        size.n = config->tile.n;
    }
    /* Uneven jobs fill each other's gaps, but none ends before the longest does. */
    if (plan->tables && config->mode != PTL_CL_SPARSE_C && plan->tables->entries > 0)
        turns = fmax(fmin(turns, share + UNEVEN_TAIL_TURNS), (double)plan->tables->longest_job *
                                                                 (double)plan->tables->table.jobs /
                                                                 (double)plan->tables->entries);
    size.together = fmin(ceil(share), config->tile.occupancy);
    size.has_successor = turns > config->tile.occupancy;
    double cycles = turns * tile_cycles(config, &size);
    if (config->unit->is_pipelined)
        cycles += PIPELINE_START_CYCLES +
                  (pieces > 1 ? JOIN_CYCLES + pieces * size.m * size.n / STORES_A_CYCLE : 0);
    else
        cycles /=
            LONE_GROUP_SPEED + (1 - LONE_GROUP_SPEED) * size.together / config->tile.occupancy;

    const double memory_rate = MEMORY_BYTES_A_CYCLE * compute_units;
    if (ptl_cl_has_partials(plan))
        cycles += LAUNCH_CYCLES + 2 * (double)ptl_cl_partial_bytes(gemm, plan) / memory_rate;
    if (ptl_cl_marks_tiles(config))
        cycles += LAUNCH_CYCLES / 2;
    if (plan->repack_bytes > 0)
        cycles += 2 * LAUNCH_CYCLES + 2 * plan->repack_bytes / memory_rate;
    if (plan->panels > 0) {
        const double rounds =
            config->unit->packs_pairs ? (double)gemm->k / (double)plan->launch_terms : 1;
        cycles += (2 * ceil(rounds) - 1) * LAUNCH_CYCLES +
                  (config->unit->packs_pairs ? rounds : PACKING_TRAFFIC) *
                      (double)plan->panel_bytes / memory_rate;
    }
    return cycles;
}

double ptl_cl_scaling_cycles(int64_t bytes, int parts, double compute_units)
{
    const double traffic = (double)bytes * (1 + 4.0 / parts);
    return SCALING_LAUNCHES * LAUNCH_CYCLES + traffic / (MEMORY_BYTES_A_CYCLE * compute_units);
}

double ptl_cl_cycles_beside_fma(const ptl_cl_hardware *hardware, const ptl_cl_plan *plan)
{
    return plan->cycles * hardware->lanes / RATED_LANES;
}
