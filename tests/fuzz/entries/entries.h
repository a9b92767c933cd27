/* The watcher's entries in the dispatch table. Each checks its problem, and runs it if it may. */
#ifndef FUZZ_ENTRIES_H
#define FUZZ_ENTRIES_H

#include "cpu/backend.h"
#include "tests/fuzz/fuzz.h"

#define X(name) PTL_DECLARE_ENTRY(watch_##name, name);
PTL_FOR_EACH_ENTRY(X)
#undef X

/* Counts a problem. If it may not run, the entry returns passed_over(). */
bool runs(void);
portile_status passed_over(void);

/* Requires that every matrix of the batch lies in its buffer. */
void check_matrix(const ptl_batch *batch, const ptl_matrix *x, int64_t rows, int64_t cols);

/* The same for the result, and for the first inputs, which have its width. */
void check_rows(const ptl_rows *rows, int wide_inputs);

#endif
