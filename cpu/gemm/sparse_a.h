/* A sparse a times a dense b, with nothing transposed. A task's columns of b are packed for all of
 * k, so a block row's sums go from start to finish in the L1 cache. They take the same terms in the
 * same steps as those of a sparse b, and so have the same bits. */
#ifndef PTL_CPU_GEMM_SPARSE_A_H
#define PTL_CPU_GEMM_SPARSE_A_H

#include "cpu/gemm/schedule.h"

/* What a worker's packed b holds. It outlasts a task, as the next often has the same columns. */
typedef struct ptl_cpu_held_b {
    int64_t offset, first_col;
    bool has_rows[PTL_CPU_MAX_HELD_TERMS / PTL_CPU_SMALLEST_BLOCK]; /* by a block's position */
} ptl_cpu_held_b;

/* Call for each worker's share before the first task. */
void ptl_cpu_forget_held_b(const ptl_cpu_gemm_plan *plan, float *share);

void ptl_cpu_run_task_of_sparse_a(const ptl_cpu_task *task);

#endif
