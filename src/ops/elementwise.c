/* add and copy. */
#include "elementwise.h"

#include "src/check/batch.h"
#include "src/check/operation.h"
#include "src/check/options.h"

#include <stdlib.h>

enum { OUT, A, B, ARRAYS };

/* Out's axes that are longer than 1, by falling stride. */
static int order_axes(const ptl_view *out, int order[PORTILE_MAX_RANK])
{
    int count = 0;
    for (int axis = 0; axis < out->rank; axis++) {
        if (out->shape[axis] == 1)
            continue;
        int at = count++;
        for (; at > 0 && llabs(out->strides[order[at - 1]]) < llabs(out->strides[axis]); at--)
            order[at] = order[at - 1];
        order[at] = axis;
    }
    return count;
}

ptl_elementwise ptl_describe_elementwise(const ptl_view *a, const ptl_view *b, const ptl_view *out)
{
    ptl_elementwise problem = {.is_add = b != NULL, .shape = {1}};
    const ptl_view *const views[ARRAYS] = {out, a, b};
    ptl_array *const arrays[ARRAYS] = {&problem.out, &problem.a, &problem.b};
    const int used = b ? ARRAYS : B;
    for (int i = 0; i < used; i++)
        *arrays[i] = (ptl_array){views[i]->memory, views[i]->dtype, views[i]->offset, {1}};

    int order[PORTILE_MAX_RANK];
    const int axes = order_axes(out, order);
    for (int next = 0; next < axes; next++) {
        const int64_t length = out->shape[order[next]];
        const bool backwards = out->strides[order[next]] < 0;
        int64_t strides[ARRAYS];
        bool continues = problem.rank > 0;
        for (int i = 0; i < used; i++) {
            strides[i] = ptl_broadcast_stride(views[i], out, order[next]);
            if (backwards) {
                arrays[i]->offset += (length - 1) * strides[i];
                strides[i] = -strides[i];
            }
            continues = continues && arrays[i]->strides[problem.rank - 1] == length * strides[i];
        }
        const int axis = continues ? problem.rank - 1 : problem.rank++;
        problem.shape[axis] = continues ? problem.shape[axis] * length : length;
        for (int i = 0; i < used; i++)
            arrays[i]->strides[axis] = strides[i];
    }
    if (problem.rank == 0)
        problem.rank = 1;
    return problem;
}

/* Two operands make a copy, and three an add. */
static portile_status run(portile_device *device, const ptl_operand *operands, int count,
                          const portile_elementwise_options *given)
{
    const bool is_add = count == ARRAYS;
    ptl_view views[ARRAYS];
    PTL_TRY(ptl_check_operands(device, operands, count, views));
    const ptl_view *out = &views[count - 1];
    const bool may_convert =
        !is_add && ptl_dtype_is_float(views[0].dtype) && ptl_dtype_is_float(out->dtype);
    for (int i = 1; !may_convert && i < count; i++)
        PTL_TRY(ptl_check_same_type(&views[0], &views[i]));
    portile_elementwise_options options = PORTILE_ELEMENTWISE_OPTIONS_INIT;
    PTL_TRY(PTL_READ_OPTIONS(given, &options));
    for (const ptl_view *input = views; input < out; input++) {
        if (!ptl_broadcasts(input, out, 0))
            return ptl_fail(PORTILE_INVALID,
                            "%s has shape %s, which does not broadcast to out's shape %s",
                            input->name, PTL_SHAPE_OF(input), PTL_SHAPE_OF(out));
    }
    PTL_TRY(ptl_check_call(device, views, count, options.events));
    if (out->count == 0)
        return ptl_skip(device, options.events);
    const ptl_elementwise problem =
        ptl_describe_elementwise(&views[0], is_add ? &views[1] : NULL, out);
    return device->backend->elementwise(device->state, &problem, options.events);
}

portile_status portile_add(portile_device *device, const portile_tensor *a, const portile_tensor *b,
                           const portile_tensor *out, const portile_elementwise_options *options)
{
    ptl_enter(__func__);
    const ptl_operand operands[] = {{"a", a, PTL_READ | PTL_IN_PLACE},
                                    {"b", b, PTL_READ | PTL_IN_PLACE},
                                    {"out", out, PTL_WRITTEN | PTL_IN_PLACE}};
    return run(device, operands, 3, options);
}

portile_status portile_copy(portile_device *device, const portile_tensor *a,
                            const portile_tensor *out, const portile_elementwise_options *options)
{
    ptl_enter(__func__);
    const ptl_operand operands[] = {{"a", a, PTL_READ | PTL_ANY_TYPE},
                                    {"out", out, PTL_WRITTEN | PTL_ANY_TYPE}};
    return run(device, operands, 2, options);
}
