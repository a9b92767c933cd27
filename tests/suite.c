/* The suite that TEST() and its kin fill before main() starts. */
#include "support.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

Suite *make_suite(void)
{
    static Suite *suite;
    if (!suite)
        suite = suite_create(program_invocation_short_name);
    return suite;
}

TCase *find_case(const char *name)
{
    static struct {
        char name[32];
        TCase *tests;
    } cases[16];
    const char *file = strrchr(name, '/');
    char wanted[sizeof cases->name];
    if (!file || sscanf(file, "/test_%31[^.]", wanted) != 1)
        snprintf(wanted, sizeof wanted, "%s", name);
    for (int i = 0; i < COUNT(cases); i++) {
        if (!cases[i].tests)
            cases[i].tests = add_case(make_suite(), memcpy(cases[i].name, wanted, sizeof wanted));
        if (strcmp(cases[i].name, wanted) == 0)
            return cases[i].tests;
    }
    abort();
}
