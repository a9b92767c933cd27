/* Unit: f32 and pair products on mma, wmma, mfma and dpas alike, through the tile layer. Values
 * pass through registers, where they are split as parts.cl says. A stage is a tile for each of a's
 * A_PARTS, and then one for each of b's B_PARTS. */
#define SPLITS_INTO_PARTS
#include "cl/tile/fragments.cl"
#include "cl/tile/parts.cl"
#include "cl/tile/range.cl"

#define UNIT_CHUNK 8
#include "cl/gemm/copies.cl"
#include "cl/gemm/pairs/gather.cl"
#include "cl/gemm/warp_tiles.cl"

#define HELD_STEPS 1
#define PARTS(side) ((side) == A ? A_PARTS : B_PARTS)

typedef struct unit_state {
    uint16 patches[2][MOST_PIECES];
    pair pair;
    range ranges[2];
} unit_state;

#define BEGINS_TILE
INLINE void begin_tile(unit_state *u, const ptl_cl_gemm *p, work *w, const __global void *tables,
                       __local uchar *stages)
{
    u->ranges[A] = u->ranges[B] = EMPTY_RANGE;
}

INLINE shared_tile part_in(__local uchar *stage, int side, int part)
{
    tile_shape shape = shape_of(side);
    shape.k_major = IS_PAIRS(side) || PATCH_IS_K_MAJOR(shape);
    stage += side == B ? A_PARTS * TILE_BYTES(TILE_M, TILE_K) : 0;
    return (shared_tile){stage + part * TILE_BYTES(TILE_OUTER(side), TILE_K), shape};
}

INLINE void start_loading(unit_state *u, const ptl_cl_gemm *p, int side, global_tile *from, long k,
                          __local uchar *stage)
{
    UNROLL
    for (int piece = 0; piece < count_pieces(shape_of(side)); piece++)
        u->patches[side][piece] = load_patch_bits(patch_of(copy_shape(p, side), from, piece));
}

/* Each part of four values. */
INLINE void split_four(range *seen, float4 values, uint2 *parts)
{
    widen_by_four(seen, values);
    float2 low = values.lo, high = values.hi;
    UNROLL
    for (int part = 0; part < 3; part++)
        parts[part] = (uint2)(take_bf16(&low), take_bf16(&high));
}

INLINE void finish_loading(unit_state *u, const ptl_cl_gemm *p, int side, __local uchar *stage)
{
    const tile_shape shape = copy_shape(p, side);
    UNROLL
    for (int piece = 0; piece < count_pieces(shape); piece++) {
        float16 values = patch_values(u->patches[side][piece]);
        if (shape.k_major != PATCH_IS_K_MAJOR(shape))
            values = values.s048c159d26ae37bf;
        uint2 lines[4][3];
        split_four(&u->ranges[side], values.s0123, lines[0]);
        split_four(&u->ranges[side], values.s4567, lines[1]);
        split_four(&u->ranges[side], values.s89ab, lines[2]);
        split_four(&u->ranges[side], values.scdef, lines[3]);
        UNROLL
        for (int part = 0; part < PARTS(side); part++)
            store_patch(part_in(stage, side, part), piece_corner(shape, piece),
                        (uint8)(lines[0][part], lines[1][part], lines[2][part], lines[3][part]));
    }
}

INLINE void store_pair_products(unit_state *u, __local uchar *stage)
{
    UNROLL
    for (int term = 0; term < OWN_TERMS; term += 4) {
        uint2 parts[3];
        split_four(&u->ranges[A],
                   (float4)(pair_product(&u->pair, term), pair_product(&u->pair, term + 1),
                            pair_product(&u->pair, term + 2), pair_product(&u->pair, term + 3)),
                   parts);
        UNROLL
        for (int part = 0; part < A_PARTS; part++)
            store_four_terms(part_in(stage, A, part), OWN_PAIR, FIRST_OWN_TERM + term, parts[part]);
    }
}

INLINE void multiply_terms(unit_state *u, __local uchar *stage, int first, int end, float *acc)
{
    UNROLL_ON_GPU
    for (int k = first; k < end; k += 16) {
        frag_a lefts[WARP_M / 16];
        frag_b rights[WARP_N / 16];
        int2 held = -1;
        UNROLL_ON_GPU
        for (int product = 0; product < PART_PRODUCTS; product++) {
            const int2 parts = parts_of_product(product);
            if (!PTL_CL_TAKES_PRODUCT(parts.x, parts.y, A_PARTS, B_PARTS))
                continue;
            UNROLL_ON_GPU
            for (int i = 0; i < WARP_M / 16 && parts.x != held.x; i++)
                lefts[i] = load_a(part_in(stage, A, parts.x), warp_corner().x + 16 * i, k);
            UNROLL_ON_GPU
            for (int j = 0; j < WARP_N / 16 && parts.y != held.y; j++)
                rights[j] = load_b(part_in(stage, B, parts.y), warp_corner().y + 16 * j, k);
            held = parts;
            mma(acc, lefts, WARP_M / 16, rights, WARP_N / 16);
        }
    }
}

/* Some of these instructions take subnormal parts and products as zero. Inf's later parts are NaN.
 */
INLINE bool vouch_for_sums(unit_state *u, const ptl_cl_gemm *p, const work *w,
                           const __global element *a, const __global element *b,
                           __local uchar *stages, float *acc)
{
    const range left = join_ranges(u->ranges[A], (__local uint *)stages);
    const range right = join_ranges(u->ranges[B], (__local uint *)stages);
    const float least = fmin(least_of(left), least_of(right));
    return fmin(least, least_of(left) * least_of(right)) >= SMALLEST_SPLIT &&
           left.largest * right.largest < 0x1p120f;
}

#include "cl/gemm/main_loop.cl"
