/* Rows of a table. It moves bits, and reads nothing for an index that is out of range. */
#include "cl/rows/gpu_rows.cl"
#include "cl/take/arguments.h"

ROW_KERNEL void take(const ptl_cl_take arguments, const __global char *table,
                     const __global int *indices, const __global void *unused, __global char *out)
{
    const ptl_cl_rows *p = &arguments.rows;
    const team t = find_team(p);
    if (t.first >= t.end)
        return;
    int entries[IN_FLIGHT];
    UNROLL
    for (int i = 0; i < IN_FLIGHT; i++)
        entries[i] =
            indices[t.offsets[INDICES] + min(i, t.rows - 1) * p->tensors[INDICES].outer_stride];
    const long entry_bytes = arguments.entry_stride * SIZE_OF(TYPE_OF(p, TABLE));
    raw_piece bits[IN_FLIGHT];
    UNROLL
    for (int i = 0; i < IN_FLIGHT; i++) {
        if (entries[i] >= arguments.entries || i >= t.rows)
            entries[i] = -1;
        const __global char *entry = table + max(entries[i], 0) * entry_bytes;
        bits[i] = load_from(p, TABLE, entry + bytes_to(p, &t, TABLE, i, t.first), entries[i] >= 0);
    }
    UNROLL
    for (int i = 0; i < IN_FLIGHT; i++)
        store_raw_piece(WIDTH, TYPE_OF(p, OUT), out + bytes_to(p, &t, OUT, i, t.first),
                        entries[i] >= 0 ? bits[i] : (raw_piece)arguments.nan_bits, i < t.rows);
}
