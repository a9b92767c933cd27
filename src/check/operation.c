#include "operation.h"

#include "options.h"
#include "overlap.h"

#include <portile/opencl.h>

#include <inttypes.h>
#include <string.h>

/* The kernels take any type that is not f32 or f16 for bf16. */
static portile_status check_type(const ptl_view *view)
{
    if (view->role & PTL_ANY_TYPE)
        return PORTILE_OK;
    const bool is_table = view->role & PTL_TABLE;
    const bool is_mask = view->role & PTL_MASK;
    if (is_table ? view->dtype == PORTILE_I32
                 : ptl_dtype_is_float(view->dtype) || (is_mask && view->dtype == PORTILE_BOOL))
        return PORTILE_OK;
    return ptl_fail(PORTILE_INVALID, "%s is %s; it must %s", view->name,
                    portile_dtype_name(view->dtype),
                    is_table  ? "be i32"
                    : is_mask ? "be bool or have a float type"
                              : "have a float type");
}

static portile_status check_operand(const portile_device *device, const ptl_operand *operand,
                                    ptl_view *view)
{
    if (!operand->tensor) {
        *view = (ptl_view){0};
        return operand->role & PTL_OPTIONAL
                   ? PORTILE_OK
                   : ptl_fail(PORTILE_INVALID, "%s is NULL", operand->name);
    }
    PTL_TRY(ptl_check_view(operand->name, operand->tensor, view));
    view->role = operand->role;
    const portile_device *own = operand->tensor->buffer->device;
    if (own != device)
        return ptl_fail(PORTILE_INVALID,
                        "%s is on another device (%s) than the one passed (%s); each open or wrap "
                        "makes a device of its own",
                        view->name, own->info.name, device->info.name);
    return check_type(view);
}

portile_status ptl_check_operands(const portile_device *device, const ptl_operand *operands,
                                  int count, ptl_view *views)
{
    PTL_REQUIRE(device);
    for (int i = 0; i < count; i++)
        PTL_TRY(check_operand(device, &operands[i], &views[i]));
    return PORTILE_OK;
}

portile_status ptl_check_layout(const portile_device *device, const portile_layout *layout)
{
    PTL_REQUIRE(layout);
    if (layout->device != device)
        return ptl_fail(PORTILE_INVALID,
                        "layout is on another device (%s) than the one passed (%s)",
                        layout->device->info.name, device->info.name);
    return PORTILE_OK;
}

portile_status ptl_check_same_type(const ptl_view *first, const ptl_view *second)
{
    if (first->dtype != second->dtype)
        return ptl_fail(PORTILE_INVALID, "%s is %s and %s is %s; the types must match", first->name,
                        portile_dtype_name(first->dtype), second->name,
                        portile_dtype_name(second->dtype));
    return PORTILE_OK;
}

portile_status ptl_refuse_pair(const ptl_view *first, const ptl_view *second, const char *rule)
{
    return ptl_fail(PORTILE_INVALID, "%s is %s and %s is %s; %s", first->name, PTL_SHAPE_OF(first),
                    second->name, PTL_SHAPE_OF(second), rule);
}

portile_status ptl_check_lse(const ptl_view *lse, const ptl_view *out)
{
    if (!lse->memory)
        return PORTILE_OK;
    if (lse->dtype != PORTILE_F32)
        return ptl_fail(PORTILE_INVALID, "%s is %s; it must be f32", lse->name,
                        portile_dtype_name(lse->dtype));
    if (lse->rank != out->rank - 1 ||
        memcmp(lse->shape, out->shape, sizeof *out->shape * lse->rank) != 0)
        return ptl_refuse_pair(lse, out, "the first must be the second without its last axis");
    return PORTILE_OK;
}

portile_status ptl_check_reserved(int32_t reserved)
{
    if (reserved != 0)
        return ptl_fail(PORTILE_INVALID, "options.reserved is %d; it must be 0", (int)reserved);
    return PORTILE_OK;
}

portile_status ptl_check_query_offset(int64_t offset)
{
    if (offset < -PTL_MAX_QUERY_OFFSET || offset > PTL_MAX_QUERY_OFFSET)
        return ptl_fail(PORTILE_INVALID,
                        "options.query_offset is %" PRId64 "; it must be within 2^60 of 0", offset);
    return PORTILE_OK;
}

portile_status ptl_check_last_axes(const ptl_view *out, int count, const int64_t *expected,
                                   const ptl_view *first, const ptl_view *second)
{
    if (out->rank >= count &&
        !memcmp(out->shape + out->rank - count, expected, sizeof *expected * count))
        return PORTILE_OK;
    return ptl_fail(PORTILE_INVALID, "%s is %s, but for %s of %s and %s of %s it must end in %s",
                    out->name, PTL_SHAPE_OF(out), first->name, PTL_SHAPE_OF(first), second->name,
                    PTL_SHAPE_OF(second), ptl_format_shape(count, expected).text);
}

static portile_status check_events(const portile_device *device, const portile_cl_events *events)
{
    if (!events)
        return PORTILE_OK;
    if (device->backend->is_host)
        return ptl_fail(PORTILE_INVALID, "options.events is set, but device %s has no OpenCL queue",
                        device->info.name);
    portile_cl_events known = PORTILE_CL_EVENTS_INIT;
    PTL_TRY(
        ptl_read_sized("options.events", events, events->size, &known, sizeof known, sizeof known));
    if (known.wait_count > 0 && !known.wait_list)
        return ptl_fail(PORTILE_INVALID, "options.events has wait_count %zu and a NULL wait_list",
                        known.wait_count);
    if (known.wait_count > CL_UINT_MAX)
        return ptl_fail(PORTILE_INVALID,
                        "options.events has wait_count %zu, more than OpenCL takes",
                        known.wait_count);
    return PORTILE_OK;
}

portile_status ptl_check_call(const portile_device *device, const ptl_view *views, int count,
                              const portile_cl_events *events)
{
    PTL_TRY(check_events(device, events));
    return ptl_check_access(views, count);
}

portile_status ptl_check_work(double multiplies)
{
    if (multiplies > 0x1p60)
        return ptl_fail(PORTILE_INVALID,
                        "the shapes ask for %.2g multiply-adds; the limit for one call is 2^60",
                        multiplies);
    return PORTILE_OK;
}

portile_status ptl_skip(portile_device *device, const portile_cl_events *events)
{
    ptl_note_kernel("none", "");
    return device->backend->is_host ? PORTILE_OK : device->backend->skip(device->state, events);
}

ptl_matrix ptl_matrix_of(const ptl_view *view)
{
    return (ptl_matrix){.kind = PTL_STRIDED,
                        .memory = view->memory,
                        .dtype = view->dtype,
                        .offset = view->offset,
                        .row_stride = view->rank > 1 ? view->strides[view->rank - 2] : 0,
                        .col_stride = view->rank > 0 ? view->strides[view->rank - 1] : 0,
                        .head_group = 1};
}
