#include "clblast_tuning.h"

#include "bench/cli/cli.h"
#include "bench/system/system.h"
#include "cl/runtime/device.h"
#include "tests/sweep/clblast.h"

#include <string.h>

enum { MISSING_PARAMETER = -2047, NEVER_REACHED = 1 << 20 };

typedef struct applied_file {
    cl_device_id device;
    clblast_file file;
} applied_file;

static applied_file *applied;
static size_t applied_count;

static cl_device_id id_of(const target *where)
{
    return target_cl_device(where)->hardware.id;
}

static int override(const target *where, const clblast_file *file)
{
    int (*override_parameters)(cl_device_id device, const char *kernel, int precision, size_t count,
                               const char **names, const size_t *values);
    if (!ptl_bind_symbol(ptl_open_library(CLBLAST_LIBRARY), "CLBlastOverrideParameters",
                         &override_parameters))
        return CLBLAST_NOT_IMPLEMENTED;
    const char *names[CLBLAST_MOST_PARAMETERS];
    for (size_t i = 0; i < file->count; i++)
        names[i] = file->names[i];
    return override_parameters(id_of(where), file->kernel, 8 * portile_dtype_size(file->dtype),
                               file->count, names, file->values);
}

static applied_file *find(const target *where, portile_dtype dtype, const char *kernel)
{
    for (size_t i = 0; i < applied_count; i++)
        if (applied[i].device == id_of(where) && applied[i].file.dtype == dtype &&
            strcmp(applied[i].file.kernel, kernel) == 0)
            return &applied[i];
    return NULL;
}

static bool apply_if_best(const target *where, const clblast_file *file)
{
    applied_file *best = find(where, file->dtype, file->kernel);
    if (best && best->file.cost <= file->cost)
        return true;
    const int status = override(where, file);
    if (status == CLBLAST_NOT_IMPLEMENTED)
        complain("%s is for CLBlast, and " CLBLAST_LIBRARY " is not installed", file->path);
    else if (status == MISSING_PARAMETER)
        complain("CLBlast rejects %s: it lacks a parameter of %s", file->path, file->kernel);
    else if (status != CLBLAST_SUCCESS)
        complain("CLBlast rejects %s with status %d", file->path, status);
    if (status != CLBLAST_SUCCESS)
        return false;
    if (!best) {
        applied = must_grow(applied, applied_count, sizeof *applied);
        best = &applied[applied_count++];
    }
    *best = (applied_file){id_of(where), *file};
    best->file.path = NULL;
    return true;
}

bool clblast_file_is_for(const clblast_file *file, const portile_device_info *info)
{
    return strcmp(info->name, "cpu") != 0 && strcmp(file->device, info->description) == 0;
}

bool clblast_tune(const target *where, const clblast_file *files, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (clblast_file_is_for(&files[i], &where->info) && !apply_if_best(where, &files[i]))
            return false;
    /* Without it, a report would call CLBlast tuned where it hardly is. */
    for (size_t i = 0; i < count; i++) {
        if (clblast_file_is_for(&files[i], &where->info) && !find(where, files[i].dtype, "Xgemm")) {
            complain("%s tunes only %s; give a file from clblast_tuner_xgemm for %s too",
                     files[i].path, files[i].kernel, portile_dtype_name(files[i].dtype));
            return false;
        }
    }
    return true;
}

const clblast_file *clblast_tuned(const target *where, portile_dtype dtype, const char *kernel)
{
    const applied_file *found = find(where, dtype, kernel);
    return found ? &found->file : NULL;
}

size_t clblast_parameter(const clblast_file *file, const char *name)
{
    for (size_t i = 0; i < file->count; i++)
        if (strcmp(file->names[i], name) == 0)
            return file->values[i];
    return 0;
}

void clblast_describe_tuning(const target *where, char *text, size_t size)
{
    text[0] = '\0';
    for (size_t i = 0; i < applied_count; i++) {
        const size_t used = strlen(text);
        if (applied[i].device == id_of(where))
            format_text(text + used, size - used, "%s %s %s",
                        used > 0 ? "," : "tuned:", portile_dtype_name(applied[i].file.dtype),
                        applied[i].file.kernel);
    }
}

int clblast_choose_kernel(const target *where, portile_dtype dtype, bool takes_main)
{
    return override(where, &(clblast_file){.dtype = dtype,
                                           .kernel = "GemmRoutine",
                                           .names = {CLBLAST_THRESHOLD},
                                           .values = {takes_main ? 0 : NEVER_REACHED},
                                           .count = 1});
}
