/* What the page and the picture share: escaping, colours and bars. */
#ifndef BENCH_MARKUP_H
#define BENCH_MARKUP_H

#include "report.h"
#include "wording.h"

/* CSS for the colours, in light and dark, and for the classes of bar_class(). */
extern const char shared_style[];

/* Writes `markup` as it is, with the next argument, escaped, in place of each "{}". */
void put_markup(FILE *stream, const char *markup, ...);

const char *bar_class(const result *row);
/* From 0 to 1, where 1 is the chart's fastest. Only for a timed row. */
double bar_length(const chart *group, const result *row);
/* A power of ten by which faint bars magnify a run that is too slow to read; else 1. */
double magnification(const chart *group, const line *shown);
/* The run's origin, and its magnification if it has one. */
phrase run_caption(const chart *group, const line *shown);
/* For the words beside a bar, or in its place. */
const char *speed_class(const result *row);

#endif
