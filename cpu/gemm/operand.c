#include "cpu/gemm/operand.h"

#include <math.h>

/* An encoder reads contiguous rows, so any other view is first copied to the staging area. */
static ptl_cpu_view stage(const ptl_cpu_task *task, const ptl_cpu_view *from, int rows, int cols)
{
    const ptl_cpu_view staged = {(char *)(task->share + task->plan->share.staging), from->dtype,
                                 cols, 1};
    task->plan->unit.move(from, &staged, rows, cols);
    return staged;
}

static void lift(const ptl_cpu_gemm_plan *plan, int exponent, float *lines, int64_t count,
                 int64_t stride, int64_t words)
{
    for (int64_t i = 0; exponent > 0 && i < count; i++)
        plan->unit.lift(lines + i * stride, words, exponent);
}

/* The stretches of `whole`, in pieces of `size` elements, that hold the blocks of `count` lines.
 * `whole` has at most PTL_CPU_MAX_PANELS pieces. Returns the number of stretches. */
static int find_parts(ptl_cpu_range whole, int size, int block, const ptl_cpu_blocks *lines,
                      int count, ptl_cpu_range parts[PTL_CPU_MAX_PARTS])
{
    const int64_t first_position = whole.first / block;
    const int shift = __builtin_ctz((unsigned)(size / block));
    bool is_used[PTL_CPU_MAX_PANELS + 1] = {0};
    for (const ptl_cpu_blocks *line = lines; line < lines + count; line++) {
        for (int i = 0; i < line->count; i++)
            is_used[(line->first[i].position - first_position) >> shift] = true;
    }
    int found = 0;
    for (int piece = 0; piece * size < whole.count; piece++) {
        const int first = piece;
        while (is_used[piece])
            piece++;
        if (piece > first)
            parts[found++] = ptl_cpu_range_within(whole.first + (int64_t)first * size,
                                                  ptl_cpu_range_end(whole), (piece - first) * size);
    }
    return found;
}

/* ---- b ---- */

/* Whether each column of `from` is already a run of packed words. */
static bool has_columns_of_words(const ptl_cpu_unit *unit, const ptl_cpu_view *from, int depth)
{
    return unit->encoding.terms_per_word == 2 && from->row_stride == 1 &&
           from->col_stride % 2 == 0 && 2 * ptl_cpu_words(&unit->encoding, depth) == depth;
}

static void pack_one_panel(const ptl_cpu_task *task, const ptl_cpu_view *from, int depth, int cols,
                           float *to)
{
    const ptl_cpu_unit *unit = &task->plan->unit;
    if (from->col_stride == 1) {
        unit->pack_panels(from, depth, cols, to, 0);
    } else if (!ptl_cpu_is_encoded(unit)) {
        unit->pack(from, depth, cols, to, unit->tile.nr);
    } else if (has_columns_of_words(unit, from, depth)) {
        const ptl_cpu_view words = {from->data, PORTILE_F32, 1, from->col_stride / 2};
        unit->pack(&words, depth / 2, cols, to, unit->tile.nr);
    } else {
        const ptl_cpu_view staged = stage(task, from, depth, cols);
        unit->pack_panels(&staged, depth, cols, to, 0);
    }
}

/* Packs `depth` rows of `from` into panels that start `panel_stride` floats apart. */
static void pack_panels(const ptl_cpu_task *task, const ptl_cpu_view *from, int depth, int cols,
                        float *to, int64_t panel_stride)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const int nr = plan->unit.tile.nr;
    /* The accumulators beyond a ragged panel are never stored, but stale subnormals there could be
     * slow. */
    if (cols & (ptl_min(plan->panel_cols, nr / 2) - 1))
        memset(to + cols / plan->panel_cols * panel_stride, 0,
               sizeof *to * ptl_cpu_panel_floats(&plan->unit, depth));
    if (from->col_stride == 1 && plan->panel_cols == nr) {
        plan->unit.pack_panels(from, depth, cols, to, panel_stride);
    } else {
        float *next = to;
        for (int col = 0; col < cols; col += plan->panel_cols, next += panel_stride) {
            const ptl_cpu_view panel = ptl_cpu_view_from(from, 0, col);
            pack_one_panel(task, &panel, depth, (int)ptl_min(plan->panel_cols, cols - col), next);
        }
    }
    if (plan->b_lift > 0)
        lift(plan, plan->b_lift, to, ptl_ceil_div(cols, plan->panel_cols), panel_stride,
             ptl_cpu_panel_floats(&plan->unit, depth));
}

/* Appends the panels that make `cols` columns of accumulators, starting with `first`. */
static void list_panels(const ptl_cpu_gemm_plan *plan, ptl_cpu_panel first, int cols,
                        int64_t panel_stride, ptl_cpu_chunk *chunk)
{
    for (int done = 0, i = 0; done < cols; done += plan->panel_cols, i++) {
        chunk->panels[chunk->panel_count++] = (ptl_cpu_panel){
            .values = first.values + i * panel_stride,
            .run_starts = first.run_starts,
            .runs = first.runs,
            .col = first.col + done,
            .cols = (int)ptl_min(plan->panel_cols, cols - done),
        };
    }
}

static void start_strided_chunk(const ptl_cpu_gemm_plan *plan, ptl_cpu_range terms,
                                ptl_cpu_chunk *chunk)
{
    chunk->run_depth = ptl_cpu_words(&plan->unit.encoding, terms.count);
    chunk->run_starts[0] = 0;
    chunk->has_terms = terms.count > 0;
    chunk->panel_count = 0;
}

/* One panel, from the groups that its columns come in. An encoder needs them side by side first. */
static void pack_groups(const ptl_cpu_task *task, ptl_cpu_range terms, ptl_cpu_range cols,
                        float *to)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const ptl_cpu_unit *unit = &plan->unit;
    const ptl_cpu_view staged = {(char *)(task->share + plan->share.staging), plan->gemm.b.dtype,
                                 cols.count, 1};
    if (cols.count < unit->tile.nr)
        memset(to, 0, sizeof *to * ptl_cpu_panel_floats(unit, terms.count));
    for (int done = 0; done < cols.count;) {
        const ptl_cpu_columns from =
            ptl_cpu_columns_at(&plan->gemm, &plan->gemm.b, task->b_offset, terms.first,
                               cols.first + done, ptl_cpu_range_end(cols));
        if (ptl_cpu_is_encoded(unit)) {
            const ptl_cpu_view place = ptl_cpu_view_from(&staged, 0, done);
            unit->move(&from.view, &place, terms.count, from.count);
        } else {
            unit->pack(&from.view, terms.count, from.count, to + done, unit->tile.nr);
        }
        done += from.count;
    }
    if (ptl_cpu_is_encoded(unit))
        pack_panels(task, &staged, terms.count, cols.count, to, plan->panel_stride);
}

void ptl_cpu_pack_strided_b(const ptl_cpu_task *task, ptl_cpu_range terms, ptl_cpu_range cols,
                            float *to)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const int64_t end = ptl_cpu_range_end(cols);
    if (plan->gemm.col_group) {
        for (int64_t col = cols.first; col < end; col += plan->panel_cols, to += plan->panel_stride)
            pack_groups(task, terms, ptl_cpu_range_within(col, end, plan->panel_cols), to);
    } else if (terms.count > 0) {
        const ptl_cpu_view from =
            ptl_cpu_view_of_matrix(&plan->gemm.b, task->b_offset, terms.first, cols.first);
        pack_panels(task, &from, terms.count, cols.count, to, plan->panel_stride);
    }
}

void ptl_cpu_pack_b(const ptl_cpu_task *task, ptl_cpu_range terms, ptl_cpu_chunk *chunk)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    start_strided_chunk(plan, terms, chunk);
    ptl_cpu_pack_strided_b(task, terms, chunk->cols, task->share);
    const ptl_cpu_panel first = {task->share, chunk->run_starts, .runs = chunk->has_terms};
    list_panels(plan, first, chunk->cols.count, plan->panel_stride, chunk);
}

void ptl_cpu_pack_b_for_blocks(const ptl_cpu_task *task, ptl_cpu_range terms,
                               const ptl_cpu_blocks *lines, int count, ptl_cpu_chunk *chunk)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const int block = plan->pattern->block;
    ptl_cpu_range parts[PTL_CPU_MAX_PARTS];
    const int part_count = find_parts(chunk->cols, block, block, lines, count, parts);
    start_strided_chunk(plan, terms, chunk);
    for (int i = 0; i < part_count; i++) {
        const int64_t panel = (parts[i].first - chunk->cols.first) / plan->panel_cols;
        ptl_cpu_pack_strided_b(task, terms, parts[i], task->share + panel * plan->panel_stride);
    }
}

void ptl_cpu_choose_panels(const ptl_cpu_task *task, ptl_cpu_blocks blocks, ptl_cpu_chunk *chunk)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const int block = plan->pattern->block;
    const int64_t block_floats = block / plan->panel_cols * plan->panel_stride;
    const int64_t first_position = chunk->cols.first / block;
    chunk->panel_count = 0;
    for (int i = 0; i < blocks.count; i++) {
        const int at = (int)(blocks.first[i].position - first_position);
        const ptl_cpu_panel first = {task->share + at * block_floats, chunk->run_starts,
                                     chunk->has_terms, .col = at * block};
        list_panels(plan, first, block, plan->panel_stride, chunk);
    }
}

int ptl_cpu_pack_sparse_b(const ptl_cpu_task *task, ptl_cpu_range terms,
                          const ptl_cpu_blocks *lines, int count, bool with_empty_panels,
                          ptl_cpu_chunk *chunk)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const ptl_matrix *b = &plan->gemm.b;
    const int block = plan->pattern->block;
    const int64_t run_floats = ptl_cpu_panel_floats(&plan->unit, block);
    const int run_depth = ptl_cpu_words(&plan->unit.encoding, block);
    const int64_t first_position = terms.first / block;
    int64_t used = 0;
    int runs = 0;
    int taken = 0;
    chunk->panel_count = 0;
    for (; taken < count; taken++) {
        const ptl_cpu_blocks blocks = lines[taken];
        const int col = (blocks.line - lines[0].line) * block;
        const int64_t panel_stride = blocks.count * run_floats;
        const int64_t floats = panel_stride * (block / plan->panel_cols);
        if (col >= plan->chunk_cols || used + floats > plan->share.packed_a ||
            runs + blocks.count > PTL_CPU_MAX_RUNS)
            break;
        float *to = task->share + used;
        const ptl_cpu_panel first = {to, chunk->run_starts + runs, blocks.count, .col = col};
        if (blocks.count > 0 || with_empty_panels)
            list_panels(plan, first, block, panel_stride, chunk);
        for (int i = 0; i < blocks.count; i++) {
            const ptl_block stored = blocks.first[i];
            const ptl_cpu_view from =
                ptl_cpu_view_of_matrix(b, task->b_offset + stored.index * b->block_stride, 0, 0);
            pack_panels(task, &from, block, block, to + i * run_floats, panel_stride);
            chunk->run_starts[runs++] = (int)(stored.position - first_position) * run_depth;
        }
        used += floats;
    }
    chunk->cols = (ptl_cpu_range){task->cols.first + (int64_t)lines[0].line * block,
                                  (lines[taken - 1].line + 1 - lines[0].line) * block};
    chunk->run_depth = run_depth;
    chunk->has_terms = runs > 0;
    return taken;
}

/* ---- a ---- */

int ptl_cpu_find_used_terms(const ptl_cpu_gemm_plan *plan, ptl_cpu_range terms,
                            const ptl_cpu_blocks *lines, int count,
                            ptl_cpu_range parts[PTL_CPU_MAX_PARTS])
{
    /* An encoder writes whole groups of words. */
    const ptl_cpu_encoding *encoding = &plan->unit.encoding;
    const int block = plan->pattern->block;
    const int size = (int)ptl_max(block, (int64_t)encoding->word_group * encoding->terms_per_word);
    return find_parts(terms, size, block, lines, count, parts);
}

/* For PTL_PAIRS, these are rows of X. */
static void pack_strided_a(const ptl_cpu_task *task, ptl_cpu_range rows, ptl_cpu_range terms,
                           float *to)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const ptl_cpu_view from =
        ptl_cpu_view_of_matrix(&plan->gemm.a, task->a_offset, rows.first, terms.first);
    plan->unit.pack(&from, rows.count, terms.count, to, plan->a_stride);
    lift(plan, plan->a_lift, to, rows.count, plan->a_stride, terms.count);
}

static void encode_strided_a(const ptl_cpu_task *task, ptl_cpu_range rows, ptl_cpu_range terms,
                             float *to)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    ptl_cpu_view from =
        ptl_cpu_view_of_matrix(&plan->gemm.a, task->a_offset, rows.first, terms.first);
    if (from.col_stride != 1)
        from = stage(task, &from, rows.count, terms.count);
    plan->unit.encode_rows(&from, rows.count, terms.count, to, plan->a_stride);
    lift(plan, plan->a_lift, to, rows.count, plan->a_stride,
         ptl_cpu_words(&plan->unit.encoding, terms.count));
}

/* The pair i < j with a given row-major number. */
static void find_pair(const ptl_gemm *gemm, int64_t number, int64_t *i, int64_t *j)
{
    /* Counted from the end, successive values of i have 1, 2, 3, ... pairs. */
    const int64_t from_end = gemm->m - 1 - number;
    int64_t later_groups = (int64_t)sqrt(2 * (double)from_end) + 1;
    while (later_groups * (later_groups + 1) / 2 > from_end)
        later_groups--;
    *i = gemm->a.pair_width - 2 - later_groups;
    *j = gemm->a.pair_width - 1 - (from_end - later_groups * (later_groups + 1) / 2);
}

static void pack_pairs(const ptl_cpu_task *task, ptl_cpu_range rows, ptl_cpu_range terms, float *to)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const int64_t stride = plan->a_stride;
    float *factors = task->share + plan->share.factors;
    int64_t i;
    int64_t j;
    find_pair(&plan->gemm, rows.first, &i, &j);
    for (int left = rows.count; left > 0; i++, j = i + 1) {
        const ptl_cpu_range partners = ptl_cpu_range_within(j, plan->gemm.a.pair_width, left);
        if (plan->stages_factors) {
            plan->unit.pack_pairs(factors + i * stride, factors + j * stride, partners.count,
                                  terms.count, to, stride);
        } else {
            pack_strided_a(task, (ptl_cpu_range){i, 1}, terms, factors);
            pack_strided_a(task, partners, terms, to);
            plan->unit.pack_pairs(factors, to, partners.count, terms.count, to, stride);
        }
        to += partners.count * stride;
        left -= partners.count;
    }
}

void ptl_cpu_prepare_a(const ptl_cpu_task *task, ptl_cpu_range terms)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    if (plan->stages_factors && terms.count > 0) {
        const ptl_cpu_range all = {0, (int)plan->gemm.a.pair_width};
        pack_strided_a(task, all, terms, task->share + plan->share.factors);
    }
}

void ptl_cpu_pack_a(const ptl_cpu_task *task, ptl_cpu_range rows, ptl_cpu_range terms, float *to)
{
    if (task->plan->gemm.a.kind == PTL_PAIRS)
        pack_pairs(task, rows, terms, to);
    else if (ptl_cpu_is_encoded(&task->plan->unit))
        encode_strided_a(task, rows, terms, to);
    else
        pack_strided_a(task, rows, terms, to);
}

ptl_cpu_upcoming ptl_cpu_source_of_a(const ptl_cpu_task *task, ptl_cpu_range rows,
                                     ptl_cpu_range terms)
{
    const ptl_matrix *a = &task->plan->gemm.a;
    if (a->kind != PTL_STRIDED || a->col_stride != 1)
        return (ptl_cpu_upcoming){0};
    return ptl_cpu_upcoming_of(ptl_cpu_view_of_matrix(a, task->a_offset, rows.first, terms.first),
                               rows.count, terms.count);
}
