/* A batch of test matrices, dense or under a layout, and where each element is stored. */
#ifndef SWEEP_MATRIX_H
#define SWEEP_MATRIX_H

#include "definitions.h"
#include "trial.h"

#define SWEEP_ABSENT (-1)

typedef enum sweep_mask {
    HALF_FULL,
    FULL,
    EIGHTH_FULL,
    EMPTY_LINES, /* full but for the second block row and the second block column */
    FIRST_ROW,
    ALL_ZERO,
    UNEVEN /* the last block row is full, and the others have their first block */
} sweep_mask;

typedef struct sweep_layout {
    int block;
    sweep_mask mask;
    bool has_one_head; /* which serves all `heads` */
    int64_t heads, block_rows, block_cols;

    /* sweep_layout_make() sets the rest. */
    portile_layout *handle;
    int64_t stored;         /* blocks in all the heads */
    int64_t *block_indices; /* (heads, block_rows, block_cols): the stored index, or SWEEP_ABSENT */
} sweep_layout;

/* A layout needs sweep_layout_free() even after a failure. A zeroed one may be freed too. */
bool sweep_layout_make(sweep_attempt *attempt, sweep_layout *layout);
void sweep_layout_free(sweep_layout *layout);
void sweep_append_layout(sweep_text *text, int block, sweep_mask mask, bool has_one_head);

typedef struct sweep_matrix {
    sweep_shape batch;           /* (Z, H) with a layout */
    int64_t rows, cols;          /* as the operation sees them */
    bool transposed;             /* stored as (cols, rows) */
    bool lacks_rows, lacks_cols; /* that axis has length 1, and is left out of the view */
    const sweep_layout *layout;  /* NULL if dense */

    /* sweep_matrix_make() sets the rest. */
    sweep_tensor tensor;
    int64_t row_stride, col_stride; /* as stored */
} sweep_matrix;

/* Its tensor needs sweep_tensor_free() even after a failure. */
bool sweep_matrix_make(const sweep_attempt *attempt, portile_dtype dtype, sweep_form form,
                       sweep_role role, sweep_matrix *matrix);

/* One matrix of a batch. */
typedef struct sweep_slice {
    const sweep_matrix *matrix;
    int64_t offset;
    const int64_t *block_indices; /* of its head, if sparse */
} sweep_slice;

/* The matrix that serves number `batch` of the operation's `whole` batch. */
sweep_slice sweep_slice_of(const sweep_shape *whole, const sweep_matrix *matrix, int64_t batch);
/* An element's offset in its buffer, or SWEEP_ABSENT. */
int64_t sweep_locate(const sweep_slice *slice, int64_t row, int64_t col);

/* A stored element as it was uploaded, and as it was downloaded. */
double sweep_before(const sweep_slice *slice, int64_t row, int64_t col);
double sweep_after(const sweep_slice *slice, int64_t row, int64_t col);
/* Sets what will be uploaded. Ignores an element that is absent or outside the matrix. */
void sweep_set(const sweep_slice *slice, int64_t row, int64_t col, double value);

/* Whether a downloaded element is within its bound. Records the reason if not. */
bool sweep_check_element(sweep_context *context, const sweep_slice *slice, int64_t row, int64_t col,
                         sweep_exact expected);

#endif
