/* add and copy. A work-item moves squares of 4x4 elements, so that an input which runs along the
 * other axis is also read in whole vectors, and transposed in registers. */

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
            UNROLL for (int i = 0; i < 4; i++)
                s.rows[i] = load_quad(PTL_CL_F32, data, offset + i * step);
        } else {
            UNROLL for (int i = 0; i < 4; i++)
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
        UNROLL for (int i = 0; i < 4; i++)
            s.rows[i] = load_strided(PTL_CL_F32, data, offset + i * x->down_stride,
                                     x->across_stride, counts[i]);
    } else {
        UNROLL for (int i = 0; i < 4; i++)
            s.rows[i] = load_strided(PTL_CL_F16, data, offset + i * x->down_stride,
                                     x->across_stride, counts[i]);
    }
    return s;
}

INLINE void store_square(const ptl_cl_array *x, __global void *data, long offset, const int *counts,
                         square s)
{
    UNROLL for (int i = 0; i < 4; i++) {
        if (counts[i] == 4 && x->quad_axis == PTL_CL_QUADS_ACROSS)
            store_quad(x->dtype, data, offset + i * x->down_stride, s.rows[i]);
        else
            store_strided(x->dtype, data, offset + i * x->down_stride, x->across_stride, counts[i],
                          s.rows[i]);
    }
}

INLINE long place(const ptl_cl_array *x, long plane, long row, long col)
{
    return x->offset + plane + row * x->down_stride + col * x->across_stride;
}

__kernel void elementwise(const ptl_cl_elementwise p, const __global void *a,
                          const __global void *b, __global void *out)
{
    const int item = (int)get_global_id(0) & ((1 << p.patch_shift) - 1);
    long rest = p.first_patch + (long)(get_global_id(0) >> p.patch_shift);
    long col = p.patches_across > 1 ? take_digit(&rest, p.patches_across) : 0;
    long row = p.plane_rank > 0 ? take_digit(&rest, p.patches_down) : rest;
    col = ((col << p.patch_width_shift) + (item & ((1 << p.patch_width_shift) - 1))) * 4 * p.run;
    row = ((row << (p.patch_shift - p.patch_width_shift)) + (item >> p.patch_width_shift)) * 4;
    if (row >= p.rows)
        return;

    long a_plane = 0, b_plane = 0, out_plane = 0;
    UNROLL for (int axis = 0; axis < PTL_CL_BATCH_RANK; axis++) {
        if (axis < p.plane_rank) {
            const long index = take_digit(&rest, p.plane_shape[axis]);
            a_plane += index * p.a.plane_strides[axis];
            b_plane += index * p.b.plane_strides[axis];
            out_plane += index * p.out.plane_strides[axis];
        }
    }

    NO_UNROLL for (const long end = min(p.cols, col + 4 * p.run); col < end; col += 4) {
        int counts[4];
        UNROLL for (int i = 0; i < 4; i++) {
            const long cols = row + i + 1 == p.rows ? p.last_row_cols : p.cols;
            counts[i] = row + i < p.rows ? left_of(col, cols, 4) : 0;
        }
        square s = load_square(&p.a, a, place(&p.a, a_plane, row, col), counts);
        if (p.is_add) {
            const square t = load_square(&p.b, b, place(&p.b, b_plane, row, col), counts);
            /* f32 has over twice the digits of a 16-bit type, so rounding twice does no harm. */
            UNROLL for (int i = 0; i < 4; i++)
                s.rows[i] = to_bits(p.a.dtype, to_floats(p.a.dtype, s.rows[i]) +
                                                   to_floats(p.a.dtype, t.rows[i]));
        } else if (p.a.dtype != p.out.dtype) {
            UNROLL for (int i = 0; i < 4; i++)
                s.rows[i] = to_bits(p.out.dtype, to_floats(p.a.dtype, s.rows[i]));
        }
        store_square(&p.out, out, place(&p.out, out_plane, row, col), counts, s);
    }
}
