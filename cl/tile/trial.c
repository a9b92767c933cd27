#include "trial.h"

#include "cl/runtime/buffers.h"
#include "cl/runtime/tensor_maps.h"
#include "self_test.h"

#include <stdlib.h>

ptl_matrix ptl_cl_place(ptl_cl_trial *trial, portile_dtype dtype, int rows, int cols)
{
    const ptl_matrix x = {.memory = &trial->memory,
                          .dtype = dtype,
                          .offset = trial->memory.bytes / ptl_dtype_size(dtype),
                          .row_stride = cols,
                          .col_stride = 1};
    trial->memory.bytes += ptl_ceil_div((int64_t)rows * cols * ptl_dtype_size(dtype), 16) * 16;
    return x;
}

void ptl_cl_set_element(ptl_cl_trial *trial, const ptl_matrix *x, int row, int col, float value)
{
    const int64_t at = x->offset + row * x->row_stride + col;
    if (x->dtype == PORTILE_F32)
        ((float *)trial->host)[at] = value;
    else
        ((uint16_t *)trial->host)[at] = (uint16_t)ptl_cl_encode(x->dtype, value);
}

portile_status ptl_cl_upload_trial(ptl_cl_trial *trial)
{
    cl_mem buffer = NULL;
    PTL_TRY(ptl_cl_create_buffer(trial->call.device, CL_MEM_READ_WRITE, trial->memory.bytes,
                                 trial->host, &buffer));
    trial->memory.handle = buffer;
    return PORTILE_OK;
}

portile_status ptl_cl_download_trial(ptl_cl_trial *trial)
{
    return ptl_cl_read(trial->call.device, &trial->memory, 0, trial->host, trial->memory.bytes);
}

/* The device's own queue may be held up by work that is yet to be released, and its work space and
 * tensor maps may be in use. So the test has a device of its own in the same context. */
portile_status ptl_cl_try_program(ptl_cl_device *device, ptl_cl_program *program,
                                  portile_status (*test)(ptl_cl_trial *trial, const void *context),
                                  const void *context)
{
    ptl_cl_device aside = {.hardware = device->hardware,
                           .context = device->context,
                           .workspace_limit = device->workspace_limit,
                           .backlog.is_shared = true,
                           .forced.splits = 1};
    cl_int error = CL_SUCCESS;
    aside.queue = ptl_cl.CreateCommandQueue(device->context, device->hardware.id, 0, &error);
    PTL_TRY(ptl_cl_check(device, error, "creating a queue"));
    ptl_cl_trial trial = {.call.device = &aside};
    portile_status status = test(&trial, context);
    if (status != PORTILE_OK)
        status = ptl_cl_drain(&aside, status);
    free(trial.host);
    ptl_cl_release(&trial.memory);
    ptl_cl_release(&aside.workspace);
    ptl_cl_free_maps(aside.maps);
    (void)ptl_cl.ReleaseCommandQueue(aside.queue);
    if (atomic_load(&aside.is_lost))
        atomic_store(&device->is_lost, true);
    program->is_tested = status == PORTILE_OK;
    if (status != PORTILE_UNSUPPORTED)
        return status;
    ptl_cl_reject_program(device, program);
    return PORTILE_OK;
}
