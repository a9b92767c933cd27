#include "file_replace.h"

#include "bench/cli/cli.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool is_same_file(const char *one, const char *other)
{
    struct stat first, second;
    return stat(one, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* These return 0 or an errno value. */
static int write_and_close(FILE *file, file_writer writer, const void *content)
{
    if (!file)
        return errno;
    writer(file, content);
    int error = 0;
    if (fflush(file) != 0 || ferror(file))
        error = errno ? errno : EIO;
    fsync(fileno(file)); /* or a power cut could leave the new name on no data; a pipe refuses */
    return fclose(file) == 0 ? error : errno;
}

static int write_and_rename(const char *path, mode_t mode, file_writer writer, const void *content)
{
    const char *slash = strrchr(path, '/');
    char draft[PATH_MAX + 32];
    SET_TEXT(draft, "%.*s.portile-XXXXXX", slash ? (int)(slash + 1 - path) : 0, path);
    const int descriptor = mkstemp(draft);
    if (descriptor < 0)
        return errno;
    fchmod(descriptor, mode); /* not every file system has modes */
    int error = write_and_close(fdopen(descriptor, "w"), writer, content);
    if (!error && rename(draft, path) != 0)
        error = errno;
    if (error)
        remove(draft);
    return error;
}

static int write_file(const char *path, file_writer writer, const void *content)
{
    struct stat old;
    if (lstat(path, &old) != 0) {
        const mode_t mask = umask(0);
        umask(mask);
        return write_and_rename(path, 0666 & ~mask, writer, content);
    }
    if (stat(path, &old) != 0 || access(path, W_OK) != 0)
        return errno;
    if (!S_ISREG(old.st_mode))
        return write_and_close(fopen(path, "w"), writer, content);
    char behind_links[PATH_MAX];
    if (!realpath(path, behind_links))
        return errno;
    return write_and_rename(behind_links, old.st_mode & 0777, writer, content);
}

bool replace_file(const char *path, file_writer writer, const void *content)
{
    /* A limit on file size is then an error like a full disk, after which the draft is removed. */
    signal(SIGXFSZ, SIG_IGN);
    const int error = write_file(path, writer, content);
    if (error)
        complain("can't write %s: %s", path, strerror(error));
    return !error;
}
