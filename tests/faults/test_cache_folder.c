/* The kernel cache's folder in any state, on the mock, whose self-tests check each binary. */
#include "cl/runtime/cache.h"
#include "cl/runtime/cache_trim.h"
#include "mock.h"
#include "trial.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { PROGRAMS = 6, NOBODY = 65534, HOUR = 3600 };

/* The test's working directory, and unless it says otherwise, the cache. */
static folder scratch;
static int warning_count;

static void count_warning(void *user, portile_log_level level, const char *message)
{
    (void)user;
    warning_count += level == PORTILE_LOG_WARNING && strstr(message, "cache");
}

static void enter_scratch(void)
{
    scratch = make_folder();
    ck_assert_int_eq(chdir(scratch.path), 0);
    setenv("PORTILE_CACHE_DIR", ".", 1);
    portile_set_log(count_warning, NULL);
}

static void remove_scratch(void)
{
    remove_folder(&scratch);
}

FIXTURE(enter_scratch, remove_scratch)

static int compiles_in_one_use(void)
{
    static bool has_mock;
    if (!has_mock)
        install_mock();
    has_mock = true;
    mock.compiles = 0;
    portile_device *device = NULL;
    enter_library(false);
    const portile_status status = portile_device_open(MOCK, NULL, &device);
    leave_library();
    assert_ok(status);
    ck_assert_str_eq(info_of(device).units, MOCK_UNITS);
    portile_device_release(device);
    return mock.compiles;
}

static void assert_fills_and_serves(void)
{
    ck_assert_int_eq(compiles_in_one_use(), PROGRAMS);
    ck_assert_int_eq(compiles_in_one_use(), 0);
}

/* `visit` may be NULL. Returns the number of files in the working directory. */
static int for_each_file(void (*visit)(const char *name))
{
    struct dirent **names = NULL;
    const int count = scandir(".", &names, NULL, NULL);
    ck_assert_int_ge(count, 2);
    for (int i = 0; i < count; i++) {
        if (visit && names[i]->d_name[0] != '.')
            visit(names[i]->d_name);
        free(names[i]);
    }
    free((void *)names);
    return count - 2;
}

static bool exists(const char *name)
{
    struct stat status;
    return lstat(name, &status) == 0;
}

static mode_t permissions_of(const char *name)
{
    struct stat status;
    ck_assert_int_eq(stat(name, &status), 0);
    return status.st_mode & 0777;
}

static void assert_is_private(const char *name)
{
    ck_assert_uint_eq(permissions_of(name), 0600);
}

static void use_home(const char *path)
{
    unsetenv("PORTILE_CACHE_DIR");
    unsetenv("XDG_CACHE_HOME");
    setenv("HOME", path, 1);
}

TEST(the_cache_is_private_under_any_umask)
{
    umask(0);
    use_home(scratch.path);
    assert_fills_and_serves();
    ck_assert_uint_eq(permissions_of(".cache"), 0700);
    ck_assert_uint_eq(permissions_of(".cache/portile"), 0700);
    ck_assert_int_eq(chdir(".cache/portile"), 0);
    ck_assert_int_eq(for_each_file(assert_is_private), PROGRAMS);
}

TEST(a_missing_home_is_not_made)
{
    use_home("missing");
    ck_assert_int_eq(compiles_in_one_use(), PROGRAMS);
    unsetenv("HOME");
    ck_assert_int_eq(compiles_in_one_use(), PROGRAMS);
    ck_assert_int_eq(for_each_file(NULL), 0);
}

/* In a container, even root may have no other user. */
static bool can_give_away(void)
{
    FILE *file = tmpfile();
    const bool can = file && geteuid() == 0 && fchown(fileno(file), NOBODY, NOBODY) == 0;
    if (file)
        (void)fclose(file);
    return can;
}

static void use_read_only_folders(void)
{
    /* Permissions don't bind root. */
    if (geteuid() == 0)
        ck_assert(chown(".", NOBODY, NOBODY) == 0 && setuid(NOBODY) == 0);
    ck_assert_int_eq(mkdir("home", 0500), 0);
    use_home("home");
    ck_assert_int_eq(compiles_in_one_use(), PROGRAMS);
    ck_assert(!exists("home/.cache"));

    ck_assert_int_eq(chmod("home", 0700), 0);
    ck_assert_int_eq(compiles_in_one_use(), PROGRAMS);
    ck_assert_int_eq(chmod("home/.cache/portile", 0500), 0);
    ck_assert_int_eq(compiles_in_one_use(), 0);
    ck_assert_int_eq(chmod("home/.cache/portile", 0700), 0);
    ck_assert_int_eq(warning_count, 0);
}

/* It is left out if root has no other user to become. */
LOOP_TEST(a_read_only_home_is_only_read, geteuid() != 0 || can_give_away())
{
    assert_child_passes(start_child(use_read_only_folders));
}

LOOP_TEST(a_full_disk_leaves_nothing_behind, 2)
{
    free_disk_bytes = 100 * _i;
    ck_assert_int_eq(compiles_in_one_use(), PROGRAMS);
    ck_assert_int_eq(for_each_file(NULL), 0);
    free_disk_bytes = -1;
    assert_fills_and_serves();
}

static void store_anything(void)
{
    ptl_cl_cache_store(PTL_CL_CACHE_MAGIC, (const unsigned char *)"code", 4);
}

/* Check's assertions write to a file, so there are none under the limit. */
TEST(a_limit_on_file_sizes_does_not_kill)
{
    struct rlimit usual;
    ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &usual), 0);
    const int refused = setrlimit(RLIMIT_FSIZE, &(struct rlimit){10, usual.rlim_max});
    store_anything();
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &usual) | refused, 0);
    ck_assert_int_eq(for_each_file(NULL), 0);
}

static int starting_gate[2];

static void start_with_the_others(void)
{
    char byte = 0;
    (void)close(starting_gate[1]);
    ck_assert_int_eq(read(starting_gate[0], &byte, 1), 0);
    (void)compiles_in_one_use();
    ck_assert_int_eq(compiles_in_one_use(), 0);
}

TEST(eight_processes_start_at_once)
{
    setenv("PORTILE_CACHE_DIR", "not/yet", 1);
    ck_assert_int_eq(pipe(starting_gate), 0);
    pid_t children[8];
    for (int i = 0; i < COUNT(children); i++)
        children[i] = start_child(start_with_the_others);
    (void)close(starting_gate[1]);
    for (int i = 0; i < COUNT(children); i++)
        assert_child_passes(children[i]);
    ck_assert_int_eq(compiles_in_one_use(), 0);
    ck_assert_int_eq(chdir("not/yet"), 0);
    ck_assert_int_eq(for_each_file(assert_is_private), PROGRAMS);
}

static void open_to_group(const char *name)
{
    ck_assert_int_eq(chmod(name, permissions_of(name) | S_IWGRP), 0);
}

static void open_to_all(const char *name)
{
    ck_assert_int_eq(chmod(name, permissions_of(name) | S_IWOTH), 0);
}

static void give_away(const char *name)
{
    ck_assert_int_eq(chown(name, NOBODY, NOBODY), 0);
}

static void replace_with_link(const char *name)
{
    char hidden[64];
    (void)snprintf(hidden, sizeof hidden, ".%s", name);
    ck_assert(rename(name, hidden) == 0 && symlink(hidden, name) == 0);
}

static void replace_with_pipe(const char *name)
{
    ck_assert(unlink(name) == 0 && mkfifo(name, 0600) == 0);
}

/* Only root can give a file away, so that comes last. */
static void (*const file_changes[])(const char *) = {open_to_group, open_to_all, replace_with_link,
                                                     replace_with_pipe, give_away};
static void (*const folder_changes[])(const char *) = {open_to_group, open_to_all, give_away};

LOOP_TEST(a_file_that_is_not_the_users_alone_is_rebuilt, COUNT(file_changes) - !can_give_away())
{
    ck_assert_int_eq(compiles_in_one_use(), PROGRAMS);
    ck_assert_int_eq(for_each_file(file_changes[_i]), PROGRAMS);
    assert_fills_and_serves();
    (void)for_each_file(assert_is_private);
    ck_assert_int_eq(warning_count, 0);
}

static void remove_file(const char *name)
{
    ck_assert_int_eq(unlink(name), 0);
}

LOOP_TEST(a_folder_that_is_not_the_users_alone_is_not_used,
          COUNT(folder_changes) - !can_give_away())
{
    ck_assert_int_eq(compiles_in_one_use(), PROGRAMS);
    folder_changes[_i](".");
    ck_assert_int_eq(compiles_in_one_use(), PROGRAMS);
    ck_assert_int_gt(warning_count, 0);
    ck_assert_int_eq(for_each_file(remove_file), PROGRAMS);
    ck_assert_int_eq(compiles_in_one_use(), PROGRAMS);
    ck_assert_int_eq(for_each_file(NULL), 0);
}

static void set_age(const char *name, int hours)
{
    const struct timespec then = {.tv_sec = time(NULL) - (time_t)hours * HOUR};
    ck_assert_int_eq(utimensat(AT_FDCWD, name, (struct timespec[]){then, then}, 0), 0);
}

/* What follows `start` is a hole, which takes no room. */
static void plant(const char *name, const char *start, off_t bytes, int hours)
{
    const int file = open(name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    ck_assert_int_eq(write(file, start, strlen(start)), (ssize_t)strlen(start));
    ck_assert(ftruncate(file, bytes) == 0 && close(file) == 0);
    set_age(name, hours);
}

static void make_ancient(const char *name)
{
    set_age(name, 1000);
}

TEST(the_least_recently_used_files_go_first)
{
    enum { FILES = 20, FITTING = 15, KEPT = 13 };
    ck_assert_int_eq(compiles_in_one_use(), PROGRAMS);
    (void)for_each_file(make_ancient);
    ck_assert_int_eq(compiles_in_one_use(), 0);
    char names[FILES][PTL_CL_CACHE_NAME_SIZE];
    for (int i = 0; i < FILES; i++) {
        if (i == FITTING) {
            store_anything();
            ck_assert_int_eq(for_each_file(NULL), PROGRAMS + 1 + FITTING);
        }
        (void)snprintf(names[i], sizeof names[i], "%016x.bin", i * 7 % FILES);
        plant(names[i], PTL_CL_CACHE_MAGIC, PTL_CL_CACHE_BYTES / 16, 1 + i);
    }
    store_anything();
    for (int i = 0; i < FILES; i++)
        ck_assert_msg(exists(names[i]) == (i < KEPT), "the file of age %d", 1 + i);
    ck_assert_int_eq(compiles_in_one_use(), 0);
}

TEST(only_the_caches_own_files_are_removed)
{
    static const struct {
        const char *name, *start;
        int bytes, hours;
        bool stays;
    } files[] = {
        {"0123456789abcdef.bin", PTL_CL_CACHE_MAGIC, PTL_CL_CACHE_BYTES, 9, false},
        {"0123456789abcdef.bin.a1B2c3", PTL_CL_CACHE_MAGIC, 99, 2, false},
        {"0123456789abcdef.bin.000000", "port", 4, 2, false},
        {"0123456789abcdef.bin.111111", "", 0, 2, false},
        {"0123456789abcdef.bin.222222", PTL_CL_CACHE_MAGIC, 99, 0, true}, /* being written */
        {"0123456789abcdef.bin.backup", "notes", 99, 9, true},
        {"0123456789abcdef.bin.old", PTL_CL_CACHE_MAGIC, 99, 9, true},
        {"aaaaaaaaaaaaaaaa.bin", "weights", PTL_CL_CACHE_BYTES, 1, true},
        {"bbbbbbbbbbbbbbbb.bin", PTL_CL_CACHE_MAGIC, 99, 2, true},
        {"kernel.bin", PTL_CL_CACHE_MAGIC, PTL_CL_CACHE_BYTES, 99, true},
        {"tuning.txt", "portile-tuning 1\n", 99, 99, true},
    };
    for (int i = 0; i < COUNT(files); i++)
        plant(files[i].name, files[i].start, files[i].bytes, files[i].hours);
    ck_assert_int_eq(symlink("kernel.bin", "cccccccccccccccc.bin"), 0);
    ck_assert_int_eq(mkdir("dddddddddddddddd.bin", 0700), 0);
    store_anything();
    for (int i = 0; i < COUNT(files); i++)
        ck_assert_msg(exists(files[i].name) == files[i].stays, "%s", files[i].name);
    ck_assert(exists("cccccccccccccccc.bin") && exists("dddddddddddddddd.bin"));
}

/* Name and content are what release 0.1.0 writes on a little-endian machine. */
TEST(a_file_of_the_first_release_is_used)
{
    static const char key[] =
        "portile kernel\ndriver Some Runtime 3.1\ndevice Some GPU\noptions -w\nsource 0\n";
    char content[256];
    const int bytes =
        snprintf(content, sizeof content, "%scode\x14\x44\x4b\x19\x91\x17\xb5\x0b", key);
    plant("3420f91847e3dba8.bin", content, bytes, 99);
    size_t binary_bytes = 0;
    unsigned char *binary = ptl_cl_cache_load(key, &binary_bytes);
    ck_assert(binary && binary_bytes == 4 && memcmp(binary, "code", 4) == 0);
    free(binary);
    for (int cut = 0; cut < bytes; cut++)
        ck_assert(!ptl_cl_parse_cache_file((void *)content, (size_t)cut, key, &binary_bytes));
}

TEST(a_binary_that_the_driver_refuses_is_rebuilt)
{
    ck_assert_int_eq(compiles_in_one_use(), PROGRAMS);
    mock = (mock_state){.has = REJECTS_BINARIES};
    setenv("PORTILE_KERNELS", "mma", 1);
    scoped_device device = open_device(MOCK);
    ck_assert_str_eq(info_of(device).units, "fma mma");
    ck_assert_int_eq(mock.compiles, PROGRAMS - 2); /* all but those of Hopper's two units */
}
