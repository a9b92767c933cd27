#ifndef PTL_CL_OPEN_H
#define PTL_CL_OPEN_H

#include "cl/runtime/device.h"

portile_status ptl_cl_open(int index, const ptl_settings *settings, portile_device_info *info,
                           void **state);
void ptl_cl_close(void *state);

/* For callers who bring their own queue, or want Portile's. */
portile_status ptl_cl_open_on_queue(cl_command_queue queue, const ptl_settings *settings,
                                    portile_device_info *info, void **state);

cl_command_queue ptl_cl_queue_of(void *state);

#endif
