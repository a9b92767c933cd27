/* rms_norm and layer_norm. */
#include "src/core/norm.h"

#include "rows.h"
#include "src/check/batch.h"
#include "src/check/operation.h"
#include "src/check/options.h"

#include <math.h>

static portile_status check_options(const portile_norm_options *options)
{
    if (!isfinite(options->eps) || options->eps < 0)
        return ptl_fail(PORTILE_INVALID, "options.eps is %g; it must be finite and not negative",
                        (double)options->eps);
    return ptl_check_reserved(options->reserved);
}

/* `options` holds the function's defaults. */
static portile_status run(portile_device *device, const portile_tensor *const *tensors,
                          bool is_centred, const portile_norm_options *given,
                          portile_norm_options options)
{
    PTL_TRY(PTL_READ_OPTIONS(given, &options));
    PTL_TRY(check_options(&options));
    const ptl_operand operands[PTL_ROWS_TENSORS] = {
        {"x", tensors[PTL_NORM_X], PTL_READ | PTL_IN_PLACE},
        {"weight", tensors[PTL_NORM_WEIGHT], PTL_READ | PTL_OPTIONAL},
        {"bias", tensors[PTL_NORM_BIAS], PTL_READ | PTL_OPTIONAL},
        {"out", tensors[PTL_ROWS_OUT], PTL_WRITTEN | PTL_IN_PLACE}};
    ptl_view views[PTL_ROWS_TENSORS];
    PTL_TRY(ptl_check_operands(device, operands, PTL_ROWS_TENSORS, views));
    const ptl_view *out = &views[PTL_ROWS_OUT];
    PTL_TRY(ptl_check_same_width(&views[PTL_NORM_X], out));
    PTL_TRY(ptl_check_broadcast(&views[PTL_NORM_WEIGHT], out));
    PTL_TRY(ptl_check_broadcast(&views[PTL_NORM_BIAS], out));
    PTL_TRY(ptl_check_call(device, views, PTL_ROWS_TENSORS, options.events));
    if (out->count == 0)
        return ptl_skip(device, options.events);
    const ptl_norm problem = {ptl_describe_rows(views), is_centred, options.eps};
    return device->backend->norm(device->state, &problem, options.events);
}

portile_status portile_rms_norm(portile_device *device, const portile_tensor *x,
                                const portile_tensor *weight, const portile_tensor *out,
                                const portile_norm_options *options)
{
    ptl_enter(__func__);
    const portile_tensor *const tensors[] = {x, weight, NULL, out};
    return run(device, tensors, false, options,
               (portile_norm_options)PORTILE_RMS_NORM_OPTIONS_INIT);
}

portile_status portile_layer_norm(portile_device *device, const portile_tensor *x,
                                  const portile_tensor *weight, const portile_tensor *bias,
                                  const portile_tensor *out, const portile_norm_options *options)
{
    ptl_enter(__func__);
    const portile_tensor *const tensors[] = {x, weight, bias, out};
    return run(device, tensors, true, options,
               (portile_norm_options)PORTILE_LAYER_NORM_OPTIONS_INIT);
}
