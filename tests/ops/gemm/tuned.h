/* The cases that a tuned choice must pass, for `portile tune` and `portile check`. */
#ifndef OPS_GEMM_TUNED_H
#define OPS_GEMM_TUNED_H

#include "cl/gemm/tuning/class.h"
#include "tests/sweep/sweep.h"

/* Runs the entry's tile and slices on small products like those of its class. Unless `is_thorough`,
 * it leaves out those that take long or need another kernel. */
void sweep_check_entry(const sweep_request *request, portile_device *device,
                       const ptl_cl_tuned *entry, bool is_thorough);

#endif
