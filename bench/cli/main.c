/* The portile command. */
#include "bench/system/system.h"
#include "cli.h"
#include "commands.h"

#include <portile/portile.h>

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"devices", command_devices, "list the devices and their usable units"},
    {"check", command_check, "test every operation on this machine's devices"},
    {"bench", command_bench, "time the workloads beside other libraries"},
    {"tune", command_tune, "search for faster tiles on a device, and save them"},
    {"report", command_report, "turn benchmark results into a page of charts"},
};

static void print_help(FILE *stream)
{
    fputs("Usage: portile COMMAND [OPTION]...\n\n", stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\n'portile COMMAND --help' lists the options, and 'portile --version' the version.\n"
          "Exit status: 0, or 1 for a wrong result, or 2 for bad usage or a missing device.\n",
          stream);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        print_help(stdout);
        return EXIT_OK;
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("portile %s\n", portile_version());
        return EXIT_OK;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0) {
            static char typed[32];
            SET_TEXT(typed, "portile %s", commands[i].name);
            argv[1] = typed;
            return commands[i].run(argc - 1, argv + 1);
        }
    }
    complain("there is no command '%s'; see 'portile --help'", argv[1]);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    system_start(argc, argv);
    const int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        complain("can't write to standard output");
        return status == EXIT_OK ? EXIT_USAGE : status;
    }
    return status;
}
