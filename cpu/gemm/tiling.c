#include "cpu/gemm/tiling.h"

#include "cpu/gemm/sparse_a.h"

#include <math.h>

enum {
    MIN_TILE_AREA = 512 * 512,
    MAX_TILE_AREA = 1024 * 1024,
    LARGEST_BLOCK = 128,
    MIN_TILE_SIDE = 128, /* when work space is short, fewer threads beat smaller tiles */
    MAX_HELD_COLS = 256,
    HELD_TILE_ROWS = 64,
    MAX_STREAMED_B_COLS = 1024,
    MANY_WORKERS = 4,
    /* A row of tiles of a sparse c makes at most this many tasks, however wide and empty it is. */
    MAX_SPANS = 16,
    MAX_STAGED_FACTORS = 256,

    /* Costs, counted in multiply-adds. */
    MOVE_COST = 8,    /* to pack or store an element */
    STREAM_COST = 16, /* to read an element that is used once, and so is seldom in a near cache */
    WORKER_COST = 1 << 19,
};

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
        ptl_min(caches->level_2_bytes / 2, PTL_CPU_MAX_PACKED_B_BYTES) / panel_bytes * tile.nr;
    tile.n =
        (int)ptl_min(ptl_max(cols - cols % LARGEST_BLOCK, LARGEST_BLOCK), PTL_CPU_MAX_CHUNK_COLS);
    return tile;
}

static void choose_inner_blocks(ptl_cpu_gemm_plan *plan)
{
    const ptl_gemm *gemm = &plan->gemm;
    const ptl_cpu_tile *tile = &plan->unit.tile;
    plan->a_stride = padded_stride(ptl_cpu_words(&plan->unit.encoding, plan->step_depth));
    /* The extra cache line keeps dense panels in different cache sets. */
    const int panel_depth = plan->schedule == PTL_CPU_SPARSE_A ? (int)gemm->k : plan->step_depth;
    plan->panel_stride = ptl_cpu_panel_floats(&plan->unit, panel_depth) + PTL_CPU_LINE_FLOATS;
    plan->panel_cols = tile->nr;
    if (plan->pattern && plan->schedule != PTL_CPU_SPARSE_A)
        plan->panel_cols = (int)ptl_min(tile->nr, plan->pattern->block);
    plan->stages_factors = gemm->a.kind == PTL_PAIRS && gemm->a.pair_width <= MAX_STAGED_FACTORS;

    /* A band of one strip is packed and stored within the L1 cache; transposing needs more rows. */
    const bool a_by_row = gemm->a.col_stride == 1 || plan->stages_factors;
    if (plan->pattern && plan->schedule != PTL_CPU_SPARSE_B)
        plan->band_rows = plan->pattern->block;
    else if (plan->schedule == PTL_CPU_STREAMED_A)
        plan->band_rows = PTL_CPU_STREAMED_ROWS;
    else if (gemm->m <= tile->m || plan->schedule == PTL_CPU_STREAMED_B)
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
        const bool is_one_chunk =
            plan->schedule == PTL_CPU_SPARSE_A || plan->schedule == PTL_CPU_STREAMED_A;
        plan->chunk_cols = (int)(is_one_chunk ? cols : ptl_min(cols, tile->n));
        b_floats = ptl_ceil_div(plan->chunk_cols, plan->panel_cols) * plan->panel_stride;
    }
    plan->keeps_a = plan->chunk_cols < cols || plan->schedule == PTL_CPU_SPARSE_B ||
                    plan->schedule == PTL_CPU_STREAMED_B;
    plan->acc_stride = padded_stride(plan->keeps_acc ? cols : plan->chunk_cols);

    const int64_t band_rows = ptl_min(plan->band_rows, rows);
    const int64_t held_rows =
        plan->schedule == PTL_CPU_STREAMED_B ? ptl_cpu_round_up(rows, PTL_CPU_STREAMED_ROWS) : rows;
    const int64_t acc_floats = (plan->keeps_acc ? held_rows : band_rows) * plan->acc_stride;
    int64_t factor_rows = 0;
    if (gemm->a.kind == PTL_PAIRS)
        factor_rows = plan->stages_factors ? gemm->a.pair_width : 1;
    /* A band of a or a panel of b, whose elements take no more room than packed a's. */
    const int64_t staged_lines = ptl_cpu_is_encoded(&plan->unit) ? ptl_max(band_rows, tile->nr) : 0;

    ptl_cpu_share *share = &plan->share;
    share->packed_a = ptl_cpu_round_up(b_floats, PTL_CPU_LINE_FLOATS);
    share->factors = share->packed_a + (plan->keeps_a ? held_rows : band_rows) * plan->a_stride;
    share->held_b = share->factors + factor_rows * plan->a_stride;
    const int64_t held_bytes = plan->schedule == PTL_CPU_SPARSE_A ? sizeof(ptl_cpu_held_b) : 0;
    share->staging =
        share->held_b + ptl_ceil_div(held_bytes, PTL_CPU_LINE_BYTES) * PTL_CPU_LINE_FLOATS;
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
    return ptl_cpu_round_up(ptl_ceil_div(length, parts), multiple);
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
    const int64_t widest =
        plan->schedule == PTL_CPU_STREAMED_B ? MAX_STREAMED_B_COLS : PTL_CPU_MAX_TILE_COLS;
    const int64_t max_cols = ptl_min(widest, area / ptl_min(m, best_rows));
    set_tile(plan, part_size(m, ptl_ceil_div(m, max_rows), row_multiple(plan)),
             part_size(n, ptl_ceil_div(n, max_cols), col_multiple(plan)));
}

/* Packed b serves a whole column of tiles, so they can be low, which evens out the threads. */
static void set_tile_of_sparse_a(ptl_cpu_gemm_plan *plan)
{
    const ptl_gemm *gemm = &plan->gemm;
    const ptl_cpu_tile *tile = &plan->unit.tile;
    const int64_t fitting = ptl_cpu_round_up((int64_t)tile->n * tile->k / gemm->k, tile->nr);
    const int64_t most = ptl_min(ptl_max(fitting, PTL_CPU_MIN_HELD_COLS), MAX_HELD_COLS);
    set_tile(plan, ptl_max(HELD_TILE_ROWS, plan->band_rows),
             part_size(gemm->n, ptl_ceil_div(gemm->n, most), tile->nr));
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
    /* Whatever made a, or reads c next, most likely gives each thread whole rows too. */
    const bool is_first_cut =
        plan->schedule == PTL_CPU_DENSE && plan->tasks == 1 && plan->gemm.c.col_stride == 1;
    if (rows_can && (rows * (is_first_cut ? 2 : tile_aspect(plan)) >= cols || !cols_can))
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
        const double blocks = (double)pattern->count / (double)ptl_max(pattern->heads, 1);
        const double stored = blocks * pattern->block * pattern->block;
        if (plan->schedule == PTL_CPU_SPARSE_A) {
            multiplies = stored * n;
            moves += stored - m * k;
        } else if (plan->schedule == PTL_CPU_SPARSE_B) {
            multiplies = stored * m;
            moves += stored - k * n;
        } else {
            multiplies = stored * k;
            moves += stored - m * n;
        }
    }
    const int move_cost = plan->schedule == PTL_CPU_ONE_ROW ? STREAM_COST : MOVE_COST;
    const double workers =
        (double)gemm->batch_count * (multiplies + move_cost * moves) / WORKER_COST;
    return workers >= threads ? threads : (int)ptl_max(1, (int64_t)workers);
}

/* More rounds of smaller tiles even out sparse ones, which differ in cost, and cores that are
 * slower or busy. They also pack more often, which only large tiles don't feel. */
static int64_t fewest_rounds(const ptl_cpu_gemm_plan *plan, int64_t workers)
{
    const int64_t half_area = (int64_t)plan->tile_rows * plan->tile_cols / 2;
    if (plan->schedule == PTL_CPU_STREAMED_A)
        return plan->tile_rows > 2 * ptl_max(plan->tile_cols, plan->unit.tile.nr) ? 4 : 1;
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
    const int64_t idle = ptl_cpu_round_up(plan->tasks, workers) - plan->tasks;
    return idle <= plan->tasks / 16;
}

void ptl_cpu_choose_tiles(ptl_cpu_gemm_plan *plan, const ptl_cpu_resources *resources)
{
    choose_inner_blocks(plan);
    const int64_t workers = useful_workers(plan, resources->threads);
    const int64_t room = resources->workspace_bytes / (int64_t)sizeof(float) - plan->partial_floats;
    if (plan->schedule == PTL_CPU_SPARSE_A) {
        set_tile_of_sparse_a(plan);
        plan->workers = (int)ptl_min(ptl_min(workers, room / plan->share.end), plan->tasks);
        return;
    }
    set_largest_tile(plan, &resources->caches);
    while (plan->share.end * workers > room && shrink_tile(plan, MIN_TILE_SIDE))
        continue;
    const int64_t fitting = ptl_min(workers, room / plan->share.end);
    while (!is_balanced(plan, fitting) && shrink_tile(plan, plan->unit.tile.m))
        continue;
    plan->workers = (int)ptl_min(fitting, plan->tasks);
}
