/* The tensors and layout of a product case, and where each matrix element is stored. */
#ifndef SWEEP_OPERANDS_H
#define SWEEP_OPERANDS_H

#include "numbers.h"
#include "product.h"

#define SWEEP_ABSENT (-1)

typedef struct sweep_matrix {
    sweep_tensor tensor;
    sweep_shape batch;
    int64_t rows, cols; /* as the product sees them */
    bool transposed;    /* stored as (cols, rows) */
    bool sparse;
    int64_t row_stride, col_stride; /* as stored */
} sweep_matrix;

typedef struct sweep_operands {
    const sweep_product *spec; /* with its defaults filled in */
    sweep_matrix a, b, c;      /* for k_cross_mm, a is k's transpose */
    portile_layout *layout;
    int64_t block_rows, block_cols;
    int64_t *block_indices; /* (H, block_rows, block_cols): the stored index, or SWEEP_ABSENT */
} sweep_operands;

/* Makes, fills and uploads. Needs sweep_operands_free() even after a failure. */
bool sweep_operands_make(sweep_context *context, portile_device *device, const sweep_product *spec,
                         sweep_operands *operands);
void sweep_operands_free(sweep_operands *operands);

/* One matrix of a batch. */
typedef struct sweep_slice {
    const sweep_operands *operands;
    const sweep_matrix *matrix;
    int64_t offset;
    const int64_t *block_indices; /* of its head, if sparse */
} sweep_slice;

/* The matrix that serves the product's batch number `batch`. */
sweep_slice sweep_slice_of(const sweep_operands *operands, const sweep_matrix *matrix,
                           int64_t batch);
/* An element's offset in its buffer, or SWEEP_ABSENT. */
int64_t sweep_locate(const sweep_slice *slice, int64_t row, int64_t col);

void sweep_fill_operands(sweep_operands *operands, sweep_random *random);

/* Holds the downloaded c to the f64 reference, and to `peer`, another image of c's buffer, unless
 * that is NULL. */
bool sweep_verify_product(sweep_context *context, const sweep_operands *operands, const void *peer);

/* Leaves CLBlast's image of c's buffer in `result`. */
bool sweep_run_clblast(sweep_context *context, portile_device *device,
                       const sweep_operands *operands, void *result);

#endif
