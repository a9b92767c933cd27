/* Unit: NVIDIA's tensor cores through mma.sync, for f16 and bf16 on Ampere and later. Operands are
 * copied to local memory asynchronously, as they lie, and ldmatrix transposes them where needed.
 * A warp sums WARP_M x WARP_N outputs. COPY_WIDTH elements make one aligned copy. */
#include "cl/tile/chunks.cl"
#include "cl/tile/ptx.cl"

#define HELD_STEPS 0
#define ACCUMULATORS (WARP_M * WARP_N / 32)
#define PANEL(stage, side) (SHARED(stage) + ((side) == A ? 0 : TILE_M * TILE_K * 2))

#if DTYPE == PTL_CL_F16
#define MMA "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
#else
#define MMA "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
#endif

INLINE uint chunk_place(int side, uint line, uint chunk)
{
    return swizzled(LINE_CHUNKS(side), line, chunk);
}

/* Copies `count` elements, 0 to 8, and fills the chunk up with zeros. */
INLINE void copy_chunk(uint to, const __global element *from, long stride, int count)
{
#if COPY_WIDTH == 8
    __asm__ volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to),
                     "l"((ulong)from), "r"(2 * count)
                     : "memory");
#elif COPY_WIDTH > 1
    UNROLL
    for (int i = 0; i < 8; i += COPY_WIDTH)
        __asm__ volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], %2, %3;" ::"r"(to + 2 * i),
                         "l"((ulong)(from + i)), "n"(2 * COPY_WIDTH),
                         "r"(2 * clamp(count - i, 0, COPY_WIDTH))
                         : "memory");
#else
    const uint8 halves = (uint8)(load_strided(DTYPE, from, 0, stride, count),
                                 load_strided(DTYPE, from, 4 * stride, stride, count - 4));
    store_chunk(to, halves.even | halves.odd << 16);
#endif
}

typedef int unit_state; /* the copies need no registers */

INLINE void start_loading(unit_state *u, const ptl_cl_gemm *p, int side, const share *s, chunks *c,
                          __local uchar *stage)
{
    const uint first = chunk_place(side, first_own_line(side), own_chunk(side));
    const int count = clamp(c->elements, 0, 8);
    if (COPY_WIDTH > 1 && is_whole(side, c)) {
        UNROLL
        for (int line = 0; line < OWN_LINES(side); line++)
            copy_chunk(PANEL(stage, side) + (first ^ chunk_place(side, line, 0)), step_to(c, line),
                       1, 8);
    } else {
        UNROLL
        for (int line = 0; line < OWN_LINES(side); line++)
            copy_chunk(PANEL(stage, side) + (first ^ chunk_place(side, line, 0)), step_to(c, line),
                       c->element_stride, line < c->lines ? count : 0);
    }
}

INLINE void close_step(void)
{
    __asm__ volatile("cp.async.commit_group;" ::: "memory");
}

INLINE void await_step(unit_state *u, const __local uchar *stage)
{
    __asm__ volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
}

INLINE uint warp_corner(int side)
{
    return side == A ? WARP / (TILE_N / WARP_N) * WARP_M : WARP % (TILE_N / WARP_N) * WARP_N;
}

/* 16 x 16 elements at (outer, k) of the warp's part, as four 8 x 8 matrices in the order that mma
 * takes its registers: outer changes first for a, and k for b. */
INLINE uint4 load_fragments(int side, const __local uchar *stage, int outer, int k)
{
    const uint first_bit = LANE / 8 % 2, second_bit = LANE / 16;
    const uint lane_outer = warp_corner(side) + 8 * (side == A ? first_bit : second_bit);
    const uint lane_k = 8 * (side == A ? second_bit : first_bit);
    if (K_MAJOR(side)) {
        const uint lane = chunk_place(side, lane_outer + LANE % 8, lane_k / 8);
        return load_matrices(PANEL(stage, side) + (lane ^ chunk_place(side, 0, k / 8)) +
                             chunk_place(side, outer, 0));
    }
    const uint lane = chunk_place(side, lane_k + LANE % 8, lane_outer / 8);
    return load_transposed_matrices(PANEL(stage, side) + (lane ^ chunk_place(side, 0, outer / 8)) +
                                    chunk_place(side, k, 0));
}

INLINE void multiply_16x8(uint4 a, uint2 b, float *acc)
{
    __asm__ volatile(MMA " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
                     : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

INLINE void multiply_step(unit_state *u, const __local uchar *stage, float *acc)
{
    UNROLL
    for (int k = 0; k < TILE_K; k += 16) {
        uint4 a[WARP_M / 16], b[WARP_N / 16];
        UNROLL
        for (int i = 0; i < WARP_M / 16; i++)
            a[i] = load_fragments(A, stage, 16 * i, k);
        UNROLL
        for (int j = 0; j < WARP_N / 16; j++)
            b[j] = load_fragments(B, stage, 16 * j, k);
        UNROLL
        for (int i = 0; i < WARP_M / 16; i++) {
            UNROLL
            for (int j = 0; j < WARP_N / 8; j++)
                multiply_16x8(a[i], j % 2 ? b[j / 2].hi : b[j / 2].lo,
                              acc + 4 * (i * (WARP_N / 8) + j));
        }
    }
}

#define RUN 2
INLINE int2 accumulator_coord(int index)
{
    const int i = index / 4 / (WARP_N / 8), j = index / 4 % (WARP_N / 8);
    return (int2)(warp_corner(A) + 16 * i + index % 4 / 2 * 8 + LANE / 4,
                  warp_corner(B) + 8 * j + LANE % 4 * 2 + index % 2);
}

#include "cl/gemm/main_loop.cl"
