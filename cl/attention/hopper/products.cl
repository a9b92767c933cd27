/* Attention's two kinds of product through wgmma, and the turns that warp groups take at them. */
#pragma once

#include "cl/attention/fragment_layout.cl"
#include "cl/attention/hopper/handover.cl"

/* Held in registers, the queries aren't read again at each step. */
typedef struct query_tile {
    uint address;
    frag_a fragments[WIDTH / 16];
} query_tile;

INLINE void take_queries(const __local uint4 *tile, uint group, query_tile *queries)
{
    queries->address = SHARED(tile) + group * STRIP_BYTES(64);
    if (!HOLDS_QUERIES)
        return;
    UNROLL
    for (int i = 0; i < WIDTH / 16; i++)
        queries->fragments[i] =
            load_matrices(queries->address + i / 4 * STRIP_BYTES(TILE_ROWS) +
                          swizzled(8, WARP % 4 * 16 + LANE % 16, i % 4 * 2 + LANE / 16));
}

#define IN_REGISTERS "{%[x], %[y], %[z], %[w]}"
#define BIND_FRAGMENT(a) [x] "r"((a).x), [y] "r"((a).y), [z] "r"((a).z), [w] "r"((a).w)
#define IF_ADDING(instruction) \
    "{\n.reg .pred adds;\nsetp.ne.b32 adds, %[adding], 0;\n" instruction "\n}"

INLINE void start_scores(const query_tile *queries, uint keys, float *scores)
{
    open_multiplies();
    UNROLL
    for (int i = 0; i < WIDTH / 16; i++) {
        const ulong b = describe_panel(keys + i / 4 * STRIP_BYTES(KEYS) + i % 4 * 32, 128);
#if HOLDS_QUERIES
        __asm__ volatile(
            IF_ADDING(WGMMA(KEYS, DEPTH_AND_TYPES) IN_REGISTERS ", %[b], adds, 1, 1, 0;")
            : BIND_ACCUMULATORS(KEYS, scores)
            : BIND_FRAGMENT(queries->fragments[i]), [b] "l"(b), [adding] "r"(i));
#else
        const ulong a =
            describe_panel(queries->address + i / 4 * STRIP_BYTES(TILE_ROWS) + i % 4 * 32, 128);
        __asm__ volatile(IF_ADDING(WGMMA(KEYS, DEPTH_AND_TYPES) "%[a], %[b], adds, 1, 1, 0, 0;")
                         : BIND_ACCUMULATORS(KEYS, scores)
                         : [a] "l"(a), [b] "l"(b), [adding] "r"(i));
#endif
    }
    close_multiplies();
}

INLINE void start_products(const frag_a *weights, uint values, float *results)
{
    open_multiplies();
    UNROLL
    for (int i = 0; i < KEYS / 16; i++)
        __asm__ volatile(
            WGMMA(TILE_COLS, DEPTH_AND_TYPES) IN_REGISTERS ", %[b], 1, 1, 1, 1;"
            : BIND_ACCUMULATORS(TILE_COLS, results)
            : BIND_FRAGMENT(weights[i]), [b] "l"(describe_strips(values + i * STRIP_BYTES(16), 128,
                                                                 STRIP_BYTES(KEYS))));
    close_multiplies();
}

INLINE void await_turn(uint group)
{
    if (CONSUMERS > 1)
        __asm__ volatile("bar.sync %0, 256;" ::"r"(TURN_BARRIER + group) : "memory");
}

INLINE void pass_turn(uint group)
{
    if (CONSUMERS > 1)
        __asm__ volatile("bar.arrive %0, 256;" ::"r"(TURN_BARRIER + (group + 1) % CONSUMERS)
                         : "memory");
}
