/* The work that is queued and may not have run yet.
 *
 * On Portile's own queue, a marker follows each batch of calls, and a new call waits until at most
 * one marked batch is left. That bounds the memory that queued commands hold, and the time to the
 * end of the queue, while the device always has work. */
#ifndef PTL_CL_BACKLOG_H
#define PTL_CL_BACKLOG_H

#include "device.h"

/* A display's watchdog kills work that runs for seconds, and a driver may submit all launches
 * between two flushes as one. So neither a launch nor such a run is meant to take longer. */
#define PTL_CL_SLICE_SECONDS 0.1

/* Before a call. Holds the caller back if it has run too far ahead. */
portile_status ptl_cl_await_backlog(ptl_cl_device *device);

/* Before a launch that should take about `seconds`. */
portile_status ptl_cl_add_to_backlog(ptl_cl_device *device, double seconds);

/* Before a call whose wait list isn't complete. */
void ptl_cl_gate_backlog(ptl_cl_backlog *backlog);

/* After a call that succeeded. */
portile_status ptl_cl_mark_backlog(ptl_cl_device *device);

void ptl_cl_release_backlog(ptl_cl_backlog *backlog);

#endif
