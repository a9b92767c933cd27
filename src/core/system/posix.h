/* The part of system.h for Linux and macOS. */
#ifndef PTL_SYSTEM_POSIX_H
#define PTL_SYSTEM_POSIX_H

#include <pthread.h>

#ifdef __APPLE__
#define PTL_BY_SYSTEM(on_linux, on_macos, on_windows) on_macos
#else
#define PTL_BY_SYSTEM(on_linux, on_macos, on_windows) on_linux
#endif

#define PTL_PRINTF_STYLE printf

typedef pthread_t ptl_thread;
typedef pthread_mutex_t ptl_mutex;
typedef pthread_cond_t ptl_condition;
typedef pthread_once_t ptl_once;

#define PTL_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
#define PTL_ONCE_INIT PTHREAD_ONCE_INIT

#define ptl_mutex_init(mutex) ((void)pthread_mutex_init(mutex, NULL))
#define ptl_mutex_destroy(mutex) ((void)pthread_mutex_destroy(mutex))
#define ptl_mutex_lock(mutex) ((void)pthread_mutex_lock(mutex))
#define ptl_mutex_unlock(mutex) ((void)pthread_mutex_unlock(mutex))

#define ptl_condition_init(condition) ((void)pthread_cond_init(condition, NULL))
#define ptl_condition_destroy(condition) ((void)pthread_cond_destroy(condition))
#define ptl_condition_wait(condition, mutex) ((void)pthread_cond_wait(condition, mutex))
#define ptl_condition_signal(condition) ((void)pthread_cond_signal(condition))
#define ptl_condition_broadcast(condition) ((void)pthread_cond_broadcast(condition))

#define ptl_run_once(once, function) ((void)pthread_once(once, function))

#endif
