#include "cli.h"

#include <ctype.h>
#include <getopt.h>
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

enum { MOST_OPTIONS = 16 };
/* What getopt_long() returns, beside letters. */
enum { NO_MORE_OPTIONS = -1, OPERAND = 1, FIRST_WITHOUT_LETTER = 256 };

/* A subcommand's options in getopt_long()'s form. Their order stays, and --help follows them. */
typedef struct getopt_table {
    char letters[2 * MOST_OPTIONS + 4];
    struct option options[MOST_OPTIONS + 2];
} getopt_table;

static getopt_table make_table(const cli_option *known, bool takes_operands)
{
    getopt_table table = {0};
    char *letter = table.letters + sprintf(table.letters, "%s", takes_operands ? "-:h" : "+:h");
    int i = 0;
    for (; i < MOST_OPTIONS && known[i].name; i++) {
        table.options[i] =
            (struct option){known[i].name, known[i].flag ? no_argument : required_argument, NULL,
                            known[i].letter ? known[i].letter : FIRST_WITHOUT_LETTER + i};
        if (known[i].letter)
            letter += sprintf(letter, "%c%s", known[i].letter, known[i].flag ? "" : ":");
    }
    table.options[i] = (struct option){"help", no_argument, NULL, 'h'};
    return table;
}

/* As getopt_long(), but any fault is complained about, and gives '?'. */
static int next_option(int argc, char **argv, const getopt_table *table)
{
    const char *word = optind < argc ? argv[optind] : "";
    const int code = getopt_long(argc, argv, table->letters, table->options, NULL);
    if (code == NO_MORE_OPTIONS && optind < argc && table->letters[0] == '+')
        complain("unexpected argument '%s'; see '%s --help'", argv[optind], argv[0]);
    else if (code == '?')
        complain("unknown option '%s'; see '%s --help'", word, argv[0]);
    else if (code == ':' || (code > OPERAND && optarg && !*optarg))
        complain("%s needs a value; see '%s --help'", word, argv[0]);
    else
        return code;
    return '?';
}

void add_word(word_list *list, const char *word)
{
    list->words = must_grow(list->words, list->count, sizeof word);
    list->words[list->count++] = word;
}

static bool apply(const cli_option *option, const char *value)
{
    if (option->flag)
        *option->flag = true;
    if (option->text)
        *option->text = value;
    if (option->list)
        add_word(option->list, value);
    return !option->read || option->read(value, option->into);
}

int read_options(int argc, char **argv, const char *help, const cli_option *known,
                 word_list *operands)
{
    const getopt_table table = make_table(known, operands != NULL);
    for (int code; (code = next_option(argc, argv, &table)) != NO_MORE_OPTIONS;) {
        if (code == '?')
            return EXIT_USAGE;
        if (code == 'h') {
            fputs(help, stdout);
            return EXIT_OK;
        }
        if (operands && code == OPERAND)
            add_word(operands, optarg);
        for (int i = 0; known[i].name; i++)
            if (table.options[i].val == code && !apply(&known[i], optarg))
                return EXIT_USAGE;
    }
    /* The words after "--". */
    while (operands && optind < argc)
        add_word(operands, argv[optind++]);
    return OPTIONS_READ;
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

char *must_copy(const char *text)
{
    return or_exit(strdup(text));
}

void *must_grow(void *items, size_t count, size_t size)
{
    const bool is_full = (count & (count - 1)) == 0;
    if (is_full)
        items = or_exit(realloc(items, (count ? 2 * count : 1) * size));
    memset((char *)items + count * size, 0, size);
    return items;
}
