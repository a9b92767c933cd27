/* Text from outside: from a driver, a result file or the command line. */
#ifndef BENCH_TEXT_H
#define BENCH_TEXT_H

#include <stddef.h>

/* The length of the well-formed multi-byte UTF-8 character at `text`, or 0. */
int text_character_length(const char *text);

/* Copies `from` as one line of valid UTF-8 that can't steer a terminal or reorder its neighbours.
 * What doesn't fit is replaced by a checksum, so that long names still differ. `size` is 16 or
 * more. */
void text_copy_printable(char *text, size_t size, const char *from);

/* A path for read_text_file(), on any system. */
#define STANDARD_INPUT "/dev/stdin"

/* The file in UTF-8 with no byte-order mark, however an editor or a shell saved it. The caller
 * frees it. Complains and returns NULL if it is unreadable, empty or huge. */
char *read_text_file(const char *path, size_t *length);

#endif
