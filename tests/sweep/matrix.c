#include "matrix.h"

#include <inttypes.h>
#include <stdlib.h>

static bool is_stored(const sweep_layout *layout, int64_t row, int64_t col, sweep_random *random)
{
    switch (layout->mask) {
    case HALF_FULL:
        return sweep_random_below(random, 2) == 0;
    case EIGHTH_FULL:
        return sweep_random_below(random, 8) == 0;
    case EMPTY_LINES:
        return row != 1 && col != 1;
    case FIRST_ROW:
        return row == 0;
    case UNEVEN:
        return row == layout->block_rows - 1 || col == 0;
    default:
        return layout->mask == FULL;
    }
}

bool sweep_layout_make(sweep_attempt *attempt, sweep_layout *layout)
{
    sweep_context *context = attempt->context;
    const int64_t own_heads = layout->has_one_head ? 1 : layout->heads;
    const int64_t per_head = layout->block_rows * layout->block_cols;
    const int64_t entries = own_heads * per_head;
    uint8_t *mask = calloc((size_t)entries + 1, 1);
    layout->block_indices = calloc((size_t)(layout->heads * per_head) + 1, sizeof(int64_t));
    if (!mask || !layout->block_indices) {
        free(mask);
        return sweep_fail(context, "the host is out of memory");
    }

    int64_t ones = 0;
    for (int64_t i = 0; i < entries; i++) {
        mask[i] = is_stored(layout, i % per_head / layout->block_cols, i % layout->block_cols,
                            &attempt->random);
        ones += mask[i];
    }
    layout->stored = 0;
    for (int64_t i = 0; i < layout->heads * per_head; i++)
        layout->block_indices[i] = mask[i % entries] ? layout->stored++ : SWEEP_ABSENT;
    const portile_status status =
        portile_layout_create(attempt->device, mask, own_heads, layout->block_rows,
                              layout->block_cols, layout->block, &layout->handle);
    free(mask);
    return sweep_succeeded(context, status) &&
           (portile_layout_nnz(layout->handle) == ones ||
            sweep_fail(context, "portile_layout_nnz() miscounts the mask"));
}

void sweep_layout_free(sweep_layout *layout)
{
    portile_layout_release(layout->handle);
    free(layout->block_indices);
}

void sweep_append_layout(sweep_text *text, int block, sweep_mask mask, bool has_one_head)
{
    static const char *const masks[] = {"half full",   "full",           "an eighth full",
                                        "empty lines", "first row only", "all zero",
                                        "uneven rows"};
    sweep_append(text, ", block %d, %s%s", block, masks[mask],
                 has_one_head ? ", one-head layout" : "");
}

bool sweep_matrix_make(const sweep_attempt *attempt, portile_dtype dtype, sweep_form form,
                       sweep_role role, sweep_matrix *matrix)
{
    const sweep_layout *layout = matrix->layout;
    sweep_shape shape = matrix->batch;
    if (layout) {
        shape = (sweep_shape){
            true, 4, {matrix->batch.sizes[0], layout->stored, layout->block, layout->block}};
    } else {
        if (!matrix->lacks_rows)
            shape.sizes[shape.rank++] = matrix->transposed ? matrix->cols : matrix->rows;
        if (!matrix->lacks_cols)
            shape.sizes[shape.rank++] = matrix->transposed ? matrix->rows : matrix->cols;
    }
    if (!sweep_tensor_make(attempt->context, attempt->device, dtype, &shape, form, role,
                           &matrix->tensor))
        return false;
    int axis = shape.rank;
    matrix->col_stride = matrix->lacks_cols ? 0 : matrix->tensor.view.strides[--axis];
    matrix->row_stride = matrix->lacks_rows ? 0 : matrix->tensor.view.strides[--axis];
    return true;
}

sweep_slice sweep_slice_of(const sweep_shape *whole, const sweep_matrix *matrix, int64_t batch)
{
    const sweep_layout *layout = matrix->layout;
    const portile_tensor *view = &matrix->tensor.view;
    sweep_slice slice = {matrix, view->offset, NULL};
    for (int axis = whole->rank - 1, own = matrix->batch.rank - 1; own >= 0; axis--, own--) {
        const int64_t index = batch % whole->sizes[axis];
        batch /= whole->sizes[axis];
        if (layout && own == 1) {
            slice.block_indices =
                layout->block_indices + index * layout->block_rows * layout->block_cols;
        } else {
            /* A broadcast is the case of grouped heads with one group. */
            const int64_t group = whole->sizes[axis] / matrix->batch.sizes[own];
            slice.offset += index / group * view->strides[own];
        }
    }
    return slice;
}

int64_t sweep_locate(const sweep_slice *slice, int64_t row, int64_t col)
{
    const sweep_matrix *matrix = slice->matrix;
    const int64_t r = matrix->transposed ? col : row;
    const int64_t c = matrix->transposed ? row : col;
    if (!slice->block_indices)
        return slice->offset + r * matrix->row_stride + c * matrix->col_stride;
    const int block = matrix->layout->block;
    const int64_t index = slice->block_indices[r / block * matrix->layout->block_cols + c / block];
    if (index == SWEEP_ABSENT)
        return SWEEP_ABSENT;
    return slice->offset + index * matrix->tensor.view.strides[1] + r % block * matrix->row_stride +
           c % block * matrix->col_stride;
}

double sweep_before(const sweep_slice *slice, int64_t row, int64_t col)
{
    const sweep_tensor *tensor = &slice->matrix->tensor;
    return sweep_load(tensor->view.dtype, tensor->before, sweep_locate(slice, row, col));
}

double sweep_after(const sweep_slice *slice, int64_t row, int64_t col)
{
    const sweep_tensor *tensor = &slice->matrix->tensor;
    return sweep_load(tensor->view.dtype, tensor->after, sweep_locate(slice, row, col));
}

void sweep_set(const sweep_slice *slice, int64_t row, int64_t col, double value)
{
    const sweep_matrix *matrix = slice->matrix;
    if (row < 0 || row >= matrix->rows || col < 0 || col >= matrix->cols)
        return;
    const int64_t offset = sweep_locate(slice, row, col);
    if (offset != SWEEP_ABSENT)
        sweep_store(matrix->tensor.view.dtype, matrix->tensor.before, offset, value);
}

bool sweep_check_element(sweep_context *context, const sweep_slice *slice, int64_t row, int64_t col,
                         sweep_exact expected)
{
    const double actual = sweep_after(slice, row, col);
    return sweep_is_close(slice->matrix->tensor.view.dtype, actual, expected.value,
                          expected.slack) ||
           sweep_fail(context, "got %.9g for %.9g (slack %.2g) at row %" PRId64 ", column %" PRId64,
                      actual, expected.value, expected.slack, row, col);
}
