/* The helpers that make and reshape views. */
#include "src/check/view.h"

#include <inttypes.h>

/* Everything but the buffer and the offset. */
static portile_status lay_out(const char *name, portile_dtype dtype, int rank, const int64_t *shape,
                              const int64_t *strides, portile_tensor *tensor, int64_t *count)
{
    PTL_TRY(ptl_check_shape(name, dtype, rank, shape, count));
    *tensor = (portile_tensor){.dtype = dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        tensor->shape[axis] = shape[axis];
        tensor->strides[axis] = strides ? strides[axis] : 0;
    }
    return strides ? PORTILE_OK : ptl_row_major_strides(rank, shape, tensor->strides);
}

portile_status portile_tensor_create(portile_device *device, portile_dtype dtype, int rank,
                                     const int64_t *shape, const void *data, portile_tensor *tensor)
{
    ptl_enter(__func__);
    PTL_REQUIRE(tensor);
    tensor->buffer = NULL;
    PTL_REQUIRE(device);
    portile_tensor made;
    int64_t count = 0;
    PTL_TRY(lay_out("tensor", dtype, rank, shape, NULL, &made, &count));
    const int64_t bytes = count * ptl_dtype_size(dtype);
    PTL_TRY(ptl_buffer_allocate(device, bytes, &made.buffer));
    const portile_status status = data ? ptl_write_tensor(&made, data, bytes) : PORTILE_OK;
    if (status != PORTILE_OK) {
        portile_buffer_release(made.buffer);
        return status;
    }
    *tensor = made;
    return PORTILE_OK;
}

void portile_tensor_release(portile_tensor *tensor)
{
    if (!tensor)
        return;
    portile_buffer_release(tensor->buffer);
    tensor->buffer = NULL;
}

portile_status portile_tensor_view(portile_buffer *buffer, portile_dtype dtype, int64_t offset,
                                   int rank, const int64_t *shape, const int64_t *strides,
                                   portile_tensor *view)
{
    ptl_enter(__func__);
    PTL_REQUIRE(buffer);
    PTL_REQUIRE(view);
    portile_tensor made;
    int64_t count = 0;
    PTL_TRY(lay_out("view", dtype, rank, shape, strides, &made, &count));
    made.buffer = buffer;
    made.offset = offset;
    ptl_view checked;
    PTL_TRY(ptl_check_view("view", &made, &checked));
    *view = made;
    return PORTILE_OK;
}

static portile_status resolve_axis(const char *name, int rank, int *axis)
{
    if (*axis < -rank || *axis >= rank)
        return ptl_fail(PORTILE_INVALID, "%s is %d, but tensor has rank %d", name, *axis, rank);
    if (*axis < 0)
        *axis += rank;
    return PORTILE_OK;
}

portile_status portile_tensor_transpose(const portile_tensor *tensor, int axis0, int axis1,
                                        portile_tensor *view)
{
    ptl_enter(__func__);
    PTL_REQUIRE(view);
    ptl_view checked;
    PTL_TRY(ptl_check_view("tensor", tensor, &checked));
    PTL_TRY(resolve_axis("axis0", checked.rank, &axis0));
    PTL_TRY(resolve_axis("axis1", checked.rank, &axis1));
    portile_tensor made = *tensor;
    made.shape[axis0] = tensor->shape[axis1];
    made.shape[axis1] = tensor->shape[axis0];
    made.strides[axis0] = tensor->strides[axis1];
    made.strides[axis1] = tensor->strides[axis0];
    *view = made;
    return PORTILE_OK;
}

static bool slice_fits(int64_t length, int64_t start, int64_t count, int64_t step)
{
    if (count <= 0 || start < 0 || step == 0)
        return count == 0 && start >= 0 && start <= length && step != 0;
    int64_t last = 0;
    return start < length && !__builtin_mul_overflow(count - 1, step, &last) &&
           !__builtin_add_overflow(last, start, &last) && last >= 0 && last < length;
}

portile_status portile_tensor_slice(const portile_tensor *tensor, int axis, int64_t start,
                                    int64_t count, int64_t step, portile_tensor *view)
{
    ptl_enter(__func__);
    PTL_REQUIRE(view);
    ptl_view checked;
    PTL_TRY(ptl_check_view("tensor", tensor, &checked));
    PTL_TRY(resolve_axis("axis", checked.rank, &axis));
    if (!slice_fits(checked.shape[axis], start, count, step))
        return ptl_fail(PORTILE_INVALID,
                        "start %" PRId64 ", count %" PRId64 " and step %" PRId64
                        " are no slice of axis %d, whose length is %" PRId64,
                        start, count, step, axis, checked.shape[axis]);
    portile_tensor made = *tensor;
    made.shape[axis] = count;
    /* Only a stride that is really taken is known not to overflow. */
    if (count > 0)
        made.offset += start * checked.strides[axis];
    if (count > 1)
        made.strides[axis] = step * checked.strides[axis];
    *view = made;
    return PORTILE_OK;
}

/* For two shapes of the same size, which is not 0. False if no strides will do. */
static bool find_strides(const ptl_view *from, portile_tensor *to)
{
    /* The evenly spaced elements that the new axes have not yet taken. */
    int64_t stride = 1;
    int64_t run = 1;
    int old = from->rank;
    for (int axis = to->rank - 1; axis >= 0; axis--) {
        while (run % to->shape[axis] != 0) {
            old--;
            if (run == 1)
                stride = from->strides[old];
            else if (from->shape[old] > 1 && from->strides[old] != stride * run)
                return false;
            run *= from->shape[old];
        }
        to->strides[axis] = stride;
        stride *= to->shape[axis];
        run /= to->shape[axis];
    }
    return true;
}

portile_status portile_tensor_reshape(const portile_tensor *tensor, int rank, const int64_t *shape,
                                      portile_tensor *view)
{
    ptl_enter(__func__);
    PTL_REQUIRE(view);
    ptl_view checked;
    PTL_TRY(ptl_check_view("tensor", tensor, &checked));
    portile_tensor made;
    int64_t count = 0;
    PTL_TRY(lay_out("view", checked.dtype, rank, shape, NULL, &made, &count));
    if (count != checked.count)
        return ptl_fail(PORTILE_INVALID, "tensor is %s and shape is %s; their sizes must match",
                        PTL_SHAPE_OF(&checked), ptl_format_shape(rank, shape).text);
    if (count > 0 && !find_strides(&checked, &made))
        return ptl_fail(PORTILE_INVALID,
                        "tensor is %s with strides %s, which no view of shape %s can follow; "
                        "portile_copy it to a new tensor first",
                        PTL_SHAPE_OF(&checked),
                        ptl_format_shape(checked.rank, tensor->strides).text,
                        ptl_format_shape(rank, shape).text);
    made.buffer = tensor->buffer;
    made.offset = tensor->offset;
    *view = made;
    return PORTILE_OK;
}
