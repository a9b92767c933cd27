/* From a GEMM to what its kernels are told, as far as that doesn't depend on the tile. */
#ifndef PTL_CL_GEMM_PROBLEM_H
#define PTL_CL_GEMM_PROBLEM_H

#include "arguments.h"
#include "src/core/problem.h"

typedef struct ptl_cl_problem {
    ptl_gemm gemm;
    ptl_cl_gemm arguments;
    int gate;      /* see gate.cl, or 0. Behind one, a GEMM runs with no partial sums */
    bool is_rough; /* its f32 result needs no more accuracy than a 16-bit one */
} ptl_cl_problem;

/* Transposes the GEMM if that makes c's rows contiguous, as the stores prefer. */
void ptl_cl_describe(const ptl_gemm *gemm, ptl_cl_problem *problem);

/* The transpose of a GEMM with a sparse a, for a unit that wants b sparse. */
void ptl_cl_describe_flipped(const ptl_gemm *gemm, ptl_cl_problem *problem);

int ptl_cl_mode_of(const ptl_gemm *gemm);

/* The pattern whose lines the sparse schedules walk, or NULL. */
ptl_pattern *ptl_cl_pattern_of(const ptl_gemm *gemm);

/* Precision is about f32 inputs: pair products of 16-bit ones stay exact. */
static inline bool ptl_cl_allows_tf32(const ptl_gemm *gemm)
{
    return gemm->precision == PORTILE_PRECISION_TF32 && gemm->a.dtype == PORTILE_F32;
}

/* The kernels' last argument, which is NULL if there is no bias. */
static inline void *ptl_cl_bias_buffer(const ptl_gemm *gemm)
{
    return gemm->bias.memory ? gemm->bias.memory->handle : NULL;
}

/* Whether Hopper's TMA can move the matrix's lines. */
bool ptl_cl_suits_tma(const ptl_cl_matrix *matrix);

#endif
