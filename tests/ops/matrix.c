#include "matrix.h"

#include <stdlib.h>
#include <string.h>

bool op_pattern_fill(op_pattern *pattern, const uint8_t *mask, int64_t mask_heads)
{
    const int64_t per_head = pattern->rows * pattern->cols;
    const int64_t entries = pattern->heads * per_head;
    pattern->nnz = 0;
    pattern->number = calloc((size_t)entries + 1, sizeof *pattern->number);
    pattern->entry = calloc((size_t)entries + 1, sizeof *pattern->entry);
    if (!pattern->number || !pattern->entry)
        return false;
    for (int64_t i = 0; i < entries; i++) {
        const bool is_stored = mask[i % (mask_heads * per_head)];
        pattern->number[i] = is_stored ? pattern->nnz : OP_ABSENT;
        if (is_stored)
            pattern->entry[pattern->nnz++] = i;
    }
    return true;
}

void op_pattern_free(op_pattern *pattern)
{
    free(pattern->number);
    free(pattern->entry);
}

static int64_t multiply(const int64_t *sizes, int rank)
{
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++)
        count *= sizes[axis];
    return count;
}

int64_t op_shape_count(const op_shape *shape)
{
    return multiply(shape->sizes, shape->rank);
}

int64_t op_elements(const portile_tensor *view)
{
    return multiply(view->shape, view->rank);
}

double op_count_outputs(const op_call *call)
{
    return (double)op_elements(&call->tensors[op_first_output(call->op)]);
}

unsigned op_storage(const op_call *call, int tensor)
{
    const unsigned storage = call->op->storage ? call->op->storage(call, tensor) : 0;
    const int rank = call->tensors[tensor].rank;
    if (rank == 0)
        return OP_LACKS_ROWS | OP_LACKS_COLS;
    return rank == 1 && !storage ? OP_LACKS_ROWS : storage;
}

op_shape op_batch(const op_call *call, int tensor)
{
    const portile_tensor *view = &call->tensors[tensor];
    const unsigned storage = op_storage(call, tensor);
    op_shape batch = {
        true, view->rank - !(storage & OP_LACKS_ROWS) - !(storage & OP_LACKS_COLS), {0}};
    memcpy(batch.sizes, view->shape, (size_t)batch.rank * sizeof *batch.sizes);
    if (storage & OP_IN_BLOCKS)
        batch.sizes[1] = call->pattern->heads;
    return batch;
}

int64_t op_served(const op_shape *whole, const op_shape *own, int64_t batch, int64_t which)
{
    int64_t served = 0;
    int64_t step = 1;
    for (int back = 1; back <= whole->rank; back++) {
        const int64_t length = back <= own->rank ? own->sizes[own->rank - back] : 1;
        const int64_t group = whole->sizes[whole->rank - back] / length;
        served += (batch % length * group + which % group) * step;
        batch /= length;
        which /= group;
        step *= length * group;
    }
    return served;
}

static int64_t take_axis(const portile_tensor *view, int axis, int64_t *stride)
{
    *stride = view->shape[axis] == 1 ? 0 : view->strides[axis];
    return view->shape[axis];
}

op_matrix op_matrix_of(const op_call *call, int tensor, int whole, int64_t batch)
{
    const portile_tensor *view = &call->tensors[tensor];
    const unsigned storage = op_storage(call, tensor);
    const op_pattern *pattern = storage & OP_IN_BLOCKS ? call->pattern : NULL;
    op_matrix matrix = {call->contents[tensor], view->dtype, 1, 1, .offset = view->offset};
    int axis = view->rank;
    if (!(storage & OP_LACKS_COLS))
        matrix.cols = take_axis(view, --axis, &matrix.col_stride);
    if (!(storage & OP_LACKS_ROWS))
        matrix.rows = take_axis(view, --axis, &matrix.row_stride);

    const op_shape all = op_batch(call, whole);
    for (int back = 1; back <= axis && back <= all.rank; back++) {
        const int64_t length = all.sizes[all.rank - back];
        const int64_t index = batch % length;
        batch /= length;
        /* A broadcast is the case of grouped heads with one group. */
        if (!pattern || back > 1)
            matrix.offset +=
                index / (length / view->shape[axis - back]) * view->strides[axis - back];
        else
            matrix.number = pattern->number + index * pattern->rows * pattern->cols;
    }
    if (pattern) {
        matrix.block = pattern->block;
        matrix.rows *= pattern->rows;
        matrix.cols *= pattern->cols;
        matrix.number_row_stride = pattern->cols;
        matrix.number_col_stride = 1;
        matrix.block_stride = view->strides[1];
    }
    return storage & OP_TRANSPOSED ? op_transpose(matrix) : matrix;
}

op_matrix op_transpose(op_matrix matrix)
{
    op_matrix turned = matrix;
    turned.rows = matrix.cols;
    turned.cols = matrix.rows;
    turned.row_stride = matrix.col_stride;
    turned.col_stride = matrix.row_stride;
    turned.number_row_stride = matrix.number_col_stride;
    turned.number_col_stride = matrix.number_row_stride;
    return turned;
}
