/* What the library does with a tuning file. */
#include "cl/gemm/tuning/file.h"
#include "cl/gemm/tuning/tuning.h"
#include "files.h"
#include "src/handles.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SAMPLE_TILE "unit=fma tile=96x128x64 part=6x16 stages=1 resident=1"

enum { TUNED_SIZE = 200 };

/* The state of one forked test. */
static char notice[2048];
static portile_log_level notice_level;

static void keep_notice(void *user, portile_log_level level, const char *message)
{
    (void)user;
    if (strstr(message, tuning_path) && !*notice) {
        snprintf(notice, sizeof notice, "%s", message);
        notice_level = level;
    }
}

/* The sample, with PoCL in place of its first device. */
static file_text own_sample(void)
{
    portile_device *device = open_device(POCL);
    char line[PTL_CL_TUNING_LINE_SIZE];
    ptl_cl_write_device_line(device->state, line);
    portile_device_release(device);
    return edited(edited(read_sample(), "device Some CPU", "DEVICE\n#"), "DEVICE", line);
}

static portile_device *open_with_log(void)
{
    *notice = '\0';
    portile_set_log(keep_notice, NULL);
    return open_device(POCL);
}

/* Squares a matrix of small integers and checks every element. True if a tuned kernel ran. */
static bool runs_tuned(portile_device *device, int64_t size)
{
    float *values = calloc((size_t)(2 * size * size), sizeof *values);
    ck_assert_ptr_nonnull(values);
    float *result = values + size * size;
    for (int64_t i = 0; i < size * size; i++)
        values[i] = (float)(i * i % 7 - 2);
    scoped_tensor a = make_matrix(device, PORTILE_F32, size, size, values);
    scoped_tensor c = make_matrix(device, PORTILE_F32, size, size, NULL);
    assert_ok(portile_matmul(device, &a, &a, &c, NULL));
    const bool is_tuned = strstr(portile_last_kernel(), " tuned");
    assert_ok(portile_tensor_read(&c, result, size * size * 4));
    int wrong = 0;
    for (int64_t i = 0; i < size * size; i++) {
        for (int64_t k = 0; k < size; k++)
            result[i] -= values[i / size * size + k] * values[k * size + i % size];
        wrong += result[i] != 0;
    }
    ck_assert_int_eq(wrong, 0);
    free(values);
    return is_tuned;
}

static void assert_ignored(portile_log_level level, const char *reason)
{
    scoped_device device = open_with_log();
    ck_assert_msg(strstr(notice, reason), "\"%s\" doesn't say \"%s\"", notice, reason);
    ck_assert_int_eq(notice_level, level);
    ck_assert(!runs_tuned(device, TUNED_SIZE));
}

FIXTURE(make_tuning_folder, remove_tuning_folder)

TEST(an_entry_serves_its_class_and_no_other)
{
    write_tuning_file(own_sample());
    scoped_device device = open_with_log();
    ck_assert(runs_tuned(device, TUNED_SIZE));
    ck_assert_msg(strstr(portile_last_kernel(), "96x128x64") &&
                      strstr(portile_last_kernel(), "split-k 2"),
                  "%s", portile_last_kernel());
    ck_assert(runs_tuned(device, 196));
    ck_assert(runs_tuned(device, 208));
    ck_assert(!runs_tuned(device, 192));
    ck_assert(!runs_tuned(device, 212));
    ck_assert(!runs_tuned(device, 201)); /* its rows aren't aligned */
}

TEST(more_slices_than_steps_give_the_right_result)
{
    write_tuning_file(edited(own_sample(), "slices=2", "slices=256"));
    scoped_device device = open_with_log();
    ck_assert(runs_tuned(device, TUNED_SIZE));
}

TEST(a_tile_is_only_as_resident_as_the_device_allows)
{
    write_tuning_file(
        edited(own_sample(), SAMPLE_TILE, "unit=fma tile=96x128x64 part=6x16 stages=1 resident=3"));
    scoped_device device = open_with_log();
    ck_assert(runs_tuned(device, TUNED_SIZE));
    const ptl_cl_tuning *tuning = &((const ptl_cl_device *)device->state)->tuning;
    for (size_t i = 0; i < tuning->count; i++)
        ck_assert_int_eq(tuning->entries[i].choice.tile.occupancy, 1);
}

TEST(a_tile_that_the_library_does_not_list_never_runs)
{
    static const char *const tiles[] = {
        "unit=fma tile=0x0x0 part=0x0 stages=0 resident=0",
        "unit=fma tile=96x72x64 part=6x16 stages=1 resident=1",
        "unit=fma tile=65536x65536x65536 part=6x16 stages=1 resident=1",
        "unit=fma tile=64x128x16 part=8x8 stages=2 resident=3",
        "unit=wgmma tile=128x256x64 part=64x256 stages=4 resident=1"};
    const file_text sample = own_sample();
    for (int i = 0; i < COUNT(tiles); i++) {
        write_tuning_file(edited(sample, SAMPLE_TILE, tiles[i]));
        assert_ignored(PORTILE_LOG_WARNING, "has no such tile");
    }
}

TEST(a_damaged_or_foreign_file_is_logged_and_ignored)
{
    const file_text sample = own_sample();
    write_tuning_file(edited(sample, "end\n", ""));
    assert_ignored(PORTILE_LOG_WARNING, "is damaged");
    write_tuning_file(edited(sample, "| driver ", "| driver older "));
    assert_ignored(PORTILE_LOG_WARNING, "another driver");
    write_tuning_file(read_sample());
    assert_ignored(PORTILE_LOG_INFO, "for other devices");
    ck_assert_int_eq(truncate(tuning_path, PTL_CL_TUNING_MAX_BYTES + 1), 0);
    assert_ignored(PORTILE_LOG_WARNING, "is larger than");
    ck_assert_int_eq(remove(tuning_path) | mkfifo(tuning_path, 0600), 0);
    assert_ignored(PORTILE_LOG_WARNING, "is not a regular file");
}

TEST(the_environment_chooses_the_file)
{
    char path[PTL_CL_TUNING_PATH_SIZE];
    setenv("HOME", "/home", 1);
    setenv("XDG_DATA_HOME", "/data", 1);
    ck_assert(ptl_cl_find_tuning_file(path));
    ck_assert_str_eq(path, tuning_path);
    setenv("PORTILE_TUNING_FILE", "", 1);
    ck_assert(!ptl_cl_find_tuning_file(path));
    unsetenv("PORTILE_TUNING_FILE");
    ck_assert(ptl_cl_find_tuning_file(path));
    ck_assert_str_eq(path, "/data/portile/tuning.txt");
    unsetenv("XDG_DATA_HOME");
    ck_assert(ptl_cl_find_tuning_file(path));
    ck_assert_str_eq(path, "/home/.local/share/portile/tuning.txt");
    unsetenv("HOME");
    ck_assert(!ptl_cl_find_tuning_file(path));
}
