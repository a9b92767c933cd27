/* A self-test of one program for a matrix unit, before its first use. Each is compiled apart, and a
 * driver may get any one of them wrong. */
#ifndef PTL_CL_TILE_TRIAL_H
#define PTL_CL_TILE_TRIAL_H

#include "cl/runtime/call.h"
#include "cl/runtime/program.h"

/* A test's tensors lie in one buffer, which `host` mirrors. */
typedef struct ptl_cl_trial {
    ptl_cl_call call;
    ptl_memory memory;
    void *host;
} ptl_cl_trial;

/* Runs `test`, and rejects the program if that returns PORTILE_UNSUPPORTED. Fails only if the test
 * couldn't be run. The caller holds the device's lock. */
portile_status ptl_cl_try_program(ptl_cl_device *device, ptl_cl_program *program,
                                  portile_status (*test)(ptl_cl_trial *trial, const void *context),
                                  const void *context);

ptl_matrix ptl_cl_place(ptl_cl_trial *trial, portile_dtype dtype, int rows, int cols);

void ptl_cl_set_element(ptl_cl_trial *trial, const ptl_matrix *x, int row, int col, float value);

portile_status ptl_cl_upload_trial(ptl_cl_trial *trial);
portile_status ptl_cl_download_trial(ptl_cl_trial *trial);

#endif
