/* From a product to what its kernels are told, as far as that doesn't depend on the tile. */
#ifndef PTL_CL_PROBLEM_H
#define PTL_CL_PROBLEM_H

#include "cl/runtime/arguments.h"
#include "src/core/problem.h"

typedef struct ptl_cl_problem {
    ptl_product product;
    ptl_cl_product arguments;
} ptl_cl_problem;

/* Transposes the product if that makes c's rows contiguous, as the stores prefer. */
void ptl_cl_describe(const ptl_product *product, ptl_cl_problem *problem);

/* The transpose of a product with a sparse a, for a unit that wants b sparse. */
void ptl_cl_describe_flipped(const ptl_product *product, ptl_cl_problem *problem);

int ptl_cl_form_of(const ptl_product *product);

/* The pattern whose lines the sparse schedules walk, or NULL. */
ptl_pattern *ptl_cl_pattern_of(const ptl_product *product);

/* Precision is about f32 inputs: pair products of 16-bit ones stay exact. */
static inline bool ptl_cl_allows_tf32(const ptl_product *product)
{
    return product->precision == PORTILE_PRECISION_TF32 && product->a.dtype == PORTILE_F32;
}

/* Whether Hopper's copy engine can move the matrix's lines. */
bool ptl_cl_suits_copy_engine(const ptl_cl_matrix *matrix);

#endif
