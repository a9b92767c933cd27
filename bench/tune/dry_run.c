#include "dry_run.h"

#include "bench/harness/operands.h"
#include "cl/gemm/cost.h"
#include "cl/gemm/variant.h"
#include "src/handles.h"

outcome fixture_open(fixture *loaded, const target *where, const work *task, bool with_values)
{
    *loaded = (fixture){.portile = {.code = &implementation_portile, .where = where},
                        .blocks = pattern_create(task),
                        .current = {.task = *task, .blocks = &loaded->blocks}};
    double room = target_usable_bytes(where);
    if (with_values)
        return operands_load(&loaded->portile, &loaded->current, &room);
    for (operand which = OPERAND_A; which <= OPERAND_C; which++) {
        const int64_t bytes = work_elements(task, &loaded->blocks, which) *
                              portile_dtype_size(work_dtype(task, which));
        if (bytes > where->info.max_buffer_bytes)
            return explain(&loaded->portile, OUTCOME_SKIPPED,
                           "an operand is too large for a buffer");
        const outcome status =
            portile_storage.allocate(&loaded->portile, bytes, &loaded->current.memory[which]);
        if (status != OUTCOME_OK)
            return status;
    }
    return implementation_portile.prepare(&loaded->portile, &loaded->current);
}

void fixture_close(fixture *loaded)
{
    operands_unload(&loaded->portile, &loaded->current);
    pattern_free(&loaded->blocks);
    *loaded = (fixture){0};
}

void impose_choice(const target *where, const ptl_cl_class *products, const ptl_cl_choice *choice)
{
    static ptl_cl_tuned only;
    only.products = *products;
    only.choice = *choice;
    ptl_cl_device *device = where->device->state;
    device->tuning = (ptl_cl_tuning){&only, choice->tile.unit != NULL};
}

/* A search leaves hundreds of kernels in the list. Walking it would cost the older ones, such as
 * the model's own, time that they don't lose in a user's program. */
static void move_to_front(ptl_cl_device *device, const ptl_cl_variant *variant)
{
    ptl_cl_variant **link = &device->variants;
    while (*link != variant)
        link = &(*link)->next;
    ptl_cl_variant *moved = *link;
    *link = moved->next;
    moved->next = device->variants;
    device->variants = moved;
}

static dry_run *under_way;

/* Stands in for the back end's product. The process has one thread, so it takes no lock. */
static portile_status plan_only(void *state, const ptl_gemm *product,
                                const portile_cl_events *events)
{
    (void)events;
    ptl_cl_device *device = state;
    ptl_cl_plan *plan = &under_way->plan;
    for (;;) {
        ptl_cl_problem problem;
        ptl_cl_describe(product, &problem);
        under_way->products = ptl_cl_classify(&problem);
        PTL_TRY(ptl_cl_make_plan(device, &problem, plan));
        if (!plan->config.unit)
            return ptl_fail(PORTILE_DRIVER_ERROR, "the device can run no kernel for this product");
        under_way->cycles = ptl_cl_estimate_cycles(&problem.gemm, plan,
                                                   (double)device->hardware.info.compute_units);
        if (!under_way->compiles)
            return PORTILE_OK;
        const ptl_cl_variant *variant = NULL;
        PTL_TRY(ptl_cl_get_variant(device, &plan->config, &variant));
        move_to_front(device, variant);
        if (variant->kernel)
            return PORTILE_OK;
    }
}

outcome run_dry(fixture *loaded, dry_run *seen)
{
    portile_device *device = loaded->portile.where->device;
    const ptl_backend *real = device->backend;
    ptl_backend stand_in = *real;
    stand_in.gemm = plan_only;
    device->backend = &stand_in;
    under_way = seen;
    const outcome status = loaded->portile.code->call(&loaded->portile, &loaded->current, 0);
    under_way = NULL;
    device->backend = real;
    return status;
}
