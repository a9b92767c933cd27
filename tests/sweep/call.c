#include "call.h"

#include <string.h>

static const struct {
    const char *name;
    const char *arguments[3];
    float result;
    int rank;
    int64_t shapes[3][4];
} functions[CALL_COUNT] = {
    {"portile_add", {"a", "b", "out"}, 3, 3, {{2, 6, 10}, {2, 6, 10}, {2, 6, 10}}},
    {"portile_copy", {"a", "", "out"}, 1, 3, {{2, 6, 10}, {2, 6, 10}, {2, 6, 10}}},
    {"portile_matmul", {"a", "b", "c"}, 14, 3, {{2, 6, 7}, {2, 7, 10}, {2, 6, 10}}},
    {"portile_k_cross_mm", {"k", "v", "out"}, 28, 3, {{2, 7, 4}, {2, 7, 10}, {2, 6, 10}}},
    {"portile_blocksparse_matmul",
     {"a", "b", "c"},
     256,
     4,
     {{1, 1, 6, 128}, {1, 8, 32, 32}, {1, 1, 6, 64}}},
};

static const float contents[3] = {1, 2, CALL_UNTOUCHED};

const char *sweep_function_name(sweep_function function)
{
    return functions[function].name;
}

const char *sweep_argument_name(sweep_function function, int tensor)
{
    return functions[function].arguments[tensor];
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
    return portile_tensor_view(call->owned[index], PORTILE_F32, 0, functions[call->function].rank,
                               functions[call->function].shapes[index], NULL, tensor);
}

portile_status sweep_call_prepare(portile_device *device, sweep_function function, sweep_call *call)
{
    memset(call, 0, sizeof *call);
    call->function = function;
    call->device = device;
    call->mode = PORTILE_DDS;
    if (function == CALL_MATMUL)
        call->options.matmul = (portile_matmul_options)PORTILE_MATMUL_OPTIONS_INIT;
    else if (function == CALL_K_CROSS_MM)
        call->options.k_cross_mm = (portile_k_cross_mm_options)PORTILE_K_CROSS_MM_OPTIONS_INIT;
    else if (function == CALL_BLOCKSPARSE)
        call->options.blocksparse =
            (portile_blocksparse_matmul_options)PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT;
    else
        call->options.elementwise = (portile_elementwise_options)PORTILE_ELEMENTWISE_OPTIONS_INIT;

    portile_tensor *const tensors[] = {&call->a, &call->b, &call->c};
    portile_status status = PORTILE_OK;
    for (int i = 0; i < 3 && status == PORTILE_OK; i++)
        status = make_tensor(call, i, tensors[i]);
    if (status != PORTILE_OK || function != CALL_BLOCKSPARSE)
        return status;
    static const uint8_t full[] = {1, 1, 1, 1, 1, 1, 1, 1};
    return portile_layout_create(device, full, 1, 4, 2, 32, &call->layout);
}

void sweep_call_free(sweep_call *call)
{
    for (int i = 0; i < 3; i++)
        portile_buffer_release(call->owned[i]);
    portile_layout_release(call->layout);
}

portile_status sweep_call_make(const sweep_call *call)
{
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
    default:
        return portile_blocksparse_matmul(call->device, call->layout, call->mode, &call->a,
                                          &call->b, &call->c, &call->options.blocksparse);
    }
}

/* Whether a buffer starts with `count` results, and is as it was made after them. */
static bool holds(const sweep_call *call, int index, int64_t count)
{
    float values[CALL_BUFFER_ELEMENTS];
    if (portile_buffer_read(call->owned[index], 0, values, sizeof values) != PORTILE_OK)
        return false;
    for (int i = 0; i < CALL_BUFFER_ELEMENTS; i++)
        if (values[i] != (i < count ? functions[call->function].result : contents[index]))
            return false;
    return true;
}

bool sweep_call_has_result(const sweep_call *call)
{
    int64_t count = 1;
    for (int axis = 0; axis < functions[call->function].rank; axis++)
        count *= functions[call->function].shapes[2][axis];
    return holds(call, 2, count);
}

bool sweep_call_wrote_nothing(const sweep_call *call)
{
    return holds(call, 0, 0) && holds(call, 1, 0) && holds(call, 2, 0);
}
