/* Chooses a program for fused attention that the driver takes and that passes its self-test. */
#include "attention.h"

#include "cl/runtime/llvmpipe.h"
#include "launch.h"
#include "passes.h"
#include "self_test.h"
#include "spec.h"

#include <stdio.h>

typedef struct choice {
    const ptl_cl_device *device;
    const ptl_attention *problem;
    ptl_cl_attention_plan plan;
} choice;

static portile_status choose(void *context, const ptl_cl_limits *limits, ptl_cl_spec *spec)
{
    choice *c = context;
    const ptl_cl_hardware *hardware = &c->device->hardware;
    ptl_cl_attention_plan *plan = &c->plan;
    plan->config =
        ptl_cl_attention_config_for(hardware, c->device->unit_local_bytes, limits, &plan->traits);
    if (plan->config.items == 0)
        return PORTILE_OK;
    ptl_cl_plan_attention(c->device, c->problem, plan);
    if (ptl_max(plan->passes[0].tasks, plan->passes[1].tasks) > INT32_MAX ||
        c->problem->heads > INT32_MAX) {
        plan->traits.has_many_tasks = true;
        plan->config = ptl_cl_attention_config_for(hardware, c->device->unit_local_bytes, limits,
                                                   &plan->traits);
        ptl_cl_plan_attention(c->device, c->problem, plan);
    }
    *spec = ptl_cl_attention_spec(hardware, &plan->config, &plan->traits);
    return PORTILE_OK;
}

static void note_kernel(const ptl_cl_attention_plan *plan, ptl_cl_program *program)
{
    const ptl_cl_attention_config *config = &plan->config;
    if (!*program->label)
        (void)snprintf(program->label, sizeof program->label, "attention %dx%dx%d", config->rows,
                       config->keys, config->cols);
    char longer[sizeof program->label + 32];
    const int splits = plan->passes[0].arguments.splits;
    if (splits > 1)
        (void)snprintf(longer, sizeof longer, "%s split-k %d", program->label, splits);
    ptl_note_kernel(ptl_cl_unit_names[config->unit], splits > 1 ? longer : program->label);
}

/* Decoding splits its keys once there are enough, and should not stop to compile then. */
static portile_status prepare_for_splits(ptl_cl_device *device, const ptl_cl_attention_plan *plan)
{
    if (!plan->traits.has_few_rows || plan->workspace_bytes > 0)
        return PORTILE_OK;
    const ptl_cl_spec spec = ptl_cl_combine_spec(plan->traits.has_many_tasks);
    ptl_cl_program *combining = NULL;
    return ptl_cl_get_program(device, &spec, &(int){1}, &combining);
}

static portile_status run(ptl_cl_call *call, const ptl_attention *problem)
{
    ptl_cl_device *device = call->device;
    choice c = {device, problem, {.traits = ptl_cl_attention_traits_of(problem)}};
    c.plan.traits.suits_cpu_loop = ptl_cl_uses_cpu_configuration(device);
    ptl_cl_program *program = NULL;
    do {
        PTL_TRY(ptl_cl_choose_programs(device, choose, &c, 1, &program));
        if (c.plan.config.unit != PTL_CL_FMA && !program->is_tested)
            PTL_TRY(ptl_cl_test_attention(device, &c.plan, program));
    } while (!program->handle);
    const ptl_cl_attention_pass *pass = &c.plan.passes[0];
    const int64_t keys = (int64_t)pass->arguments.splits * c.plan.config.keys;
    if (device->hardware.is_llvmpipe && (pass->task_steps > 1 || keys > PTL_CL_LLVMPIPE_KEYS))
        return ptl_fail(
            PORTILE_UNSUPPORTED,
            "llvmpipe cuts long loops short, so a row may see %d keys, not %d; use another device",
            (int)ptl_min(keys, PTL_CL_LLVMPIPE_KEYS), problem->keys);
    PTL_TRY(prepare_for_splits(device, &c.plan));
    note_kernel(&c.plan, program);
    return ptl_cl_launch_attention(call, problem, &c.plan, program);
}

portile_status ptl_cl_run_attention(void *state, const ptl_attention *problem,
                                    const portile_cl_events *events)
{
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, events, &call));
    return ptl_cl_end_call(&call, run(&call, problem));
}
