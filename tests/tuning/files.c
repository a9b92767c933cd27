#include "files.h"

#include <stdio.h>
#include <stdlib.h>

static folder scratch;
char tuning_path[sizeof scratch.path + 16];

file_text read_text(const char *path)
{
    file_text read = {""};
    FILE *file = fopen(path, "r");
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_lt(fread(read.text, 1, sizeof read.text, file), sizeof read.text);
    fclose(file);
    return read;
}

file_text read_sample(void)
{
    const char *path = getenv("TUNING_SAMPLE");
    ck_assert_msg(path, "TUNING_SAMPLE must name version-1.txt");
    return read_text(path);
}

file_text edited(file_text given, const char *old, const char *replacement)
{
    const char *found = strstr(given.text, old);
    ck_assert_msg(found, "the text lacks \"%s\"", old);
    file_text made;
    ck_assert_int_lt(snprintf(made.text, sizeof made.text, "%.*s%s%s", (int)(found - given.text),
                              given.text, replacement, found + strlen(old)),
                     sizeof made.text);
    return made;
}

void make_tuning_folder(void)
{
    scratch = make_folder();
    snprintf(tuning_path, sizeof tuning_path, "%s/tuning.txt", scratch.path);
    setenv("PORTILE_TUNING_FILE", tuning_path, 1);
}

void remove_tuning_folder(void)
{
    remove_folder(&scratch);
}

void write_tuning_file(file_text content)
{
    write_in(&scratch, "tuning.txt", content.text);
}
