#include "cpu/attention/block.h"

#include "cpu/attention/state.h"
#include "cpu/attention/visibility.h"

#include <math.h>

enum {
    /* Rounding errors grow with a sum, so after this many tiles it is set aside and restarted. */
    TILES_PER_CARRY = 64,
    /* Every form's rows fit if widths are rounded up to this. */
    WIDTH_GROUP = 32,
};

static int64_t round_up(int64_t count, int group)
{
    return ptl_ceil_div(count, group) * group;
}

static int64_t reserve(ptl_cpu_attention_share *share, int64_t floats)
{
    const int64_t offset = share->floats;
    share->floats += round_up(floats, PTL_CPU_LINE_FLOATS);
    return offset;
}

ptl_cpu_attention_share ptl_cpu_lay_out_share(const ptl_attention *problem, int block_rows)
{
    const int64_t rows = round_up(block_rows, PTL_CPU_MAX_LANES);
    const int64_t width = ptl_cpu_padded_width((int)round_up(problem->width, WIDTH_GROUP));
    const int64_t cols = ptl_cpu_padded_width((int)round_up(problem->cols, WIDTH_GROUP));
    const int64_t scores = (int64_t)PTL_CPU_TILE_KEYS * PTL_CPU_MAX_LANES;
    ptl_cpu_attention_share share = {0};
    share.queries = reserve(&share, rows * width);
    share.acc = reserve(&share, rows * cols);
    share.bases = reserve(&share, rows);
    share.sums = reserve(&share, rows);
    share.keys = reserve(&share, PTL_CPU_TILE_KEYS * width);
    share.values = reserve(&share, PTL_CPU_TILE_KEYS * cols);
    share.scores = reserve(&share, scores);
    share.weights = reserve(&share, scores);
    share.bias_rows = reserve(&share, scores);
    share.bias = reserve(&share, scores);
    share.loose_rows = reserve(&share, PTL_CPU_MAX_LANES * ptl_max(width, cols));
    share.totals = reserve(&share, rows * ptl_cpu_state_floats(problem->cols));
    share.staged_k = reserve(&share, (int64_t)PTL_CPU_TILE_KEYS * problem->width);
    share.staged_v = reserve(&share, (int64_t)PTL_CPU_TILE_KEYS * problem->cols);
    share.kinds = reserve(&share, PTL_CPU_TILE_KEYS / (int64_t)sizeof(float) * problem->cols);
    return share;
}

const ptl_cpu_attention_form *ptl_cpu_attention_form_for(const ptl_attention *problem,
                                                         const ptl_cpu_unit *unit, int64_t rows,
                                                         bool is_forced)
{
    enum { MOST_FLAT_ROWS_BESIDE_MATRIX = 8 };
    const ptl_cpu_attention_kernels *kernels = &unit->attention;
    /* A matrix unit flushes subnormal products, which a huge scale would bring to light. */
    if (kernels->matrix.unit && problem->q.dtype == PORTILE_BF16 &&
        fabsf(problem->scale) < 0x1p64F && (is_forced || rows > MOST_FLAT_ROWS_BESIDE_MATRIX))
        return &kernels->matrix;
    return rows <= kernels->lanes * 3 / 4 ? &kernels->flat : &kernels->tall;
}

typedef struct task {
    const ptl_cpu_attention_worker *worker;
    const ptl_cpu_attention_form *form;
    const ptl_cpu_row_block *block;
    bool is_flat;
    int lanes;
    int query_words;                  /* in a packed row */
    int64_t query_floats, acc_floats; /* in a panel */
    ptl_cpu_attention_step step;
    ptl_cpu_visibility visibility;
    ptl_cpu_nonfinite nonfinite;
} task;

#define PART(t, name) ((t)->worker->workspace + (t)->worker->share->name)

/* Points the step to the panel that starts at `row`. */
static void choose_panel(task *t, int row)
{
    t->step.rows = (int)ptl_min(t->block->rows - row, t->lanes);
    t->step.queries = PART(t, queries) + row / t->lanes * t->query_floats;
    t->step.acc = PART(t, acc) + row / t->lanes * t->acc_floats;
}

static ptl_cpu_view view_of_acc(const task *t)
{
    if (t->is_flat)
        return ptl_cpu_view_of_floats(t->step.acc, ptl_cpu_padded_width(t->step.cols));
    return (ptl_cpu_view){(char *)t->step.acc, PORTILE_F32, 1, t->lanes};
}

static void pack_queries(task *t, int first_row)
{
    const ptl_cpu_unit *unit = t->worker->unit;
    const ptl_attention *problem = t->block->problem;
    const int64_t stride = ptl_cpu_padded_width(t->query_words);
    float *packed = (float *)t->step.queries;
    float *rows = t->is_flat ? packed : PART(t, loose_rows);
    memset(rows, 0, (size_t)(t->step.pitch * stride) * sizeof *rows);
    ptl_cpu_row row = ptl_cpu_row_of(t->block, first_row);
    for (int r = 0; r < t->step.rows; r++, ptl_cpu_next_row(t->block, &row)) {
        const ptl_cpu_view from = ptl_cpu_view_of_row(t->block, &problem->q, row);
        const ptl_cpu_view to = {(char *)(rows + r * stride), from.dtype, 0, 1};
        if (t->form->query_dtype == PORTILE_F32)
            unit->pack(&from, 1, problem->width, rows + r * stride, 0);
        else
            unit->move(&from, &to, 1, problem->width);
    }
    if (t->is_flat)
        return;
    const ptl_cpu_view transposed = {(char *)rows, PORTILE_F32, 1, stride};
    const ptl_cpu_view to = ptl_cpu_view_of_floats(packed, t->lanes);
    unit->move(&transposed, &to, t->query_words, t->lanes);
}

static void clear_sums(const task *t)
{
    const int64_t panels = ptl_ceil_div(t->block->rows, t->lanes);
    memset(PART(t, acc), 0, (size_t)(panels * t->acc_floats) * sizeof(float));
    for (int64_t lane = 0; lane < panels * t->lanes; lane++) {
        PART(t, bases)[lane] = PTL_CPU_LEAST_BASE;
        PART(t, sums)[lane] = 0;
    }
}

static void run_step(task *t, int row)
{
    const ptl_cpu_attention_kernels *kernels = &t->worker->unit->attention;
    float *bases = PART(t, bases) + row;
    float *sums = PART(t, sums) + row;
    t->form->score(&t->step);
    kernels->make_logits(&t->step, &t->visibility.rule, bases, sums);
    t->form->weigh(&t->step, bases, sums);
    t->form->add_values(&t->step);
    if (t->nonfinite.is_found)
        kernels->add_nonfinite(&t->step, &t->visibility.rule, &t->nonfinite, t->is_flat);
}

static void prepare_tile(task *t, ptl_cpu_key_tile *tile)
{
    const ptl_cpu_unit *unit = t->worker->unit;
    ptl_cpu_stage_keys(t->block->problem, unit, tile, (char *)PART(t, staged_k),
                       t->nonfinite.staged_v);
    t->nonfinite.is_found = false;
    if (ptl_cpu_may_hide(t->visibility.walk, tile))
        unit->attention.take_nonfinite(t->step.dtype, tile, t->step.cols, &t->nonfinite);
    if (t->form->pack)
        t->form->pack(&t->step);
}

static bool is_plain(const task *t)
{
    const ptl_cpu_logit_rule *rule = &t->visibility.rule;
    return t->step.count == PTL_CPU_TILE_KEYS && !rule->is_limited && !rule->bias &&
           rule->softcap == 0;
}

static void run_plain_panels(task *t, uint32_t panels)
{
    choose_panel(t, 0);
    t->step.rows = t->block->rows;
    const uint32_t left = t->form->run_plain_panels(&t->step, panels, t->visibility.rule.scale,
                                                    PART(t, bases), PART(t, sums));
    for (uint32_t rest = t->nonfinite.is_found ? panels : left; rest != 0; rest &= rest - 1) {
        const int panel = __builtin_ctz(rest);
        choose_panel(t, panel * t->lanes);
        ptl_cpu_find_visible(&t->visibility, panel * t->lanes, &t->step);
        if (left >> panel & 1)
            run_step(t, panel * t->lanes);
        else
            t->worker->unit->attention.add_nonfinite(&t->step, &t->visibility.rule, &t->nonfinite,
                                                     false);
    }
}

static void run_tile(task *t, ptl_cpu_key_tile *tile, const ptl_cpu_key_tile *next)
{
    t->step.tile = tile;
    t->step.next = next;
    bool is_prepared = false;
    uint32_t plain_panels = 0;
    for (int row = 0; row < t->block->rows; row += t->lanes) {
        choose_panel(t, row);
        if (!ptl_cpu_find_visible(&t->visibility, row, &t->step))
            continue;
        if (!is_prepared)
            prepare_tile(t, tile);
        is_prepared = true;
        if (t->form->run_plain_panels && is_plain(t)) {
            plain_panels |= 1U << row / t->lanes;
            continue;
        }
        if (!t->is_flat)
            ptl_cpu_prefetch_keys(&t->step, row / t->lanes, t->block->rows);
        run_step(t, row);
    }
    if (plain_panels != 0)
        run_plain_panels(t, plain_panels);
}

/* Turns each panel's sums into states, and adds those to `totals`, or else writes their results. */
static void drain(task *t, float *totals)
{
    const int cols = t->step.cols;
    const int64_t stride = ptl_cpu_state_floats(cols);
    float *states = PART(t, loose_rows);
    for (int row = 0; row < t->block->rows; row += t->lanes) {
        choose_panel(t, row);
        const ptl_cpu_view acc = view_of_acc(t);
        t->worker->unit->pack(&acc, t->step.rows, cols, states, stride);
        for (int r = 0; r < t->step.rows; r++) {
            float sum = 0;
            for (int lane = r; lane < t->lanes; lane += t->step.pitch)
                sum += PART(t, sums)[row + lane];
            states[r * stride + cols] = PART(t, bases)[row + r];
            states[r * stride + cols + 1] = sum;
        }
        if (totals)
            ptl_cpu_add_states(states, t->step.rows, cols, totals + row * stride);
        else
            ptl_cpu_write_results(t->block, t->worker->unit, row, t->step.rows, states);
    }
}

static void start_task(task *t, const ptl_cpu_key_walk *walk)
{
    const ptl_attention *problem = t->block->problem;
    const ptl_cpu_unit *unit = t->worker->unit;
    t->is_flat = t->form == &unit->attention.flat;
    t->lanes = unit->attention.lanes;
    int pitch = t->lanes;
    while (t->is_flat && pitch / 2 >= t->block->rows)
        pitch /= 2;
    t->query_words = t->form->query_dtype == PORTILE_F32
                         ? problem->width
                         : (int)round_up(problem->width, WIDTH_GROUP) / 2;
    t->query_floats = (int64_t)t->query_words * t->lanes;
    t->acc_floats = pitch * (t->is_flat ? ptl_cpu_padded_width(problem->cols)
                                        : round_up(problem->cols, WIDTH_GROUP));
    t->step = (ptl_cpu_attention_step){.dtype = problem->q.dtype,
                                       .width = problem->width,
                                       .cols = problem->cols,
                                       .keys = PART(t, keys),
                                       .values = PART(t, values),
                                       .pitch = pitch,
                                       .scores = PART(t, scores),
                                       .weights = PART(t, weights),
                                       .factors = PART(t, loose_rows)};
    t->visibility = (ptl_cpu_visibility){
        .unit = unit,
        .walk = walk,
        .key_group = t->form->key_group,
        .bias_rows = PART(t, bias_rows),
        .bias = PART(t, bias),
        .rule = {.scale = problem->scale, .softcap = problem->softcap},
    };
    t->nonfinite.staged_v = (char *)PART(t, staged_v);
    t->nonfinite.kinds = (uint8_t *)PART(t, kinds);
    for (int row = 0; problem->width > 0 && row < t->block->rows; row += t->lanes) {
        choose_panel(t, row);
        pack_queries(t, row);
    }
    clear_sums(t);
}

void ptl_cpu_attend(const ptl_cpu_attention_worker *worker, const ptl_cpu_attention_form *form,
                    ptl_cpu_key_walk *walk, float *states)
{
    const ptl_cpu_row_block *block = walk->block;
    ptl_cpu_key_tile tiles[2];
    ptl_cpu_gather_keys(walk, &tiles[0]);
    if (states)
        ptl_cpu_clear_states(block->rows, block->problem->cols, states);
    if (states && tiles[0].count == 0)
        return;

    task t = {.worker = worker, .form = form, .block = block};
    start_task(&t, walk);
    float *totals = states;
    if (form->begin)
        form->begin();
    for (int done = 0; tiles[done % 2].count > 0; done++) {
        if (done > 0 && done % TILES_PER_CARRY == 0) {
            if (!totals) {
                totals = PART(&t, totals);
                ptl_cpu_clear_states(block->rows, block->problem->cols, totals);
            }
            drain(&t, totals);
            clear_sums(&t);
        }
        ptl_cpu_gather_keys(walk, &tiles[(done + 1) % 2]);
        run_tile(&t, &tiles[done % 2], &tiles[(done + 1) % 2]);
    }
    if (form->end)
        form->end();
    drain(&t, totals);
    if (totals && !states)
        ptl_cpu_write_results(block, worker->unit, 0, block->rows, totals);
}
