#include "tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { FENCE_ELEMENTS = 256, GUARD_PERIOD = 127 };

/* In elements, or 0 for lines without padding. */
static int64_t alignment_of(sweep_form form, portile_dtype dtype)
{
    const int size = portile_dtype_size(dtype);
    if (form & ALIGN_2)
        return 1;
    if (form & ALIGN_4)
        return 4 / size;
    if (form & ALIGN_8)
        return 8 / size;
    return form & ALIGN_16 ? 16 / size : 0;
}

static void swap_axes(int *order, int first, int second)
{
    const int axis = order[first];
    order[first] = order[second];
    order[second] = axis;
}

/* Picks the flag that governs an axis. */
static sweep_form flag_for(int axis, int rank, sweep_form batch, sweep_form rows, sweep_form cols)
{
    if (axis == rank - 1)
        return cols;
    return axis == rank - 2 ? rows : batch;
}

/* Sets the view's offset and strides, and returns the size of its buffer in elements. */
static int64_t lay_out(portile_tensor *view, sweep_form form)
{
    const int rank = view->rank;
    int slowest_first[PORTILE_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    if ((form & TRANSPOSED) && rank >= 2)
        swap_axes(slowest_first, rank - 1, rank - 2);
    if ((form & HEADS_INSIDE) && rank >= 3)
        swap_axes(slowest_first, rank - 2, rank - 3);
    const bool is_shuffled = form >= SHUFFLED;
    sweep_random random = {form / SHUFFLED};
    for (int place = 1; is_shuffled && place < rank; place++)
        swap_axes(slowest_first, place, (int)sweep_random_below(&random, place + 1));

    const int64_t alignment = alignment_of(form, view->dtype);
    const int64_t fence = form & UNFENCED ? 0 : FENCE_ELEMENTS;
    view->offset = fence + alignment + (form & PLUS_1 ? 1 : 0) + (form & PLUS_2 ? 2 : 0);
    int64_t last = view->offset;
    int64_t stride = form & STEPPED ? 3 : 1;
    for (int place = rank - 1; place >= 0; place--) {
        const int axis = slowest_first[place];
        const bool same = form & flag_for(axis, rank, SAME_BATCH, SAME_ROWS, SAME_COLS);
        const int64_t length = same || view->shape[axis] == 0 ? 1 : view->shape[axis];
        view->strides[axis] = same ? 0 : stride;
        last += (length - 1) * stride;
        if ((form & flag_for(axis, rank, REVERSED_BATCH, REVERSED_ROWS, REVERSED_COLS)) ||
            (is_shuffled && sweep_random_below(&random, 4) == 0)) {
            view->offset += (length - 1) * stride;
            view->strides[axis] = -view->strides[axis];
        }
        stride *= form & OVERLAPPING ? (length + 1) / 2 : length;
        if (is_shuffled && sweep_random_below(&random, 2) == 0)
            stride += sweep_random_below(&random, 9);
        if (place == rank - 1 && alignment > 0)
            stride = ((stride / alignment + 1) | 1) * alignment;
    }
    return last + 1 + fence;
}

bool sweep_tensor_make(sweep_context *context, portile_device *device, portile_dtype dtype,
                       const op_shape *shape, sweep_form form, op_role role, sweep_tensor *tensor)
{
    *tensor = (sweep_tensor){.view = {.dtype = dtype, .rank = shape->rank}, .role = role};
    memcpy(tensor->view.shape, shape->sizes, sizeof shape->sizes);
    /* Oclgrind sees a stray read too, but only one that leaves the buffer. */
    if (sweep_is_oclgrind(context))
        form |= UNFENCED;
    tensor->buffer_elements = lay_out(&tensor->view, form);
    const int64_t bytes = tensor->buffer_elements * portile_dtype_size(dtype);
    tensor->before = malloc((size_t)bytes);
    tensor->after = malloc((size_t)bytes);
    if (!tensor->before || !tensor->after)
        return sweep_fail(context, "the host is out of memory");

    /* All ones is a NaN in every float type, true in a mask and a bad entry in a table. */
    memset(tensor->before, 0xff, (size_t)bytes);
    if (role == OP_OUTPUT) {
        /* Guards are finite and vary, so that neither a NaN nor a moved guard passes for one. */
        const uint32_t guard = sweep_encode(dtype, -1024);
        for (int64_t i = 0; i < tensor->buffer_elements && i < GUARD_PERIOD; i++)
            sweep_store_bits(dtype, tensor->before, i, guard + (uint32_t)i);
        for (int64_t done = GUARD_PERIOD * portile_dtype_size(dtype); done < bytes; done *= 2)
            memcpy((char *)tensor->before + done, tensor->before,
                   (size_t)(2 * done < bytes ? done : bytes - done));
        for (sweep_cursor at = sweep_first(&tensor->view); at.left > 0; sweep_next(&at))
            sweep_store_bits(dtype, tensor->before, at.offset, UINT32_MAX);
    }
    return sweep_succeeded(context, portile_buffer_create(device, bytes, &tensor->view.buffer));
}

void sweep_tensor_free(sweep_tensor *tensor)
{
    portile_buffer_release(tensor->view.buffer);
    free(tensor->before);
    free(tensor->after);
}

void sweep_tensor_fill_normal(sweep_tensor *tensor, sweep_random *random)
{
    for (sweep_cursor at = sweep_first(&tensor->view); at.left > 0; sweep_next(&at))
        sweep_store(tensor->view.dtype, tensor->before, at.offset, sweep_random_normal(random));
}

bool sweep_upload(sweep_context *context, const sweep_tensor *tensor)
{
    portile_buffer *buffer = tensor->view.buffer;
    return sweep_succeeded(
        context, portile_buffer_write(buffer, 0, tensor->before, portile_buffer_size(buffer)));
}

static bool check_fences(sweep_context *context, const sweep_tensor *tensor)
{
    const portile_dtype dtype = tensor->view.dtype;
    bool *inside = calloc((size_t)tensor->buffer_elements, sizeof *inside);
    if (!inside)
        return sweep_fail(context, "the host is out of memory");
    for (sweep_cursor at = sweep_first(&tensor->view); at.left > 0; sweep_next(&at))
        inside[at.offset] = true;
    bool intact = true;
    for (int64_t i = 0; intact && i < tensor->buffer_elements; i++)
        if (!inside[i] &&
            sweep_load_bits(dtype, tensor->before, i) != sweep_load_bits(dtype, tensor->after, i))
            intact = sweep_fail(context, "%g was written outside the output, at offset %+" PRId64,
                                sweep_load(dtype, tensor->after, i), i - tensor->view.offset);
    free(inside);
    return intact;
}

bool sweep_download(sweep_context *context, sweep_tensor *tensor, op_role role)
{
    const int64_t bytes = portile_buffer_size(tensor->view.buffer);
    if (!sweep_succeeded(context,
                         portile_buffer_read(tensor->view.buffer, 0, tensor->after, bytes)))
        return false;
    if (role == OP_OUTPUT)
        return check_fences(context, tensor);
    return memcmp(tensor->before, tensor->after, (size_t)bytes) == 0 ||
           sweep_fail(context, "a buffer that should be untouched was written");
}

sweep_cursor sweep_first(const portile_tensor *view)
{
    sweep_cursor cursor = {.view = view, .left = 1, .offset = view->offset};
    for (int axis = 0; axis < view->rank; axis++)
        cursor.left *= view->shape[axis];
    return cursor;
}

void sweep_next_line(sweep_cursor *cursor)
{
    const portile_tensor *view = cursor->view;
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        cursor->offset += view->strides[axis];
        if (++cursor->index[axis] < view->shape[axis])
            return;
        cursor->offset -= view->strides[axis] * view->shape[axis];
        cursor->index[axis] = 0;
    }
}

void sweep_append_shape(sweep_text *text, const op_shape *shape)
{
    sweep_append(text, "(");
    for (int axis = 0; axis < shape->rank; axis++)
        sweep_append(text, "%s%" PRId64, axis ? "," : "", shape->sizes[axis]);
    sweep_append(text, ")");
}

void sweep_append_batch(sweep_text *text, const char *label, const op_shape *batch)
{
    if (batch->given) {
        sweep_append(text, ", %s ", label);
        sweep_append_shape(text, batch);
    }
}

void sweep_append_form(sweep_text *text, const char *argument, sweep_form form)
{
    static const char *const flag_names[] = {
        "transposed",    "heads-inside", "stepped",   "reversed-batch", "reversed-rows",
        "reversed-cols", "same-batch",   "same-rows", "same-cols",      "align-16",
        "align-8",       "align-4",      "align-2",   "unfenced",       "plus-1",
        "plus-2",        "overlapping"};
    if (form != PACKED)
        sweep_append(text, ", %s", argument);
    for (int bit = 0; bit < SWEEP_COUNT(flag_names); bit++)
        if (form & (1u << bit))
            sweep_append(text, " %s", flag_names[bit]);
    if (form >= SHUFFLED)
        sweep_append(text, " shuffled-%u", form / SHUFFLED);
}
