/* Runs a list of cases on one device: picks what each peer can offer, and collects the rows. */
#ifndef BENCH_RUN_H
#define BENCH_RUN_H

#include "cases.h"

/* Appends the device, its peers and the rows to `all`, with progress on standard error. */
void run_cases(const target *where, const case_list *chosen, bool with_peers, results *all);

/* Appends a skipped row for each case, for a device that is listed but doesn't open. */
void skip_cases(const target *where, const case_list *chosen, const char *reason, results *all);

#endif
