/* The pipelined GEMM's epilogue. A warp group's results leave through its staging area in squares
 * of 64 x 64, laid out along c's major axis. */
#pragma once

#include "cl/gemm/hopper/bias.cl"
#include "cl/gemm/hopper/old_values.cl"
#include "cl/gemm/hopper/stages.cl"

#define STORE_BOX (IS_SPARSE(C) ? BOX : 64)
#define BOXES_ACROSS (64 / STORE_BOX)
#define SQUARE_BOXES (BOXES_ACROSS * BOXES_ACROSS)
#define BOX_BYTES (STORE_BOX * STORE_BOX * 2)

/* Between (row, column) and (line, place in the line), either way. */
INLINE int2 in_c_order(int2 place)
{
    return C_TRANSPOSED ? place.yx : place;
}

#define WARP_TILE_SQUARES (ACCUMULATORS / 32)

INLINE int2 square_corner(uint group, int square)
{
    return (int2)(group * WARP_M + square / (WARP_N / 64) * 64, square % (WARP_N / 64) * 64);
}

/* A tile of a sparse c may be filled only in part. */
INLINE bool has_square(const destination *to, int2 corner)
{
    return !IS_SPARSE(C) || corner.y < to->entry_count * WINDOW;
}

#if STORES_BOXES
#if C_TRANSPOSED
#define STMATRIX "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16"
#else
#define STMATRIX "stmatrix.sync.aligned.m8n8.x4.shared.b16"
#endif

INLINE void stage_square(float alpha, float beta, const float *acc, uint area)
{
    UNROLL
    for (int j = 0; j < 4; j++) {
        const int2 matrix =
            in_c_order((int2)(WARP % 4 * 16 + LANE / 8 % 2 * 8, 16 * j + LANE / 16 * 8));
        const uint line = matrix.x + LANE % 8, along = matrix.y;
        const uint box = line / STORE_BOX * BOXES_ACROSS + along / STORE_BOX;
        const uint address = area + box * BOX_BYTES +
                             swizzled(STORE_BOX / 8, line % STORE_BOX, along % STORE_BOX / 8);
        const uint4 old = LOADS_OLD ? load_matrices(address) : 0;
        uint words[4] = {old.x, old.y, old.z, old.w};
        UNROLL
        for (int i = 0; i < 4; i++) {
            float2 pair = (float2)(alpha * acc[8 * j + 2 * i], alpha * acc[8 * j + 2 * i + 1]);
            if (LOADS_OLD)
                pair += beta * unpack_pair(DTYPE, words[i]);
            words[i] = pack_pair(DTYPE, pair.x, pair.y);
        }
        __asm__ volatile(STMATRIX " [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(words[0]),
                         "r"(words[1]), "r"(words[2]), "r"(words[3])
                         : "memory");
    }
}

/* A warp tile that fits the staging area leaves at once. Otherwise TMA takes each square
 * from one half of the area while the other is filled. */
#define AT_ONCE (STAGED_SQUARES > 2 ? STAGED_SQUARES : 1)

INLINE void store_warp_tile(const ptl_cl_gemm *p, float alpha, const destination *to,
                            const tile_bias *bias, float *acc, uint group, __local uchar *staging,
                            uint *squares_done, __global void *c, ulong map)
{
    /* The warps share out the boxes, as each starts its copies one by one. */
    const uint box = LANE * 4 + WARP % 4, in_square = box % SQUARE_BOXES;
    const bool has_box = box < AT_ONCE * SQUARE_BOXES;
    UNROLL
    for (int first = 0; first < WARP_TILE_SQUARES; first += AT_ONCE) {
        if (!has_square(to, square_corner(group, first)))
            continue;
        UNROLL
        for (int i = first; IS_FUSED && i < first + AT_ONCE; i++)
            activate_square(p, alpha, bias, square_corner(group, i).y, true, acc + 32 * i);
        const uint area =
            SHARED(staging) + (AT_ONCE > 1 ? 0 : (*squares_done)++ % 2 * SQUARE_BYTES);
        const int2 corner = square_corner(group, first + box / SQUARE_BOXES) +
                            STORE_BOX * (int2)(in_square / BOXES_ACROSS, in_square % BOXES_ACROSS);
        long origin;
        int2 at;
        const bool is_stored = has_box && locate(p, to, corner.x, corner.y, &origin, &at);
        if (has_box)
            __asm__ volatile("cp.async.bulk.wait_group.read %0;" ::"n"(AT_ONCE > 1 ? 0 : 1)
                             : "memory");
        sync_group(group);
        UNROLL
        for (int i = 0; LOADS_OLD && i < AT_ONCE; i++)
            copy_old_square(p, to, square_corner(group, first + i), c, area + i * SQUARE_BYTES);
        if (LOADS_OLD)
            await_old_squares();
        UNROLL
        for (int i = 0; i < AT_ONCE; i++)
            stage_square(IS_FUSED ? 1 : alpha, p->beta, acc + 32 * (first + i),
                         area + i * SQUARE_BYTES);
        publish_local_writes();
        sync_group(group);
        if (is_stored)
            store_box(area + box * BOX_BYTES, map, (__global element *)c + origin,
                      in_c_order(at).yx);
        if (has_box)
            __asm__ volatile("cp.async.bulk.commit_group;" ::: "memory");
    }
}
#else
/* A float's index in the staging area, spread so that neither filling nor reading it conflicts. */
INLINE uint staged_at(uint line, uint along)
{
    return line * 64 + (along ^ (C_TRANSPOSED ? line / 2 : line) % 4 * 8);
}

/* Any type, strides, bias and beta. */
INLINE void store_square(const ptl_cl_gemm *p, float alpha, const destination *to,
                         const tile_bias *bias, int2 corner, const float *acc, uint group,
                         __local float *staged, __global void *c)
{
    sync_group(group);
    UNROLL
    for (int i = 0; i < 32; i++) {
        const int2 place = in_c_order(warp_tile_coord(i));
        staged[staged_at(place.x, place.y)] = acc[i];
    }
    sync_group(group);
    const int2 size = IS_SPARSE(C) ? (int2)BLOCK : (int2)((int)p->m, (int)p->n);
    NO_UNROLL
    for (uint line = GROUP_ITEM / 16; line < 64; line += 8) {
        const uint along = GROUP_ITEM % 16 * 4;
        const int2 place = corner + in_c_order((int2)(line, along));
        long origin;
        int2 at;
        if (locate(p, to, place.x, place.y, &origin, &at))
            apply_epilogue(
                p, alpha, c, origin + at.x * p->c.outer_stride + at.y * p->c.inner_stride,
                in_c_order(size - at).y, *(__local float4 *)&staged[staged_at(line, along)],
                load_bias(p, bias->data, bias->origin, at.x, at.y, size.y - at.y));
    }
}

/* Four lanes' f32 results fill a sector, so those need no staging. */
INLINE void store_floats(const ptl_cl_gemm *p, float alpha, const destination *to, int2 corner,
                         const float *acc, __global float *c)
{
    UNROLL
    for (int row = 0; row < 2; row++) {
        const int2 at = (int2)(to->row, to->col) + corner + warp_tile_coord(2 * row);
        __global float2 *line =
            (__global float2 *)(c + to->origin + at.x * p->c.outer_stride + at.y);
        const int count = at.x < (int)p->m ? (int)p->n - at.y : 0;
        float2 old[8];
        UNROLL
        for (int i = 0; i < 8; i++)
            old[i] = p->beta != 0 && 8 * i < count ? line[4 * i] : 0;
        UNROLL
        for (int i = 0; i < 8; i++) {
            float2 values = alpha * (float2)(acc[4 * i + 2 * row], acc[4 * i + 2 * row + 1]);
            values = p->beta != 0 ? values + p->beta * old[i] : values;
            if (8 * i < count)
                line[4 * i] = as_float2(to_bits(PTL_CL_F32, values.xyxy).lo);
        }
    }
}

INLINE void store_warp_tile(const ptl_cl_gemm *p, float alpha, const destination *to,
                            const tile_bias *bias, float *acc, uint group, __local uchar *staging,
                            uint *squares_done, __global void *c, ulong map)
{
    const bool has_float_pairs = !IS_SPARSE(C) && !C_TRANSPOSED && p->c_dtype == PTL_CL_F32 &&
                                 p->c.vector_width >= 2 && p->n % 2 == 0 &&
                                 (!IS_FUSED || p->bias.outer_stride == 0);
    UNROLL
    for (int square = 0; square < WARP_TILE_SQUARES; square++) {
        const int2 corner = square_corner(group, square);
        if (IS_FUSED && has_float_pairs)
            activate_square(p, alpha, bias, corner.y, false, acc + 32 * square);
        if (has_float_pairs)
            store_floats(p, IS_FUSED ? 1 : alpha, to, corner, acc + 32 * square, c);
        else if (has_square(to, corner))
            store_square(p, alpha, to, bias, corner, acc + 32 * square, group,
                         (__local float *)staging, c);
    }
}
#endif
