#include "cpu/attention/sequence.h"

/* A layout's block row, or else all of a sequence's queries. */
static int64_t queries_of_line(const ptl_attention *problem)
{
    return problem->pattern ? problem->pattern->block : problem->queries;
}

ptl_cpu_row_blocks ptl_cpu_cut_rows(const ptl_attention *problem, int rows)
{
    const ptl_pattern *pattern = problem->pattern;
    ptl_cpu_row_blocks blocks = {.problem = problem, .rows = rows};
    blocks.fold = pattern && pattern->heads > 1 ? 1 : problem->group;
    blocks.per_head = ptl_ceil_div(queries_of_line(problem) * blocks.fold, rows);
    if (pattern)
        blocks.per_head *= pattern->lines;
    const bool is_packed = problem->query_starts.memory;
    if (is_packed)
        blocks.per_head += problem->sequences + 2;
    blocks.count =
        blocks.per_head * (problem->heads / blocks.fold) * (is_packed ? 1 : problem->sequences);
    return blocks;
}

void ptl_cpu_find_edges(const ptl_attention *problem, int32_t *edges)
{
    edges[0] = 0;
    for (int64_t s = 0; s <= problem->sequences; s++) {
        const int32_t start = ptl_cpu_table_entry(&problem->query_starts, s, 0);
        edges[s + 1] = (int32_t)ptl_max(edges[s], ptl_min(start, problem->queries));
    }
    edges[problem->sequences + 2] = problem->queries;
}

static void find_keys(const ptl_attention *problem, ptl_cpu_sequence *sequence)
{
    int64_t keys = problem->keys;
    if (problem->key_starts.memory) {
        const int32_t first = ptl_cpu_table_entry(&problem->key_starts, sequence->index, 0);
        const int32_t end = ptl_cpu_table_entry(&problem->key_starts, sequence->index + 1, 0);
        sequence->is_bad |= first < 0 || end < first || end > problem->keys;
        sequence->first_key = first;
        keys = (int64_t)end - first;
    }
    if (problem->key_lengths.memory) {
        const int32_t length = ptl_cpu_table_entry(&problem->key_lengths, sequence->index, 0);
        sequence->is_bad |= length < 0 || length > keys;
        keys = length;
    }
    sequence->keys = sequence->is_bad ? 0 : (int)keys;
    const bool has_table = problem->key_starts.memory || problem->key_lengths.memory;
    const int64_t shift = has_table ? sequence->keys - sequence->queries : 0;
    sequence->lowest = problem->lowest + shift;
    sequence->highest = problem->highest + shift;
}

/* Each range has a block to spare, so that no table of block numbers is needed. */
static int64_t first_block_of(const ptl_cpu_row_blocks *blocks, int64_t range)
{
    return blocks->edges[range] * blocks->fold / blocks->rows + range;
}

/* Also makes `index` count from the sequence's first block. */
static ptl_cpu_sequence find_packed_sequence(const ptl_cpu_row_blocks *blocks, int64_t *index)
{
    const ptl_attention *problem = blocks->problem;
    int64_t range = 0;
    for (int64_t end = problem->sequences + 2; end - range > 1;) {
        const int64_t middle = (range + end) / 2;
        if (first_block_of(blocks, middle) <= *index)
            range = middle;
        else
            end = middle;
    }
    *index -= first_block_of(blocks, range);
    const int32_t *edges = blocks->edges + range;
    ptl_cpu_sequence sequence = {
        .index = range - 1, .first_query = edges[0], .queries = edges[1] - edges[0]};
    const bool is_first = range == 0;
    const bool is_last = range > problem->sequences;
    sequence.is_bad =
        (!is_first && edges[0] != ptl_cpu_table_entry(&problem->query_starts, range - 1, 0)) ||
        (!is_last && edges[1] != ptl_cpu_table_entry(&problem->query_starts, range, 0));
    if (!is_first && !is_last)
        find_keys(problem, &sequence);
    return sequence;
}

ptl_cpu_row_block ptl_cpu_row_block_at(const ptl_cpu_row_blocks *blocks, int64_t index)
{
    const ptl_attention *problem = blocks->problem;
    const int64_t folded_heads = problem->heads / blocks->fold;
    const int64_t matrix = index / blocks->per_head;
    ptl_cpu_row_block block = {.problem = problem,
                               .first_head = matrix % folded_heads * blocks->fold,
                               .fold = blocks->fold};
    /* The last rows come first: under causality they take longest. */
    index = blocks->per_head - 1 - index % blocks->per_head;
    if (problem->query_starts.memory) {
        block.sequence = find_packed_sequence(blocks, &index);
    } else {
        const int64_t z = matrix / folded_heads;
        block.sequence = (ptl_cpu_sequence){.index = z, .z = z, .queries = problem->queries};
        find_keys(problem, &block.sequence);
    }
    int64_t end = block.sequence.queries * block.fold;
    if (problem->pattern) {
        const int64_t line_rows = queries_of_line(problem) * block.fold;
        const int64_t per_line = blocks->per_head / problem->pattern->lines;
        block.first_row = index / per_line * line_rows;
        end = ptl_min(end, block.first_row + line_rows);
        index %= per_line;
    }
    block.first_row += index * blocks->rows;
    block.rows = (int)ptl_max(0, ptl_min(end - block.first_row, blocks->rows));
    return block;
}
