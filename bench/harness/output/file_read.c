#include "file_read.h"

#include "bench/cli/cli.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_FILE = 16 << 20 };

/* Into a buffer of LARGEST_FILE + 1 bytes, as a pipe can't tell its size beforehand. */
static bool read_bytes(const char *path, char *bytes, size_t *length)
{
    FILE *file = fopen(path, "rb");
    if (!file) {
        complain("can't read %s: %s", path, strerror(errno));
        return false;
    }
    *length = fread(bytes, 1, LARGEST_FILE + 1, file);
    const bool failed = ferror(file);
    if (failed)
        complain("can't read %s: %s", path, strerror(errno));
    else if (*length > LARGEST_FILE)
        complain("%s is too large: the limit is %d MiB", path, LARGEST_FILE >> 20);
    else if (*length == 0)
        complain("%s is empty", path);
    fclose(file);
    return !failed && *length > 0 && *length <= LARGEST_FILE;
}

/* Windows PowerShell's > writes UTF-16. */
static char *from_utf16(const char *path, char *bytes, size_t *length)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1) {
        complain("%s is in UTF-16, which this system can't convert; save it as UTF-8", path);
        return NULL;
    }
    size_t room = 2 * *length;
    char *text = must_allocate(room + 1, 1);
    char *end = text;
    const bool failed = iconv(converter, &bytes, length, &end, &room) == (size_t)-1;
    iconv_close(converter);
    *length = (size_t)(end - text);
    if (!failed)
        return text;
    complain("%s starts as UTF-16, but is damaged or cut short", path);
    free(text);
    return NULL;
}

char *read_text_file(const char *path, size_t *length)
{
    char *bytes = must_allocate(LARGEST_FILE + 1, 1);
    if (!read_bytes(path, bytes, length)) {
        free(bytes);
        return NULL;
    }
    if (strncmp(bytes, "\xff\xfe", 2) == 0 || strncmp(bytes, "\xfe\xff", 2) == 0) {
        char *text = from_utf16(path, bytes, length);
        free(bytes);
        return text;
    }
    if (strncmp(bytes, "\xef\xbb\xbf", 3) == 0) {
        *length -= 3;
        memmove(bytes, bytes + 3, *length);
    }
    return bytes;
}
