/* huge_tensors DEVICE [BITS [CASE]] runs huge_cases.c on tensors of just over 2^BITS elements.
 * At the default of 32 it needs two buffers of 8 GiB. */
#include "huge.h"
#include "sweep/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SPREAD_SAMPLES = 40, SAMPLES_AT_AN_EDGE = 4 };

static void must(portile_status status)
{
    if (status != PORTILE_OK) {
        fprintf(stderr, "%s\n", portile_last_error());
        exit(2);
    }
}

static void fill(const huge_run *run, portile_buffer *buffer, const float values[PERIOD])
{
    portile_tensor period;
    portile_tensor all;
    const int64_t shape[] = {portile_buffer_size(buffer) / 2 / PERIOD, PERIOD};
    must(portile_tensor_create(run->device, PORTILE_F32, 1, &shape[1], values, &period));
    must(portile_tensor_view(buffer, PORTILE_BF16, 0, 2, shape, NULL, &all));
    must(portile_copy(run->device, &period, &all, NULL));
    portile_tensor_release(&period);
}

static double output_at(const huge_run *run, int64_t index)
{
    const int size = portile_dtype_size(run->result.dtype);
    uint32_t bits = 0;
    must(portile_buffer_read(run->output, index * size, &bits, size));
    return sweep_decode(run->result.dtype, bits);
}

/* Within one rounding to bf16, and a little for the sums. */
static bool matches(const huge_case *test, const huge_run *run, int64_t index)
{
    const double found = output_at(run, index);
    const double expected = test->expected(run, index);
    if (fabs(found - expected) <= 0x1.1p-8 * fabs(expected))
        return true;
    printf("element %" PRId64 " is %g, not %g\n", index, found, expected);
    return false;
}

/* Samples the whole result, and each place where a count of 30, 31 or 32 bits runs out. */
static bool is_right(const huge_case *test, const huge_run *run, int bits)
{
    int64_t count = 1;
    for (int axis = 0; axis < run->result.rank; axis++)
        count *= run->result.shape[axis];
    bool right = isnan(output_at(run, count));
    if (!right)
        puts("it wrote past the result");
    for (int i = 0; right && i < SPREAD_SAMPLES; i++)
        right = matches(test, run, (count - 1) * i / (SPREAD_SAMPLES - 1));
    for (int edge = bits - 2; edge <= bits; edge++) {
        for (int i = -SAMPLES_AT_AN_EDGE; right && i < SAMPLES_AT_AN_EDGE; i++) {
            const int64_t index = (INT64_C(1) << edge) + i;
            right = index >= count || matches(test, run, index);
        }
    }
    return right;
}

int main(int count, char **arguments)
{
    const long bits = count > 2 ? strtol(arguments[2], NULL, 10) : 32;
    if (count < 2 || count > 4 || bits < 20 || bits > 36) {
        fputs("usage: huge_tensors DEVICE [BITS, from 20 to 36 [CASE]]\n", stderr);
        return 2;
    }
    huge_run run = {.elements = (INT64_C(1) << bits) + (1 << 19)};
    const int64_t bytes = 2 * (run.elements + (1 << 16));
    must(portile_device_open(arguments[1], NULL, &run.device));
    must(portile_buffer_create(run.device, bytes, &run.input));
    must(portile_buffer_create(run.device, bytes, &run.output));
    float values[PERIOD];
    float poison[PERIOD];
    for (int i = 0; i < PERIOD; i++) {
        values[i] = (float)input_at(i);
        poison[i] = NAN;
    }
    fill(&run, run.input, values);

    int passed = 0;
    int failed = 0;
    for (const huge_case *test = huge_cases; test->name; test++) {
        if (count > 3 && !strstr(test->name, arguments[3]))
            continue;
        fill(&run, run.output, poison);
        const portile_status status = test->run(&run);
        const bool right = status == PORTILE_OK && is_right(test, &run, (int)bits);
        printf("%s %s: %s\n", right ? "ok  " : "FAIL", test->name,
               status == PORTILE_OK ? portile_last_kernel() : portile_last_error());
        fflush(stdout);
        passed += right;
        failed += !right;
    }
    printf("%d passed, %d failed\n", passed, failed);
    portile_buffer_release(run.input);
    portile_buffer_release(run.output);
    portile_device_release(run.device);
    return failed > 0 || passed == 0;
}
