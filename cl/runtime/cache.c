/* A binary is code that the driver will run, so nothing that another user can write is trusted.
 * Files are reached through the open folder, which can't be swapped once it has been checked. */
#include "cache.h"

#include "cache_trim.h"
#include "src/core/report.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { PATH_SIZE = 4096, MAX_FILE_BYTES = PTL_CL_CACHE_BYTES / 4 };

/* The path ends in a slash. */
static bool find_folder(char path[PATH_SIZE])
{
    /* Whoever starts a set-user-ID program mustn't choose where it writes. */
    if (getuid() != geteuid())
        return false;
    const char *root = getenv("PORTILE_CACHE_DIR");
    const char *below = "";
    if (!root) {
        root = getenv("XDG_CACHE_HOME");
        below = "/portile";
        if (!root || *root != '/') {
            root = getenv("HOME");
            below = "/.cache/portile";
            /* A service's home may be missing on purpose. */
            if (root && access(root, F_OK) != 0)
                return false;
        }
    }
    return root && *root && snprintf(path, PATH_SIZE, "%s%s/", root, below) < PATH_SIZE;
}

/* Fails with EPERM for what is not the user's alone to write. */
static int open_private(int folder, const char *name, int flags, struct stat *status)
{
    /* Opening a pipe would otherwise wait for its writer. */
    const int file = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | flags);
    if (file < 0 || (fstat(file, status) == 0 && status->st_uid == geteuid() &&
                     !(status->st_mode & (S_IWGRP | S_IWOTH))))
        return file;
    (void)close(file);
    errno = EPERM;
    return -1;
}

static int open_folder(const char *path)
{
    struct stat status;
    return open_private(AT_FDCWD, path, O_DIRECTORY, &status);
}

void ptl_cl_make_folders_of(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

static void log_unwritable(const char *path, int error)
{
    ptl_log(PORTILE_LOG_INFO, "the kernel cache can't write in %s: %s", path, strerror(error));
}

static int open_folder_to_write(char path[PATH_SIZE])
{
    if (!find_folder(path))
        return -1;
    ptl_cl_make_folders_of(path);
    const int folder = open_folder(path);
    if (folder >= 0 && access(path, W_OK) == 0)
        return folder;
    if (folder < 0 && errno == EPERM)
        ptl_log(PORTILE_LOG_WARNING,
                "the kernel cache %s is not used, as another user owns it or can write in it; run "
                "'chmod go-w' on it, or set PORTILE_CACHE_DIR to a folder of your own",
                path);
    else
        log_unwritable(path, errno);
    if (folder >= 0)
        (void)close(folder);
    return -1;
}

/* PoCL has a cache of its own, and when asked for a binary it compiles every kernel a second time,
 * in a general form that never runs. */
bool ptl_cl_cache_is_enabled(const char *driver)
{
    if (strstr(driver, "Portable Computing Language") && !getenv("PORTILE_CACHE_DIR"))
        return false;
    char path[PATH_SIZE];
    const int folder = open_folder_to_write(path);
    if (folder >= 0)
        (void)close(folder);
    return folder >= 0;
}

static void name_file(const char *key, char name[PTL_CL_CACHE_NAME_SIZE])
{
    (void)snprintf(name, PTL_CL_CACHE_NAME_SIZE, "%016" PRIx64 ".bin",
                   ptl_cl_hash(PTL_CL_HASH_START, key, strlen(key)));
}

static unsigned char *read_binary(int file, size_t file_bytes, const char *key, size_t *bytes)
{
    unsigned char *content = malloc(file_bytes);
    const unsigned char *binary = NULL;
    if (content && read(file, content, file_bytes) == (ssize_t)file_bytes)
        binary = ptl_cl_parse_cache_file(content, file_bytes, key, bytes);
    if (!binary) {
        free(content);
        return NULL;
    }
    /* Trimming goes by this time, as many file systems keep none for reading. */
    (void)futimens(file, NULL);
    return memmove(content, binary, *bytes);
}

unsigned char *ptl_cl_cache_load(const char *key, size_t *bytes)
{
    char path[PATH_SIZE];
    const int folder = find_folder(path) ? open_folder(path) : -1;
    if (folder < 0)
        return NULL;
    char name[PTL_CL_CACHE_NAME_SIZE];
    name_file(key, name);
    struct stat status;
    const int file = open_private(folder, name, O_NOFOLLOW, &status);
    (void)close(folder);
    if (file < 0)
        return NULL;
    unsigned char *binary = NULL;
    if (S_ISREG(status.st_mode) && status.st_size > 0 && status.st_size <= MAX_FILE_BYTES)
        binary = read_binary(file, (size_t)status.st_size, key, bytes);
    (void)close(file);
    return binary;
}

/* Should two writers pick the same name, one of them merely stores nothing. */
static int create_draft(int folder, const char *name, char draft[PTL_CL_CACHE_NAME_SIZE])
{
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    const uint64_t mixed = ptl_cl_hash((uint64_t)getpid(), &now.tv_nsec, sizeof now.tv_nsec);
    (void)snprintf(draft, PTL_CL_CACHE_NAME_SIZE, "%.20s.%06x", name, (unsigned)mixed & 0xffffff);
    return openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

/* Here and below, the result is an errno or 0. */
static int write_all(int file, const unsigned char *content, size_t bytes)
{
    while (bytes > 0) {
        const ssize_t written = write(file, content, bytes);
        if (written <= 0)
            return written < 0 ? errno : ENOSPC;
        content += written;
        bytes -= (size_t)written;
    }
    return 0;
}

/* Renaming a finished file into place keeps readers and other writers safe without a lock. */
static int replace_file(int folder, const char *name, const unsigned char *content, size_t bytes)
{
    /* Writing past the process's limit would kill it with SIGXFSZ. */
    struct rlimit limit;
    if (bytes > MAX_FILE_BYTES || (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur))
        return EFBIG;
    char draft[PTL_CL_CACHE_NAME_SIZE];
    const int file = create_draft(folder, name, draft);
    if (file < 0)
        return errno;
    int error = write_all(file, content, bytes);
    if (close(file) != 0 && error == 0)
        error = errno;
    if (error == 0 && renameat(folder, draft, folder, name) != 0)
        error = errno;
    if (error != 0)
        (void)unlinkat(folder, draft, 0);
    return error;
}

void ptl_cl_cache_store(const char *key, const unsigned char *binary, size_t bytes)
{
    char path[PATH_SIZE];
    const int folder = open_folder_to_write(path);
    if (folder < 0)
        return;
    char name[PTL_CL_CACHE_NAME_SIZE];
    name_file(key, name);
    size_t file_bytes = 0;
    unsigned char *content = ptl_cl_format_cache_file(key, binary, bytes, &file_bytes);
    const int error = content ? replace_file(folder, name, content, file_bytes) : ENOMEM;
    free(content);
    if (error != 0)
        log_unwritable(path, error);
    ptl_cl_trim_cache(folder);
    (void)close(folder);
}
