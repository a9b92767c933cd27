#include "cpu/gemm/plan.h"

#include <math.h>

enum {
    MIN_TILE_AREA = 512 * 512,
    MAX_TILE_AREA = 1024 * 1024,
    LARGEST_BLOCK = 128,
    /* More gains nothing, and a virtual machine may hide another thread that shares the cache. */
    MAX_PACKED_B_BYTES = 512 << 10,
    MIN_TILE_SIDE = 128, /* when work space is short, fewer threads beat smaller tiles */
    /* Most of a sparse step is absent, so it goes deeper to repay loading the accumulators. */
    SPARSE_DEPTH_FACTOR = 2,
    MANY_WORKERS = 4,
    /* A row of tiles of a sparse c makes at most this many tasks, however wide and empty it is. */
    MAX_SPANS = 16,
    MAX_SMALL_ELEMENTS = 4096, /* in a, b and c together */
    DOT_DEPTH = 4096,
    MAX_STAGED_FACTORS = 256,

    MIN_SLICE_DEPTH = 1024,
    MAX_SLICES = 32,
    /* Half of the smallest work space, so that the limit never changes the order of a sum. */
    MAX_PARTIAL_FLOATS = (2 << 20) / sizeof(float),

    /* Costs, counted in multiply-adds. */
    MOVE_COST = 8,      /* to pack or store an element */
    TRANSPOSE_COST = 4, /* more, if it is transposed on the way */
    WORKER_COST = 1 << 19,
};

static int64_t round_up(int64_t value, int64_t multiple)
{
    return ptl_ceil_div(value, multiple) * multiple;
}

/* Rows start on cache lines, and an odd number of lines apart so as to use all of its sets. */
static int64_t padded_stride(int64_t floats)
{
    return (ptl_ceil_div(floats, PTL_CPU_LINE_FLOATS) | 1) * PTL_CPU_LINE_FLOATS;
}

/* Packed b takes half of the L2 cache, and leaves the rest to what streams past it. */
ptl_cpu_tile ptl_cpu_fit_tile(const ptl_cpu_unit *unit, const ptl_cpu_caches *caches)
{
    ptl_cpu_tile tile = unit->tile;
    const int64_t panel_bytes = ptl_cpu_panel_floats(unit, tile.k) * (int64_t)sizeof(float);
    const int64_t cols =
        ptl_min(caches->level_2_bytes / 2, MAX_PACKED_B_BYTES) / panel_bytes * tile.nr;
    tile.n =
        (int)ptl_min(ptl_max(cols - cols % LARGEST_BLOCK, LARGEST_BLOCK), PTL_CPU_MAX_CHUNK_COLS);
    return tile;
}

/* ---- Orientation and schedule ---- */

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
    const double padded = transposed ? n * (double)round_up(gemm->m, tile->nr)
                                     : m * (double)round_up(gemm->n, tile->nr);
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
        }
    }
    const int64_t steps_per_slice = ptl_ceil_div(steps, ptl_max(slices, 1));
    plan->slice_depth = steps_per_slice * plan->step_depth;
    plan->slices = ptl_ceil_div(steps, steps_per_slice);
    plan->partial_floats = plan->slices > 1 ? plan->slices * outputs : 0;
    plan->keeps_acc = steps_per_slice > 1;
    /* Only the steps in which a block column has blocks count towards its carry. */
    const int64_t most_steps = plan->schedule == PTL_CPU_SPARSE_B
                                   ? ptl_min(steps, plan->pattern->longest_line)
                                   : steps_per_slice;
    plan->carries = most_steps > plan->unit.steps_per_carry;
}

/* ---- Tiles and work space ---- */

static void choose_inner_blocks(ptl_cpu_gemm_plan *plan)
{
    const ptl_gemm *gemm = &plan->gemm;
    const ptl_cpu_tile *tile = &plan->unit.tile;
    plan->a_stride = padded_stride(ptl_cpu_words(&plan->unit.encoding, plan->step_depth));
    /* The extra cache line keeps dense panels in different cache sets. */
    plan->panel_stride = ptl_cpu_panel_floats(&plan->unit, plan->step_depth) + PTL_CPU_LINE_FLOATS;
    plan->panel_cols = tile->nr;
    if (plan->pattern)
        plan->panel_cols = (int)ptl_min(tile->nr, plan->pattern->block);
    plan->stages_factors = gemm->a.kind == PTL_PAIRS && gemm->a.pair_width <= MAX_STAGED_FACTORS;

    /* A band of one strip is packed and stored within the L1 cache; transposing needs more rows. */
    const bool a_by_row = gemm->a.col_stride == 1 || plan->stages_factors;
    if (plan->schedule == PTL_CPU_SPARSE_C)
        plan->band_rows = plan->pattern->block;
    else if (gemm->m <= tile->m)
        plan->band_rows = (int)gemm->m;
    else
        plan->band_rows = a_by_row && gemm->c.col_stride == 1 ? tile->mr : tile->m;
}

/* Sets the tile's size, and all that follows from it. */
static void set_tile(ptl_cpu_gemm_plan *plan, int64_t rows, int64_t cols)
{
    const ptl_gemm *gemm = &plan->gemm;
    const ptl_cpu_tile *tile = &plan->unit.tile;
    plan->tile_rows = (int)rows;
    plan->tile_cols = (int)cols;
    plan->tiles_down = ptl_ceil_div(gemm->m, rows);
    plan->tiles_across = ptl_ceil_div(gemm->n, cols);
    plan->span_cols = cols;
    if (plan->schedule == PTL_CPU_SPARSE_C)
        plan->span_cols *= ptl_ceil_div(plan->tiles_across, MAX_SPANS);
    plan->spans_across = ptl_ceil_div(gemm->n, plan->span_cols);
    plan->tasks = gemm->batch_count * plan->slices * plan->tiles_down * plan->spans_across;

    int64_t b_floats;
    if (plan->schedule == PTL_CPU_ONE_ROW) {
        plan->chunk_cols = (int)cols;
        b_floats = cols; /* one step's accumulators */
    } else if (plan->schedule == PTL_CPU_SPARSE_B) {
        /* A chunk ends when this is full, so it must hold any one block column. */
        plan->chunk_cols = (int)ptl_min(cols, PTL_CPU_MAX_CHUNK_COLS);
        b_floats = ptl_max(ptl_cpu_panel_floats(&plan->unit, tile->k) * (tile->n / tile->nr),
                           plan->panel_stride * ptl_ceil_div(plan->pattern->block, tile->nr));
    } else {
        plan->chunk_cols = (int)ptl_min(cols, tile->n);
        b_floats = ptl_ceil_div(plan->chunk_cols, plan->panel_cols) * plan->panel_stride;
    }
    plan->keeps_a = plan->chunk_cols < cols || plan->schedule == PTL_CPU_SPARSE_B;
    plan->acc_stride = padded_stride(plan->keeps_acc ? cols : plan->chunk_cols);

    const int64_t band_rows = ptl_min(plan->band_rows, rows);
    const int64_t acc_floats = (plan->keeps_acc ? rows : band_rows) * plan->acc_stride;
    int64_t factor_rows = 0;
    if (gemm->a.kind == PTL_PAIRS)
        factor_rows = plan->stages_factors ? gemm->a.pair_width : 1;
    /* A band of a or a panel of b, whose elements take no more room than packed a's. */
    const int64_t staged_lines = ptl_cpu_is_encoded(&plan->unit) ? ptl_max(band_rows, tile->nr) : 0;

    ptl_cpu_share *share = &plan->share;
    share->packed_a = round_up(b_floats, PTL_CPU_LINE_FLOATS);
    share->factors = share->packed_a + (plan->keeps_a ? rows : band_rows) * plan->a_stride;
    share->staging = share->factors + factor_rows * plan->a_stride;
    share->acc = share->staging + staged_lines * plan->a_stride;
    share->carry = share->acc + acc_floats;
    share->end = share->carry + (plan->carries ? acc_floats : 0);
}

/* Columns for each row in the best tile. A sparse b makes fewer uses of each packed element of a.
 */
static int64_t tile_aspect(const ptl_cpu_gemm_plan *plan)
{
    return plan->schedule == PTL_CPU_SPARSE_B ? 4 : 1;
}

/* A tile may end in a third of a tall strip, which still keeps the unit busy. Tiles are then more
 * nearly equal, and threads finish together. */
static int64_t row_multiple(const ptl_cpu_gemm_plan *plan)
{
    enum { TALL_STRIP = 12 };
    return plan->band_rows == TALL_STRIP ? TALL_STRIP / 3 : plan->band_rows;
}

static int64_t col_multiple(const ptl_cpu_gemm_plan *plan)
{
    return plan->pattern ? plan->pattern->block : plan->panel_cols;
}

/* The size, a multiple of `multiple`, that cuts `length` most evenly into `parts`. */
static int64_t part_size(int64_t length, int64_t parts, int64_t multiple)
{
    return round_up(ptl_ceil_div(length, parts), multiple);
}

/* Larger tiles repack less, but their accumulators should stay within half of the L3 cache. */
static void set_largest_tile(ptl_cpu_gemm_plan *plan, const ptl_cpu_caches *caches)
{
    const int64_t fitting = caches->level_3_bytes / 2 / (int64_t)sizeof(float);
    const int64_t area = ptl_min(ptl_max(fitting, MIN_TILE_AREA), MAX_TILE_AREA);
    const int64_t m = plan->gemm.m;
    const int64_t n = plan->gemm.n;
    const int64_t best_cols = (int64_t)sqrt((double)(area * tile_aspect(plan)));
    const int64_t best_rows = area / best_cols;
    /* Half of the limit on rows leaves room to round up. */
    const int64_t max_rows = ptl_min(PTL_CPU_MAX_TILE_ROWS / 2, area / ptl_min(n, best_cols));
    const int64_t max_cols = ptl_min(PTL_CPU_MAX_TILE_COLS, area / ptl_min(m, best_rows));
    set_tile(plan, part_size(m, ptl_ceil_div(m, max_rows), row_multiple(plan)),
             part_size(n, ptl_ceil_div(n, max_cols), col_multiple(plan)));
}

/* Cuts the longer side into one more part. False if neither side is above `floor` and can shrink.
 */
static bool shrink_tile(ptl_cpu_gemm_plan *plan, int64_t floor)
{
    int64_t rows = plan->tile_rows;
    int64_t cols = plan->tile_cols;
    const int64_t row_step = row_multiple(plan);
    const int64_t col_step = col_multiple(plan);
    const bool rows_can = rows > ptl_max(floor, row_step);
    const bool cols_can = cols > ptl_max(floor, col_step);
    if (rows_can && (rows * tile_aspect(plan) >= cols || !cols_can))
        rows = ptl_min(rows - row_step, part_size(plan->gemm.m, plan->tiles_down + 1, row_step));
    else if (cols_can)
        cols = ptl_min(cols - col_step, part_size(plan->gemm.n, plan->tiles_across + 1, col_step));
    else
        return false;
    set_tile(plan, rows, cols);
    return true;
}

static int useful_workers(const ptl_cpu_gemm_plan *plan, int threads)
{
    const ptl_gemm *gemm = &plan->gemm;
    const ptl_pattern *pattern = plan->pattern;
    const double m = (double)gemm->m;
    const double n = (double)gemm->n;
    const double k = (double)gemm->k;
    double multiplies = m * n * k;
    double moves = m * k + k * n + m * n;
    if (pattern) {
        const bool is_b = plan->schedule == PTL_CPU_SPARSE_B;
        const double blocks = (double)pattern->count / (double)ptl_max(pattern->heads, 1);
        const double stored = blocks * pattern->block * pattern->block;
        multiplies = stored * (is_b ? m : k);
        moves = stored + m * k + (is_b ? m : k) * n;
    }
    const double workers =
        (double)gemm->batch_count * (multiplies + MOVE_COST * moves) / WORKER_COST;
    return workers >= threads ? threads : (int)ptl_max(1, (int64_t)workers);
}

/* More rounds of smaller tiles even out sparse ones, which differ in cost, and cores that are
 * slower or busy. They also pack more often, which only large tiles don't feel. */
static int64_t fewest_rounds(const ptl_cpu_gemm_plan *plan, int64_t workers)
{
    const int64_t half_area = (int64_t)plan->tile_rows * plan->tile_cols / 2;
    if (plan->pattern)
        return 2;
    if (half_area >= MIN_TILE_AREA)
        return 4;
    return workers >= MANY_WORKERS && half_area >= MIN_TILE_AREA / 4 ? 2 : 1;
}

/* Whether the last round of tasks leaves few workers idle. */
static bool is_balanced(const ptl_cpu_gemm_plan *plan, int64_t workers)
{
    if (workers == 1)
        return true;
    if (plan->tasks < fewest_rounds(plan, workers) * workers)
        return false;
    const int64_t idle = round_up(plan->tasks, workers) - plan->tasks;
    return idle <= plan->tasks / 16;
}

static void choose_tiles(ptl_cpu_gemm_plan *plan, const ptl_cpu_resources *resources)
{
    const int64_t workers = useful_workers(plan, resources->threads);
    const int64_t room = resources->workspace_bytes / (int64_t)sizeof(float) - plan->partial_floats;
    set_largest_tile(plan, &resources->caches);
    while (plan->share.end * workers > room && shrink_tile(plan, MIN_TILE_SIDE))
        continue;
    const int64_t fitting = ptl_min(workers, room / plan->share.end);
    while (!is_balanced(plan, fitting) && shrink_tile(plan, plan->unit.tile.m))
        continue;
    plan->workers = (int)ptl_min(fitting, plan->tasks);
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
    if (should_transpose(&plan->gemm, &plan->unit.tile))
        ptl_gemm_transpose(&plan->gemm);

    choose_schedule(plan);
    choose_slices(plan, resources);
    choose_inner_blocks(plan);
    choose_tiles(plan, resources);
    note_small_gemm(plan);
}
