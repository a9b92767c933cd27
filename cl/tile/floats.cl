/* Products of f32 values that a kernel makes itself, on any unit. A matrix unit multiplies their
 * bf16 parts, and without an INSTRUCTION they go to plain.cl as they are. The host defines
 * ROW_FRAGMENTS, which a warp has one above the other, and ON_WGMMA. With that, four warps must
 * multiply together.
 *
 *   make_left(lefts, fragment, values, parts)   from values that lie as a fragment's accumulators
 *   store_floats(tile, corner, patch, lines)    lines of four, at (line, place in the line): four
 *                                               of them, or fewer with STORES_SINGLE_LINES
 *   add_up_rows(values, count, trades)          from each lane's part of a row's sum, the whole
 *   publish_floats()                            between those stores and their barrier. It waits
 *                                               for any loads, so those should follow it
 *   multiply_floats(acc, lefts, size, tile, k, way)   adds the lefts times the tile from term k on
 *   multiply_unsplit(acc, values, size, tile, k, way) the same, and it makes the lefts
 */
#pragma once

#define SPLITS_INTO_PARTS
#include "cl/tile/tiles.cl"

typedef struct float_tile {
    __local uchar *data; /* aligned to FLOAT_TILE_ALIGNMENT */
    int outers, depth;
    bool k_major; /* a patch's lines run along the terms */
    int parts;
    __local float4 *trades; /* TRADED_QUADS of them */
    uint veil;              /* see shared_tile */
#ifndef INSTRUCTION
    bool is_unneeded; /* by this warp, so a product with it may add nothing */
#endif
} float_tile;

#define FLOAT_TILE_BYTES(outers, depth, parts) PTL_CL_FLOAT_TILE_BYTES(UNIT, outers, depth, parts)

#define FLOAT_TILE_ALIGNMENT (ON_WGMMA ? 1024 : 128)

/* A stack is a warp's fragments for 16 columns. Accumulators lie stack after stack. */
#define STACK (ROW_FRAGMENTS * ACC_SIZE)

/* All are constants, but for a CPU, which can skip what doesn't exist. */
typedef struct product_size {
    int fragments; /* of a stack */
    int depth;     /* stacks of lefts */
    int stacks;    /* of accumulators */
    int left_parts;
    int first_fragment; /* 0 but with SPREADS_FRAGMENTS, or a multiple of 8 on a CPU */
} product_size;

/* The ways to multiply. Tensor cores round a running sum toward zero, so a long one drifts unless
 * each product is summed APART and then added. FULLY takes each product of two parts by two. */
#define QUICKLY 0
#define APART 1
#define FULLY 2

/* Plain multiply-add on a GPU has no registers for it, and always keeps running sums. */
#if defined(INSTRUCTION) || ITEMS == 1
#define CAN_SUM_APART true
#else
#define CAN_SUM_APART false
#endif

/* For work that does no harm, and that a warp can do without. Not all units' warps can part. */
#ifndef WARP_NEEDS
#if ON_WGMMA || (!defined(INSTRUCTION) && ITEMS > 1)
#define WARP_NEEDS(condition) true
#else
#define WARP_NEEDS(condition) (condition)
#endif
#endif

INLINE float sum_of_four(float4 x)
{
    return (x.x + x.y) + (x.z + x.w);
}

#ifndef INSTRUCTION
#define UNIT 0
#if ITEMS == 1
#include "cl/tile/plain_on_cpu.cl"
#else
#include "cl/tile/plain.cl"
#endif

/* In local memory, a line always runs along the outer axis. */
INLINE void store_floats(float_tile to, int2 corner, float16 patch, int lines)
{
    if (to.k_major) {
        patch = patch.s048c159d26ae37bf;
        corner = corner.yx;
    }
    __local float4 *at = (__local float4 *)to.data + (corner.x * to.outers + corner.y) / 4;
    at[0] = patch.s0123;
    at[to.outers / 4] = patch.s4567;
    at[to.outers / 2] = patch.s89ab;
    at[to.outers / 4 * 3] = patch.scdef;
}

#else
#define UNIT INSTRUCTION
#include "cl/tile/fragments.cl"

#include "cl/tile/parts.cl"

typedef frag_a left_stack[3][ROW_FRAGMENTS];

INLINE void add_up_rows(float *values, int count, __local float4 *trades)
{
    UNROLL_CALLS(i, count, values[i] = row_sum(values[i]));
}

INLINE shared_tile part_of(float_tile tile, int part)
{
    return (shared_tile){tile.data + part * TILE_BYTES(tile.outers, tile.depth),
                         b_shape(tile.outers, tile.depth, tile.k_major)};
}

INLINE void make_left(left_stack lefts, int fragment, const float *values, int parts)
{
    uint words[3][ACC_SIZE / 2];
    UNROLL
    for (int i = 0; i < ACC_SIZE / 2; i++) {
        float2 rest = vload2(i, values);
        UNROLL
        for (int part = 0; part < parts; part++)
            words[part][i] = take_part(&rest, parts);
    }
    UNROLL_CALLS(part, parts, lefts[part][fragment] = words_to_a(words[part]));
}

INLINE void store_part(float_tile to, int part, int2 corner, uint8 words, int lines)
{
#ifdef STORES_SINGLE_LINES
    const uint2 each[4] = {words.s01, words.s23, words.s45, words.s67};
    UNROLL_CALLS(i, lines, store_four_terms(part_of(to, part), corner.x + i, corner.y, each[i]));
#else
    store_patch(part_of(to, part), to.k_major ? corner : corner.yx, words);
#endif
}

INLINE void store_floats(float_tile to, int2 corner, float16 patch, int lines)
{
    float2 rests[8] = {patch.s01, patch.s23, patch.s45, patch.s67,
                       patch.s89, patch.sab, patch.scd, patch.sef};
    UNROLL_ON_GPU
    for (int part = 0; part < to.parts; part++) {
        uint words[8];
        UNROLL
        for (int i = 0; i < 8; i++)
            words[i] = take_part(&rests[i], to.parts);
        store_part(to, part, corner, vload8(0, words), lines);
    }
}

/* The same where each line is two words of its first parts, and then two of its second. */
INLINE void store_two_parts(float_tile to, int2 corner, uint16 patch)
{
    store_part(to, 0, corner, patch.s014589cd, 4);
    store_part(to, 1, corner, patch.s2367abef, 4);
}

INLINE bool takes_product(int left, int right, product_size size, float_tile tile, int way)
{
    return left + right < (way == FULLY ? 3 : max(size.left_parts, tile.parts));
}

#if ON_WGMMA
#include "cl/tile/floats_on_wgmma.cl"
#else
/* Small products come first, while the sum that they are rounded to is small too. */
INLINE void multiply_floats(float *acc, left_stack *lefts, product_size size, float_tile tile,
                            uint k, int way)
{
    UNROLL_ON_GPU
    for (int stack = 0; stack < size.stacks; stack++) {
        float apart[STACK] = {0};
        UNROLL_ON_GPU
        for (int turn = 0; turn < tile.parts * size.depth; turn++) {
            const int right = tile.parts - 1 - turn / size.depth, deep = turn % size.depth;
            const frag_b b =
                load_b(part_of(tile, right), 16 * stack + 256 * tile.veil, k + 16 * deep);
            UNROLL_ON_GPU
            for (int left = size.left_parts - 1; left >= 0; left--) {
                if (takes_product(left, right, size, tile, way))
                    mma(way == APART ? apart : acc + stack * STACK, lefts[deep][left],
                        ROW_FRAGMENTS, &b, 1);
            }
        }
        UNROLL_ON_GPU
        for (int i = 0; way == APART && i < STACK; i++)
            acc[stack * STACK + i] += apart[i];
    }
}
#endif
#endif

INLINE void publish_floats(void)
{
#if ON_WGMMA
    publish_local_writes();
#endif
}

/* The values are a stack for each 16 terms, and lie as accumulators do. */
INLINE void multiply_unsplit(float *acc, const float *values, product_size size, float_tile tile,
                             uint k, int way)
{
    left_stack lefts[DEPTH];
    UNROLL_ON_GPU
    for (int deep = 0; deep < size.depth; deep++) {
        UNROLL_ON_GPU
        for (int fragment = size.first_fragment; fragment < size.fragments; fragment++)
            make_left(lefts[deep], fragment, values + deep * STACK + fragment * ACC_SIZE,
                      size.left_parts);
    }
    multiply_floats(acc, lefts, size, tile, k, way);
}

/* The same as store_floats(), for a patch from load_patch_bits(). */
INLINE void store_elements(float_tile to, int2 corner, uint16 bits, int lines)
{
#if UNIT && DTYPE == PTL_CL_BF16
    store_part(to, 0, corner, bits.lo, lines);
#else
    store_floats(to, corner, patch_values(bits), lines);
#endif
}

#ifndef TRADED_QUADS
#define TRADED_QUADS 1
#endif

#define FRAGMENT_ROWS (LANES * ACC_SIZE / 16)
#define WARP_ROWS (ROW_FRAGMENTS * FRAGMENT_ROWS)
#define GROUP_ROWS (ITEMS / LANES * WARP_ROWS)

/* From a warp's first row to the next warp's, and likewise for its fragments. With
 * SPREADS_FRAGMENTS, what the group multiplies as one fragment is neighbouring rows. */
#ifndef SPREADS_FRAGMENTS
#define SPREADS_FRAGMENTS false
#endif
#define WARP_PITCH (SPREADS_FRAGMENTS ? FRAGMENT_ROWS : WARP_ROWS)
#define FRAGMENT_PITCH (SPREADS_FRAGMENTS ? GROUP_ROWS / ROW_FRAGMENTS : FRAGMENT_ROWS)

#define OWN_ROWS (ROW_FRAGMENTS * ACC_ROWS)

/* Among the group's rows, for one of the lane's own. */
INLINE int row_in_group(int own)
{
    return WARP_NUMBER * WARP_PITCH + own / ACC_ROWS * FRAGMENT_PITCH +
           acc_coord(own % ACC_ROWS * 2).x;
}

/* That less the lane's first row, as a constant. */
INLINE int row_distance(int own)
{
    return own / ACC_ROWS * FRAGMENT_PITCH + own % ACC_ROWS * 16 / ACC_ROWS;
}

/* A lane's neighbours i and i + 1 of a fragment, from a line of 16 values. */
INLINE float2 own_two(const __local float *line, int i)
{
#if ACC_RUN == 4
    const float4 four = *(const __local float4 *)(line + acc_coord(0).y + i / 4 * 4);
    return i % 4 ? four.hi : four.lo;
#else
    return *(const __local float2 *)(line + acc_coord(0).y + acc_col_distance(i));
#endif
}
