#include "self_test.h"

#include "buffers.h"
#include "plan.h"
#include "product.h"

#include <stdlib.h>
#include <string.h>

/* Ragged, and long enough to go round the deepest ring of stages. */
enum {
    M = 136,
    N = 72,
    K = 584,
    B_OFFSET = M * K,
    C_OFFSET = B_OFFSET + K * N,
    ELEMENTS = C_OFFSET + M * N
};

/* -3 to 4, whose sums are exact in any order, and here small enough for f16. */
static int value_at(int index)
{
    return (int)((uint32_t)index * 2654435761U >> 29) - 3;
}

static uint32_t encode(portile_dtype dtype, int integer)
{
    const float value = (float)integer;
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    if (dtype == PORTILE_F32 || integer == 0)
        return bits;
    return (bits >> 16 & 0x8000) | ((bits & 0x7fffffff) - ((127U - 15) << 23)) >> 13;
}

static portile_status compare(portile_dtype dtype, const void *host)
{
    for (int i = 0; i < M; i++) {
        for (int j = 0; j < N; j++) {
            int sum = 0;
            for (int k = 0; k < K; k++)
                sum += value_at(i * K + k) * value_at(B_OFFSET + k * N + j);
            const int at = C_OFFSET + i * N + j;
            const uint32_t bits =
                dtype == PORTILE_F32 ? ((const uint32_t *)host)[at] : ((const uint16_t *)host)[at];
            if (bits != encode(dtype, sum))
                return ptl_fail(PORTILE_DRIVER_ERROR, "element (%d, %d) has the bits %#x, not %d's",
                                i, j, (unsigned)bits, sum);
        }
    }
    return PORTILE_OK;
}

/* Row-major operands, so that one is loaded along k and the other across it. */
static portile_status test_product(ptl_cl_device *device, const ptl_cl_unit *unit,
                                   const ptl_memory *memory, void *host)
{
    const portile_dtype dtype = unit->test_dtype;
    for (int i = 0; i < ELEMENTS; i++) {
        const uint32_t bits = i < C_OFFSET ? encode(dtype, value_at(i)) : UINT32_MAX;
        if (dtype == PORTILE_F32)
            ((uint32_t *)host)[i] = bits;
        else
            ((uint16_t *)host)[i] = (uint16_t)bits;
    }
    const ptl_matrix common = {
        .memory = memory, .dtype = dtype, .row_stride = N, .col_stride = 1, .head_group = 1};
    ptl_product product = {.m = M,
                           .n = N,
                           .k = K,
                           .batch_count = 1,
                           .a = common,
                           .b = common,
                           .c = common,
                           .alpha = 1};
    product.a.row_stride = K;
    product.b.offset = B_OFFSET;
    product.c.offset = C_OFFSET;
    PTL_TRY(ptl_cl_write(device, memory, 0, host, memory->bytes));
    PTL_TRY(ptl_cl_run_product(device, &product, NULL));
    PTL_TRY(ptl_cl_read(device, memory, 0, host, memory->bytes));
    return compare(dtype, host);
}

/* The tile that takes the most local memory, since what the driver grants of that is unofficial. */
static const ptl_tile *largest_tile(const ptl_cl_device *device, int index)
{
    const ptl_cl_unit *unit = &ptl_cl_units[index];
    const ptl_tile *largest = NULL;
    for (const ptl_tile *tile = unit->tiles; tile->unit; tile++) {
        if (ptl_cl_admits_tile(device, index, tile) &&
            (!largest ||
             ptl_cl_tile_local_bytes(unit, tile) > ptl_cl_tile_local_bytes(unit, largest)))
            largest = tile;
    }
    return largest;
}

static portile_status test_unit(ptl_cl_device *device, int index)
{
    const ptl_tile *tile = largest_tile(device, index);
    if (!tile)
        return ptl_fail(PORTILE_UNSUPPORTED, "none of its tiles fits the device");
    const ptl_cl_unit *unit = &ptl_cl_units[index];
    const int bytes = ELEMENTS * ptl_dtype_size(unit->test_dtype);
    void *host = malloc((size_t)bytes);
    if (!host)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for the test");
    ptl_memory memory = {0};
    portile_status status = ptl_cl_allocate(device, bytes, &memory);
    device->forced = (ptl_forced){.tile = *tile, .splits = 1};
    device->is_on_trial = true;
    if (status == PORTILE_OK)
        status = test_product(device, unit, &memory, host);
    device->forced = (ptl_forced){0};
    device->is_on_trial = false;
    ptl_cl_release(device, &memory);
    free(host);
    return status;
}

/* On a queue of its own, since the caller's may be held up by work that is yet to be released. */
static portile_status test_aside(ptl_cl_device *device, int index)
{
    cl_int error = CL_SUCCESS;
    cl_command_queue own =
        ptl_cl.CreateCommandQueue(device->context, device->hardware.id, 0, &error);
    PTL_TRY(ptl_cl_check(device, error, "creating a queue"));
    cl_command_queue usual = device->queue;
    device->queue = own;
    const portile_status status = test_unit(device, index);
    device->queue = usual;
    (void)ptl_cl.ReleaseCommandQueue(own);
    return status;
}

void ptl_cl_self_test(ptl_cl_device *device, int unit)
{
    int64_t *local_bytes = &device->unit_local_bytes[unit];
    while (*local_bytes > 0 && test_aside(device, unit) != PORTILE_OK) {
        ptl_log(PORTILE_LOG_WARNING,
                "%s: the unit %s fails its self-test with %d KiB of local memory: %s",
                device->hardware.info.name, ptl_cl_units[unit].name, (int)(*local_bytes / 1024),
                ptl_error_sentence());
        *local_bytes =
            *local_bytes > device->hardware.local_bytes ? device->hardware.local_bytes : 0;
    }
}
