/* Each device's best measured rates, and how near a row comes to them. */
#ifndef BENCH_PEAKS_H
#define BENCH_PEAKS_H

#include "report.h"

/* Runs on the same hardware get the same peaks. */
void measure_peaks(run *runs, size_t count);

/* NaN, with LIMIT_UNKNOWN, if the row wasn't timed or a peak that it needs wasn't measured. */
double share_of_peak(const run *where, const result *row, limit *bound);

/* Whether the work has so few operations a byte that memory limits it on any device. */
bool only_moves_memory(const result *row);

#endif
