#include "file_replace.h"

#include "bench/system/system.h"

#include <errno.h>
#include <string.h>

/* These return 0 or an errno value. */
static int write_and_close(FILE *file, file_writer writer, const void *content)
{
    writer(file, content);
    int error = 0;
    if (fflush(file) != 0 || ferror(file))
        error = errno ? errno : EIO;
    sync_file(fileno(file)); /* or a power cut could leave the new name on no data */
    return fclose(file) == 0 ? error : errno;
}

static int write_file(const char *path, file_writer writer, const void *content)
{
    draft fresh;
    if (!draft_open(&fresh, path))
        return errno;
    int error = write_and_close(fresh.stream, writer, content);
    if (!*fresh.path)
        return error;
    if (!error && !draft_commit(&fresh))
        error = errno;
    if (error)
        remove(fresh.path);
    return error;
}

bool replace_file(const char *path, file_writer writer, const void *content)
{
    const int error = write_file(path, writer, content);
    if (error)
        complain("can't write %s: %s", path, strerror(error));
    return !error;
}
