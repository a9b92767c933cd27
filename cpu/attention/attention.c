/* Fused attention: its plan and its tasks. A task is a block of rows with all of its keys, or, if
 * blocks are few, with one split of them. Both depend on the problem and the unit alone, so the
 * threads and the work space never change a result's bits. */
#include "cpu/attention/block.h"
#include "cpu/attention/state.h"
#include "cpu/operations.h"
#include "src/core/report.h"

#include <math.h>

enum {
    /* The least work space holds one share, beside either all edges or few edges and the states. */
    MOST_SHARE_FLOATS = 1 << 19,
    MOST_STATE_FLOATS = 3 << 17,
    LEAST_BLOCK_ROWS = 64,
    /* Enough for many threads. Decoding's sequences can be very uneven, and its splits are cheap.
     */
    WANTED_TALL_TASKS = 64,
    WANTED_FLAT_TASKS = 512,
    MULTIPLIES_PER_WORKER = 1 << 19,
    MULTIPLIES_PER_CLAIM = 1 << 16,
    /* Reading a key takes about as long as multiplying it by this many rows. */
    ROWS_PER_READ = 8,
};

typedef struct call {
    const ptl_cpu_unit *unit;
    bool is_forced;
    ptl_cpu_row_blocks blocks;
    ptl_cpu_attention_share share;
    int splits, workers;
    int64_t tasks_per_claim;
    int64_t split_floats; /* a task's states, if keys are split */
    float *shares, *states;
    _Atomic int64_t *next_task;
} call;

/* ---- Tasks ---- */

static void run_task(const call *c, const ptl_cpu_attention_worker *worker, int64_t task)
{
    const ptl_cpu_row_block block = ptl_cpu_row_block_at(&c->blocks, task / c->splits);
    if (block.rows == 0)
        return;
    ptl_cpu_key_walk walk = ptl_cpu_start_key_walk(&block, (int)(task % c->splits), c->splits);
    ptl_cpu_attend(worker,
                   ptl_cpu_attention_form_for(block.problem, c->unit, block.rows, c->is_forced),
                   &walk, c->splits > 1 ? c->states + task * c->split_floats : NULL);
}

/* Neighbouring tasks can all be far longer than the rest, so workers draw them from one counter
 * rather than in the pool's lots. */
static void run_tasks(const void *context, int number, int64_t first, int64_t end)
{
    (void)first;
    (void)end;
    const call *c = context;
    const ptl_cpu_attention_worker worker = {c->unit, &c->share,
                                             c->shares + number * c->share.floats};
    const int64_t tasks = c->blocks.count * c->splits;
    for (int64_t task; (task = atomic_fetch_add(c->next_task, c->tasks_per_claim)) < tasks;) {
        for (const int64_t last = ptl_min(task + c->tasks_per_claim, tasks); task < last; task++)
            run_task(c, &worker, task);
    }
}

static void merge_splits(const void *context, int worker, int64_t first, int64_t end)
{
    (void)worker;
    const call *c = context;
    for (int64_t index = first; index < end; index++) {
        const ptl_cpu_row_block block = ptl_cpu_row_block_at(&c->blocks, index);
        float *total = c->states + index * c->splits * c->split_floats;
        for (int split = 1; split < c->splits; split++)
            ptl_cpu_add_states(total + split * c->split_floats, block.rows, block.problem->cols,
                               total);
        ptl_cpu_write_results(&block, c->unit, 0, block.rows, total);
    }
}

/* ---- Planning ---- */

static void choose_blocks(const ptl_attention *problem, const ptl_cpu_attention_form *form, call *c)
{
    int rows = form->block_rows;
    while (rows > LEAST_BLOCK_ROWS &&
           (ptl_cpu_lay_out_share(problem, rows).floats > MOST_SHARE_FLOATS ||
            ptl_cpu_cut_rows(problem, rows).count < WANTED_TALL_TASKS))
        rows /= 2;
    c->blocks = ptl_cpu_cut_rows(problem, (int)ptl_min(rows, ptl_cpu_most_rows(problem)));
    c->share = ptl_cpu_lay_out_share(problem, c->blocks.rows);
}

static void choose_splits(const ptl_attention *problem, bool is_flat, int forced, call *c)
{
    const int64_t blocks = c->blocks.count;
    int64_t wanted = (is_flat ? WANTED_FLAT_TASKS : WANTED_TALL_TASKS) / blocks;
    if (problem->query_starts.memory) /* half of the blocks may be spare ones */
        wanted *= 2;
    c->split_floats =
        ptl_ceil_div(c->blocks.rows * ptl_cpu_state_floats(problem->cols), PTL_CPU_LINE_FLOATS) *
        PTL_CPU_LINE_FLOATS;
    const int64_t useful =
        ptl_ceil_div(ptl_cpu_longest_walk(problem, c->blocks.rows), PTL_CPU_LEAST_SPLIT_KEYS);
    const int64_t fitting = MOST_STATE_FLOATS / c->split_floats / blocks;
    c->splits = (int)ptl_max(1, ptl_min(forced > 0 ? forced : ptl_min(wanted, useful), fitting));
}

static void choose_workers(const ptl_attention *problem, int threads, int64_t room, call *c)
{
    enum { KEYS_PER_ROW_WRITTEN = 16 };
    const int64_t tasks = c->blocks.count * c->splits;
    const double multiplies =
        (double)c->blocks.count * (c->blocks.rows + ROWS_PER_READ) *
        (double)(ptl_cpu_longest_walk(problem, c->blocks.rows) + KEYS_PER_ROW_WRITTEN) *
        (problem->width + problem->cols + PTL_CPU_LINE_FLOATS);
    const int64_t allowed = ptl_min(ptl_min(threads, tasks), room / c->share.floats);
    c->workers = (int)fmax(1, fmin((double)allowed, multiplies / MULTIPLIES_PER_WORKER));
    c->tasks_per_claim = (int64_t)ceil(MULTIPLIES_PER_CLAIM * (double)tasks / multiplies);
}

static void run_call(ptl_cpu_device *device, call *c)
{
    _Atomic int64_t next_task = 0;
    c->next_task = &next_task;
    ptl_cpu_pool_run(&device->pool, &(ptl_cpu_job){run_tasks, c, c->workers, c->workers});
    c->next_task = NULL;
    if (c->splits > 1)
        ptl_cpu_pool_run(&device->pool,
                         &(ptl_cpu_job){merge_splits, c, c->blocks.count, c->workers});
}

portile_status ptl_cpu_attention(void *state, const ptl_attention *problem,
                                 const portile_cl_events *events)
{
    (void)events;
    ptl_cpu_device *device = state;
    call c = {.unit = &device->unit, .is_forced = atomic_load(&device->forces_matrix_unit)};
    /* Packed sequences are judged by their mean, though each block chooses its own form. */
    const int64_t usual_rows =
        ptl_ceil_div(ptl_cpu_most_rows(problem),
                     problem->query_starts.memory ? ptl_max(problem->sequences, 1) : 1);
    const ptl_cpu_attention_form *form =
        ptl_cpu_attention_form_for(problem, c.unit, usual_rows, c.is_forced);
    const bool is_flat = form == &c.unit->attention.flat;
    choose_blocks(problem, form, &c);
    choose_splits(problem, is_flat, atomic_load(&device->forced_splits), &c);
    const int64_t state_floats = c.splits > 1 ? c.blocks.count * c.splits * c.split_floats : 0;
    const int64_t common_floats =
        state_floats + ptl_cpu_edge_count(&problem->query_starts, problem->sequences);
    choose_workers(problem, ptl_cpu_device_threads(device),
                   device->workspace_limit / (int64_t)sizeof(float) - common_floats, &c);
    static const char *const names[2][2] = {{"attention", "attention split"},
                                            {"attention flat", "attention flat split"}};
    ptl_note_kernel(form->unit, names[is_flat][c.splits > 1]);

    ptl_cpu_device_lock(device);
    const int64_t share_floats = c.workers * c.share.floats;
    const portile_status status = ptl_cpu_device_workspace(
        device, (share_floats + common_floats) * (int64_t)sizeof(float), &c.shares);
    if (status == PORTILE_OK) {
        c.states = c.shares + share_floats;
        int32_t *edges = (int32_t *)(c.states + state_floats);
        ptl_cpu_find_edges(&problem->query_starts, problem->sequences, problem->queries, edges);
        c.blocks.edges = edges;
        run_call(device, &c);
    }
    ptl_cpu_device_unlock(device);
    return status;
}
