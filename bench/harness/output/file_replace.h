/* Writing a file whole or not at all. */
#ifndef BENCH_FILE_REPLACE_H
#define BENCH_FILE_REPLACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* Whether both paths lead to one existing file, by any link. */
bool is_same_file(const char *one, const char *other);

/* Creates or replaces the file. On failure it complains, and an old file is as it was. */
bool replace_file(const char *path, const char *text, size_t length);

/* The same for text that needn't be held in memory. */
typedef void (*file_writer)(FILE *stream, const void *content);
bool replace_file_with(const char *path, file_writer writer, const void *content);

#endif
