#include "compile.h"

#include "cache.h"
#include "ptx_patch.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { KEY_SIZE = 2048, MAX_CONTEXT_DEVICES = 64 };

/* Into $PORTILE_DUMP_DIR, as gemm-fma-HASH.cl. A file of that name has the same text already. */
static void dump(const ptl_cl_root *root, const char *options, const char *key)
{
    char room[PTL_PATH_SIZE];
    const char *folder = ptl_is_privileged() ? NULL : ptl_get_variable("PORTILE_DUMP_DIR", room);
    if (!folder || !*folder)
        return;
    const char *name = root->path + strlen("cl/");
    char path[PTL_PATH_SIZE];
    const int length =
        snprintf(path, sizeof path, "%s/%.*s-%016" PRIx64 ".cl", folder, (int)strcspn(name, "."),
                 name, ptl_cl_hash(PTL_CL_HASH_START, key, strlen(key)));
    FILE *file = NULL;
    errno = ENAMETOOLONG;
    if (length < PTL_PATH_SIZE) {
        for (char *slash = strchr(path + strlen(folder) + 1, '/'); slash;
             slash = strchr(slash, '/'))
            *slash = '-';
        const int created = ptl_create_file(path);
        file = created < 0 ? NULL : fdopen(created, "wb");
        if (created >= 0 && !file) {
            (void)close(created);
            errno = ENOMEM;
        }
    }
    if (file ? !ptl_cl_write_source(root, options, file) : errno != EEXIST)
        ptl_log(PORTILE_LOG_WARNING, "%s can't be dumped to %s: %s", root->path, folder,
                strerror(errno));
}

static cl_int compile(const ptl_cl_device *device, cl_program program, const char *options)
{
    return ptl_cl.BuildProgram(program, 1, &device->hardware.id, options, NULL, NULL);
}

static cl_program create_from_binary(const ptl_cl_device *device, const unsigned char *binary,
                                     size_t bytes, cl_int *error)
{
    return ptl_cl.CreateProgramWithBinary(device->context, 1, &device->hardware.id, &bytes, &binary,
                                          NULL, error);
}

static cl_program load_cached(const ptl_cl_device *device, const char *key, const char *options)
{
    size_t bytes = 0;
    unsigned char *binary = ptl_cl_cache_load(key, &bytes);
    if (!binary)
        return NULL;
    cl_program program = create_from_binary(device, binary, bytes, NULL);
    free(binary);
    if (program && compile(device, program, options) != CL_SUCCESS) {
        (void)ptl_cl.ReleaseProgram(program);
        return NULL;
    }
    return program;
}

/* A program has one binary for each device of its context, and only ours is built. The caller frees
 * `*binary`, also on failure. */
static portile_status read_binary(ptl_cl_device *device, const char *title, cl_program program,
                                  unsigned char **binary, size_t *bytes)
{
    cl_device_id ids[MAX_CONTEXT_DEVICES];
    size_t sizes[MAX_CONTEXT_DEVICES] = {0};
    unsigned char *binaries[MAX_CONTEXT_DEVICES] = {NULL};
    size_t id_bytes = 0;
    cl_int error =
        ptl_cl.GetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof ids, (void *)ids, &id_bytes);
    if (error == CL_SUCCESS)
        error = ptl_cl.GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof sizes, sizes, NULL);
    PTL_TRY(ptl_cl_check(device, error, "asking for a program's binary"));
    const size_t count = id_bytes / sizeof(cl_device_id);
    size_t own = 0;
    while (own < count && ids[own] != device->hardware.id)
        own++;
    if (own == count || sizes[own] == 0)
        return ptl_fail(PORTILE_DRIVER_ERROR, "the driver gives no binary of %s", title);
    *bytes = sizes[own];
    *binary = binaries[own] = malloc(*bytes);
    if (!*binary)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for the binary of %s", title);
    error = ptl_cl.GetProgramInfo(program, CL_PROGRAM_BINARIES, count * sizeof *binaries,
                                  (void *)binaries, NULL);
    return ptl_cl_check(device, error, "reading a program's binary");
}

static portile_status report_rejection(const ptl_cl_device *device, cl_program program,
                                       const char *title, cl_int code)
{
    size_t bytes = 0;
    (void)ptl_cl.GetProgramBuildInfo(program, device->hardware.id, CL_PROGRAM_BUILD_LOG, 0, NULL,
                                     &bytes);
    char *log = calloc(1, bytes + 1);
    if (log)
        (void)ptl_cl.GetProgramBuildInfo(program, device->hardware.id, CL_PROGRAM_BUILD_LOG, bytes,
                                         log, NULL);
    ptl_set_error("the driver's compiler rejects %s (OpenCL error %d): %s", title, code,
                  log ? log : "");
    free(log);
    return PORTILE_UNSUPPORTED;
}

/* Releases the program, and sets it to NULL, if it doesn't build. */
static portile_status finish_program(ptl_cl_device *device, const char *title, const char *options,
                                     cl_program *program)
{
    const cl_int error = compile(device, *program, options);
    if (error == CL_SUCCESS)
        return PORTILE_OK;
    /* NVIDIA's assembler refuses with the second. */
    const bool is_rejected = error == CL_BUILD_PROGRAM_FAILURE || error == CL_INVALID_BINARY;
    const portile_status status = is_rejected ? report_rejection(device, *program, title, error)
                                              : ptl_cl_check(device, error, "compiling a program");
    (void)ptl_cl.ReleaseProgram(*program);
    *program = NULL;
    return status;
}

/* Replaces the program, whose Hopper instructions are still comments, and its binary. */
static portile_status rebuild_patched(ptl_cl_device *device, const ptl_cl_spec *spec,
                                      const char *options, unsigned char **binary, size_t *bytes,
                                      cl_program *program)
{
    (void)ptl_cl.ReleaseProgram(*program);
    *program = NULL;
    PTL_TRY(ptl_cl_patch_ptx(binary, bytes, spec->nvidia_registers));
    cl_int error = CL_SUCCESS;
    *program = create_from_binary(device, *binary, *bytes, &error);
    PTL_TRY(ptl_cl_check(device, error, "creating a program"));
    return finish_program(device, spec->root->path, options, program);
}

portile_status ptl_cl_compile(ptl_cl_device *device, const ptl_cl_spec *spec, cl_program *program)
{
    const portile_device_info *info = &device->hardware.info;
    const char *title = spec->root->path;
    char options[PTL_CL_OPTIONS_SIZE];
    char key[KEY_SIZE];
    ptl_cl_write_options(&device->hardware, spec, options);
    if (device->forced.compiles_hastily)
        strncat(options, PTL_CL_HASTY_OPTIONS, sizeof options - strlen(options) - 1);
    (void)snprintf(key, KEY_SIZE,
                   PTL_CL_CACHE_MAGIC "driver %s\ndevice %s\noptions %s\nsource %016" PRIx64 "\n",
                   info->driver, info->description, options, spec->root->hash);
    dump(spec->root, options, key);
    *program = load_cached(device, key, options);
    if (*program)
        return PORTILE_OK;

    ptl_log(PORTILE_LOG_INFO, "compiling %s for %s, with %s", title, info->name, options);
    cl_int error = CL_SUCCESS;
    *program = ptl_cl.CreateProgramWithSource(device->context, (cl_uint)spec->root->count,
                                              (const char **)spec->root->texts, NULL, &error);
    PTL_TRY(ptl_cl_check(device, error, "creating a program"));
    PTL_TRY(finish_program(device, title, options, program));
    const bool is_stored = ptl_cl_cache_is_enabled(info->driver);
    if (!spec->needs_sm_90a && !is_stored)
        return PORTILE_OK;

    size_t bytes = 0;
    unsigned char *binary = NULL;
    portile_status status = read_binary(device, title, *program, &binary, &bytes);
    if (status == PORTILE_OK && spec->needs_sm_90a)
        status = rebuild_patched(device, spec, options, &binary, &bytes, program);
    if (status == PORTILE_OK && is_stored)
        ptl_cl_cache_store(key, binary, bytes);
    free(binary);
    /* The cache alone can do without a binary. */
    return spec->needs_sm_90a || status == PORTILE_DEVICE_LOST ? status : PORTILE_OK;
}
