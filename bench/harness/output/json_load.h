/* Any JSON file from outside, parsed by Jansson within limits on its size. */
#ifndef BENCH_JSON_LOAD_H
#define BENCH_JSON_LOAD_H

#include <jansson.h>

/* Every number is a real. Complains and returns NULL on a bad file. Needs json_decref(). */
json_t *load_json(const char *path);

#endif
