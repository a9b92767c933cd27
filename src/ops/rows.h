#ifndef PTL_OPS_ROWS_H
#define PTL_OPS_ROWS_H

#include "src/check/view.h"
#include "src/core/rows.h"

/* Checks that `input` has a last axis, and that its other axes broadcast to those of `out`. */
portile_status ptl_check_rows(const ptl_view *input, const ptl_view *out);

/* The same, and that their last axes have one length. */
portile_status ptl_check_same_width(const ptl_view *input, const ptl_view *out);

/* For views in the order of ptl_rows, whose result has a last axis and is not empty. */
ptl_rows ptl_describe_rows(const ptl_view views[PTL_ROWS_TENSORS]);

#endif
