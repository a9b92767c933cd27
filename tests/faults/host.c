/* The linker sends the library's requests to the host here (see meson.build). */
#include "inject.h"

#include <check.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_BLOCKS = 256, MOST_FILES = 32 };

static void *blocks[MOST_BLOCKS];
static int block_count, threads;

const char *other_loader;
long free_disk_bytes = -1;

static void *remember(void *block)
{
    if (!block || !is_in_library())
        return block;
    if (block_count == MOST_BLOCKS)
        ck_abort_msg("the library holds too many blocks of memory");
    return blocks[block_count++] = block;
}

static void forget(const void *block)
{
    for (int i = 0; i < block_count; i++) {
        if (blocks[i] == block)
            blocks[i] = blocks[--block_count];
    }
}

int held_of_host(void)
{
    int files = 0;
    for (int file = 0; file < MOST_FILES; file++)
        files += fcntl(file, F_GETFD) >= 0;
    return block_count + threads + files;
}

static bool is_refused(const char *function)
{
    const bool fails = host_fails(function);
    if (fails)
        errno = ENOMEM;
    return fails;
}

#define WRAP(type, name, ...)        \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t bytes)
{
    return is_refused("malloc") ? NULL : remember(__real_malloc(bytes));
}

WRAP(void *, calloc, size_t count, size_t bytes)
{
    return is_refused("calloc") ? NULL : remember(__real_calloc(count, bytes));
}

WRAP(void *, realloc, void *old, size_t bytes)
{
    if (is_refused("realloc"))
        return NULL;
    forget(old);
    return remember(__real_realloc(old, bytes));
}

WRAP(int, posix_memalign, void **block, size_t alignment, size_t bytes)
{
    if (is_refused("posix_memalign") || __real_posix_memalign(block, alignment, bytes) != 0)
        return ENOMEM;
    (void)remember(*block);
    return 0;
}

WRAP(void, free, void *block)
{
    forget(block);
    __real_free(block);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
     void *(*start)(void *), void *argument)
{
    if (is_refused("pthread_create") ||
        __real_pthread_create(thread, attributes, start, argument) != 0)
        return EAGAIN;
    threads++;
    return 0;
}

WRAP(int, pthread_join, pthread_t thread, void **result)
{
    threads--;
    return __real_pthread_join(thread, result);
}

WRAP(int, pthread_atfork, void (*before)(void), void (*parent)(void), void (*child)(void))
{
    return is_refused("pthread_atfork") ? ENOMEM : __real_pthread_atfork(before, parent, child);
}

/* Meson's builds have large files, so glibc gives fopen this name. */
WRAP(FILE *, fopen64, const char *path, const char *mode)
{
    return is_refused("fopen") ? NULL : __real_fopen64(path, mode);
}

WRAP(DIR *, fdopendir, int folder)
{
    return is_refused("fdopendir") ? NULL : __real_fdopendir(folder);
}

WRAP(void *, dlopen, const char *name, int flags)
{
    return __real_dlopen(other_loader ? other_loader : name, flags);
}

WRAP(ssize_t, write, int file, const void *data, size_t bytes)
{
    if (free_disk_bytes < 0 || !is_in_library())
        return __real_write(file, data, bytes);
    if (free_disk_bytes == 0) {
        errno = ENOSPC;
        return -1;
    }
    const long fitting = (long)bytes < free_disk_bytes ? (long)bytes : free_disk_bytes;
    free_disk_bytes -= fitting;
    return __real_write(file, data, (size_t)fitting);
}
