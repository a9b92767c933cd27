/* What the sparse schedules share: the order in which a layout's jobs are taken. The tables are
 * described in sparse_tables.h. */
#pragma once

#include "cl/gemm/schedule.cl"

#define SPARSE_SIDE (MODE - PTL_CL_SPARSE_A)

typedef struct job {
    ordinal batch;
    int line, count;
    const __global int *entries;
    /* A job may take several tiles: across its line, and along the dense axis or its own blocks. */
    int across;
    long along;
} job;

INLINE job find_job(const ptl_cl_gemm *p, const __global int *tables, ordinal tile, int entry_ints)
{
    const ordinal across = SPARSE_SIDE == B ? p->tiles_n : p->tiles_m;
    const ordinal along = SPARSE_SIDE == B ? p->tiles_m : p->tiles_n;
    ordinal rest = take_digit(&tile, p->jobs * across * along);
    job j;
    /* Long jobs start first, or they would finish last. The others go group by group. */
    const ordinal early = p->long_jobs * across;
    if (rest < early * along) {
        j.along = take_digit(&rest, along);
    } else if (along > 1) {
        const long2 spot =
            rasterise(rest - early * along, along, p->jobs * across - early, p->raster_group);
        j.along = spot.x;
        rest = early + spot.y;
    } else {
        j.along = 0;
    }
    j.across = across > 1 ? (int)take_digit(&rest, across) : 0;
    const int4 record = ((const __global int4 *)tables)[rest];
    j.batch = tile * p->layout_heads + record.x;
    j.line = record.y;
    j.entries = tables + 4 * p->jobs + (long)record.z * entry_ints;
    j.count = record.w;
    return j;
}
