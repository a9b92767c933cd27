#include "cli.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("portile: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

void format_text(char *text, size_t size, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
}

int next_argument(int argc, char **argv, const char *letters, const struct option *options)
{
    const char *word = optind < argc ? argv[optind] : "";
    const int option = getopt_long(argc, argv, letters, options, NULL);
    if (option == OPTIONS_END && optind < argc && letters[0] == '+')
        complain("unexpected argument '%s'; see '%s --help'", argv[optind], argv[0]);
    else if (option == '?')
        complain("unknown option '%s'; see '%s --help'", word, argv[0]);
    else if (option == ':' || (option > OPTION_OPERAND && optarg && !*optarg))
        complain("%s needs a value; see '%s --help'", word, argv[0]);
    else
        return option;
    return OPTION_BAD;
}

int next_option(int argc, char **argv, const struct option *options)
{
    return next_argument(argc, argv, "+:h", options);
}

bool read_count(const char **text, int64_t limit, int64_t *count)
{
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    *count = strtoll(*text, &end, 10);
    *text = end;
    return *count >= 1 && *count <= limit;
}

void must_have_memory(bool has_it)
{
    if (!has_it) {
        complain("out of memory");
        exit(EXIT_USAGE);
    }
}

static void *or_exit(void *memory)
{
    must_have_memory(memory);
    return memory;
}

void *must_allocate(size_t count, size_t size)
{
    return or_exit(calloc(count ? count : 1, size));
}

void *must_grow(void *items, size_t count, size_t size)
{
    const bool is_full = (count & (count - 1)) == 0;
    if (is_full)
        items = or_exit(realloc(items, (count ? 2 * count : 1) * size));
    memset((char *)items + count * size, 0, size);
    return items;
}
