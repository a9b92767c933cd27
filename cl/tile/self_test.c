#include "self_test.h"

#include "cl/runtime/buffers.h"
#include "cl/runtime/call.h"
#include "cl/runtime/program.h"
#include "cl/runtime/units.h"
#include "cl/sources.h"

#include <math.h>
#include <string.h>

enum { SIDE = PTL_CL_TEST_SIDE, COLS = PTL_CL_TEST_COLS, KEYS = SIDE - 3 };

int ptl_cl_test_value(int index)
{
    uint32_t bits = (uint32_t)index * 2654435761U;
    bits = (bits ^ bits >> 15) * 2246822519U;
    return (int)(bits >> 29) - 3;
}

uint32_t ptl_cl_encode(portile_dtype dtype, float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    if (dtype == PORTILE_F32)
        return bits;
    if (dtype == PORTILE_BF16)
        return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    const uint32_t sign = bits >> 16 & 0x8000;
    if (fabsf(value) < 0x1p-14f)
        return sign | (uint32_t)(fabsf(value) * 0x1p24f);
    const uint32_t rebased = (bits & 0x7fffffff) - ((127U - 15) << 23);
    return sign | (rebased + 0xfff + (rebased >> 13 & 1)) >> 13;
}

/* q is within 2, so that no score passes 256, up to which bf16 holds every integer. */
static int q_at(int row, int term)
{
    return ptl_cl_test_value(row * SIDE + term) % 3;
}

static int k_at(int key, int term)
{
    return ptl_cl_test_value((SIDE + key) * SIDE + term);
}

static int v_at(int key, int col)
{
    return ptl_cl_test_value((2 * SIDE + key) * SIDE + col);
}

ptl_cl_spec ptl_cl_tile_test_spec(const ptl_cl_hardware *hardware, portile_dtype dtype)
{
    const int instruction = ptl_cl_instruction_of(hardware);
    ptl_cl_spec spec = {.root = &ptl_cl_tile_self_test_root,
                        .kernels = {"self_test"},
                        .items = PTL_CL_LANES(instruction),
                        .wants_intel_registers = true};
    ptl_cl_define(&spec, "INSTRUCTION", instruction);
    ptl_cl_define(&spec, "DTYPE", (int)dtype);
    ptl_cl_define(&spec, "ITEMS", spec.items);
    return spec;
}

void ptl_cl_expect_tile_results(ptl_cl_tile_test *test)
{
    for (int row = 0; row < SIDE; row++) {
        int products[COLS] = {0};
        int largest = 0; /* the score of a key that doesn't exist */
        int sum = 0;
        for (int key = 0; key < KEYS; key++) {
            int score = 0;
            for (int term = 0; term < SIDE; term++)
                score += q_at(row, term) * k_at(key, term);
            largest = (int)ptl_max(largest, score);
            sum += score;
            for (int col = 0; col < COLS; col++)
                products[col] += score * v_at(key, col);
        }
        for (int col = 0; col < COLS; col++) {
            test->results[0][row][col] = (float)products[col];
            test->results[1][row][col] = (float)largest;
            test->results[2][row][col] = (float)sum;
        }
    }
    memset(test->wrong_ptx, 0, sizeof test->wrong_ptx);
}

static portile_status launch_test(ptl_cl_call *call, portile_dtype dtype, cl_mem buffer)
{
    const ptl_cl_spec spec = ptl_cl_tile_test_spec(&call->device->hardware, dtype);
    ptl_cl_program *program = NULL;
    PTL_TRY(ptl_cl_get_program(call->device, &spec, &(int){1}, &program));
    return ptl_cl_enqueue(call, &(ptl_cl_launch){.kernel = program->kernels[0],
                                                 .arguments = &(int64_t){KEYS},
                                                 .argument_bytes = sizeof(int64_t),
                                                 .buffers = {buffer},
                                                 .buffer_count = 1,
                                                 .groups = 1,
                                                 .items = spec.items});
}

static portile_status compare(portile_dtype dtype, const ptl_cl_tile_test *found)
{
    static const char *const names[] = {"the product of the scores", "row_max", "row_sum"};
    ptl_cl_tile_test expected;
    ptl_cl_expect_tile_results(&expected);
    for (int i = 0; i < 3 * SIDE * COLS; i++) {
        const int result = i / (SIDE * COLS), row = i / COLS % SIDE, col = i % COLS;
        if (found->results[result][row][col] != expected.results[result][row][col])
            return ptl_fail(PORTILE_DRIVER_ERROR, "in %s, %s is wrong at (%d, %d)",
                            portile_dtype_name(dtype), names[result], row, col);
    }
    for (size_t lane = 0; lane < sizeof found->wrong_ptx / sizeof *found->wrong_ptx; lane++) {
        if (found->wrong_ptx[lane])
            return ptl_fail(PORTILE_DRIVER_ERROR, "in %s, line %u of %s fails",
                            portile_dtype_name(dtype), found->wrong_ptx[lane],
                            ptl_cl_tile_self_test_root.path);
    }
    return PORTILE_OK;
}

static portile_status test_type(ptl_cl_device *device, portile_dtype dtype,
                                const ptl_memory *memory)
{
    ptl_cl_tile_test test = {0};
    for (int row = 0; row < SIDE; row++) {
        for (int i = 0; i < SIDE; i++) {
            test.q[row][i] = (uint16_t)ptl_cl_encode(dtype, (float)q_at(row, i));
            test.k[row][i] = (uint16_t)ptl_cl_encode(dtype, (float)k_at(row, i));
        }
        for (int i = 0; i < COLS; i++)
            test.v[row][i] = (uint16_t)ptl_cl_encode(dtype, (float)v_at(row, i));
    }
    PTL_TRY(ptl_cl_write(device, memory, 0, &test, sizeof test));
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(device, NULL, &call));
    PTL_TRY(ptl_cl_end_call(&call, launch_test(&call, dtype, memory->handle)));
    PTL_TRY(ptl_cl_read(device, memory, 0, &test, sizeof test));
    return compare(dtype, &test);
}

portile_status ptl_cl_test_tile_layer(ptl_cl_device *device)
{
    ptl_memory memory = {0};
    portile_status status = ptl_cl_allocate(device, sizeof(ptl_cl_tile_test), &memory);
    for (portile_dtype dtype = PORTILE_F16; dtype <= PORTILE_BF16 && status == PORTILE_OK; dtype++)
        status = test_type(device, dtype, &memory);
    ptl_cl_release(&memory);
    return status;
}
