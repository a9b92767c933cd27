/* Chooses a product's unit, plans it, and runs its passes on the pool. */
#include "cpu/gemm/gemm.h"

#include "cpu/gemm/epilogue.h"
#include "cpu/gemm/range.h"
#include "cpu/gemm/small.h"
#include "cpu/gemm/task.h"
#include "src/core/report.h"

typedef struct call {
    ptl_cpu_plan plan;
    float *workspace;
    ptl_cpu_survey *survey;
} call;

static ptl_cpu_task task_for_worker(const call *product, int worker)
{
    const ptl_cpu_plan *plan = &product->plan;
    return (ptl_cpu_task){
        .plan = plan,
        .share = product->workspace + worker * plan->share.end,
        .partials = product->workspace + plan->workers * plan->share.end,
        .survey = product->survey,
    };
}

static void run_tasks(const void *context, int worker, int64_t first, int64_t end)
{
    ptl_cpu_task task = task_for_worker(context, worker);
    if (task.plan->is_small) {
        ptl_cpu_run_small_tasks(&task, first, end);
        return;
    }
    for (int64_t number = first; number < end; number++) {
        ptl_cpu_locate_task(&task, number);
        ptl_cpu_run_task(&task);
    }
}

static void survey_tasks(const void *context, int worker, int64_t first, int64_t end)
{
    ptl_cpu_task task = task_for_worker(context, worker);
    for (int64_t number = first; number < end; number++) {
        ptl_cpu_locate_task(&task, number);
        ptl_cpu_survey_task(&task);
    }
}

static void survey_results(const void *context, int worker, int64_t first, int64_t end)
{
    ptl_cpu_task task = task_for_worker(context, worker);
    for (int64_t number = first; number < end; number++) {
        ptl_cpu_locate_task(&task, number);
        if (task.slice == 0)
            ptl_cpu_survey_results(&task);
    }
}

/* The second pass over the same tasks, in which each tile's first slice gathers the others. */
static void gather_slices(const void *context, int worker, int64_t first, int64_t end)
{
    ptl_cpu_task task = task_for_worker(context, worker);
    for (int64_t number = first; number < end; number++) {
        ptl_cpu_locate_task(&task, number);
        if (task.slice == 0)
            ptl_cpu_store_partials(&task);
    }
}

static const char *describe(const ptl_product *product, const ptl_cpu_plan *plan)
{
    const bool is_split = plan->slices > 1;
    if (product->a.kind == PTL_PAIRS)
        return is_split ? "pairs split-k" : "pairs";
    if (product->a.kind == PTL_BLOCKS)
        return "dsd";
    if (product->b.kind == PTL_BLOCKS)
        return "dds";
    if (product->c.kind == PTL_BLOCKS)
        return "sdd";
    if (plan->schedule == PTL_CPU_ONE_ROW)
        return is_split ? "vector split-k" : "vector";
    return is_split ? "dense split-k" : "dense";
}

static void run_pass(ptl_cpu_device *device, const call *product, ptl_cpu_tasks_fn *pass)
{
    const ptl_cpu_plan *plan = &product->plan;
    ptl_cpu_pool_run(&device->pool, &(ptl_cpu_job){pass, product, plan->tasks, plan->workers});
}

/* Whether a finished c is as good as if the unit had kept subnormals. */
static bool result_stands(ptl_cpu_device *device, const call *product)
{
    const ptl_cpu_underflow underflow =
        ptl_cpu_judge_survey(product->survey, &product->plan.product);
    if (underflow != PTL_CPU_TERMS_UNDERFLOW || product->plan.schedule == PTL_CPU_SPARSE_C)
        return underflow == PTL_CPU_NO_UNDERFLOW;
    run_pass(device, product, survey_results);
    return !atomic_load(&product->survey->has_small_results);
}

/* `is_done` is false if the values don't suit the unit. Then c is as it was, if beta needs that. */
static portile_status run_on_unit(ptl_cpu_device *device, const ptl_cpu_unit *unit,
                                  const ptl_product *product, bool *is_done)
{
    const ptl_cpu_resources resources = {
        .unit = unit,
        .caches = device->caches,
        .threads = device->threads,
        .workspace_bytes = device->workspace_limit,
        .forced_slices = atomic_load(&device->forced_splits),
    };
    call planned;
    ptl_cpu_plan *plan = &planned.plan;
    ptl_cpu_survey survey;
    ptl_cpu_start_survey(&survey);
    planned.survey = &survey;
    ptl_cpu_plan_product(product, &resources, plan);
    ptl_note_kernel(unit->tile.unit, describe(product, plan));

    const int64_t floats = plan->workers * plan->share.end + plan->partial_floats;
    PTL_TRY(ptl_cpu_device_workspace(device, floats * (int64_t)sizeof(float), &planned.workspace));
    if (unit->least_magnitude && product->beta != 0) {
        run_pass(device, &planned, survey_tasks);
        if (ptl_cpu_judge_survey(&survey, &plan->product) != PTL_CPU_NO_UNDERFLOW)
            return PORTILE_OK;
        plan->unit.least_magnitude = NULL;
    }
    run_pass(device, &planned, run_tasks);
    if (plan->slices > 1)
        run_pass(device, &planned, gather_slices);
    *is_done = !plan->unit.least_magnitude || result_stands(device, &planned);
    return PORTILE_OK;
}

static portile_status run_locked(ptl_cpu_device *device, const ptl_product *product)
{
    bool is_done = false;
    if (device->unit.take_over) {
        ptl_cpu_unit unit = device->unit;
        if (unit.take_over(product, atomic_load(&device->forces_matrix_unit), &unit))
            PTL_TRY(run_on_unit(device, &unit, product, &is_done));
    }
    return is_done ? PORTILE_OK : run_on_unit(device, &device->unit, product, &is_done);
}

portile_status ptl_cpu_product(ptl_cpu_device *device, const ptl_product *product)
{
    ptl_cpu_device_lock(device);
    const portile_status status = run_locked(device, product);
    ptl_cpu_device_unlock(device);
    return status;
}
