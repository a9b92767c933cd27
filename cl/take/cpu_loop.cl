/* take on a CPU device. */
#include "cl/rows/cpu_rows.cl"
#include "cl/take/arguments.h"

ROW_KERNEL void take(const ptl_cl_take arguments, __global void *table, const __global int *indices,
                     const __global void *unused, __global void *out)
{
    const ptl_cl_rows *p = &arguments.rows;
    const team t = find_team(p);
    for (int row = 0; row < t.rows; row++) {
        const int index = indices[line_of(p, &t, INDICES, 0, row).offset];
        const bool exists = index >= 0 && index < arguments.entries;
        line from = line_of(p, &t, TABLE, table, row);
        from.offset += exists ? index * arguments.entry_stride : 0;
        const line to = line_of(p, &t, OUT, out, row);
        FOR_EACH_VECTOR(
            0, p->cols,
            store_bits(to, col, count,
                       exists ? load_bits(from, col, count) : (uint16)arguments.nan_bits));
    }
}
