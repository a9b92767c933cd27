#include "draft.h"

enum { MOST_LINES = 3 };

static int64_t wrapped_product(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

bool draft_is_rare(drafter *d)
{
    return fuzz_byte(d->input) >= 208;
}

float draft_scale(drafter *d)
{
    static const float scales[] = {1, 0, -2, 3e38f};
    return scales[fuzz_below(d->input, COUNT_OF(scales))];
}

fuzz_reach reach_of(const portile_tensor *tensor)
{
    fuzz_reach reach = fuzz_reach_from(tensor->offset);
    for (int axis = 0; axis < tensor->rank && axis < PORTILE_MAX_RANK; axis++)
        fuzz_extend(&reach, tensor->shape[axis], tensor->strides[axis]);
    return reach;
}

/* Packed from any axis on, with some strides changed, and with its lowest element at 0. */
void draft_strides(drafter *d, int tensor)
{
    portile_tensor *x = &d->call->tensors[tensor];
    d->call->is_given[tensor] = true;
    enum { PACKED, STEPPED, ANY, BROADCAST, REVERSED };
    const int first = fuzz_byte(d->input);
    const int changed = draft_is_rare(d) ? fuzz_byte(d->input) : 0;
    int64_t stride = 1;
    for (int place = x->rank - 1; place >= 0; place--) {
        const int axis = (place + first) % x->rank;
        const int change = changed >> axis & 1 ? 1 + fuzz_below(d->input, REVERSED) : PACKED;
        if (change == STEPPED)
            stride = wrapped_product(stride, fuzz_number(d->input));
        x->strides[axis] = change == ANY ? fuzz_number(d->input) : stride;
        if (change == REVERSED)
            stride = wrapped_product(stride, -1);
        if (change == BROADCAST)
            x->strides[axis] = 0;
        else
            stride = wrapped_product(stride, x->shape[axis]);
    }
    x->offset = (int64_t)-reach_of(x).lowest;
}

void draft_matrices(drafter *d, int tensor, int64_t rows, int64_t cols)
{
    portile_tensor *x = &d->call->tensors[tensor];
    /* Low bits broadcast an axis, and the top two leave axes out. */
    enum { VECTOR = 0xc0 };
    const unsigned shared = draft_is_rare(d) ? (unsigned)fuzz_byte(d->input) : 0;
    x->dtype = draft_is_rare(d) ? PORTILE_F32 + fuzz_below(d->input, 3) : d->dtype;
    for (unsigned axis = shared / 64; axis < (unsigned)d->batch_rank; axis++)
        x->shape[x->rank++] =
            shared >> axis & 1 ? 1 + (axis == 1 && draft_is_rare(d)) : d->batch[axis];
    if (x->rank < PORTILE_MAX_RANK - 1 && shared != VECTOR)
        x->shape[x->rank++] = rows;
    x->shape[x->rank++] = cols;
    draft_strides(d, tensor);
}

void draft_blocks(drafter *d, int tensor)
{
    const int64_t heads = d->batch[1];
    d->batch[1] = d->blocks;
    draft_matrices(d, tensor, d->block, d->block);
    d->batch[1] = heads;
}

void draft_layout(drafter *d)
{
    uint8_t mask[4 * MOST_LINES * MOST_LINES];
    const int heads = (1 + fuzz_byte(d->input)) % 5;
    const int rows = (1 + fuzz_byte(d->input)) % (MOST_LINES + 1);
    const int cols = (1 + fuzz_byte(d->input)) % (MOST_LINES + 1);
    const int absent = fuzz_byte(d->input);
    for (int i = 0; i < heads * rows * cols; i++)
        mask[i] = !(absent >> i % 8 & 1);
    d->block = draft_is_rare(d) ? 8 << fuzz_below(d->input, 5) : 8;
    REQUIRE(portile_layout_create(d->call->device, mask, heads, rows, cols, d->block,
                                  &d->call->layout) == PORTILE_OK);
    d->batch_rank = 2;
    d->batch[0] = fuzz_number(d->input);
    d->batch[1] = heads == 1 ? fuzz_number(d->input) : heads;
    d->blocks = wrapped_product(portile_layout_nnz(d->call->layout), heads == 1 ? d->batch[1] : 1);
    d->layout_rows = rows * d->block;
    d->layout_cols = cols * d->block;
}

void draft_call(fuzz_input *input, portile_device *device, op_call *call)
{
    *call = op_call_of(op_list[fuzz_below(input, op_count)], device);
    drafter d = {.input = input, .call = call};
    d.dtype = PORTILE_F32 + fuzz_below(input, 3);
    d.m = fuzz_number(input);
    d.n = fuzz_number(input);
    d.k = fuzz_number(input);
    d.batch_rank = fuzz_below(input, PORTILE_MAX_RANK);
    for (int axis = 0; axis < d.batch_rank; axis++)
        d.batch[axis] = fuzz_number(input);
    call->op->draft(&d);
}

void draft_spoil(fuzz_input *input, op_call *call)
{
    for (int choice = fuzz_byte(input); choice >= 128; choice = fuzz_byte(input)) {
        portile_tensor *x = &call->tensors[choice % op_tensor_count(call->op)];
        const int field = fuzz_below(input, 2 * PORTILE_MAX_RANK + 3);
        const int64_t value = fuzz_number(input);
        if (field < 2 * PORTILE_MAX_RANK)
            (field % 2 ? x->shape : x->strides)[field / 2] = value;
        else if (field == 2 * PORTILE_MAX_RANK)
            x->offset = value;
        else
            *(field % 2 ? &x->rank : &x->dtype) = (int32_t)value;
    }
}
