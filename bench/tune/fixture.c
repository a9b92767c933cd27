#include "fixture.h"

#include "bench/harness/operands.h"
#include "src/hooks.h"

outcome fixture_open(fixture *loaded, const target *where, const work *task, bool with_values)
{
    *loaded = (fixture){.portile = {.code = &implementation_portile, .where = where},
                        .blocks = work_pattern(task)};
    loaded->current = job_of(task, &loaded->blocks);
    double room = target_usable_bytes(where);
    if (with_values)
        return operands_load(&loaded->portile, &loaded->current, &room);
    for (operand which = OPERAND_A; which <= OPERAND_C; which++) {
        const portile_tensor *view = &loaded->current.call.tensors[which];
        const int64_t bytes = op_elements(view) * portile_dtype_size(view->dtype);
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
    op_pattern_free(&loaded->blocks);
    *loaded = (fixture){0};
}

void impose_choice(const target *where, const ptl_cl_class *products, const ptl_cl_choice *choice)
{
    static ptl_cl_tuned only;
    only.products = *products;
    only.choice = *choice;
    target_cl_device(where)->tuning = (ptl_cl_tuning){&only, choice->tile.unit != NULL};
}

outcome run_dry(fixture *loaded, ptl_cl_dry_run *seen)
{
    portile_device *device = loaded->portile.where->device;
    ptl_force(device, &(ptl_forced){.dry_run = seen});
    const outcome status = loaded->portile.code->call(&loaded->portile, &loaded->current, 0);
    ptl_force(device, &(ptl_forced){0});
    return status;
}
