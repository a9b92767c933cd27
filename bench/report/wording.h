/* The words and figures that the page, the picture and the Markdown share, as plain text. */
#ifndef BENCH_WORDING_H
#define BENCH_WORDING_H

#include "report.h"

typedef struct phrase {
    char text[4 * NOTE_SIZE];
} phrase;

phrase chart_title(const chart *group);
/* The operation, type and shape. */
phrase chart_work(const chart *group);

phrase run_title(const run *where);
/* The device's name and file, which tell runs on the same hardware apart. */
phrase run_origin(const run *where);
/* The same for a row of the summary, which may come from several files. */
phrase summary_origin(const run *where);
extern const char summary_introduction[];

/* Calls `put` with each fact about the run: its driver, host and peers. */
typedef void fact_writer(FILE *stream, const char *label, const char *text);
void write_facts(FILE *stream, const run *where, fact_writer *put);

typedef struct figure {
    char text[128];
} figure;

/* Each is empty where there is nothing to say. Figures of other work are in brackets. */
typedef struct line_wording {
    figure speed; /* a rate, or else the status or what stood in */
    figure time, to_clblast, lead, best_lead, error;
    phrase baseline; /* what CLBlast ran, if not the workload, and whether it was tuned */
    figure tuning;   /* the latter, on CLBlast's own line */
    phrase best_peer, remarks;
} line_wording;

line_wording word_line(const chart *group, const line *shown);

typedef struct definition {
    const char *term, *meaning;
} definition;

/* How to read the figures. A NULL term ends the list. */
extern const definition definitions[];

#endif
