#include "src/core/system.h"

#include <windows.h>

#include <aclapi.h>
#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <limits.h>
#include <malloc.h>
#include <process.h>
#include <sddl.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#define SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)

enum { CACHE_LINE_BYTES = 64, MOVE_TRIES = 20, MOVE_PAUSE_MS = 25 };

typedef wchar_t wide_path[PTL_PATH_SIZE];

static void set_errno(void)
{
    switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
        errno = ENOENT;
        break;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS:
        errno = EEXIST;
        break;
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION:
    case ERROR_WRITE_PROTECT:
        errno = EACCES;
        break;
    case ERROR_DISK_FULL:
        errno = ENOSPC;
        break;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
        errno = ENOMEM;
        break;
    case ERROR_FILENAME_EXCED_RANGE:
    case ERROR_INSUFFICIENT_BUFFER:
        errno = ENAMETOOLONG;
        break;
    case ERROR_INVALID_NAME:
    case ERROR_NO_UNICODE_TRANSLATION:
        errno = EINVAL;
        break;
    default:
        errno = EIO;
    }
}

bool ptl_succeeded(bool result)
{
    if (!result)
        set_errno();
    return result;
}

static bool widen(const char *text, wchar_t *wide, size_t room)
{
    return ptl_succeeded(
        MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide, (int)room));
}

static bool narrow(const wchar_t *wide, char text[PTL_PATH_SIZE])
{
    return WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, PTL_PATH_SIZE, NULL, NULL) > 0;
}

/* ---- The process ---- */

/* Not from the C library, as the caller may have set it through another. One that is too long
 * reads as empty. */
const char *ptl_get_variable(const char *name, char room[PTL_PATH_SIZE])
{
    wchar_t wide_name[64];
    wide_path value = L"";
    if (!widen(name, wide_name, ARRAYSIZE(wide_name)))
        return NULL;
    SetLastError(ERROR_SUCCESS);
    const DWORD length = GetEnvironmentVariableW(wide_name, value, PTL_PATH_SIZE);
    if (length == 0 && GetLastError() == ERROR_ENVVAR_NOT_FOUND)
        return NULL;
    return length < PTL_PATH_SIZE && narrow(value, room) ? room : "";
}

bool ptl_is_privileged(void)
{
    return false;
}

bool ptl_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    (void)before, (void)in_parent, (void)in_child;
    return true;
}

/* From the program's folder or the system's, and never from the working folder or PATH. */
void *ptl_open_library(const char *name)
{
    return LoadLibraryExA(name, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
}

void ptl_library_error(char *text, size_t size)
{
    (void)snprintf(text, size, "Windows error %lu", GetLastError());
}

bool ptl_bind_symbol(void *library, const char *symbol, void *function)
{
    const FARPROC address = library ? GetProcAddress(library, symbol) : NULL;
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

void *ptl_allocate_aligned(size_t bytes)
{
    return _aligned_malloc(bytes, CACHE_LINE_BYTES);
}

void ptl_free_aligned(void *memory)
{
    _aligned_free(memory);
}

/* ---- The machine ---- */

/* 0 if the process may use all of them. */
static int count_chosen_cpus(void)
{
    DWORD_PTR own = 0;
    DWORD_PTR all = 0;
    (void)GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
    return own == all ? 0 : __builtin_popcountll(own);
}

int ptl_allowed_cpus(void)
{
    const int chosen = count_chosen_cpus();
    return chosen ? chosen : max(1, (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
}

int64_t ptl_cpu_quota(void)
{
    return INT_MAX;
}

int64_t ptl_cache_share(int level)
{
    DWORD bytes = 0;
    (void)GetLogicalProcessorInformation(NULL, &bytes);
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION *parts = malloc(bytes);
    if (!parts || !GetLogicalProcessorInformation(parts, &bytes))
        bytes = 0;
    int64_t share = 0;
    for (size_t i = 0; i < bytes / sizeof *parts && share == 0; i++) {
        if (parts[i].Relationship == RelationCache && parts[i].Cache.Level == level)
            share = parts[i].Cache.Size / max(1, __builtin_popcountll(parts[i].ProcessorMask));
    }
    free(parts);
    return share;
}

int64_t ptl_memory_bytes(void)
{
    MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
    return GlobalMemoryStatusEx(&memory) ? (int64_t)memory.ullTotalPhys : PTRDIFF_MAX;
}

void ptl_name_processor(char *text, size_t size)
{
    char room[PTL_PATH_SIZE];
    const char *name = ptl_get_variable("PROCESSOR_IDENTIFIER", room);
    (void)snprintf(text, size, "%s", name ? name : "unknown processor");
}

/* ---- Threads and time ---- */

void ptl_mutex_lock(ptl_mutex *mutex)
{
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void ptl_mutex_unlock(ptl_mutex *mutex)
{
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void ptl_condition_wait(ptl_condition *condition, ptl_mutex *mutex)
{
    (void)SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, INFINITE, 0);
}

void ptl_condition_signal(ptl_condition *condition)
{
    WakeConditionVariable((CONDITION_VARIABLE *)condition);
}

void ptl_condition_broadcast(ptl_condition *condition)
{
    WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}

void ptl_run_once(ptl_once *once, void (*function)(void))
{
    BOOL is_first = FALSE;
    if (InitOnceBeginInitialize((INIT_ONCE *)once, 0, &is_first, NULL) && is_first) {
        function();
        (void)InitOnceComplete((INIT_ONCE *)once, 0, NULL);
    }
}

static unsigned __stdcall run_thread(void *argument)
{
    const ptl_thread *thread = argument;
    (void)thread->run(thread->argument);
    (void)SetEvent(thread->has_finished);
    return 0;
}

/* A group has at most 64 CPUs, and before Windows 11 a process's threads all start in one. So a
 * pool fills the caller's group, and then the next. */
static void place_in_group(HANDLE thread, int number)
{
    const WORD groups = GetActiveProcessorGroupCount();
    if (groups < 2 || count_chosen_cpus() > 0)
        return;
    PROCESSOR_NUMBER caller;
    GetCurrentProcessorNumberEx(&caller);
    GROUP_AFFINITY place = {.Group = caller.Group};
    int cpus = (int)GetActiveProcessorCount(place.Group);
    while (cpus > 0 && number >= cpus) {
        number -= cpus;
        place.Group = (place.Group + 1) % groups;
        cpus = (int)GetActiveProcessorCount(place.Group);
    }
    place.Mask = cpus < 64 ? ((KAFFINITY)1 << cpus) - 1 : ~(KAFFINITY)0;
    (void)SetThreadGroupAffinity(thread, &place, NULL);
}

bool ptl_thread_start(ptl_thread *thread, int number, void *(*run)(void *), void *argument)
{
    /* A joined thread has a few instructions left, so this code must never be unloaded. */
    static const wchar_t in_this_module;
    HMODULE module = NULL;
    (void)GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                             &in_this_module, &module);
    *thread = (ptl_thread){NULL, CreateEventW(NULL, TRUE, FALSE, NULL), run, argument};
    if (!thread->has_finished)
        return false;
    thread->handle = (HANDLE)_beginthreadex(NULL, 0, run_thread, thread, 0, NULL);
    if (thread->handle)
        place_in_group(thread->handle, number);
    else
        (void)CloseHandle(thread->has_finished);
    return thread->handle != NULL;
}

/* A DLL may release its device as it is unloaded, and no thread can end meanwhile: hence the event.
 * At the process's exit, the thread has been ended without setting it: hence the handle. */
void ptl_thread_join(ptl_thread *thread)
{
    const HANDLE either[] = {thread->has_finished, thread->handle};
    (void)WaitForMultipleObjects(ARRAYSIZE(either), either, FALSE, INFINITE);
    (void)CloseHandle(thread->handle);
    (void)CloseHandle(thread->has_finished);
}

void ptl_thread_yield(void)
{
    (void)SwitchToThread();
}

int64_t ptl_nanoseconds(void)
{
    LARGE_INTEGER ticks;
    LARGE_INTEGER rate;
    (void)QueryPerformanceCounter(&ticks);
    (void)QueryPerformanceFrequency(&rate);
    return ticks.QuadPart / rate.QuadPart * 1000000000 +
           ticks.QuadPart % rate.QuadPart * 1000000000 / rate.QuadPart;
}

/* ---- Who may write ---- */

typedef struct identity {
    TOKEN_USER token;
    BYTE room[SECURITY_MAX_SID_SIZE];
} identity;

/* NULL if it can't be found. */
static PSID find_user(identity *user)
{
    HANDLE token = NULL;
    DWORD bytes = 0;
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token))
        return NULL;
    const bool is_found = GetTokenInformation(token, TokenUser, user, sizeof *user, &bytes);
    (void)CloseHandle(token);
    return is_found ? user->token.User.Sid : NULL;
}

/* The system and its administrators can write anything anyway, as root can. */
static bool is_trusted(PSID who, PSID user)
{
    return EqualSid(who, user) || IsWellKnownSid(who, WinLocalSystemSid) ||
           IsWellKnownSid(who, WinBuiltinAdministratorsSid) ||
           IsWellKnownSid(who, WinCreatorOwnerRightsSid);
}

static bool lets_others_write(ACL *list, PSID user)
{
    const DWORD writing = FILE_WRITE_DATA | FILE_APPEND_DATA | FILE_DELETE_CHILD | DELETE |
                          WRITE_DAC | WRITE_OWNER | GENERIC_WRITE | GENERIC_ALL;
    for (DWORD i = 0; i < list->AceCount; i++) {
        ACCESS_ALLOWED_ACE *entry = NULL;
        if (!GetAce(list, i, (void **)&entry))
            return true;
        if (entry->Header.AceType == ACCESS_DENIED_ACE_TYPE ||
            entry->Header.AceFlags & INHERIT_ONLY_ACE || !(entry->Mask & writing))
            continue;
        if (entry->Header.AceType != ACCESS_ALLOWED_ACE_TYPE || !is_trusted(&entry->SidStart, user))
            return true;
    }
    return false;
}

static void describe_rights(HANDLE file, ptl_file_status *status)
{
    identity found;
    PSID user = find_user(&found);
    PSID owner = NULL;
    ACL *list = NULL;
    PSECURITY_DESCRIPTOR rights = NULL;
    if (!user || GetSecurityInfo(file, SE_FILE_OBJECT,
                                 OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION, &owner,
                                 NULL, &list, NULL, &rights) != ERROR_SUCCESS)
        return;
    status->is_own = owner && is_trusted(owner, user);
    status->is_private = status->is_own && list && !lets_others_write(list, user);
    LocalFree(rights);
}

/* Rights for the user alone. The caller gives the descriptor to LocalFree(). */
static bool make_private(SECURITY_ATTRIBUTES *attributes)
{
    *attributes = (SECURITY_ATTRIBUTES){.nLength = sizeof *attributes};
    identity found;
    PSID user = find_user(&found);
    char *name = NULL;
    if (!ptl_succeeded(user && ConvertSidToStringSidA(user, &name)))
        return false;
    char rule[256];
    (void)snprintf(rule, sizeof rule, "D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;%s)", name);
    LocalFree(name);
    return ptl_succeeded(ConvertStringSecurityDescriptorToSecurityDescriptorA(
        rule, SDDL_REVISION_1, &attributes->lpSecurityDescriptor, NULL));
}

/* ---- Files ---- */

static bool find_folder(const char *below, char *path)
{
    char room[PTL_PATH_SIZE];
    const char *root = ptl_get_variable("LOCALAPPDATA", room);
    return root && *root && snprintf(path, PTL_PATH_SIZE, "%s%s", root, below) < PTL_PATH_SIZE;
}

bool ptl_find_cache_folder(char path[PTL_PATH_SIZE])
{
    return find_folder("\\portile\\cache", path);
}

bool ptl_find_data_folder(char path[PTL_PATH_SIZE])
{
    return find_folder("\\portile", path);
}

void ptl_make_folders_of(char *path)
{
    wide_path wide;
    SECURITY_ATTRIBUTES rights;
    if (!*path || !widen(path, wide, PTL_PATH_SIZE) || !make_private(&rights))
        return;
    for (wchar_t *slash = wcspbrk(wide + 1, L"/\\"); slash; slash = wcspbrk(slash + 1, L"/\\")) {
        *slash = L'\0';
        (void)CreateDirectoryW(wide, &rights);
        *slash = L'\\';
    }
    LocalFree(rights.lpSecurityDescriptor);
}

static HANDLE open_handle(const wchar_t *path, DWORD access, DWORD flags)
{
    return CreateFileW(path, access, SHARE_ALL, NULL, OPEN_EXISTING,
                       flags | FILE_FLAG_BACKUP_SEMANTICS, NULL);
}

static HANDLE handle_of(int file)
{
    return (HANDLE)_get_osfhandle(file);
}

static int descriptor_of(HANDLE handle)
{
    if (!ptl_succeeded(handle != INVALID_HANDLE_VALUE))
        return -1;
    const int file = _open_osfhandle((intptr_t)handle, _O_BINARY | _O_NOINHERIT);
    if (file < 0)
        (void)CloseHandle(handle);
    return file;
}

/* For a folder, that right is the one to add a file. */
bool ptl_can_write(const char *path)
{
    wide_path wide;
    if (!widen(path, wide, PTL_PATH_SIZE))
        return false;
    HANDLE file = open_handle(wide, FILE_WRITE_DATA, 0);
    return ptl_succeeded(file != INVALID_HANDLE_VALUE) && CloseHandle(file);
}

uint64_t ptl_file_size_limit(void)
{
    return UINT64_MAX;
}

/* While it is open, it can't be renamed or removed, so its path stays true. */
int ptl_open_folder(const char *path)
{
    wide_path wide;
    if (!widen(path, wide, PTL_PATH_SIZE))
        return -1;
    return descriptor_of(CreateFileW(wide, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE, NULL,
                                     OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL));
}

int ptl_open_file(const char *path)
{
    wide_path wide;
    return widen(path, wide, PTL_PATH_SIZE) ? descriptor_of(open_handle(wide, GENERIC_READ, 0))
                                            : -1;
}

static int create(const wchar_t *path, SECURITY_ATTRIBUTES *rights)
{
    return descriptor_of(
        CreateFileW(path, GENERIC_WRITE, FILE_SHARE_READ, rights, CREATE_NEW, 0, NULL));
}

int ptl_create_file(const char *path)
{
    wide_path wide;
    return widen(path, wide, PTL_PATH_SIZE) ? create(wide, NULL) : -1;
}

static bool describe(HANDLE file, ptl_file_status *status)
{
    const int64_t ticks_a_second = 10000000;
    const int64_t seconds_before_1970 = 11644473600;
    *status = (ptl_file_status){0};
    if (GetFileType(file) != FILE_TYPE_DISK)
        return true;
    BY_HANDLE_FILE_INFORMATION found;
    if (!ptl_succeeded(GetFileInformationByHandle(file, &found)))
        return false;
    const FILETIME written = found.ftLastWriteTime;
    status->bytes = (int64_t)found.nFileSizeHigh << 32 | found.nFileSizeLow;
    status->modified =
        ((int64_t)written.dwHighDateTime << 32 | written.dwLowDateTime) / ticks_a_second -
        seconds_before_1970;
    status->is_regular = !(found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY);
    describe_rights(file, status);
    return true;
}

bool ptl_describe_file(int file, ptl_file_status *status)
{
    return describe(handle_of(file), status);
}

void ptl_touch_file(int file)
{
    HANDLE again = ReOpenFile(handle_of(file), FILE_WRITE_ATTRIBUTES, SHARE_ALL, 0);
    if (again == INVALID_HANDLE_VALUE)
        return;
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    (void)SetFileTime(again, NULL, NULL, &now);
    (void)CloseHandle(again);
}

static bool join(int folder, const char *name, wide_path path)
{
    DWORD length = GetFinalPathNameByHandleW(handle_of(folder), path, PTL_PATH_SIZE, 0);
    if (length >= PTL_PATH_SIZE - 1)
        SetLastError(ERROR_FILENAME_EXCED_RANGE);
    if (!ptl_succeeded(length > 0 && length < PTL_PATH_SIZE - 2))
        return false;
    if (path[length - 1] != L'\\')
        path[length++] = L'\\';
    return widen(name, path + length, PTL_PATH_SIZE - length);
}

/* A link is opened as itself, and then refused. */
static HANDLE open_in(int folder, const char *name, DWORD access)
{
    wide_path path;
    if (!join(folder, name, path))
        return INVALID_HANDLE_VALUE;
    HANDLE file = open_handle(path, access, FILE_FLAG_OPEN_REPARSE_POINT);
    BY_HANDLE_FILE_INFORMATION found;
    if (file == INVALID_HANDLE_VALUE || (GetFileInformationByHandle(file, &found) &&
                                         !(found.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT)))
        return file;
    (void)CloseHandle(file);
    SetLastError(ERROR_ACCESS_DENIED);
    return INVALID_HANDLE_VALUE;
}

int ptl_open_in(int folder, const char *name)
{
    return descriptor_of(open_in(folder, name, GENERIC_READ));
}

int ptl_create_private_in(int folder, const char *name)
{
    wide_path path;
    SECURITY_ATTRIBUTES rights;
    if (!join(folder, name, path) || !make_private(&rights))
        return -1;
    const int file = create(path, &rights);
    LocalFree(rights.lpSecurityDescriptor);
    return file;
}

bool ptl_describe_in(int folder, const char *name, ptl_file_status *status)
{
    HANDLE file = open_in(folder, name, FILE_READ_ATTRIBUTES | READ_CONTROL);
    if (!ptl_succeeded(file != INVALID_HANDLE_VALUE))
        return false;
    const bool is_described = describe(file, status);
    (void)CloseHandle(file);
    return is_described;
}

/* A virus scanner or an indexer may have either file open for a moment. */
static bool move(const wchar_t *from, const wchar_t *to)
{
    for (int tries = 1; !ptl_succeeded(MoveFileExW(from, to, MOVEFILE_REPLACE_EXISTING)); tries++) {
        if (errno != EACCES || tries == MOVE_TRIES)
            return false;
        Sleep(MOVE_PAUSE_MS);
    }
    return true;
}

bool ptl_move_file(const char *from, const char *to)
{
    wide_path old_path;
    wide_path new_path;
    return widen(from, old_path, PTL_PATH_SIZE) && widen(to, new_path, PTL_PATH_SIZE) &&
           move(old_path, new_path);
}

bool ptl_rename_in(int folder, const char *from, const char *to)
{
    wide_path old_path;
    wide_path new_path;
    return join(folder, from, old_path) && join(folder, to, new_path) && move(old_path, new_path);
}

void ptl_remove_in(int folder, const char *name)
{
    wide_path path;
    if (join(folder, name, path))
        (void)DeleteFileW(path);
}

bool ptl_list_folder(int folder, bool (*visit)(int folder, const char *name, void *user),
                     void *user)
{
    wide_path pattern;
    WIN32_FIND_DATAW found;
    if (!join(folder, "*", pattern))
        return false;
    HANDLE search = FindFirstFileW(pattern, &found);
    if (!ptl_succeeded(search != INVALID_HANDLE_VALUE))
        return false;
    bool goes_on = true;
    do {
        char name[PTL_PATH_SIZE];
        goes_on = !narrow(found.cFileName, name) || visit(folder, name, user);
    } while (goes_on && FindNextFileW(search, &found));
    (void)FindClose(search);
    return goes_on;
}
