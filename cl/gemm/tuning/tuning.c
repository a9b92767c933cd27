#include "tuning.h"

#include "file.h"
#include "space.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* What follows it in a device's line changes with an update, and what precedes it doesn't. */
#define VERSIONS_MARK " | driver "

/* It doesn't name Portile's release, so that a file outlives an upgrade. */
void ptl_cl_write_device_line(const ptl_cl_device *device, char line[PTL_CL_TUNING_LINE_SIZE])
{
    const portile_device_info *info = &device->hardware.info;
    /* The description and the driver have under 256 bytes each. */
    char *to = line + sprintf(line, "device %s | %" PRId64 " compute units | units",
                              info->description, (int64_t)info->compute_units);
    for (int index = 0; index < PTL_CL_UNITS; index++) {
        if (device->unit_local_bytes[index] > 0)
            to += sprintf(to, " %s", ptl_cl_unit_names[index]);
    }
    (void)sprintf(to, " | work space %" PRId64 VERSIONS_MARK "%s", device->workspace_limit,
                  info->driver);
    for (char *c = line; *c; c++) {
        if ((unsigned char)*c < ' ' || (unsigned char)*c > '~')
            *c = '?';
    }
}

typedef struct loader {
    ptl_cl_device *device;
    const char *path;
    char device_line[PTL_CL_TUNING_LINE_SIZE];
    bool is_in_own_section, has_own_section, has_outdated_section;
    ptl_cl_space spaces[2]; /* without a sparse operand, and with one */
    size_t capacity;
} loader;

/* The entries stay sorted, and a class's last line wins. */
static bool insert(loader *l, const ptl_cl_tuned *entry)
{
    ptl_cl_tuning *tuning = &l->device->tuning;
    size_t at = 0;
    while (at < tuning->count &&
           ptl_cl_compare_classes(&tuning->entries[at].products, &entry->products) < 0)
        at++;
    if (!ptl_cl_find_tuned(tuning, &entry->products)) {
        if (tuning->count == l->capacity) {
            ptl_cl_tuned *larger = realloc(tuning->entries, (2 * l->capacity + 16) * sizeof *entry);
            if (!larger)
                return false;
            tuning->entries = larger;
            l->capacity = 2 * l->capacity + 16;
        }
        memmove(&tuning->entries[at + 1], &tuning->entries[at],
                (tuning->count++ - at) * sizeof *entry);
    }
    tuning->entries[at] = *entry;
    return true;
}

/* The file only ever selects a tile that the library lists itself. */
static void take_product(loader *l, const ptl_cl_line *line)
{
    ptl_cl_tuned entry = line->entry;
    const ptl_tile *listed = ptl_cl_find_nearest(
        &l->spaces[ptl_cl_has_sparse_operand((int)entry.products.mode)], &entry.choice.tile);
    if (!listed) {
        ptl_log(PORTILE_LOG_WARNING,
                "line %d of the tuning file %s is ignored: %s has no such tile", line->number,
                l->path, l->device->hardware.info.name);
        return;
    }
    entry.choice.tile = *listed;
    if (!insert(l, &entry))
        ptl_log(PORTILE_LOG_WARNING,
                "line %d of the tuning file %s is ignored: there is no host memory for it",
                line->number, l->path);
}

static void take_line(void *user, const ptl_cl_line *line)
{
    loader *l = user;
    if (line->kind == PTL_CL_LINE_DEVICE) {
        const size_t lasting = (size_t)(strstr(l->device_line, VERSIONS_MARK) - l->device_line) + 2;
        l->is_in_own_section = ptl_cl_line_is(line, l->device_line);
        l->has_own_section |= l->is_in_own_section;
        l->has_outdated_section |=
            line->length > lasting && memcmp(line->text, l->device_line, lasting) == 0;
    } else if (l->is_in_own_section && line->kind == PTL_CL_LINE_PRODUCT) {
        take_product(l, line);
    } else if (l->is_in_own_section && line->length > 0 && *line->text != '#') {
        ptl_log(PORTILE_LOG_WARNING,
                "line %d of the tuning file %s is ignored: this release doesn't know its words",
                line->number, l->path);
    }
}

static void log_result(const loader *l)
{
    const char *name = l->device->hardware.info.name;
    if (l->has_own_section)
        ptl_log(PORTILE_LOG_INFO, "%s takes %zu tuned choices from %s", name,
                l->device->tuning.count, l->path);
    else if (l->has_outdated_section)
        ptl_log(PORTILE_LOG_WARNING,
                "the tuning file %s is ignored: %s was tuned with another driver; run "
                "'portile tune' again",
                l->path, name);
    else
        ptl_log(PORTILE_LOG_INFO,
                "the tuning file %s is ignored: it is for other devices or options than %s's",
                l->path, name);
}

static portile_status load_text(ptl_cl_device *device, const char *path, const char *text,
                                size_t bytes)
{
    loader *l = calloc(1, sizeof *l);
    if (!l)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "needs more host memory than is free");
    l->device = device;
    l->path = path;
    ptl_cl_write_device_line(device, l->device_line);
    ptl_cl_list_space(device, false, &l->spaces[0]);
    ptl_cl_list_space(device, true, &l->spaces[1]);
    const portile_status status = ptl_cl_parse_tuning(text, bytes, take_line, l);
    if (status == PORTILE_OK)
        log_result(l);
    free(l);
    return status;
}

void ptl_cl_load_tuning(ptl_cl_device *device)
{
    char path[PTL_CL_TUNING_PATH_SIZE];
    if (!ptl_cl_find_tuning_file(path))
        return;
    char *text = NULL;
    size_t bytes = 0;
    portile_status status = ptl_cl_read_tuning_file(path, &text, &bytes);
    if (status == PORTILE_OK && bytes > 0)
        status = load_text(device, path, text, bytes);
    if (status != PORTILE_OK)
        ptl_log(PORTILE_LOG_WARNING, "the tuning file %s is ignored: it %s", path,
                ptl_error_sentence());
    free(text);
}

static int compare_with_entry(const void *products, const void *entry)
{
    return ptl_cl_compare_classes(products, &((const ptl_cl_tuned *)entry)->products);
}

const ptl_cl_tuned *ptl_cl_find_tuned(const ptl_cl_tuning *tuning, const ptl_cl_class *products)
{
    if (tuning->count == 0)
        return NULL;
    return bsearch(products, tuning->entries, tuning->count, sizeof *tuning->entries,
                   compare_with_entry);
}
