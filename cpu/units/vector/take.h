/* Copies of the rows that take has found, past the cache. */
#ifndef PTL_CPU_UNITS_VECTOR_TAKE_H
#define PTL_CPU_UNITS_VECTOR_TAKE_H

#include "cpu/units/vector/lines.h"

static inline void stream_line(ptl_cpu_streamed_row row, int64_t at)
{
    prefetch_address((uintptr_t)row.next + at);
    vector raw[VECTORS_PER_LINE];
    PTL_UNROLLED
    for (int i = 0; i < VECTORS_PER_LINE; i++)
        raw[i] = load(PORTILE_F32, row.from + at + i * sizeof(vector));
    put_vectors(row.to + at, raw, VECTORS_PER_LINE, true);
}

static inline void stream_row(ptl_cpu_streamed_row row, int64_t bytes)
{
    int64_t done = ptl_min(bytes, (int64_t)(-(uintptr_t)row.to % PTL_CPU_LINE_BYTES));
    if (done > 0)
        memcpy(row.to, row.from, (size_t)done);
    for (; done + PTL_CPU_LINE_BYTES <= bytes; done += PTL_CPU_LINE_BYTES)
        stream_line(row, done);
    if (done < bytes)
        memcpy(row.to + done, row.from + done, (size_t)(bytes - done));
}

/* Rows of whole cache lines go two at a time, so that one moves while the other waits for a page.
 */
static void stream(const ptl_cpu_streamed_row *rows, int count, int64_t bytes)
{
    int i = 0;
    for (; i + 1 < count; i += 2) {
        const ptl_cpu_streamed_row one = rows[i];
        const ptl_cpu_streamed_row other = rows[i + 1];
        if (((uintptr_t)one.to | (uintptr_t)other.to | (uint64_t)bytes) % PTL_CPU_LINE_BYTES != 0)
            break;
        for (int64_t at = 0; at < bytes; at += PTL_CPU_LINE_BYTES) {
            stream_line(one, at);
            stream_line(other, at);
        }
    }
    for (; i < count; i++)
        stream_row(rows[i], bytes);
}

#endif
