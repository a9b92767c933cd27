#include "text.h"

#include "bench/cli/cli.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int decode(const char *text, unsigned long *code)
{
    static const unsigned long smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return 0;
    const int length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    *code &= 0x7fu >> length;
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fu);
    }
    const bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code >= smallest[length] && *code <= 0x10ffff && !is_surrogate ? length : 0;
}

int text_character_length(const char *text)
{
    unsigned long code;
    return decode(text, &code);
}

static bool is_printable(unsigned long code)
{
    const bool is_control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    const bool steers_layout =
        (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    const bool breaks_xml = code == 0xfffe || code == 0xffff;
    return !is_control && !steers_layout && !breaks_xml;
}

/* FNV-1a. */
static unsigned checksum(const char *text)
{
    uint32_t sum = 2166136261u;
    for (; *text; text++)
        sum = (sum ^ (unsigned char)*text) * 16777619u;
    return sum;
}

void text_copy_printable(char *text, size_t size, const char *from)
{
    const bool fits = strlen(from) < size;
    const size_t room = size - (fits ? 1 : sizeof "…#12345678");
    size_t used = 0;
    for (const char *at = from; *at;) {
        unsigned long code;
        const int wide = decode(at, &code);
        const size_t length = wide > 0 ? (size_t)wide : 1;
        if (used + length > room)
            break;
        if ((wide > 0 || (unsigned char)*at < 0x80) && is_printable(code)) {
            memcpy(text + used, at, length);
            used += length;
        } else {
            text[used++] = strchr("\t\n\r", *at) ? ' ' : '?';
        }
        at += length;
    }
    text[used] = '\0';
    if (!fits)
        format_text(text + used, size - used, "…#%08x", checksum(from));
}

/* ---- Files ---- */

enum { LARGEST_FILE = 16 << 20 };

/* Into a buffer of LARGEST_FILE + 1 bytes, as a pipe can't tell its size beforehand. */
static bool read_bytes(const char *path, char *bytes, size_t *length)
{
    const bool is_piped = strcmp(path, STANDARD_INPUT) == 0;
    FILE *file = is_piped ? stdin : fopen(path, "rb");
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
    if (!is_piped)
        fclose(file);
    return !failed && *length > 0 && *length <= LARGEST_FILE;
}

/* Returns the new end of the text. */
static char *encode(char *end, unsigned long code)
{
    static const unsigned char marks[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *end++ = (char)(marks[more] | code >> 6 * more);
    while (more-- > 0)
        *end++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return end;
}

/* Windows PowerShell's > writes UTF-16, and Windows has no iconv(). */
static char *from_utf16(const char *path, const unsigned char *bytes, size_t *length)
{
    const size_t high = bytes[0] == 0xff;
    char *text = must_allocate(2 * *length + 1, 1);
    char *end = text;
    unsigned long lead = 0; /* the first of a surrogate pair */
    bool is_sound = *length % 2 == 0;
    for (size_t at = 2; is_sound && at < *length; at += 2) {
        const unsigned long unit = (unsigned long)bytes[at + high] << 8 | bytes[at + 1 - high];
        const bool leads = unit >> 10 == 0xd800 >> 10;
        is_sound = (unit >> 10 == 0xdc00 >> 10) == (lead != 0);
        if (!leads)
            end = encode(end, lead ? 0x10000 + ((lead & 0x3ff) << 10 | (unit & 0x3ff)) : unit);
        lead = leads ? unit : 0;
    }
    *length = (size_t)(end - text);
    if (is_sound && !lead)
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
        char *text = from_utf16(path, (const unsigned char *)bytes, length);
        free(bytes);
        return text;
    }
    if (strncmp(bytes, "\xef\xbb\xbf", 3) == 0) {
        *length -= 3;
        memmove(bytes, bytes + 3, *length);
    }
    return bytes;
}
