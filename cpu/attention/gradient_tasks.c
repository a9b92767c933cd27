#include "cpu/attention/gradient_tasks.h"

#include <math.h>

typedef struct task {
    const ptl_cpu_gradient_worker *worker;
    const ptl_cpu_gradient_tasks *tasks;
    const ptl_attention_backward *problem;
    float *room;
    int64_t key_head;
    ptl_cpu_gradient_goal goal;
} task;

/* Returns whether the sequence is bad, and then adds nothing. */
static bool add_to_rows(const task *t, const ptl_cpu_row_block *block)
{
    if (!block->sequence.is_bad)
        ptl_cpu_add_gradients(t->worker, block, &t->goal);
    return block->sequence.is_bad;
}

static void write_rows(const task *t, const ptl_cpu_row_block *block, bool is_bad)
{
    ptl_cpu_write_row_sums(t->worker, block, is_bad ? NAN : t->problem->forward.scale);
}

static void run_row_task(task *t, int64_t index)
{
    const ptl_cpu_row_blocks *blocks = &t->tasks->blocks;
    const ptl_attention *forward = blocks->problem;
    /* With no sequence at all, no table may be read. */
    const ptl_cpu_sequence all_rows = {.queries = forward->queries};
    ptl_cpu_row_block block =
        t->tasks->shares_rows
            ? ptl_cpu_row_block_of(blocks, &all_rows, index / blocks->per_head * blocks->fold,
                                   index % blocks->per_head)
            : ptl_cpu_row_block_at(blocks, index);
    if (block.rows == 0)
        return;
    t->goal = (ptl_cpu_gradient_goal){.end_key = forward->keys, .has_row_sums = true};
    ptl_cpu_clear_row_sums(t->worker, &block);
    bool is_bad = !t->tasks->shares_rows && add_to_rows(t, &block);
    for (int64_t s = 0; t->tasks->shares_rows && s < forward->sequences; s++) {
        block.sequence = ptl_cpu_sequence_at(blocks, s);
        is_bad |= add_to_rows(t, &block);
    }
    write_rows(t, &block, is_bad);
}

/* ---- Keys ---- */

/* The rows of d_k and d_v that belong to a sequence, or to none. */
typedef struct owned_keys {
    int64_t z;
    ptl_cpu_token_range range;
} owned_keys;

static owned_keys keys_of(const task *t, int64_t sequence)
{
    const ptl_attention *forward = &t->problem->forward;
    if (forward->key_starts.memory)
        return (owned_keys){0, ptl_cpu_packed_range(&forward->key_starts, forward->sequences,
                                                    t->tasks->key_edges, sequence)};
    return (owned_keys){sequence, {.count = forward->keys}};
}

static int width_of(const task *t, int side)
{
    return side == PTL_CPU_LOGITS ? t->problem->forward.width : t->problem->forward.cols;
}

static void start_key_sums(task *t, const bool has_side[PTL_CPU_SIDES], int first, int end)
{
    t->goal.first_key = first;
    t->goal.end_key = end;
    float *sums = t->room;
    for (int i = 0; i < PTL_CPU_SIDES; i++) {
        t->goal.key_sums[i] = has_side[i] ? sums : NULL;
        if (has_side[i])
            sums += (end - first) * ptl_cpu_key_sum_floats(width_of(t, i));
    }
    memset(t->room, 0, (size_t)(sums - t->room) * sizeof *sums);
}

/* Writes the goal's keys, and then zeros up to `end`. */
static void write_keys(const task *t, const owned_keys *owned, int end, bool is_bad)
{
    static const float zeros[PTL_ATTENTION_MAX_WIDTH];
    const ptl_cpu_unit *unit = t->worker->method->unit;
    const ptl_cpu_gradient_goal *goal = &t->goal;
    for (int i = 0; i < PTL_CPU_SIDES; i++) {
        if (!goal->key_sums[i])
            continue;
        const ptl_matrix *matrix = i == PTL_CPU_LOGITS ? &t->problem->d_k : &t->problem->d_v;
        const float alpha = i == PTL_CPU_LOGITS ? t->problem->forward.scale : 1;
        const int width = width_of(t, i);
        const int64_t first = owned->range.first;
        if (goal->first_key < goal->end_key) {
            const ptl_cpu_view to =
                ptl_cpu_view_of_head(matrix, owned->z, t->key_head, first + goal->first_key, 0);
            unit->epilogue(goal->key_sums[i], ptl_cpu_key_sum_floats(width),
                           goal->end_key - goal->first_key, width,
                           (ptl_cpu_scale){is_bad ? NAN : alpha, 0}, &to);
        }
        if (goal->end_key < end) {
            const ptl_cpu_view to =
                ptl_cpu_view_of_head(matrix, owned->z, t->key_head, first + goal->end_key, 0);
            unit->epilogue(zeros, 0, end - goal->end_key, width,
                           (ptl_cpu_scale){is_bad ? NAN : alpha, 0}, &to);
        }
    }
}

/* The first of the layout's block rows, from `line` on, that has a block among the goal's keys. */
static int64_t next_line(const task *t, int64_t head, int64_t line)
{
    const ptl_pattern *by_col = t->problem->by_col;
    const int32_t *starts = by_col->starts + (by_col->heads > 1 ? head : 0) * by_col->lines;
    int64_t next = INT32_MAX;
    const int64_t end_col = ptl_ceil_div(t->goal.end_key, by_col->block);
    for (int64_t col = t->goal.first_key / by_col->block; col < end_col && next > line; col++) {
        if (starts[col] == starts[col + 1])
            continue;
        const ptl_block *end = by_col->blocks + starts[col + 1];
        const ptl_block *found = ptl_cpu_find_block(by_col->blocks + starts[col], end, (int)line);
        if (found < end)
            next = ptl_min(next, found->position);
    }
    return next;
}

/* Goes through the blocks of rows that the band and the layout let see the goal's keys. */
static void add_head_to_keys(const task *t, const ptl_cpu_sequence *sequence, int64_t head)
{
    const ptl_cpu_row_blocks *blocks = &t->tasks->blocks;
    const ptl_pattern *pattern = blocks->problem->pattern;
    const int64_t end_key = ptl_min(t->goal.end_key, sequence->keys);
    const int64_t first = ptl_max(0, t->goal.first_key - sequence->highest);
    const int64_t end = ptl_min(sequence->queries, end_key - sequence->lowest);
    if (first >= end || t->goal.first_key >= end_key)
        return;
    int64_t index = first * blocks->fold / blocks->rows;
    int64_t end_index = ptl_ceil_div(end * blocks->fold, blocks->rows);
    const int64_t per_line = pattern ? blocks->per_head / pattern->lines : 0;
    if (pattern) {
        index = first / pattern->block * per_line;
        end_index = ptl_ceil_div(end, pattern->block) * per_line;
    }
    for (; index < end_index; index++) {
        if (pattern && index % per_line == 0)
            index = next_line(t, head, index / per_line) * per_line;
        if (index >= end_index)
            return;
        const ptl_cpu_row_block block = ptl_cpu_row_block_of(blocks, sequence, head, index);
        if (block.rows > 0)
            ptl_cpu_add_gradients(t->worker, &block, &t->goal);
    }
}

/* Returns whether the sequence is bad. */
static bool add_sequence_to_keys(const task *t, int64_t index)
{
    const ptl_attention *forward = &t->problem->forward;
    if (index < 0 || index >= forward->sequences)
        return false;
    const ptl_cpu_sequence sequence = ptl_cpu_sequence_at(&t->tasks->blocks, index);
    const int64_t end_head = ptl_min((t->key_head + 1) * forward->group, forward->heads);
    for (int64_t head = t->key_head * forward->group; head < end_head;
         head += t->tasks->blocks.fold)
        add_head_to_keys(t, &sequence, head);
    return sequence.is_bad;
}

static void run_key_task(task *t, const ptl_cpu_key_tasks *set, int64_t index)
{
    const ptl_attention *forward = &t->problem->forward;
    const int part_keys = t->tasks->part_keys;
    const int64_t matrix = index / set->per_head;
    t->key_head = matrix % t->problem->key_heads;
    int64_t sequence = matrix / t->problem->key_heads;
    int64_t part = index % set->per_head;
    if (forward->key_starts.memory)
        sequence = ptl_cpu_find_range(t->tasks->key_edges, forward->sequences, 1, part_keys, &part);
    const owned_keys owned = keys_of(t, sequence);
    const int64_t first = part * part_keys;
    if (first >= owned.range.count)
        return;
    start_key_sums(t, set->has_side, (int)first,
                   (int)ptl_min(first + part_keys, owned.range.count));
    bool is_bad = owned.range.is_bad;
    const int64_t end = set->is_shared ? forward->sequences : sequence + 1;
    for (; sequence < end && !is_bad; sequence++)
        is_bad = add_sequence_to_keys(t, sequence);
    write_keys(t, &owned, t->goal.end_key, is_bad);
}

/* ---- Both ---- */

static void run_whole_head(const task *t, const ptl_cpu_sequence *sequence, int64_t head)
{
    const ptl_cpu_row_blocks *blocks = &t->tasks->blocks;
    const int64_t count = blocks->problem->pattern
                              ? blocks->per_head
                              : ptl_ceil_div(sequence->queries * blocks->fold, blocks->rows);
    for (int64_t index = 0; index < count; index++) {
        const ptl_cpu_row_block block = ptl_cpu_row_block_of(blocks, sequence, head, index);
        if (block.rows == 0)
            continue;
        ptl_cpu_clear_row_sums(t->worker, &block);
        write_rows(t, &block, add_to_rows(t, &block));
    }
}

/* The first and last are for the packed rows and keys of no sequence. */
static void run_whole_task(task *t, int64_t index)
{
    const ptl_attention *forward = &t->problem->forward;
    const int64_t s = index / t->problem->key_heads - 1;
    const bool exists = s >= 0 && s < forward->sequences;
    t->key_head = index % t->problem->key_heads;
    ptl_cpu_sequence sequence = {0};
    if (exists || forward->query_starts.memory)
        sequence = ptl_cpu_sequence_at(&t->tasks->blocks, s);
    owned_keys owned = {0};
    if (exists || forward->key_starts.memory)
        owned = keys_of(t, s);

    const bool has_side[] = {t->problem->d_k.memory, t->problem->d_v.memory};
    start_key_sums(t, has_side, 0, sequence.keys);
    t->goal.has_row_sums = true;
    const int64_t first_head = t->key_head * forward->group;
    for (int64_t head = first_head; head < first_head + forward->group;
         head += t->tasks->blocks.fold)
        run_whole_head(t, &sequence, head);
    /* A bad range of keys may be shorter than its sequence. */
    t->goal.end_key = (int)ptl_min(sequence.keys, owned.range.count);
    write_keys(t, &owned, owned.range.count, owned.range.is_bad || (exists && sequence.is_bad));
}

void ptl_cpu_run_gradient_task(const ptl_cpu_gradient_worker *worker,
                               const ptl_cpu_gradient_tasks *tasks, int64_t index, float *key_sums)
{
    task t = {.worker = worker, .tasks = tasks, .problem = worker->method->problem};
    t.room = key_sums;
    if (index < tasks->whole_count) {
        run_whole_task(&t, index);
        return;
    }
    for (int i = 0; i < PTL_CPU_SIDES; index -= tasks->keys[i++].count) {
        if (index < tasks->keys[i].count) {
            run_key_task(&t, &tasks->keys[i], index);
            return;
        }
    }
    run_row_task(&t, index);
}
