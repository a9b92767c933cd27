/* The backward pass's tasks. Each sum belongs to one task, which writes it once:
 *
 *   a row task    d_q for a block of rows, over all keys
 *   a key task    d_k and d_v for a part of a head's keys, over all blocks of rows
 *   a whole task  all three for one sequence and head of k, with five products in place of seven
 *
 * All add the same terms in the same order, so the choice between them never changes a bit. */
#ifndef PTL_CPU_ATTENTION_GRADIENT_TASKS_H
#define PTL_CPU_ATTENTION_GRADIENT_TASKS_H

#include "cpu/attention/gradient_block.h"

/* A set of key tasks. Packed keys have a range before the first sequence and after the last. */
typedef struct ptl_cpu_key_tasks {
    bool has_side[PTL_CPU_SIDES];
    bool is_shared; /* all sequences add to the same keys */
    int64_t per_head, count;
} ptl_cpu_key_tasks;

typedef struct ptl_cpu_gradient_tasks {
    ptl_cpu_row_blocks blocks;
    const int32_t *key_edges;
    int part_keys; /* the most that a task has sums for: a multiple of the span */
    int64_t whole_count;
    /* There are two sets if only one of k and v is shared. */
    ptl_cpu_key_tasks keys[PTL_CPU_SIDES];
    bool shares_rows;
    int64_t row_count;
} ptl_cpu_gradient_tasks;

static inline int64_t ptl_cpu_count_gradient_tasks(const ptl_cpu_gradient_tasks *tasks)
{
    return tasks->whole_count + tasks->keys[0].count + tasks->keys[1].count + tasks->row_count;
}

/* `key_sums` has room for those of part_keys keys on both sides. */
void ptl_cpu_run_gradient_task(const ptl_cpu_gradient_worker *worker,
                               const ptl_cpu_gradient_tasks *tasks, int64_t index, float *key_sums);

#endif
