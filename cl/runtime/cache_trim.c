#include "cache_trim.h"

#include "cache_format.h"
#include "src/core/system.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    /* Well below the bound, so that the next files needn't each make room. */
    TRIMMED_BYTES = PTL_CL_CACHE_BYTES / 8 * 7,
    BLOCK_BYTES = 4096,
    ABANDONED_SECONDS = 3600
};

typedef struct entry {
    char name[PTL_CL_CACHE_NAME_SIZE];
    int64_t used;
    int64_t bytes;
} entry;

typedef struct listing {
    entry *entries;
    size_t count, capacity;
    int64_t bytes;
} listing;

/* What follows a cache file's name in `name`, or NULL if it doesn't start with one. */
static const char *suffix_of(const char *name)
{
    const bool matches = strspn(name, "0123456789abcdef") == 16 && !strncmp(name + 16, ".bin", 4);
    return matches ? name + 20 : NULL;
}

/* A draft may have been cut short anywhere. */
static bool has_our_content(int folder, const char *name, bool is_draft)
{
    const int file = ptl_open_in(folder, name);
    if (file < 0)
        return false;
    char start[sizeof PTL_CL_CACHE_MAGIC - 1];
    const ssize_t got = read(file, start, sizeof start);
    (void)close(file);
    return got >= (is_draft ? 0 : (ssize_t)sizeof start) &&
           memcmp(start, PTL_CL_CACHE_MAGIC, (size_t)got) == 0;
}

static bool append(listing *files, const char *name, const ptl_file_status *status)
{
    if (files->count == files->capacity) {
        files->capacity = 2 * files->capacity + 64;
        entry *larger = realloc(files->entries, files->capacity * sizeof *larger);
        if (!larger)
            return false;
        files->entries = larger;
    }
    entry *added = &files->entries[files->count++];
    *added =
        (entry){.used = status->modified, .bytes = (status->bytes / BLOCK_BYTES + 1) * BLOCK_BYTES};
    memcpy(added->name, name, strlen(name));
    files->bytes += added->bytes;
    return true;
}

/* Lists a cache file, or removes an abandoned draft. False if there is no memory. */
static bool visit(int folder, const char *name, void *files)
{
    const char *suffix = suffix_of(name);
    ptl_file_status status;
    if (!suffix || !ptl_describe_in(folder, name, &status) || !status.is_regular || !status.is_own)
        return true;
    if (*suffix == '\0')
        return append(files, name, &status);
    if (*suffix == '.' && strlen(suffix) == 7 && status.modified < time(NULL) - ABANDONED_SECONDS &&
        has_our_content(folder, name, true))
        ptl_remove_in(folder, name);
    return true;
}

/* Names break ties, so that processes trimming at once remove the same files. */
static int latest_first(const void *left, const void *right)
{
    const entry *x = left;
    const entry *y = right;
    if (x->used != y->used)
        return x->used < y->used ? 1 : -1;
    return strcmp(x->name, y->name);
}

void ptl_cl_trim_cache(int folder)
{
    listing files = {0};
    if (ptl_list_folder(folder, visit, &files) && files.bytes > PTL_CL_CACHE_BYTES) {
        qsort(files.entries, files.count, sizeof *files.entries, latest_first);
        int64_t bytes = 0;
        for (const entry *file = files.entries; file < files.entries + files.count; file++) {
            if (!has_our_content(folder, file->name, false))
                continue;
            bytes += file->bytes;
            if (bytes > TRIMMED_BYTES)
                ptl_remove_in(folder, file->name);
        }
    }
    free(files.entries);
}
