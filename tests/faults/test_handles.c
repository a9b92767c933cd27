/* Each request fails in turn while devices open, and while buffers and layouts are made and used.
 */
#include "cl/gemm/tuning/tuning.h"
#include "cl/runtime/device.h"
#include "mock.h"
#include "src/handles.h"
#include "trial.h"

#include <stdio.h>
#include <stdlib.h>

/* A reversed view goes through the work space. */
static void use_handles(portile_device *device)
{
    const float values[] = {1, 2, 3, 4};
    float read[4] = {0};
    portile_tensor tensor = {0};
    portile_tensor reversed;
    portile_layout *layout = NULL;
    STEP(portile_tensor_create(device, PORTILE_F32, 1, (int64_t[]){4}, values, &tensor));
    STEP(portile_tensor_slice(&tensor, 0, 3, 4, -1, &reversed));
    STEP(portile_tensor_read(&reversed, read, sizeof read));
    STEP(portile_tensor_write(&reversed, read, sizeof read));
    STEP(portile_buffer_read(tensor.buffer, 0, read, sizeof read));
    STEP(portile_layout_create(device, (uint8_t[]){1}, 1, 1, 1, 16, &layout));
    STEP(portile_device_wait(device));
    for (int i = 0; i < COUNT(values); i++)
        require(was_lost() || read[i] == values[i], "the values have changed");
    TEAR_DOWN((portile_layout_release(layout), portile_buffer_release(tensor.buffer)));
}

static void live_on_cpu(void)
{
    float memory[4];
    portile_device *device = NULL;
    portile_buffer *wrapped = NULL;
    STEP(portile_device_open("cpu", NULL, &device));
    STEP(portile_buffer_wrap(device, memory, sizeof memory, &wrapped));
    use_handles(device);
    TEAR_DOWN((portile_device_release(device), portile_buffer_release(wrapped)));
}

LOOP_TEST(each_request_of_a_handle_fails_on_cpu, HOST_FAULTS)
{
    ck_assert_int_ge(try_each_position("cpu", &faults[_i], live_on_cpu), 6);
}

static void live_on_own_queue(void)
{
    portile_device *device = NULL;
    STEP(portile_device_open(MOCK, &only_fma, &device));
    use_handles(device);
    TEAR_DOWN(portile_device_release(device));
}

static void live_on_callers_queue(void)
{
    cl_device_id id = mock_device();
    cl_context context = ptl_cl.CreateContext(NULL, 1, &id, NULL, NULL, NULL);
    cl_command_queue queue = ptl_cl.CreateCommandQueue(context, id, 0, NULL);
    cl_mem memory = ptl_cl.CreateBuffer(context, CL_MEM_READ_WRITE, 16, NULL, NULL);
    portile_device *device = NULL;
    portile_buffer *wrapped = NULL;
    STEP(portile_cl_wrap_queue(queue, &only_fma, &device));
    const ptl_cl_device *state = device ? device->state : NULL;
    require(!state || state->hardware.nvidia_capability == 90 || *warnings(),
            "the vendor's units went without a word");
    STEP(portile_cl_wrap_buffer(device, memory, &wrapped));
    use_handles(device);
    TEAR_DOWN((portile_device_release(device), portile_buffer_release(wrapped)));
    (void)ptl_cl.ReleaseMemObject(memory);
    (void)ptl_cl.ReleaseCommandQueue(queue);
    (void)ptl_cl.ReleaseContext(context);
}

LOOP_TEST(each_request_of_a_handle_fails_on_the_mock, ALL_FAULTS)
{
    install_mock();
    ck_assert_int_ge(try_each_position("its own queue", &faults[_i], live_on_own_queue), 1);
    ck_assert_int_ge(try_each_position("a wrapped queue", &faults[_i], live_on_callers_queue), 1);
}

static void open_with_self_tests(void)
{
    portile_device *device = NULL;
    STEP(portile_device_open(MOCK, NULL, &device));
    if (device && !*warnings())
        require(strcmp(info_of(device).units, MOCK_UNITS) == 0, "a unit went without a word");
    portile_tensor tensor = {0};
    STEP(portile_tensor_create(device, PORTILE_F32, 0, NULL, &(float){1}, &tensor));
    TEAR_DOWN((portile_device_release(device), portile_buffer_release(tensor.buffer)));
}

/* Each run multiplies, so only the faults that the library meets in different ways are tried. */
static const int distinct_faults[] = {0, 4, 5, 7, 9, 11};

LOOP_TEST(each_request_of_the_self_tests_fails, COUNT(distinct_faults))
{
    install_mock();
    const fault *kind = &faults[distinct_faults[_i]];
    ck_assert_int_ge(try_each_position("self-tests", kind, open_with_self_tests), 6);
}

static folder files;
static bool starts_warm;

static void open_with_files(void)
{
    const folder cache = make_folder();
    setenv("PORTILE_CACHE_DIR", cache.path, 1);
    portile_device *device = NULL;
    if (starts_warm) {
        SET_UP(portile_device_open(MOCK, &only_fma, &device));
        portile_device_release(device);
    }
    STEP(portile_device_open(MOCK, &only_fma, &device));
    const ptl_cl_device *state = device ? device->state : NULL;
    require(!state || state->tuning.count == 1 || *warnings(), "the tuning went without a word");
    STEP(portile_device_wait(device));
    TEAR_DOWN(portile_device_release(device));
    remove_folder(&cache);
}

static void write_tuning_file(void)
{
    portile_device *device = open_device_with(MOCK, only_fma);
    char line[PTL_CL_TUNING_LINE_SIZE];
    ptl_cl_write_device_line(device->state, line);
    portile_device_release(device);
    char text[2 * sizeof line];
    (void)snprintf(text, sizeof text,
                   "portile-tuning 1\n%s\nproduct op=matmul in=f32 out=f32 precision=default "
                   "a=row-major b=row-major align=4x4x4 beta=zero size=1x208x208x208 block=0 "
                   "stored=16 unit=fma tile=64x128x16 part=8x8 stages=2 resident=3 slices=2\nend\n",
                   line);
    write_in(&files, "tuning.txt", text);
    setenv("PORTILE_TUNING_FILE", path_in(&files, "tuning.txt"), 1);
}

LOOP_TEST(each_request_for_the_cache_and_the_tuning_fails, ALL_FAULTS)
{
    install_mock();
    files = make_folder();
    write_tuning_file();
    ck_assert_int_ge(try_each_position("a cold cache", &faults[_i], open_with_files), 1);
    starts_warm = true;
    ck_assert_int_ge(try_each_position("a warm cache", &faults[_i], open_with_files), 1);
    remove_folder(&files);
}
