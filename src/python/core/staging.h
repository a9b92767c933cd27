/* Moving arrays between the host and a device. Nothing here needs the GIL. */
#ifndef PTL_PY_STAGING_H
#define PTL_PY_STAGING_H

#include "operand.h"

/* Each `made` view has a new buffer, which the caller releases, also on failure. */

/* A row-major copy on `device` of any operand. */
portile_status stage_packed(portile_device *device, const operand *source, portile_tensor *made);

/* A copy of a host input, in which broadcast elements are stored once. */
portile_status stage_input(portile_device *device, const operand *source, portile_tensor *made);

/* Writes the elements of a host array, and nothing between them. */
portile_status stage_back(const portile_tensor *source, const operand *target);

/* The library's rules on overlap, which it can't apply to copies. `out` may be the same view as one
 * of the first `in_place` others. */
portile_status check_host_output(const operand *out, const operand *others, int count,
                                 int in_place);

#endif
