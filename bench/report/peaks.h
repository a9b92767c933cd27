/* Each device's best measured rates, and how near a row comes to them. */
#ifndef BENCH_PEAKS_H
#define BENCH_PEAKS_H

#include "report.h"

/* Runs on the same hardware get the same peaks. */
void measure_peaks(run *runs, size_t count);

/* Sets the line's share, bound and sets_peak. There is no share if the row wasn't timed, or if a
 * peak that it needs wasn't measured. */
void hold_to_peaks(line *shown);

/* Empty for LIMIT_UNKNOWN. */
const char *limit_name(limit bound);

/* Whether the work has so few operations a byte that memory limits it on any device. */
bool only_moves_memory(const result *row);

#endif
