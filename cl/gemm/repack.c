#include "repack.h"

#include "cl/elementwise/elementwise.h"
#include "cl/runtime/buffers.h"

enum { LINE_ALIGNMENT = 64, ELEMENT_BYTES = 2 }; /* lines start on whole cache lines */

/* A copy keeps its operand's major axis, and its broadcast batch axes stay broadcast. */
typedef struct lines {
    int64_t count, length, pitch;
} lines;

static lines lines_of(const ptl_cl_matrix *x, int64_t outers, int64_t k)
{
    const int64_t length = x->inner_major ? k : outers;
    return (lines){x->inner_major ? outers : k, length,
                   ptl_ceil_div(length, LINE_ALIGNMENT) * LINE_ALIGNMENT};
}

static double copy_elements(const ptl_cl_gemm *arguments, const ptl_cl_matrix *x, int64_t outers)
{
    if (ptl_cl_suits_tma(x))
        return 0;
    const lines shape = lines_of(x, outers, arguments->k);
    double elements = (double)shape.count * (double)shape.pitch;
    for (int axis = 0; axis < arguments->batch_rank; axis++)
        elements *= x->batch_strides[axis] ? (double)arguments->batch_shape[axis] : 1;
    return elements;
}

double ptl_cl_repack_bytes(const ptl_cl_problem *problem)
{
    const ptl_cl_gemm *arguments = &problem->arguments;
    return ELEMENT_BYTES * (copy_elements(arguments, &arguments->a, arguments->m) +
                            copy_elements(arguments, &arguments->b, arguments->n));
}

/* `used` counts the work space's elements. */
static portile_status copy_operand(ptl_cl_call *call, const ptl_cl_gemm *arguments, int64_t outers,
                                   ptl_matrix *matrix, ptl_cl_matrix *x, int64_t *used)
{
    if (ptl_cl_suits_tma(x))
        return PORTILE_OK;
    const lines shape = lines_of(x, outers, arguments->k);
    const int batch = arguments->batch_rank;
    ptl_elementwise copy = {.rank = batch + 2,
                            .a = {matrix->memory, matrix->dtype, x->offset, {0}},
                            .out = {&call->device->workspace, matrix->dtype, *used, {0}}};
    copy.shape[batch] = shape.count;
    copy.shape[batch + 1] = shape.length;
    copy.a.strides[batch] = PTL_CL_LINE_STRIDE(x);
    copy.a.strides[batch + 1] = x->inner_major ? x->inner_stride : x->outer_stride;
    copy.out.strides[batch] = shape.pitch;
    copy.out.strides[batch + 1] = 1;
    int64_t stride = shape.count * shape.pitch;
    for (int i = 0; i < batch; i++) {
        const int axis = batch - 1 - i;
        const bool is_broadcast = x->batch_strides[i] == 0;
        copy.shape[axis] = is_broadcast ? 1 : arguments->batch_shape[i];
        copy.a.strides[axis] = x->batch_strides[i];
        copy.out.strides[axis] = stride;
        x->batch_strides[i] = is_broadcast ? 0 : stride;
        stride *= copy.shape[axis];
    }
    matrix->memory = copy.out.memory;
    x->offset = *used;
    x->outer_stride = x->inner_major ? shape.pitch : 1;
    x->inner_stride = x->inner_major ? 1 : shape.pitch;
    *used += stride;
    return ptl_cl_enqueue_elementwise(call, &copy);
}

portile_status ptl_cl_repack(ptl_cl_call *call, ptl_cl_problem *problem)
{
    PTL_TRY(ptl_cl_reserve_workspace(call->device, (int64_t)ptl_cl_repack_bytes(problem)));
    ptl_cl_gemm *arguments = &problem->arguments;
    int64_t used = 0;
    PTL_TRY(copy_operand(call, arguments, arguments->m, &problem->gemm.a, &arguments->a, &used));
    return copy_operand(call, arguments, arguments->n, &problem->gemm.b, &arguments->b, &used);
}
