/* A layout as the sparse schedule reads it: jobs, then the pattern's blocks.
 *
 * A job is four ints: head, line, first block and count of blocks. Where an operand is sparse, a
 * job is a whole line, empty ones too, and each head's longest come first so that none finishes
 * late. Where the result is sparse, a job is as many blocks of a line as one tile covers. */
#ifndef PTL_CL_SPARSE_TABLES_H
#define PTL_CL_SPARSE_TABLES_H

#include "device.h"

#define PTL_CL_WHOLE_LINES 0

typedef struct ptl_cl_tables {
    struct ptl_cl_tables *next;
    int job_blocks;
    int64_t jobs;
    cl_mem buffer;
} ptl_cl_tables;

/* Made on first use and kept with the pattern. The caller holds the device's lock. */
portile_status ptl_cl_get_tables(ptl_cl_device *device, ptl_pattern *pattern, int job_blocks,
                                 const ptl_cl_tables **tables);

void ptl_cl_release_tables(void *state, void *tables);

#endif
