/* The OpenCL devices of this machine. */
#ifndef PTL_CL_LISTING_H
#define PTL_CL_LISTING_H

#include "hardware.h"

/* Lists the devices on first use, logging why any is missing. One that a shortage of memory left
 * out is looked for again, and goes at the end. */
int ptl_cl_hardware_count(void);
const char *ptl_cl_hardware_omissions(void);
const ptl_cl_hardware *ptl_cl_hardware_at(int index);

/* For any device, a sub-device too. */
portile_status ptl_cl_query_hardware(cl_device_id id, ptl_cl_hardware *hardware);

#endif
