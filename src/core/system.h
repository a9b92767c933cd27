/* All that the library asks of the operating system. system/ has a file for each, and posix.c has
 * what Linux and macOS share. On Windows, paths and variables are in UTF-8. */
#ifndef PTL_SYSTEM_H
#define PTL_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each of these gives the types and the calls for locks, and PTL_BY_SYSTEM(linux, macos, windows),
 * which picks one of three texts. */
#ifdef _WIN32
#include "system/windows.h"
#else
#include "system/posix.h"
#endif

enum { PTL_PATH_SIZE = 4096 };

/* ---- The process ---- */

/* As getenv(). The result may lie in `room`. */
const char *ptl_get_variable(const char *name, char room[PTL_PATH_SIZE]);

/* Whether it has rights that its user lacks, as a set-user-ID program does. */
bool ptl_is_privileged(void);

/* As pthread_atfork(). True where there are no forks. */
bool ptl_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

/* A library stays open for good. If it is NULL, ptl_library_error() says why. */
void *ptl_open_library(const char *name);
void ptl_library_error(char *text, size_t size);

/* Stores the symbol in the function pointer at `function`, and says whether there was one.
 * `library` may be NULL. */
bool ptl_bind_symbol(void *library, const char *symbol, void *function);

/* Memory aligned to a cache line at least, or NULL. Only ptl_free_aligned() may free it. */
void *ptl_allocate_aligned(size_t bytes);
void ptl_free_aligned(void *memory);

/* ---- Threads and time ---- */

/* `number` counts a pool's threads from 1. The thread takes none of the program's signals, and
 * `*thread` must stay where it is until it is joined. */
bool ptl_thread_start(ptl_thread *thread, int number, void *(*run)(void *), void *argument);
void ptl_thread_join(ptl_thread *thread);
void ptl_thread_yield(void);

/* From a clock that is never set. */
int64_t ptl_nanoseconds(void);

/* ---- The machine ---- */

/* The CPUs that this process may run on, whatever its quota. */
int ptl_allowed_cpus(void);

/* The process's quota, rounded up to whole CPUs, or INT_MAX. */
int64_t ptl_cpu_quota(void);

/* One thread's share of the cache of level 2 or 3, if all CPUs that share it are busy, or 0. */
int64_t ptl_cache_share(int level);

int64_t ptl_memory_bytes(void);

/* The processor's name, or at least its architecture. */
void ptl_name_processor(char *text, size_t size);

/* Asks for AMX's registers, for the whole process. Only Linux has this function. */
bool ptl_permit_amx(void);

/* ---- Files ----
 * Files and folders are descriptors, for read(), write() and close(), in binary mode, which no
 * child inherits. A failure gives -1 or false, and sets errno. */

/* Portile's folders of this user. They may not exist yet, and are false if there is no home. */
bool ptl_find_cache_folder(char path[PTL_PATH_SIZE]);
bool ptl_find_data_folder(char path[PTL_PATH_SIZE]);

/* Makes the folders above a file, for the user alone. `path` is as it was afterwards. */
void ptl_make_folders_of(char *path);

bool ptl_can_write(const char *path);

/* Writing past this would kill the process. */
uint64_t ptl_file_size_limit(void);

typedef struct ptl_file_status {
    int64_t bytes, modified; /* the time is as time() gives it */
    bool is_regular;
    bool is_own;     /* the user owns it */
    bool is_private; /* and no other user can write it */
} ptl_file_status;

/* These follow links. The second never waits for a pipe's writer, and the third fails with EEXIST
 * rather than overwrite. */
int ptl_open_folder(const char *path);
int ptl_open_file(const char *path);
int ptl_create_file(const char *path);

bool ptl_describe_file(int file, ptl_file_status *status);

/* Sets its time of modification to now. */
void ptl_touch_file(int file);

/* The rest take a name in an open folder, and follow no link. */
int ptl_open_in(int folder, const char *name);
int ptl_create_private_in(int folder, const char *name);
bool ptl_describe_in(int folder, const char *name, ptl_file_status *status);
bool ptl_rename_in(int folder, const char *from, const char *to);
void ptl_remove_in(int folder, const char *name);

/* Calls `visit` for each name until it returns false. True if all were visited. */
bool ptl_list_folder(int folder, bool (*visit)(int folder, const char *name, void *user),
                     void *user);

#endif
