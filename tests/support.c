#include "support.h"

#include "cl/runtime/loader.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

int main(void)
{
    setenv("PORTILE_TUNING_FILE", "", 1); /* the user's own must not change what is tested */
    SRunner *runner = srunner_create(make_suite());
    srunner_run_all(runner, CK_ENV);
    const bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

TCase *add_case(Suite *suite, const char *name)
{
    TCase *tests = tcase_create(name);
    tcase_set_timeout(tests, 240);
    suite_add_tcase(suite, tests);
    return tests;
}

portile_device *open_device(const char *name)
{
    portile_device *device = NULL;
    assert_ok(portile_device_open(name, NULL, &device));
    return device;
}

portile_device *open_device_with(const char *name, portile_device_options options)
{
    options.size = sizeof options;
    portile_device *device = NULL;
    assert_ok(portile_device_open(name, &options, &device));
    return device;
}

void release_device(portile_device **device)
{
    portile_device_release(*device);
}

portile_device *cpu_device;

void open_cpu(void)
{
    cpu_device = open_device("cpu");
}

void close_cpu(void)
{
    portile_device_release(cpu_device);
}

portile_device_info info_of(const portile_device *device)
{
    portile_device_info info = PORTILE_DEVICE_INFO_INIT;
    assert_ok(portile_device_get_info(device, &info));
    return info;
}

portile_tensor make_floats(portile_device *device, int64_t count, const float *values)
{
    portile_tensor tensor;
    assert_ok(portile_tensor_create(device, PORTILE_F32, 1, &count, values, &tensor));
    return tensor;
}

portile_tensor make_matrix(portile_device *device, portile_dtype dtype, int64_t rows, int64_t cols,
                           const void *data)
{
    portile_tensor tensor;
    assert_ok(portile_tensor_create(device, dtype, 2, (int64_t[]){rows, cols}, data, &tensor));
    return tensor;
}

op_call make_sample(portile_device *device, const op_record *op)
{
    op_call call;
    assert_ok(sweep_call_prepare(device, op, &call));
    return call;
}

void assert_floats(const portile_tensor *tensor, int64_t count, const float *expected)
{
    float actual[64];
    ck_assert_int_le(count, COUNT(actual));
    assert_ok(portile_tensor_read(tensor, actual, count * 4));
    for (int i = 0; i < count; i++)
        ck_assert_msg(actual[i] == expected[i], "element %d is %g, not %g", i, actual[i],
                      expected[i]);
}

void assert_sample_works(portile_device *device, const op_record *op)
{
    ck_assert_msg(sweep_sample_works(device, op), "%s is wrong on %s. The last error is: %s",
                  op->name, info_of(device).name, portile_last_error());
}

void for_each_opencl_device(void (*test)(const char *name))
{
    int count = 0;
    assert_ok(portile_device_count(&count));
    for (int index = 1; index < count; index++) {
        portile_device_info info = PORTILE_DEVICE_INFO_INIT;
        assert_ok(portile_device_describe(index, &info));
        test(info.name);
    }
    ck_assert_msg(count > 1, "there is no OpenCL device. Install PoCL (pocl-opencl-icd), and set "
                             "POCL_CACHE_DIR if the home folder can't be written");
}

void for_each_device(void (*test)(const char *name))
{
    test("cpu");
    for_each_opencl_device(test);
}

int64_t mapped_bytes(void)
{
    char pages[32] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    ck_assert(file && fgets(pages, sizeof pages, file) && fclose(file) == 0);
    return strtoll(pages, NULL, 10) * sysconf(_SC_PAGESIZE);
}

static void limit_memory(rlim_t most)
{
    struct rlimit limit;
    ck_assert_int_eq(getrlimit(RLIMIT_AS, &limit), 0);
    limit.rlim_cur = most < limit.rlim_max ? most : limit.rlim_max;
    ck_assert_int_eq(setrlimit(RLIMIT_AS, &limit), 0);
}

void cap_memory(int64_t more)
{
    limit_memory((rlim_t)(mapped_bytes() + more));
}

void lift_memory_cap(void)
{
    limit_memory(RLIM_INFINITY);
}

struct buffer_counts driver_buffers;
static ptl_cl_functions uncounted;

static cl_mem CL_API_CALL create_buffer(cl_context context, cl_mem_flags flags, size_t bytes,
                                        void *data, cl_int *code)
{
    cl_mem made = uncounted.CreateBuffer(context, flags, bytes, data, code);
    driver_buffers.created += made != NULL;
    driver_buffers.held_bytes += made ? (int64_t)bytes : 0;
    if (driver_buffers.held_bytes > driver_buffers.peak_bytes)
        driver_buffers.peak_bytes = driver_buffers.held_bytes;
    return made;
}

static cl_int CL_API_CALL release_buffer(cl_mem buffer)
{
    size_t bytes = 0;
    ck_assert_int_eq(uncounted.GetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof bytes, &bytes, NULL),
                     CL_SUCCESS);
    driver_buffers.held_bytes -= (int64_t)bytes;
    return uncounted.ReleaseMemObject(buffer);
}

void count_buffers(void)
{
    driver_buffers = (struct buffer_counts){0};
    uncounted = ptl_cl;
    ptl_cl.CreateBuffer = create_buffer;
    ptl_cl.ReleaseMemObject = release_buffer;
}

folder make_folder(void)
{
    folder made;
    char here[400];
    ck_assert_ptr_nonnull(getcwd(here, sizeof here));
    snprintf(made.path, sizeof made.path, "%s/scratch-XXXXXX", here);
    ck_assert_ptr_nonnull(mkdtemp(made.path));
    return made;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

void remove_folder(const folder *made)
{
    ck_assert_int_eq(nftw(made->path, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

const char *path_in(const folder *root, const char *name)
{
    static char path[1024];
    snprintf(path, sizeof path, "%s/%s", root->path, name);
    return path;
}

void write_in(const folder *root, const char *name, const char *text)
{
    char path[1024];
    snprintf(path, sizeof path, "%s/%s", root->path, name);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

int count_entries(const char *path)
{
    DIR *listing = opendir(path);
    ck_assert_ptr_nonnull(listing);
    int count = 0;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        count += entry->d_name[0] != '.';
    closedir(listing);
    return count;
}
