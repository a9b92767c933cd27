/* Copies between views and packed host data. */
#include "src/check/overlap.h"
#include "src/ops/elementwise.h"

#include <inttypes.h>
#include <stdio.h>

typedef enum direction { TO_HOST, TO_DEVICE } direction;

static bool is_packed(const ptl_view *view)
{
    int64_t stride = 1;
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        if (view->shape[axis] > 1 && view->strides[axis] != stride)
            return false;
        stride *= view->shape[axis];
    }
    return true;
}

/* The host data as a view of the same shape. */
static ptl_view packed_like(const ptl_view *view, const ptl_memory *memory)
{
    ptl_view packed = *view;
    packed.name = "data";
    packed.memory = memory;
    packed.offset = packed.lowest = 0;
    packed.highest = view->count - 1;
    (void)ptl_row_major_strides(view->rank, view->shape, packed.strides);
    return packed;
}

static ptl_elementwise describe_copy(const ptl_view *view, const ptl_view *packed, direction way)
{
    return way == TO_DEVICE ? ptl_describe_elementwise(packed, NULL, view)
                            : ptl_describe_elementwise(view, NULL, packed);
}

static portile_status copy_on_host(portile_device *device, const ptl_view *view, void *data,
                                   int64_t bytes, direction way)
{
    const int size = view->element_bytes;
    if ((uintptr_t)data % (unsigned)size != 0)
        return ptl_fail(PORTILE_INVALID, "data is not aligned to its elements' %d bytes", size);
    const ptl_memory memory = ptl_host_memory(data, bytes);
    const ptl_view packed = packed_like(view, &memory);
    PTL_TRY(ptl_check_disjoint(&packed, view));
    const ptl_elementwise copy = describe_copy(view, &packed, way);
    /* A transfer is no operation, and leaves the last kernel's name alone. */
    char kernel[PTL_KERNEL_NAME_SIZE];
    (void)snprintf(kernel, sizeof kernel, "%s", portile_last_kernel());
    const portile_status status = device->backend->elementwise(device->state, &copy, NULL);
    ptl_note_kernel(kernel, "");
    return status;
}

/* Goes through the work space, in pieces that are consecutive in the host data. */
static portile_status copy_in_pieces(portile_device *device, const ptl_view *view, char *data,
                                     direction way)
{
    const int size = view->element_bytes;
    const int64_t limit = ptl_min(device->workspace_bytes, device->info.max_buffer_bytes) / size;
    int cut = view->rank - 1;
    int64_t inner = 1; /* the elements behind the axis that is cut */
    while (cut > 0 && inner * view->shape[cut] <= limit)
        inner *= view->shape[cut--];

    for (int64_t done = 0; done < view->count;) {
        ptl_view piece = *view;
        int64_t rest = done / inner;
        for (int axis = cut; axis >= 0; axis--) {
            const int64_t index = rest % view->shape[axis];
            rest /= view->shape[axis];
            piece.offset += index * view->strides[axis];
            piece.shape[axis] = axis == cut ? ptl_min(limit / inner, view->shape[axis] - index) : 1;
        }
        piece.count = piece.shape[cut] * inner;
        const ptl_view packed = packed_like(&piece, NULL);
        const ptl_elementwise copy = describe_copy(&piece, &packed, way);
        PTL_TRY(device->backend->transfer(device->state, &copy, data + done * size,
                                          piece.count * size));
        done += piece.count;
    }
    return PORTILE_OK;
}

static portile_status transfer(const portile_tensor *tensor, void *data, int64_t bytes,
                               direction way)
{
    ptl_view view;
    PTL_TRY(ptl_check_view("tensor", tensor, &view));
    const int size = view.element_bytes;
    if (bytes != view.count * size)
        return ptl_fail(PORTILE_INVALID,
                        "bytes is %" PRId64 ", but a packed %s tensor of shape %s has %" PRId64,
                        bytes, portile_dtype_name(view.dtype), PTL_SHAPE_OF(&view),
                        view.count * size);
    if (bytes == 0)
        return PORTILE_OK;
    PTL_REQUIRE(data);

    portile_device *device = tensor->buffer->device;
    const ptl_backend *backend = device->backend;
    if (is_packed(&view))
        return way == TO_DEVICE
                   ? backend->write(device->state, view.memory, view.offset * size, data, bytes)
                   : backend->read(device->state, view.memory, view.offset * size, data, bytes);
    view.role = way == TO_DEVICE ? PTL_WRITTEN : PTL_READ;
    PTL_TRY(ptl_check_access(&view, 1));
    return backend->is_host ? copy_on_host(device, &view, data, bytes, way)
                            : copy_in_pieces(device, &view, data, way);
}

portile_status ptl_write_tensor(const portile_tensor *tensor, const void *data, int64_t bytes)
{
    return transfer(tensor, (void *)data, bytes, TO_DEVICE);
}

portile_status portile_tensor_write(const portile_tensor *tensor, const void *data, int64_t bytes)
{
    ptl_enter(__func__);
    return ptl_write_tensor(tensor, data, bytes);
}

portile_status portile_tensor_read(const portile_tensor *tensor, void *data, int64_t bytes)
{
    ptl_enter(__func__);
    return transfer(tensor, data, bytes, TO_HOST);
}
