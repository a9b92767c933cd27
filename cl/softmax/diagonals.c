#include "diagonals.h"

#include <stdlib.h>
#include <string.h>

typedef struct block {
    int32_t group, offset, place, index;
} block;

static int in_order(const void *left, const void *right)
{
    const block *x = left;
    const block *y = right;
    if (x->group != y->group)
        return x->group < y->group ? -1 : 1;
    if (x->offset != y->offset)
        return x->offset < y->offset ? -1 : 1;
    return x->index - y->index;
}

static portile_status upload(ptl_cl_device *device, const ptl_pattern *pattern, bool merges_heads,
                             bool shares_rows, ptl_cl_table *tables)
{
    const int64_t lines = pattern->heads * pattern->lines;
    const size_t count = (size_t)pattern->count;
    const size_t starts_bytes = (size_t)(lines + 1) * sizeof(int32_t);
    const size_t bytes = count * (sizeof(block) + sizeof(int32_t)) + starts_bytes;
    void *data = NULL;
    PTL_TRY(ptl_cl_start_table(bytes, &data));
    block *blocks = data;
    int32_t *positions = (int32_t *)(blocks + count);
    memcpy(positions + count, pattern->starts, starts_bytes);
    for (int64_t i = 0; i < lines; i++) {
        const int64_t head = i / pattern->lines;
        const int64_t line = i % pattern->lines;
        int64_t group = merges_heads ? 0 : head;
        int64_t place = merges_heads ? head : 0;
        int64_t *with_line = shares_rows ? &place : &group;
        *with_line = *with_line * pattern->lines + line;
        for (int32_t at = pattern->starts[i]; at < pattern->starts[i + 1]; at++) {
            positions[at] = pattern->blocks[at].position;
            blocks[at] = (block){(int32_t)group, positions[at] - (int32_t)line, (int32_t)place, at};
        }
    }
    qsort(blocks, count, sizeof *blocks, in_order);
    return ptl_cl_upload_table(device, data, bytes, tables);
}

portile_status ptl_cl_diagonal_tables(ptl_cl_device *device, ptl_pattern *pattern,
                                      bool merges_heads, bool shares_rows,
                                      const ptl_cl_table **tables)
{
    const ptl_cl_table_key key = {"diagonals", {merges_heads, shares_rows}};
    ptl_cl_table *found = NULL;
    PTL_TRY(ptl_cl_find_table(pattern, key, sizeof *found, &found));
    *tables = found;
    return found->buffer ? PORTILE_OK : upload(device, pattern, merges_heads, shares_rows, found);
}
