/* What the library does when the host, the driver or the disk fails it. See docs/safety.md. */
#include "cases.h"
#include "tests/support.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t start_child(void (*check)(void))
{
    const pid_t child = fork();
    ck_assert_int_ge(child, 0);
    if (child == 0) {
        check();
        _exit(EXIT_SUCCESS);
    }
    return child;
}

void assert_child_passes(pid_t child)
{
    int status = -1;
    /* Without a word, so that the child's own message stands. */
    if (waitpid(child, &status, 0) != child || status != 0)
        _exit(EXIT_FAILURE);
}

static void clear_environment(void)
{
    unsetenv("PORTILE_DEVICE");
    unsetenv("PORTILE_KERNELS");
    setenv("PORTILE_CACHE_DIR", "", 1);
}

Suite *make_suite(void)
{
    static const struct {
        const char *name;
        void (*add_tests)(TCase *tests);
    } cases[] = {{"operations", add_operation_tests},
                 {"handles", add_handle_tests},
                 {"drivers", add_driver_tests},
                 {"queue", add_queue_tests},
                 {"cache", add_cache_tests}};
    Suite *suite = suite_create("faults");
    for (int i = 0; i < COUNT(cases); i++) {
        TCase *tests = add_case(suite, cases[i].name);
        tcase_add_checked_fixture(tests, clear_environment, NULL);
        cases[i].add_tests(tests);
    }
    return suite;
}
