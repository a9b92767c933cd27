/* copy, add and mul. A work-item moves squares of 4x4 elements, so that an input which runs along
 * the other axis is also read in whole vectors, and transposed in registers. */
#include "cl/elementwise/aligned.cl"
#include "cl/elementwise/shares.cl"

#if ON_CPU
#include "cl/rows/cpu_lines.cl"
#endif

typedef struct square {
    uint4 rows[4];
} square;

/* counts[row] is how many of the row's four elements exist. */
INLINE square load_square(const ptl_cl_array *x, const __global void *data, long offset,
                          const int *counts)
{
    const bool whole = counts[3] == 4;
    square s;
    if (whole && x->quad_axis != PTL_CL_NO_QUADS) {
        const long step = x->quad_axis == PTL_CL_QUADS_ACROSS ? x->down_stride : x->across_stride;
        /* Each width has its own loop, so that all four loads are in flight together. */
        if (x->dtype == PTL_CL_F32) {
            UNROLL
            for (int i = 0; i < 4; i++)
                s.rows[i] = load_quad(PTL_CL_F32, data, offset + i * step);
        } else {
            UNROLL
            for (int i = 0; i < 4; i++)
                s.rows[i] = load_quad(PTL_CL_F16, data, offset + i * step);
        }
        if (x->quad_axis == PTL_CL_QUADS_DOWN) {
            const uint16 all = (uint16)(s.rows[0], s.rows[1], s.rows[2], s.rows[3]);
            s.rows[0] = all.s048c;
            s.rows[1] = all.s159d;
            s.rows[2] = all.s26ae;
            s.rows[3] = all.s37bf;
        }
    } else if (x->dtype == PTL_CL_F32) {
        UNROLL
        for (int i = 0; i < 4; i++)
            s.rows[i] = load_strided(PTL_CL_F32, data, offset + i * x->down_stride,
                                     x->across_stride, counts[i]);
    } else {
        UNROLL
        for (int i = 0; i < 4; i++)
            s.rows[i] = load_strided(PTL_CL_F16, data, offset + i * x->down_stride,
                                     x->across_stride, counts[i]);
    }
    return s;
}

INLINE void store_square(const ptl_cl_array *x, __global void *data, long offset, const int *counts,
                         square s)
{
    UNROLL
    for (int i = 0; i < 4; i++) {
        if (counts[i] == 4 && x->quad_axis == PTL_CL_QUADS_ACROSS)
            store_quad(x->dtype, data, offset + i * x->down_stride, s.rows[i]);
        else
            store_strided(x->dtype, data, offset + i * x->down_stride, x->across_stride, counts[i],
                          s.rows[i]);
    }
}

/* A work-item's share of a copy of one-byte elements. */
INLINE void move_bytes(const ptl_cl_elementwise *p, long row, long col, const __global uchar *a,
                       long a_plane, __global uchar *out, long out_plane)
{
    NO_UNROLL
    for (long r = row; r < min(row + 4, p->rows); r++) {
        const long end = min(col + 4 * p->run, r + 1 == p->rows ? p->last_row_cols : p->cols);
        NO_UNROLL
        for (long i = col; i < end; i++)
            out[place(&p->out, out_plane, r, i)] = a[place(&p->a, a_plane, r, i)];
    }
}

#if ON_CPU
INLINE uint4 load_four(int dtype, const __global void *data, long offset)
{
    return dtype == PTL_CL_F32 ? vload4(0, (const __global uint *)data + offset)
                               : convert_uint4(vload4(0, (const __global ushort *)data + offset));
}

/* A CPU wants contiguous rows one at a time. `length` is a multiple of 4. */
INLINE void stream_row(const ptl_cl_elementwise *p, int kind, int in_dtype, int out_dtype,
                       long length, const __global void *a, long a_at, const __global void *b,
                       long b_at, __global void *out, long out_at)
{
    for (long i = 0; i < length; i += 4) {
        const uint4 bits = combine(p, kind, in_dtype, out_dtype, load_four(in_dtype, a, a_at + i),
                                   load_four(in_dtype, b, b_at + i));
        if (out_dtype == PTL_CL_F32)
            vstore4(bits, 0, (__global uint *)out + out_at + i);
        else
            vstore4(convert_ushort4(bits), 0, (__global ushort *)out + out_at + i);
    }
}

/* Arithmetic in 16 bits needs wider vectors to keep up with memory. f32 is faster without them. */
INLINE void stream_16_bits(const ptl_cl_elementwise *p, int dtype, long length,
                           const __global void *a, long a_at, const __global void *b, long b_at,
                           __global void *out, long out_at)
{
    const line first = {(__global void *)a, a_at, 1, dtype};
    const line second = {(__global void *)b, b_at, 1, dtype};
    const bool adds = p->kind == PTL_CL_ADD, has_b = p->has_b;
    for (long col = 0; col < length; col += WIDTH) {
        const float16 x = load_values(first, col, WIDTH);
        const float16 y = has_b ? load_values(second, col, WIDTH) : (float16)p->number;
        const float16 z = adds ? x + y : x * y;
        store_values((line){out, out_at, 1, dtype}, col, WIDTH, z == z ? z : as_float(0x7fc00000));
    }
}
#endif

KERNEL void elementwise(const ptl_cl_elementwise p, const __global void *a, const __global void *b,
                        __global void *out)
{
    share own;
    if (!find_share(&p, &own))
        return;
    const long row = own.row, a_plane = own.a_plane, b_plane = own.b_plane;
    const long out_plane = own.out_plane;
    long col = own.col;
    if (p.moves_bytes) {
        move_bytes(&p, row, col, a, a_plane, out, out_plane);
        return;
    }

#if ON_CPU
    const long end = min(p.cols, col + 4 * p.run);
    if (p.run > 1 && p.a.across_stride == 1 && p.b.across_stride == 1 && p.out.across_stride == 1) {
        const long cols = row + 4 >= p.rows ? p.last_row_cols : p.cols;
        const long length = max(min(end, cols) - col, 0L) / WIDTH * WIDTH;
        NO_UNROLL
        for (long r = row; r < min(row + 4, p.rows); r++) {
            const long a_at = place(&p.a, a_plane, r, col), b_at = place(&p.b, b_plane, r, col);
            const long out_at = place(&p.out, out_plane, r, col);
            /* Constant types give the commonest cases a loop with no branch. */
            if (p.kind == PTL_CL_COPY)
                stream_row(&p, PTL_CL_COPY, p.a.dtype, p.out.dtype, length, a, a_at, b, b_at, out,
                           out_at);
            else if (p.a.dtype == PTL_CL_F16)
                stream_16_bits(&p, PTL_CL_F16, length, a, a_at, b, b_at, out, out_at);
            else if (p.a.dtype == PTL_CL_BF16)
                stream_16_bits(&p, PTL_CL_BF16, length, a, a_at, b, b_at, out, out_at);
            else if (p.kind == PTL_CL_ADD)
                stream_row(&p, PTL_CL_ADD, PTL_CL_F32, PTL_CL_F32, length, a, a_at, b, b_at, out,
                           out_at);
            else
                stream_row(&p, PTL_CL_MUL, PTL_CL_F32, PTL_CL_F32, length, a, a_at, b, b_at, out,
                           out_at);
        }
        col += length;
    }
    /* On a GPU a run is one square, and a loop would only cost registers. */
    NO_UNROLL
    for (; col < end; col += 4)
#endif
    {
        int counts[4];
        UNROLL
        for (int i = 0; i < 4; i++) {
            const long cols = row + i + 1 == p.rows ? p.last_row_cols : p.cols;
            counts[i] = row + i < p.rows ? max(left_of(col, cols, 4), 0) : 0;
        }
        square s = load_square(&p.a, a, place(&p.a, a_plane, row, col), counts);
        const square t = p.has_b ? load_square(&p.b, b, place(&p.b, b_plane, row, col), counts) : s;
        UNROLL
        for (int i = 0; i < 4; i++)
            s.rows[i] = combine(&p, p.kind, p.a.dtype, p.out.dtype, s.rows[i], t.rows[i]);
        store_square(&p.out, out, place(&p.out, out_plane, row, col), counts, s);
    }
}
