/* What Linux and macOS do alike. */
#include "posix.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

_Static_assert(PTL_PATH_SIZE >= PATH_MAX, "realpath() writes up to PATH_MAX bytes");

void describe_system(char *text, size_t size)
{
    char release[160] = "";
    const bool has_release = name_release(release, sizeof release);
    struct utsname system;
    if (uname(&system) == 0)
        format_text(text, size, "%s%s%s %s %s", release, has_release ? ", " : "", system.sysname,
                    system.release, system.machine);
}

int terminal_columns(void)
{
    enum { USUAL_COLUMNS = 80 };
    const char *terminal = getenv("TERM");
    if (!isatty(STDERR_FILENO) || !terminal || strcmp(terminal, "dumb") == 0)
        return 0;
    struct winsize size = {0};
    (void)ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    return size.ws_col ? size.ws_col : USUAL_COLUMNS;
}

bool find_library_file(const void *address, char path[PTL_PATH_SIZE])
{
    Dl_info loaded;
    return dladdr(address, &loaded) && realpath(loaded.dli_fname, path);
}

/* ---- Time ---- */

double cpu_time_ms(void)
{
    struct timespec spent;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &spent);
    return (double)spent.tv_sec * 1e3 + (double)spent.tv_nsec / 1e6;
}

void sleep_ms(int ms)
{
    nanosleep(&(struct timespec){.tv_nsec = ms * 1000000L}, NULL);
}

/* ---- Names and files ---- */

bool matches_glob(const char *glob, const char *name)
{
    return fnmatch(glob, name, 0) == 0;
}

void add_matching_paths(const char *pattern, word_list *paths)
{
    glob_t found;
    must_have_memory(glob(pattern, GLOB_NOCHECK, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        add_word(paths, must_copy(found.gl_pathv[i]));
    globfree(&found);
}

bool is_same_file(const char *one, const char *other)
{
    struct stat first, second;
    return stat(one, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

intptr_t lock_folder_of(const char *path)
{
    char behind_links[PTL_PATH_SIZE];
    if (!realpath(path, behind_links))
        SET_TEXT(behind_links, "%s", path);
    ptl_make_folders_of(behind_links);
    const char *name = dirname(behind_links);
    const bool is_writable = ptl_can_write(name) && (ptl_can_write(path) || errno == ENOENT);
    const int folder = is_writable ? ptl_open_folder(name) : -1;
    if (folder >= 0)
        (void)flock(folder, LOCK_EX);
    return folder;
}

void unlock_folder(intptr_t lock)
{
    close((int)lock);
}

void hold_interruptions(bool holds)
{
    static sigset_t before;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, holds ? &all : &before, holds ? &before : NULL);
}

static bool open_beside_target(draft *one, mode_t mode)
{
    const char *slash = strrchr(one->target, '/');
    SET_TEXT(one->path, "%.*s.portile-XXXXXX", slash ? (int)(slash + 1 - one->target) : 0,
             one->target);
    const int descriptor = mkstemp(one->path);
    if (descriptor < 0)
        return false;
    fchmod(descriptor, mode); /* not every file system has modes */
    one->stream = fdopen(descriptor, "w");
    must_have_memory(one->stream);
    return true;
}

bool draft_open(draft *one, const char *target)
{
    /* A limit on file size is then an error like a full disk, after which the draft is removed. */
    signal(SIGXFSZ, SIG_IGN);
    *one = (draft){0};
    struct stat old;
    if (lstat(target, &old) != 0) {
        if (errno == ENAMETOOLONG)
            return false;
        const mode_t mask = umask(0);
        umask(mask);
        SET_TEXT(one->target, "%s", target);
        return open_beside_target(one, 0666 & ~mask);
    }
    if (stat(target, &old) != 0 || !ptl_can_write(target))
        return false;
    if (S_ISREG(old.st_mode))
        return realpath(target, one->target) && open_beside_target(one, old.st_mode & 0777);
    one->stream = fopen(target, "w");
    return one->stream;
}

bool draft_commit(const draft *one)
{
    return rename(one->path, one->target) == 0;
}

void sync_file(int file)
{
    fsync(file);
}

/* ---- Child processes ---- */

bool channel_send(channel link, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t sent = send(link.out, (const char *)data + done, bytes - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        done += sent > 0 ? (size_t)sent : 0;
    }
    return true;
}

bool channel_receive(channel link, void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t got = read(link.in, (char *)data + done, bytes - done);
        if (got == 0 || (got < 0 && errno != EINTR))
            return false;
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

bool child_start(child *one, child_task task, const void *options)
{
    /* An inherited "ignore" would discard the children's exit statuses. */
    signal(SIGCHLD, SIG_DFL);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return false;
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    fflush(NULL);
    const pid_t process = start_process(ends, task, options);
    close(ends[1]);
    if (process < 0)
        close(ends[0]);
    else
        *one = (child){process, {ends[0], ends[0]}};
    return process > 0;
}

int child_await(const child *children, int count, double seconds)
{
    struct pollfd *links = must_allocate((size_t)count, sizeof *links);
    for (int i = 0; i < count; i++)
        links[i] = (struct pollfd){children[i].process ? children[i].link.in : -1, POLLIN, 0};
    const int ms = isinf(seconds) ? -1 : (int)ceil(fmax(seconds, 0) * 1e3);
    while (poll(links, (nfds_t)count, ms) < 0 && errno == EINTR) {
    }
    int ready = count - 1;
    while (ready >= 0 && !links[ready].revents)
        ready--;
    free(links);
    return ready;
}

void child_kill(const child *one)
{
    kill((pid_t)one->process, SIGKILL);
}

bool child_finish(child *one, char ending[ENDING_SIZE])
{
    int status = 0;
    close(one->link.in);
    while (waitpid((pid_t)one->process, &status, 0) < 0 && errno == EINTR) {
    }
    *one = (child){0};
    if (WIFSIGNALED(status))
        format_text(ending, ENDING_SIZE, "crashed (%s)", strsignal(WTERMSIG(status)));
    else
        format_text(ending, ENDING_SIZE, "stopped with status %d", WEXITSTATUS(status));
    return status == 0;
}
