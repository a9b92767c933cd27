/* What a program is compiled from: a root file, and the constants that specialise it. Nothing here
 * needs a driver, so it also serves the offline compiles. */
#ifndef PTL_CL_SPEC_H
#define PTL_CL_SPEC_H

#include "hardware.h"

#include <stdio.h>

/* A kernel file with its includes in place, from embed.py. */
typedef struct ptl_cl_root {
    const char *path;
    const char *const *texts;
    int count;
    uint64_t hash; /* of the texts */
} ptl_cl_root;

enum { PTL_CL_PROGRAM_KERNELS = 3, PTL_CL_MOST_CONSTANTS = 32, PTL_CL_OPTIONS_SIZE = 1024 };

typedef struct ptl_cl_constant {
    const char *name;
    intptr_t value;
} ptl_cl_constant;

/* The bytes are the program's key, so there is no padding, and all strings are literals. */
typedef struct ptl_cl_spec {
    const ptl_cl_root *root;
    const char *kernels[PTL_CL_PROGRAM_KERNELS]; /* later ones may be NULL */
    int32_t items;              /* that a work-group must be allowed; 1 if the kernels take any */
    int32_t nvidia_registers;   /* the cap for a work-item; 0 for none */
    bool wants_intel_registers; /* the large register file, where there is one */
    bool needs_sm_90a;          /* see ptx_patch.c */
    int16_t allows_flushing;    /* of subnormal floats, to zero */
    int32_t constant_count;
    ptl_cl_constant constants[PTL_CL_MOST_CONSTANTS];
} ptl_cl_spec;

/* The kernel sees the constant as a macro. */
static inline void ptl_cl_define(ptl_cl_spec *spec, const char *name, int value)
{
    spec->constants[spec->constant_count++] = (ptl_cl_constant){name, value};
}

/* What a choice of program must keep to. Each rejection by the driver tightens these. */
typedef struct ptl_cl_limits {
    int max_items;
    bool allows_ptx;     /* inline PTX, which belongs to the unit mma and its self-test */
    bool wants_plainest; /* of the operation's kernels */
} ptl_cl_limits;

bool ptl_cl_same_spec(const ptl_cl_spec *x, const ptl_cl_spec *y);

/* The constants, and what the device's compiler must be told. */
void ptl_cl_write_options(const ptl_cl_hardware *hardware, const ptl_cl_spec *spec,
                          char options[PTL_CL_OPTIONS_SIZE]);

/* Writes the source that the driver gets, after a comment with the options, and closes the file.
 * False if that failed. */
bool ptl_cl_write_source(const ptl_cl_root *root, const char *options, FILE *file);

#endif
