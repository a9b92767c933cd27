#include "file.h"

#include "format.h"
#include "src/core/report.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Not in the cache folder, which anyone may empty: this took minutes to make. */
bool ptl_cl_find_tuning_file(char path[PTL_CL_TUNING_PATH_SIZE])
{
    char room[PTL_PATH_SIZE];
    const char *start = ptl_get_variable("PORTILE_TUNING_FILE", room);
    const char *rest = "";
    if (!start && ptl_find_data_folder(room)) {
        start = room;
        rest = PTL_BY_SYSTEM("/", "/", "\\") "tuning.txt";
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
    ptl_file_status status;
    if (!ptl_describe_file(file, &status))
        return unreadable();
    if (!status.is_regular)
        return ptl_fail(PORTILE_INVALID, "is not a regular file");
    /* One byte too many is enough for the parser to refuse it. */
    const size_t wanted = (size_t)ptl_min(status.bytes, PTL_CL_TUNING_MAX_BYTES + 1);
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
    const int file = ptl_open_file(path);
    if (file < 0)
        return errno == ENOENT || errno == ENOTDIR ? PORTILE_OK : unreadable();
    const portile_status status = read_open_file(file, text, bytes);
    (void)close(file);
    return status;
}
