/* The block-sparse format's checks, which the GEMM shares with its gradients and softmax. */
#ifndef PTL_BLOCKSPARSE_H
#define PTL_BLOCKSPARSE_H

#include "gemm.h"

enum { AXIS_Z, AXIS_HEAD, AXIS_ROW, AXIS_COL, RANK };

typedef struct ptl_sparse_operand {
    const ptl_view *view;
    bool sparse, transposed;
    int64_t rows, cols; /* as the GEMM sees it */
} ptl_sparse_operand;

typedef struct ptl_sparse_call {
    ptl_sparse_operand operands[OPERANDS];
    int64_t z, heads;
    int64_t batch_count; /* 0 if c is empty, as Z and the heads may then be any size */
    portile_blocksparse_matmul_options options;
} ptl_sparse_call;

portile_status ptl_check_sparse_rank(const ptl_view *view, bool is_sparse);
portile_status ptl_check_sparse_shape(const portile_layout *layout, const ptl_view *view,
                                      int64_t heads);

/* Checks the options, devices and shapes of c = a*b, and fills in `views`, to which the call
 * refers. The caller then gives c's view its role. */
portile_status ptl_check_sparse_call(const portile_device *device, const portile_layout *layout,
                                     portile_blocksparse_mode mode,
                                     const ptl_operand tensors[OPERANDS], ptl_view views[OPERANDS],
                                     const portile_blocksparse_matmul_options *options,
                                     ptl_sparse_call *call);

/* A sparse tensor may have fewer blocks than heads, so its size doesn't bound this. */
portile_status ptl_count_sparse_batch(int64_t z, int64_t heads, int64_t *count);

ptl_matrix ptl_sparse_matrix(const portile_layout *layout, const ptl_sparse_operand *x,
                             int64_t heads);

/* c = a*b, over the call's batch and with its options. */
ptl_gemm ptl_sparse_gemm(const portile_layout *layout, const ptl_sparse_call *call,
                         const ptl_sparse_operand *a, const ptl_sparse_operand *b,
                         const ptl_sparse_operand *c);

#endif
