#include "operation.h"

#include "options.h"
#include "overlap.h"

#include <portile/opencl.h>

portile_status ptl_check_operand(const portile_device *device, const char *name,
                                 const portile_tensor *tensor, ptl_view *view)
{
    PTL_REQUIRE(device);
    PTL_TRY(ptl_check_view(name, tensor, view));
    if (tensor->buffer->device != device)
        return ptl_fail(PORTILE_INVALID,
                        "%s is on another device (%s) than the one passed (%s); each open or wrap "
                        "makes a device of its own",
                        name, tensor->buffer->device->info.name, device->info.name);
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

portile_status ptl_check_events(const portile_device *device, const portile_cl_events *events)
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

portile_status ptl_check_gemm(const portile_device *device, const ptl_gemm *gemm, const ptl_view *a,
                              const ptl_view *b, const ptl_view *c, const portile_cl_events *events)
{
    if (gemm->precision != PORTILE_PRECISION_DEFAULT && gemm->precision != PORTILE_PRECISION_IEEE &&
        gemm->precision != PORTILE_PRECISION_TF32)
        return ptl_fail(PORTILE_INVALID,
                        "options.precision is %d; it must be PORTILE_PRECISION_DEFAULT, _IEEE or "
                        "_TF32",
                        (int)gemm->precision);
    PTL_TRY(ptl_check_events(device, events));
    PTL_TRY(ptl_check_same_type(a, b));
    if (c->count > 0)
        PTL_TRY(ptl_check_work((double)gemm->batch_count * (double)gemm->m * (double)gemm->n *
                               (double)gemm->k));
    PTL_TRY(ptl_check_readable(a));
    PTL_TRY(ptl_check_readable(b));
    if (gemm->beta != 0)
        PTL_TRY(ptl_check_readable(c));
    PTL_TRY(ptl_check_writable(c));
    PTL_TRY(ptl_check_disjoint(c, a));
    return ptl_check_disjoint(c, b);
}

portile_status ptl_run_gemm(portile_device *device, const ptl_gemm *gemm, const ptl_view *a,
                            const ptl_view *b, const ptl_view *c, const portile_cl_events *events)
{
    PTL_TRY(ptl_check_gemm(device, gemm, a, b, c, events));
    if (c->count == 0)
        return ptl_skip(device, events);
    return device->backend->gemm(device->state, gemm, events);
}
