/* The plain descriptions that src/ hands to a back end. They are already checked: every element
 * lies in its buffer, the output is not empty, and it shares no element with an input (bar work
 * in place). Offsets and strides count elements. An axis of length 1 may have any stride. */
#ifndef PTL_PROBLEM_H
#define PTL_PROBLEM_H

#include "dtype.h"

/* A buffer as its back end knows it. */
typedef struct ptl_memory {
    void *handle; /* a host pointer or a cl_mem */
    int64_t bytes;
    /* Two buffers alias only if they have the same space. The host's address space is NULL. */
    const void *space;
    uint64_t origin; /* the first byte's address in that space */
    bool readable, writable;
    bool borrowed; /* host memory that the caller frees */
} ptl_memory;

static inline int64_t ptl_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t ptl_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* For a >= 0 and b > 0. */
static inline int64_t ptl_ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

static inline int64_t ptl_gcd(int64_t a, int64_t b)
{
    while (b != 0) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* ---- copy, add and mul ---- */

typedef enum ptl_elementwise_kind { PTL_COPY, PTL_ADD, PTL_MUL } ptl_elementwise_kind;

typedef struct ptl_array {
    const ptl_memory *memory;
    portile_dtype dtype;
    int64_t offset;
    int64_t strides[PORTILE_MAX_RANK];
} ptl_array;

/* Axes are merged where possible and sorted, so that out's strides are positive and fall.
 * A copy within one type moves bits. Any other NaN result is the type's positive quiet NaN with no
 * payload (0x7fc00000, 0x7e00, 0x7fc0), which keeps all devices bit-identical. */
typedef struct ptl_elementwise {
    ptl_elementwise_kind kind;
    int rank; /* at least 1 */
    int64_t shape[PORTILE_MAX_RANK];
    ptl_array a, b, out; /* b is all zeros in a copy, and where `number` stands for it */
    float number;
} ptl_elementwise;

/* ---- Layouts ---- */

typedef struct ptl_block {
    int32_t position; /* along its line, in blocks */
    int32_t index;    /* in the sparse tensor, counting all of the layout's heads */
} ptl_block;

/* A layout's stored blocks, listed by block row or by block column: its "lines". Line l of head h
 * holds blocks[starts[h*lines + l]] up to blocks[starts[h*lines + l + 1]], by rising position. */
typedef struct ptl_pattern {
    int block;
    int64_t heads; /* 1 serves every head */
    int64_t lines; /* in one head */
    int64_t count; /* of blocks, in all heads */
    const int32_t *starts;
    const ptl_block *blocks;
    int64_t longest_line; /* in blocks */
    /* The back end's own tables for this pattern: NULL at first, used under the back end's lock,
     * and passed to release_tables with the layout. */
    void *tables;
} ptl_pattern;

/* ---- GEMM ---- */

#define PTL_MAX_BATCH_RANK (PORTILE_MAX_RANK - 2)

typedef enum ptl_matrix_kind {
    /* (r, c) is at r*row_stride + c*col_stride. */
    PTL_STRIDED,
    /* (r, c) of the stored block with index i is at i*block_stride + r*row_stride + c*col_stride.
     */
    PTL_BLOCKS,
    /* (r, c) is X(i, c)*X(j, c) in f32, where X is strided and has pair_width rows, and r counts
     * the pairs i < j in row-major order. Only ever operand a. */
    PTL_PAIRS
} ptl_matrix_kind;

/* A batch of matrices, as the GEMM sees them: transposes are already in the strides. */
typedef struct ptl_matrix {
    const ptl_memory *memory;
    ptl_matrix_kind kind;
    portile_dtype dtype;
    int64_t offset;
    int64_t row_stride, col_stride;
    int64_t batch_strides[PTL_MAX_BATCH_RANK];
    int64_t head_group; /* the last batch index is divided by this first; usually 1 */
    int64_t block_stride;
    ptl_pattern *by_row, *by_col;
    int64_t pair_width;
} ptl_matrix;

/* c (m x n) = activation(alpha * a (m x k) * b (k x n) + bias) + beta*c for each batch index. k may
 * be 0. At most one matrix is not PTL_STRIDED, and none if there is a bias or an activation.
 * With PTL_BLOCKS the batch is (Z, H); otherwise batch_rank may be 0. */
typedef struct ptl_gemm {
    int64_t m, n, k;
    int batch_rank;
    int64_t batch_shape[PTL_MAX_BATCH_RANK];
    int64_t batch_count;
    ptl_matrix a, b, c;
    ptl_matrix bias; /* m x n, or else it has no memory. Never with a col_group */
    /* 0, or else 8 or 16: b's and c's columns are contiguous only in groups of this many, which lie
     * block_stride apart. All three matrices are then PTL_STRIDED, and can't be transposed. */
    int col_group;
    float alpha, beta;
    portile_precision precision;
    portile_activation activation;
} ptl_gemm;

static inline bool ptl_gemm_is_fused(const ptl_gemm *gemm)
{
    return gemm->bias.memory || gemm->activation != PORTILE_ACTIVATION_NONE;
}

/* Where matrix number `batch` (row-major over batch_shape) starts. */
int64_t ptl_batch_offset(const ptl_gemm *gemm, const ptl_matrix *matrix, int64_t batch);

ptl_matrix ptl_matrix_transposed(const ptl_matrix *matrix);

/* Turns c = a*b into the same work as c' = b'*a'. Back ends can't run that of PTL_PAIRS. */
void ptl_gemm_transpose(ptl_gemm *gemm);

/* ---- Softmax ---- */

typedef struct ptl_batch {
    int rank;
    int64_t shape[PTL_MAX_BATCH_RANK];
    int64_t count;
} ptl_batch;

/* Where matrix number `index` (row-major over the batch's shape) starts. */
int64_t ptl_offset_in_batch(const ptl_batch *batch, const ptl_matrix *matrix, int64_t index);

/* Under a pattern the batch is (Z, H), and a row's columns are those of its line's blocks, which
 * have consecutive indices. `out` may be the same view as `a` or `gradient`. It is empty only if
 * there is a `relative` to clear, and then `cols` is 0. */
typedef struct ptl_softmax {
    bool is_backward;
    ptl_batch batch;
    int64_t rows, cols;
    ptl_pattern *pattern; /* by row; NULL if dense */
    ptl_matrix a;         /* backward: the forward call's result */
    ptl_matrix gradient;  /* backward only: that of the result */
    ptl_matrix out;
    ptl_matrix relative; /* rows x extent. Backward, their gradient, which is written */
    int64_t extent;      /* 0 if there is no `relative` */
    /* Backward, a row of `relative` is a "target": the sum over the rows that share it, along the
     * axes where its stride is 0. Those "sharers" are `sharing_rows`, 1 or all, of each of
     * `sharing_matrices`. Otherwise both are 1. */
    int64_t sharing_matrices, sharing_rows;
    int64_t query_offset;
    float scale;
    bool is_causal, zeros_masked_rows;
} ptl_softmax;

static inline int64_t ptl_softmax_sharers(const ptl_softmax *problem)
{
    return problem->sharing_matrices * problem->sharing_rows;
}

/* The mean count of a row's stored entries, rounded down. */
static inline int64_t ptl_softmax_row_entries(const ptl_softmax *problem)
{
    const ptl_pattern *by_row = problem->pattern;
    return by_row ? by_row->count * by_row->block / (by_row->heads * by_row->lines) : problem->cols;
}

#endif
