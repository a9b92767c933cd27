/* The layout handle: a mask of blocks, indexed by row and by column. */
#include "handles.h"

#include <inttypes.h>
#include <stdlib.h>

/* Blocks and lines are counted in 32 bits, with room for the one past the end. */
#define MAX_INDEX (INT32_MAX - 1)

typedef struct block_mask {
    const uint8_t *stored;
    int64_t heads, rows, cols;
    int64_t size;
} block_mask;

static portile_status check_sizes(block_mask *mask, int block)
{
    if (block != 8 && block != 16 && block != 32 && block != 64 && block != 128)
        return ptl_fail(PORTILE_UNSUPPORTED,
                        "block is %d; the sizes that work are 8, 16, 32, 64 and 128", block);
    if (mask->heads < 0 || mask->rows < 0 || mask->cols < 0)
        return ptl_fail(PORTILE_INVALID,
                        "the mask has shape (%" PRId64 ", %" PRId64 ", %" PRId64
                        "); a length must not be negative",
                        mask->heads, mask->rows, mask->cols);
    const int64_t longest = ptl_max(ptl_max(mask->rows, mask->cols), 1);
    if (longest > MAX_INDEX || mask->heads > MAX_INDEX / longest)
        return ptl_fail(PORTILE_INVALID,
                        "the mask has shape (%" PRId64 ", %" PRId64 ", %" PRId64
                        "), whose block rows or columns overflow the limit of %d in all heads",
                        mask->heads, mask->rows, mask->cols, MAX_INDEX);
    mask->size = mask->heads * mask->rows * mask->cols;
    return PORTILE_OK;
}

static portile_status count_blocks(const block_mask *mask, int64_t *count)
{
    *count = 0;
    for (int64_t i = 0; i < mask->size; i++) {
        if (mask->stored[i] > 1)
            return ptl_fail(PORTILE_INVALID,
                            "mask holds %d at head %" PRId64 ", row %" PRId64 ", column %" PRId64
                            "; it must be 0 or 1",
                            mask->stored[i], i / mask->cols / mask->rows,
                            i / mask->cols % mask->rows, i % mask->cols);
        *count += mask->stored[i];
    }
    if (*count > MAX_INDEX)
        return ptl_fail(PORTILE_INVALID, "mask has %" PRId64 " blocks; the limit is %d", *count,
                        MAX_INDEX);
    return PORTILE_OK;
}

static void index_by_row(const block_mask *mask, int32_t *starts, ptl_block *blocks)
{
    int32_t next = 0;
    for (int64_t line = 0; line < mask->heads * mask->rows; line++) {
        for (int32_t col = 0; col < mask->cols; col++) {
            if (mask->stored[line * mask->cols + col]) {
                blocks[next] = (ptl_block){col, next};
                next++;
            }
        }
        starts[line + 1] = next;
    }
}

/* A counting sort. starts[line + 1] is each column's cursor, and so ends up as its end. */
static void index_by_col(const block_mask *mask, const ptl_pattern *by_row, int32_t *starts,
                         ptl_block *blocks)
{
    for (int64_t line = 0; line < mask->heads * mask->rows; line++) {
        for (int32_t i = by_row->starts[line]; i < by_row->starts[line + 1]; i++)
            starts[line / mask->rows * mask->cols + by_row->blocks[i].position + 1]++;
    }
    int32_t before = 0;
    for (int64_t line = 0; line < mask->heads * mask->cols; line++) {
        const int32_t count = starts[line + 1];
        starts[line + 1] = before;
        before += count;
    }
    for (int64_t line = 0; line < mask->heads * mask->rows; line++) {
        int32_t *cursors = starts + line / mask->rows * mask->cols + 1;
        for (int32_t i = by_row->starts[line]; i < by_row->starts[line + 1]; i++)
            blocks[cursors[by_row->blocks[i].position]++] =
                (ptl_block){(int32_t)(line % mask->rows), i};
    }
}

static void find_longest_line(ptl_pattern *pattern)
{
    for (int64_t i = 0; i < pattern->heads * pattern->lines; i++)
        pattern->longest_line =
            ptl_max(pattern->longest_line, pattern->starts[i + 1] - pattern->starts[i]);
}

portile_status portile_layout_create(portile_device *device, const uint8_t *mask, int64_t heads,
                                     int64_t block_rows, int64_t block_cols, int block,
                                     portile_layout **layout)
{
    ptl_enter(__func__);
    PTL_REQUIRE(layout);
    *layout = NULL;
    PTL_REQUIRE(device);
    block_mask source = {mask, heads, block_rows, block_cols, 0};
    PTL_TRY(check_sizes(&source, block));
    if (source.size > 0)
        PTL_REQUIRE(mask);
    int64_t count = 0;
    PTL_TRY(count_blocks(&source, &count));

    /* One allocation holds the handle, then both lists of blocks, then both lists of starts. */
    const uint64_t bytes = sizeof(portile_layout) + 2 * (uint64_t)count * sizeof(ptl_block) +
                           (uint64_t)(heads * (block_rows + block_cols) + 2) * sizeof(int32_t);
    portile_layout *made = bytes == (size_t)bytes ? calloc(1, (size_t)bytes) : NULL;
    if (!made)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a layout of %" PRIu64 " bytes",
                        bytes);
    ptl_block *row_blocks = (ptl_block *)(made + 1);
    ptl_block *col_blocks = row_blocks + count;
    int32_t *row_starts = (int32_t *)(col_blocks + count);
    int32_t *col_starts = row_starts + heads * block_rows + 1;

    atomic_init(&made->references, 1);
    atomic_init(&made->heads, NULL);
    made->device = portile_device_retain(device);
    made->by_row = (ptl_pattern){block, heads, block_rows, count, row_starts, row_blocks, 0, NULL};
    made->by_col = (ptl_pattern){block, heads, block_cols, count, col_starts, col_blocks, 0, NULL};
    if (count > 0) {
        index_by_row(&source, row_starts, row_blocks);
        index_by_col(&source, &made->by_row, col_starts, col_blocks);
        find_longest_line(&made->by_row);
        find_longest_line(&made->by_col);
    }
    *layout = made;
    return PORTILE_OK;
}

static ptl_pattern one_head(const ptl_pattern *whole, int64_t head)
{
    ptl_pattern pattern = {.block = whole->block,
                           .heads = 1,
                           .lines = whole->lines,
                           .starts = whole->starts + head * whole->lines,
                           .blocks = whole->blocks};
    pattern.count = pattern.starts[pattern.lines] - pattern.starts[0];
    find_longest_line(&pattern);
    return pattern;
}

portile_status ptl_layout_heads(const portile_layout *layout, ptl_head_patterns **heads)
{
    portile_layout *shared = (portile_layout *)layout;
    *heads = atomic_load(&shared->heads);
    if (*heads)
        return PORTILE_OK;
    ptl_head_patterns *made = calloc((size_t)layout->by_row.heads, sizeof *made);
    if (!made)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a layout's heads");
    for (int64_t head = 0; head < layout->by_row.heads; head++)
        made[head] =
            (ptl_head_patterns){one_head(&layout->by_row, head), one_head(&layout->by_col, head)};
    if (atomic_compare_exchange_strong(&shared->heads, heads, made))
        *heads = made;
    else
        free(made);
    return PORTILE_OK;
}

int64_t portile_layout_nnz(const portile_layout *layout)
{
    return layout ? layout->by_row.count : 0;
}

portile_layout *portile_layout_retain(portile_layout *layout)
{
    if (layout)
        atomic_fetch_add(&layout->references, 1);
    return layout;
}

static void release_tables(const portile_device *device, const ptl_pattern *pattern)
{
    if (pattern->tables)
        device->backend->release_tables(device->state, pattern->tables);
}

void portile_layout_release(portile_layout *layout)
{
    if (!layout || !ptl_drop_reference(&layout->references))
        return;
    portile_device *device = layout->device;
    release_tables(device, &layout->by_row);
    release_tables(device, &layout->by_col);
    ptl_head_patterns *heads = atomic_load(&layout->heads);
    for (int64_t head = 0; heads && head < layout->by_row.heads; head++) {
        release_tables(device, &heads[head].by_row);
        release_tables(device, &heads[head].by_col);
    }
    free(heads);
    portile_device_release(device);
    free(layout);
}
