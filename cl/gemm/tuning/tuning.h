/* A device's tuned choices: read once when it opens, and looked up for each GEMM. */
#ifndef PTL_CL_GEMM_TUNING_TUNING_H
#define PTL_CL_GEMM_TUNING_TUNING_H

#include "cl/runtime/device.h"
#include "class.h"
#include "format.h"

/* The line that heads this device's entries. It names all that their timings depended on. */
void ptl_cl_write_device_line(const ptl_cl_device *device, char line[PTL_CL_TUNING_LINE_SIZE]);

/* Whatever is wrong with the file is logged, and leaves the model to choose. */
void ptl_cl_load_tuning(ptl_cl_device *device);

/* NULL if the class has no entry. */
const ptl_cl_tuned *ptl_cl_find_tuned(const ptl_cl_tuning *tuning, const ptl_cl_class *products);

#endif
