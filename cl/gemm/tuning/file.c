#include "file.h"

#include "format.h"
#include "src/core/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Not in the cache folder, which anyone may empty: this took minutes to make. */
bool ptl_cl_find_tuning_file(char path[PTL_CL_TUNING_PATH_SIZE])
{
    const char *start = getenv("PORTILE_TUNING_FILE");
    const char *rest = "";
    const char *data_home = getenv("XDG_DATA_HOME");
    if (!start) {
        const bool has_data_home = data_home && *data_home == '/';
        start = has_data_home ? data_home : getenv("HOME");
        rest = has_data_home ? "/portile/tuning.txt" : "/.local/share/portile/tuning.txt";
    }
    return start && *start &&
           snprintf(path, PTL_CL_TUNING_PATH_SIZE, "%s%s", start, rest) < PTL_CL_TUNING_PATH_SIZE;
}

static portile_status unreadable(void)
{
    return ptl_fail(PORTILE_INVALID, "can't be read: %s", strerror(errno));
}

static portile_status read_open_file(int file, char **text, size_t *bytes)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return unreadable();
    if (!S_ISREG(status.st_mode))
        return ptl_fail(PORTILE_INVALID, "is not a regular file");
    /* One byte too many is enough for the parser to refuse it. */
    const size_t wanted = (size_t)ptl_min(status.st_size, PTL_CL_TUNING_MAX_BYTES + 1);
    *text = malloc(wanted + 1);
    if (!*text)
        return unreadable();
    const ssize_t got = read(file, *text, wanted);
    if (got < 0)
        return unreadable();
    *bytes = (size_t)got;
    return PORTILE_OK;
}

portile_status ptl_cl_read_tuning_file(const char *path, char **text, size_t *bytes)
{
    *text = NULL;
    *bytes = 0;
    /* Opening a pipe would otherwise wait for its writer. */
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file < 0)
        return errno == ENOENT || errno == ENOTDIR ? PORTILE_OK : unreadable();
    const portile_status status = read_open_file(file, text, bytes);
    (void)close(file);
    return status;
}
