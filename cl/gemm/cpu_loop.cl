/* The tiled GEMM for OpenCL devices that are CPUs, where barriers and small work-items are
 * slow. A single work-item makes a whole tile as a BLAS would: it packs a step of each operand as
 * f32, then sweeps a register tile of WARP_M rows and two float8 columns over them.
 *
 * Packed a is (row, k). Packed b is (column / 16, k, column % 16). */
#include "cl/gemm/epilogue.cl"
#include "cl/gemm/operand.cl"

/* Keeps the rows of packed a from competing for the same cache sets. */
#define A_PITCH (TILE_K + PTL_CL_CPU_PADDING)

INLINE float8 load_eight(const __global element *from, long stride, int count)
{
    const uint8 bits = count >= 8 && stride == 1
                           ? convert_uint8(vload8(0, from))
                           : (uint8)(load_strided(DTYPE, from, 0, stride, count),
                                     load_strided(DTYPE, from, 4 * stride, stride, count - 4));
    return (float8)(to_floats(DTYPE, bits.lo), to_floats(DTYPE, bits.hi));
}

INLINE void transpose(float8 *lines)
{
    UNROLL
    for (int round = 0; round < 3; round++) {
        float8 mixed[8];
        UNROLL
        for (int i = 0; i < 4; i++) {
            mixed[i] = (float8)(lines[2 * i].even, lines[2 * i + 1].even);
            mixed[i + 4] = (float8)(lines[2 * i].odd, lines[2 * i + 1].odd);
        }
        UNROLL
        for (int i = 0; i < 8; i++)
            lines[i] = mixed[i];
    }
}

/* 8 x 8 values at (outer, k), with zeros past the work's edges. */
INLINE void pack_square(const ptl_cl_gemm *p, const work *w, int side, const __global element *data,
                        int outer, long k, __local float *to)
{
    const ptl_cl_matrix *x = MATRIX(p, side);
    const int outer_left = outer_count(w, side) - outer;
    const int k_left = left_of(k, w->k_end, 8);
    const int line_count = x->inner_major ? outer_left : k_left;
    const int length = x->inner_major ? k_left : outer_left;
    const long line_stride = x->inner_major ? x->outer_stride : x->inner_stride;
    const long stride = x->inner_major ? x->inner_stride : x->outer_stride;
    const __global element *from = data + w->origin[side] + inner_offset(p, w, side, k) +
                                   outer_offset(p, w, side, outer_left > 0 ? outer : 0);
    float8 lines[8];
    if (line_count >= 8 && length >= 8 && stride == 1) {
        UNROLL
        for (int i = 0; i < 8; i++)
            lines[i] = load_eight(from + i * line_stride, 1, 8);
    } else {
        float8 edge[8];
        NO_UNROLL
        for (int i = 0; i < 8; i++)
            edge[i] = load_eight(from + i * line_stride, stride, i < line_count ? length : 0);
        UNROLL
        for (int i = 0; i < 8; i++)
            lines[i] = edge[i];
    }
    if (x->inner_major != (side == A))
        transpose(lines);
    UNROLL
    for (int i = 0; i < 8; i++)
        *(__local float8 *)(to + i * (side == A ? A_PITCH : 16)) = lines[i];
}

/* Walks the squares in the order that memory has them. */
INLINE void pack(const ptl_cl_gemm *p, const work *w, int side, const __global element *data,
                 int outer_end, long k, int length, __local float *packed)
{
    const bool k_major = MATRIX(p, side)->inner_major;
    for (int slow = 0; slow < (k_major ? outer_end : length); slow += 8) {
        for (int fast = 0; fast < (k_major ? length : outer_end); fast += 8) {
            const int outer = k_major ? slow : fast, inner = k_major ? fast : slow;
            const int at = side == A ? outer * A_PITCH + inner
                                     : (outer / 16 * TILE_K + inner) * 16 + outer % 16;
            pack_square(p, w, side, data, outer, k + inner, packed + at);
        }
    }
}

/* Eight pairs at a time. They mostly share row i and have consecutive rows j. */
INLINE void pack_pairs(const ptl_cl_gemm *p, const work *w, const __global element *data,
                       int row_end, long k, int length, __local float *packed)
{
    const long row_stride = p->a.outer_stride;
    int2 pair = find_pair(w->first_row, p->pair_width);
    for (int row = 0; row < row_end; row += 8) {
        int2 pairs[8];
        for (int i = 0; i < 8; i++) {
            pairs[i] = pair;
            if (row + i + 1 < w->rows)
                pair = pair.y + 1 < p->pair_width ? pair + (int2)(0, 1) : pair.xx + (int2)(1, 2);
        }
        const bool is_run = pairs[7].x == pairs[0].x && pairs[7].y == pairs[0].y + 7;
        for (int inner = 0; inner < length; inner += 8) {
            const __global element *from = data + w->origin[A] + (k + inner) * p->a.inner_stride;
            const int count = length - inner;
            float8 lines[8];
            if (is_run && row_stride == 1 && count >= 8) {
                UNROLL
                for (int i = 0; i < 8; i++, from += p->a.inner_stride)
                    lines[i] = to_float(from[pairs[0].x]) * load_eight(from + pairs[0].y, 1, 8);
                transpose(lines);
                UNROLL
                for (int i = 0; i < 8; i++)
                    *(__local float8 *)(packed + (row + i) * A_PITCH + inner) = lines[i];
                continue;
            }
            NO_UNROLL
            for (int i = 0; i < 8; i++)
                *(__local float8 *)(packed + (row + i) * A_PITCH + inner) =
                    load_eight(from + pairs[i].x * row_stride, p->a.inner_stride, count) *
                    load_eight(from + pairs[i].y * row_stride, p->a.inner_stride, count);
        }
    }
}

/* Each step's sum starts from zero, which is the blocked summation that long sums need. */
INLINE void multiply_part(const __local float *a, const __local float8 *b, int length,
                          __local float8 *totals)
{
    float8 acc[WARP_M][2];
    UNROLL
    for (int i = 0; i < WARP_M; i++)
        acc[i][0] = acc[i][1] = 0;
    _Pragma("unroll 4")
    for (size_t k = 0; k < (size_t)length; k++) {
        UNROLL
        for (int i = 0; i < WARP_M; i++) {
            acc[i][0] += a[i * A_PITCH + k] * b[2 * k];
            acc[i][1] += a[i * A_PITCH + k] * b[2 * k + 1];
        }
    }
    UNROLL
    for (int i = 0; i < WARP_M; i++) {
        totals[2 * i] += acc[i][0];
        totals[2 * i + 1] += acc[i][1];
    }
}

__kernel __attribute__((reqd_work_group_size(1, 1, 1))) void
gemm(const ptl_cl_gemm p, const __global element *restrict a, const __global element *restrict b,
     __global void *c, const __global int *restrict tables, const __global void *bias)
{
    __local float8 packed_a[TILE_M * A_PITCH / 8];
    __local float8 packed_b[TILE_N * TILE_K / 8];
    __local float8 totals[TILE_N / 16][TILE_M * 2];
    const work w = find_work(&p, tables, p.first_tile + get_group_id(0));
    const int row_end = (w.rows + WARP_M - 1) / WARP_M * WARP_M;
    const int strips = (w.cols + 15) / 16;

    for (int strip = 0; strip < strips; strip++) {
        for (int i = 0; i < 2 * row_end; i++)
            totals[strip][i] = 0;
    }
    for (long k = w.k_begin; k < w.k_end; k += TILE_K) {
        const int length = left_of(k, w.k_end, TILE_K);
        if (IS_PAIRS(A))
            pack_pairs(&p, &w, a, row_end, k, length, (__local float *)packed_a);
        else
            pack(&p, &w, A, a, row_end, k, length, (__local float *)packed_a);
        pack(&p, &w, B, b, strips * 16, k, length, (__local float *)packed_b);
        for (int strip = 0; strip < strips; strip++) {
            for (int row = 0; row < row_end; row += WARP_M)
                multiply_part((const __local float *)packed_a + row * A_PITCH,
                              packed_b + strip * TILE_K * 2, length, &totals[strip][2 * row]);
        }
    }
    const long bias_origin = find_bias(&p, w.batch);
    for (int row = 0; row < w.rows; row++) {
        const long origin = w.origin[C] + outer_offset(&p, &w, C, row);
        NO_UNROLL
        for (int col = 0; col < w.cols; col += 4)
            apply_epilogue(&p, p.alpha, c, origin + inner_offset(&p, &w, C, col), w.cols - col,
                           ((const __local float4 *)&totals[col / 16][2 * row])[col % 16 / 4],
                           load_bias(&p, bias, bias_origin, w.first_row + row, w.first_col + col,
                                     w.cols - col));
    }
}
