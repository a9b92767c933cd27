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

#include "cl/runtime/device.h"

#define PTL_CL_WHOLE_GROUPS 0
#define PTL_CL_MAX_GROUP_LINES 16

typedef struct ptl_cl_grouping {
    int lines;
    int window; /* in elements; may be a part of a block */
    int job_entries;
} ptl_cl_grouping;

typedef struct ptl_cl_tables {
    struct ptl_cl_tables *next;
    ptl_cl_grouping grouping;
    int64_t jobs, entries, longest_job;
    /* Once uploaded. */
    int64_t long_jobs;
    cl_mem buffer;
} ptl_cl_tables;

/* The pattern's tables for a grouping. New ones have -1 jobs and no buffer. */
portile_status ptl_cl_find_tables(ptl_pattern *pattern, ptl_cl_grouping grouping,
                                  ptl_cl_tables **tables);

/* Makes the tables' buffer from `data`, and frees that. */
portile_status ptl_cl_adopt_table(ptl_cl_device *device, void *data, size_t bytes,
                                  ptl_cl_tables *tables);

/* The counts, made on first use and kept with the pattern. The caller holds the device's lock. */
portile_status ptl_cl_measure_tables(ptl_pattern *pattern, ptl_cl_grouping grouping,
                                     ptl_cl_tables **tables);

/* Does nothing the second time. */
portile_status ptl_cl_upload_tables(ptl_cl_device *device, const ptl_pattern *pattern,
                                    ptl_cl_tables *tables);

void ptl_cl_release_tables(void *state, void *tables);

#endif
