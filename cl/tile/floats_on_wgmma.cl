/* multiply_floats() on Hopper. wgmma takes mma's fragments and swizzles, and one instruction covers
 * all of a tile's 16, 32 or 64 columns. */
#pragma once

#include "cl/tile/wgmma.cl"

#define MULTIPLY_COLS(cols, transposes)                                                          \
    __asm__ volatile(                                                                            \
        "{\n.reg .pred adds;\nsetp.ne.b32 adds, %[adding], 0;\n" WGMMA(                          \
            cols, "k16.f32.bf16.bf16") "{%[x], %[y], %[z], %[w]}, %[b], adds, 1, 1, " transposes \
                                       ";\n}"                                                    \
        : BIND_ACCUMULATORS(cols, sums)                                                          \
        : [x] "r"(a.x), [y] "r"(a.y), [z] "r"(a.z), [w] "r"(a.w), [b] "l"(b),                    \
          [adding] "r"((int)adds))
#define MULTIPLY(transposes)           \
    if (tile.outers == 64)             \
        MULTIPLY_COLS(64, transposes); \
    else if (tile.outers == 32)        \
        MULTIPLY_COLS(32, transposes); \
    else                               \
        MULTIPLY_COLS(16, transposes)

INLINE void start_product(float *sums, frag_a a, float_tile tile, uint address, int part, uint k,
                          bool adds)
{
    const uint line_bytes = 2 * (tile.k_major ? tile.depth : tile.outers);
    const uint offset =
        part * TILE_BYTES(tile.outers, tile.depth) + k * (tile.k_major ? 2 : line_bytes);
    const ulong b =
        as_ulong(as_uint2(describe_panel(address, line_bytes)) + (uint2)(offset / 16, 0));
    if (tile.k_major) {
        MULTIPLY("0");
    } else {
        MULTIPLY("1");
    }
}

/* Or the compiler may make them among the instructions, which would then run one by one. */
INLINE void pin_lefts(left_stack *lefts, int fragment, product_size size)
{
    UNROLL
    for (int i = 0; i < size.depth * size.left_parts; i++) {
        frag_a *a = &lefts[i / size.left_parts][i % size.left_parts][fragment];
        uint x = a->x, y = a->y, z = a->z, w = a->w;
        __asm__ volatile("" : "+r"(x), "+r"(y), "+r"(z), "+r"(w));
        *a = (uint4)(x, y, z, w);
    }
}

/* Summed apart, the fragments take turns, since a second set of sums for all would spill. */
INLINE void multiply_floats(float *acc, left_stack *lefts, product_size size, float_tile tile,
                            uint k, int way)
{
    const int at_once = way == APART ? 1 : size.fragments - size.first_fragment,
              count = tile.outers / 2;
    /* Many descriptions would each be made in the lanes, and then moved. A shuffle prevents that,
     * and the veil keeps the assembler from dropping it. */
    uint address = SHARED(tile.data);
    if (size.depth > 2 || tile.parts > 2)
        address = warp_uniform(address + tile.veil);
    UNROLL
    for (int first = size.first_fragment; first < size.fragments; first += at_once) {
        float sums[ROW_FRAGMENTS][32];
        /* Sums that were left unset would hold their registers from the kernel's start. */
        UNROLL
        for (int i = 0; i < at_once * count; i++)
            sums[i / count][i % count] =
                way == APART ? 0 : acc[i % count / 8 * STACK + (first + i / count) * 8 + i % 8];
        UNROLL
        for (int i = 0; i < at_once; i++) {
            pin_registers(sums[i], count);
            pin_lefts(lefts, first + i, size);
        }
        open_multiplies();
        bool adds = way != APART;
        UNROLL
        for (int turn = 0; turn < tile.parts * size.depth * size.left_parts; turn++) {
            const int right = tile.parts - 1 - turn / size.depth / size.left_parts;
            const int left = size.left_parts - 1 - turn % size.left_parts,
                      deep = turn / size.left_parts % size.depth;
            if (!takes_product(left, right, size, tile, way))
                continue;
            UNROLL
            for (int i = 0; i < at_once; i++)
                start_product(sums[i], lefts[deep][left][first + i], tile, address, right,
                              k + 16 * deep, adds);
            adds = true;
        }
        close_multiplies();
        await_all_multiplies();
        UNROLL
        for (int i = 0; i < at_once * count; i++) {
            float *sum = &sums[i / count][i % count];
            float *to = acc + i % count / 8 * STACK + (first + i / count) * 8 + i % 8;
            pin_registers(sum, 1);
            *to = way == APART ? *to + *sum : *sum;
        }
    }
}
