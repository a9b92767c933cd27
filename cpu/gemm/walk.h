/* A walk along a task's lines of a layout, from one window that has blocks to the next. Its cost
 * follows the blocks, however far apart they lie. The lines of a sparse b are its block columns,
 * and a window is a step. Those of a sparse c are its block rows, and a window is a tile. */
#ifndef PTL_CPU_GEMM_WALK_H
#define PTL_CPU_GEMM_WALK_H

#include "cpu/gemm/schedule.h"

enum { PTL_CPU_MAX_LINES = PTL_CPU_MAX_TILE_COLS / PTL_CPU_SMALLEST_BLOCK };

/* Consecutive blocks of one line. */
typedef struct ptl_cpu_blocks {
    const ptl_block *first;
    int count;
    int line; /* counted from the task's first */
} ptl_cpu_blocks;

typedef struct ptl_cpu_walk {
    const ptl_pattern *pattern;
    const int32_t *starts;
    int lines;
    int32_t next[PTL_CPU_MAX_LINES];      /* each line's first block that is still to come */
    int32_t positions[PTL_CPU_MAX_LINES]; /* of those, or INT32_MAX */
    int32_t nearest;                      /* the least of them */
    /* The blocks of the latest window, line by line. */
    int count;
    ptl_cpu_blocks met[PTL_CPU_MAX_LINES];
} ptl_cpu_walk;

/* Starts at element `from` along the lines that hold the rows or columns `across`. */
void ptl_cpu_start_walk(ptl_cpu_walk *walk, const ptl_cpu_task *task, ptl_cpu_range across,
                        int64_t from);

/* The element at which the nearest block starts. If none is left, it is beyond the lines' end. */
static inline int64_t ptl_cpu_next_block(const ptl_cpu_walk *walk)
{
    return (int64_t)walk->nearest * walk->pattern->block;
}

/* Lists in walk->met the blocks before element `end`, and moves past them. */
void ptl_cpu_walk_to(ptl_cpu_walk *walk, int64_t end, bool with_empty_lines);

/* Those of `blocks` that lie within the elements `along`. */
ptl_cpu_blocks ptl_cpu_blocks_within(ptl_cpu_blocks blocks, int block, ptl_cpu_range along);

#endif
