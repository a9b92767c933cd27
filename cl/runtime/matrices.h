/* Batches of matrices as the kernels' arguments describe them. */
#ifndef PTL_CL_MATRICES_H
#define PTL_CL_MATRICES_H

#include "arguments.h"
#include "src/core/problem.h"

ptl_cl_batch ptl_cl_describe_batch(const ptl_batch *batch);

/* Outer is the row and inner the column. The vector_width, up to `most`, divides `strides` too. */
ptl_cl_matrix ptl_cl_describe_matrix(int batch_rank, const ptl_matrix *x, uint64_t strides,
                                     int most);

/* The same, where each row of `cols` columns is made of aligned runs of up to 8 elements. */
ptl_cl_matrix ptl_cl_describe_rows(const ptl_batch *batch, const ptl_matrix *x, int64_t cols);

/* The most elements, a power of two up to `most`, that the address at `offset` and every multiple
 * of `strides` (their bitwise or) are aligned to. */
int ptl_cl_aligned_width(const ptl_memory *memory, portile_dtype dtype, int64_t offset,
                         uint64_t strides, int most);

#endif
