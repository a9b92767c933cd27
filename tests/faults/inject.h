/* Makes one chosen request of the library fail, to the host or to the driver, and counts what the
 * library holds of each. */
#ifndef FAULTS_INJECT_H
#define FAULTS_INJECT_H

#include "cl/runtime/loader.h"

typedef enum duration { ONCE, UNTIL_THE_CALL_RETURNS, FOR_GOOD } duration;

typedef struct fault {
    const char *name;
    cl_int code; /* what the driver returns; 0 to fail the host's memory, threads and files */
    duration lasts;
    portile_status status, other_status; /* what a caller may get */
    const char *only;                    /* the one function that fails, as "BuildProgram" */
} fault;

/* The fault strikes request number `position` of its kind, counting from 0. NULL means none. */
void plan_fault(const fault *kind, int position);

/* The function that it struck first, or NULL. */
const char *struck_function(void);

/* Only requests between these two are tracked, and if `may_fail`, counted towards the position. */
void enter_library(bool may_fail);
void leave_library(void);

/* ---- For host.c and driver.c ---- */

bool is_in_library(void);
bool host_fails(const char *function);
cl_int driver_error(const char *function);

/* ---- host.c ---- */

/* Blocks of memory, threads and open files. */
int held_of_host(void);

/* If not NULL, this is opened in place of the OpenCL loader. */
extern const char *other_loader;

/* Unless negative, the disk is full after this many more bytes. */
extern long free_disk_bytes;

/* ---- driver.c ---- */

/* Goes between the library and whatever ptl_cl holds. */
void watch_driver(void);

/* References to OpenCL objects. */
int held_of_driver(void);

#endif
