/* Bad calls: each must return its status, name the argument and the values, and write nothing. */
#include "call.h"
#include "context.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum {
    ADD = 1 << CALL_ADD,
    COPY = 1 << CALL_COPY,
    MATMUL = 1 << CALL_MATMUL,
    K_CROSS_MM = 1 << CALL_K_CROSS_MM,
    BLOCKSPARSE = 1 << CALL_BLOCKSPARSE,
    GRADIENTS = 1 << CALL_BLOCKSPARSE_BACKWARD,
    SOFTMAX = 1 << CALL_SOFTMAX,
    SOFTMAX_BACKWARD = 1 << CALL_SOFTMAX_BACKWARD,
    SPARSE_SOFTMAXES = 1 << CALL_SPARSE_SOFTMAX | 1 << CALL_SPARSE_SOFTMAX_BACKWARD,
    TAYLOR = 1 << CALL_TAYLOR,
    PRODUCTS = MATMUL | K_CROSS_MM | BLOCKSPARSE,
    SOFTMAXES = SOFTMAX | SOFTMAX_BACKWARD | SPARSE_SOFTMAXES,
    SPARSE = BLOCKSPARSE | GRADIENTS | SPARSE_SOFTMAXES,
    ALL = (1 << CALL_COUNT) - 1
};

/* The tensors that a fault is tried on, one at a time. The message must name that tensor. */
enum { A = 1, B = 2, C = 4, D = 8, E = 16, INPUTS = A | B | D, EACH = INPUTS | C | E };

/* What a fault sets to its `value`. */
typedef enum field {
    DTYPE,
    RANK,
    OFFSET,
    FIRST_LENGTH,
    HEADS,
    ROWS,
    COLS,
    FIRST_STRIDE,
    ROW_STRIDE,
    NO_BUFFER,
    FOREIGN_BUFFER,
    C_IN_THIS_BUFFER, /* at the offset `value` */
    E_IN_THIS_BUFFER,
    DENSE_SHAPE,
    SHARED_AND_NARROW,
    NO_DEVICE,
    FOREIGN_LAYOUT,
    NO_LAYOUT,
    MODE,
    PRECISION,
    RESERVED,
    QUERY_OFFSET,
    INFINITE_SCALE,
    CAUSAL,
    BOTH_WIDTHS,
    OPTIONS_SIZE
} field;

typedef struct fault {
    const char *name;
    unsigned functions, tensors;
    field field;
    int64_t value;
    const char *words[3]; /* that the message must have */
} fault;

static const fault faults[] = {
    {"an unknown type", ALL, EACH, DTYPE, 9, {"9"}},
    {"a type of 0", ALL, EACH, DTYPE, 0, {"0"}},
    {"mismatched types",
     ADD | PRODUCTS | GRADIENTS | TAYLOR,
     INPUTS,
     DTYPE,
     PORTILE_F16,
     {"f16", "f32"}},
    {"the wrong output type", ADD | K_CROSS_MM, C, DTYPE, PORTILE_BF16, {"bf16", "f32"}},
    {"rank 9", ALL, EACH, RANK, 9, {"9", "8"}},
    {"a negative rank", ALL, EACH, RANK, -1, {"-1"}},
    {"a scalar", PRODUCTS | SPARSE | TAYLOR, EACH, RANK, 0, {NULL}},
    {"a scalar", SOFTMAX | SOFTMAX_BACKWARD, C | E, RANK, 0, {NULL}},
    {"a vector", TAYLOR, EACH, RANK, 1, {NULL}},
    {"rank 3", BLOCKSPARSE | SPARSE_SOFTMAXES, EACH, RANK, 3, {"3"}},
    {"a negative length", ALL, EACH, ROWS, -6, {"-6"}},
    {"a size that overflows", ALL, EACH, FIRST_LENGTH, INT64_MAX / 2, {"overflows"}},
    {"a stride that overflows", ALL, EACH, ROW_STRIDE, INT64_MAX / 2, {"overflows"}},
    {"the least stride", ALL, EACH, ROW_STRIDE, INT64_MIN, {"-9223372036854775808"}},
    {"the greatest offset", ALL, EACH, OFFSET, INT64_MAX, {"9223372036854775807"}},
    {"a negative offset", ALL, EACH, OFFSET, -1, {"-1", "buffer"}},
    {"an offset near the end", ALL, EACH, OFFSET, 16380, {"16380", "16384"}},
    {"one element too far", ALL & ~SPARSE, C, OFFSET, 16384 - 119, {"16265", "16384"}},
    {"a stride past the end", ALL, EACH, ROW_STRIDE, 5000, {"5000", "16384"}},
    {"a stride past the start", ALL, EACH, ROW_STRIDE, -300, {"-300", "buffer"}},
    {"no buffer", ALL, EACH, NO_BUFFER, 0, {"NULL"}},
    {"a buffer of another device", ALL, EACH, FOREIGN_BUFFER, 0, {"device"}},
    {"no device", ALL, 0, NO_DEVICE, 0, {"device", "NULL"}},

    {"shapes that don't broadcast", ADD | COPY, EACH, COLS, 9, {"9", "10"}},
    {"an output that would broadcast", ADD | COPY, C, ROWS, 1, {"1", "6"}},
    {"batches that don't broadcast",
     MATMUL | K_CROSS_MM | SOFTMAX | SOFTMAX_BACKWARD | TAYLOR,
     EACH,
     FIRST_LENGTH,
     3,
     {"3", "2"}},
    {"an output with too few batches", MATMUL | K_CROSS_MM, C, FIRST_LENGTH, 1, {"1", "2"}},
    {"mismatched inner sizes", MATMUL, A, COLS, 5, {"5", "7"}},
    {"mismatched inner sizes", MATMUL | K_CROSS_MM, B, ROWS, 5, {"5", "7"}},
    {"mismatched inner sizes", BLOCKSPARSE, A, COLS, 96, {"96", "128"}},
    {"too few output rows", PRODUCTS, C, ROWS, 5, {"5", "6"}},
    {"too few output columns", MATMUL | K_CROSS_MM, C, COLS, 9, {"9", "10"}},
    {"too few output columns", BLOCKSPARSE, C, COLS, 32, {"32", "64"}},

    {"an output with a batch stride of 0", ALL & ~SPARSE, C | E, FIRST_STRIDE, 0, {"itself", "0"}},
    {"an output whose rows overlap", ALL, C, ROW_STRIDE, 9, {"itself", "9"}},
    {"an output on top of an input",
     ALL & ~(ADD | SOFTMAXES),
     INPUTS,
     C_IN_THIS_BUFFER,
     0,
     {"overlaps"}},
    {"an output shifted along an input", ALL, INPUTS, C_IN_THIS_BUFFER, 13, {"overlaps", "13"}},
    {"an output on top of the relative logits", SOFTMAX, B, C_IN_THIS_BUFFER, 0, {"overlaps"}},
    {"a second output on top of another tensor",
     GRADIENTS | SOFTMAX_BACKWARD,
     INPUTS | C,
     E_IN_THIS_BUFFER,
     0,
     {"overlaps"}},
    {"a second output whose rows overlap", ALL, E, ROW_STRIDE, 4, {"itself", "4"}},

    {"a dense tensor for the sparse one",
     BLOCKSPARSE | GRADIENTS,
     B,
     DENSE_SHAPE,
     0,
     {"(1,8,32,32)"}},
    {"a dense tensor for a sparse one", SPARSE_SOFTMAXES, EACH, DENSE_SHAPE, 0, {"(1,8,32,32)"}},
    {"too few blocks", BLOCKSPARSE, B, HEADS, 7, {"7", "8"}},
    {"blocks of another size", BLOCKSPARSE, B, COLS, 16, {"16", "32"}},
    {"heads that don't divide", BLOCKSPARSE, A, HEADS, 3, {"3", "1"}},
    {"a mismatched Z", SPARSE, A | B, FIRST_LENGTH, 2, {"2", "1"}},
    {"no layout", SPARSE, 0, NO_LAYOUT, 0, {"layout", "NULL"}},
    {"a layout of another device", SPARSE, 0, FOREIGN_LAYOUT, 0, {"layout", "device"}},
    {"a mode of 0", BLOCKSPARSE | GRADIENTS, 0, MODE, 0, {"mode", "0"}},
    {"an unknown mode", BLOCKSPARSE | GRADIENTS, 0, MODE, 4, {"mode", "4"}},

    {"a gradient unlike its input", GRADIENTS, C, COLS, 96, {"96", "128"}},
    {"a gradient unlike its input", GRADIENTS, E, HEADS, 7, {"7", "8"}},
    {"too few columns", GRADIENTS, D, COLS, 32, {"32", "64"}},
    {"a 16-bit gradient that must sum", GRADIENTS, E, SHARED_AND_NARROW, 0, {"f16", "f32", "Z"}},

    {"rows that don't broadcast",
     SOFTMAX | SOFTMAX_BACKWARD | TAYLOR,
     A | C | E,
     ROWS,
     5,
     {"5", "6"}},
    {"rows that don't broadcast", SOFTMAX | SOFTMAX_BACKWARD, B, ROWS, 5, {"5", "6"}},
    {"rows of another length", SOFTMAX | SOFTMAX_BACKWARD, A | C, COLS, 9, {"9", "10"}},
    {"a broadcast output", SOFTMAX | SOFTMAX_BACKWARD | TAYLOR, C, FIRST_LENGTH, 1, {"1", "2"}},
    {"too few blocks", SPARSE_SOFTMAXES, EACH, HEADS, 7, {"7", "8"}},
    {"blocks of another size", SPARSE_SOFTMAXES, EACH, COLS, 16, {"16", "32"}},
    {"an offset that overflows",
     SOFTMAXES,
     0,
     QUERY_OFFSET,
     INT64_MAX,
     {"query_offset", "9223372036854775807"}},
    {"an infinite scale", SOFTMAXES, 0, INFINITE_SCALE, 0, {"scale", "inf"}},

    {"mismatched widths", TAYLOR, A | B, COLS, 3, {"3", "4"}},
    {"mismatched widths", TAYLOR, C | D, COLS, 9, {"9", "10"}},
    {"unequal keys and values", TAYLOR, B | D, ROWS, 5, {"5", "7"}},
    {"a causal mask over more keys than queries", TAYLOR, 0, CAUSAL, 1, {"causal", "6", "7"}},
    {"too great a width", TAYLOR, A, BOTH_WIDTHS, 257, {"257", "256"}},

    {"an unknown precision", PRODUCTS | GRADIENTS, 0, PRECISION, 3, {"precision", "3"}},
    {"a reserved field", MATMUL | SOFTMAXES, 0, RESERVED, 5, {"reserved", "5"}},
    {"options of size 0", ALL, 0, OPTIONS_SIZE, 0, {"options", "0"}},
    {"options cut short", ALL, 0, OPTIONS_SIZE, 4, {"options", "4"}},
};

static void spoil_options(sweep_call *call, const fault *spec)
{
    const int32_t value = (int32_t)spec->value;
    if (spec->field == OPTIONS_SIZE)
        call->options.elementwise.size = (size_t)value;
    else if (spec->field == RESERVED && call->function == CALL_MATMUL)
        call->options.matmul.reserved = value;
    else if (spec->field == RESERVED)
        call->options.softmax.reserved = value;
    else if (spec->field == QUERY_OFFSET)
        call->options.softmax.query_offset = spec->value;
    else if (spec->field == INFINITE_SCALE)
        call->options.softmax.scale = INFINITY;
    else if (spec->field == CAUSAL)
        call->options.taylor.is_causal = value;
    else if (call->function == CALL_MATMUL)
        call->options.matmul.precision = value;
    else if (call->function == CALL_K_CROSS_MM)
        call->options.k_cross_mm.precision = value;
    else
        call->options.blocksparse.precision = value;
}

static void spoil(sweep_call *call, const fault *spec, int which, const sweep_call *foreign)
{
    portile_tensor *const tensors[] = {&call->a, &call->b, &call->c, &call->d, &call->e};
    portile_tensor *tensor = tensors[which];
    int64_t *const numbers[] = {[OFFSET] = &tensor->offset,
                                [FIRST_LENGTH] = &tensor->shape[0],
                                [HEADS] = &tensor->shape[1],
                                [ROWS] = &tensor->shape[tensor->rank - 2],
                                [COLS] = &tensor->shape[tensor->rank - 1],
                                [FIRST_STRIDE] = &tensor->strides[0],
                                [ROW_STRIDE] = &tensor->strides[tensor->rank - 2]};
    switch (spec->field) {
    case DTYPE:
        tensor->dtype = (int32_t)spec->value;
        break;
    case RANK:
        tensor->rank = (int32_t)spec->value;
        break;
    case NO_BUFFER:
    case FOREIGN_BUFFER:
        tensor->buffer = spec->field == NO_BUFFER ? NULL : foreign->owned[which];
        break;
    case C_IN_THIS_BUFFER:
        call->c.buffer = tensor->buffer;
        call->c.offset = spec->value;
        break;
    case E_IN_THIS_BUFFER:
        call->e.buffer = tensor->buffer;
        break;
    case SHARED_AND_NARROW:
        call->a.shape[0] = call->c.shape[0] = call->d.shape[0] = 2;
        tensor->dtype = PORTILE_F16;
        break;
    case BOTH_WIDTHS:
        call->a.shape[2] = call->b.shape[2] = spec->value;
        break;
    case DENSE_SHAPE:
        *tensor =
            (portile_tensor){PORTILE_F32, 4, 0, {1, 1, 128, 64}, {0, 0, 64, 1}, tensor->buffer};
        break;
    case NO_DEVICE:
        call->device = NULL;
        break;
    case NO_LAYOUT:
    case FOREIGN_LAYOUT:
        call->layout = spec->field == NO_LAYOUT ? NULL : foreign->layout;
        break;
    case MODE:
        call->mode = (portile_blocksparse_mode)spec->value;
        break;
    case PRECISION:
    case RESERVED:
    case QUERY_OFFSET:
    case INFINITE_SCALE:
    case CAUSAL:
    case OPTIONS_SIZE:
        spoil_options(call, spec);
        break;
    default:
        *numbers[spec->field] = spec->value;
    }
}

/* Whole words only, so that "a" isn't found in "has". A space after a comma doesn't count. */
static bool has_word(const char *message, const char *word)
{
    sweep_text plain = {" "};
    for (const char *at = message; *at; at++)
        if (*at != ' ' || word[0] != '(' || at == message || at[-1] != ',')
            sweep_append(&plain, "%c", *at);
    for (const char *at = strstr(plain.text, word); at; at = strstr(at + 1, word))
        if (!isalnum((unsigned char)at[-1]) && !isalnum((unsigned char)at[strlen(word)]))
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

static void try_fault(sweep_context *context, const fault *spec, const sweep_call *valid, int which,
                      const sweep_call *foreign)
{
    const char *function = sweep_function_name(valid->function);
    const char *argument = spec->tensors ? sweep_argument_name(valid->function, which) : "";
    sweep_call call = *valid;
    spoil(&call, spec, which, foreign);
    const portile_status expected =
        spec->field == BOTH_WIDTHS ? PORTILE_UNSUPPORTED : PORTILE_INVALID;
    const bool passed =
        is_refusal(context, sweep_call_make(&call), expected, function, spec->words,
                   SWEEP_COUNT(spec->words)) &&
        (!spec->tensors || says(context, argument)) &&
        (sweep_call_wrote_nothing(valid) || sweep_fail(context, "it wrote to a buffer"));
    sweep_text description = {""};
    sweep_append(&description, "%s refuses %s%s%s", function, spec->name,
                 spec->tensors ? " in " : "", argument);
    sweep_report(context, description.text, passed);
}

static void try_faults(sweep_context *context, const sweep_call *valid, const sweep_call *foreign)
{
    for (int i = 0; i < SWEEP_COUNT(faults); i++) {
        const unsigned tensors = faults[i].tensors ? faults[i].tensors : A;
        for (int which = 0; which < CALL_TENSORS; which++)
            if ((faults[i].functions & (1u << valid->function)) && (tensors & (1u << which)) &&
                valid->owned[which])
                try_fault(context, &faults[i], valid, which, foreign);
    }
}

static void try_function(sweep_context *context, sweep_function function, portile_device *other)
{
    sweep_call valid = {0};
    sweep_call foreign = {0};
    bool usable = sweep_succeeded(context, sweep_call_prepare(context->device, function, &valid)) &&
                  sweep_succeeded(context, sweep_call_prepare(other, function, &foreign));
    if (usable) {
        try_faults(context, &valid, &foreign);
        usable = sweep_succeeded(context, sweep_call_make(&valid)) &&
                 (sweep_call_has_result(&valid) || sweep_fail(context, "the result is wrong"));
    }
    sweep_text description = {""};
    sweep_append(&description, "%s works after its refusals", sweep_function_name(function));
    sweep_report(context, description.text, usable);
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
    for (int function = 0; function < CALL_COUNT; function++)
        try_function(context, (sweep_function)function, other);
    portile_device_release(other);
}
