/* A binary is code that the driver will run, so nothing that another user can write is trusted.
 * Files are reached through the open folder, which can't be swapped once it has been checked. */
#include "cache.h"

#include "cache_trim.h"
#include "src/core/report.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_FILE_BYTES = PTL_CL_CACHE_BYTES / 4 };

/* The path ends in a slash. */
static bool find_folder(char path[PTL_PATH_SIZE])
{
    /* Whoever starts a set-user-ID program mustn't choose where it writes. */
    if (ptl_is_privileged())
        return false;
    char room[PTL_PATH_SIZE];
    const char *root = ptl_get_variable("PORTILE_CACHE_DIR", room);
    if (!root && ptl_find_cache_folder(room))
        root = room;
    return root && *root && snprintf(path, PTL_PATH_SIZE, "%s/", root) < PTL_PATH_SIZE;
}

/* Closes what is not the user's alone to write, and fails with EPERM. */
static int keep_if_private(int file, ptl_file_status *status)
{
    if (file < 0 || (ptl_describe_file(file, status) && status->is_private))
        return file;
    (void)close(file);
    errno = EPERM;
    return -1;
}

static int open_folder(const char *path)
{
    ptl_file_status status;
    return keep_if_private(ptl_open_folder(path), &status);
}

static void log_unwritable(const char *path, int error)
{
    ptl_log(PORTILE_LOG_INFO, "the kernel cache can't write in %s: %s", path, strerror(error));
}

static int open_folder_to_write(char path[PTL_PATH_SIZE])
{
    if (!find_folder(path))
        return -1;
    ptl_make_folders_of(path);
    const int folder = open_folder(path);
    if (folder >= 0 && ptl_can_write(path))
        return folder;
    if (folder < 0 && errno == EPERM)
        ptl_log(PORTILE_LOG_WARNING,
                "the kernel cache %s is not used, as another user owns it or can write in it; "
                "%sset PORTILE_CACHE_DIR to a folder of your own",
                path,
                PTL_BY_SYSTEM("run 'chmod go-w' on it, or ", "run 'chmod go-w' on it, or ", ""));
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
    char path[PTL_PATH_SIZE];
    if (strstr(driver, "Portable Computing Language") &&
        !ptl_get_variable("PORTILE_CACHE_DIR", path))
        return false;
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
    ptl_touch_file(file);
    return memmove(content, binary, *bytes);
}

unsigned char *ptl_cl_cache_load(const char *key, size_t *bytes)
{
    char path[PTL_PATH_SIZE];
    const int folder = find_folder(path) ? open_folder(path) : -1;
    if (folder < 0)
        return NULL;
    char name[PTL_CL_CACHE_NAME_SIZE];
    name_file(key, name);
    ptl_file_status status;
    const int file = keep_if_private(ptl_open_in(folder, name), &status);
    (void)close(folder);
    if (file < 0)
        return NULL;
    unsigned char *binary = NULL;
    if (status.is_regular && status.bytes > 0 && status.bytes <= MAX_FILE_BYTES)
        binary = read_binary(file, (size_t)status.bytes, key, bytes);
    (void)close(file);
    return binary;
}

/* Should two writers pick the same name, one of them merely stores nothing. */
static int create_draft(int folder, const char *name, char draft[PTL_CL_CACHE_NAME_SIZE])
{
    const int64_t now = ptl_nanoseconds();
    const uint64_t mixed = ptl_cl_hash((uint64_t)getpid(), &now, sizeof now);
    (void)snprintf(draft, PTL_CL_CACHE_NAME_SIZE, "%.20s.%06x", name, (unsigned)mixed & 0xffffff);
    return ptl_create_private_in(folder, draft);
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
    if (bytes > MAX_FILE_BYTES || bytes > ptl_file_size_limit())
        return EFBIG;
    char draft[PTL_CL_CACHE_NAME_SIZE];
    const int file = create_draft(folder, name, draft);
    if (file < 0)
        return errno;
    int error = write_all(file, content, bytes);
    if (close(file) != 0 && error == 0)
        error = errno;
    if (error == 0 && !ptl_rename_in(folder, draft, name))
        error = errno;
    if (error != 0)
        ptl_remove_in(folder, draft);
    return error;
}

void ptl_cl_cache_store(const char *key, const unsigned char *binary, size_t bytes)
{
    char path[PTL_PATH_SIZE];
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
