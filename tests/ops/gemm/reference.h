/* The f64 reference of every GEMM, with its bound. */
#ifndef OPS_GEMM_REFERENCE_H
#define OPS_GEMM_REFERENCE_H

#include "tests/ops/matrix.h"

/* The tensors of each GEMM operation. Backward, C is d_c. Only matmul has a bias. */
enum { GEMM_A, GEMM_B, GEMM_C, GEMM_D_A, GEMM_D_B };
enum { GEMM_BIAS = GEMM_C + 1 };

/* output = activation(alpha*left*right + bias) + beta*output, summed over the batches that share
 * the output. */
typedef struct gemm_formula {
    int left, right;
    portile_precision precision;
    bool transposes_left, transposes_right;
    bool has_pairs; /* the left factor's rows are the products of each two of its tensor's */
    bool has_bias;
    portile_activation activation;
    double alpha, beta;
} gemm_formula;

bool gemm_reference(const op_call *call, const gemm_formula *formula, const op_region *region,
                    op_exact *exact);

/* Two for each term of a*b that is not in an absent block. */
double gemm_flops(const op_call *call);

#endif
