/* The places of the tensors in the record of k_cross_mm's backward pass. */
#ifndef OPS_K_CROSS_MM_BACKWARD_H
#define OPS_K_CROSS_MM_BACKWARD_H

enum { CROSS_K, CROSS_V, CROSS_D_OUT, CROSS_D_K, CROSS_D_V };

#endif
