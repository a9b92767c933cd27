#include "self_test.h"

#include "cl/runtime/buffers.h"
#include "cl/sources.h"
#include "cl/tile/self_test.h"
#include "gemm.h"
#include "plan.h"

#include <stdlib.h>

/* Ragged, and long enough to go round the deepest pipeline stages. */
enum {
    M = 136,
    N = 72,
    K = 584,
    B_OFFSET = M * K,
    C_OFFSET = B_OFFSET + K * N,
    ELEMENTS = C_OFFSET + M * N,
    COMPARED_COLUMNS = N / 4
};

/* Small integers, whose sums are exact in any order. Only the second half of a's rows has ones. */
static int value_at(int index)
{
    return ptl_cl_test_value(index) * (index < B_OFFSET && index % K < K / 2 ? 2 : 1);
}

/* What a is divided by. In f16 its ones become subnormal, which some hardware takes as zero. */
static float scale_of(portile_dtype dtype)
{
    return dtype == PORTILE_F16 ? 0x1p15f : 1;
}

/* Several columns at once, since making a row's values costs more than multiplying them. */
static portile_status compare_columns(portile_dtype dtype, const void *host, int first)
{
    int16_t columns[COMPARED_COLUMNS][K];
    int16_t row[K];
    for (int j = 0; j < COMPARED_COLUMNS; j++) {
        for (int k = 0; k < K; k++)
            columns[j][k] = (int16_t)value_at(B_OFFSET + k * N + first + j);
    }
    for (int i = 0; i < M; i++) {
        for (int k = 0; k < K; k++)
            row[k] = (int16_t)value_at(i * K + k);
        for (int j = first; j < first + COMPARED_COLUMNS; j++) {
            int sum = 0;
            for (int k = 0; k < K; k++)
                sum += row[k] * columns[j - first][k];
            const int at = C_OFFSET + i * N + j;
            const uint32_t bits =
                dtype == PORTILE_F32 ? ((const uint32_t *)host)[at] : ((const uint16_t *)host)[at];
            if (bits != ptl_cl_encode(dtype, (float)sum))
                return ptl_fail(PORTILE_DRIVER_ERROR,
                                "in %s, element (%d, %d) has the bits %#x, not %d's",
                                portile_dtype_name(dtype), i, j, (unsigned)bits, sum);
        }
    }
    return PORTILE_OK;
}

/* Row-major operands, so that one is loaded along k and the other across it. */
static portile_status test_product(ptl_cl_device *device, portile_dtype dtype,
                                   const ptl_memory *memory, void *host)
{
    for (int i = 0; i < ELEMENTS; i++) {
        const float value = (float)value_at(i) / (i < B_OFFSET ? scale_of(dtype) : 1);
        const uint32_t bits = i < C_OFFSET ? ptl_cl_encode(dtype, value) : UINT32_MAX;
        if (dtype == PORTILE_F32)
            ((uint32_t *)host)[i] = bits;
        else
            ((uint16_t *)host)[i] = (uint16_t)bits;
    }
    const ptl_matrix common = {
        .memory = memory, .dtype = dtype, .row_stride = N, .col_stride = 1, .head_group = 1};
    ptl_gemm gemm = {.m = M,
                     .n = N,
                     .k = K,
                     .batch_count = 1,
                     .a = common,
                     .b = common,
                     .c = common,
                     .alpha = scale_of(dtype)};
    gemm.a.row_stride = K;
    gemm.b.offset = B_OFFSET;
    gemm.c.offset = C_OFFSET;
    PTL_TRY(ptl_cl_write(device, memory, 0, host, memory->bytes));
    PTL_TRY(ptl_cl_run_gemm(device, &gemm, NULL));
    PTL_TRY(ptl_cl_read(device, memory, 0, host, memory->bytes));
    for (int first = 0; first < N; first += COMPARED_COLUMNS)
        PTL_TRY(compare_columns(dtype, host, first));
    return PORTILE_OK;
}

/* The tile that takes the most local memory, since what the driver grants of that is unofficial. */
static ptl_tile largest_tile(const ptl_cl_device *device, int index)
{
    const ptl_cl_gemm_unit *unit = &ptl_cl_gemm_units[index];
    ptl_tile tiles[PTL_CL_UNIT_TILES];
    const int count = ptl_cl_own_tiles(device, index, tiles);
    ptl_tile largest = {0};
    for (int i = 0; i < count; i++) {
        if (i == 0 ||
            ptl_cl_tile_local_bytes(unit, &tiles[i]) > ptl_cl_tile_local_bytes(unit, &largest))
            largest = tiles[i];
    }
    return largest;
}

static portile_status test_unit(ptl_cl_device *device, int index)
{
    const ptl_tile tile = largest_tile(device, index);
    if (!tile.unit)
        return ptl_fail(PORTILE_UNSUPPORTED, "none of its tiles fits the device");
    const ptl_cl_gemm_unit *unit = &ptl_cl_gemm_units[index];
    const int bytes = ELEMENTS * ptl_dtype_size(unit->test_dtypes[0]);
    void *host = malloc((size_t)bytes);
    if (!host)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for the test");
    ptl_memory memory = {0};
    portile_status status = ptl_cl_allocate(device, bytes, &memory);
    device->forced = (ptl_forced){.tile = tile, .splits = 1};
    device->is_on_trial = true;
    for (const portile_dtype *dtype = unit->test_dtypes; *dtype && status == PORTILE_OK; dtype++)
        status = test_product(device, *dtype, &memory, host);
    device->forced = (ptl_forced){0};
    device->is_on_trial = false;
    ptl_cl_release(&memory);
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
    portile_status status = test_unit(device, index);
    if (status == PORTILE_OK && ptl_cl_gemm_units[index].root == &ptl_cl_gemm_unit_matrix_root)
        status = ptl_cl_test_tile_layer(device);
    /* The next queue shares the work space and the tensor maps with this one. */
    if (status != PORTILE_OK)
        status = ptl_cl_drain(device, status);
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
                device->hardware.info.name, ptl_cl_gemm_units[unit].name,
                (int)(*local_bytes / 1024), ptl_error_sentence());
        const int64_t reported = device->hardware.local_bytes;
        *local_bytes = *local_bytes > reported && !atomic_load(&device->is_lost) ? reported : 0;
    }
}
