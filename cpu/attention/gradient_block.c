#include "cpu/attention/gradient_block.h"

#include "cpu/attention/visibility.h"

#include <math.h>

static int round_up(int count, int group)
{
    return (count + group - 1) & -group;
}

static int width_of(const ptl_attention *problem, int side)
{
    return side == PTL_CPU_LOGITS ? problem->width : problem->cols;
}

/* The words that hold `count` elements, or factors, in the method's form. */
static int words_of(const ptl_cpu_gradient_method *method, int count)
{
    return count * ptl_dtype_size(method->forward->query_dtype) / (int)sizeof(float);
}

static int padded_words(const ptl_cpu_gradient_method *method, int width)
{
    return ptl_cpu_padded_width(words_of(method, round_up(width, PTL_CPU_MAX_LANES)));
}

static int64_t reserve(ptl_cpu_gradient_share *share, int64_t floats)
{
    const int64_t offset = share->floats;
    share->floats += round_up((int)floats, PTL_CPU_LINE_FLOATS);
    return offset;
}

ptl_cpu_gradient_share ptl_cpu_lay_out_gradient_share(const ptl_cpu_gradient_method *method,
                                                      int block_rows)
{
    const ptl_attention *problem = &method->problem->forward;
    const int64_t rows = round_up(block_rows, PTL_CPU_MAX_LANES);
    const int64_t scores = (int64_t)PTL_CPU_TILE_KEYS * PTL_CPU_MAX_LANES;
    const int64_t group_words = words_of(method, (int)ptl_min(rows, PTL_CPU_GROUP_ROWS));
    ptl_cpu_gradient_share share = {0};
    for (int i = 0; i < PTL_CPU_SIDES; i++) {
        const int64_t words = padded_words(method, width_of(problem, i));
        share.sides[i].panels = reserve(&share, rows * words);
        share.sides[i].rows = reserve(&share, rows * words);
        share.sides[i].keys = reserve(&share, method->span * words);
        share.sides[i].factors = reserve(&share, PTL_CPU_TILE_KEYS * group_words);
        share.sides[i].staged = reserve(&share, method->span * words);
    }
    share.row_sums = reserve(&share, rows * round_up(problem->width, PTL_CPU_MAX_LANES));
    share.lses = reserve(&share, rows);
    share.deltas = reserve(&share, rows);
    if (method->form == &method->unit->gradients.matrix) {
        share.transposed_keys =
            reserve(&share, (int64_t)PTL_CPU_TILE_KEYS * padded_words(method, problem->width));
        share.scratch = reserve(&share, PTL_CPU_GRADIENT_SCRATCH_FLOATS);
    }
    share.bias_rows = reserve(&share, scores);
    share.bias = reserve(&share, scores);
    const int widest = (int)ptl_max(problem->width, problem->cols);
    share.loose_rows = reserve(&share, PTL_CPU_MAX_LANES * ptl_cpu_key_sum_floats(widest));
    return share;
}

typedef struct task {
    const ptl_cpu_gradient_worker *worker;
    const ptl_cpu_gradient_method *method;
    const ptl_cpu_row_block *block;
    bool has_row_sums;
    int lanes;
    ptl_cpu_gradient_step step;
    ptl_cpu_attention_step part; /* what a panel sees of the tile */
    ptl_cpu_visibility visibility;
} task;

#define PART(worker, name) ((worker)->workspace + (worker)->share->name)

static float *row_sums_from(const ptl_cpu_gradient_worker *worker, int64_t row)
{
    const int width = worker->method->problem->forward.width;
    return PART(worker, row_sums) + row * round_up(width, PTL_CPU_MAX_LANES);
}

/* ---- The block's rows ---- */

/* Rounding to bf16 could lose a NaN with other bits. */
static float with_plain_nan(float value)
{
    return isnan(value) ? NAN : value;
}

static float value_of_row(const task *t, const ptl_matrix *matrix, ptl_cpu_row row)
{
    return ptl_cpu_load(ptl_cpu_view_of_row(t->block, matrix, row).data, PORTILE_F32);
}

static float delta_of(const task *t, ptl_cpu_row row)
{
    const ptl_attention_backward *problem = t->method->problem;
    const ptl_cpu_unit *unit = t->method->unit;
    const int cols = problem->forward.cols;
    float *a = PART(t->worker, loose_rows);
    float *b = a + ptl_cpu_padded_width(cols);
    if (cols > 0) {
        const ptl_cpu_view out = ptl_cpu_view_of_row(t->block, &problem->forward.out, row);
        const ptl_cpu_view d_out = ptl_cpu_view_of_row(t->block, &problem->d_out, row);
        unit->pack(&out, 1, cols, a, 0);
        unit->pack(&d_out, 1, cols, b, 0);
    }
    const float d_lse = problem->d_lse.memory ? value_of_row(t, &problem->d_lse, row) : 0;
    return unit->gradients.dot(a, b, cols) - d_lse;
}

static void read_lses_and_deltas(const task *t)
{
    const ptl_attention *problem = t->block->problem;
    float *lses = PART(t->worker, lses);
    float *deltas = PART(t->worker, deltas);
    memset(PART(t->worker, loose_rows), 0, 2 * sizeof(float) * ptl_cpu_padded_width(problem->cols));
    ptl_cpu_row row = ptl_cpu_row_of(t->block, 0);
    for (int r = 0; r < round_up(t->block->rows, t->lanes); r++, ptl_cpu_next_row(t->block, &row)) {
        const bool exists = r < t->block->rows;
        lses[r] = exists ? with_plain_nan(value_of_row(t, &problem->lse, row)) : -INFINITY;
        deltas[r] = exists ? with_plain_nan(delta_of(t, row)) : 0;
    }
}

/* A row that sees no key becomes zeros, as padding may hold anything. */
static void pack_panel(const task *t, int side, int first_row)
{
    const ptl_cpu_gradient_method *method = t->method;
    const ptl_cpu_unit *unit = method->unit;
    const ptl_matrix *matrix =
        side == PTL_CPU_LOGITS ? &method->problem->forward.q : &method->problem->d_out;
    const int width = t->step.sides[side].width;
    const int stride = t->step.sides[side].row_words;
    const int64_t at = (int64_t)first_row * stride;
    float *packed = PART(t->worker, sides[side].rows) + at;
    float *rows = method->form->encode_rows ? PART(t->worker, loose_rows) : packed;
    memset(rows, 0, sizeof *rows * t->lanes * stride);
    ptl_cpu_row row = ptl_cpu_row_of(t->block, first_row);
    for (int64_t r = 0; r < t->lanes; r++, ptl_cpu_next_row(t->block, &row)) {
        if (PART(t->worker, lses)[first_row + r] == -INFINITY)
            continue;
        const ptl_cpu_view from = ptl_cpu_view_of_row(t->block, matrix, row);
        const ptl_cpu_view to = {(char *)(rows + r * stride), from.dtype, 0, 1};
        if (method->forward->query_dtype == PORTILE_F32)
            unit->pack(&from, 1, width, rows + r * stride, 0);
        else
            unit->move(&from, &to, 1, width);
    }
    const ptl_cpu_view transposed = {(char *)rows, PORTILE_F32, 1, stride};
    const ptl_cpu_view to =
        ptl_cpu_view_of_floats(PART(t->worker, sides[side].panels) + at, t->lanes);
    unit->move(&transposed, &to, words_of(method, round_up(width, PTL_CPU_MAX_LANES)), t->lanes);
    if (method->form->encode_rows && t->step.sides[side].key_sums)
        method->form->encode_rows(rows, stride, width, packed);
}

void ptl_cpu_clear_row_sums(const ptl_cpu_gradient_worker *worker, const ptl_cpu_row_block *block)
{
    const int rows = round_up(block->rows, worker->method->unit->attention.lanes);
    float *sums = row_sums_from(worker, 0);
    memset(sums, 0, sizeof *sums * (size_t)(row_sums_from(worker, rows) - sums));
}

void ptl_cpu_write_row_sums(const ptl_cpu_gradient_worker *worker, const ptl_cpu_row_block *block,
                            float alpha)
{
    const ptl_cpu_unit *unit = worker->method->unit;
    const int lanes = unit->attention.lanes;
    const int width = block->problem->width;
    const int64_t stride = ptl_cpu_padded_width(width);
    float *loose = PART(worker, loose_rows);
    ptl_cpu_row row = ptl_cpu_row_of(block, 0);
    for (int first = 0; first < block->rows; first += lanes) {
        const int rows = (int)ptl_min(block->rows - first, lanes);
        const ptl_cpu_view sums = {(char *)row_sums_from(worker, first), PORTILE_F32, 1, lanes};
        unit->pack(&sums, rows, width, loose, stride);
        for (int r = 0; r < rows; r++, ptl_cpu_next_row(block, &row)) {
            const ptl_cpu_view to = ptl_cpu_view_of_row(block, &worker->method->problem->d_q, row);
            unit->epilogue(loose + r * stride, 0, 1, width, (ptl_cpu_scale){alpha, 0}, &to);
        }
    }
}

/* ---- A tile ---- */

static bool is_plain(const task *t)
{
    const ptl_cpu_logit_rule *rule = &t->visibility.rule;
    int idle_lanes = 0;
    for (int lane = 0; lane < t->lanes; lane++)
        idle_lanes += t->step.lses[lane] == -INFINITY;
    return idle_lanes == 0 && !rule->is_limited && !rule->bias && rule->softcap == 0;
}

typedef struct key_range {
    int first, end;
} key_range;

static void prepare_tile(task *t, ptl_cpu_key_tile *tile)
{
    ptl_cpu_stage_keys(t->block->problem, t->method->unit, tile,
                       (char *)PART(t->worker, sides[PTL_CPU_LOGITS].staged),
                       (char *)PART(t->worker, sides[PTL_CPU_VALUES].staged));
    t->step.tile = tile;
    t->method->form->pack(&t->step);
}

/* Returns the keys that the panel from `row` met. */
static key_range run_panel(task *t, ptl_cpu_key_tile *tile, int row, int panel)
{
    ptl_cpu_gradient_step *step = &t->step;
    step->rows = t->part.rows = (int)ptl_min(t->block->rows - row, t->lanes);
    if (!ptl_cpu_find_visible(&t->visibility, row, &t->part))
        return (key_range){0, 0};
    step->first = t->part.first;
    step->count = t->part.count;
    step->panel = panel;
    step->lses = PART(t->worker, lses) + row;
    step->deltas = PART(t->worker, deltas) + row;
    step->row_sums = t->has_row_sums ? row_sums_from(t->worker, row) : NULL;
    for (int i = 0; i < PTL_CPU_SIDES; i++)
        step->sides[i].panel =
            PART(t->worker, sides[i].panels) + (int64_t)row * step->sides[i].row_words;
    if (!step->tile)
        prepare_tile(t, tile);
    ptl_cpu_prefetch_keys(&t->part, row / t->lanes, t->block->rows);
    t->method->form->run_panel(step, &t->visibility.rule, is_plain(t),
                               t->method->unit->gradients.differentiate);
    return (key_range){step->first, step->first + step->count};
}

/* Zeroes a panel's factors for the keys that only the rest of its group met. */
static void fill_factors(const task *t, float *factors, int panel, key_range own, key_range all)
{
    const int64_t words = words_of(t->method, t->lanes);
    factors += words * panel * PTL_CPU_TILE_KEYS;
    if (own.end == 0)
        own = (key_range){all.end, all.end};
    if (own.first > all.first)
        memset(factors + all.first * words, 0, sizeof(float) * words * (own.first - all.first));
    if (own.end < all.end)
        memset(factors + own.end * words, 0, sizeof(float) * words * (all.end - own.end));
}

static void run_group(task *t, ptl_cpu_key_tile *tile, int first_row)
{
    enum { FEWEST_LANES = 8 };
    key_range met[PTL_CPU_GROUP_ROWS / FEWEST_LANES];
    key_range all = {PTL_CPU_TILE_KEYS, 0};
    const int end_row = (int)ptl_min(first_row + PTL_CPU_GROUP_ROWS, t->block->rows);
    int panels = 0; /* from the first that meets a key, which becomes the start of the group */
    int used_panels = 0;
    for (int row = first_row; row < end_row; row += t->lanes) {
        const key_range own = met[panels] = run_panel(t, tile, row, panels);
        if (own.end > 0) {
            all = (key_range){(int)ptl_min(all.first, own.first), (int)ptl_max(all.end, own.end)};
            used_panels = ++panels;
        } else if (panels > 0) {
            panels++;
        } else {
            first_row += t->lanes;
        }
    }
    ptl_cpu_gradient_step *step = &t->step;
    step->first = all.first;
    step->count = all.end - all.first;
    step->rows = (int)ptl_min(end_row - first_row, (int64_t)used_panels * t->lanes);
    for (int i = 0; used_panels > 0 && i < PTL_CPU_SIDES; i++) {
        ptl_cpu_gradient_side *side = &step->sides[i];
        if (!side->key_sums)
            continue;
        for (int panel = 0; panel < used_panels; panel++)
            fill_factors(t, side->factors, panel, met[panel], all);
        side->rows = PART(t->worker, sides[i].rows) + (int64_t)first_row * side->row_words;
        t->method->form->add_to_keys(step, side);
    }
}

static void start_task(task *t, const ptl_cpu_key_walk *walk, const ptl_cpu_gradient_goal *goal)
{
    const ptl_attention *problem = t->block->problem;
    const ptl_cpu_gradient_worker *worker = t->worker;
    t->lanes = t->method->unit->attention.lanes;
    t->has_row_sums = goal->has_row_sums;
    t->step = (ptl_cpu_gradient_step){.dtype = problem->q.dtype,
                                      .first_position = goal->first_key,
                                      .transposed_keys = PART(worker, transposed_keys),
                                      .scratch = PART(worker, scratch)};
    t->part = (ptl_cpu_attention_step){.dtype = problem->q.dtype,
                                       .width = problem->width,
                                       .cols = problem->cols,
                                       .pitch = t->lanes};
    t->visibility = (ptl_cpu_visibility){
        .unit = t->method->unit,
        .walk = walk,
        .key_group = t->method->forward->key_group,
        .bias_rows = PART(worker, bias_rows),
        .bias = PART(worker, bias),
        .rule = {.scale = problem->scale, .softcap = problem->softcap},
    };
    read_lses_and_deltas(t);
    for (int i = 0; i < PTL_CPU_SIDES; i++) {
        const int width = width_of(problem, i);
        t->step.sides[i] = (ptl_cpu_gradient_side){.width = width,
                                                   .row_words = padded_words(t->method, width),
                                                   .keys = PART(worker, sides[i].keys),
                                                   .factors = PART(worker, sides[i].factors),
                                                   .key_sums = goal->key_sums[i],
                                                   .key_sum_floats = ptl_cpu_key_sum_floats(width)};
        for (int row = 0; width > 0 && row < t->block->rows; row += t->lanes)
            pack_panel(t, i, row);
    }
}

void ptl_cpu_add_gradients(const ptl_cpu_gradient_worker *worker, const ptl_cpu_row_block *block,
                           const ptl_cpu_gradient_goal *goal)
{
    const ptl_cpu_gradient_method *method = worker->method;
    ptl_cpu_key_walk walk = ptl_cpu_start_key_walk_within(block, goal->first_key, goal->end_key);
    ptl_cpu_key_tile tiles[2];
    ptl_cpu_gather_span(&walk, method->span, &tiles[0]);
    if (tiles[0].count == 0)
        return;

    task t = {.worker = worker, .method = method, .block = block};
    start_task(&t, &walk, goal);
    if (method->forward->begin)
        method->forward->begin();
    for (int now = 0; tiles[now].count > 0; now = 1 - now) {
        ptl_cpu_gather_span(&walk, method->span, &tiles[1 - now]);
        t.part.tile = &tiles[now];
        t.part.next = &tiles[1 - now];
        t.step.tile = NULL; /* until a panel needs it packed */
        for (int row = 0; row < block->rows; row += PTL_CPU_GROUP_ROWS)
            run_group(&t, &tiles[now], row);
    }
    if (method->forward->end)
        method->forward->end();
}
