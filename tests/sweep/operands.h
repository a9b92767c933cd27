/* Makes and fills the tensors of an attempt's call. `tensor` is a place in the record's list. */
#ifndef SWEEP_OPERANDS_H
#define SWEEP_OPERANDS_H

#include "trial.h"

bool sweep_make_tensor(sweep_attempt *attempt, int tensor, portile_dtype dtype, sweep_form form,
                       const op_shape *shape);

typedef struct sweep_matrices {
    op_shape batch;     /* (Z, H) with a layout */
    int64_t rows, cols; /* as the operation sees them */
    unsigned lacks;     /* OP_LACKS_ROWS or OP_LACKS_COLS */
} sweep_matrices;

/* Stores them as the record says for the call's options. The first sparse one makes the layout. */
bool sweep_make_matrices(sweep_attempt *attempt, int tensor, portile_dtype dtype, sweep_form form,
                         sweep_matrices matrices);

/* For a call that has no sparse tensor. `rows` and `cols` are whole blocks' worth of elements. */
bool sweep_make_layout(sweep_attempt *attempt, int64_t heads, int64_t rows, int64_t cols);

/* Makes an input the same view as an output that is already made. */
void sweep_run_in_place(sweep_attempt *attempt, int input, int output);

/* Sets what will be uploaded. Ignores an element that is absent or outside the matrix. */
void sweep_set(const op_matrix *matrix, int64_t row, int64_t col, double value);

static inline op_shape sweep_shape_or(op_shape own, op_shape otherwise)
{
    return own.given ? own : otherwise;
}

/* Appends nothing if there is no layout. */
void sweep_append_layout(sweep_text *text, sweep_layout layout);

#endif
