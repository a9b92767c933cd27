/* What every subcommand shares: exit statuses, messages, option parsing and allocation. */
#ifndef BENCH_CLI_H
#define BENCH_CLI_H

#include "src/core/system.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { EXIT_OK = 0, EXIT_WRONG = 1, EXIT_USAGE = 2 };

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(position) __attribute__((format(PTL_PRINTF_STYLE, position, (position) + 1)))

/* One line on standard error, after "portile: ". */
PRINTF_LIKE(1) void complain(const char *format, ...);

/* Formats into a char array, cutting the text short if it must. */
#define SET_TEXT(array, ...) format_text(array, sizeof(array), __VA_ARGS__)
PRINTF_LIKE(3) void format_text(char *text, size_t size, const char *format, ...);

/* Words from the command line. The caller frees `words`. */
typedef struct word_list {
    const char **words;
    size_t count;
} word_list;

void add_word(word_list *list, const char *word);

/* One option of a subcommand. It has one of `flag`, `text`, `list` and `read`. */
typedef struct cli_option {
    const char *name;
    bool *flag;
    const char **text; /* gets the last value that is given */
    word_list *list;   /* gets every value */
    /* Stores a value in `into`, or complains and returns false. */
    bool (*read)(const char *value, void *into);
    void *into;
    char letter; /* of its short form, if it has one */
} cli_option;

enum { OPTIONS_READ = -1 };

/* Returns OPTIONS_READ, or else the exit status: EXIT_OK after printing `help`, and EXIT_USAGE
 * after a complaint. A NULL name ends `known`. Words that are no option go to `operands`, or are
 * refused if that is NULL. argv[0] is the command as a user types it, such as "portile bench". */
int read_options(int argc, char **argv, const char *help, const cli_option *known,
                 word_list *operands);

/* Reads a decimal number from 1 to `limit` and moves `*text` past it. */
bool read_count(const char **text, int64_t limit, int64_t *count);

/* For the command's own bookkeeping: these exit rather than fail. New memory is zeroed. */
void must_have_memory(bool has_it);
void *must_allocate(size_t count, size_t size);
char *must_copy(const char *text);
/* Makes room for item number `count` of an array that has only ever grown by this function. */
void *must_grow(void *items, size_t count, size_t size);

#endif
