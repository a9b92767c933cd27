/* What the operations that are a GEMM share. */
#ifndef PTL_GEMM_H
#define PTL_GEMM_H

#include "src/check/operation.h"

enum { A, B, C, OPERANDS };
/* The view of a bias, if the GEMM has one, follows those of its operands. */
enum { BIAS = OPERANDS };

portile_status ptl_check_precision(portile_precision precision);

/* Checks the precision, the inputs' types and the amount of work. */
portile_status ptl_check_gemm(const ptl_gemm *gemm, const ptl_view *a, const ptl_view *b,
                              const ptl_view *c);

/* Makes those checks and ptl_check_call()'s, and runs the GEMM. */
portile_status ptl_run_gemm(portile_device *device, const ptl_gemm *gemm,
                            const ptl_view views[OPERANDS], const portile_cl_events *events);

/* The same, after filling in the batch from the views' leading axes. */
portile_status ptl_run_batched_gemm(portile_device *device, ptl_gemm *gemm,
                                    const ptl_view views[OPERANDS],
                                    const portile_cl_events *events);

#endif
