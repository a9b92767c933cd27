#include "view.h"

#include <inttypes.h>
#include <stdio.h>

ptl_shape_text ptl_format_shape(int rank, const int64_t *shape)
{
    ptl_shape_text result = {"("};
    size_t used = 1;
    for (int axis = 0; axis < rank; axis++)
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%" PRId64,
                                 axis ? ", " : "", shape[axis]);
    result.text[used] = ')';
    return result;
}

portile_status ptl_check_shape(const char *name, portile_dtype dtype, int rank,
                               const int64_t *shape, int64_t *count)
{
    if (!ptl_is_dtype(dtype))
        return ptl_fail(PORTILE_INVALID, "%s has dtype %d; the types are " PTL_DTYPE_CONSTANTS,
                        name, dtype);
    if (rank < 0 || rank > PORTILE_MAX_RANK)
        return ptl_fail(PORTILE_INVALID, "%s has rank %d; it must be from 0 to %d", name, rank,
                        PORTILE_MAX_RANK);
    if (rank > 0)
        PTL_REQUIRE(shape);
    bool empty = false;
    bool overflows = false;
    *count = 1;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0)
            return ptl_fail(PORTILE_INVALID, "%s has shape %s; a length must not be negative", name,
                            ptl_format_shape(rank, shape).text);
        empty |= shape[axis] == 0;
        overflows |= __builtin_mul_overflow(*count, shape[axis], count);
    }
    if (!empty && (overflows || *count > INT64_MAX / ptl_dtype_size(dtype)))
        return ptl_fail(PORTILE_INVALID, "%s has shape %s, whose size overflows 64 bits", name,
                        ptl_format_shape(rank, shape).text);
    return PORTILE_OK;
}

portile_status ptl_row_major_strides(int rank, const int64_t *shape, int64_t *strides)
{
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        if (axis > 0 && __builtin_mul_overflow(stride, ptl_max(shape[axis], 1), &stride))
            return ptl_fail(PORTILE_INVALID, "the strides of shape %s overflow 64 bits",
                            ptl_format_shape(rank, shape).text);
    }
    return PORTILE_OK;
}

/* False on overflow. */
static bool find_extent(ptl_view *view)
{
    view->lowest = view->highest = view->offset;
    for (int axis = 0; axis < view->rank; axis++) {
        int64_t reach = 0;
        if (__builtin_mul_overflow(view->shape[axis] - 1, view->strides[axis], &reach))
            return false;
        int64_t *end = reach < 0 ? &view->lowest : &view->highest;
        if (__builtin_add_overflow(*end, reach, end))
            return false;
    }
    return true;
}

static portile_status check_extent(const portile_tensor *tensor, ptl_view *view)
{
    const int size = view->element_bytes;
    const int64_t capacity = view->memory->bytes / size;
    if (!find_extent(view))
        return ptl_fail(PORTILE_INVALID,
                        "%s has offset %" PRId64 ", shape %s and strides %s, whose extent "
                        "overflows 64 bits",
                        view->name, view->offset, PTL_SHAPE_OF(view),
                        ptl_format_shape(view->rank, tensor->strides).text);
    if (view->lowest < 0 || view->highest >= capacity)
        return ptl_fail(PORTILE_INVALID,
                        "%s leaves its buffer: offset %" PRId64 ", shape %s and strides %s reach "
                        "elements %" PRId64 " to %" PRId64 ", and the buffer holds %" PRId64,
                        view->name, view->offset, PTL_SHAPE_OF(view),
                        ptl_format_shape(view->rank, tensor->strides).text, view->lowest,
                        view->highest, capacity);
    if (view->memory->origin % (unsigned)size != 0)
        return ptl_fail(PORTILE_INVALID,
                        "%s is %s, but its buffer's address is not aligned to %d bytes", view->name,
                        portile_dtype_name(view->dtype), size);
    return PORTILE_OK;
}

portile_status ptl_check_view(const char *name, const portile_tensor *tensor, ptl_view *view)
{
    if (!tensor)
        return ptl_fail(PORTILE_INVALID, "%s is NULL", name);
    if (!tensor->buffer)
        return ptl_fail(PORTILE_INVALID, "%s has a NULL buffer", name);
    int64_t count = 0;
    PTL_TRY(ptl_check_shape(name, tensor->dtype, tensor->rank, tensor->shape, &count));
    *view = (ptl_view){.name = name,
                       .memory = &tensor->buffer->memory,
                       .dtype = tensor->dtype,
                       .element_bytes = ptl_dtype_size(tensor->dtype),
                       .rank = tensor->rank,
                       .offset = count > 0 ? tensor->offset : 0,
                       .count = count};
    for (int axis = 0; axis < view->rank; axis++) {
        view->shape[axis] = tensor->shape[axis];
        view->strides[axis] = count > 0 && tensor->shape[axis] > 1 ? tensor->strides[axis] : 0;
    }
    return count > 0 ? check_extent(tensor, view) : PORTILE_OK;
}
