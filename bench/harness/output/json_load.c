#include "json_load.h"

#include "bench/cli/cli.h"
#include "bench/results/published.h"
#include "text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* With the limit on bytes, this keeps any file within 256 MiB of memory. Jansson spends up to 330
 * bytes on a value, and a row of results has 21. */
enum { MOST_VALUES = 500000 };

/* Jansson would report a shortage as a fault in the text. */
static void *allocate_or_exit(size_t bytes)
{
    return must_allocate(bytes, 1);
}

/* A container holds one value more than its commas, unless it is empty. */
static size_t count_values(const char *text, size_t length)
{
    size_t count = 1;
    bool is_in_string = false, has_just_opened = false;
    for (size_t i = 0; i < length; i++) {
        const char c = text[i];
        if (is_in_string) {
            is_in_string = c != '"';
            i += c == '\\';
        } else if (!isspace((unsigned char)c)) {
            count += c == ',' || (has_just_opened && c != ']' && c != '}');
            has_just_opened = c == '[' || c == '{';
            is_in_string = c == '"';
        }
    }
    return count;
}

static json_t *parse(const char *path, const char *text, size_t length)
{
    if (count_values(text, length) > MOST_VALUES) {
        complain("%s is too large: the limit is %d values", path, MOST_VALUES);
        return NULL;
    }
    json_set_alloc_funcs(allocate_or_exit, free);
    /* JSON has one kind of number, and a count of operations may be beyond 64 bits. */
    json_error_t error;
    json_t *root =
        json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &error);
    if (root)
        return root;
    char cause[sizeof error.text];
    text_copy_printable(cause, sizeof cause, error.text);
    if (memchr(text, '\0', length))
        complain("%s holds zero bytes, so it isn't JSON in UTF-8, or in UTF-16 with a byte-order "
                 "mark",
                 path);
    else
        complain("%s isn't valid JSON: line %d, column %d: %s", path, error.line, error.column,
                 cause);
    return NULL;
}

json_t *load_json(const char *path)
{
    for (const published_file *file = published_files; file->name; file++)
        if (strcmp(path, file->name) == 0)
            return parse(path, file->json, strlen(file->json));
    size_t length;
    char *text = read_text_file(path, &length);
    json_t *root = text ? parse(path, text, length) : NULL;
    free(text);
    return root;
}
