/* Whether f32 operands could be scaled to f16 is found on the device, so both the GEMM of their
 * copies and the GEMM of the operands are queued, each behind a gate. See scaling.cl. */
#pragma once

#include "cl/gemm/arguments.h"
#include "cl/tile/elements.cl"

INLINE float read_gate(const __global void *verdicts)
{
    return ((const __global ptl_cl_verdicts *)verdicts)->alpha;
}

INLINE bool is_gate_shut(const __global void *verdicts)
{
    return GATE && (read_gate(verdicts) != 0) != (GATE == PTL_CL_IF_SCALED);
}

INLINE float alpha_behind_gate(const ptl_cl_gemm *p, const __global void *verdicts)
{
    return GATE == PTL_CL_IF_SCALED ? read_gate(verdicts) : p->alpha;
}
