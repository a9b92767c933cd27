/* Rows of a table. It moves bits, and reads nothing for an index that is out of range. */
#include "cl/rows/teams.cl"
#include "cl/take/arguments.h"

#define TABLE 0
#define INDICES 1

ROW_KERNEL void take(const ptl_cl_take arguments, const __global char *table,
                     const __global int *indices, const __global void *unused, __global char *out)
{
    const ptl_cl_rows *p = &arguments.rows;
    const team t = find_team(p);
    FOR_EACH_PLACE (row, col, &t) {
        int entries[IN_FLIGHT];
        UNROLL
        for (int i = 0; i < IN_FLIGHT; i++)
            entries[i] = indices[t.offsets[INDICES] +
                                 min(row + i, t.rows - 1) * p->tensors[INDICES].outer_stride];
        raw_piece bits[IN_FLIGHT];
        UNROLL
        for (int i = 0; i < IN_FLIGHT; i++) {
            if (entries[i] >= arguments.entries || row + i >= t.rows)
                entries[i] = -1;
            const __global char *entry = table + max(entries[i], 0) * arguments.entry_bytes;
            bits[i] =
                load_from(p, TABLE, entry + bytes_to(p, &t, TABLE, row + i, col), entries[i] >= 0);
        }
        UNROLL
        for (int i = 0; i < IN_FLIGHT; i++)
            store_raw_piece(WIDTH, TYPE_OF(p, OUT), out + bytes_to(p, &t, OUT, row + i, col),
                            entries[i] >= 0 ? bits[i] : (raw_piece)arguments.nan_bits,
                            row + i < t.rows);
    }
}
