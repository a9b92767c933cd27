/* Bad calls: each must return its status, name the argument and the values, and write nothing. */
#include "call.h"
#include "context.h"
#include "tests/ops/refusal.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void lose_buffer(op_call *call, int tensor)
{
    call->tensors[tensor].buffer = NULL;
}

static void lose_device(op_call *call, int tensor)
{
    (void)tensor;
    call->device = NULL;
}

static void put_result_over(op_call *call, int tensor)
{
    call->tensors[op_first_output(call->op)].buffer = call->tensors[tensor].buffer;
}

static void shift_result_along(op_call *call, int tensor)
{
    put_result_over(call, tensor);
    call->tensors[op_first_output(call->op)].offset = 13;
    portile_tensor *input = &call->tensors[tensor];
    const int per_float = (int)sizeof(float) / portile_dtype_size(input->dtype);
    if (op_elements(input) <= 13 * per_float)
        input->offset = 12 * per_float;
}

void op_make_dense(op_call *call, int tensor)
{
    portile_tensor *view = &call->tensors[tensor];
    *view = (portile_tensor){PORTILE_F32, 4, 0, {1, 1, 128, 64}, {0, 0, 64, 1}, view->buffer};
}

/* What every operation refuses. A sample's rows must be long enough for these strides to overlap,
 * and it must have enough of them to leave its buffers. */
static const op_refusal common[] = {
    {"an unknown type", "all", DTYPE, 9, .words = {"9"}},
    {"a type of 0", "all", DTYPE, 0, .words = {"0"}},
    {"rank 9", "all", RANK, 9, .words = {"9", "8"}},
    {"a negative rank", "all", RANK, -1, .words = {"-1"}},
    {"a negative length", "all", ROWS, -6, .words = {"-6"}},
    {"a size that overflows", "all", FIRST_LENGTH, INT64_MAX / 2, .words = {"overflows"}},
    {"a stride that overflows", "all", ROW_STRIDE, INT64_MAX / 2, .words = {"overflows"}},
    {"the least stride", "all", ROW_STRIDE, INT64_MIN, .words = {"-9223372036854775808"}},
    {"the greatest offset", "all", OFFSET, INT64_MAX, .words = {"9223372036854775807"}},
    {"a negative offset", "all", OFFSET, -1, .words = {"-1", "buffer"}},
    {"an offset near the end", "all", OFFSET, 16380, .words = {"16380", "16384"}},
    {"a stride past the end", "all", ROW_STRIDE, 5000, .words = {"5000", "16384"}},
    {"a stride past the start", "all", ROW_STRIDE, -300, .words = {"-300", "buffer"}},
    {"no buffer", "all", .spoil = lose_buffer, .words = {"NULL"}},
    {"no device", .spoil = lose_device, .words = {"device", "NULL"}},
    {"an output whose rows overlap", "result", ROW_STRIDE, 9, .words = {"itself", "9"}},
    {"a second output whose rows overlap", "extras", ROW_STRIDE, 4, .words = {"itself", "4"}},
    {"an output shifted along an input", "inputs", .spoil = shift_result_along,
     .words = {"overlaps", "13"}},
    {"options of size 0", MEMBER(options.common.size), .words = {"options", "0"}},
    {"options cut short", MEMBER(options.common.size), .value = 4, .words = {"options", "4"}},
};

static void spoil(op_call *call, const op_refusal *refusal, int tensor)
{
    portile_tensor *view = &call->tensors[tensor];
    const int last = view->rank - 1;
    const int rows = last > 0 ? last - 1 : 0;
    void *const fields[] = {[IN_CALL] = (char *)call + refusal->member_offset,
                            [DTYPE] = &view->dtype,
                            [RANK] = &view->rank,
                            [OFFSET] = &view->offset,
                            [FIRST_LENGTH] = &view->shape[0],
                            [HEADS] = &view->shape[1],
                            [ROWS] = &view->shape[rows],
                            [COLS] = &view->shape[last],
                            [FIRST_STRIDE] = &view->strides[0],
                            [ROW_STRIDE] = &view->strides[rows]};
    const int32_t narrow = (int32_t)refusal->value;
    if (refusal->spoil)
        refusal->spoil(call, tensor);
    else if (refusal->field == DTYPE || refusal->field == RANK || refusal->member_size == 4)
        memcpy(fields[refusal->field], &narrow, sizeof narrow);
    else if (refusal->field || refusal->member_size)
        memcpy(fields[refusal->field], &refusal->value, sizeof refusal->value);
}

static bool is_in_word(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

/* Whole words only, so that "a" isn't found in "d_a". A space after a comma doesn't count. */
static bool has_word(const char *message, const char *word)
{
    sweep_text plain = {" "};
    for (const char *at = message; *at; at++)
        if (*at != ' ' || word[0] != '(' || at == message || at[-1] != ',')
            sweep_append(&plain, "%c", *at);
    for (const char *at = strstr(plain.text, word); at; at = strstr(at + 1, word))
        if (!is_in_word(at[-1]) && !is_in_word(at[strlen(word)]))
            return true;
    return false;
}

static bool says(sweep_context *context, const char *word)
{
    return has_word(portile_last_error(), word) ||
           sweep_fail(context, "\"%s\" doesn't say \"%s\"", portile_last_error(), word);
}

static bool is_refusal(sweep_context *context, portile_status status, portile_status expected,
                       const char *function, const char *const *words, int word_count)
{
    if (status != expected)
        return sweep_fail(context, "the status is \"%s\"", portile_status_name(status));
    bool clear = says(context, function);
    for (int i = 0; clear && i < word_count && words[i]; i++)
        clear = says(context, words[i]);
    return clear;
}

static bool is_among(const op_record *op, int tensor, const char *which)
{
    const bool is_input = op->tensors[tensor].role == OP_INPUT;
    return has_word(which, "all") || has_word(which, is_input ? "inputs" : "outputs") ||
           (!is_input && has_word(which, tensor == op_first_output(op) ? "result" : "extras")) ||
           has_word(which, op->tensors[tensor].name);
}

/* `call` is a copy of the sample, which may be spoilt already. */
static void try_on(sweep_context *context, op_call call, const op_refusal *refusal, int tensor)
{
    const char *argument = refusal->tensors ? call.op->tensors[tensor].name : "";
    spoil(&call, refusal, tensor);
    const bool passed =
        is_refusal(context, op_run(&call),
                   refusal->is_unsupported ? PORTILE_UNSUPPORTED : PORTILE_INVALID, call.op->name,
                   refusal->words, SWEEP_COUNT(refusal->words)) &&
        (!*argument || says(context, argument)) &&
        (sweep_call_wrote_nothing(&call) || sweep_fail(context, "it wrote to a buffer"));
    sweep_text description = {""};
    sweep_append(&description, "%s refuses %s%s%s", call.op->name, refusal->name,
                 *argument ? " in " : "", argument);
    sweep_report(context, description.text, passed);
}

/* Returns the number of cases. */
static int try_on_each(sweep_context *context, const op_call *valid, const op_refusal *refusal)
{
    int tried = 0;
    for (int i = 0; i < OP_MAX_TENSORS; i++) {
        if (refusal->tensors ? valid->owned[i] && is_among(valid->op, i, refusal->tensors)
                             : i == 0) {
            try_on(context, *valid, refusal, i);
            tried++;
        }
    }
    return tried;
}

#define TRY(call, tensor, ...) try_on(context, call, &(op_refusal){__VA_ARGS__}, tensor)

/* The refusals that follow from a tensor's role and shape. */
static void try_by_role(sweep_context *context, const op_call *valid, int tensor,
                        const op_call *foreign)
{
    const op_record *op = valid->op;
    const portile_tensor *view = &valid->tensors[tensor];
    const int result = op_first_output(op);
    op_call call = *valid;
    call.tensors[tensor].buffer = foreign->owned[tensor];
    TRY(call, tensor, "a buffer of another device", "all", .words = {"device"});
    if (op->tensors[tensor].role == OP_INPUT && !(op->tensors[result].in_place >> tensor & 1))
        TRY(*valid, tensor, "an output on top of an input", "inputs", .spoil = put_result_over,
            .words = {"overlaps"});
    if (op->tensors[tensor].role == OP_OUTPUT && view->shape[0] > 1)
        TRY(*valid, tensor, "an output with a batch stride of 0", "outputs", FIRST_STRIDE, 0,
            .words = {"itself", "0"});
    for (int extra = result + 1; extra < OP_MAX_TENSORS; extra++) {
        call = *valid;
        call.tensors[extra].buffer = view->buffer;
        if (extra != tensor && valid->owned[extra] && op->tensors[extra].role == OP_OUTPUT &&
            !(op->tensors[extra].in_place >> tensor & 1))
            TRY(call, tensor, "a second output on top of another tensor", "all",
                .words = {"overlaps"});
    }
    const int64_t too_far = CALL_BUFFER_ELEMENTS - op_elements(view) + 1;
    char number[24];
    (void)snprintf(number, sizeof number, "%" PRId64, too_far);
    if (tensor == result)
        TRY(*valid, tensor, "one element too far", "result", OFFSET, too_far,
            .words = {number, "16384"});
}

static void try_all(sweep_context *context, const op_call *valid, const op_call *foreign)
{
    for (int i = 0; i < SWEEP_COUNT(common); i++)
        try_on_each(context, valid, &common[i]);
    for (int tensor = 0; tensor < OP_MAX_TENSORS; tensor++)
        if (valid->owned[tensor])
            try_by_role(context, valid, tensor, foreign);
    if (valid->layout) {
        op_call call = *valid;
        call.layout = foreign->layout;
        TRY(call, 0, "a layout of another device", .words = {"layout", "device"});
        call.layout = NULL;
        TRY(call, 0, "no layout", .words = {"layout", "NULL"});
    }
    for (const op_refusal *own = valid->op->refusals; own->name; own++)
        if (try_on_each(context, valid, own) == 0)
            sweep_report(context, own->name, sweep_fail(context, "it names no tensor"));
}

/* A sample's matrices are tiny, but each takes a whole tile. */
static int64_t work_of(const op_call *sample)
{
    const portile_tensor *output = &sample->tensors[op_first_output(sample->op)];
    int64_t work = 64 * 64;
    for (int axis = 0; axis < output->rank - 2; axis++)
        work *= output->shape[axis];
    return work;
}

static bool gives_result(sweep_context *context, op_call *sample)
{
    return sweep_succeeded(context, op_run(sample)) &&
           (sweep_call_has_result(sample) || sweep_fail(context, "the result is wrong"));
}

static void try_op(sweep_context *context, const op_record *op, portile_device *other)
{
    op_call valid = {0};
    op_call foreign = {0};
    bool usable = sweep_succeeded(context, sweep_call_prepare(context->device, op, &valid)) &&
                  sweep_succeeded(context, sweep_call_prepare(other, op, &foreign));
    if (usable)
        try_all(context, &valid, &foreign);
    sweep_text description = {""};
    sweep_append(&description, "%s works after its refusals", op->name);
    if (!usable || !sweep_skips_work(context, description.text, work_of(&valid)))
        sweep_report(context, description.text, usable && gives_result(context, &valid));
    sweep_call_free(&valid);
    sweep_call_free(&foreign);
}

static void try_layouts(sweep_context *context)
{
    static const uint8_t mask[] = {1, 0, 7, 1};
    static const struct {
        const char *name;
        const uint8_t *mask;
        int64_t heads, rows, cols;
        int block;
        const char *words[7];
    } layouts[] = {
        {"a block of 1", mask, 1, 1, 2, 1, {"block", "1", "8", "16", "32", "64", "128"}},
        {"a block of 12", mask, 1, 1, 2, 12, {"block", "12", "8", "16", "32", "64", "128"}},
        {"a block of 512", mask, 1, 1, 2, 512, {"block", "512", "8", "16", "32", "64", "128"}},
        {"a mask of other values", mask, 1, 2, 2, 16, {"mask", "7"}},
        {"no mask", NULL, 1, 2, 2, 16, {"mask", "NULL"}},
        {"a negative length", mask, 1, -2, 2, 16, {"mask", "-2"}},
        {"a size that overflows", mask, INT64_MAX, INT64_MAX, 2, 16, {"9223372036854775807"}},
    };
    for (int i = 0; i < SWEEP_COUNT(layouts); i++) {
        portile_layout *layout = NULL;
        const portile_status status =
            portile_layout_create(context->device, layouts[i].mask, layouts[i].heads,
                                  layouts[i].rows, layouts[i].cols, layouts[i].block, &layout);
        sweep_text description = {""};
        sweep_append(&description, "portile_layout_create refuses %s", layouts[i].name);
        sweep_report(context, description.text,
                     is_refusal(context, status,
                                layouts[i].block == 16 ? PORTILE_INVALID : PORTILE_UNSUPPORTED,
                                "portile_layout_create", layouts[i].words,
                                SWEEP_COUNT(layouts[i].words)));
        portile_layout_release(layout);
    }
}

void sweep_refusals(sweep_context *context)
{
    if (!sweep_owns(context, 2))
        return;
    try_layouts(context);
    portile_device *other = sweep_open(context, 0, 0);
    if (!other) {
        sweep_report(context, "opening a second device", false);
        return;
    }
    for (int i = 0; i < op_count; i++)
        try_op(context, op_list[i], other);
    portile_device_release(other);
}
