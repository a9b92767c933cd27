/* A repeated call allocates and compiles nothing, and work space stays within its bound. */
#include "cl/runtime/loader.h"
#include "src/hooks.h"
#include "tests/support.h"
#include "tests/sweep/trial.h"

#include <stdatomic.h>
#include <stdlib.h>

static atomic_int host_allocations;

/* The linker sends the library's calls here (see meson.build), and leaves a driver's alone. */
#define COUNT_CALLS(type, name, parameters, arguments) \
    type __real_##name parameters;                     \
    type __wrap_##name parameters;                     \
    type __wrap_##name parameters                      \
    {                                                  \
        host_allocations++;                            \
        return __real_##name arguments;                \
    }

/* clang-format off */
COUNT_CALLS(void *, malloc, (size_t bytes), (bytes))
COUNT_CALLS(void *, calloc, (size_t count, size_t bytes), (count, bytes))
COUNT_CALLS(void *, realloc, (void *old, size_t bytes), (old, bytes))
COUNT_CALLS(void *, aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes))
COUNT_CALLS(int, posix_memalign, (void **made, size_t alignment, size_t bytes),
            (made, alignment, bytes))
/* clang-format on */

static ptl_cl_functions driver;
static int buffers_created, programs_built;
static int64_t live_bytes, peak_bytes;

static cl_mem CL_API_CALL create_buffer(cl_context context, cl_mem_flags flags, size_t bytes,
                                        void *data, cl_int *code)
{
    buffers_created++;
    live_bytes += (int64_t)bytes;
    peak_bytes = live_bytes > peak_bytes ? live_bytes : peak_bytes;
    return driver.CreateBuffer(context, flags, bytes, data, code);
}

static cl_int CL_API_CALL release_buffer(cl_mem buffer)
{
    size_t bytes = 0;
    driver.GetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    live_bytes -= (int64_t)bytes;
    return driver.ReleaseMemObject(buffer);
}

static cl_int CL_API_CALL build_program(cl_program program, cl_uint count,
                                        const cl_device_id *devices, const char *options,
                                        void(CL_CALLBACK *notify)(cl_program, void *), void *user)
{
    programs_built++;
    return driver.BuildProgram(program, count, devices, options, notify, user);
}

static void watch_driver(void)
{
    assert_ok(ptl_cl_load());
    driver = ptl_cl;
    ptl_cl.CreateBuffer = create_buffer;
    ptl_cl.ReleaseMemObject = release_buffer;
    ptl_cl.BuildProgram = build_program;
}

static void assert_repeat_is_free(const sweep_call *call)
{
    assert_ok(sweep_call_make(call));
    ck_assert_int_gt(host_allocations, 0);
    const int before[] = {host_allocations, buffers_created, programs_built};
    const portile_status status = sweep_call_make(call);
    const int after[] = {host_allocations, buffers_created, programs_built};
    assert_ok(status);
    ck_assert_msg(memcmp(before, after, sizeof before) == 0,
                  "%s again (%s) made %d host allocations, %d buffers and %d programs",
                  sweep_function_name(call->function), portile_last_kernel(), after[0] - before[0],
                  after[1] - before[1], after[2] - before[2]);
    assert_ok(portile_device_wait(call->device));
}

static portile_tensor make_ones(portile_device *device, int64_t rows, int64_t cols)
{
    float *ones = malloc((size_t)(rows * cols) * sizeof *ones);
    ck_assert_ptr_nonnull(ones);
    for (int64_t i = 0; i < rows * cols; i++)
        ones[i] = 1;
    portile_tensor tensor;
    assert_ok(
        portile_tensor_create(device, PORTILE_F32, 2, (int64_t[]){rows, cols}, ones, &tensor));
    free(ones);
    return tensor;
}

static sweep_call owning(sweep_call call)
{
    call.owned[0] = call.a.buffer;
    call.owned[1] = call.b.buffer;
    call.owned[2] = call.c.buffer;
    call.owned[3] = call.d.buffer;
    return call;
}

/* Large enough to need packing, threads and work space, which the sweep's small calls may not. */
static sweep_call make_large_call(portile_device *device, sweep_function function, int64_t m,
                                  int64_t n, int64_t k)
{
    const bool crosses = function == CALL_K_CROSS_MM;
    sweep_call call = {.function = function,
                       .device = device,
                       .a = crosses ? make_ones(device, k, m) : make_ones(device, m, k),
                       .b = make_ones(device, k, n),
                       .c = make_ones(device, crosses ? m * (m - 1) / 2 : m, n)};
    if (crosses)
        call.options.k_cross_mm = (portile_k_cross_mm_options)PORTILE_K_CROSS_MM_OPTIONS_INIT;
    else
        call.options.matmul = (portile_matmul_options)PORTILE_MATMUL_OPTIONS_INIT;
    return owning(call);
}

static sweep_call make_large_softmax(portile_device *device, int64_t m, int64_t n)
{
    sweep_call call = {.function = CALL_SOFTMAX,
                       .device = device,
                       .a = make_ones(device, m, n),
                       .b = make_ones(device, m, 5),
                       .c = make_ones(device, m, n),
                       .options.softmax = PORTILE_SOFTMAX_OPTIONS_INIT};
    return owning(call);
}

static sweep_call make_large_taylor(portile_device *device, int64_t tokens, bool is_causal)
{
    sweep_call call = {.function = CALL_TAYLOR,
                       .device = device,
                       .a = make_ones(device, tokens, 16),
                       .b = make_ones(device, tokens, 16),
                       .c = make_ones(device, tokens, 64),
                       .d = make_ones(device, tokens, 64),
                       .options.taylor = PORTILE_TAYLOR_ATTENTION_OPTIONS_INIT};
    call.options.taylor.is_causal = is_causal;
    return owning(call);
}

/* The gradients of a dds whose two heads share `a`, under a layout that differs between them. */
static sweep_call make_grouped_gradients(portile_device *device)
{
    static const uint8_t mask[] = {1, 0, 0, 1, 1, 0, 0, 1, 0, 1, 1, 0, 0, 1, 1, 0};
    sweep_call call;
    assert_ok(sweep_call_prepare(device, CALL_BLOCKSPARSE_BACKWARD, &call));
    portile_layout_release(call.layout);
    assert_ok(portile_layout_create(device, mask, 2, 4, 2, 32, &call.layout));
    call.d.shape[1] = 2;
    return call;
}

static void assert_repeats_are_free(const char *name)
{
    portile_device *device = open_device(name);
    for (sweep_function function = 0; function < CALL_COUNT; function++) {
        sweep_call call;
        assert_ok(sweep_call_prepare(device, function, &call));
        assert_repeat_is_free(&call);
        ck_assert(sweep_call_has_result(&call));
        sweep_call_free(&call);
    }
    sweep_call large[] = {make_large_call(device, CALL_MATMUL, 400, 500, 600),
                          make_large_call(device, CALL_MATMUL, 16, 16, 40000),
                          make_large_call(device, CALL_K_CROSS_MM, 16, 32, 5000),
                          make_large_softmax(device, 2, 300000),
                          make_large_taylor(device, 5000, false),
                          make_large_taylor(device, 5000, true),
                          make_grouped_gradients(device)};
    for (int i = 0; i < COUNT(large); i++) {
        assert_repeat_is_free(&large[i]);
        sweep_call_free(&large[i]);
    }
    portile_device_release(device);
}

START_TEST(repeat_allocates_nothing_on_cpu)
{
    assert_repeats_are_free("cpu");
}
END_TEST

START_TEST(repeat_allocates_and_builds_nothing_on_pocl)
{
    watch_driver();
    assert_repeats_are_free(POCL);
    ck_assert_int_gt(buffers_created, 0);
    ck_assert_int_gt(programs_built, 0);
}
END_TEST

static portile_device *open_watched_with_least_work_space(void)
{
    watch_driver();
    portile_device_options options = PORTILE_DEVICE_OPTIONS_INIT;
    options.workspace_bytes = LEAST_WORKSPACE;
    portile_device *device = NULL;
    assert_ok(portile_device_open(POCL, &options, &device));
    return device;
}

START_TEST(work_space_stays_within_its_bound_on_pocl)
{
    enum { SIDE = 256, DEPTH = 8192 };
    portile_device *device = open_watched_with_least_work_space();
    sweep_call call = make_large_call(device, CALL_MATMUL, SIDE, SIDE, DEPTH);
    const int64_t operand_bytes = peak_bytes = live_bytes;

    /* The bound holds 16 slices. Doubling from 11 would pass it, and so would granting 64. */
    static const int splits[] = {11, 13, 64};
    for (int i = 0; i < COUNT(splits); i++) {
        ptl_force(device, &(ptl_forced){.splits = splits[i]});
        assert_repeat_is_free(&call);
        float last = 0;
        assert_ok(portile_buffer_read(call.c.buffer, (SIDE * SIDE - 1) * 4, &last, 4));
        ck_assert_float_eq(last, DEPTH);
    }
    ck_assert_int_gt(peak_bytes - operand_bytes, LEAST_WORKSPACE / 2);
    ck_assert_int_le(peak_bytes - operand_bytes, LEAST_WORKSPACE);
    sweep_call_free(&call);
    portile_device_release(device);
}
END_TEST

/* A state for each chunk of so many tokens would take three times the bound. */
START_TEST(causal_taylor_attention_stays_within_the_bound_on_pocl)
{
    portile_device *device = open_watched_with_least_work_space();
    sweep_call call = make_large_taylor(device, 40000, true);
    const int64_t operand_bytes = peak_bytes = live_bytes;
    assert_repeat_is_free(&call);
    ck_assert_int_gt(peak_bytes, operand_bytes);
    ck_assert_int_le(peak_bytes - operand_bytes, LEAST_WORKSPACE);
    sweep_call_free(&call);
    portile_device_release(device);
}
END_TEST

Suite *make_suite(void)
{
    Suite *suite = suite_create("allocations");
    TCase *tests = add_case(suite, "allocations");
    tcase_add_test(tests, repeat_allocates_nothing_on_cpu);
    tcase_add_test(tests, repeat_allocates_and_builds_nothing_on_pocl);
    tcase_add_test(tests, work_space_stays_within_its_bound_on_pocl);
    tcase_add_test(tests, causal_taylor_attention_stays_within_the_bound_on_pocl);
    return suite;
}
