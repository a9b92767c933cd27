/* What Taylor attention's checks hand on to be described as a problem. */
#ifndef PTL_TAYLOR_PROBLEM_H
#define PTL_TAYLOR_PROBLEM_H

#include "src/check/operation.h"

/* Backward, OUT is its gradient. */
enum { Q, K, V, OUT, STATE, KEY_MASK, D_Q, D_K, D_V, TENSORS };

/* Fills all of `problem` but its scale, from checked views of which some output is not empty. An
 * absent view is all zeros, and the key mask's has an axis of length 1 before its last. */
void ptl_describe_taylor(const ptl_view x[TENSORS], bool is_causal, ptl_taylor_backward *problem);

#endif
