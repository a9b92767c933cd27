#include "src/core/rotary.h"

#include "rows.h"
#include "src/check/operation.h"
#include "src/check/options.h"
#include "src/check/overlap.h"

static portile_status check_shapes(const ptl_view *views, int64_t *pairs)
{
    const ptl_view *x = &views[PTL_ROTARY_X];
    const ptl_view *cosines = &views[PTL_ROTARY_COS];
    const ptl_view *sines = &views[PTL_ROTARY_SIN];
    const ptl_view *out = &views[PTL_ROWS_OUT];
    PTL_TRY(ptl_check_same_width(x, out));
    PTL_TRY(ptl_check_rows(cosines, out));
    PTL_TRY(ptl_check_rows(sines, out));
    const ptl_view *wider = ptl_cols_of(cosines) == 1 ? sines : cosines;
    *pairs = ptl_cols_of(wider);
    if (ptl_cols_of(sines) != *pairs && ptl_cols_of(sines) != 1)
        return ptl_refuse_pair(cosines, sines, "their last lengths must match");
    if (*pairs > ptl_cols_of(x) / 2)
        return ptl_refuse_pair(wider, x,
                               "the first has one value for each pair, so its last length may be "
                               "at most half of the second's");
    return PORTILE_OK;
}

portile_status portile_rotary(portile_device *device, const portile_tensor *x,
                              const portile_tensor *cosines, const portile_tensor *sines,
                              const portile_tensor *out, const portile_rotary_options *options)
{
    ptl_enter(__func__);
    portile_rotary_options known = PORTILE_ROTARY_OPTIONS_INIT;
    PTL_TRY(PTL_READ_OPTIONS(options, &known));
    PTL_TRY(ptl_check_reserved(known.reserved));
    const ptl_operand operands[PTL_ROWS_TENSORS] = {{"x", x, PTL_READ | PTL_IN_PLACE},
                                                    {"cos", cosines, PTL_READ},
                                                    {"sin", sines, PTL_READ},
                                                    {"out", out, PTL_WRITTEN | PTL_IN_PLACE}};
    ptl_view views[PTL_ROWS_TENSORS];
    PTL_TRY(ptl_check_operands(device, operands, PTL_ROWS_TENSORS, views));
    int64_t pairs = 0;
    PTL_TRY(check_shapes(views, &pairs));
    PTL_TRY(ptl_check_call(device, views, PTL_ROWS_TENSORS, known.events));
    const bool is_in_place = ptl_is_same_view(&views[PTL_ROWS_OUT], &views[PTL_ROTARY_X]);
    if (views[PTL_ROWS_OUT].count == 0 || (is_in_place && pairs == 0))
        return ptl_skip(device, known.events);
    ptl_rotary problem = {ptl_describe_rows(views), pairs, known.is_interleaved != 0};
    if (is_in_place)
        problem.rows.cols = 2 * pairs;
    return device->backend->rotary(device->state, &problem, known.events);
}
