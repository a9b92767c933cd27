#include "layout_tables.h"

#include "buffers.h"

#include <stdlib.h>
#include <string.h>

portile_status ptl_cl_find_table(ptl_pattern *pattern, ptl_cl_table_key key, size_t bytes,
                                 ptl_cl_table **table)
{
    for (*table = pattern->tables; *table; *table = (*table)->next) {
        const ptl_cl_table_key *known = &(*table)->key;
        if (known->kind == key.kind && memcmp(known->values, key.values, sizeof key.values) == 0)
            return PORTILE_OK;
    }
    ptl_cl_table *made = calloc(1, bytes);
    if (!made)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a layout's tables");
    *made = (ptl_cl_table){.next = pattern->tables, .key = key, .jobs = -1};
    *table = pattern->tables = made;
    return PORTILE_OK;
}

portile_status ptl_cl_start_table(size_t bytes, void **data)
{
    *data = malloc(bytes);
    if (!*data)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a layout's %zu bytes of tables",
                        bytes);
    return PORTILE_OK;
}

portile_status ptl_cl_upload_table(ptl_cl_device *device, void *data, size_t bytes,
                                   ptl_cl_table *table)
{
    const portile_status status =
        ptl_cl_create_buffer(device, CL_MEM_READ_ONLY, (int64_t)bytes, data, &table->buffer);
    free(data);
    return status;
}

void ptl_cl_release_tables(void *state, void *tables)
{
    (void)state;
    for (ptl_cl_table *each = tables; each;) {
        ptl_cl_table *next = each->next;
        if (each->buffer && !ptl_cl_is_forked())
            (void)ptl_cl.ReleaseMemObject(each->buffer);
        free(each);
        each = next;
    }
}
