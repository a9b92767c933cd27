/* What the operations share that make each row of their result from one row of each input. */
#ifndef PTL_ROWS_H
#define PTL_ROWS_H

#include "problem.h"

/* The place of the result among an operation's tensors. Its inputs come before. */
enum { PTL_ROWS_OUT = 3, PTL_ROWS_TENSORS };

/* Each tensor is a batch of matrices with `rows` rows, and the result has `cols` columns. One that
 * is absent has no memory, and a dtype of 0. */
typedef struct ptl_rows {
    ptl_batch batch;
    int64_t rows, cols;
    ptl_matrix tensors[PTL_ROWS_TENSORS];
} ptl_rows;

#endif
