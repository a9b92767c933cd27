/* Attention's backward pass: its plan. The method and the blocks of rows depend on the problem and
 * the unit alone. The threads and the work space only choose among tasks that give the same bits.
 */
#include "cpu/attention/block.h"
#include "cpu/attention/gradient_tasks.h"
#include "cpu/operations.h"
#include "src/core/report.h"

#include <math.h>

enum {
    /* The least work space holds a share with one span's sums, beside two tables of edges. */
    MOST_SHARE_FLOATS = 500000,
    MOST_WIDTHS_FOR_WHOLE_TILES = 512,
    WANTED_BLOCKS = 64,
    MOST_PART_KEYS = 1024,
    PARTS_PER_THREAD = 2,
    MULTIPLIES_PER_WORKER = 1 << 19,
    MULTIPLIES_PER_CLAIM = 1 << 16,
    WHOLE_PRODUCTS = 5,
    SPLIT_PRODUCTS = 8, /* seven, and packing the rows again for each part */
};

typedef struct call {
    ptl_cpu_gradient_method method;
    ptl_cpu_gradient_share share;
    ptl_cpu_gradient_tasks tasks;
    int workers;
    int64_t tasks_per_claim;
    float *workspace;
    _Atomic int64_t *next_task;
} call;

/* A share, and then the sums of that many keys. */
static int64_t worker_floats(const call *c, int64_t keys)
{
    const ptl_attention *forward = &c->method.problem->forward;
    return c->share.floats +
           keys * (ptl_cpu_key_sum_floats(forward->width) + ptl_cpu_key_sum_floats(forward->cols));
}

/* As in the forward pass, workers draw their tasks from one counter. */
static void run_tasks(const void *context, int number, int64_t first, int64_t end)
{
    (void)first;
    (void)end;
    const call *c = context;
    const ptl_cpu_gradient_worker worker = {
        &c->method, &c->share, c->workspace + number * worker_floats(c, c->tasks.part_keys)};
    const int64_t tasks = ptl_cpu_count_gradient_tasks(&c->tasks);
    for (int64_t task; (task = atomic_fetch_add(c->next_task, c->tasks_per_claim)) < tasks;) {
        for (const int64_t last = ptl_min(task + c->tasks_per_claim, tasks); task < last; task++)
            ptl_cpu_run_gradient_task(&worker, &c->tasks, task, worker.workspace + c->share.floats);
    }
}

static ptl_cpu_gradient_method choose_method(const ptl_attention_backward *problem,
                                             const ptl_cpu_unit *unit, bool is_forced)
{
    const ptl_attention *forward = &problem->forward;
    const bool is_matrix = ptl_cpu_attention_form_for(forward, unit, ptl_cpu_most_rows(forward),
                                                      is_forced) == &unit->attention.matrix;
    const bool is_wide = forward->width + forward->cols > MOST_WIDTHS_FOR_WHOLE_TILES;
    return (ptl_cpu_gradient_method){
        .problem = problem,
        .unit = unit,
        .forward = is_matrix ? &unit->attention.matrix : &unit->attention.tall,
        .form = is_matrix ? &unit->gradients.matrix : &unit->gradients.tall,
        .span = is_wide ? PTL_CPU_TILE_KEYS / 2 : PTL_CPU_TILE_KEYS};
}

static void choose_blocks(call *c)
{
    const ptl_attention *forward = &c->method.problem->forward;
    const int64_t most_rows = ptl_max(1, ptl_cpu_most_rows(forward));
    for (int rows = c->method.forward->block_rows;; rows /= 2) {
        c->tasks.blocks = ptl_cpu_cut_rows(forward, (int)ptl_min(rows, most_rows));
        c->share = ptl_cpu_lay_out_gradient_share(&c->method, c->tasks.blocks.rows);
        const bool fits = worker_floats(c, c->method.span) <= MOST_SHARE_FLOATS;
        const bool are_many = c->tasks.blocks.count >= WANTED_BLOCKS;
        if (rows == PTL_CPU_MAX_LANES || (fits && (are_many || rows <= PTL_CPU_GROUP_ROWS)))
            return;
    }
}

/* ---- Whole tasks, or tasks for rows and for keys ---- */

/* Pairs of a query and a key that the band lets meet, more or less. */
typedef struct survey {
    double pairs, most_pairs; /* in all sequences, and in one */
    int most_keys;
} survey;

/* Packed rows are counted by their starts, which only a bad table makes wrong. */
static survey survey_sequences(const ptl_attention *forward)
{
    enum { ROWS_PER_KEY_WRITTEN = 16 };
    const bool are_alike = !forward->query_starts.memory && !forward->key_starts.memory &&
                           !forward->key_lengths.memory;
    survey found = {0};
    for (int64_t s = 0; s < (are_alike ? 1 : forward->sequences); s++) {
        double queries = forward->queries;
        if (forward->query_starts.memory)
            queries =
                fmin(queries, fabs((double)ptl_cpu_table_entry(&forward->query_starts, s + 1, 0) -
                                   ptl_cpu_table_entry(&forward->query_starts, s, 0)));
        const int keys = ptl_cpu_count_keys(forward, s);
        const double seen = (double)ptl_min(keys, ptl_cpu_longest_walk(forward, 1));
        const double pairs = queries * (seen + ROWS_PER_KEY_WRITTEN) + keys * ROWS_PER_KEY_WRITTEN;
        found.pairs += pairs * (double)(are_alike ? forward->sequences : 1);
        found.most_pairs = fmax(found.most_pairs, pairs);
        found.most_keys = (int)ptl_max(found.most_keys, keys);
    }
    return found;
}

static bool shares_rows(const ptl_attention_backward *problem)
{
    return !problem->forward.query_starts.memory && problem->q_batch != problem->forward.sequences;
}

static bool shares_keys(const ptl_attention_backward *problem, int side)
{
    const int64_t batch = side == PTL_CPU_LOGITS ? problem->k_batch : problem->v_batch;
    return !problem->forward.key_starts.memory && batch != problem->forward.sequences;
}

static bool can_be_whole(const ptl_attention_backward *problem)
{
    return problem->d_q.memory && !shares_rows(problem) &&
           (problem->d_k.memory || problem->d_v.memory) &&
           !(problem->d_k.memory && shares_keys(problem, PTL_CPU_LOGITS)) &&
           !(problem->d_v.memory && shares_keys(problem, PTL_CPU_VALUES));
}

/* Returns false if they don't fit, or would leave too many threads idle. */
static bool choose_whole_tasks(call *c, const survey *found, int64_t room)
{
    const ptl_attention_backward *problem = c->method.problem;
    const int64_t keys = ptl_ceil_div(found->most_keys, c->method.span) * c->method.span;
    const int64_t workers = ptl_min(c->workers, room / worker_floats(c, keys));
    if (!can_be_whole(problem) || workers == 0 || found->pairs == 0)
        return false;
    /* In units of the longest task. */
    const double work = found->pairs * (double)problem->key_heads / found->most_pairs;
    if (ceil(work / (double)workers) * WHOLE_PRODUCTS > work / c->workers * SPLIT_PRODUCTS)
        return false;
    c->tasks.part_keys = (int)keys;
    c->tasks.whole_count = (problem->forward.sequences + 2) * problem->key_heads;
    c->workers = (int)ptl_min(workers, problem->forward.sequences * problem->key_heads);
    return true;
}

static void count_key_tasks(const ptl_attention_backward *problem, ptl_cpu_gradient_tasks *tasks)
{
    const ptl_attention *forward = &problem->forward;
    const bool is_packed = forward->key_starts.memory;
    const bool is_wanted[] = {problem->d_k.memory, problem->d_v.memory};
    for (int side = 0; side < PTL_CPU_SIDES; side++) {
        if (!is_wanted[side])
            continue;
        const bool is_shared = shares_keys(problem, side);
        ptl_cpu_key_tasks *set = &tasks->keys[is_shared];
        set->has_side[side] = true;
        set->is_shared = is_shared;
        set->per_head = ptl_ceil_div(forward->keys, tasks->part_keys) +
                        (is_packed ? forward->sequences + 2 : 0);
        set->count =
            set->per_head * problem->key_heads * (is_packed || is_shared ? 1 : forward->sequences);
    }
}

static void choose_split_tasks(call *c, int64_t room)
{
    const ptl_attention_backward *problem = c->method.problem;
    ptl_cpu_gradient_tasks *tasks = &c->tasks;
    for (tasks->part_keys = MOST_PART_KEYS;; tasks->part_keys /= 2) {
        count_key_tasks(problem, tasks);
        const int64_t parts = tasks->keys[0].count + tasks->keys[1].count;
        if (tasks->part_keys == c->method.span ||
            (parts >= (int64_t)PARTS_PER_THREAD * c->workers &&
             tasks->part_keys / 2 < problem->forward.keys &&
             c->workers * worker_floats(c, tasks->part_keys) <= room))
            break;
    }
    const ptl_cpu_row_blocks *blocks = &tasks->blocks;
    tasks->shares_rows = shares_rows(problem);
    if (problem->d_q.memory)
        tasks->row_count = tasks->shares_rows
                               ? blocks->per_head * (problem->forward.heads / blocks->fold)
                               : blocks->count;
    c->workers = (int)ptl_min(ptl_min(c->workers, ptl_cpu_count_gradient_tasks(tasks)),
                              room / worker_floats(c, tasks->part_keys));
}

static void choose_tasks(call *c, int threads, int64_t room, bool must_split)
{
    const ptl_attention *forward = &c->method.problem->forward;
    const survey found = survey_sequences(forward);
    const double multiplies = 1 + found.pairs * (double)forward->heads * WHOLE_PRODUCTS / 2 *
                                      (forward->width + forward->cols + PTL_CPU_LINE_FLOATS);
    c->workers = (int)fmax(1, fmin(threads, multiplies / MULTIPLIES_PER_WORKER));
    if (must_split || !choose_whole_tasks(c, &found, room))
        choose_split_tasks(c, room);
    const double tasks = (double)ptl_cpu_count_gradient_tasks(&c->tasks);
    c->tasks_per_claim = (int64_t)ceil(fmin(tasks, MULTIPLIES_PER_CLAIM * tasks / multiplies));
}

portile_status ptl_cpu_attention_backward(void *state, const ptl_attention_backward *problem,
                                          const portile_cl_events *events)
{
    (void)events;
    ptl_cpu_device *device = state;
    const ptl_attention *forward = &problem->forward;
    _Atomic int64_t next_task = 0;
    call c = {.method =
                  choose_method(problem, &device->unit, atomic_load(&device->forces_matrix_unit)),
              .next_task = &next_task};
    choose_blocks(&c);
    const int64_t row_edges = ptl_cpu_edge_count(&forward->query_starts, forward->sequences);
    const int64_t edges = row_edges + ptl_cpu_edge_count(&forward->key_starts, forward->sequences);
    choose_tasks(&c, ptl_cpu_device_threads(device),
                 device->workspace_limit / (int64_t)sizeof(float) - edges,
                 atomic_load(&device->forced_splits) > 1);
    ptl_note_kernel(c.method.forward->unit,
                    c.tasks.whole_count > 0 ? "attention_backward" : "attention_backward split");

    ptl_cpu_device_lock(device);
    const int64_t floats = c.workers * worker_floats(&c, c.tasks.part_keys);
    const portile_status status =
        ptl_cpu_device_workspace(device, (floats + edges) * (int64_t)sizeof(float), &c.workspace);
    if (status == PORTILE_OK) {
        int32_t *table = (int32_t *)(c.workspace + floats);
        ptl_cpu_find_edges(&forward->query_starts, forward->sequences, forward->queries, table);
        ptl_cpu_find_edges(&forward->key_starts, forward->sequences, forward->keys,
                           table + row_edges);
        c.tasks.blocks.edges = table;
        c.tasks.key_edges = table + row_edges;
        ptl_cpu_pool_run(&device->pool, &(ptl_cpu_job){run_tasks, &c, c.workers, c.workers});
    }
    ptl_cpu_device_unlock(device);
    return status;
}
