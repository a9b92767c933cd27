/* What Linux and macOS do alike. */
#include "src/core/system.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Opening a pipe would otherwise wait for its writer. */
#define TO_READ (O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
#define TO_CREATE (O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC)

/* ---- The process ---- */

/* NOLINTNEXTLINE(readability-non-const-parameter): Windows writes there */
const char *ptl_get_variable(const char *name, char room[PTL_PATH_SIZE])
{
    (void)room;
    return getenv(name);
}

bool ptl_is_privileged(void)
{
    return getuid() != geteuid();
}

bool ptl_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    return pthread_atfork(before, in_parent, in_child) == 0;
}

void *ptl_open_library(const char *name)
{
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

void ptl_library_error(char *text, size_t size)
{
    (void)snprintf(text, size, "%s", dlerror());
}

bool ptl_bind_symbol(void *library, const char *symbol, void *function)
{
    void *address = library ? dlsym(library, symbol) : NULL;
    memcpy(function, (const void *)&address, sizeof address);
    return address != NULL;
}

void ptl_free_aligned(void *memory)
{
    free(memory);
}

/* ---- Threads and time ---- */

bool ptl_thread_start(ptl_thread *thread, int number, void *(*run)(void *), void *argument)
{
    (void)number;
    /* Threads inherit the mask, which keeps the program's signal handlers off ours. */
    sigset_t all;
    sigset_t saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    const bool has_started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return has_started;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): as above */
void ptl_thread_join(ptl_thread *thread)
{
    pthread_join(*thread, NULL);
}

void ptl_thread_yield(void)
{
    sched_yield();
}

int64_t ptl_nanoseconds(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t ptl_memory_bytes(void)
{
    const int64_t pages = sysconf(_SC_PHYS_PAGES);
    return pages > 0 ? pages * sysconf(_SC_PAGESIZE) : PTRDIFF_MAX;
}

/* ---- Files ---- */

static bool find_folder(const char *variable, const char *in_home, bool must_exist, char *path)
{
    const char *root = getenv(variable);
    const char *below = "";
    if (!root || *root != '/') {
        root = getenv("HOME");
        below = in_home;
        if (root && must_exist && access(root, F_OK) != 0)
            return false;
    }
    return root && *root &&
           snprintf(path, PTL_PATH_SIZE, "%s%s/portile", root, below) < PTL_PATH_SIZE;
}

/* A service's home may be missing on purpose. */
bool ptl_find_cache_folder(char path[PTL_PATH_SIZE])
{
    return find_folder("XDG_CACHE_HOME", "/.cache", true, path);
}

bool ptl_find_data_folder(char path[PTL_PATH_SIZE])
{
    return find_folder("XDG_DATA_HOME", "/.local/share", false, path);
}

void ptl_make_folders_of(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

bool ptl_can_write(const char *path)
{
    return access(path, W_OK) == 0;
}

uint64_t ptl_file_size_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

int ptl_open_folder(const char *path)
{
    return open(path, TO_READ | O_DIRECTORY);
}

int ptl_open_file(const char *path)
{
    return open(path, TO_READ);
}

int ptl_create_file(const char *path)
{
    return open(path, TO_CREATE, 0666);
}

static bool convert_status(const struct stat *found, ptl_file_status *status)
{
    const bool is_own = found->st_uid == geteuid();
    *status = (ptl_file_status){.bytes = found->st_size,
                                .modified = found->st_mtime,
                                .is_regular = S_ISREG(found->st_mode),
                                .is_own = is_own,
                                .is_private = is_own && !(found->st_mode & (S_IWGRP | S_IWOTH))};
    return true;
}

bool ptl_describe_file(int file, ptl_file_status *status)
{
    struct stat found;
    return fstat(file, &found) == 0 && convert_status(&found, status);
}

void ptl_touch_file(int file)
{
    (void)futimens(file, NULL);
}

int ptl_open_in(int folder, const char *name)
{
    return openat(folder, name, TO_READ | O_NOFOLLOW);
}

int ptl_create_private_in(int folder, const char *name)
{
    return openat(folder, name, TO_CREATE, S_IRUSR | S_IWUSR);
}

bool ptl_describe_in(int folder, const char *name, ptl_file_status *status)
{
    struct stat found;
    return fstatat(folder, name, &found, AT_SYMLINK_NOFOLLOW) == 0 &&
           convert_status(&found, status);
}

bool ptl_rename_in(int folder, const char *from, const char *to)
{
    return renameat(folder, from, folder, to) == 0;
}

void ptl_remove_in(int folder, const char *name)
{
    (void)unlinkat(folder, name, 0);
}

bool ptl_list_folder(int folder, bool (*visit)(int folder, const char *name, void *user),
                     void *user)
{
    const int copy = openat(folder, ".", O_RDONLY | O_CLOEXEC | O_DIRECTORY);
    if (copy < 0)
        return false;
    DIR *stream = fdopendir(copy);
    if (!stream) {
        (void)close(copy);
        return false;
    }
    const struct dirent *found = readdir(stream);
    while (found && visit(folder, found->d_name, user))
        found = readdir(stream);
    const bool is_whole = !found;
    (void)closedir(stream);
    return is_whole;
}
