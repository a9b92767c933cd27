/* Programs other than products, each compiled from a few macros when it is first needed. */
#ifndef PTL_CL_ROUTINE_H
#define PTL_CL_ROUTINE_H

#include "attention.h"
#include "call.h"
#include "cl/gemm/config.h"

struct ptl_cl_routine {
    ptl_cl_routine *next;
    ptl_cl_routine_recipe recipe;
    cl_program program;
    int max_items; /* that the driver allows all its kernels */
    cl_kernel kernels[PTL_CL_ROUTINE_KERNELS];
};

/* The caller holds the device's lock. */
portile_status ptl_cl_get_routine(ptl_cl_device *device, const ptl_cl_routine_recipe *recipe,
                                  const ptl_cl_routine **routine);

void ptl_cl_free_routines(ptl_cl_routine *routines);

ptl_cl_batch ptl_cl_describe_batch(const ptl_batch *batch);

/* Every row, of `cols` columns, is made of aligned runs of vector_width elements, up to 8. */
ptl_cl_matrix ptl_cl_describe_rows(const ptl_batch *batch, const ptl_matrix *x, int64_t cols);

#endif
