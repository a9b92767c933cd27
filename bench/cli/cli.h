/* What every subcommand shares: exit statuses, messages, option parsing and allocation. */
#ifndef BENCH_CLI_H
#define BENCH_CLI_H

#include <getopt.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { EXIT_OK = 0, EXIT_WRONG = 1, EXIT_USAGE = 2 };

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

/* One line on standard error, after "portile: ". */
PRINTF_LIKE(1) void complain(const char *format, ...);

/* Formats into a char array, cutting the text short if it must. */
#define SET_TEXT(array, ...) format_text(array, sizeof(array), __VA_ARGS__)
PRINTF_LIKE(3) void format_text(char *text, size_t size, const char *format, ...);

enum { OPTIONS_END = -1, OPTION_OPERAND = 1, OPTION_BAD = '?', OPTION_HELP = 'h' };

/* The next option's `val`, with its value in `optarg`. OPTION_BAD has been complained about.
 * argv[0] is the command as a user types it, such as "portile bench". */
int next_option(int argc, char **argv, const struct option *options);
/* The same, with getopt's `letters`. If they start with "-:", other words are OPTION_OPERAND, bar
 * those after "--", which are left from `optind` on. */
int next_argument(int argc, char **argv, const char *letters, const struct option *options);

/* Reads a decimal number from 1 to `limit` and moves `*text` past it. */
bool read_count(const char **text, int64_t limit, int64_t *count);

/* For the command's own bookkeeping: these exit rather than fail. New memory is zeroed. */
void must_have_memory(bool has_it);
void *must_allocate(size_t count, size_t size);
/* Makes room for item number `count` of an array that has only ever grown by this function. */
void *must_grow(void *items, size_t count, size_t size);

#endif
