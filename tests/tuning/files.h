/* Tuning files for the tests. Each function fails the test if it can't do its job. */
#ifndef TESTS_TUNING_FILES_H
#define TESTS_TUNING_FILES_H

#include "tests/support.h"

typedef struct file_text {
    char text[4096];
} file_text;

file_text read_text(const char *path);
file_text read_sample(void);
/* Replaces the first `old`, which must be there. */
file_text edited(file_text given, const char *old, const char *replacement);

/* A Check fixture: an empty folder, with $PORTILE_TUNING_FILE naming `tuning_path` in it. */
extern char tuning_path[];
void make_tuning_folder(void);
void remove_tuning_folder(void);
void write_tuning_file(file_text content);

#endif
