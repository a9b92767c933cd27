/* The manifest makes UTF-8 this program's code page, so that its arguments, the C library and the
 * calls that end in A all have the library's encoding. */
#include "system.h"

#include <windows.h>

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stdlib.h>
#include <string.h>

/* In a child, the handles of its two pipes. */
#define PARENT_VARIABLE "PORTILE_PARENT"

enum { PIPE_BYTES = 1 << 20 };

/* Or MinGW's start-up could take the glob of a --workload for one of files. */
int _dowildcard = 0;

static UINT console_code_page;

static void restore_console(void)
{
    SetConsoleOutputCP(console_code_page);
}

static BOOL WINAPI restore_console_at_break(DWORD event)
{
    (void)event;
    restore_console();
    return FALSE;
}

void system_start(int argc, char **argv)
{
    (void)argc, (void)argv;
    /* What we write is then the same on every system, and no byte ends a file early. */
    _fmode = _O_BINARY;
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
    console_code_page = GetConsoleOutputCP();
    if (console_code_page != CP_UTF8 && SetConsoleOutputCP(CP_UTF8)) {
        atexit(restore_console);
        SetConsoleCtrlHandler(restore_console_at_break, TRUE);
    }
}

void describe_system(char *text, size_t size)
{
    OSVERSIONINFOA version = {.dwOSVersionInfoSize = sizeof version};
    const char *architecture = getenv("PROCESSOR_ARCHITECTURE");
    if (GetVersionExA(&version))
        format_text(text, size, "Windows %lu.%lu.%lu %s", version.dwMajorVersion,
                    version.dwMinorVersion, version.dwBuildNumber,
                    architecture ? architecture : "");
}

int terminal_columns(void)
{
    HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
    CONSOLE_SCREEN_BUFFER_INFO screen;
    DWORD mode = 0;
    const bool redraws = GetConsoleScreenBufferInfo(console, &screen) &&
                         GetConsoleMode(console, &mode) &&
                         SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    return redraws ? screen.dwSize.X : 0;
}

bool find_library_file(const void *address, char path[PTL_PATH_SIZE])
{
    HMODULE library = NULL;
    return GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, address, &library) &&
           GetModuleFileNameA(library, path, PTL_PATH_SIZE) > 0;
}

/* ---- Time ---- */

double cpu_time_ms(void)
{
    FILETIME created, ended, system, user;
    if (!GetProcessTimes(GetCurrentProcess(), &created, &ended, &system, &user))
        return 0;
    const double high = (double)system.dwHighDateTime + user.dwHighDateTime;
    return (high * 0x1p32 + system.dwLowDateTime + user.dwLowDateTime) / 1e4;
}

void sleep_ms(int ms)
{
    Sleep((DWORD)ms);
}

/* ---- Names and files ---- */

/* The rest of the glob after its first item, which is no star, if that takes `letter`, or NULL. */
static const char *take_letter(const char *glob, char letter)
{
    const bool is_negated = *glob == '[' && (glob[1] == '!' || glob[1] == '^');
    const char *member = glob + 1 + is_negated;
    const char *end = *glob == '[' && *member ? strchr(member + 1, ']') : NULL;
    if (!end)
        return *glob == letter || *glob == '?' ? glob + 1 : NULL;
    bool is_member = false;
    for (; member < end; member++) {
        const char first = *member;
        member += member[1] == '-' && member + 2 < end ? 2 : 0;
        is_member |= letter >= first && letter <= *member;
    }
    return is_member != is_negated ? end + 1 : NULL;
}

/* After a mismatch, the latest star takes one more letter. */
bool matches_glob(const char *glob, const char *name)
{
    const char *after_star = NULL;
    const char *resumed = NULL;
    while (*name) {
        if (*glob == '*') {
            after_star = ++glob;
            resumed = name;
            continue;
        }
        glob = take_letter(glob, *name);
        if (glob) {
            name++;
        } else if (after_star) {
            glob = after_star;
            name = ++resumed;
        } else {
            return false;
        }
    }
    return glob[strspn(glob, "*")] == '\0';
}

/* With its separator; 0 for a bare name. */
static int folder_length(const char *path)
{
    int length = (int)strlen(path);
    while (length > 0 && !strchr(PATH_SEPARATORS, path[length - 1]))
        length--;
    return length;
}

/* As in any Windows program, only a path's last part may have * and ?. */
void add_matching_paths(const char *pattern, word_list *paths)
{
    WIN32_FIND_DATAA found;
    HANDLE search = FindFirstFileA(pattern, &found);
    if (search == INVALID_HANDLE_VALUE) {
        add_word(paths, must_copy(pattern));
        return;
    }
    do {
        char path[PTL_PATH_SIZE];
        SET_TEXT(path, "%.*s%s", folder_length(pattern), pattern, found.cFileName);
        if (!(found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) || !strpbrk(pattern, "*?"))
            add_word(paths, must_copy(path));
    } while (FindNextFileA(search, &found));
    FindClose(search);
}

static HANDLE handle_of(int file)
{
    return (HANDLE)_get_osfhandle(file);
}

static bool identify(const char *path, BY_HANDLE_FILE_INFORMATION *found)
{
    const int file = ptl_open_file(path);
    if (file < 0)
        return false;
    const bool is_found = GetFileInformationByHandle(handle_of(file), found);
    close(file);
    return is_found;
}

bool is_same_file(const char *one, const char *other)
{
    BY_HANDLE_FILE_INFORMATION first, second;
    return identify(one, &first) && identify(other, &second) &&
           first.dwVolumeSerialNumber == second.dwVolumeSerialNumber &&
           first.nFileIndexHigh == second.nFileIndexHigh &&
           first.nFileIndexLow == second.nFileIndexLow;
}

/* A folder can't be locked, so one lock serves all of them. */
intptr_t lock_folder_of(const char *path)
{
    char folder[PTL_PATH_SIZE];
    SET_TEXT(folder, "%.*s.", folder_length(path), path);
    ptl_make_folders_of(folder);
    if (!ptl_can_write(folder) || (!ptl_can_write(path) && errno != ENOENT))
        return -1;
    HANDLE lock = CreateMutexA(NULL, FALSE, "Local\\portile-folders");
    if (!ptl_succeeded(lock != NULL))
        return -1;
    WaitForSingleObject(lock, INFINITE);
    return (intptr_t)lock;
}

void unlock_folder(intptr_t lock)
{
    ReleaseMutex((HANDLE)lock);
    CloseHandle((HANDLE)lock);
}

static BOOL WINAPI ignore_break(DWORD event)
{
    (void)event;
    return TRUE;
}

void hold_interruptions(bool holds)
{
    SetConsoleCtrlHandler(ignore_break, holds);
}

/* False for a device, a pipe or a folder. */
static bool follow_links(int file, char path[PTL_PATH_SIZE])
{
    ptl_file_status status;
    if (!ptl_describe_file(file, &status) || !status.is_regular)
        return false;
    char found[PTL_PATH_SIZE];
    const DWORD length = GetFinalPathNameByHandleA(handle_of(file), found, sizeof found, 0);
    if (length > 0 && length < sizeof found)
        format_text(path, PTL_PATH_SIZE, "%s", found);
    return true;
}

bool draft_open(draft *one, const char *target)
{
    *one = (draft){0};
    SET_TEXT(one->target, "%s", target);
    if (!ptl_can_write(target) && errno != ENOENT)
        return false;
    const int old = ptl_open_file(target);
    const bool is_file = old < 0 ? errno == ENOENT : follow_links(old, one->target);
    if (old >= 0)
        close(old);
    if (is_file) {
        SET_TEXT(one->path, "%.*s.portile-%lx-%x", folder_length(one->target), one->target,
                 GetCurrentProcessId(), (unsigned)ptl_nanoseconds());
        const int created = ptl_create_file(one->path);
        one->stream = created < 0 ? NULL : fdopen(created, "wb");
    } else {
        one->stream = fopen(target, "wb");
    }
    return one->stream;
}

bool draft_commit(const draft *one)
{
    return ptl_move_file(one->path, one->target);
}

void sync_file(int file)
{
    FlushFileBuffers(handle_of(file));
}

/* ---- Child processes ---- */

bool channel_send(channel link, const void *data, size_t bytes)
{
    return write(link.out, data, (unsigned)bytes) == (int)bytes;
}

bool channel_receive(channel link, void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const int got = read(link.in, (char *)data + done, (unsigned)(bytes - done));
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

/* Its processes end with this one, and show no dialog if they crash. */
static HANDLE job_of_children(void)
{
    static HANDLE job;
    if (!job) {
        JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {
            .BasicLimitInformation.LimitFlags =
                JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION};
        job = CreateJobObjectA(NULL, NULL);
        SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    }
    return job;
}

/* Gives it copies of the child's ends of the pipes. NULL if it fails. */
static HANDLE start_process(channel ends)
{
    wchar_t program[PTL_PATH_SIZE];
    char handles[64];
    SET_TEXT(handles, "%lld %lld", (long long)_get_osfhandle(ends.in),
             (long long)_get_osfhandle(ends.out));
    STARTUPINFOW start = {.cb = sizeof start,
                          .dwFlags = STARTF_USESTDHANDLES,
                          .hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE),
                          .hStdError = GetStdHandle(STD_ERROR_HANDLE)};
    PROCESS_INFORMATION started = {0};
    wchar_t *words = _wcsdup(GetCommandLineW());
    must_have_memory(words);
    const bool has_started = ptl_succeeded(
        GetModuleFileNameW(NULL, program, PTL_PATH_SIZE) &&
        SetEnvironmentVariableA(PARENT_VARIABLE, handles) &&
        SetHandleInformation(handle_of(ends.in), HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) &&
        SetHandleInformation(handle_of(ends.out), HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) &&
        CreateProcessW(program, words, NULL, NULL, TRUE, 0, NULL, NULL, &start, &started));
    free(words);
    if (!has_started)
        return NULL;
    AssignProcessToJobObject(job_of_children(), started.hProcess);
    CloseHandle(started.hThread);
    return started.hProcess;
}

static void close_channel(channel link)
{
    close(link.in);
    close(link.out);
}

bool child_start(child *one, child_task task, const void *options)
{
    (void)task, (void)options;
    int down[2], up[2];
    if (_pipe(down, PIPE_BYTES, _O_BINARY | _O_NOINHERIT) != 0)
        return false;
    if (_pipe(up, PIPE_BYTES, _O_BINARY | _O_NOINHERIT) != 0) {
        close_channel((channel){down[0], down[1]});
        return false;
    }
    const channel ours = {up[0], down[1]};
    const channel theirs = {down[0], up[1]};
    HANDLE process = start_process(theirs);
    close_channel(theirs);
    if (process)
        *one = (child){(intptr_t)process, ours};
    else
        close_channel(ours);
    return process;
}

/* A driver's own children mustn't keep a pipe open. */
static int adopt_handle(char **number)
{
    const intptr_t handle = (intptr_t)strtoll(*number, number, 10);
    SetHandleInformation((HANDLE)handle, HANDLE_FLAG_INHERIT, 0);
    return _open_osfhandle(handle, _O_BINARY | _O_NOINHERIT);
}

void run_if_child(child_task task, const void *options)
{
    char *handles = getenv(PARENT_VARIABLE);
    if (!handles)
        return;
    const int in = adopt_handle(&handles);
    task((channel){in, adopt_handle(&handles)}, options);
    exit(EXIT_OK);
}

/* Nothing can wait for an anonymous pipe. */
int child_await(const child *children, int count, double seconds)
{
    for (const double deadline = clock_ms() + seconds * 1e3;; Sleep(5)) {
        for (int i = 0; i < count; i++) {
            DWORD bytes = 0;
            if (children[i].process &&
                (!PeekNamedPipe(handle_of(children[i].link.in), NULL, 0, NULL, &bytes, NULL) ||
                 bytes > 0))
                return i;
        }
        if (clock_ms() >= deadline)
            return -1;
    }
}

void child_kill(const child *one)
{
    TerminateProcess((HANDLE)one->process, EXIT_WRONG);
}

bool child_finish(child *one, char ending[ENDING_SIZE])
{
    DWORD status = EXIT_WRONG;
    close_channel(one->link);
    WaitForSingleObject((HANDLE)one->process, INFINITE);
    GetExitCodeProcess((HANDLE)one->process, &status);
    CloseHandle((HANDLE)one->process);
    *one = (child){0};
    /* An exception's code has its top bit set. */
    format_text(ending, ENDING_SIZE,
                status >> 31 ? "crashed (exception %lX)" : "stopped with status %lu", status);
    return status == 0;
}
