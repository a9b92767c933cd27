/* The correctness sweep, shared by the Check suites and `portile check`. It needs neither Check
 * nor CLBlast to build. */
#ifndef SWEEP_SWEEP_H
#define SWEEP_SWEEP_H

#include <portile/portile.h>

#include <stdbool.h>

/* The multiply-adds that take as long as making and checking one element. */
enum { SWEEP_WORK_PER_ELEMENT = 32 };

typedef enum sweep_outcome { SWEEP_PASSED, SWEEP_FAILED, SWEEP_SKIPPED } sweep_outcome;

typedef struct sweep_event {
    const char *variant; /* the unit and configuration, as "avx2" or "fma, GPU configuration" */
    const char *group;   /* one of sweep_group_name() */
    sweep_outcome outcome;
    const char *detail; /* the case, and for a failure or a skip the reason */
} sweep_event;

typedef struct sweep_request {
    const char *device; /* a name for portile_device_open() */
    const char *group;  /* NULL for all */
    const char *unit;   /* only this one, and no GEMM that it passes on; NULL for all */
    int part, parts;    /* runs share `part` (from 0) of `parts`, so that processes can divide the
                           work; 0 parts means all of it */
    /* For emulators: cases of more multiply-adds, or their like, are skipped. 0 is no limit. */
    int64_t max_work;
    void (*report)(void *user, const sweep_event *event); /* called once for each case */
    void *user;
    /* The GPU configuration runs half of the sparse orders, in which any two flags still meet. */
    bool is_brief;
} sweep_request;

/* NULL past the last group. */
const char *sweep_group_name(int index);

/* Runs the cases on every unit and configuration that the device can execute. Fails only if the
 * device can't be opened; results go to `report`. */
portile_status sweep_run(const sweep_request *request);

#endif
