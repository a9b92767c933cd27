#include "report.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define TEXT(x) #x
#define VERSION_TEXT(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)

enum { MESSAGE_SIZE = 768 };

static _Thread_local struct {
    const char *function;
    char error[MESSAGE_SIZE];
    size_t sentence_start;
    char kernel[PTL_KERNEL_NAME_SIZE];
} last;

static ptl_mutex log_lock = PTL_MUTEX_INIT;
static portile_log_callback log_callback;
static void *log_user;

const char *portile_version(void)
{
    return VERSION_TEXT(PORTILE_VERSION_MAJOR, PORTILE_VERSION_MINOR, PORTILE_VERSION_PATCH);
}

const char *portile_status_name(portile_status status)
{
    switch (status) {
    case PORTILE_OK:
        return "ok";
    case PORTILE_INVALID:
        return "invalid argument";
    case PORTILE_UNSUPPORTED:
        return "unsupported";
    case PORTILE_NO_DEVICE:
        return "no such device";
    case PORTILE_OUT_OF_MEMORY:
        return "out of memory";
    case PORTILE_DRIVER_ERROR:
        return "driver error";
    case PORTILE_DEVICE_LOST:
        return "device lost";
    default:
        return "unknown status";
    }
}

void ptl_enter(const char *function)
{
    last.function = function;
}

void ptl_set_error(const char *format, ...)
{
    /* Built aside, since an argument may be the previous error. */
    char error[MESSAGE_SIZE];
    const int start = snprintf(error, 64, "%s: ", last.function ? last.function : "portile");
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error + start, sizeof error - (size_t)start, format, arguments);
    va_end(arguments);
    memcpy(last.error, error, strlen(error) + 1);
    last.sentence_start = (size_t)start;
}

const char *portile_last_error(void)
{
    return last.error;
}

const char *ptl_error_sentence(void)
{
    return last.error + last.sentence_start;
}

static size_t append_to_kernel(size_t length, const char *text)
{
    while (*text && length < PTL_KERNEL_NAME_SIZE - 1)
        last.kernel[length++] = *text++;
    last.kernel[length] = '\0';
    return length;
}

void ptl_note_kernel(const char *unit, const char *detail)
{
    const size_t length = append_to_kernel(0, unit);
    if (detail && *detail)
        append_to_kernel(append_to_kernel(length, " "), detail);
}

const char *portile_last_kernel(void)
{
    return last.kernel;
}

/* The thread that held the lock at the fork doesn't exist in the child. */
static void renew_log_lock(void)
{
    ptl_mutex_init(&log_lock);
}

static void watch_forks(void)
{
    (void)ptl_at_fork(NULL, NULL, renew_log_lock);
}

static void lock_log(void)
{
    static ptl_once once = PTL_ONCE_INIT;
    ptl_run_once(&once, watch_forks);
    ptl_mutex_lock(&log_lock);
}

void portile_set_log(portile_log_callback callback, void *user)
{
    lock_log();
    log_callback = callback;
    log_user = user;
    ptl_mutex_unlock(&log_lock);
}

void ptl_log(portile_log_level level, const char *format, ...)
{
    lock_log();
    if (log_callback) {
        char message[4096]; /* room for the start of a compiler's log */
        va_list arguments;
        va_start(arguments, format);
        (void)vsnprintf(message, sizeof message, format, arguments);
        va_end(arguments);
        log_callback(log_user, level, message);
    }
    ptl_mutex_unlock(&log_lock);
}
