/* The records of add and copy. */
#include "matrix.h"

enum { A, B, SUM };
enum { COPY = B };

static portile_status add(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    return portile_add(call->device, &x[A], &x[B], &x[SUM], options);
}

static portile_status copy(const op_call *call, const void *options)
{
    return portile_copy(call->device, &call->tensors[A], &call->tensors[COPY], options);
}

/* f64 has over twice f32's digits, so rounding a sum twice is harmless, and there is no slack. */
static bool reference(const op_call *call, const op_region *region, op_exact *exact)
{
    const op_matrix a = op_matrix_of(call, A, region->output, region->batch);
    const op_matrix b = op_matrix_of(call, B, region->output, region->batch);
    for (int64_t i = 0; i < region->rows.count; i++) {
        for (int64_t j = 0; j < region->cols.count; j++, exact++) {
            const int64_t row = op_line(&region->rows, i);
            const int64_t col = op_line(&region->cols, j);
            exact->value =
                op_read(&a, row, col) + (region->output == SUM ? op_read(&b, row, col) : -0.0);
        }
    }
    return true;
}

const op_record op_add = {
    .name = "portile_add",
    .tensors = {{"a", .role = OP_INPUT},
                {"b", .role = OP_INPUT},
                {"out", .role = OP_OUTPUT, .in_place = 1 << A | 1 << B}},
    .defaults.add = PORTILE_ELEMENTWISE_OPTIONS_INIT,
    .run = add,
    .reference = reference,
    .flops = op_count_outputs,
};

const op_record op_copy = {
    .name = "portile_copy",
    .tensors = {{"a", .role = OP_INPUT}, {"out", .role = OP_OUTPUT}},
    .defaults.copy = PORTILE_ELEMENTWISE_OPTIONS_INIT,
    .run = copy,
    .reference = reference,
    .flops = op_count_outputs,
};
