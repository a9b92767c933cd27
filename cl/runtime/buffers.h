/* Buffers, the work space, and copies to and from the host. See backend.h for the table's entries.
 */
#ifndef PTL_CL_BUFFERS_H
#define PTL_CL_BUFFERS_H

#include "device.h"

/* Filled from `data`, unless that is NULL. */
portile_status ptl_cl_create_buffer(ptl_cl_device *device, cl_mem_flags flags, int64_t bytes,
                                    void *data, cl_mem *buffer);

portile_status ptl_cl_allocate(void *state, int64_t bytes, ptl_memory *memory);
void ptl_cl_release(ptl_memory *memory);
/* Retains `handle` and describes it. */
portile_status ptl_cl_adopt_memory(void *state, cl_mem handle, ptl_memory *memory);

portile_status ptl_cl_write(void *state, const ptl_memory *memory, int64_t byte_offset,
                            const void *data, int64_t bytes);
portile_status ptl_cl_read(void *state, const ptl_memory *memory, int64_t byte_offset, void *data,
                           int64_t bytes);

/* Grows the work space to `bytes`, which is within the limit. The caller holds the lock. */
portile_status ptl_cl_reserve_workspace(ptl_cl_device *device, int64_t bytes);

#endif
