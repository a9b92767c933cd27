#include "attention.h"

#include <string.h>

/* An absent gradient passes. */
static portile_status check_like(const ptl_view *gradient, const ptl_view *of,
                                 const ptl_view *typed)
{
    if (!gradient->memory)
        return PORTILE_OK;
    if (gradient->rank != of->rank ||
        memcmp(gradient->shape, of->shape, sizeof *of->shape * of->rank) != 0)
        return ptl_refuse_pair(gradient, of, "their shapes must match");
    return ptl_check_same_type(gradient, typed);
}

static ptl_matrix describe_gradient(const ptl_view *view, int64_t group)
{
    return view->count > 0 ? ptl_matrix_of_heads(view, group) : (ptl_matrix){0};
}

static portile_status run(portile_device *device, const portile_layout *layout, bool is_sparse,
                          const portile_tensor *const tensors[MASK],
                          const portile_tensor *const gradients[TENSORS - D_OUT],
                          const portile_attention_options *options)
{
    ptl_attention_call call;
    call.is_sparse = is_sparse;
    call.is_backward = true;
    PTL_TRY(ptl_check_attention(device, layout, tensors, options, &call));
    const unsigned result = PTL_WRITTEN | PTL_OPTIONAL;
    const ptl_operand operands[TENSORS - D_OUT] = {{"d_out", gradients[0], PTL_READ},
                                                   {"d_lse", gradients[1], PTL_READ | PTL_OPTIONAL},
                                                   {"d_q", gradients[2], result},
                                                   {"d_k", gradients[3], result},
                                                   {"d_v", gradients[4], result}};
    ptl_view *x = call.views;
    PTL_TRY(ptl_check_operands(device, operands, TENSORS - D_OUT, x + D_OUT));
    PTL_TRY(check_like(&x[D_OUT], &x[OUT], &x[Q]));
    PTL_TRY(check_like(&x[D_LSE], &x[LSE], &x[LSE]));
    for (int i = Q; i <= V; i++)
        PTL_TRY(check_like(&x[D_Q + i], &x[i], &x[Q]));
    PTL_TRY(ptl_check_call(device, x, TENSORS, call.events));
    if (x[D_Q].count == 0 && x[D_K].count == 0 && x[D_V].count == 0)
        return ptl_skip(device, call.events);
    PTL_TRY(ptl_check_attention_work(&call));

    const ptl_view d_lse = ptl_as_column(&x[D_LSE]);
    const int64_t group = call.problem.group;
    const ptl_attention_backward problem = {.forward = call.problem,
                                            .d_out = ptl_matrix_of_heads(&x[D_OUT], 1),
                                            .d_lse = ptl_matrix_of_heads(&d_lse, 1),
                                            .d_q = describe_gradient(&x[D_Q], 1),
                                            .d_k = describe_gradient(&x[D_K], group),
                                            .d_v = describe_gradient(&x[D_V], group),
                                            .q_batch = x[Q].shape[AXIS_Z],
                                            .k_batch = x[K].shape[AXIS_Z],
                                            .v_batch = x[V].shape[AXIS_Z],
                                            .key_heads = x[K].shape[AXIS_HEAD],
                                            .by_col =
                                                is_sparse ? (ptl_pattern *)&layout->by_col : NULL};
    return device->backend->attention_backward(device->state, &problem, call.events);
}

portile_status portile_attention_backward(portile_device *device, const portile_tensor *q,
                                          const portile_tensor *k, const portile_tensor *v,
                                          const portile_tensor *out, const portile_tensor *lse,
                                          const portile_tensor *d_out, const portile_tensor *d_lse,
                                          const portile_tensor *d_q, const portile_tensor *d_k,
                                          const portile_tensor *d_v,
                                          const portile_attention_options *options)
{
    ptl_enter(__func__);
    return run(device, NULL, false, (const portile_tensor *[]){q, k, v, out, lse},
               (const portile_tensor *[]){d_out, d_lse, d_q, d_k, d_v}, options);
}

portile_status portile_blocksparse_attention_backward(
    portile_device *device, const portile_layout *layout, const portile_tensor *q,
    const portile_tensor *k, const portile_tensor *v, const portile_tensor *out,
    const portile_tensor *lse, const portile_tensor *d_out, const portile_tensor *d_lse,
    const portile_tensor *d_q, const portile_tensor *d_k, const portile_tensor *d_v,
    const portile_attention_options *options)
{
    ptl_enter(__func__);
    return run(device, layout, true, (const portile_tensor *[]){q, k, v, out, lse},
               (const portile_tensor *[]){d_out, d_lse, d_q, d_k, d_v}, options);
}
