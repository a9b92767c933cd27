/* What the self-tests of attention's programs share. */
#ifndef PTL_CL_ATTENTION_TRIAL_H
#define PTL_CL_ATTENTION_TRIAL_H

#include "cl/tile/trial.h"
#include "config.h"

/* One causal head with q, k and v placed. Its logits are q.k times ln 2, so that weights can be
 * exact. It has a length, a page, a mask and a softcap that change nothing, for any program that
 * reads them. */
ptl_attention ptl_cl_trial_problem(ptl_cl_trial *trial, const ptl_cl_attention_traits *traits,
                                   int queries, int keys, int width, int cols);

/* After all are placed: `host` gets the tables, and zeros for the rest. */
portile_status ptl_cl_start_trial(ptl_cl_trial *trial, const ptl_attention *problem);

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
