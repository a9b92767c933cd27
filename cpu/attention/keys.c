#include "cpu/attention/keys.h"

#include <math.h>

static const float zeros[PTL_ATTENTION_MAX_WIDTH];

const ptl_block *ptl_cpu_find_block(const ptl_block *first, const ptl_block *end, int position)
{
    while (first < end) {
        const ptl_block *middle = first + (end - first) / 2;
        if (middle->position < position)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

/* Narrows the walk to a part of its line's blocks, so that the parts are as long as each other. */
static void split_line(ptl_cpu_key_walk *walk, int query, int split, int splits)
{
    const ptl_pattern *pattern = walk->block->problem->pattern;
    const int64_t head = pattern->heads > 1 ? walk->block->first_head : 0;
    const int32_t *starts = pattern->starts + head * pattern->lines + query / pattern->block;
    if (starts[0] == starts[1]) {
        walk->end = walk->next;
        return;
    }
    const ptl_block *end =
        ptl_cpu_find_block(pattern->blocks + starts[0], pattern->blocks + starts[1],
                           (int)ptl_ceil_div(walk->end, pattern->block));
    const ptl_block *first =
        ptl_cpu_find_block(pattern->blocks + starts[0], end, walk->next / pattern->block);
    const int64_t each =
        ptl_max(ptl_ceil_div(end - first, splits), PTL_CPU_LEAST_SPLIT_KEYS / pattern->block);
    walk->stored = first + ptl_min(split * each, end - first);
    walk->line_end = first + ptl_min((split + 1) * each, end - first);
}

static void split_range(ptl_cpu_key_walk *walk, int split, int splits)
{
    const int64_t tiles = ptl_ceil_div(walk->end - walk->next, PTL_CPU_TILE_KEYS);
    const int64_t each =
        ptl_max(ptl_ceil_div(tiles, splits) * PTL_CPU_TILE_KEYS, PTL_CPU_LEAST_SPLIT_KEYS);
    walk->next = (int)ptl_min(walk->next + split * each, walk->end);
    walk->end = (int)ptl_min(walk->next + each, walk->end);
}

static ptl_cpu_key_walk start_walk(const ptl_cpu_row_block *block, int first, int end, int split,
                                   int splits)
{
    const ptl_attention *problem = block->problem;
    const ptl_cpu_sequence *sequence = &block->sequence;
    const ptl_cpu_row top = ptl_cpu_row_of(block, 0);
    const ptl_cpu_row bottom = ptl_cpu_row_of(block, block->rows - 1);
    ptl_cpu_key_walk walk = {.block = block};
    walk.end = (int)ptl_max(0, ptl_min(bottom.query + sequence->highest + 1, end));
    walk.next = (int)ptl_min(ptl_max(first, top.query + sequence->lowest), walk.end);
    if (problem->pattern)
        split_line(&walk, top.query, split, splits);
    else
        split_range(&walk, split, splits);

    const ptl_matrix *mask = &problem->mask;
    if (mask->memory && walk.next < walk.end &&
        (top.query == bottom.query || mask->row_stride == 0) &&
        (block->fold == 1 || mask->batch_strides[1] == 0))
        walk.shared_mask = ptl_cpu_view_of_row(block, mask, top);
    return walk;
}

ptl_cpu_key_walk ptl_cpu_start_key_walk(const ptl_cpu_row_block *block, int split, int splits)
{
    return start_walk(block, 0, block->sequence.keys, split, splits);
}

ptl_cpu_key_walk ptl_cpu_start_key_walk_within(const ptl_cpu_row_block *block, int first, int end)
{
    return start_walk(block, first, (int)ptl_min(end, block->sequence.keys), 0, 1);
}

/* Moves to the next key in a stored block, and returns how many follow in that block. */
static int find_run(ptl_cpu_key_walk *walk)
{
    const ptl_pattern *pattern = walk->block->problem->pattern;
    if (!pattern || walk->next == walk->end)
        return walk->end - walk->next;
    for (; walk->stored < walk->line_end; walk->stored++) {
        const int first = walk->stored->position * pattern->block;
        const int end = (int)ptl_min(first + pattern->block, walk->end);
        if (walk->next < end) {
            walk->next = (int)ptl_max(walk->next, first);
            return end - walk->next;
        }
    }
    return 0;
}

static bool is_hidden(const ptl_cpu_view *mask, int64_t col)
{
    const char *element = ptl_cpu_element(mask, 0, col);
    if (mask->dtype == PORTILE_BOOL)
        return *element == 0;
    return ptl_cpu_load(element, mask->dtype) == -INFINITY;
}

/* Rows of k or v. Without any width, the matrix may have no memory. */
static ptl_cpu_view rows_from(const ptl_matrix *matrix, bool exists, int64_t z, int64_t head,
                              int token)
{
    if (!exists)
        return (ptl_cpu_view){(char *)zeros, matrix->dtype, 0, 0};
    return ptl_cpu_view_of_head(matrix, z, head, token, 0);
}

/* Takes up to `count` keys, but stops at the end of a page. */
static void gather_run(ptl_cpu_key_walk *walk, int count, ptl_cpu_key_tile *tile)
{
    const ptl_attention *problem = walk->block->problem;
    const ptl_cpu_sequence *sequence = &walk->block->sequence;
    const int col = sequence->first_key + walk->next;
    int64_t z = problem->key_starts.memory ? 0 : sequence->index;
    int token = col;
    bool is_lost = false;
    if (problem->page_table.memory) {
        z = ptl_cpu_table_entry(&problem->page_table, sequence->index, col / problem->page_size);
        token = col % problem->page_size;
        count = (int)ptl_min(count, problem->page_size - token);
        is_lost = z < 0 || z >= problem->pages;
    }
    const int64_t head = walk->block->first_head / problem->group;
    const ptl_cpu_view k = rows_from(&problem->k, !is_lost && problem->width > 0, z, head, token);
    const ptl_cpu_view v = rows_from(&problem->v, !is_lost && problem->cols > 0, z, head, token);
    const int64_t k_bytes = k.row_stride * ptl_dtype_size(k.dtype);
    const int64_t v_bytes = v.row_stride * ptl_dtype_size(v.dtype);
    const ptl_cpu_view mask = walk->shared_mask;
    const int first = walk->next;
    int taken = tile->count;
    for (int i = 0; i < count; i++) {
        if (mask.data && is_hidden(&mask, col + i))
            continue;
        tile->positions[taken] = first + i;
        tile->k[taken] = k.data + i * k_bytes;
        tile->v[taken] = v.data + i * v_bytes;
        tile->is_lost[taken++] = is_lost;
    }
    tile->has_lost |= is_lost && taken > tile->count;
    tile->count = taken;
    walk->next += count;
}

void ptl_cpu_gather_keys(ptl_cpu_key_walk *walk, ptl_cpu_key_tile *tile)
{
    tile->count = 0;
    tile->has_lost = false;
    while (tile->count < PTL_CPU_TILE_KEYS) {
        const int run = find_run(walk);
        if (run == 0)
            return;
        gather_run(walk, (int)ptl_min(run, PTL_CPU_TILE_KEYS - tile->count), tile);
    }
}

void ptl_cpu_gather_span(ptl_cpu_key_walk *walk, int span, ptl_cpu_key_tile *tile)
{
    tile->count = 0;
    tile->has_lost = false;
    for (int run; (run = find_run(walk)) > 0;) {
        if (tile->count > 0 && walk->next / span != tile->positions[0] / span)
            return;
        gather_run(walk, (int)ptl_min(run, span - walk->next % span), tile);
    }
}

/* Evenly spaced rows go together, which lets the unit transpose them by squares. */
static void stage_rows(const ptl_matrix *matrix, int cols, const ptl_cpu_unit *unit,
                       const ptl_cpu_key_tile *tile, const char **rows, char *staged)
{
    if (matrix->col_stride == 1 || cols <= 1)
        return;
    const int64_t size = ptl_dtype_size(matrix->dtype);
    for (int first = 0, end = 1; first < tile->count; first = end++) {
        if (tile->is_lost[first])
            continue;
        while (end < tile->count && !tile->is_lost[end] &&
               rows[end] - rows[end - 1] == matrix->row_stride * size)
            end++;
        const ptl_cpu_view from = {(char *)rows[first], matrix->dtype, matrix->row_stride,
                                   matrix->col_stride};
        const ptl_cpu_view to = {staged + size * first * cols, matrix->dtype, cols, 1};
        unit->move(&from, &to, end - first, cols);
        for (int key = first; key < end; key++)
            rows[key] = staged + size * key * cols;
    }
}

void ptl_cpu_stage_keys(const ptl_attention *problem, const ptl_cpu_unit *unit,
                        ptl_cpu_key_tile *tile, char *staged_k, char *staged_v)
{
    stage_rows(&problem->k, problem->width, unit, tile, tile->k, staged_k);
    stage_rows(&problem->v, problem->cols, unit, tile, tile->v, staged_v);
}
