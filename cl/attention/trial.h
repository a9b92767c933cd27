/* What the self-tests of attention's programs share. A program for a matrix unit is tried before
 * its first use, since each is compiled apart, and a driver may get any one of them wrong. */
#ifndef PTL_CL_ATTENTION_TRIAL_H
#define PTL_CL_ATTENTION_TRIAL_H

#include "cl/runtime/call.h"
#include "cl/runtime/program.h"
#include "config.h"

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

/* One causal head with q, k and v placed. Its logits are q.k times ln 2, so that weights can be
 * exact. It has a length, a page, a mask and a softcap that change nothing, for any program that
 * reads them. */
ptl_attention ptl_cl_trial_problem(ptl_cl_trial *trial, const ptl_cl_attention_traits *traits,
                                   int queries, int keys, int width, int cols);

ptl_matrix ptl_cl_place(ptl_cl_trial *trial, portile_dtype dtype, int rows, int cols);

/* After all are placed: `host` gets the tables, and zeros for the rest. */
portile_status ptl_cl_start_trial(ptl_cl_trial *trial, const ptl_attention *problem);

void ptl_cl_set_element(ptl_cl_trial *trial, const ptl_matrix *x, int row, int col, float value);

portile_status ptl_cl_upload_trial(ptl_cl_trial *trial);
portile_status ptl_cl_download_trial(ptl_cl_trial *trial);

/* `expected` is not negative. */
portile_status ptl_cl_check_element(const ptl_cl_trial *trial, const ptl_matrix *x, int row,
                                    int col, double expected);

/* A test's q has ones at two terms of each row, which move from row to row. */
static inline int ptl_cl_trial_term(int width, int row, int which)
{
    return (row * 7 + which * (width / 2 + 3)) % width;
}

/* A row is checked in every so many columns, from one that moves with the row. */
enum { PTL_CL_CHECKED_STRIDE = 13 };

#endif
