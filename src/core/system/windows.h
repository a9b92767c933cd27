/* The part of system.h for Windows. It does without <windows.h>, whose macros take common names. */
#ifndef PTL_SYSTEM_WINDOWS_H
#define PTL_SYSTEM_WINDOWS_H

#include <stdbool.h>
#include <stdio.h>

#define PTL_BY_SYSTEM(on_linux, on_macos, on_windows) on_windows

/* To GCC, "printf" means Microsoft's old one here, but MinGW's own is called. */
#define PTL_PRINTF_STYLE __MINGW_PRINTF_FORMAT

typedef struct ptl_thread {
    void *handle, *has_finished;
    void *(*run)(void *);
    void *argument;
} ptl_thread;

/* SRWLOCK, CONDITION_VARIABLE and INIT_ONCE, which are each a pointer that starts as NULL. */
typedef void *ptl_mutex, *ptl_condition, *ptl_once;

#define PTL_MUTEX_INIT NULL
#define PTL_ONCE_INIT NULL

#define ptl_mutex_init(mutex) ((void)(*(mutex) = NULL))
#define ptl_mutex_destroy(mutex) ((void)(mutex))
void ptl_mutex_lock(ptl_mutex *mutex);
void ptl_mutex_unlock(ptl_mutex *mutex);

#define ptl_condition_init(condition) ((void)(*(condition) = NULL))
#define ptl_condition_destroy(condition) ((void)(condition))
void ptl_condition_wait(ptl_condition *condition, ptl_mutex *mutex);
void ptl_condition_signal(ptl_condition *condition);
void ptl_condition_broadcast(ptl_condition *condition);

void ptl_run_once(ptl_once *once, void (*function)(void));

/* These two are for the command too. The first sets errno from GetLastError() if `result` is false.
 * The second replaces any file at `to`. */
bool ptl_succeeded(bool result);
bool ptl_move_file(const char *from, const char *to);

#endif
