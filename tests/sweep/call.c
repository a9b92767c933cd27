#include "call.h"

#include <math.h>

#define UNTOUCHED (-7.0f)

const op_mask op_sample_mask = {32, 1, 4, 2, {1, 1, 1, 1, 1, 1, 1, 1}};

static portile_tensor view_of(const op_record *op, const op_example *example, int tensor,
                              int64_t huge)
{
    const op_argument *argument = &op->tensors[tensor];
    const int64_t *shape = example->shapes[tensor];
    const portile_dtype usual = example->use == FOR_HUGE_TENSORS ? PORTILE_BF16 : PORTILE_F32;
    portile_tensor view = {.dtype = example->dtype ? example->dtype : usual};
    view.dtype = argument->dtype ? argument->dtype : view.dtype;
    while (view.rank < 4 && shape[view.rank])
        view.rank++;
    int64_t stride = example->use != FOR_ENDLESS_WORK || argument->role == OP_OUTPUT;
    for (int axis = view.rank - 1; axis >= 0; axis--) {
        view.shape[axis] = shape[axis] < 0 ? huge / -shape[axis] : shape[axis];
        view.strides[axis] = stride;
        stride *= view.shape[axis];
    }
    return view;
}

portile_status sweep_call_describe(portile_device *device, const op_record *op,
                                   const op_example *example, int64_t huge, op_call *call)
{
    *call = op_call_of(op, device);
    call->mode = example->mode;
    for (int i = 0; i < op_tensor_count(op); i++) {
        call->tensors[i] = view_of(op, example, i, huge);
        call->is_given[i] = call->tensors[i].rank > 0;
    }
    if (example->adjust)
        example->adjust(call);
    const op_mask *mask = example->mask;
    return mask ? portile_layout_create(device, mask->entries, mask->heads, mask->rows, mask->cols,
                                        mask->block, &call->layout)
                : PORTILE_OK;
}

static portile_status create_buffer(op_call *call, int tensor, int64_t elements)
{
    portile_tensor *view = &call->tensors[tensor];
    const portile_status status = portile_buffer_create(
        call->device, elements * portile_dtype_size(view->dtype), &call->owned[tensor]);
    view->buffer = call->owned[tensor];
    return status;
}

portile_status sweep_call_create(portile_device *device, const op_record *op,
                                 const op_example *example, op_call *call)
{
    portile_status status = sweep_call_describe(device, op, example, 0, call);
    for (int i = 0; i < OP_MAX_TENSORS && status == PORTILE_OK; i++) {
        const portile_tensor *view = op_tensor(call, i);
        if (view)
            status =
                create_buffer(call, i, view->strides[0] ? view->shape[0] * view->strides[0] : 1);
    }
    return status;
}

static float first_value(const op_record *op, int tensor)
{
    return op->tensors[tensor].role == OP_INPUT ? op->examples->values[tensor] : UNTOUCHED;
}

static portile_status fill(const op_call *call, int tensor)
{
    const portile_dtype dtype = call->tensors[tensor].dtype;
    const uint32_t bits = sweep_encode(dtype, first_value(call->op, tensor));
    uint32_t data[CALL_BUFFER_ELEMENTS];
    for (int i = 0; i < CALL_BUFFER_ELEMENTS; i++)
        sweep_store_bits(dtype, data, i, bits);
    return portile_buffer_write(call->owned[tensor], 0, data,
                                CALL_BUFFER_ELEMENTS * portile_dtype_size(dtype));
}

portile_status sweep_call_prepare(portile_device *device, const op_record *op, op_call *call)
{
    portile_status status = sweep_call_describe(device, op, op->examples, 0, call);
    for (int i = 0; i < OP_MAX_TENSORS && status == PORTILE_OK; i++) {
        if (op_tensor(call, i))
            status = create_buffer(call, i, CALL_BUFFER_ELEMENTS);
        if (op_tensor(call, i) && status == PORTILE_OK)
            status = fill(call, i);
    }
    return status;
}

void sweep_call_free(op_call *call)
{
    for (int i = 0; i < OP_MAX_TENSORS; i++)
        portile_buffer_release(call->owned[i]);
    portile_layout_release(call->layout);
}

/* Whether a buffer is as it was made, but for any result at its start. */
static bool holds(const op_call *call, int tensor, bool with_result)
{
    const op_example *sample = call->op->examples;
    const portile_tensor view = view_of(call->op, sample, tensor, 0);
    const int64_t results = with_result ? op_elements(&view) : 0;
    const double result = sample->values[tensor];
    const uint32_t untouched = sweep_encode(view.dtype, first_value(call->op, tensor));
    uint32_t data[CALL_BUFFER_ELEMENTS];
    bool same =
        portile_buffer_read(call->owned[tensor], 0, data,
                            CALL_BUFFER_ELEMENTS * portile_dtype_size(view.dtype)) == PORTILE_OK;
    for (int i = 0; same && i < CALL_BUFFER_ELEMENTS; i++)
        same = i < results ? fabs(sweep_load(view.dtype, data, i) - result) <=
                                 sample->tolerance * fabs(result)
                           : sweep_load_bits(view.dtype, data, i) == untouched;
    return same;
}

bool sweep_call_has_result(const op_call *call)
{
    for (int i = 0; i < OP_MAX_TENSORS; i++)
        if (call->owned[i] && call->op->tensors[i].role == OP_OUTPUT &&
            !holds(call, i, op_tensor(call, i)))
            return false;
    return true;
}

bool sweep_call_wrote_nothing(const op_call *call)
{
    for (int i = 0; i < OP_MAX_TENSORS; i++)
        if (call->owned[i] && !holds(call, i, false))
            return false;
    return true;
}

bool sweep_sample_works(portile_device *device, const op_record *op)
{
    op_call call;
    const bool works = sweep_call_prepare(device, op, &call) == PORTILE_OK &&
                       op_run(&call) == PORTILE_OK && sweep_call_has_result(&call);
    sweep_call_free(&call);
    return works;
}
