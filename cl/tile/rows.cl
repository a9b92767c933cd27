/* Rows in global memory that a work-group reads together. They are evenly spaced, or else each lies
 * where a table says, as a paged cache's do. The host defines ALIGNED if all rows are made of
 * aligned runs, of eight elements for a row tile and four otherwise. */
#pragma once

#include "cl/tile/tiles.cl"

#define NO_ROW LONG_MIN

typedef struct row_source {
    const __global element *first;
    long row_stride, col_stride;
    int rows, cols;              /* how much exists; the rest reads as zeros */
    bool is_gathered;            /* a constant. Then `offsets` stands for `rows` and `row_stride` */
    const __local long *offsets; /* each row's from `first`, or NO_ROW */
} row_source;

INLINE bool has_row(const row_source *from, int row)
{
    return from->is_gathered ? from->offsets[row] != NO_ROW : row < from->rows;
}

INLINE const __global element *address_in_row(const row_source *from, int row, int col)
{
    const long offset = !from->is_gathered   ? row * from->row_stride
                        : has_row(from, row) ? from->offsets[row]
                                             : 0;
    return from->first + offset + (ALIGNED ? col : col * from->col_stride);
}

/* Four elements from a multiple of four on. Those of 16 bits stay packed in x and y, since
 * unpacking them here would wait for the load. */
INLINE uint4 load_from_row(const row_source *from, int row, int col)
{
    const __global element *at = address_in_row(from, row, col);
    const int count = has_row(from, row) ? from->cols - col : 0;
    if (!ALIGNED) {
        const uint4 bits = load_strided(DTYPE, at, 0, from->col_stride, count);
        return DTYPE == PTL_CL_F32 ? bits : (bits.even | bits.odd << 16).xyxy;
    }
    uint4 words = 0;
    if (count > 0)
        words = DTYPE == PTL_CL_F32 ? *(const __global uint4 *)at
                                    : as_uint2(*(const __global ulong *)at).xyxy;
    return words;
}

INLINE float4 loaded_values(uint4 words)
{
    return to_floats(DTYPE, DTYPE == PTL_CL_F32 ? words : convert_uint4(as_ushort4(words.xy)));
}
