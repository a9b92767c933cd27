/* Moving arrays between the host and a device. Nothing here needs the GIL. */
#ifndef PTL_PY_STAGING_H
#define PTL_PY_STAGING_H

#include "operand.h"

/* Each `made` view has a new buffer, which the caller releases, also on failure. */

/* A row-major copy on `device` of any operand. */
portile_status stage_packed(portile_device *device, const operand *source, portile_tensor *made);

/* A copy of a host input that has passed ptl_check_view(), in which broadcast elements are stored
 * once. */
portile_status stage_input(portile_device *device, const operand *source, portile_tensor *made);

/* Writes the elements of a host array, and nothing between them. */
portile_status stage_back(const portile_tensor *source, const operand *target);

#endif
