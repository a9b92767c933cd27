/* Matrices that share an operand are one larger matrix, which reads that operand once and fills
 * tiles better: a layer's weights over a batch, or grouped heads in a decoding step. */
#ifndef PTL_FOLD_H
#define PTL_FOLD_H

#include "src/core/problem.h"

/* Moves the batch axes that share b into the rows, and those that share a into the columns, as far
 * as the strides allow. For a product with no layout, whose c is not empty. */
void ptl_fold_batch(ptl_gemm *gemm);

#endif
