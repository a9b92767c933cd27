/* Offsets and strides that overflow 32 bits, in a huge buffer of which only a little is touched. */
#include "context.h"
#include "numbers.h"

#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#define FAR (INT64_C(1) << 32) /* elements */

/* Three 2x2 matrices side by side, whose second rows lie FAR after their first. */
enum { A = 0, B = 8, C = 16 };

static portile_tensor matrix_at(portile_buffer *buffer, int64_t offset, int64_t row_stride)
{
    return (portile_tensor){PORTILE_F16, 2, offset, {2, 2}, {row_stride, 1}, buffer};
}

static bool write_matrix(sweep_context *context, portile_buffer *buffer, int64_t offset, int first)
{
    for (int row = 0; row < 2; row++) {
        uint16_t bits[2];
        sweep_store(PORTILE_F16, bits, 0, first + 2 * row);
        sweep_store(PORTILE_F16, bits, 1, first + 2 * row + 1);
        if (!sweep_succeeded(context,
                             portile_buffer_write(buffer, 2 * (offset + row * FAR), bits, 4)))
            return false;
    }
    return true;
}

static bool c_is(sweep_context *context, portile_buffer *buffer, const double expected[4])
{
    for (int i = 0; i < 4; i++) {
        uint16_t bits = 0;
        if (!sweep_succeeded(context,
                             portile_buffer_read(buffer, 2 * (C + i / 2 * FAR + i % 2), &bits, 2)))
            return false;
        if (sweep_decode(PORTILE_F16, bits) != expected[i])
            return sweep_fail(context, "element %d is %g, not %g", i,
                              sweep_decode(PORTILE_F16, bits), expected[i]);
    }
    return true;
}

static void run_cases(sweep_context *context, portile_buffer *buffer)
{
    portile_device *device = context->device;
    const portile_tensor a = matrix_at(buffer, A, FAR);
    const portile_tensor a_upside_down = matrix_at(buffer, A + FAR, -FAR);
    const portile_tensor b = matrix_at(buffer, B, FAR);
    const portile_tensor c = matrix_at(buffer, C, FAR);
    if (!write_matrix(context, buffer, A, 1) || !write_matrix(context, buffer, B, 5)) {
        sweep_report(context, "writing past 2^32 elements", false);
        return;
    }
    sweep_report(context, "add with a stride of 2^32",
                 sweep_succeeded(context, portile_add(device, &a, &b, &c, NULL)) &&
                     c_is(context, buffer, (double[]){6, 8, 10, 12}));
    sweep_report(context, "copy with an offset of 2^32",
                 sweep_succeeded(context, portile_copy(device, &a_upside_down, &c, NULL)) &&
                     c_is(context, buffer, (double[]){3, 4, 1, 2}));
    sweep_report(context, "matmul with a stride of 2^32",
                 sweep_succeeded(context, portile_matmul(device, &a, &b, &c, NULL)) &&
                     c_is(context, buffer, (double[]){19, 22, 43, 50}));
    sweep_report(context, "matmul with an offset of 2^32",
                 sweep_succeeded(context, portile_matmul(device, &a_upside_down, &b, &c, NULL)) &&
                     c_is(context, buffer, (double[]){43, 50, 19, 22}));
}

static void run_in_huge_buffer(sweep_context *context)
{
    const int64_t bytes = 2 * (FAR + SWEEP_FAR_SPARE);
    portile_buffer *buffer = NULL;
    if (bytes > context->info.max_buffer_bytes ||
        portile_buffer_create(context->device, bytes, &buffer) != PORTILE_OK) {
        sweep_skip(context, "offsets past 2^32", "the device has no room for a buffer of 8 GiB");
        return;
    }
    run_cases(context, buffer);
    attention_sweep_far(context, buffer);
    portile_buffer_release(buffer);
}

/* Meson's tests have glibc fill each allocation, which would touch all 8 GiB. */
static void allow_filling(bool is_allowed)
{
    const char *byte = getenv("MALLOC_PERTURB_");
    if (!byte)
        return;
#ifdef __GLIBC__
    (void)mallopt(M_PERTURB, is_allowed ? (int)strtol(byte, NULL, 10) : 0);
#else
    (void)is_allowed;
#endif
}

void sweep_far_offsets(sweep_context *context)
{
    if (!sweep_owns(context, 1))
        return;
    allow_filling(false);
    run_in_huge_buffer(context);
    allow_filling(true);
}
