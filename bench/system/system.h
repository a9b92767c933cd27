/* What the command asks of the operating system, beyond what the library does. This folder has a
 * file for each system, and posix.c has what Linux and macOS share. */
#ifndef BENCH_SYSTEM_H
#define BENCH_SYSTEM_H

#include "bench/cli/cli.h"
#include "src/core/system.h"

#include <stdio.h>

/* main() calls this first. */
void system_start(int argc, char **argv);

/* As "Debian GNU/Linux 12 (bookworm), Linux 6.1.0 x86_64". */
void describe_system(char *text, size_t size);

/* The width of the terminal on standard error, or 0 if it can't redraw a line. */
int terminal_columns(void);

/* The file, behind any link, of the loaded library that holds `address`. */
bool find_library_file(const void *address, char path[PTL_PATH_SIZE]);

/* ---- Time ---- */

static inline double clock_ms(void)
{
    return (double)ptl_nanoseconds() / 1e6;
}

/* Of all threads of this process. */
double cpu_time_ms(void);

/* For less than a second. */
void sleep_ms(int ms);

/* ---- Names and files ---- */

#define PATH_SEPARATORS PTL_BY_SYSTEM("/", "/", "/\\:")
#define NULL_DEVICE PTL_BY_SYSTEM("/dev/null", "/dev/null", "NUL")

/* A glob has the shell's *, ? and [...]. */
bool matches_glob(const char *glob, const char *name);

/* Adds a copy of each path that matches, in order, or of the pattern itself if none does. */
void add_matching_paths(const char *pattern, word_list *paths);

/* Whether both paths lead to one existing file, by any link. */
bool is_same_file(const char *one, const char *other);

/* Makes a file's folder if need be, checks that the file can be replaced, and waits for any other
 * process that has the lock. Returns the lock, or -1 with errno set. */
intptr_t lock_folder_of(const char *path);
void unlock_folder(intptr_t lock);

/* While they are held, Ctrl-C and its like don't end the process. */
void hold_interruptions(bool holds);

/* The stream of a file that is to take another's place. */
typedef struct draft {
    FILE *stream;
    /* The first is "" for a device or a pipe, which is written directly. */
    char path[PTL_PATH_SIZE + 32], target[PTL_PATH_SIZE];
} draft;

/* These fail with errno set. The second takes a draft whose stream has been closed. */
bool draft_open(draft *one, const char *target);
bool draft_commit(const draft *one);

/* Waits until what was written is on the disk, if it is a file on one. */
void sync_file(int file);

/* ---- Child processes ---- */

typedef struct channel {
    int in, out;
} channel;

/* Each moves all of the bytes, or is false as the other side has gone. */
bool channel_send(channel link, const void *data, size_t bytes);
bool channel_receive(channel link, void *data, size_t bytes);

typedef struct child {
    intptr_t process; /* 0 if it isn't running */
    channel link;
} child;

typedef void (*child_task)(channel parent, const void *options);

/* Linux forks, and the child runs the task at once. Elsewhere the child is this command again, with
 * the same arguments: it reads its options, and run_if_child() then runs the task and exits. So
 * `options` may hold only what the arguments say. A failure sets errno. */
bool child_start(child *one, child_task task, const void *options);
void run_if_child(child_task task, const void *options);

/* The index of a running child that has sent something or has gone, or -1 after `seconds`, which
 * may be infinite. */
int child_await(const child *children, int count, double seconds);

void child_kill(const child *one);

enum { ENDING_SIZE = 64 };

/* Waits for its end, and is true if its status was 0. `ending` is as "stopped with status 1". */
bool child_finish(child *one, char ending[ENDING_SIZE]);

#endif
