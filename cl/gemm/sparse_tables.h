/* A layout as the sparse schedules read it: jobs, then entries, all ints.
 *
 * Neighbouring lines form groups, which are cut into windows. A window in which any of its group's
 * lines has a block is an entry: the window's position, then each line's block indices there, with
 * -1 for an absent block. With one line and a window of one block, that is the pattern itself.
 *
 * A job is (head, first line, first entry, count of entries). Where an operand is sparse, it is a
 * whole group, an empty one too; where the result is, as many entries as a tile covers. Jobs of
 * over twice the mean length come first, and the rest head by head, longest first. */
#ifndef PTL_CL_GEMM_SPARSE_TABLES_H
#define PTL_CL_GEMM_SPARSE_TABLES_H

#include "cl/runtime/layout_tables.h"

#define PTL_CL_WHOLE_GROUPS 0
#define PTL_CL_MAX_GROUP_LINES 16

typedef struct ptl_cl_grouping {
    int lines;
    int window; /* in elements; may be a part of a block */
    int job_entries;
} ptl_cl_grouping;

typedef struct ptl_cl_tables {
    ptl_cl_table table;
    ptl_cl_grouping grouping;
    int64_t entries, longest_job;
    int64_t long_jobs; /* once uploaded */
} ptl_cl_tables;

/* The counts, made on first use and kept with the pattern. The caller holds the device's lock. */
portile_status ptl_cl_measure_tables(ptl_pattern *pattern, ptl_cl_grouping grouping,
                                     ptl_cl_tables **tables);

/* Does nothing the second time. */
portile_status ptl_cl_upload_tables(ptl_cl_device *device, const ptl_pattern *pattern,
                                    ptl_cl_tables *tables);

#endif
