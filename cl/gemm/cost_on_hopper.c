/* The constants are fitted to the times of each tile, with and without slices and
 * pieces, at the shapes of the workloads from models and at random. */
#include "cost_on_hopper.h"

#include <math.h>

#define START_CYCLES 8000.0
#define MEMORY_BYTES_A_CYCLE 11.5 /* each compute unit's share */
#define UNHIDDEN_MEMORY 0.23
#define SLICES_CYCLES 5600.0
#define PARTIAL_BYTES_A_CYCLE 17.0
#define COPY_CYCLES 5700.0
#define COPIED_BYTES_A_CYCLE 7.8
/* The model is less sure of plans that cut sums up, and so prefers those that don't. */
#define CUTTING_DOUBT 1.06

/* wgmma. */
#define WGMMA_RATE 2130.0
#define LOCAL_BYTES_A_CYCLE 98.0
#define OWN_BYTES_A_CYCLE 106.0  /* that one compute unit can load */
#define CACHE_BYTES_A_CYCLE 59.0 /* and its share if all do */
#define LATENCY_CYCLES 2200.0
#define UNHIDDEN_LOADING 0.2
#define TILE_START_CYCLES 1100.0
#define FLOATS_A_CYCLE 26.0
#define STAGED_RESULTS_A_CYCLE 4.0
#define UNALIGNED_RESULTS_A_CYCLE 1.2
#define JOIN_CYCLES 1500.0
#define PIECE_BYTES_A_CYCLE 32.0
#define SPILLED_TOTALS_SLOWDOWN 1.5

/* mma. */
#define MMA_RATE 1700.0
#define MMA_BYTES_A_CYCLE 78.0
#define NARROW_COPY_SLOWDOWN 8.0 /* element by element */
#define MMA_LATENCY_CYCLES 440.0
#define MMA_TILE_START_CYCLES 1100.0
#define STARTED_BYTES_A_CYCLE 125.0 /* a larger pipeline starts later */
#define MMA_RESULTS_A_CYCLE 9.7
#define MMA_UNALIGNED_RESULTS_A_CYCLE 2.1
#define ROUNDED_RESULTS_A_CYCLE 13.0
#define UNALIGNED_ROUNDED_RESULTS_A_CYCLE 5.0
/* The shares of a work-group's time that its neighbours can't hide. */
#define UNHIDDEN_SUMMING 0.3
#define UNHIDDEN_STORING 0.78

/* Two things that go on at once take longer than either, the more so the nearer their times are. */
static double overlapped(double x, double y, double unhidden)
{
    const double longer = fmax(x, y);
    return longer + unhidden * fmin(x, y) * fmin(x, y) / longer;
}

/* Lines that start within a cache line, or within a sector, take more requests. */
static double line_slowdown(const ptl_cl_matrix *x)
{
    const int64_t stride = PTL_CL_LINE_STRIDE(x);
    if (stride % 64 == 0 || !ptl_cl_suits_tma(x))
        return 1;
    return stride % 16 == 0 ? 1.35 : 1.84;
}

typedef struct estimate {
    const ptl_cl_gemm *p;
    const ptl_cl_plan *plan;
    double units;
    double rows, cols, steps; /* of the mean tile */
} estimate;

static double wave_cycles(const estimate *e, double tiles, double steps, double storing)
{
    const ptl_tile *tile = &e->plan->config.tile;
    const double together = ceil(tiles / e->units);
    const double multiplying =
        tile->m * fmax(tile->n * 64 / WGMMA_RATE, 2 * (64 + tile->n) / LOCAL_BYTES_A_CYCLE);
    const double bytes =
        128 * (e->rows * line_slowdown(&e->p->a) + e->cols * line_slowdown(&e->p->b));
    const double loading =
        fmax(bytes * fmax(together / OWN_BYTES_A_CYCLE, tiles / e->units / CACHE_BYTES_A_CYCLE),
             LATENCY_CYCLES / tile->stages);
    const bool spills = e->plan->config.flushes && tile->m * tile->n * tile->occupancy > 128 * 128;
    return steps * overlapped(multiplying * together, loading, UNHIDDEN_LOADING) *
               (spills ? SPILLED_TOTALS_SLOWDOWN : 1) +
           TILE_START_CYCLES + storing * together;
}

static double waves_cycles(const estimate *e, double tiles, double steps, double storing)
{
    const double places = e->units * e->plan->config.tile.occupancy;
    const double whole = floor(tiles / places);
    const double rest = tiles - whole * places;
    return whole * wave_cycles(e, places, steps, storing) +
           (rest > 0 ? wave_cycles(e, rest, steps, storing) : 0);
}

static double storing_cycles(const estimate *e)
{
    const ptl_cl_gemm *p = e->p;
    if (e->plan->config.stores_boxes)
        return 0;
    if (e->plan->slices > 1 || (p->c_dtype == PTL_CL_F32 && p->c.vector_width >= 2))
        return e->rows * e->cols / FLOATS_A_CYCLE;
    return e->rows * e->cols /
           (p->c.vector_width >= 4 ? STAGED_RESULTS_A_CYCLE : UNALIGNED_RESULTS_A_CYCLE);
}

static double piece_cycles(const ptl_tile *tile)
{
    return 4.0 * tile->m * tile->n / PIECE_BYTES_A_CYCLE;
}

static double wgmma_cycles(const estimate *e)
{
    const ptl_cl_plan *plan = e->plan;
    const double storing = storing_cycles(e);
    const double cycles =
        waves_cycles(e, (double)(plan->tiles * plan->slices - plan->cut_tiles), e->steps, storing);
    if (plan->cut_tiles == 0)
        return cycles;
    return cycles +
           waves_cycles(e, (double)plan->cut_tiles * plan->pieces, ceil(e->steps / plan->pieces),
                        piece_cycles(&plan->config.tile)) +
           storing;
}

/* See store_tile.cl. */
static double mma_results_a_cycle(const estimate *e)
{
    const ptl_cl_gemm *p = e->p;
    const ptl_cl_gemm_config *config = &e->plan->config;
    if (e->plan->slices > 1 || p->c.vector_width == 4)
        return MMA_RESULTS_A_CYCLE;
    const bool is_aligned = p->c.vector_width > 4;
    if (p->c_dtype == (int)config->dtype && p->beta == 0 && !config->is_fused &&
        config->tile.m * config->tile.n > 32 * 32)
        return is_aligned ? ROUNDED_RESULTS_A_CYCLE : UNALIGNED_ROUNDED_RESULTS_A_CYCLE;
    return is_aligned ? MMA_RESULTS_A_CYCLE : MMA_UNALIGNED_RESULTS_A_CYCLE;
}

static double mma_cycles(const estimate *e)
{
    const ptl_cl_plan *plan = e->plan;
    const ptl_tile *tile = &plan->config.tile;
    const int width = plan->config.copy_width;
    const double narrow = width == 1 ? NARROW_COPY_SLOWDOWN : NARROW_COPY_SLOWDOWN / 2 / width;
    const double step_bytes = 2 * (tile->m + tile->n) * tile->k;
    const double loading = step_bytes * (width < 8 ? 1 + narrow : 1) / MMA_BYTES_A_CYCLE;
    const double summing =
        e->steps * overlapped(tile->m * tile->n * tile->k / MMA_RATE, loading, 1);
    const double storing = e->rows * e->cols / mma_results_a_cycle(e);
    const double turns = ceil((double)plan->tiles * plan->slices / e->units);
    const double waiting = MMA_TILE_START_CYCLES +
                           step_bytes * tile->stages / STARTED_BYTES_A_CYCLE +
                           e->steps * MMA_LATENCY_CYCLES / (tile->stages - 1) +
                           summing * UNHIDDEN_SUMMING + storing * UNHIDDEN_STORING;
    return overlapped(turns * (summing + storing), ceil(turns / tile->occupancy) * waiting, 1);
}

double ptl_cl_cycles_on_hopper(const ptl_cl_problem *problem, const ptl_cl_plan *plan, double units)
{
    const ptl_gemm *gemm = &problem->gemm;
    const double m = (double)gemm->m;
    const double n = (double)gemm->n;
    const double k = (double)gemm->k;
    const estimate e = {&problem->arguments,
                        plan,
                        units,
                        m / (double)plan->tiles_m,
                        n / (double)plan->tiles_n,
                        ceil(ceil(k / plan->config.tile.k) / plan->slices)};
    const double bytes =
        (double)gemm->batch_count * (2 * k * (m + n) + ptl_dtype_size(gemm->c.dtype) * m * n);
    double cycles = overlapped(plan->config.unit->is_pipelined ? wgmma_cycles(&e) : mma_cycles(&e),
                               bytes / units / MEMORY_BYTES_A_CYCLE, UNHIDDEN_MEMORY);
    /* Pieces are joined after the last load, so memory's time hides none of that. */
    if (plan->cut_tiles > 0)
        cycles += JOIN_CYCLES + (plan->pieces - 1) * piece_cycles(&plan->config.tile);
    if (plan->slices > 1)
        cycles += SLICES_CYCLES +
                  2 * (double)ptl_cl_partial_bytes(gemm, plan) / units / PARTIAL_BYTES_A_CYCLE;
    if (plan->repack_bytes > 0)
        cycles += COPY_CYCLES * (!ptl_cl_suits_tma(&e.p->a) + !ptl_cl_suits_tma(&e.p->b)) +
                  2 * plan->repack_bytes / units / COPIED_BYTES_A_CYCLE;
    return START_CYCLES + cycles * (plan->slices > 1 || plan->cut_tiles > 0 ? CUTTING_DOUBT : 1);
}
