/* Chooses a GEMM's unit, plans it, and runs its passes on the pool. */
#include "cpu/gemm/epilogue.h"
#include "cpu/gemm/planner.h"
#include "cpu/gemm/small.h"
#include "cpu/gemm/sparse_a.h"
#include "cpu/gemm/survey.h"
#include "cpu/gemm/task.h"
#include "cpu/gemm/tiling.h"
#include "cpu/operations.h"
#include "src/core/report.h"

typedef struct call {
    ptl_cpu_gemm_plan plan;
    float *workspace;
    ptl_cpu_survey *survey;
} call;

/* One pass over the plan's tasks. */
typedef struct pass {
    const call *gemm;
    void (*run)(const ptl_cpu_task *task);
    bool is_once_a_tile; /* only the task of each tile's first slice runs */
} pass;

static void run_tasks(const void *context, int worker, int64_t first, int64_t end)
{
    const pass *now = context;
    const ptl_cpu_gemm_plan *plan = &now->gemm->plan;
    ptl_cpu_task task = {
        .plan = plan,
        .share = now->gemm->workspace + worker * plan->share.end,
        .partials = now->gemm->workspace + plan->workers * plan->share.end,
        .survey = now->gemm->survey,
    };
    if (plan->is_small && now->run == ptl_cpu_run_task) {
        ptl_cpu_run_small_tasks(&task, first, end);
        return;
    }
    for (int64_t number = first; number < end; number++) {
        ptl_cpu_locate_task(&task, number);
        if (task.slice == 0 || !now->is_once_a_tile)
            now->run(&task);
    }
}

static const char *describe(const ptl_gemm *gemm, const ptl_cpu_gemm_plan *plan)
{
    const bool is_split = plan->slices > 1;
    if (gemm->a.kind == PTL_PAIRS)
        return is_split ? "pairs split-k" : "pairs";
    if (gemm->a.kind == PTL_BLOCKS)
        return "dsd";
    if (gemm->b.kind == PTL_BLOCKS)
        return "dds";
    if (gemm->c.kind == PTL_BLOCKS)
        return "sdd";
    if (plan->schedule == PTL_CPU_ONE_ROW)
        return is_split ? "vector split-k" : "vector";
    return is_split ? "dense split-k" : "dense";
}

static void run_pass(ptl_cpu_device *device, pass now)
{
    const ptl_cpu_gemm_plan *plan = &now.gemm->plan;
    ptl_cpu_pool_run(&device->pool, &(ptl_cpu_job){run_tasks, &now, plan->tasks, plan->workers});
}

/* Whether a finished c is as good as if the unit had kept subnormals. */
static bool result_stands(ptl_cpu_device *device, const call *gemm)
{
    const ptl_cpu_underflow underflow = ptl_cpu_judge_survey(gemm->survey, &gemm->plan.gemm);
    if (underflow != PTL_CPU_TERMS_UNDERFLOW || gemm->plan.schedule == PTL_CPU_SPARSE_C)
        return underflow == PTL_CPU_NO_UNDERFLOW;
    run_pass(device, (pass){gemm, ptl_cpu_survey_results, .is_once_a_tile = true});
    return !atomic_load(&gemm->survey->has_small_results);
}

static void multiply(ptl_cpu_device *device, const call *gemm)
{
    const ptl_cpu_gemm_plan *plan = &gemm->plan;
    for (int i = 0; plan->schedule == PTL_CPU_SPARSE_A && i < plan->workers; i++)
        ptl_cpu_forget_held_b(plan, gemm->workspace + i * plan->share.end);
    run_pass(device, (pass){gemm, .run = ptl_cpu_run_task});
    if (gemm->plan.slices > 1)
        run_pass(device, (pass){gemm, ptl_cpu_store_partials, .is_once_a_tile = true});
}

/* After a survey that found underflow. Returns false if the values leave no room for lifting. */
static bool multiply_lifted(ptl_cpu_device *device, const call *surveyed)
{
    ptl_cpu_survey headroom;
    ptl_cpu_start_survey(&headroom);
    call lifted = {surveyed->plan, surveyed->workspace, &headroom};
    ptl_cpu_unit *unit = &lifted.plan.unit;
    unit->least_magnitude = unit->least_headroom;
    run_pass(device, (pass){&lifted, .run = ptl_cpu_survey_task});
    unit->least_magnitude = NULL;
    if (!ptl_cpu_choose_lifts(surveyed->survey, &headroom, &lifted.plan))
        return false;
    multiply(device, &lifted);
    return true;
}

/* `is_done` is false if the values don't suit the unit. Then c is as it was, if beta needs that. */
static portile_status run_on_unit(ptl_cpu_device *device, const ptl_cpu_unit *unit,
                                  const ptl_gemm *gemm, bool *is_done)
{
    const ptl_cpu_resources resources = {
        .unit = unit,
        .caches = device->caches,
        .threads = ptl_cpu_device_threads_locked(device),
        .workspace_bytes = device->workspace_limit,
        .forced_slices = atomic_load(&device->forced_splits),
    };
    call planned;
    ptl_cpu_gemm_plan *plan = &planned.plan;
    ptl_cpu_survey survey;
    ptl_cpu_start_survey(&survey);
    planned.survey = &survey;
    ptl_cpu_plan_gemm(gemm, &resources, plan);
    ptl_note_kernel(unit->tile.unit, describe(gemm, plan));

    const int64_t floats = plan->workers * plan->share.end + plan->partial_floats;
    PTL_TRY(ptl_cpu_device_workspace(device, floats * (int64_t)sizeof(float), &planned.workspace));
    if (unit->least_magnitude && gemm->beta != 0) {
        run_pass(device, (pass){&planned, .run = ptl_cpu_survey_task});
        if (ptl_cpu_judge_survey(&survey, &plan->gemm) != PTL_CPU_NO_UNDERFLOW) {
            *is_done = multiply_lifted(device, &planned);
            return PORTILE_OK;
        }
        plan->unit.least_magnitude = NULL;
    }
    multiply(device, &planned);
    *is_done = !plan->unit.least_magnitude || result_stands(device, &planned) ||
               multiply_lifted(device, &planned);
    return PORTILE_OK;
}

static portile_status run_locked(ptl_cpu_device *device, const ptl_gemm *gemm)
{
    bool is_done = false;
    if (device->unit.take_over) {
        ptl_cpu_unit unit = device->unit;
        if (unit.take_over(gemm, atomic_load(&device->forces_matrix_unit), &unit))
            PTL_TRY(run_on_unit(device, &unit, gemm, &is_done));
    }
    return is_done ? PORTILE_OK : run_on_unit(device, &device->unit, gemm, &is_done);
}

portile_status ptl_cpu_gemm(void *state, const ptl_gemm *gemm, const portile_cl_events *events)
{
    (void)events;
    ptl_cpu_device *device = state;
    ptl_cpu_device_lock(device);
    const portile_status status = run_locked(device, gemm);
    ptl_cpu_device_unlock(device);
    return status;
}

static ptl_tile tile_of(const ptl_cpu_device *device, const ptl_cpu_unit *unit)
{
    const ptl_cpu_tile tile = ptl_cpu_fit_tile(unit, &device->caches);
    return (ptl_tile){tile.unit, tile.m, tile.n, tile.k, .warp_m = tile.mr, .warp_n = tile.nr};
}

int ptl_cpu_list_tiles(void *state, ptl_tile *tiles, int capacity)
{
    const ptl_cpu_device *device = state;
    ptl_cpu_unit unit = device->unit;
    int count = 0;
    if (count < capacity)
        tiles[count++] = tile_of(device, &unit);
    const ptl_gemm bf16_gemm = {.k = 1, .a.dtype = PORTILE_BF16};
    if (count < capacity && unit.take_over && unit.take_over(&bf16_gemm, true, &unit))
        tiles[count++] = tile_of(device, &unit);
    return count;
}
