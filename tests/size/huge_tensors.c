/* huge_tensors DEVICE [BITS [CASE]] runs the records' examples for it on tensors of just over
 * 2^BITS elements. At the default of 32 it needs two buffers of 8 GiB. */
#include "sweep/call.h"
#include "sweep/periodic.h"

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SPREAD_SAMPLES = 40, SAMPLES_AT_AN_EDGE = 4 };

typedef struct huge_run {
    portile_device *device;
    portile_buffer *input, *output; /* bf16 */
    int bits;
    int64_t elements; /* a multiple of 2^15, a little short of both buffers */
    uint16_t period[PERIOD];
} huge_run;

static void must(portile_status status)
{
    if (status != PORTILE_OK) {
        fprintf(stderr, "%s\n", portile_last_error());
        exit(2);
    }
}

static void fill(const huge_run *run, portile_buffer *buffer, const uint16_t values[PERIOD])
{
    portile_tensor period;
    portile_tensor all;
    const int64_t shape[] = {portile_buffer_size(buffer) / 2 / PERIOD, PERIOD};
    must(portile_tensor_create(run->device, PORTILE_BF16, 1, &shape[1], values, &period));
    must(portile_tensor_view(buffer, PORTILE_BF16, 0, 2, shape, NULL, &all));
    must(portile_copy(run->device, &period, &all, NULL));
    portile_tensor_release(&period);
}

static double output_at(const op_call *call, int64_t index)
{
    const portile_tensor *result = &call->tensors[op_first_output(call->op)];
    const int size = portile_dtype_size(result->dtype);
    uint32_t bits = 0;
    must(portile_buffer_read(result->buffer, index * size, &bits, size));
    return sweep_decode(result->dtype, bits);
}

static double expected_at(const op_example *example, const op_call *call, int64_t index)
{
    if (example->expected)
        return example->expected(call, index);
    const int output = op_first_output(call->op);
    const int64_t width = call->tensors[output].shape[call->tensors[output].rank - 1];
    op_exact exact;
    return op_reference_run(call, output, index / width, index % width, 1, &exact) ? exact.value
                                                                                   : NAN;
}

/* Within one rounding to bf16, and a little for the sums. */
static bool matches(const op_example *example, const op_call *call, int64_t index)
{
    const double found = output_at(call, index);
    const double expected = expected_at(example, call, index);
    if (fabs(found - expected) <= (0x1.1p-8 + example->tolerance) * fabs(expected))
        return true;
    printf("element %" PRId64 " is %g, not %g\n", index, found, expected);
    return false;
}

/* Samples the whole result, and each place where a count of 30, 31 or 32 bits runs out. */
static bool is_right(const op_example *example, const op_call *call, int bits)
{
    const int64_t count = op_elements(&call->tensors[op_first_output(call->op)]);
    bool right = isnan(output_at(call, count));
    if (!right)
        puts("it wrote past the result");
    for (int i = 0; right && i < SPREAD_SAMPLES; i++)
        right = matches(example, call, (count - 1) * i / (SPREAD_SAMPLES - 1));
    for (int edge = bits - 2; edge <= bits; edge++) {
        for (int i = -SAMPLES_AT_AN_EDGE; right && i < SAMPLES_AT_AN_EDGE; i++) {
            const int64_t index = (INT64_C(1) << edge) + i;
            right = index >= count || matches(example, call, index);
        }
    }
    return right;
}

static bool passes(const huge_run *run, const op_record *op, const op_example *example)
{
    uint16_t poison[PERIOD];
    memset(poison, 0xff, sizeof poison);
    fill(run, run->output, poison);
    op_call call;
    must(sweep_call_describe(run->device, op, example, run->elements, &call));
    for (int i = 0; i < OP_MAX_TENSORS; i++) {
        call.tensors[i].buffer = op->tensors[i].role == OP_OUTPUT ? run->output : run->input;
        call.tensors[i].offset = i > 0 && i == example->shifted ? SHIFT : 0;
        call.contents[i] = (op_contents){run->period, PERIOD};
    }
    const op_mask *mask = example->mask;
    op_pattern pattern = {0};
    if (mask) {
        pattern = (op_pattern){mask->block, mask->heads, mask->rows, .cols = mask->cols};
        must(op_pattern_fill(&pattern, mask->entries, mask->heads) ? PORTILE_OK
                                                                   : PORTILE_OUT_OF_MEMORY);
        call.pattern = &pattern;
    }
    const portile_status status = op_run(&call);
    const bool right = status == PORTILE_OK && is_right(example, &call, run->bits);
    printf("%s %s: %s\n", right ? "ok  " : "FAIL", example->name,
           status == PORTILE_OK ? portile_last_kernel() : portile_last_error());
    fflush(stdout);
    op_pattern_free(&pattern);
    sweep_call_free(&call);
    return right;
}

int main(int count, char **arguments)
{
    const long bits = count > 2 ? strtol(arguments[2], NULL, 10) : 32;
    if (count < 2 || count > 4 || bits < 20 || bits > 36) {
        fputs("usage: huge_tensors DEVICE [BITS, from 20 to 36 [CASE]]\n", stderr);
        return 2;
    }
    huge_run run = {.bits = (int)bits, .elements = (INT64_C(1) << bits) + (1 << 19)};
    const int64_t bytes = 2 * (run.elements + (1 << 16));
    must(portile_device_open(arguments[1], NULL, &run.device));
    must(portile_buffer_create(run.device, bytes, &run.input));
    must(portile_buffer_create(run.device, bytes, &run.output));
    for (int i = 0; i < PERIOD; i++)
        sweep_store(PORTILE_BF16, run.period, i, periodic_at(i));
    fill(&run, run.input, run.period);

    int passed = 0;
    int failed = 0;
    for (op_cursor at = {0}; op_next_example(&at, FOR_HUGE_TENSORS);)
        if (count < 4 || strstr(at.example->name, arguments[3]))
            ++*(passes(&run, at.op, at.example) ? &passed : &failed);
    printf("%d passed, %d failed\n", passed, failed);
    portile_buffer_release(run.input);
    portile_buffer_release(run.output);
    portile_device_release(run.device);
    return failed > 0 || passed == 0;
}
