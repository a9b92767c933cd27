/* Shares softmax's rows out among threads. */
#include "cpu/operations.h"
#include "cpu/softmax/row.h"
#include "src/core/report.h"

#include <float.h>
#include <math.h>

enum {
    ELEMENTS_PER_WORKER = 16384,
    WORKER_BYTES = 2 * sizeof(float) * PTL_CPU_SOFTMAX_BUFFER,
    /* Fewer targets than this are sliced. Threads have no say, as slices decide the bits. */
    WANTED_TASKS = 64,
    LINE_DOUBLES = PTL_CPU_LINE_BYTES / sizeof(double),
};

typedef struct call {
    const ptl_softmax *problem;
    const ptl_cpu_unit *unit;
    int workers;
    float *workspace; /* each worker's buffers, and then any sums */

    /* For a shared d_rel_logits. A task sums a slice of one target's sharers, in their order. */
    int64_t targets, slices;
    int64_t window_cols;
    int64_t first_col; /* of the present window */
} call;

static ptl_cpu_softmax_row row_for(const call *c, int worker)
{
    float *buffers = c->workspace + (int64_t)worker * 2 * PTL_CPU_SOFTMAX_BUFFER;
    return (ptl_cpu_softmax_row){.problem = c->problem,
                                 .unit = c->unit,
                                 .values = buffers,
                                 .others = buffers + PTL_CPU_SOFTMAX_BUFFER};
}

static void run_rows(const void *context, int worker, int64_t first, int64_t end)
{
    const call *c = context;
    const int64_t rows = c->problem->rows;
    ptl_cpu_softmax_row r = row_for(c, worker);
    for (int64_t batch = first / rows, number = first % rows; first < end; batch++, number = 0) {
        ptl_cpu_softmax_enter(&r, batch);
        for (; number < rows && first < end; number++, first++)
            ptl_cpu_softmax_run_row(&r, number);
    }
}

/* ---- A shared d_rel_logits ---- */

/* Enters one of the matrices that share a target, and returns the first of its rows that does. */
static int64_t enter_sharer(ptl_cpu_softmax_row *r, int64_t target, int64_t matrix)
{
    const ptl_softmax *problem = r->problem;
    const int64_t own_rows = problem->rows / problem->sharing_rows;
    int64_t own = target / own_rows;
    int64_t batch = 0;
    int64_t place = 1;
    for (int axis = problem->batch.rank - 1; axis >= 0; axis--) {
        const int64_t length = problem->batch.shape[axis];
        int64_t *digits = problem->relative.batch_strides[axis] == 0 ? &matrix : &own;
        batch += *digits % length * place;
        *digits /= length;
        place *= length;
    }
    ptl_cpu_softmax_enter(r, batch);
    return target % own_rows;
}

/* Each slice has its own. Whole targets use their worker's. */
static ptl_cpu_window window_at(const call *c, int64_t index)
{
    double *sums = (double *)(c->workspace + (int64_t)c->workers * 2 * PTL_CPU_SOFTMAX_BUFFER);
    return (ptl_cpu_window){sums + index * c->window_cols, c->first_col,
                            ptl_min(c->first_col + c->window_cols, c->problem->extent)};
}

/* Adds up a target's slices, of which `window` is the first, and rounds them. */
static void store_target(const call *c, int worker, int64_t target, ptl_cpu_window window)
{
    const int64_t cols = window.end - window.first;
    for (int64_t slice = 1; slice < c->slices; slice++) {
        for (int64_t i = 0; i < cols; i++)
            window.sums[i] += window.sums[slice * c->window_cols + i];
    }
    ptl_cpu_softmax_row r = row_for(c, worker);
    const int64_t number = enter_sharer(&r, target, 0);
    for (int64_t first = 0; first < cols; first += PTL_CPU_SOFTMAX_SEGMENT) {
        const int count = (int)ptl_min(cols - first, PTL_CPU_SOFTMAX_SEGMENT);
        for (int i = 0; i < count; i++) {
            const double sum = window.sums[first + i];
            r.values[i] = (float)(fabs(sum) < FLT_MIN ? 0 : sum);
        }
        const ptl_cpu_view to = ptl_cpu_view_of_matrix(&c->problem->relative, r.relative_offset,
                                                       number, window.first + first);
        c->unit->epilogue(r.values, 0, 1, count, (ptl_cpu_scale){1, 0}, &to);
    }
}

static void sum_slice(const call *c, int worker, int64_t task, ptl_cpu_window window)
{
    const int64_t sharers = ptl_softmax_sharers(c->problem);
    const int64_t rows = c->problem->sharing_rows;
    const int64_t each = ptl_ceil_div(sharers, c->slices);
    int64_t sharer = task % c->slices * each;
    const int64_t end = ptl_min(sharer + each, sharers);
    ptl_cpu_softmax_row r = row_for(c, worker);
    r.window = &window;
    memset(window.sums, 0, (size_t)(window.end - window.first) * sizeof(double));
    while (sharer < end) {
        const int64_t first_row = enter_sharer(&r, task / c->slices, sharer / rows);
        for (int64_t row = sharer % rows; row < rows && sharer < end; row++, sharer++)
            ptl_cpu_softmax_run_row(&r, first_row + row);
    }
}

static void sum_slices(const void *context, int worker, int64_t first, int64_t end)
{
    const call *c = context;
    for (int64_t task = first; task < end; task++) {
        const ptl_cpu_window window = window_at(c, c->slices > 1 ? task : worker);
        sum_slice(c, worker, task, window);
        if (c->slices == 1)
            store_target(c, worker, task, window);
    }
}

static void store_sliced_targets(const void *context, int worker, int64_t first, int64_t end)
{
    const call *c = context;
    for (int64_t target = first; target < end; target++)
        store_target(c, worker, target, window_at(c, target * c->slices));
}

/* Returns the bytes of the sums. If whole rows of them don't fit `room`, they go a window at a
 * time, which changes no bits. */
static int64_t size_sums(call *c, int64_t room)
{
    const ptl_softmax *problem = c->problem;
    const int64_t sharers = ptl_softmax_sharers(problem);
    c->targets = problem->batch.count * problem->rows / sharers;
    /* A slice must have enough entries to pay for its own sums. */
    const int64_t affordable = sharers * ptl_softmax_row_entries(problem) / 4 / problem->extent;
    const int64_t wanted = ptl_min(ptl_ceil_div(WANTED_TASKS, c->targets), sharers);
    c->slices = ptl_max(1, ptl_min(wanted, affordable));
    const int64_t windows =
        c->slices > 1 ? c->targets * c->slices : ptl_min(c->workers, c->targets);
    const int64_t lines =
        ptl_min(ptl_ceil_div(problem->extent, LINE_DOUBLES), room / windows / PTL_CPU_LINE_BYTES);
    c->window_cols = lines * LINE_DOUBLES;
    return windows * lines * PTL_CPU_LINE_BYTES;
}

static void run_shared(ptl_cpu_pool *pool, call *c)
{
    for (; c->first_col < c->problem->extent; c->first_col += c->window_cols) {
        ptl_cpu_pool_run(pool, &(ptl_cpu_job){sum_slices, c, c->targets * c->slices, c->workers});
        if (c->slices > 1)
            ptl_cpu_pool_run(pool, &(ptl_cpu_job){store_sliced_targets, c, c->targets, c->workers});
    }
}

/* ---- The call ---- */

static int count_workers(ptl_cpu_device *device, const ptl_softmax *problem, int64_t rows)
{
    const int64_t sharers = ptl_softmax_sharers(problem);
    const int64_t elements = ptl_softmax_row_entries(problem) + problem->extent / sharers + 1;
    const int64_t wanted = rows / ptl_ceil_div(ELEMENTS_PER_WORKER, elements);
    const int64_t room = sharers > 1 ? device->workspace_limit / 2 : device->workspace_limit;
    return (int)ptl_max(
        1, ptl_min(ptl_min(ptl_cpu_device_threads(device), wanted), room / WORKER_BYTES));
}

portile_status ptl_cpu_softmax(void *state, const ptl_softmax *problem,
                               const portile_cl_events *events)
{
    (void)events;
    ptl_cpu_device *device = state;
    const int64_t rows = problem->batch.count * problem->rows;
    const bool is_shared = ptl_softmax_sharers(problem) > 1;
    call c = {
        .problem = problem, .unit = &device->unit, .workers = count_workers(device, problem, rows)};
    int64_t bytes = (int64_t)c.workers * WORKER_BYTES;
    if (is_shared)
        bytes += size_sums(&c, device->workspace_limit - bytes);
    ptl_note_kernel(device->unit.tile.unit, problem->is_backward ? "softmax backward" : "softmax");
    ptl_cpu_device_lock(device);
    const portile_status status = ptl_cpu_device_workspace(device, bytes, &c.workspace);
    if (status == PORTILE_OK && is_shared)
        run_shared(&device->pool, &c);
    else if (status == PORTILE_OK)
        ptl_cpu_pool_run(&device->pool, &(ptl_cpu_job){run_rows, &c, rows, c.workers});
    ptl_cpu_device_unlock(device);
    return status;
}
