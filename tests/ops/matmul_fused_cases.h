/* The cases for matmul's bias and activation. */
#ifndef OPS_MATMUL_FUSED_CASES_H
#define OPS_MATMUL_FUSED_CASES_H

#include "gemm/family.h"

void matmul_run_fused_family(sweep_context *context, const gemm_family *family);
void matmul_run_fused_cases(sweep_context *context);

#endif
