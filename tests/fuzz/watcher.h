/* A "cpu" device that checks each problem on its way from src/ to the back end. */
#ifndef FUZZ_WATCHER_H
#define FUZZ_WATCHER_H

#include <portile/portile.h>

#include <stdbool.h>

typedef struct watch {
    bool may_run; /* otherwise the memory is imaginary, or the work would take too long */
    int planner;  /* the described device that plans each product */
    int problems; /* seen so far; after too many the watcher fails the call */
} watch;

extern watch watched;

portile_device *open_watched_device(const char *unit);

#endif
