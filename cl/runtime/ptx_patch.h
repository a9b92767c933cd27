#ifndef PTL_CL_PTX_PATCH_H
#define PTL_CL_PTX_PATCH_H

#include <portile/portile.h>

/* Turns on the Hopper instructions in a program's binary, which is reallocated. A binary that isn't
 * the expected text gives PORTILE_UNSUPPORTED. The caller frees it either way. `registers` is what
 * a kernel starts with, if its warps then trade them. */
portile_status ptl_cl_patch_ptx(unsigned char **binary, size_t *bytes, int registers);

#endif
