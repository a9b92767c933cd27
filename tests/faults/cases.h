/* The parts of the suite. */
#ifndef FAULTS_CASES_H
#define FAULTS_CASES_H

#include <check.h>

void add_operation_tests(TCase *tests);
void add_handle_tests(TCase *tests);
void add_driver_tests(TCase *tests);
void add_queue_tests(TCase *tests);
void add_cache_tests(TCase *tests);

/* Runs `check` in a process of its own, as devices are listed only once in each. */
pid_t start_child(void (*check)(void));
void assert_child_passes(pid_t child);

#endif
