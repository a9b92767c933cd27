#include "tables.h"

#include "cl/runtime/layout_tables.h"

#include <stdlib.h>
#include <string.h>

typedef struct line {
    int32_t count, number;
} line;

/* Among equals the later comes first, since causality leaves it more keys. */
static int longest_first(const void *first, const void *second)
{
    const line *x = first, *y = second;
    return x->count != y->count ? y->count - x->count : y->number - x->number;
}

static portile_status upload(ptl_cl_device *device, const ptl_pattern *pattern, ptl_cl_table *table)
{
    const size_t lines = (size_t)pattern->lines, all_lines = (size_t)pattern->heads * lines;
    const size_t ints = 2 * all_lines + 1 + (size_t)pattern->count;
    void *data = NULL;
    PTL_TRY(ptl_cl_start_table(ints * sizeof(int32_t) + lines * sizeof(line), &data));
    int32_t *starts = data, *order = starts + all_lines + 1, *positions = order + all_lines;
    line *sorted = (line *)(starts + ints);
    memcpy(starts, pattern->starts, (all_lines + 1) * sizeof *starts);
    for (size_t first = 0; first < all_lines; first += lines) {
        for (size_t i = 0; i < lines; i++)
            sorted[i] = (line){starts[first + i + 1] - starts[first + i], (int32_t)i};
        qsort(sorted, lines, sizeof *sorted, longest_first);
        for (size_t i = 0; i < lines; i++)
            order[first + i] = sorted[i].number;
    }
    for (int64_t i = 0; i < pattern->count; i++)
        positions[i] = pattern->blocks[i].position;
    return ptl_cl_upload_table(device, data, ints * sizeof(int32_t), table);
}

portile_status ptl_cl_attention_table(ptl_cl_device *device, ptl_pattern *pattern, cl_mem *buffer)
{
    ptl_cl_table *table = NULL;
    PTL_TRY(
        ptl_cl_find_table(pattern, (ptl_cl_table_key){.kind = "attention"}, sizeof *table, &table));
    if (!table->buffer)
        PTL_TRY(upload(device, pattern, table));
    *buffer = table->buffer;
    return PORTILE_OK;
}
