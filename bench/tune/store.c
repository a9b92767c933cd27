#include "store.h"

#include "bench/cli/cli.h"
#include "bench/harness/output/file_replace.h"
#include "cl/gemm/tuning/file.h"
#include "cl/gemm/tuning/format.h"
#include "src/core/report.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

typedef struct merger {
    const char *device_line;
    const ptl_cl_tuned *changes;
    size_t count;
    FILE *draft;
    char *merged; /* the draft's text, once it is closed */
    size_t length;
    bool is_in_own_section, has_written_changes;
} merger;

static void write_changes(merger *m)
{
    for (size_t i = 0; i < m->count && !m->has_written_changes; i++) {
        char line[PTL_CL_TUNING_LINE_SIZE];
        if (m->changes[i].choice.tile.unit) {
            ptl_cl_format_tuned(&m->changes[i], line);
            fprintf(m->draft, "%s\n", line);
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
    fprintf(m->draft, "%.*s\n", (int)line->length, line->text);
    if (m->is_in_own_section)
        write_changes(m);
}

static void refuse(const char *path, const char *reason)
{
    complain("the tuning file %s %s. It is left as it is: move it away, or name another in "
             "PORTILE_TUNING_FILE",
             path, reason);
}

static void can_not_write(const char *path)
{
    complain("can't write the tuning file %s: %s", path, strerror(errno));
}

/* Makes the text of the file as it would be with the changes, or complains and returns false. */
static bool merge(const char *path, merger *m)
{
    m->draft = open_memstream(&m->merged, &m->length);
    if (!m->draft) {
        can_not_write(path);
        return false;
    }
    char *old = NULL;
    size_t bytes = 0;
    fprintf(m->draft, PTL_CL_TUNING_MAGIC " %d\n", PTL_CL_TUNING_VERSION);
    const bool is_sound = ptl_cl_read_tuning_file(path, &old, &bytes) == PORTILE_OK &&
                          ptl_cl_parse_tuning(old, bytes, merge_line, m) == PORTILE_OK;
    free(old);
    if (!m->has_written_changes) {
        fprintf(m->draft, "\n%s\n", m->device_line);
        write_changes(m);
    }
    fputs("end\n", m->draft);
    const bool is_cut_short = ferror(m->draft);
    if (fclose(m->draft) != 0 || is_cut_short)
        can_not_write(path);
    else if (!is_sound)
        refuse(path, ptl_error_sentence());
    else if (m->length > PTL_CL_TUNING_MAX_BYTES)
        refuse(path, "is full");
    else
        return true;
    return false;
}

/* Makes it if need be. Returns -1 after a complaint. */
static int open_writable_folder(const char *path)
{
    char behind_links[PATH_MAX];
    if (!realpath(path, behind_links))
        SET_TEXT(behind_links, "%s", path);
    ptl_make_folders_of(behind_links);
    const char *name = dirname(behind_links);
    const bool is_writable =
        access(name, W_OK) == 0 && (access(path, W_OK) == 0 || errno == ENOENT);
    const int folder = is_writable ? open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder < 0)
        can_not_write(path);
    return folder;
}

static void write_merged(FILE *stream, const void *content)
{
    const merger *m = content;
    fwrite(m->merged, 1, m->length, stream);
}

/* Signals wait, so that none leaves a draft behind. */
static bool replace_undisturbed(const char *path, const merger *m)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    const bool is_done = replace_file(path, write_merged, m);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return is_done;
}

/* The old file is read only now, under a lock on its folder, so that two runs keep each other's
 * entries. */
static bool update(const char *path, merger *m, bool commits)
{
    const int folder = open_writable_folder(path);
    if (folder < 0)
        return false;
    (void)flock(folder, LOCK_EX);
    const bool is_done = merge(path, m) && (!commits || replace_undisturbed(path, m));
    free(m->merged);
    close(folder);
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
