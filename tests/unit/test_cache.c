/* The kernel cache on disk: it saves compiling, and no state of it spoils a result. */
#include "tests/support.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* The state of one forked test. */
static folder cache;
static int compiles, warnings;

static void count_notice(void *user, portile_log_level level, const char *message)
{
    *(int *)user += level == PORTILE_LOG_INFO && strstr(message, "compiling");
    warnings += level == PORTILE_LOG_WARNING;
}

static void start_with_an_empty_cache(void)
{
    cache = make_folder();
    setenv("PORTILE_CACHE_DIR", cache.path, 1);
    portile_set_log(count_notice, &compiles);
}

static void remove_cache(void)
{
    remove_folder(&cache);
}

FIXTURE(start_with_an_empty_cache, remove_cache)

/* Opens PoCL, checks a product and closes it. */
static int compiles_in_one_use(void)
{
    compiles = 0;
    scoped_device device = open_device(POCL);
    assert_sample_works(device, &op_matmul);
    return compiles;
}

static int for_each_file(void (*visit)(const char *path))
{
    glob_t found;
    ck_assert_int_eq(glob(path_in(&cache, "*"), 0, NULL, &found), 0);
    const int count = (int)found.gl_pathc;
    for (int i = 0; i < count; i++)
        visit(found.gl_pathv[i]);
    globfree(&found);
    return count;
}

static void assert_is_finished(const char *path)
{
    ck_assert_str_eq(path + strlen(path) - 4, ".bin");
}

TEST(a_program_is_compiled_once)
{
    portile_device *device = open_device(POCL);
    ck_assert_int_ge(compiles, 1);
    assert_sample_works(device, &op_matmul);
    const int first_compiles = compiles;
    assert_sample_works(device, &op_matmul);
    ck_assert_int_eq(compiles, first_compiles);
    portile_device_release(device);
    ck_assert_int_eq(for_each_file(assert_is_finished), first_compiles);
    ck_assert_int_eq(compiles_in_one_use(), 0);
}

static off_t size_of(const char *path)
{
    struct stat status;
    ck_assert_int_eq(stat(path, &status), 0);
    return status.st_size;
}

static void flip_bit(const char *path, off_t position)
{
    FILE *file = fopen(path, "r+b");
    ck_assert(file);
    unsigned char byte = 0;
    ck_assert_int_eq(pread(fileno(file), &byte, 1, position), 1);
    byte ^= 1;
    ck_assert_int_eq(pwrite(fileno(file), &byte, 1, position), 1);
    fclose(file);
}

static void cut_in_half(const char *path)
{
    ck_assert_int_eq(truncate(path, size_of(path) / 2), 0);
}

static void make_empty(const char *path)
{
    ck_assert_int_eq(truncate(path, 0), 0);
}

static void corrupt_the_middle(const char *path)
{
    flip_bit(path, size_of(path) / 2);
}

static void credit_to_another_driver(const char *path)
{
    char start[2048];
    FILE *file = fopen(path, "rb");
    ck_assert(file);
    const size_t length = fread(start, 1, sizeof start, file);
    fclose(file);
    const char *driver = memmem(start, length, POCL, strlen(POCL));
    ck_assert_msg(driver, "%s doesn't name its driver", path);
    flip_bit(path, driver - start);
}

static void (*const damages[])(const char *path) = {cut_in_half, make_empty, corrupt_the_middle,
                                                    credit_to_another_driver};

TEST(a_damaged_file_is_rebuilt_silently)
{
    const int programs = compiles_in_one_use();
    warnings = 0; /* of other drivers, as the devices were listed */
    for (int i = 0; i < COUNT(damages); i++) {
        ck_assert_int_eq(for_each_file(damages[i]), programs);
        ck_assert_int_eq(compiles_in_one_use(), programs);
        ck_assert_int_eq(compiles_in_one_use(), 0);
    }
    ck_assert_int_eq(warnings, 0);
}

TEST(an_unwritable_cache_is_done_without)
{
    /* Not even root can make a folder inside a file. */
    write_in(&cache, "file", "");
    setenv("PORTILE_CACHE_DIR", path_in(&cache, "file/cache"), 1);
    ck_assert_int_ge(compiles_in_one_use(), 1);

    /* It compiles again, but nobody listens. */
    portile_set_log(NULL, NULL);
    ck_assert_int_eq(compiles_in_one_use(), 0);
}

TEST(a_missing_folder_is_made)
{
    setenv("PORTILE_CACHE_DIR", path_in(&cache, "not/yet"), 1);
    ck_assert_int_ge(compiles_in_one_use(), 1);
    ck_assert_int_eq(compiles_in_one_use(), 0);
}

TEST(pocl_is_left_to_its_own_cache)
{
    unsetenv("PORTILE_CACHE_DIR");
    setenv("XDG_CACHE_HOME", cache.path, 1);
    ck_assert_int_ge(compiles_in_one_use(), 1);
    ck_assert_int_ne(access(path_in(&cache, "portile"), F_OK), 0);
}
