/* The tables that kernels read a layout from. Each is made on first use and kept with the pattern.
 * The caller holds the device's lock. */
#ifndef PTL_CL_LAYOUT_TABLES_H
#define PTL_CL_LAYOUT_TABLES_H

#include "device.h"

typedef struct ptl_cl_table_key {
    const char *kind; /* a literal, which is compared by its address */
    int values[3];
} ptl_cl_table_key;

typedef struct ptl_cl_table {
    struct ptl_cl_table *next;
    ptl_cl_table_key key;
    int64_t jobs;  /* -1 until they are counted */
    cl_mem buffer; /* NULL until it is uploaded */
} ptl_cl_table;

/* A table is the first member of a struct of `bytes`, whose rest starts as zeros. */
portile_status ptl_cl_find_table(ptl_pattern *pattern, ptl_cl_table_key key, size_t bytes,
                                 ptl_cl_table **table);

/* Host memory to fill a table in. */
portile_status ptl_cl_start_table(size_t bytes, void **data);

/* Makes the table's buffer from `data`, and frees that. */
portile_status ptl_cl_upload_table(ptl_cl_device *device, void *data, size_t bytes,
                                   ptl_cl_table *table);

void ptl_cl_release_tables(void *state, void *tables);

#endif
