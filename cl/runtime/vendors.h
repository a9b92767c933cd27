/* What the vendors' own drivers tell beyond the standard queries. */
#ifndef PTL_CL_VENDORS_H
#define PTL_CL_VENDORS_H

#include "hardware.h"

/* Completes `hardware`, whose standard fields are filled in. A query that fails, or a chip that is
 * unknown, leaves it with no matrix unit. Returns the error of such a query. `lanes` gets the f32
 * multiply-adds a cycle of what the driver counts as a compute unit, erring low. */
cl_int ptl_cl_query_vendor(const char *platform_name, ptl_cl_hardware *hardware, int *lanes);

#endif
