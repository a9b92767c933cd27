#include "store.h"

#include "bench/cli/cli.h"
#include "bench/harness/output/file_replace.h"
#include "bench/system/system.h"
#include "cl/gemm/tuning/file.h"
#include "cl/gemm/tuning/format.h"
#include "src/core/report.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct merger {
    const char *device_line;
    const ptl_cl_tuned *changes;
    size_t count;
    char *merged;
    size_t length;
    bool is_in_own_section, has_written_changes;
} merger;

static void add_line(merger *m, const char *text, size_t length)
{
    for (size_t i = 0; i <= length; i++) {
        m->merged = must_grow(m->merged, m->length, 1);
        m->merged[m->length++] = i < length ? text[i] : '\n';
    }
}

static void add_text(merger *m, const char *text)
{
    add_line(m, text, strlen(text));
}

static void write_changes(merger *m)
{
    for (size_t i = 0; i < m->count && !m->has_written_changes; i++) {
        char line[PTL_CL_TUNING_LINE_SIZE];
        if (m->changes[i].choice.tile.unit) {
            ptl_cl_format_tuned(&m->changes[i], line);
            add_text(m, line);
        }
    }
    m->has_written_changes = true;
}

static void merge_line(void *user, const ptl_cl_line *line)
{
    merger *m = user;
    if (line->kind == PTL_CL_LINE_DEVICE)
        m->is_in_own_section = ptl_cl_line_is(line, m->device_line);
    for (size_t i = 0; m->is_in_own_section && line->kind == PTL_CL_LINE_PRODUCT && i < m->count;
         i++)
        if (ptl_cl_compare_classes(&m->changes[i].products, &line->entry.products) == 0)
            return;
    add_line(m, line->text, line->length);
    if (m->is_in_own_section)
        write_changes(m);
}

static void refuse(const char *path, const char *reason)
{
    complain("the tuning file %s %s. It is left as it is: move it away, or name another in "
             "PORTILE_TUNING_FILE",
             path, reason);
}

/* Makes the text of the file as it would be with the changes, or complains and returns false. */
static bool merge(const char *path, merger *m)
{
    char *old = NULL;
    size_t bytes = 0;
    char header[64];
    SET_TEXT(header, PTL_CL_TUNING_MAGIC " %d", PTL_CL_TUNING_VERSION);
    add_text(m, header);
    const bool is_sound = ptl_cl_read_tuning_file(path, &old, &bytes) == PORTILE_OK &&
                          ptl_cl_parse_tuning(old, bytes, merge_line, m) == PORTILE_OK;
    free(old);
    if (!m->has_written_changes) {
        add_text(m, "");
        add_text(m, m->device_line);
        write_changes(m);
    }
    add_text(m, "end");
    if (!is_sound)
        refuse(path, ptl_error_sentence());
    else if (m->length > PTL_CL_TUNING_MAX_BYTES)
        refuse(path, "is full");
    else
        return true;
    return false;
}

static void write_merged(FILE *stream, const void *content)
{
    const merger *m = content;
    fwrite(m->merged, 1, m->length, stream);
}

/* So that no interruption leaves a draft behind. */
static bool replace_undisturbed(const char *path, const merger *m)
{
    hold_interruptions(true);
    const bool is_done = replace_file(path, write_merged, m);
    hold_interruptions(false);
    return is_done;
}

/* The old file is read only now, under a lock on its folder, so that two runs keep each other's
 * entries. */
static bool update(const char *path, merger *m, bool commits)
{
    const intptr_t lock = lock_folder_of(path);
    if (lock < 0) {
        complain("can't write the tuning file %s: %s", path, strerror(errno));
        return false;
    }
    const bool is_done = merge(path, m) && (!commits || replace_undisturbed(path, m));
    free(m->merged);
    unlock_folder(lock);
    return is_done;
}

bool store_is_usable(const char *path)
{
    return update(path, &(merger){.device_line = "device"}, false);
}

bool store_save(const char *path, const char *device_line, const ptl_cl_tuned *changes,
                size_t count)
{
    return update(path, &(merger){.device_line = device_line, .changes = changes, .count = count},
                  true);
}
