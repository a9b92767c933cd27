/* Unit: a matrix instruction of AMD's or Intel's, for f16 and bf16. Operands pass through registers
 * into local memory, and LANES work-items sum WARP_M x WARP_N outputs.
 *
 * The instruction adds left (LEFT_ROWS x 16) times right (16 x 16) to sums of which a lane holds
 * part of a column. Its left operand is our b and its right one our a, so that those sums continue
 * a row of c. An instruction_*.cl supplies:
 *
 *     LEFT_ROWS, lane_sums             the shape, and the vector of a lane's sums
 *     LEFT_RUN                         how many k lie together in one of b's patches: 1, 2 or 4
 *     left_fragment, read_left()       a lane's share of the operand that starts at (outer, k)
 *     right_fragment, read_right()
 *     FIRST_ROW                        the row of left that a lane's first sum belongs to
 *     MULTIPLY(left, right, sums) */
#include "cl/tile/patches.cl"

#if INSTRUCTION <= PTL_CL_WMMA_GFX12
#include "cl/tile/wmma.cl"
#elif INSTRUCTION <= PTL_CL_MFMA_GFX942
#include "cl/tile/mfma.cl"
#else
#include "cl/tile/dpas.cl"
#endif

#define HELD_STEPS 1
#define ACCUMULATORS (WARP_M * WARP_N / LANES)
#define LANE_SUMS (LEFT_ROWS * 16 / LANES)
#define LEFTS (WARP_N / LEFT_ROWS)
#define RIGHTS (WARP_M / 16)

typedef struct unit_state {
    uint8 patches[2]; /* on their way to local memory */
    uint places[2];
    bool is_k_major[2];
} unit_state;

#define BEGINS_TILE
INLINE void begin_tile(unit_state *u, const ptl_cl_gemm *p, const work *w,
                       const __global element *a, const __global int *tables, __local uchar *stages)
{
    UNROLL
    for (int side = A; side <= B; side++) {
        const uint2 corner = own_corner(p, side);
        u->places[side] = patch_place(side, corner.x, corner.y, 0);
        u->is_k_major[side] = MATRIX(p, side)->inner_major;
    }
}

INLINE void start_loading(unit_state *u, const ptl_cl_gemm *p, int side, const share *s, chunks *c,
                          __local uchar *stage)
{
    u->patches[side] = load_patch(MATRIX(p, side), s, c);
}

INLINE uint8 transposed(uint8 patch)
{
    const uint4 first = patch.s0415, second = patch.s2637;
    const uint4 even = (first & 0xffff) | second << 16, odd = first >> 16 | (second & 0xffff0000);
    return (uint8)(even.lo, odd.lo, even.hi, odd.hi);
}

INLINE void finish_loading(unit_state *u, int side, __local uchar *stage)
{
    const int run = side == A ? 4 : LEFT_RUN;
    uint8 patch = u->patches[side];
    if (u->is_k_major[side] != (run > 1))
        patch = transposed(patch);
    if (run == 2)
        patch = (uint8)(patch.even, patch.odd);
    *(__local uint4 *)(stage + u->places[side]) = patch.lo;
    *(__local uint4 *)(stage + (u->places[side] ^ 16)) = patch.hi;
}

INLINE uint part_corner(int side)
{
    const uint part = (uint)get_local_id(0) / LANES;
    return side == A ? part / (TILE_N / WARP_N) * WARP_M : part % (TILE_N / WARP_N) * WARP_N;
}

INLINE lane_sums get_sums(const float *acc, int block)
{
    lane_sums some;
    UNROLL
    for (int i = 0; i < LANE_SUMS; i++)
        some[i] = acc[block * LANE_SUMS + i];
    return some;
}

INLINE void set_sums(float *acc, int block, lane_sums some)
{
    UNROLL
    for (int i = 0; i < LANE_SUMS; i++)
        acc[block * LANE_SUMS + i] = some[i];
}

INLINE void multiply_step(unit_state *u, const __local uchar *stage, float *acc)
{
    UNROLL_ON_GPU
    for (int k = 0; k < TILE_K; k += 16) {
        left_fragment lefts[LEFTS];
        right_fragment rights[RIGHTS];
        UNROLL
        for (int i = 0; i < RIGHTS; i++)
            rights[i] = read_right(stage, part_corner(A) + 16 * i, k);
        UNROLL
        for (int j = 0; j < LEFTS; j++)
            lefts[j] = read_left(stage, part_corner(B) + LEFT_ROWS * j, k);
#ifdef MULTIPLY_WIDENED
        /* The instruction would take subnormals as zero, so f32 does their 16 terms for it. */
        if (ANY_LANE(has_subnormal(lefts, LEFTS) | has_subnormal(rights, RIGHTS))) {
            NO_UNROLL
            for (int term = 0; term < 4; term++) {
                UNROLL_ON_GPU
                for (int block = 0; block < LEFTS * RIGHTS; block++)
                    set_sums(acc, block,
                             MULTIPLY_WIDENED(lefts[block / RIGHTS], rights[block % RIGHTS],
                                              get_sums(acc, block)));
                drop_first_terms(lefts, LEFTS);
                drop_first_terms(rights, RIGHTS);
            }
        }
#endif
        UNROLL_ON_GPU
        for (int block = 0; block < LEFTS * RIGHTS; block++)
            set_sums(acc, block,
                     MULTIPLY(lefts[block / RIGHTS], rights[block % RIGHTS], get_sums(acc, block)));
    }
}

#define RUN 4
INLINE int2 accumulator_coord(int index)
{
    const int block = index / LANE_SUMS;
    return (int2)(part_corner(A) + block % RIGHTS * 16 + LANE % 16,
                  part_corner(B) + block / RIGHTS * LEFT_ROWS + FIRST_ROW + index % LANE_SUMS);
}

#include "cl/gemm/main_loop.cl"
