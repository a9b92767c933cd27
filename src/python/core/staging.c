#include "staging.h"

#include "src/core/report.h"

#include <stdlib.h>

static int64_t packed_bytes(const portile_tensor *view)
{
    /* An overflow is left for the library to refuse. */
    uint64_t bytes = (uint64_t)portile_dtype_size(view->dtype);
    for (int axis = 0; axis < view->rank; axis++)
        bytes *= (uint64_t)view->shape[axis];
    return (int64_t)bytes;
}

static bool is_packed_on_host(const operand *array)
{
    uint64_t stride = 1;
    for (int axis = array->view.rank - 1; axis >= 0; axis--) {
        if (array->view.shape[axis] > 1 && (uint64_t)array->view.strides[axis] != stride)
            return false;
        stride *= (uint64_t)array->view.shape[axis];
    }
    return !array->device;
}

static portile_status copy_through_host(const portile_tensor *source, const portile_tensor *target)
{
    const int64_t bytes = packed_bytes(source);
    if (bytes == 0)
        return PORTILE_OK;
    void *packed = malloc((size_t)bytes);
    if (!packed)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a copy of %lld bytes",
                        (long long)bytes);
    portile_status status = portile_tensor_read(source, packed, bytes);
    if (status == PORTILE_OK)
        status = portile_tensor_write(target, packed, bytes);
    free(packed);
    return status;
}

portile_status stage_packed(portile_device *device, const operand *source, portile_tensor *made)
{
    const portile_tensor *view = &source->view;
    PTL_TRY(portile_tensor_create(device, view->dtype, view->rank, view->shape, NULL, made));
    if (portile_buffer_device(view->buffer) == device)
        return portile_copy(device, view, made, NULL);
    if (is_packed_on_host(source))
        return portile_tensor_write(made, source->first, packed_bytes(view));
    return copy_through_host(view, made);
}

portile_status stage_input(portile_device *device, const operand *source, portile_tensor *made)
{
    const portile_tensor *view = &source->view;
    operand distinct = *source;
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->strides[axis] == 0 && view->shape[axis] > 1)
            distinct.view.shape[axis] = 1;
    }

    /* Memory with no gaps, such as a transposed matrix, goes as it lies. */
    const int64_t span = portile_buffer_size(view->buffer);
    if (span <= packed_bytes(&distinct.view)) {
        *made = *view;
        made->buffer = NULL;
        PTL_TRY(portile_buffer_create(device, span, &made->buffer));
        const int64_t before_first = view->offset * portile_dtype_size(view->dtype);
        return span ? portile_buffer_write(made->buffer, 0, source->first - before_first, span)
                    : PORTILE_OK;
    }

    PTL_TRY(stage_packed(device, &distinct, made));
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->strides[axis] == 0)
            made->strides[axis] = 0;
        made->shape[axis] = view->shape[axis];
    }
    return PORTILE_OK;
}

portile_status stage_back(const portile_tensor *source, const operand *target)
{
    if (is_packed_on_host(target))
        return portile_tensor_read(source, target->first, packed_bytes(&target->view));
    return copy_through_host(source, &target->view);
}
