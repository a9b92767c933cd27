#include "cpu/gemm/walk.h"

_Static_assert(PTL_CPU_MAX_TILE_ROWS <= PTL_CPU_MAX_TILE_COLS, "a tile's lines must fit a walk");

/* The first of blocks[low] up to blocks[high] that is at `position` or later, else `high`. */
static int32_t find_position(const ptl_block *blocks, int32_t low, int32_t high, int64_t position)
{
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (blocks[middle].position < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void move_to(ptl_cpu_walk *walk, int line, int32_t next)
{
    walk->next[line] = next;
    walk->positions[line] =
        next < walk->starts[line + 1] ? walk->pattern->blocks[next].position : INT32_MAX;
}

void ptl_cpu_start_walk(ptl_cpu_walk *walk, const ptl_cpu_task *task, ptl_cpu_range across,
                        int64_t from)
{
    const ptl_pattern *pattern = task->plan->pattern;
    const int32_t *starts = task->line_starts + across.first / pattern->block;
    const int64_t position = from / pattern->block;
    walk->pattern = pattern;
    walk->starts = starts;
    walk->lines = across.count / pattern->block;
    walk->nearest = INT32_MAX;
    walk->count = 0;
    for (int line = 0; line < walk->lines; line++) {
        move_to(walk, line,
                find_position(pattern->blocks, starts[line], starts[line + 1], position));
        walk->nearest = (int32_t)ptl_min(walk->nearest, walk->positions[line]);
    }
}

void ptl_cpu_walk_to(ptl_cpu_walk *walk, int64_t end, bool with_empty_lines)
{
    const int64_t end_position = end / walk->pattern->block;
    const int lines = walk->lines;
    int32_t nearest = INT32_MAX;
    int count = 0;
    for (int line = 0; line < lines; line++) {
        if (walk->positions[line] < end_position || with_empty_lines) {
            const int32_t first = walk->next[line];
            while (walk->positions[line] < end_position)
                move_to(walk, line, walk->next[line] + 1);
            walk->met[count++] =
                (ptl_cpu_blocks){walk->pattern->blocks + first, walk->next[line] - first, line};
        }
        nearest = walk->positions[line] < nearest ? walk->positions[line] : nearest;
    }
    walk->nearest = nearest;
    walk->count = count;
}

ptl_cpu_blocks ptl_cpu_blocks_within(ptl_cpu_blocks blocks, int block, ptl_cpu_range along)
{
    const int32_t first = find_position(blocks.first, 0, blocks.count, along.first / block);
    const int32_t end =
        find_position(blocks.first, first, blocks.count, ptl_cpu_range_end(along) / block);
    return (ptl_cpu_blocks){blocks.first + first, end - first, blocks.line};
}
