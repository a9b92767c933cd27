#include "judge.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

bool sweep_is_within_bound(const sweep_element *element)
{
    const op_exact *exact = &element->exact;
    return sweep_is_close(element->dtype, element->actual, exact->value, exact->slack) ||
           sweep_fail(element->attempt->context, "got %.9g for %.9g (slack %.2g)", element->actual,
                      exact->value, exact->slack);
}

bool sweep_judge_region(sweep_attempt *attempt, const op_region *region, sweep_judge judge,
                        void *user)
{
    const op_call *call = &attempt->call;
    const int64_t count = region->rows.count * region->cols.count;
    if (count == 0 || attempt->is_repeat)
        return true;
    const op_matrix output = op_matrix_of(call, region->output, region->output, region->batch);
    const void *after = attempt->tensors[region->output].after;
    op_exact *exact = calloc((size_t)count, sizeof *exact);
    bool passed =
        sweep_has_memory(attempt->context, exact && call->op->reference(call, region, exact));
    sweep_element at = {attempt, region->batch, .dtype = output.dtype};
    for (int64_t i = 0; passed && i < region->rows.count; i++) {
        at.row = op_line(&region->rows, i);
        for (int64_t j = 0; passed && j < region->cols.count; j++) {
            at.col = op_line(&region->cols, j);
            at.offset = op_locate(&output, at.row, at.col);
            if (at.offset == OP_ABSENT)
                continue;
            at.actual = sweep_load(at.dtype, after, at.offset);
            at.exact = exact[i * region->cols.count + j];
            passed = judge(&at, user) ||
                     sweep_fail(attempt->context,
                                " in %s, batch %" PRId64 ", row %" PRId64 ", column %" PRId64,
                                call->op->tensors[region->output].name, at.batch, at.row, at.col);
        }
    }
    free(exact);
    return passed;
}

bool sweep_judge_all(sweep_attempt *attempt, int output, sweep_judge judge, void *user)
{
    if (!op_tensor(&attempt->call, output))
        return true;
    const op_shape batches = op_batch(&attempt->call, output);
    for (int64_t batch = 0; batch < op_shape_count(&batches); batch++) {
        const op_matrix matrix = op_matrix_of(&attempt->call, output, output, batch);
        const op_region region = {output, batch, {.count = matrix.rows}, {.count = matrix.cols}};
        if (!sweep_judge_region(attempt, &region, judge, user))
            return false;
    }
    return true;
}

bool sweep_has_no_nan(const sweep_attempt *attempt, int output)
{
    const sweep_tensor *tensor = &attempt->tensors[output];
    for (sweep_cursor at = sweep_first(&tensor->view); at.left > 0; sweep_next(&at))
        if (isnan(sweep_load(tensor->view.dtype, tensor->after, at.offset)))
            return sweep_fail(attempt->context, "the output has NaN at offset %+" PRId64,
                              at.offset - tensor->view.offset);
    return true;
}
