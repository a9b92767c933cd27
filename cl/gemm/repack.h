/* Aligned copies, in the work space, of a dense GEMM's operands that Hopper's TMA can't
 * read. For a large GEMM the copy costs far less than a slower unit would. */
#ifndef PTL_CL_GEMM_REPACK_H
#define PTL_CL_GEMM_REPACK_H

#include "cl/runtime/call.h"
#include "problem.h"

/* 0 if both operands suit TMA as they are. */
double ptl_cl_repack_bytes(const ptl_cl_problem *problem);

/* Queues the copies, which fit the work space's limit, and points the arguments and the
 * operands' memory at them. */
portile_status ptl_cl_repack(ptl_cl_call *call, ptl_cl_problem *problem);

#endif
