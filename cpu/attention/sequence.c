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

int64_t ptl_cpu_longest_walk(const ptl_attention *problem, int rows)
{
    const ptl_pattern *pattern = problem->pattern;
    const int64_t stored = pattern ? pattern->longest_line * pattern->block : problem->keys;
    return ptl_max(0, ptl_min(stored, (int64_t)problem->highest - problem->lowest + rows));
}

int64_t ptl_cpu_most_rows(const ptl_attention *problem)
{
    const int64_t queries =
        problem->pattern ? ptl_min(problem->pattern->block, problem->queries) : problem->queries;
    return queries * ptl_cpu_cut_rows(problem, 1).fold;
}

void ptl_cpu_find_edges(const ptl_matrix *starts, int64_t sequences, int tokens, int32_t *edges)
{
    if (!starts->memory)
        return;
    edges[0] = 0;
    for (int64_t s = 0; s <= sequences; s++)
        edges[s + 1] =
            (int32_t)ptl_max(edges[s], ptl_min(ptl_cpu_table_entry(starts, s, 0), tokens));
    edges[sequences + 2] = tokens;
}

ptl_cpu_token_range ptl_cpu_packed_range(const ptl_matrix *starts, int64_t sequences,
                                         const int32_t *edges, int64_t sequence)
{
    const int32_t first = edges[sequence + 1];
    const int32_t end = edges[sequence + 2];
    const bool is_bad =
        (sequence >= 0 && first != ptl_cpu_table_entry(starts, sequence, 0)) ||
        (sequence < sequences && end != ptl_cpu_table_entry(starts, sequence + 1, 0));
    return (ptl_cpu_token_range){first, end - first, is_bad};
}

int64_t ptl_cpu_find_range(const int32_t *edges, int64_t sequences, int64_t fold, int size,
                           int64_t *piece)
{
    int64_t range = 0;
    for (int64_t end = sequences + 2; end - range > 1;) {
        const int64_t middle = (range + end) / 2;
        if (edges[middle] * fold / size + middle <= *piece)
            range = middle;
        else
            end = middle;
    }
    *piece -= edges[range] * fold / size + range;
    return range - 1;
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

int ptl_cpu_count_keys(const ptl_attention *problem, int64_t index)
{
    ptl_cpu_sequence sequence = {.index = index};
    find_keys(problem, &sequence);
    return sequence.keys;
}

ptl_cpu_sequence ptl_cpu_sequence_at(const ptl_cpu_row_blocks *blocks, int64_t index)
{
    const ptl_attention *problem = blocks->problem;
    ptl_cpu_sequence sequence = {.index = index, .z = index, .queries = problem->queries};
    if (problem->query_starts.memory) {
        const ptl_cpu_token_range rows =
            ptl_cpu_packed_range(&problem->query_starts, problem->sequences, blocks->edges, index);
        sequence = (ptl_cpu_sequence){.index = index,
                                      .first_query = rows.first,
                                      .queries = rows.count,
                                      .is_bad = rows.is_bad};
    }
    if (index >= 0 && index < problem->sequences)
        find_keys(problem, &sequence);
    return sequence;
}

ptl_cpu_row_block ptl_cpu_row_block_of(const ptl_cpu_row_blocks *blocks,
                                       const ptl_cpu_sequence *sequence, int64_t first_head,
                                       int64_t index)
{
    const ptl_attention *problem = blocks->problem;
    ptl_cpu_row_block block = {
        .problem = problem, .sequence = *sequence, .first_head = first_head, .fold = blocks->fold};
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

ptl_cpu_row_block ptl_cpu_row_block_at(const ptl_cpu_row_blocks *blocks, int64_t index)
{
    const ptl_attention *problem = blocks->problem;
    const int64_t folded_heads = problem->heads / blocks->fold;
    const int64_t matrix = index / blocks->per_head;
    /* The last rows come first: under causality they take longest. */
    index = blocks->per_head - 1 - index % blocks->per_head;
    int64_t number = matrix / folded_heads;
    if (problem->query_starts.memory)
        number = ptl_cpu_find_range(blocks->edges, problem->sequences, blocks->fold, blocks->rows,
                                    &index);
    const ptl_cpu_sequence sequence = ptl_cpu_sequence_at(blocks, number);
    return ptl_cpu_row_block_of(blocks, &sequence, matrix % folded_heads * blocks->fold, index);
}
