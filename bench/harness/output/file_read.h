/* A text file, however an editor or a shell saved it. */
#ifndef BENCH_FILE_READ_H
#define BENCH_FILE_READ_H

#include <stddef.h>

/* The file in UTF-8, with no byte-order mark. The caller frees it. Complains and returns NULL if
 * it is unreadable, empty or huge. */
char *read_text_file(const char *path, size_t *length);

#endif
