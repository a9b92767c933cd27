/* The least that an OpenCL add can cost the host: one launch of a one-line kernel, on Portile's
 * own queue, with its arguments set beforehand. */
#include "cl/runtime/device.h"
#include "cl/runtime/loader.h"
#include "implementation.h"

#include <stdlib.h>

static const char source[] =
    "kernel void add(global const float *a, global const float *b, global float *c)"
    "{ size_t i = get_global_id(0); c[i] = a[i] + b[i]; }";

typedef struct prepared_kernel {
    cl_command_queue queue;
    cl_program program;
    cl_kernel kernel;
} prepared_kernel;

static bool adds(const work *task)
{
    return task->dtype == PORTILE_F32 && !task->trans_b;
}

static outcome open_runner(runner *self)
{
    SET_TEXT(self->caveat, "one launch with its arguments already set");
    SET_TEXT(self->version, "%s", "OpenCL C");
    return OUTCOME_OK;
}

static outcome judge(runner *self, cl_int code)
{
    if (code == CL_SUCCESS)
        return OUTCOME_OK;
    return explain(self, OUTCOME_FAILED, "OpenCL returned status %d", code);
}

static cl_int build(const ptl_cl_device *device, prepared_kernel *made)
{
    const char *text = source;
    cl_int code;
    made->program = ptl_cl.CreateProgramWithSource(device->context, 1, &text, NULL, &code);
    if (code == CL_SUCCESS)
        code = ptl_cl.BuildProgram(made->program, 1, &device->hardware.id, "", NULL, NULL);
    if (code == CL_SUCCESS)
        made->kernel = ptl_cl.CreateKernel(made->program, "add", &code);
    return code;
}

static outcome prepare(runner *self, job *current)
{
    prepared_kernel *made = must_allocate(1, sizeof *made);
    current->prepared = made;
    if (portile_cl_get_queue(self->where->device, &made->queue) != PORTILE_OK)
        return explain(self, OUTCOME_FAILED, "%s", portile_last_error());
    cl_int code = build(target_cl_device(self->where), made);
    for (operand which = OPERAND_A; which <= OPERAND_C && code == CL_SUCCESS; which++) {
        cl_mem buffer;
        if (portile_cl_get_buffer(current->memory[which], &buffer) != PORTILE_OK)
            return explain(self, OUTCOME_FAILED, "%s", portile_last_error());
        code = ptl_cl.SetKernelArg(made->kernel, which, sizeof(cl_mem), &buffer);
    }
    return judge(self, code);
}

static void discard(job *current)
{
    prepared_kernel *made = current->prepared;
    if (made->kernel)
        ptl_cl.ReleaseKernel(made->kernel);
    if (made->program)
        ptl_cl.ReleaseProgram(made->program);
    free(made);
}

/* It covers the set's padding too, so that the driver can choose a round work-group size. */
static outcome call(runner *self, const job *current, int64_t set)
{
    const prepared_kernel *made = current->prepared;
    const size_t items = (size_t)current->set_stride[OPERAND_C];
    const size_t first = (size_t)set * items;
    return judge(self, ptl_cl.EnqueueNDRangeKernel(made->queue, made->kernel, 1, &first, &items,
                                                   NULL, 0, NULL, NULL));
}

static const char *kernel(const job *current)
{
    (void)current;
    return "one element a work-item";
}

const implementation implementation_bare_kernel = {
    .name = "bare-kernel",
    .adds = adds,
    .memory = &portile_storage,
    .serves = target_is_opencl,
    .open = open_runner,
    .prepare = prepare,
    .discard = discard,
    .call = call,
    .wait = wait_for_portile_device,
    .kernel = kernel,
};
