/* The events of operands that wrap PyOpenCL's arrays. _events.py does the work. */
#ifndef PTL_PY_EVENTS_H
#define PTL_PY_EVENTS_H

#include "operand.h"

/* Before and after the library's call. One that waits for its work needs only the first. */
bool await_events(const operand *operands, int count);
bool record_events(const operand *operands, int count);

#endif
