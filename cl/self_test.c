#include "self_test.h"

#include "buffers.h"
#include "plan.h"
#include "product.h"

#include <stdlib.h>
#include <string.h>

/* Ragged, and long enough to go round the deepest ring of stages. */
enum { M = 136, N = 72, K = 456 };

typedef struct matrices {
    uint16_t a[M * K], b[K * N];
    float c[M * N];
} matrices;

/* -3 to 4, whose sums are exact in any order. */
static int value_at(int index)
{
    return (int)((uint32_t)index * 2654435761U >> 29) - 3;
}

static uint16_t encode(portile_dtype dtype, int integer)
{
    const float value = (float)integer;
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    if (dtype == PORTILE_BF16 || integer == 0)
        return (uint16_t)(bits >> 16);
    return (uint16_t)((bits >> 16 & 0x8000) | ((bits & 0x7fffffff) - ((127U - 15) << 23)) >> 13);
}

/* The two types take opposite orientations, which covers each way of loading each operand. */
static ptl_product describe(portile_dtype dtype, const ptl_memory *memory)
{
    const bool flipped = dtype == PORTILE_BF16;
    const ptl_matrix common = {.memory = memory, .dtype = dtype, .head_group = 1};
    ptl_product product = {.m = M,
                           .n = N,
                           .k = K,
                           .batch_count = 1,
                           .a = common,
                           .b = common,
                           .c = common,
                           .alpha = 1};
    product.a.row_stride = flipped ? 1 : K;
    product.a.col_stride = flipped ? M : 1;
    product.b.offset = offsetof(matrices, b) / sizeof(uint16_t);
    product.b.row_stride = flipped ? 1 : N;
    product.b.col_stride = flipped ? K : 1;
    product.c.dtype = PORTILE_F32;
    product.c.offset = offsetof(matrices, c) / sizeof(float);
    product.c.row_stride = N;
    product.c.col_stride = 1;
    return product;
}

static portile_status compare(const ptl_product *p, const float *c)
{
    for (int i = 0; i < M; i++) {
        for (int j = 0; j < N; j++) {
            int sum = 0;
            for (int k = 0; k < K; k++)
                sum += value_at((int)(i * p->a.row_stride + k * p->a.col_stride)) *
                       value_at((int)(M * K + k * p->b.row_stride + j * p->b.col_stride));
            if (c[i * N + j] != (float)sum)
                return ptl_fail(PORTILE_DRIVER_ERROR, "%s element (%d, %d) is %g and should be %d",
                                portile_dtype_name(p->a.dtype), i, j, (double)c[i * N + j], sum);
        }
    }
    return PORTILE_OK;
}

static portile_status test_type(ptl_cl_device *device, portile_dtype dtype,
                                const ptl_memory *memory, matrices *host)
{
    for (int i = 0; i < M * K; i++)
        host->a[i] = encode(dtype, value_at(i));
    for (int i = 0; i < K * N; i++)
        host->b[i] = encode(dtype, value_at(M * K + i));
    memset(host->c, 0xff, sizeof host->c);
    const ptl_product product = describe(dtype, memory);
    PTL_TRY(ptl_cl_write(device, memory, 0, host, sizeof *host));
    PTL_TRY(ptl_cl_run_product(device, &product, NULL));
    PTL_TRY(ptl_cl_read(device, memory, 0, host, sizeof *host));
    return compare(&product, host->c);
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
    matrices *host = malloc(sizeof *host);
    if (!host)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for the test");
    ptl_memory memory = {0};
    portile_status status = ptl_cl_allocate(device, sizeof *host, &memory);
    device->forced = (ptl_forced){.tile = *tile, .splits = 1};
    if (status == PORTILE_OK)
        status = test_type(device, PORTILE_F16, &memory, host);
    if (status == PORTILE_OK)
        status = test_type(device, PORTILE_BF16, &memory, host);
    device->forced = (ptl_forced){0};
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
