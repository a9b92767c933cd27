#include "batch.h"

#include <string.h>

bool ptl_broadcasts(const ptl_view *input, const ptl_view *output, int inner)
{
    const int missing = output->rank - input->rank;
    if (missing < 0)
        return false;
    for (int axis = 0; axis < input->rank - inner; axis++) {
        if (input->shape[axis] != 1 && input->shape[axis] != output->shape[missing + axis])
            return false;
    }
    return true;
}

portile_status ptl_check_broadcast(const ptl_view *input, const ptl_view *output)
{
    if (ptl_broadcasts(input, output, 0))
        return PORTILE_OK;
    return ptl_fail(PORTILE_INVALID, "%s has shape %s, which does not broadcast to %s's shape %s",
                    input->name, PTL_SHAPE_OF(input), output->name, PTL_SHAPE_OF(output));
}

portile_status ptl_check_batch(const ptl_view *input, const ptl_view *output)
{
    if (ptl_broadcasts(input, output, 2))
        return PORTILE_OK;
    return ptl_fail(PORTILE_INVALID,
                    "%s has the batch shape %s, which does not broadcast to %s's batch shape %s",
                    input->name, ptl_format_shape(input->rank - 2, input->shape).text, output->name,
                    ptl_format_shape(output->rank - 2, output->shape).text);
}

portile_status ptl_check_same_batch(const ptl_view *first, const ptl_view *second)
{
    if (first->rank == second->rank &&
        memcmp(first->shape, second->shape, sizeof *first->shape * (first->rank - 2)) == 0)
        return PORTILE_OK;
    return ptl_fail(PORTILE_INVALID, "%s has the batch shape %s and %s has %s; they must match",
                    first->name, ptl_format_shape(first->rank - 2, first->shape).text, second->name,
                    ptl_format_shape(second->rank - 2, second->shape).text);
}

void ptl_append_batch_axis(ptl_batch *batch, const ptl_view *output, int output_axis,
                           const ptl_batched *operands, int count)
{
    const int64_t length = output->shape[output_axis];
    const int last = batch->rank - 1;
    bool continues = last >= 0;
    for (int i = 0; i < count && continues; i++)
        continues = operands[i].matrix->batch_strides[last] ==
                    length * ptl_broadcast_stride(operands[i].view, output, output_axis);
    const int axis = continues ? last : batch->rank++;
    batch->shape[axis] = continues ? batch->shape[axis] * length : length;
    batch->count *= length;
    for (int i = 0; i < count; i++)
        operands[i].matrix->batch_strides[axis] =
            ptl_broadcast_stride(operands[i].view, output, output_axis);
}

ptl_batch ptl_merge_batch(const ptl_view *output, const ptl_batched *operands, int count)
{
    ptl_batch batch = {.count = 1};
    for (int axis = 0; axis < output->rank - 2; axis++) {
        if (output->shape[axis] > 1)
            ptl_append_batch_axis(&batch, output, axis, operands, count);
    }
    return batch;
}
