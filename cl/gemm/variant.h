/* The specialised GEMM kernels, each compiled when it is first needed. */
#ifndef PTL_CL_GEMM_VARIANT_H
#define PTL_CL_GEMM_VARIANT_H

#include "cl/runtime/device.h"
#include "config.h"

struct ptl_cl_variant {
    ptl_cl_variant *next;
    ptl_cl_gemm_config config;
    cl_program program;
    cl_kernel kernel;  /* NULL if the device can't run this config */
    cl_kernel prepare; /* what some units run first */
    char name[48];     /* for portile_last_kernel() */
};

/* NULL if it has not been built. The caller holds the device's lock, as for the next. */
const ptl_cl_variant *ptl_cl_find_variant(const ptl_cl_device *device,
                                          const ptl_cl_gemm_config *config);

/* A config that the device can't run is logged, and remembered as a variant with no kernel. */
portile_status ptl_cl_get_variant(ptl_cl_device *device, const ptl_cl_gemm_config *config,
                                  const ptl_cl_variant **variant);

/* Forgets the rejects that are newer than `latest`, which was once the device's first variant. */
void ptl_cl_forget_rejects(ptl_cl_device *device, const ptl_cl_variant *latest);

void ptl_cl_free_variants(ptl_cl_variant *variants);

#endif
