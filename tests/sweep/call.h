/* Makes calls from a record's examples, as plain data that a test can alter before op_run(). */
#ifndef SWEEP_CALL_H
#define SWEEP_CALL_H

#include "tests/ops/example.h"

/* Sets the options, the layout and the views, but gives those no buffers. `huge` is the number of
 * elements that OP_HUGE() divides. Each call here needs sweep_call_free(), even after a failure. */
portile_status sweep_call_describe(portile_device *device, const op_record *op,
                                   const op_example *example, int64_t huge, op_call *call);

/* The same, and each tensor gets a buffer of its own size, which is not filled. */
portile_status sweep_call_create(portile_device *device, const op_record *op,
                                 const op_example *example, op_call *call);

/* The record's sample. Each buffer holds this many elements: an input's value, or in an output a
 * value that no result has. */
enum { CALL_BUFFER_ELEMENTS = 16384 };

portile_status sweep_call_prepare(portile_device *device, const op_record *op, op_call *call);
void sweep_call_free(op_call *call);

/* Whether the sample's own buffers hold the unaltered call's result, or no result. */
bool sweep_call_has_result(const op_call *call);
bool sweep_call_wrote_nothing(const op_call *call);

/* Whether the sample gives its result on this device. */
bool sweep_sample_works(portile_device *device, const op_record *op);

#endif
