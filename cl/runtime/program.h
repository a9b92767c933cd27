/* A device's programs. Each is built when it is first needed, and kept until the device closes. The
 * caller holds the device's lock throughout. */
#ifndef PTL_CL_PROGRAM_H
#define PTL_CL_PROGRAM_H

#include "device.h"
#include "spec.h"

struct ptl_cl_program {
    ptl_cl_program *next;
    int64_t number; /* counts up as programs are made */
    cl_program handle;
    cl_kernel kernels[PTL_CL_PROGRAM_KERNELS]; /* NULL if the driver rejects the program */
    int max_items;                             /* that the driver allows all its kernels */
    bool is_tested; /* by its operation, if that has a self-test for each program */
    char label[48]; /* for the operation to keep its kernel's name in */
    ptl_cl_spec spec;
};

enum { PTL_CL_MOST_PROGRAMS = 5 };

/* Fills in the specs of the best programs within the limits, which one call will run together.
 * The first has no root if there are none left to try, and a later one if the call needs no more.
 */
typedef portile_status (*ptl_cl_chooser)(void *context, const ptl_cl_limits *limits,
                                         ptl_cl_spec *specs);

/* Asks `choose` until the driver takes all `count` programs. A rejection is logged once and
 * remembered, so that a repeat compiles nothing. */
portile_status ptl_cl_choose_programs(ptl_cl_device *device, ptl_cl_chooser choose, void *context,
                                      int count, ptl_cl_program **programs);

/* For kernels that have no other form, and take any work-group of 2^n items. `*items` is the most
 * to use, and is lowered to what the driver allows. */
portile_status ptl_cl_get_program(ptl_cl_device *device, const ptl_cl_spec *spec, int *items,
                                  ptl_cl_program **program);

/* For kernels that a call can do without. The program is NULL if the driver rejects them. */
portile_status ptl_cl_get_optional_program(ptl_cl_device *device, const ptl_cl_spec *spec,
                                           ptl_cl_program **program);

/* The limits before any rejection. */
ptl_cl_limits ptl_cl_limits_of(const ptl_cl_device *device);

/* Treats a program as the driver's rejects are treated. The last error tells the log why. */
void ptl_cl_reject_program(ptl_cl_device *device, ptl_cl_program *program);

bool ptl_cl_was_rejected(const ptl_cl_device *device, const ptl_cl_spec *spec);

void ptl_cl_free_programs(ptl_cl_device *device);

#endif
