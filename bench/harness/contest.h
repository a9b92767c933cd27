/* Runs a plan on one device: picks what each peer can offer, and collects the rows. */
#ifndef BENCH_CONTEST_H
#define BENCH_CONTEST_H

#include "plan.h"

/* Appends the device, its peers and the rows to `all`, with progress on standard error. */
void run_contests(const target *where, const plan *planned, bool with_peers, results *all);

/* Appends a skipped row for each contest, for a device that is listed but doesn't open. */
void skip_contests(const target *where, const plan *planned, const char *reason, results *all);

#endif
