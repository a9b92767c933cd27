/* The records of softmax, dense and block-sparse, forward and backward. */
#include "softmax.h"

static portile_status forward(const op_call *call, const void *given)
{
    const portile_tensor *x = call->tensors;
    op_options own = call->options;
    own.softmax.rel_logits = op_tensor(call, SOFTMAX_REL);
    const portile_softmax_options *options = given ? &own.softmax : NULL;
    if (call->op == &op_softmax)
        return portile_softmax(call->device, &x[SOFTMAX_A], &x[SOFTMAX_OUT], options);
    return portile_blocksparse_softmax(call->device, call->layout, &x[SOFTMAX_A], &x[SOFTMAX_OUT],
                                       options);
}

static portile_status backward(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    const portile_tensor *d_rel = op_tensor(call, SOFTMAX_D_REL);
    if (call->op == &op_softmax_backward)
        return portile_softmax_backward(call->device, &x[SOFTMAX_Y], &x[SOFTMAX_D_OUT],
                                        &x[SOFTMAX_D_A], d_rel, options);
    return portile_blocksparse_softmax_backward(call->device, call->layout, &x[SOFTMAX_Y],
                                                &x[SOFTMAX_D_OUT], &x[SOFTMAX_D_A], d_rel, options);
}

/* Only the relative logits and their gradient are dense. */
static unsigned sparse_storage(const op_call *call, int tensor)
{
    return call->op->tensors[tensor].is_optional ? 0 : OP_IN_BLOCKS;
}

#define FORWARD                                                         \
    .tensors = {{"a", .role = OP_INPUT},                                \
                {"out", .role = OP_OUTPUT, .in_place = 1 << SOFTMAX_A}, \
                {"rel_logits", .role = OP_INPUT, .is_optional = true}}, \
    .defaults.softmax = PORTILE_SOFTMAX_OPTIONS_INIT, .run = forward,   \
    .reference = softmax_reference, .flops = op_count_outputs

#define BACKWARD                                                                             \
    .tensors = {{"out", .role = OP_INPUT},                                                   \
                {"d_out", .role = OP_INPUT},                                                 \
                {"d_a", .role = OP_OUTPUT, .in_place = 1 << SOFTMAX_Y | 1 << SOFTMAX_D_OUT}, \
                {"d_rel_logits", .role = OP_OUTPUT, .is_optional = true}},                   \
    .defaults.softmax = PORTILE_SOFTMAX_OPTIONS_INIT, .run = backward,                       \
    .reference = softmax_backward_reference, .flops = op_count_outputs

const op_record op_softmax = {.name = "portile_softmax", FORWARD};
const op_record op_softmax_backward = {.name = "portile_softmax_backward", BACKWARD};
const op_record op_blocksparse_softmax = {
    .name = "portile_blocksparse_softmax", FORWARD, .storage = sparse_storage};
const op_record op_blocksparse_softmax_backward = {
    .name = "portile_blocksparse_softmax_backward", BACKWARD, .storage = sparse_storage};
