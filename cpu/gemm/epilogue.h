/* The epilogue: what becomes of f32 accumulators. They go to a view, a stored block or a slice's
 * partial. */
#ifndef PTL_CPU_GEMM_EPILOGUE_H
#define PTL_CPU_GEMM_EPILOGUE_H

#include "cpu/gemm/schedule.h"

/* A rectangle of a task's accumulators, whose rows are the plan's acc_stride apart. */
typedef struct ptl_cpu_accumulators {
    float *values;
    ptl_cpu_range rows, cols;
    const ptl_block *block; /* the one that they fill, if c is sparse */
} ptl_cpu_accumulators;

/* Sends finished accumulators to their place. */
void ptl_cpu_epilogue(const ptl_cpu_task *task, const ptl_cpu_accumulators *acc);

/* What ptl_cpu_epilogue would write, if that is whole rows of a view. */
ptl_cpu_upcoming ptl_cpu_destination(const ptl_cpu_task *task, ptl_cpu_range rows,
                                     ptl_cpu_range cols);

/* Sets accumulators aside in the carry, and adds what was set aside to later ones. */
void ptl_cpu_save_carry(const ptl_cpu_task *task, const ptl_cpu_accumulators *acc);
void ptl_cpu_add_carry(const ptl_cpu_task *task, const ptl_cpu_accumulators *acc);

/* For accumulators that are set aside at different times: the tile's carry starts as zero, and each
 * move adds to it and restarts the accumulators from zero. */
void ptl_cpu_clear_carry(const ptl_cpu_task *task);
void ptl_cpu_move_to_carry(const ptl_cpu_task *task, const ptl_cpu_accumulators *acc);

/* Adds up the slices of a task's tile, in order, and stores the result. */
void ptl_cpu_store_partials(const ptl_cpu_task *task);

/* to += from. */
void ptl_cpu_add_floats(const ptl_cpu_unit *unit, float *from, float *to, int rows, int cols,
                        int64_t stride);

#endif
