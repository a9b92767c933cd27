#include "cpu/gemm/planner.h"

#include "cpu/gemm/tiling.h"

enum {
    /* Most of a sparse step is absent, so it goes deeper to repay loading the accumulators. */
    SPARSE_DEPTH_FACTOR = 2,
    /* A step of a streamed b waits in the L2 cache, while the next is prefetched. */
    STREAMED_B_DEPTH = 64,
    AMPLE_STREAMED_A_ROWS = 2048, /* which give threads enough to share without slices */
    MAX_SMALL_ELEMENTS = 4096,    /* in a, b and c together */
    DOT_DEPTH = 4096,

    MIN_SLICE_DEPTH = 1024,
    MAX_SLICES = 32,
    /* Half of the smallest work space, so that the limit never changes the order of a sum. */
    MAX_PARTIAL_FLOATS = (2 << 20) / sizeof(float),

    TRANSPOSE_COST = 4, /* of an element that is transposed on its way, in multiply-adds */
};

/* An axis of length 1 may come with any stride. Calling it contiguous opens the fast paths. */
static void settle_strides(ptl_matrix *matrix, int64_t rows, int64_t cols)
{
    if (matrix->kind == PTL_BLOCKS)
        return;
    if (rows == 1 && matrix->kind == PTL_STRIDED)
        matrix->row_stride = 1;
    if (cols == 1)
        matrix->col_stride = 1;
}

static double dense_cost(const ptl_gemm *gemm, const ptl_cpu_tile *tile, bool transposed)
{
    const double m = (double)gemm->m;
    const double n = (double)gemm->n;
    const double k = (double)gemm->k;
    const double padded = transposed ? n * (double)ptl_cpu_round_up(gemm->m, tile->nr)
                                     : m * (double)ptl_cpu_round_up(gemm->n, tile->nr);
    const ptl_matrix *matrices[] = {&gemm->a, &gemm->b, &gemm->c};
    const double elements[] = {m * k, k * n, m * n};
    double cost = padded * k;
    for (int i = 0; i < 3; i++) {
        if ((transposed ? matrices[i]->row_stride : matrices[i]->col_stride) != 1)
            cost += TRANSPOSE_COST * elements[i];
    }
    return cost;
}

static bool should_transpose(const ptl_gemm *gemm, const ptl_cpu_tile *tile)
{
    if (gemm->a.kind != PTL_STRIDED || gemm->b.kind != PTL_STRIDED || gemm->col_group)
        return gemm->a.kind == PTL_BLOCKS;
    if (gemm->c.kind == PTL_BLOCKS)
        return gemm->c.col_stride != 1;
    if (gemm->m == 1 || gemm->n == 1)
        return gemm->m != 1;
    return dense_cost(gemm, tile, true) < dense_cost(gemm, tile, false);
}

static bool choose_streaming(ptl_cpu_gemm_plan *plan)
{
    ptl_gemm *gemm = &plan->gemm;
    ptl_cpu_unit *unit = &plan->unit;
    if (!unit->stream_a || !ptl_cpu_suits_streaming(gemm))
        return false;
    if (gemm->m < gemm->n)
        ptl_gemm_transpose(gemm);
    const int terms_per_carry = unit->steps_per_carry * unit->tile.k;
    int depth = terms_per_carry;
    if (gemm->a.col_stride == 1) {
        /* Memory is fastest when each row is read far along, so packed b takes all its room. */
        plan->schedule = PTL_CPU_STREAMED_A;
        const int64_t panels = ptl_ceil_div(gemm->n, unit->tile.nr);
        while (panels * ptl_cpu_panel_floats(unit, depth) * (int64_t)sizeof(float) >
               PTL_CPU_MAX_PACKED_B_BYTES)
            depth /= 2;
        const int64_t slices = AMPLE_STREAMED_A_ROWS / gemm->m;
        while (slices > 1 && depth > MIN_SLICE_DEPTH && depth * slices > gemm->k)
            depth /= 2;
    } else {
        ptl_gemm_transpose(gemm);
        plan->schedule = PTL_CPU_STREAMED_B;
        depth = STREAMED_B_DEPTH;
    }
    unit->steps_per_carry = terms_per_carry / depth;
    plan->step_depth = (int)ptl_min(depth, gemm->k);
    return true;
}

/* A sparse a is otherwise transposed into a sparse b, and the dense matrices with it. */
static bool choose_sparse_a(ptl_cpu_gemm_plan *plan, const ptl_cpu_caches *caches)
{
    const ptl_cpu_unit *unit = &plan->unit;
    if (!unit->keeps_sparse_a || ptl_cpu_is_encoded(unit) ||
        (plan->gemm.a.kind != PTL_BLOCKS && plan->gemm.b.kind != PTL_BLOCKS))
        return false;
    ptl_gemm gemm = plan->gemm;
    if (gemm.b.kind == PTL_BLOCKS)
        ptl_gemm_transpose(&gemm);
    const int depth = unit->tile.k * SPARSE_DEPTH_FACTOR;
    const int64_t fitting =
        caches->level_2_bytes / 2 / (int64_t)sizeof(float) / PTL_CPU_MIN_HELD_COLS;
    if (gemm.b.col_stride != 1 || gemm.c.col_stride != 1 || gemm.n < unit->tile.nr || gemm.k == 0 ||
        gemm.k > ptl_min(fitting, PTL_CPU_MAX_HELD_TERMS) ||
        gemm.k > (int64_t)depth * unit->steps_per_carry)
        return false;
    plan->gemm = gemm;
    plan->schedule = PTL_CPU_SPARSE_A;
    plan->pattern = gemm.a.by_row;
    plan->step_depth = (int)ptl_min(depth, gemm.k);
    return true;
}

static void choose_schedule(ptl_cpu_gemm_plan *plan)
{
    const ptl_gemm *gemm = &plan->gemm;
    const ptl_cpu_unit *unit = &plan->unit;
    int64_t depth = unit->tile.k;
    if (gemm->b.kind == PTL_BLOCKS) {
        plan->schedule = PTL_CPU_SPARSE_B;
        plan->pattern = gemm->b.by_col;
        depth *= SPARSE_DEPTH_FACTOR;
    } else if (gemm->c.kind == PTL_BLOCKS) {
        plan->schedule = PTL_CPU_SPARSE_C;
        plan->pattern = gemm->c.by_row;
    } else if (gemm->m == 1 && gemm->k > 1) {
        if (gemm->b.row_stride == 1) {
            plan->gemv = unit->row_times_columns;
            depth = plan->gemv ? DOT_DEPTH : depth;
        } else if (gemm->b.col_stride == 1) {
            plan->gemv = unit->row_times_rows;
        }
        plan->schedule = plan->gemv ? PTL_CPU_ONE_ROW : PTL_CPU_DENSE;
    }
    plan->step_depth = (int)ptl_max(1, ptl_min(depth, gemm->k));
}

/* Slices of k give threads something to share when c is small. */
static void choose_slices(ptl_cpu_gemm_plan *plan, const ptl_cpu_resources *resources)
{
    const ptl_gemm *gemm = &plan->gemm;
    const int64_t steps = ptl_max(1, ptl_ceil_div(gemm->k, plan->step_depth));
    int64_t slices = 1;
    int64_t outputs = 0;
    if (!plan->pattern && steps > 1) {
        outputs = gemm->batch_count * gemm->m * gemm->n;
        if (resources->forced_slices > 0) {
            const int64_t room = resources->workspace_bytes / 2 / (int64_t)sizeof(float);
            slices = ptl_min(resources->forced_slices, room / outputs);
        } else {
            slices = ptl_min(gemm->k / MIN_SLICE_DEPTH, MAX_SLICES / gemm->batch_count);
            slices = ptl_min(slices, MAX_PARTIAL_FLOATS / outputs);
            if (plan->schedule == PTL_CPU_STREAMED_A)
                slices = ptl_min(slices, AMPLE_STREAMED_A_ROWS / gemm->m);
        }
    }
    const int64_t steps_per_slice = ptl_ceil_div(steps, ptl_max(slices, 1));
    plan->slice_depth = steps_per_slice * plan->step_depth;
    plan->slices = ptl_ceil_div(steps, steps_per_slice);
    plan->partial_floats = plan->slices > 1 ? plan->slices * outputs : 0;
    plan->keeps_acc = plan->schedule == PTL_CPU_STREAMED_B ||
                      (steps_per_slice > 1 && plan->schedule != PTL_CPU_SPARSE_A);
    /* Only the steps in which a block column has blocks count towards its carry. */
    const int64_t most_steps = plan->schedule == PTL_CPU_SPARSE_B
                                   ? ptl_min(steps, plan->pattern->longest_line)
                                   : steps_per_slice;
    plan->carries = most_steps > plan->unit.steps_per_carry;
}

static void note_small_gemm(ptl_cpu_gemm_plan *plan)
{
    const ptl_gemm *gemm = &plan->gemm;
    if (plan->schedule != PTL_CPU_DENSE || gemm->a.kind != PTL_STRIDED || gemm->col_group ||
        plan->tasks != gemm->batch_count || gemm->k == 0 || gemm->k > plan->step_depth ||
        gemm->m > plan->band_rows || gemm->n > plan->chunk_cols)
        return;
    plan->is_small = (gemm->m + gemm->n) * gemm->k + gemm->m * gemm->n <= MAX_SMALL_ELEMENTS;
}

void ptl_cpu_plan_gemm(const ptl_gemm *gemm, const ptl_cpu_resources *resources,
                       ptl_cpu_gemm_plan *plan)
{
    *plan = (ptl_cpu_gemm_plan){.gemm = *gemm, .unit = *resources->unit};
    plan->unit.tile = ptl_cpu_fit_tile(&plan->unit, &resources->caches);
    settle_strides(&plan->gemm.a, gemm->m, gemm->k);
    settle_strides(&plan->gemm.b, gemm->k, gemm->n);
    settle_strides(&plan->gemm.c, gemm->m, gemm->n);
    if (!choose_streaming(plan) && !choose_sparse_a(plan, &resources->caches)) {
        if (should_transpose(&plan->gemm, &plan->unit.tile))
            ptl_gemm_transpose(&plan->gemm);
        choose_schedule(plan);
    }
    choose_slices(plan, resources);
    ptl_cpu_choose_tiles(plan, resources);
    note_small_gemm(plan);
}
