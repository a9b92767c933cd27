/* take on a CPU device. */
#include "cl/rows/cpu_runs.cl"
#include "cl/take/arguments.h"

/* A row of the table, which has a dtype of 0 if its index is bad. */
INLINE line find_row(const ptl_cl_take *p, const team *t, __global void *table,
                     const __global int *indices, int row)
{
    const int index = indices[line_of(&p->rows, t, INDICES, 0, row).offset];
    line found = line_of(&p->rows, t, TABLE, table, row);
    if (index >= 0 && index < p->entries)
        found.offset += index * p->entry_stride;
    else
        found.dtype = 0;
    return found;
}

/* The hardware can't foresee the next row, so this prefetches it. Returns the columns that it
 * copied. */
INLINE long copy_cache_lines(line from, line to, long cols, line next, bool streams)
{
    const int dtype = to.dtype;
    const long bytes = cols * SIZE_OF(dtype) / CACHE_LINE_BYTES * CACHE_LINE_BYTES;
    NO_UNROLL
    for (long at = 0; at < bytes; at += CACHE_LINE_BYTES) {
        prefetch_address((ulong)address_of(dtype, next, 0) + at);
        store_words(address_of(dtype, to, 0) + at, load_words(address_of(dtype, from, 0) + at),
                    streams);
    }
    return dtype == PTL_CL_F32 ? bytes / 4 : bytes / 2;
}

ROW_KERNEL void take(const ptl_cl_take arguments, __global void *table, const __global int *indices,
                     const __global void *unused, __global void *out)
{
    const ptl_cl_rows *p = &arguments.rows;
    const team t = find_team(p);
    const bool has_lines = p->cols * SIZE_OF(TYPE_OF(p, OUT)) >= CACHE_LINE_BYTES &&
                           p->tensors[TABLE].inner_stride == 1 && p->tensors[OUT].inner_stride == 1;
    const bool streams = has_lines && should_stream(p, &t, p->cols, table, out);
    for (int row = 0; row < t.rows; row++) {
        const line from = find_row(&arguments, &t, table, indices, row);
        const line to = line_of(p, &t, OUT, out, row);
        long done = 0;
        if (has_lines && from.dtype) {
            const line next = find_row(&arguments, &t, table, indices, min(row + 1, t.rows - 1));
            done = copy_cache_lines(from, to, p->cols, next, streams);
        }
        FOR_EACH_VECTOR(
            done, p->cols,
            store_bits(to, col, count,
                       from.dtype ? load_bits(from, col, count) : (uint16)arguments.nan_bits));
    }
    end_streaming(streams);
}
