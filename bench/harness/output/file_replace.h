/* Writing a file whole or not at all. */
#ifndef BENCH_FILE_REPLACE_H
#define BENCH_FILE_REPLACE_H

#include <stdbool.h>
#include <stdio.h>

typedef void (*file_writer)(FILE *stream, const void *content);

/* Creates or replaces the file. On failure it complains, and an old file is as it was. */
bool replace_file(const char *path, file_writer writer, const void *content);

#endif
