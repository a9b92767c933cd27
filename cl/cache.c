/* A file is the key, the binary, and the binary's hash; its name is the key's hash. */
#include "cache.h"

#include "src/report.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PATH_SIZE = 4096, NAME_SIZE = 32, MAX_FILE_BYTES = 64 << 20 };

/* FNV-1a. */
uint64_t ptl_cl_hash(uint64_t hash, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((const unsigned char *)data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static bool find_folder(char path[PATH_SIZE])
{
    const char *root = getenv("PORTILE_CACHE_DIR");
    const char *below = "";
    if (!root) {
        root = getenv("XDG_CACHE_HOME");
        below = "/portile";
        if (!root || *root != '/') {
            root = getenv("HOME");
            below = "/.cache/portile";
        }
    }
    return root && *root && snprintf(path, PATH_SIZE, "%s%s", root, below) < PATH_SIZE - NAME_SIZE;
}

/* PoCL has a cache of its own, and when asked for a binary it compiles every kernel a second time,
 * in a general form that never runs. */
bool ptl_cl_cache_is_enabled(const char *driver)
{
    char path[PATH_SIZE];
    if (strstr(driver, "Portable Computing Language") && !getenv("PORTILE_CACHE_DIR"))
        return false;
    return find_folder(path);
}

static bool find_file(const char *key, char path[PATH_SIZE])
{
    if (!find_folder(path))
        return false;
    (void)snprintf(path + strlen(path), NAME_SIZE, "/%016" PRIx64 ".bin",
                   ptl_cl_hash(PTL_CL_HASH_START, key, strlen(key)));
    return true;
}

/* A binary is code that the driver will run, so another user's file is not trusted. */
static unsigned char *read_own_file(const char *path, size_t *bytes)
{
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return NULL;
    struct stat status;
    unsigned char *content = NULL;
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
        status.st_size > 0 && status.st_size <= MAX_FILE_BYTES) {
        *bytes = (size_t)status.st_size;
        content = malloc(*bytes);
        if (content && read(file, content, *bytes) != (ssize_t)*bytes) {
            free(content);
            content = NULL;
        }
    }
    (void)close(file);
    return content;
}

unsigned char *ptl_cl_cache_load(const char *key, size_t *bytes)
{
    char path[PATH_SIZE];
    size_t file_bytes = 0;
    unsigned char *content = find_file(key, path) ? read_own_file(path, &file_bytes) : NULL;
    const size_t key_bytes = strlen(key);
    if (content && file_bytes > key_bytes + sizeof(uint64_t) &&
        memcmp(content, key, key_bytes) == 0) {
        *bytes = file_bytes - key_bytes - sizeof(uint64_t);
        const uint64_t hash = ptl_cl_hash(PTL_CL_HASH_START, content + key_bytes, *bytes);
        if (memcmp(content + key_bytes + *bytes, &hash, sizeof hash) == 0)
            return memmove(content, content + key_bytes, *bytes);
    }
    free(content);
    return NULL;
}

void ptl_cl_make_folders_of(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

static bool write_all(int file, const void *data, size_t bytes)
{
    return write(file, data, bytes) == (ssize_t)bytes;
}

/* Renaming a finished file into place keeps readers and other writers safe without a lock. */
void ptl_cl_cache_store(const char *key, const unsigned char *binary, size_t bytes)
{
    char path[PATH_SIZE];
    char draft[PATH_SIZE + 8];
    if (!find_file(key, path))
        return;
    ptl_cl_make_folders_of(path);
    (void)snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    const int file = mkostemp(draft, O_CLOEXEC);
    if (file >= 0) {
        const uint64_t hash = ptl_cl_hash(PTL_CL_HASH_START, binary, bytes);
        const bool written = write_all(file, key, strlen(key)) && write_all(file, binary, bytes) &&
                             write_all(file, &hash, sizeof hash);
        if (close(file) == 0 && written && rename(draft, path) == 0)
            return;
    }
    ptl_log(PORTILE_LOG_INFO, "the kernel cache can't write %s: %s", path, strerror(errno));
    if (file >= 0)
        (void)unlink(draft);
}
