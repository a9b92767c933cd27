#include "options.h"

#include "src/backends.h"
#include "src/core/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIB (INT64_C(1) << 20)
#define DEFAULT_WORKSPACE (256 * MIB)
#define MIN_WORKSPACE (4 * MIB)

enum {
    MAX_THREADS = 1024,
    MAX_STRUCT_SIZE = 4096 /* a larger size is an uninitialised field, not a later release */
};

static portile_status check_size(const char *name, size_t given_size, size_t first_size)
{
    if (given_size < first_size || given_size > MAX_STRUCT_SIZE)
        return ptl_fail(PORTILE_INVALID,
                        "%s has size %zu where %zu is expected; start from the struct's _INIT",
                        name, given_size, first_size);
    return PORTILE_OK;
}

portile_status ptl_read_sized(const char *name, const void *given, size_t given_size, void *options,
                              size_t size, size_t first_size)
{
    PTL_TRY(check_size(name, given_size, first_size));
    for (size_t byte = size; byte < given_size; byte++) {
        if (((const unsigned char *)given)[byte] != 0)
            return ptl_fail(PORTILE_UNSUPPORTED,
                            "%s has size %zu and sets a field past the %zu bytes that Portile %s "
                            "knows",
                            name, given_size, size, portile_version());
    }
    memcpy(options, given, given_size < size ? given_size : size);
    return PORTILE_OK;
}

portile_status ptl_write_info(const portile_device_info *info, portile_device_info *given)
{
    const uint32_t given_size = given->size;
    PTL_TRY(check_size("info", given_size, sizeof *info));
    memset(given, 0, given_size);
    *given = *info;
    given->size = given_size;
    return PORTILE_OK;
}

static portile_status resolve_threads(int32_t given, int *threads)
{
    if (given < 0 || given > MAX_THREADS)
        return ptl_fail(PORTILE_INVALID, "options.threads is %d; it must be from 0 to %d",
                        (int)given, MAX_THREADS);
    *threads = given;
    char room[PTL_PATH_SIZE];
    const char *text = ptl_get_variable("PORTILE_THREADS", room);
    if (given != 0 || !text || !*text)
        return PORTILE_OK;
    char *end = NULL;
    const long value = strtol(text, &end, 10);
    if (*end != '\0' || value < 0 || value > MAX_THREADS)
        return ptl_fail(PORTILE_INVALID,
                        "PORTILE_THREADS is \"%s\"; it must be a number from 0 to %d", text,
                        MAX_THREADS);
    *threads = (int)value;
    return PORTILE_OK;
}

static const char *find_unit(const ptl_backend *backend, const char *word, size_t length)
{
    for (const char *const *unit = backend->unit_names; *unit; unit++) {
        if (strlen(*unit) == length && strncmp(*unit, word, length) == 0)
            return *unit;
    }
    return NULL;
}

static portile_status require_known_unit(const char *source, const char *word, size_t length)
{
    char known[128] = "";
    for (const ptl_backend *const *backend = ptl_backends; *backend; backend++) {
        if (find_unit(*backend, word, length))
            return PORTILE_OK;
        for (const char *const *unit = (*backend)->unit_names; *unit; unit++) {
            const size_t used = strlen(known);
            (void)snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", *unit);
        }
    }
    return ptl_fail(PORTILE_INVALID, "%s names the unknown unit \"%.*s\"; the units are %s", source,
                    (int)length, word, known);
}

/* One list caps every back end: each takes the last of its own names and ignores the others'. */
static portile_status resolve_unit_cap(const ptl_backend *backend, const char *given,
                                       const char **cap)
{
    const char *source = *given ? "options.kernels" : "PORTILE_KERNELS";
    char room[PTL_PATH_SIZE];
    const char *list = *given ? given : ptl_get_variable("PORTILE_KERNELS", room);
    *cap = NULL;
    while (list && *list) {
        const size_t length = strcspn(list, ", ");
        const char *unit = find_unit(backend, list, length);
        if (unit)
            *cap = unit;
        else if (length > 0)
            PTL_TRY(require_known_unit(source, list, length));
        list += length + (list[length] != '\0');
    }
    return PORTILE_OK;
}

portile_status ptl_resolve_settings(const ptl_backend *backend, const portile_device_options *given,
                                    ptl_settings *settings)
{
    portile_device_options options = PORTILE_DEVICE_OPTIONS_INIT;
    PTL_TRY(PTL_READ_OPTIONS(given, &options));
    if (options.workspace_bytes != 0 && options.workspace_bytes < MIN_WORKSPACE)
        return ptl_fail(PORTILE_INVALID,
                        "options.workspace_bytes is %" PRId64 "; it must be 0 or at least %" PRId64,
                        options.workspace_bytes, MIN_WORKSPACE);
    if (!memchr(options.kernels, '\0', sizeof options.kernels))
        return ptl_fail(PORTILE_INVALID, "options.kernels does not end within its %zu bytes",
                        sizeof options.kernels);
    settings->workspace_bytes =
        options.workspace_bytes ? options.workspace_bytes : DEFAULT_WORKSPACE;
    PTL_TRY(resolve_threads(options.threads, &settings->threads));
    return resolve_unit_cap(backend, options.kernels, &settings->unit_cap);
}
