/* The gradients of a block-sparse GEMM, which are two more GEMMs under the same layout. */
#include "blocksparse.h"

#include <portile/opencl.h>

#include <string.h>

enum { D_A = OPERANDS, D_B, TENSORS };

typedef struct gradient {
    ptl_sparse_operand result;
    ptl_gemm gemm; /* over the whole batch, which a shared input makes overlap itself */
    bool sums_z;
} gradient;

static ptl_sparse_operand transposed(const ptl_sparse_operand *x)
{
    return (ptl_sparse_operand){x->view, x->sparse, !x->transposed, x->cols, x->rows};
}

/* Describes the gradient of input `side`, and completes the role of its view. */
static portile_status check_gradient(const portile_layout *layout, const ptl_sparse_call *call,
                                     int side, ptl_view *view, gradient *g)
{
    const ptl_sparse_operand *x = call->operands;
    const ptl_view *input = x[side].view;
    g->result = x[side];
    g->result.view = view;
    if (view->rank != RANK || memcmp(view->shape, input->shape, RANK * sizeof *view->shape) != 0)
        return ptl_fail(PORTILE_INVALID, "%s is %s; it must have %s's shape, %s", view->name,
                        PTL_SHAPE_OF(view), input->name, PTL_SHAPE_OF(input));

    const ptl_sparse_operand left = side == A ? x[C] : transposed(&x[A]);
    const ptl_sparse_operand right = side == A ? transposed(&x[B]) : x[C];
    g->gemm = ptl_sparse_gemm(layout, call, &left, &right, &g->result);
    g->sums_z = view->shape[AXIS_Z] < call->z;
    const bool is_sum = g->sums_z || g->gemm.c.head_group > 1;
    if (is_sum && view->dtype != PORTILE_F32)
        return ptl_fail(
            PORTILE_INVALID, "%s is %s; it must be f32, as it sums over the %s that share %s",
            view->name, portile_dtype_name(view->dtype), g->sums_z ? "Z" : "heads", input->name);
    view->role = ptl_role_under_beta(is_sum ? 1 : call->options.beta);
    return ptl_check_gemm(&g->gemm, left.view, right.view, view);
}

/* An input that no product used. Its gradient is an empty sum, whatever the layout. */
static portile_status run_unused(portile_device *device, const gradient *g)
{
    const ptl_view *view = g->result.view;
    ptl_gemm gemm = g->gemm;
    gemm.m = view->shape[AXIS_ROW];
    gemm.n = view->shape[AXIS_COL];
    gemm.k = 0;
    gemm.batch_count = view->shape[AXIS_Z] * view->shape[AXIS_HEAD];
    gemm.c = ptl_matrix_of(view);
    gemm.a = gemm.b = gemm.c;
    for (int axis = AXIS_Z; axis <= AXIS_HEAD; axis++) {
        gemm.batch_shape[axis] = view->shape[axis];
        gemm.c.batch_strides[axis] = view->strides[axis];
    }
    return device->backend->gemm(device->state, &gemm, NULL);
}

/* Narrows a matrix to the heads first, first + step, ...; step is 0 for just the one. */
static portile_status select_heads(const portile_layout *layout, ptl_matrix *x, int64_t first,
                                   int64_t step)
{
    x->offset += first / x->head_group * x->batch_strides[AXIS_HEAD];
    x->batch_strides[AXIS_HEAD] *= step / x->head_group;
    x->head_group = 1;
    if (x->kind != PTL_BLOCKS || layout->by_row.heads == 1)
        return PORTILE_OK;
    ptl_head_patterns *heads = NULL;
    PTL_TRY(ptl_layout_heads(layout, &heads));
    const bool is_transposed = x->by_row == &layout->by_col;
    x->by_row = is_transposed ? &heads[first].by_col : &heads[first].by_row;
    x->by_col = is_transposed ? &heads[first].by_row : &heads[first].by_col;
    return PORTILE_OK;
}

/* Heads that share an input add to its gradient in turn: one from each group at a time, or singly
 * where those are not evenly spaced in every operand. */
static portile_status run_heads(portile_device *device, const portile_layout *layout,
                                const ptl_gemm *whole)
{
    const int64_t heads = whole->batch_shape[AXIS_HEAD];
    const int64_t group = whole->c.head_group;
    if (group == 1)
        return device->backend->gemm(device->state, whole, NULL);
    const bool is_even = layout->by_row.heads == 1 && group % whole->a.head_group == 0 &&
                         group % whole->b.head_group == 0;
    for (int64_t head = 0; head < (is_even ? group : heads); head++) {
        ptl_gemm part = *whole;
        ptl_matrix *const matrices[] = {&part.a, &part.b, &part.c};
        for (int i = A; i < OPERANDS; i++)
            PTL_TRY(select_heads(layout, matrices[i], head, is_even ? group : 0));
        part.batch_shape[AXIS_HEAD] = is_even ? heads / group : 1;
        part.batch_count = part.batch_shape[AXIS_Z] * part.batch_shape[AXIS_HEAD];
        if (head % group > 0)
            part.beta = 1;
        PTL_TRY(device->backend->gemm(device->state, &part, NULL));
    }
    return PORTILE_OK;
}

static portile_status run_gradient(portile_device *device, const portile_layout *layout,
                                   const ptl_sparse_call *call, const gradient *g)
{
    if (g->result.view->count == 0)
        return PORTILE_OK;
    if (call->operands[C].view->count == 0)
        return run_unused(device, g);
    if (!g->sums_z)
        return run_heads(device, layout, &g->gemm);
    ptl_gemm part = g->gemm;
    part.batch_shape[AXIS_Z] = 1;
    part.batch_count = call->heads;
    for (int64_t z = 0; z < call->z; z++) {
        PTL_TRY(run_heads(device, layout, &part));
        part.a.offset += part.a.batch_strides[AXIS_Z];
        part.b.offset += part.b.batch_strides[AXIS_Z];
        part.beta = 1;
    }
    return PORTILE_OK;
}

portile_status
portile_blocksparse_matmul_backward(portile_device *device, const portile_layout *layout,
                                    portile_blocksparse_mode mode, const portile_tensor *a,
                                    const portile_tensor *b, const portile_tensor *d_c,
                                    const portile_tensor *d_a, const portile_tensor *d_b,
                                    const portile_blocksparse_matmul_options *options)
{
    ptl_enter(__func__);
    /* Each gradient reads d_c and the other input. */
    const ptl_operand tensors[TENSORS] = {{"a", a, d_b ? PTL_READ : 0},
                                          {"b", b, d_a ? PTL_READ : 0},
                                          {"d_c", d_c, d_a || d_b ? PTL_READ : 0},
                                          {"d_a", d_a, PTL_WRITTEN | PTL_OPTIONAL},
                                          {"d_b", d_b, PTL_WRITTEN | PTL_OPTIONAL}};
    ptl_view views[TENSORS];
    ptl_sparse_call call;
    PTL_TRY(ptl_check_sparse_call(device, layout, mode, tensors, views, options, &call));
    PTL_TRY(ptl_check_same_type(&views[A], &views[B]));
    PTL_TRY(ptl_check_operands(device, &tensors[D_A], 2, &views[D_A]));
    gradient gradients[2];
    int count = 0;
    if (d_a)
        PTL_TRY(check_gradient(layout, &call, A, &views[D_A], &gradients[count++]));
    if (d_b)
        PTL_TRY(check_gradient(layout, &call, B, &views[D_B], &gradients[count++]));
    const portile_cl_events *events = call.options.events;
    PTL_TRY(ptl_check_call(device, views, TENSORS, events));

    /* The queue is in order, so a marker at each end serves all the launches between. */
    portile_cl_events start = PORTILE_CL_EVENTS_INIT;
    portile_cl_events end = PORTILE_CL_EVENTS_INIT;
    if (events) {
        start.wait_count = events->wait_count;
        start.wait_list = events->wait_list;
        end.done = events->done;
    }
    PTL_TRY(ptl_skip(device, start.wait_count > 0 ? &start : NULL));
    for (int i = 0; i < count; i++)
        PTL_TRY(run_gradient(device, layout, &call, &gradients[i]));
    return end.done ? device->backend->skip(device->state, &end) : PORTILE_OK;
}
