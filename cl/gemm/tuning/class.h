/* The narrow class of GEMMs that one tuned choice applies to. Tuning files store classes, so
 * what a field means must never change. */
#ifndef PTL_CL_GEMM_TUNING_CLASS_H
#define PTL_CL_GEMM_TUNING_CLASS_H

#include "cl/gemm/problem.h"
#include "src/core/tile.h"

#include <string.h>

#define PTL_CL_MAX_SLICES 256

typedef struct ptl_cl_class {
    uint64_t sizes[4]; /* batches, m, n and k, each rounded up to four significant bits */
    uint64_t mode, dtype, c_dtype, precision;
    uint64_t a_is_column_major, b_is_column_major;
    uint64_t vector_widths[3]; /* of a, b and c */
    uint64_t has_beta;
    uint64_t block;
    uint64_t stored; /* the share of the blocks, to the nearest sixteenth */
} ptl_cl_class;

typedef struct ptl_cl_choice {
    ptl_tile tile; /* with no unit, the model's own choice */
    int slices;    /* 0 leaves them to the model */
} ptl_cl_choice;

typedef struct ptl_cl_tuned {
    ptl_cl_class products;
    ptl_cl_choice choice;
    char workload[64]; /* that it was timed on */
} ptl_cl_tuned;

/* `problem` is from ptl_cl_describe(). */
ptl_cl_class ptl_cl_classify(const ptl_cl_problem *problem);

static inline int ptl_cl_compare_classes(const ptl_cl_class *x, const ptl_cl_class *y)
{
    return memcmp(x, y, sizeof *x);
}

#endif
