/* This folder's results, which publish.py puts in the command so that it has them anywhere. */
#ifndef BENCH_PUBLISHED_H
#define BENCH_PUBLISHED_H

#include <stddef.h>

typedef struct published_file {
    const char *name; /* such as "published:h100.json", which load_json() takes as a path */
    /* These tell a copy of the file from any other run. */
    const char *date;
    size_t row_count;
    const char *json;
} published_file;

/* A NULL name ends the list. */
extern const published_file published_files[];

#endif
