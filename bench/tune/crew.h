/* The real lab: child processes that have the device open. A kernel that crashes, hangs or faults
 * its context costs only a child, and a deadline holds even in the middle of a compile. The caller
 * must never touch OpenCL itself, since a child forked after that hangs in it. */
#ifndef BENCH_TILES_CREW_H
#define BENCH_TILES_CREW_H

#include "lab.h"

#include <sys/types.h>

enum { MAX_CREW = 64 };

typedef struct member {
    pid_t process; /* 0 if it isn't running */
    int socket;
    bool has_device;
} member;

typedef struct crew {
    lab as_lab;
    const char *device;
    const selection *wanted;
    member members[MAX_CREW]; /* the first runs kernels; the rest only compile */
} crew;

/* Children start when they are first needed. */
void crew_open(crew *team, const char *device, const selection *wanted, int jobs);
void crew_close(crew *team);

#endif
