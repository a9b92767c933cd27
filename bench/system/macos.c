#include "posix.h"

#include <crt_externs.h>
#include <errno.h>
#include <fcntl.h>
#include <mach-o/dyld.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysctl.h>

/* In a child, the number of its socket. */
#define PARENT_VARIABLE "PORTILE_PARENT"

static char **arguments; /* as they were before anything read them */

void system_start(int argc, char **argv)
{
    arguments = must_allocate((size_t)argc + 1, sizeof *arguments);
    memcpy(arguments, argv, (size_t)argc * sizeof *arguments);
}

bool name_release(char *text, size_t size)
{
    char version[32];
    size_t bytes = sizeof version;
    if (sysctlbyname("kern.osproductversion", version, &bytes, NULL, 0) != 0)
        return false;
    format_text(text, size, "macOS %s", version);
    return true;
}

/* Apple's frameworks may not be used after a fork without an exec. */
pid_t start_process(const int ends[2], child_task task, const void *options)
{
    (void)task, (void)options;
    char program[PTL_PATH_SIZE];
    uint32_t size = sizeof program;
    char number[16];
    SET_TEXT(number, "%d", ends[1]);
    errno = ENAMETOOLONG;
    if (_NSGetExecutablePath(program, &size) != 0 || fcntl(ends[1], F_SETFD, 0) != 0 ||
        setenv(PARENT_VARIABLE, number, 1) != 0)
        return -1;
    pid_t process = -1;
    errno = posix_spawn(&process, program, NULL, NULL, arguments, *_NSGetEnviron());
    return errno == 0 ? process : -1;
}

void run_if_child(child_task task, const void *options)
{
    const char *number = getenv(PARENT_VARIABLE);
    if (!number)
        return;
    const int link = (int)strtol(number, NULL, 10);
    fcntl(link, F_SETFD, FD_CLOEXEC);
    task((channel){link, link}, options);
    exit(EXIT_OK);
}
