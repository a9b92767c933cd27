#include "operands.h"

#include <stdlib.h>

static bool is_stored(const sweep_attempt *attempt, int64_t row, int64_t col, sweep_random *random)
{
    switch (attempt->layout.mask) {
    case HALF_FULL:
        return sweep_random_below(random, 2) == 0;
    case EIGHTH_FULL:
        return sweep_random_below(random, 8) == 0;
    case EMPTY_LINES:
        return row != 1 && col != 1;
    case FIRST_ROW:
        return row == 0;
    case UNEVEN:
        return row == attempt->pattern.rows - 1 || col == 0;
    default:
        return attempt->layout.mask == FULL;
    }
}

bool sweep_make_layout(sweep_attempt *attempt, int64_t heads, int64_t rows, int64_t cols)
{
    sweep_context *context = attempt->context;
    op_pattern *pattern = &attempt->pattern;
    const int block = attempt->layout.block;
    *pattern = (op_pattern){block, heads, .rows = rows / block, .cols = cols / block};
    attempt->call.pattern = pattern;
    const int64_t own_heads = attempt->layout.has_one_head ? 1 : heads;
    const int64_t entries = own_heads * pattern->rows * pattern->cols;
    uint8_t *mask = calloc((size_t)entries + 1, 1);
    int64_t ones = 0;
    for (int64_t i = 0; mask && i < entries; i++) {
        mask[i] = is_stored(attempt, i / pattern->cols % pattern->rows, i % pattern->cols,
                            &attempt->random);
        ones += mask[i];
    }
    const bool made =
        sweep_has_memory(context, mask && op_pattern_fill(pattern, mask, own_heads)) &&
        sweep_succeeded(context,
                        portile_layout_create(attempt->call.device, mask, own_heads, pattern->rows,
                                              pattern->cols, block, &attempt->call.layout));
    free(mask);
    return made && (portile_layout_nnz(attempt->call.layout) == ones ||
                    sweep_fail(context, "portile_layout_nnz() miscounts the mask"));
}

void sweep_append_layout(sweep_text *text, sweep_layout layout)
{
    static const char *const masks[] = {"half full",   "full",           "an eighth full",
                                        "empty lines", "first row only", "all zero",
                                        "uneven rows"};
    if (layout.block)
        sweep_append(text, ", block %d, %s%s", layout.block, masks[layout.mask],
                     layout.has_one_head ? ", one-head layout" : "");
}

void sweep_run_in_place(sweep_attempt *attempt, int input, int output)
{
    attempt->call.tensors[input] = attempt->tensors[output].view;
    attempt->call.contents[input].data = attempt->tensors[output].before;
    attempt->call.is_given[input] = true;
}

bool sweep_make_tensor(sweep_attempt *attempt, int tensor, portile_dtype dtype, sweep_form form,
                       const op_shape *shape)
{
    const bool made =
        sweep_tensor_make(attempt->context, attempt->call.device, dtype, shape, form,
                          attempt->call.op->tensors[tensor].role, &attempt->tensors[tensor]);
    sweep_run_in_place(attempt, tensor, tensor);
    return made;
}

bool sweep_make_matrices(sweep_attempt *attempt, int tensor, portile_dtype dtype, sweep_form form,
                         sweep_matrices matrices)
{
    const op_call *call = &attempt->call;
    const unsigned storage =
        matrices.lacks | (call->op->storage ? call->op->storage(call, tensor) : 0);
    int64_t rows = storage & OP_TRANSPOSED ? matrices.cols : matrices.rows;
    int64_t cols = storage & OP_TRANSPOSED ? matrices.rows : matrices.cols;
    op_shape shape = matrices.batch;
    if (storage & OP_IN_BLOCKS) {
        if (!call->layout && !sweep_make_layout(attempt, shape.sizes[1], rows, cols))
            return false;
        shape.sizes[1] = attempt->pattern.nnz;
        rows = cols = attempt->pattern.block;
    }
    if (!(storage & OP_LACKS_ROWS))
        shape.sizes[shape.rank++] = rows;
    if (!(storage & OP_LACKS_COLS))
        shape.sizes[shape.rank++] = cols;
    return sweep_make_tensor(attempt, tensor, dtype, form, &shape);
}

void sweep_set(const op_matrix *matrix, int64_t row, int64_t col, double value)
{
    if (row < 0 || row >= matrix->rows || col < 0 || col >= matrix->cols)
        return;
    const int64_t offset = op_locate(matrix, row, col);
    if (offset != OP_ABSENT)
        sweep_store(matrix->dtype, (void *)matrix->contents.data, offset, value);
}
