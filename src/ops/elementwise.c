/* copy, add and mul. */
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
    ptl_elementwise problem = {.shape = {1}};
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

/* `number` stands for b in a sum or a product of only two operands. */
static portile_status run(portile_device *device, ptl_elementwise_kind kind,
                          const ptl_operand *operands, int count, float number,
                          const portile_elementwise_options *given)
{
    ptl_view views[ARRAYS];
    PTL_TRY(ptl_check_operands(device, operands, count, views));
    const ptl_view *out = &views[count - 1];
    const bool may_convert =
        kind == PTL_COPY && ptl_dtype_is_float(views[0].dtype) && ptl_dtype_is_float(out->dtype);
    for (int i = 1; !may_convert && i < count; i++)
        PTL_TRY(ptl_check_same_type(&views[0], &views[i]));
    portile_elementwise_options options = PORTILE_ELEMENTWISE_OPTIONS_INIT;
    PTL_TRY(PTL_READ_OPTIONS(given, &options));
    for (const ptl_view *input = views; input < out; input++)
        PTL_TRY(ptl_check_broadcast(input, out));
    PTL_TRY(ptl_check_call(device, views, count, options.events));
    if (out->count == 0)
        return ptl_skip(device, options.events);
    ptl_elementwise problem =
        ptl_describe_elementwise(&views[0], count == ARRAYS ? &views[1] : NULL, out);
    problem.kind = kind;
    problem.number = number;
    return device->backend->elementwise(device->state, &problem, options.events);
}

static portile_status run_on_tensors(portile_device *device, ptl_elementwise_kind kind,
                                     const portile_tensor *a, const portile_tensor *b,
                                     const portile_tensor *out,
                                     const portile_elementwise_options *options)
{
    const ptl_operand operands[] = {{"a", a, PTL_READ | PTL_IN_PLACE},
                                    {"b", b, PTL_READ | PTL_IN_PLACE},
                                    {"out", out, PTL_WRITTEN | PTL_IN_PLACE}};
    return run(device, kind, operands, 3, 0, options);
}

static portile_status run_with_number(portile_device *device, ptl_elementwise_kind kind,
                                      const portile_tensor *a, float b, const portile_tensor *out,
                                      const portile_elementwise_options *options)
{
    const ptl_operand operands[] = {{"a", a, PTL_READ | PTL_IN_PLACE},
                                    {"out", out, PTL_WRITTEN | PTL_IN_PLACE}};
    return run(device, kind, operands, 2, b, options);
}

portile_status portile_add(portile_device *device, const portile_tensor *a, const portile_tensor *b,
                           const portile_tensor *out, const portile_elementwise_options *options)
{
    ptl_enter(__func__);
    return run_on_tensors(device, PTL_ADD, a, b, out, options);
}

portile_status portile_mul(portile_device *device, const portile_tensor *a, const portile_tensor *b,
                           const portile_tensor *out, const portile_elementwise_options *options)
{
    ptl_enter(__func__);
    return run_on_tensors(device, PTL_MUL, a, b, out, options);
}

portile_status portile_add_number(portile_device *device, const portile_tensor *a, float b,
                                  const portile_tensor *out,
                                  const portile_elementwise_options *options)
{
    ptl_enter(__func__);
    return run_with_number(device, PTL_ADD, a, b, out, options);
}

portile_status portile_mul_number(portile_device *device, const portile_tensor *a, float b,
                                  const portile_tensor *out,
                                  const portile_elementwise_options *options)
{
    ptl_enter(__func__);
    return run_with_number(device, PTL_MUL, a, b, out, options);
}

portile_status portile_copy(portile_device *device, const portile_tensor *a,
                            const portile_tensor *out, const portile_elementwise_options *options)
{
    ptl_enter(__func__);
    const ptl_operand operands[] = {{"a", a, PTL_READ | PTL_ANY_TYPE},
                                    {"out", out, PTL_WRITTEN | PTL_ANY_TYPE}};
    return run(device, PTL_COPY, operands, 2, 0, options);
}
