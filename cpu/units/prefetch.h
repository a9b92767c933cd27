/* Prefetching that is spread over other work. */
#ifndef PTL_CPU_UNITS_PREFETCH_H
#define PTL_CPU_UNITS_PREFETCH_H

#include "cpu/view.h"

enum { PTL_CPU_LINE_BYTES = 64, PTL_CPU_INTO_L2 = 2 };

/* Memory that is about to be needed. Fetching a little of it with each panel hides the wait. */
typedef struct ptl_cpu_upcoming {
    const char *data;
    int64_t row_stride; /* in bytes */
    int rows, row_bytes;
} ptl_cpu_upcoming;

/* For a view whose column stride is 1. */
static inline ptl_cpu_upcoming ptl_cpu_upcoming_of(ptl_cpu_view view, int rows, int cols)
{
    const int size = ptl_dtype_size(view.dtype);
    return (ptl_cpu_upcoming){view.data, view.row_stride * size, rows, cols * size};
}

PTL_SPECIALISED void ptl_cpu_prefetch_row(const char *row, int bytes)
{
    for (int at = 0; at < bytes; at += PTL_CPU_LINE_BYTES)
        __builtin_prefetch(row + at, 0, PTL_CPU_INTO_L2);
}

/* Prefetches part `index` of `count`. */
PTL_SPECIALISED void ptl_cpu_prefetch(const ptl_cpu_upcoming *upcoming, int index, int count)
{
    enum { LINE_BYTES = PTL_CPU_LINE_BYTES };
    for (int at = index * LINE_BYTES; at < upcoming->row_bytes; at += count * LINE_BYTES) {
        for (int r = 0; r < upcoming->rows; r++)
            __builtin_prefetch(upcoming->data + r * upcoming->row_stride + at, 0, PTL_CPU_INTO_L2);
    }
}

/* A list that is fetched a few lines at each turn. A burst would hold up the work's own loads. */
typedef struct ptl_cpu_fetches {
    const ptl_cpu_upcoming *now, *end;
    int row, at; /* within `now` */
    int lines_each;
} ptl_cpu_fetches;

/* No entry may be empty. */
static inline ptl_cpu_fetches ptl_cpu_spread_fetches(const ptl_cpu_upcoming *list, int count,
                                                     int64_t turns)
{
    int64_t lines = 0;
    for (int i = 0; i < count; i++)
        lines += list[i].rows * ptl_ceil_div(list[i].row_bytes, PTL_CPU_LINE_BYTES);
    return (ptl_cpu_fetches){list, list + count,
                             .lines_each = (int)ptl_ceil_div(lines, ptl_max(turns, 1))};
}

PTL_SPECIALISED void ptl_cpu_fetch_some(ptl_cpu_fetches *fetches)
{
    for (int left = fetches->lines_each; left > 0 && fetches->now < fetches->end;) {
        const ptl_cpu_upcoming *now = fetches->now;
        const char *row = now->data + fetches->row * now->row_stride;
        int at = fetches->at;
        for (; left > 0 && at < now->row_bytes; left--, at += PTL_CPU_LINE_BYTES)
            __builtin_prefetch(row + at, 0, PTL_CPU_INTO_L2);
        fetches->at = at;
        if (at < now->row_bytes)
            return;
        /* A row that starts within a line reaches into one more. */
        __builtin_prefetch(row + now->row_bytes - 1, 0, PTL_CPU_INTO_L2);
        fetches->at = 0;
        if (++fetches->row == now->rows) {
            fetches->row = 0;
            fetches->now++;
        }
    }
}

#endif
