/* A repeated call allocates and compiles nothing, and work space stays within its bound. */
#include "cl/runtime/loader.h"
#include "src/hooks.h"
#include "tests/ops/taylor.h"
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
static int programs_built;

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
    count_buffers();
    ptl_cl.BuildProgram = build_program;
}

static void assert_repeat_is_free(const op_call *call)
{
    assert_ok(op_run(call));
    ck_assert_int_gt(host_allocations, 0);
    const int before[] = {host_allocations, driver_buffers.created, programs_built};
    const portile_status status = op_run(call);
    const int after[] = {host_allocations, driver_buffers.created, programs_built};
    assert_ok(status);
    ck_assert_msg(memcmp(before, after, sizeof before) == 0,
                  "%s again (%s) made %d host allocations, %d buffers and %d programs",
                  call->op->name, portile_last_kernel(), after[0] - before[0], after[1] - before[1],
                  after[2] - before[2]);
    assert_ok(portile_device_wait(call->device));
}

static op_call call_on_ones(portile_device *device, const op_record *op, const op_example *example)
{
    op_call call;
    assert_ok(sweep_call_create(device, op, example, &call));
    for (int tensor = 0; tensor < OP_MAX_TENSORS; tensor++) {
        const portile_tensor *view = op_tensor(&call, tensor);
        if (!view)
            continue;
        void *ones = malloc((size_t)portile_buffer_size(view->buffer));
        ck_assert_ptr_nonnull(ones);
        for (int64_t i = op_elements(view) - 1; i >= 0; i--)
            sweep_store(view->dtype, ones, i, 1);
        assert_ok(portile_tensor_write(view, ones, portile_buffer_size(view->buffer)));
        free(ones);
    }
    return call;
}

static void assert_repeats_are_free(const char *name)
{
    scoped_device device = open_device(name);
    for (int op = 0; op < op_count; op++) {
        scoped_call call = make_sample(device, op_list[op]);
        assert_repeat_is_free(&call);
        ck_assert(sweep_call_has_result(&call));
    }
    for (op_cursor at = {0}; op_next_example(&at, FOR_ALLOCATIONS);) {
        scoped_call call = call_on_ones(device, at.op, at.example);
        assert_repeat_is_free(&call);
    }
}

TEST(repeat_allocates_nothing_on_cpu)
{
    assert_repeats_are_free("cpu");
}

TEST(repeat_allocates_and_builds_nothing_on_pocl)
{
    watch_driver();
    assert_repeats_are_free(POCL);
    ck_assert_int_gt(driver_buffers.created, 0);
    ck_assert_int_gt(programs_built, 0);
}

static portile_device *open_watched_with_least_work_space(void)
{
    watch_driver();
    return open_device_with(POCL, (portile_device_options){.workspace_bytes = LEAST_WORKSPACE});
}

TEST(work_space_stays_within_its_bound_on_pocl)
{
    enum { SIDE = 256, DEPTH = 8192 };
    scoped_device device = open_watched_with_least_work_space();
    const op_example deep = {.shapes = {{SIDE, DEPTH}, {DEPTH, SIDE}, {SIDE, SIDE}}};
    scoped_call call = call_on_ones(device, &op_matmul, &deep);
    const int64_t operand_bytes = driver_buffers.peak_bytes = driver_buffers.held_bytes;

    /* The bound holds 16 slices. Doubling from 11 would pass it, and so would granting 64. */
    static const int splits[] = {11, 13, 64};
    for (int i = 0; i < COUNT(splits); i++) {
        ptl_force(device, &(ptl_forced){.splits = splits[i]});
        assert_repeat_is_free(&call);
        float last = 0;
        assert_ok(portile_buffer_read(call.owned[2], (SIDE * SIDE - 1) * 4, &last, 4));
        ck_assert_float_eq(last, DEPTH);
    }
    ck_assert_int_gt(driver_buffers.peak_bytes - operand_bytes, LEAST_WORKSPACE / 2);
    ck_assert_int_le(driver_buffers.peak_bytes - operand_bytes, LEAST_WORKSPACE);
}

/* A state for each chunk of so many tokens would take more than the bound. */
LOOP_TEST(causal_taylor_attention_stays_within_the_bound_on_pocl, 2)
{
    scoped_device device = open_watched_with_least_work_space();
    enum { TOKENS = 40000 };
    const op_example many = {.shapes = {{TOKENS, 16},
                                        {TOKENS, 16},
                                        {TOKENS, 64},
                                        {TOKENS, 64},
                                        [TAYLOR_D_Q] = {TOKENS, 16},
                                        {TOKENS, 16},
                                        {TOKENS, 64}},
                             .adjust = taylor_make_causal};
    scoped_call call =
        call_on_ones(device, _i ? &op_taylor_attention_backward : &op_taylor_attention, &many);
    const int64_t operand_bytes = driver_buffers.peak_bytes = driver_buffers.held_bytes;
    assert_repeat_is_free(&call);
    ck_assert_int_gt(driver_buffers.peak_bytes, operand_bytes);
    ck_assert_int_le(driver_buffers.peak_bytes - operand_bytes, LEAST_WORKSPACE);
}
