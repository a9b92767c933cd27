/* The checks and the dispatch that every operation shares. */
#ifndef PTL_OPERATION_H
#define PTL_OPERATION_H

#include "view.h"

/* ptl_check_view, for a tensor that has to be on `device`. */
portile_status ptl_check_operand(const portile_device *device, const char *name,
                                 const portile_tensor *tensor, ptl_view *view);

/* For a device that is not NULL. */
portile_status ptl_check_layout(const portile_device *device, const portile_layout *layout);

portile_status ptl_check_same_type(const ptl_view *first, const ptl_view *second);

portile_status ptl_check_events(const portile_device *device, const portile_cl_events *events);

/* Broadcasting lets a few bytes stand for more work than would ever end. */
portile_status ptl_check_work(double multiplies);

/* Finishes an operation whose result is empty. */
portile_status ptl_skip(portile_device *device, const portile_cl_events *events);

/* The matrix in a view's last two axes, without its batch strides. A vector is one row. */
ptl_matrix ptl_matrix_of(const ptl_view *view);

/* The checks that all products share. */
portile_status ptl_check_gemm(const portile_device *device, const ptl_gemm *gemm, const ptl_view *a,
                              const ptl_view *b, const ptl_view *c,
                              const portile_cl_events *events);

/* Makes those checks, then runs `product`. */
portile_status ptl_run_gemm(portile_device *device, const ptl_gemm *gemm, const ptl_view *a,
                            const ptl_view *b, const ptl_view *c, const portile_cl_events *events);

#endif
