#include "operands.h"

#include <stdlib.h>
#include <string.h>

static bool is_stored(sweep_mask mask, int64_t row, int64_t col, sweep_random *random)
{
    switch (mask) {
    case HALF_FULL:
        return sweep_random_below(random, 2) == 0;
    case EIGHTH_FULL:
        return sweep_random_below(random, 8) == 0;
    case EMPTY_LINES:
        return row != 1 && col != 1;
    case FIRST_ROW:
        return row == 0;
    default:
        return mask == FULL;
    }
}

/* Also counts the stored blocks in all of the product's heads. */
static bool make_layout(sweep_context *context, portile_device *device, sweep_operands *operands,
                        const sweep_matrix *matrix, sweep_random *random, int64_t *stored)
{
    const sweep_product *spec = operands->spec;
    const int64_t heads = spec->batch.sizes[1];
    const int64_t layout_heads = spec->one_head_layout ? 1 : heads;
    operands->block_rows = (matrix->transposed ? matrix->cols : matrix->rows) / spec->block;
    operands->block_cols = (matrix->transposed ? matrix->rows : matrix->cols) / spec->block;
    const int64_t per_head = operands->block_rows * operands->block_cols;
    const int64_t entries = layout_heads * per_head;
    uint8_t *mask = calloc((size_t)entries + 1, 1);
    operands->block_indices = calloc((size_t)(heads * per_head) + 1, sizeof(int64_t));
    if (!mask || !operands->block_indices) {
        free(mask);
        return sweep_fail(context, "the host is out of memory");
    }

    int64_t ones = 0;
    for (int64_t i = 0; i < entries; i++) {
        mask[i] = is_stored(spec->mask, i % per_head / operands->block_cols,
                            i % operands->block_cols, random);
        ones += mask[i];
    }
    *stored = 0;
    for (int64_t i = 0; i < heads * per_head; i++)
        operands->block_indices[i] = mask[i % entries] ? (*stored)++ : SWEEP_ABSENT;
    const portile_status status =
        portile_layout_create(device, mask, layout_heads, operands->block_rows,
                              operands->block_cols, spec->block, &operands->layout);
    free(mask);
    return sweep_succeeded(context, status) &&
           (portile_layout_nnz(operands->layout) == ones ||
            sweep_fail(context, "portile_layout_nnz() miscounts the mask"));
}

typedef struct missing_axes {
    bool rows, cols;
} missing_axes;

static bool make_matrix(sweep_context *context, portile_device *device, sweep_operands *operands,
                        sweep_matrix *matrix, sweep_form form, missing_axes missing,
                        sweep_random *random)
{
    const sweep_product *spec = operands->spec;
    sweep_shape shape = matrix->batch;
    if (matrix->sparse) {
        shape = (sweep_shape){true, 4, {matrix->batch.sizes[0], 0, spec->block, spec->block}};
        if (!make_layout(context, device, operands, matrix, random, &shape.sizes[1]))
            return false;
    } else {
        if (!missing.rows)
            shape.sizes[shape.rank++] = matrix->transposed ? matrix->cols : matrix->rows;
        if (!missing.cols)
            shape.sizes[shape.rank++] = matrix->transposed ? matrix->rows : matrix->cols;
    }
    const bool is_output = matrix == &operands->c;
    if (!sweep_tensor_make(context, device, is_output ? spec->c_dtype : spec->dtype, &shape, form,
                           is_output ? SWEEP_OUTPUT : SWEEP_INPUT, &matrix->tensor))
        return false;
    int axis = shape.rank;
    matrix->col_stride = missing.cols ? 0 : matrix->tensor.view.strides[--axis];
    matrix->row_stride = missing.rows ? 0 : matrix->tensor.view.strides[--axis];
    return true;
}

bool sweep_operands_make(sweep_context *context, portile_device *device, const sweep_product *spec,
                         sweep_operands *operands)
{
    const bool pairs = spec->operation == K_CROSS_MM;
    *operands = (sweep_operands){
        .spec = spec,
        .a = {.batch = spec->a_batch.given ? spec->a_batch : spec->batch,
              .rows = spec->m,
              .cols = spec->k,
              .transposed = spec->trans_a || pairs,
              .sparse = spec->operation == DSD},
        .b = {.batch = spec->b_batch.given ? spec->b_batch : spec->batch,
              .rows = spec->k,
              .cols = spec->n,
              .transposed = spec->trans_b,
              .sparse = spec->operation == DDS},
        .c = {.batch = spec->batch,
              .rows = pairs ? spec->m * (spec->m - 1) / 2 : spec->m,
              .cols = spec->n,
              .transposed = spec->trans_c,
              .sparse = spec->operation == SDD},
    };
    /* A case has the same data in whichever part or order it runs. */
    const sweep_text description = sweep_describe_product(spec);
    sweep_random random = {sweep_hash(description.text, strlen(description.text))};
    if (!make_matrix(context, device, operands, &operands->a, spec->a,
                     (missing_axes){spec->a_is_1d, false}, &random) ||
        !make_matrix(context, device, operands, &operands->b, spec->b,
                     (missing_axes){false, spec->b_is_1d}, &random) ||
        !make_matrix(context, device, operands, &operands->c, spec->c,
                     (missing_axes){spec->a_is_1d, spec->b_is_1d}, &random))
        return false;
    sweep_fill_operands(operands, &random);
    return sweep_upload(context, &operands->a.tensor) &&
           sweep_upload(context, &operands->b.tensor) && sweep_upload(context, &operands->c.tensor);
}

void sweep_operands_free(sweep_operands *operands)
{
    sweep_tensor_free(&operands->a.tensor);
    sweep_tensor_free(&operands->b.tensor);
    sweep_tensor_free(&operands->c.tensor);
    portile_layout_release(operands->layout);
    free(operands->block_indices);
}

sweep_slice sweep_slice_of(const sweep_operands *operands, const sweep_matrix *matrix,
                           int64_t batch)
{
    const sweep_shape *whole = &operands->spec->batch;
    const portile_tensor *view = &matrix->tensor.view;
    sweep_slice slice = {operands, matrix, view->offset, NULL};
    for (int axis = whole->rank - 1, own = matrix->batch.rank - 1; own >= 0; axis--, own--) {
        const int64_t index = batch % whole->sizes[axis];
        batch /= whole->sizes[axis];
        if (matrix->sparse && own == 1) {
            slice.block_indices =
                operands->block_indices + index * operands->block_rows * operands->block_cols;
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
    const int block = slice->operands->spec->block;
    const int64_t index = slice->block_indices[r / block * slice->operands->block_cols + c / block];
    if (index == SWEEP_ABSENT)
        return SWEEP_ABSENT;
    return slice->offset + index * matrix->tensor.view.strides[1] + r % block * matrix->row_stride +
           c % block * matrix->col_stride;
}
