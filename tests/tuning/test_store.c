/* Saving: only the changed classes change, and a failure changes nothing. */
#include "bench/tune/store.h"
#include "cl/gemm/tuning/format.h"
#include "files.h"

#include <glob.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

/* The state of one forked test: the sample's first device, and its only entry. */
static char device[PTL_CL_TUNING_LINE_SIZE], entry_line[PTL_CL_TUNING_LINE_SIZE];
static ptl_cl_tuned entry;

static void keep_first(void *user, const ptl_cl_line *line)
{
    (void)user;
    if (line->kind == PTL_CL_LINE_DEVICE && !*device)
        snprintf(device, sizeof device, "%.*s", (int)line->length, line->text);
    if (line->kind == PTL_CL_LINE_PRODUCT && !*entry_line) {
        snprintf(entry_line, sizeof entry_line, "%.*s\n", (int)line->length, line->text);
        entry = line->entry;
    }
}

static void start_with_the_sample(void)
{
    const file_text sample = read_sample();
    make_tuning_folder();
    write_tuning_file(sample);
    assert_ok(ptl_cl_parse_tuning(sample.text, strlen(sample.text), keep_first, NULL));
}

static void assert_file_is(file_text expected)
{
    const file_text found = read_text(tuning_path);
    ck_assert_msg(strcmp(found.text, expected.text) == 0, "%s", found.text);
}

FIXTURE(start_with_the_sample, remove_tuning_folder)

TEST(a_change_replaces_its_class_alone)
{
    entry.choice.slices = 7;
    ck_assert(store_save(tuning_path, device, &entry, 1));
    assert_file_is(edited(read_sample(), "slices=2", "slices=7"));
    entry.choice = (ptl_cl_choice){0};
    ck_assert(store_save(tuning_path, device, &entry, 1));
    assert_file_is(edited(read_sample(), entry_line, ""));
}

TEST(another_device_gets_a_section_and_later_lines_stay)
{
    const file_text later = edited(read_sample(), "unit=wgmma", "unit=warp-drive");
    write_tuning_file(later);
    ck_assert(store_save(tuning_path, "device New", &entry, 1));
    assert_file_is(edited(edited(later, "end\n", "\ndevice New\nLINEend\n"), "LINE", entry_line));
}

TEST(a_first_save_makes_the_folders)
{
    char path[1024];
    snprintf(path, sizeof path, "%s.d/portile/tuning.txt", tuning_path);
    ck_assert(store_is_usable(path));
    ck_assert_int_ne(access(path, F_OK), 0);
    ck_assert(store_save(path, "device New", &entry, 1));
    ck_assert_int_eq(rename(path, tuning_path), 0);
    assert_file_is(
        edited((file_text){"portile-tuning 1\n\ndevice New\nLINEend\n"}, "LINE", entry_line));
}

TEST(a_file_that_can_not_be_read_is_not_overwritten)
{
    const file_text later = edited(read_sample(), "tuning 1", "tuning 2");
    write_tuning_file(later);
    ck_assert(!store_is_usable(tuning_path));
    ck_assert(!store_save(tuning_path, device, &entry, 1));
    assert_file_is(later);
}

TEST(a_write_that_fails_keeps_the_old_file_and_leaves_no_draft)
{
    struct rlimit before;
    ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &before), 0);
    /* Check logs each assertion to a file, so none may come between these. */
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, before.rlim_max});
    const bool is_saved = store_save(tuning_path, "device New", &entry, 1);
    setrlimit(RLIMIT_FSIZE, &before);
    ck_assert(!is_saved);
    assert_file_is(read_sample());
    ck_assert_int_eq(chdir(dirname(tuning_path)), 0);
    glob_t found;
    ck_assert_int_eq(glob(".[!.]*", 0, NULL, &found), GLOB_NOMATCH);
    globfree(&found);
}
