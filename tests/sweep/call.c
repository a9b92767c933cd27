#include "call.h"

#include <math.h>
#include <string.h>

enum { A, B, C, D, E };

typedef struct argument {
    const char *name;
    int64_t shape[4]; /* ends at the first 0 */
    float result;     /* of an output */
} argument;

/* clang-format off */
#define ROWS   {2, 6, 10}
#define BLOCKS {1, 8, 32, 32}

static const struct {
    const char *name;
    argument tensors[CALL_TENSORS];
    bool divides; /* so that its result needn't be exact */
} functions[CALL_COUNT] = {
    {"portile_add", .tensors = {{"a", ROWS, 0}, {"b", ROWS, 0}, {"out", ROWS, 3}}},
    {"portile_copy", .tensors = {{"a", ROWS, 0}, [C] = {"out", ROWS, 1}}},
    {"portile_matmul", .tensors = {{"a", {2, 6, 7}, 0}, {"b", {2, 7, 10}, 0}, {"c", ROWS, 14}}},
    {"portile_k_cross_mm",
     .tensors = {{"k", {2, 7, 4}, 0}, {"v", {2, 7, 10}, 0}, {"out", ROWS, 28}}},
    {"portile_blocksparse_matmul",
     .tensors = {{"a", {1, 1, 6, 128}, 0}, {"b", BLOCKS, 0}, {"c", {1, 1, 6, 64}, 256}}},
    {"portile_blocksparse_matmul_backward",
     .tensors = {{"a", {1, 1, 6, 128}, 0}, {"b", BLOCKS, 0}, {"d_a", {1, 1, 6, 128}, 384},
                 {"d_c", {1, 1, 6, 64}, 0}, {"d_b", BLOCKS, 18}}},
    {"portile_softmax", .divides = true,
     .tensors = {{"a", ROWS, 0}, {"rel_logits", {2, 6, 15}, 0}, {"out", ROWS, 0.1f}}},
    {"portile_softmax_backward",
     .tensors = {{"out", ROWS, 0}, {"d_out", ROWS, 0}, {"d_a", ROWS, -18},
                 [E] = {"d_rel_logits", {2, 6, 5}, -18}}},
    {"portile_blocksparse_softmax", .divides = true,
     .tensors = {{"a", BLOCKS, 0}, [C] = {"out", BLOCKS, 1 / 64.0f}}},
    {"portile_blocksparse_softmax_backward",
     .tensors = {{"out", BLOCKS, 0}, {"d_out", BLOCKS, 0}, {"d_a", BLOCKS, -126}}},
    {"portile_taylor_attention", .divides = true,
     .tensors = {{"q", {2, 6, 4}, 0}, {"k", {2, 7, 4}, 0}, {"out", ROWS, 3}, {"v", {2, 7, 10}, 0}}},
};
/* clang-format on */

static const float contents[CALL_TENSORS] = {1, 2, CALL_UNTOUCHED, 3, CALL_UNTOUCHED};

const char *sweep_function_name(sweep_function function)
{
    return functions[function].name;
}

const char *sweep_argument_name(sweep_function function, int tensor)
{
    const char *name = functions[function].tensors[tensor].name;
    return name ? name : "";
}

static portile_status make_tensor(sweep_call *call, int index, portile_tensor *tensor)
{
    float values[CALL_BUFFER_ELEMENTS];
    for (int i = 0; i < CALL_BUFFER_ELEMENTS; i++)
        values[i] = contents[index];
    const portile_status status = portile_tensor_create(
        call->device, PORTILE_F32, 1, (int64_t[]){CALL_BUFFER_ELEMENTS}, values, tensor);
    if (status != PORTILE_OK)
        return status;
    call->owned[index] = tensor->buffer;
    const int64_t *shape = functions[call->function].tensors[index].shape;
    return portile_tensor_view(call->owned[index], PORTILE_F32, 0, shape[3] ? 4 : 3, shape, NULL,
                               tensor);
}

static void set_options(sweep_call *call)
{
    switch (call->function) {
    case CALL_ADD:
    case CALL_COPY:
        call->options.elementwise = (portile_elementwise_options)PORTILE_ELEMENTWISE_OPTIONS_INIT;
        break;
    case CALL_MATMUL:
        call->options.matmul = (portile_matmul_options)PORTILE_MATMUL_OPTIONS_INIT;
        break;
    case CALL_K_CROSS_MM:
        call->options.k_cross_mm = (portile_k_cross_mm_options)PORTILE_K_CROSS_MM_OPTIONS_INIT;
        break;
    case CALL_BLOCKSPARSE:
    case CALL_BLOCKSPARSE_BACKWARD:
        call->options.blocksparse =
            (portile_blocksparse_matmul_options)PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT;
        break;
    case CALL_TAYLOR:
        call->options.taylor =
            (portile_taylor_attention_options)PORTILE_TAYLOR_ATTENTION_OPTIONS_INIT;
        break;
    default:
        call->options.softmax = (portile_softmax_options)PORTILE_SOFTMAX_OPTIONS_INIT;
        /* Forward, every entry then has a relative logit. Backward, every one of those is used. */
        call->options.softmax.query_offset = call->function == CALL_SOFTMAX ? 9 : 4;
    }
}

portile_status sweep_call_prepare(portile_device *device, sweep_function function, sweep_call *call)
{
    memset(call, 0, sizeof *call);
    call->function = function;
    call->device = device;
    call->mode = PORTILE_DDS;
    set_options(call);

    portile_tensor *const tensors[] = {&call->a, &call->b, &call->c, &call->d, &call->e};
    portile_status status = PORTILE_OK;
    for (int i = 0; i < CALL_TENSORS && status == PORTILE_OK; i++)
        if (functions[function].tensors[i].name)
            status = make_tensor(call, i, tensors[i]);
    if (status != PORTILE_OK || call->c.rank < 4)
        return status;
    static const uint8_t full[] = {1, 1, 1, 1, 1, 1, 1, 1};
    return portile_layout_create(device, full, 1, 4, 2, 32, &call->layout);
}

void sweep_call_free(sweep_call *call)
{
    for (int i = 0; i < CALL_TENSORS; i++)
        portile_buffer_release(call->owned[i]);
    portile_layout_release(call->layout);
}

static portile_status make_softmax(const sweep_call *call)
{
    sweep_call own = *call; /* tests copy calls, so none may point into itself for longer */
    own.options.softmax.rel_logits = own.owned[B] ? &own.b : NULL;
    if (own.function == CALL_SOFTMAX)
        return portile_softmax(own.device, &own.a, &own.c, &own.options.softmax);
    return portile_blocksparse_softmax(own.device, own.layout, &own.a, &own.c,
                                       &own.options.softmax);
}

portile_status sweep_call_make(const sweep_call *call)
{
    const portile_tensor *e = call->owned[E] ? &call->e : NULL;
    switch (call->function) {
    case CALL_ADD:
        return portile_add(call->device, &call->a, &call->b, &call->c, &call->options.elementwise);
    case CALL_COPY:
        return portile_copy(call->device, &call->a, &call->c, &call->options.elementwise);
    case CALL_MATMUL:
        return portile_matmul(call->device, &call->a, &call->b, &call->c, &call->options.matmul);
    case CALL_K_CROSS_MM:
        return portile_k_cross_mm(call->device, &call->a, &call->b, &call->c,
                                  &call->options.k_cross_mm);
    case CALL_BLOCKSPARSE_BACKWARD:
        return portile_blocksparse_matmul_backward(call->device, call->layout, call->mode, &call->a,
                                                   &call->b, &call->d, &call->c, e,
                                                   &call->options.blocksparse);
    case CALL_SOFTMAX:
    case CALL_SPARSE_SOFTMAX:
        return make_softmax(call);
    case CALL_SOFTMAX_BACKWARD:
        return portile_softmax_backward(call->device, &call->a, &call->b, &call->c, e,
                                        &call->options.softmax);
    case CALL_SPARSE_SOFTMAX_BACKWARD:
        return portile_blocksparse_softmax_backward(call->device, call->layout, &call->a, &call->b,
                                                    &call->c, e, &call->options.softmax);
    case CALL_TAYLOR:
        return portile_taylor_attention(call->device, &call->a, &call->b, &call->d, &call->c,
                                        &call->options.taylor);
    default:
        return portile_blocksparse_matmul(call->device, call->layout, call->mode, &call->a,
                                          &call->b, &call->c, &call->options.blocksparse);
    }
}

/* Whether a buffer is as it was made, but for any result at its start. */
static bool holds(const sweep_call *call, int index, bool with_result)
{
    const argument *own = &functions[call->function].tensors[index];
    if (!own->name)
        return true;
    int64_t results = with_result;
    for (int axis = 0; axis < 4 && own->shape[axis]; axis++)
        results *= own->shape[axis];
    const float slack = functions[call->function].divides ? 4e-6f * own->result : 0;
    float values[CALL_BUFFER_ELEMENTS];
    if (portile_buffer_read(call->owned[index], 0, values, sizeof values) != PORTILE_OK)
        return false;
    for (int i = 0; i < CALL_BUFFER_ELEMENTS; i++)
        if (!(i < results ? fabsf(values[i] - own->result) <= slack : values[i] == contents[index]))
            return false;
    return true;
}

bool sweep_call_has_result(const sweep_call *call)
{
    return holds(call, C, true) && holds(call, E, true);
}

bool sweep_call_wrote_nothing(const sweep_call *call)
{
    for (int i = 0; i < CALL_TENSORS; i++)
        if (!holds(call, i, false))
            return false;
    return true;
}
