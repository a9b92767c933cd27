/* Multiplies f32 values on Hopper's tensor cores, as accurate as plain multiply-add.
 *
 * Each value x is a TF32 number h plus a small rest r. Then a*b = ha*hb + (ra*b + ha*rb), and the
 * bracket is so small that bf16 carries it. Both types have f32's range, so nothing is scaled. The
 * bracket's two factors share a 32-bit word, which gives it the layout of h and makes it a single
 * instruction: the whole costs two TF32 products, not the usual three. With SPLITS at 0 only ha*hb
 * is taken, which is the precision tf32.
 *
 * Local memory has lines of 32 k: b's h, b's brackets, and a's plain values, which are split on
 * their way to the tensor cores. */
#pragma once

#include "cl/tile/chunks.cl"
#include "cl/tile/range.cl"

#define UNIT_CHUNK 4
#include "cl/gemm/copies.cl"
#include "cl/gemm/hopper/accumulators.cl"

#define HIGH_PANEL(stage) SHARED(stage)
#define BRACKET_PANEL(stage) (SHARED(stage) + TILE_N * 128)
#define A_PANEL(stage) (SHARED(stage) + 2 * TILE_N * 128)

#define SPLITS (A_PARTS > 1)
#define MULTIPLIES_ASYNCHRONOUSLY

/* Packing finds both sides' extremes before a tile starts. */
#define IS_PACKED (STAGES > 2)

/* The ways of summing a tile. repair.cl says when the later two are needed. */
#define QUICKLY 0
#define CAREFULLY 1
#define PLAINLY 2

typedef struct unit_state {
    uint4 lines[2][MAX_OWN_LINES];
    uint least[2];   /* of each side's magnitude_key() */
    uint largest[2]; /* of each side's finite_key() */
    float scale[2];  /* for summing carefully */
    /* Packed operands. */
    const __global uchar *panels[2]; /* at k = 0 */
    uint steps_awaited;
} unit_state;

/* Grows with the magnitude, but is largest for zero. */
INLINE uint magnitude_key(float value)
{
    return 2 * as_uint(value) - 1;
}

INLINE bool saw_tiny(const unit_state *u)
{
    return min(u->least[A], u->least[B]) < magnitude_key(SMALLEST_SPLIT);
}

/* The side's least and largest keys. Uses two words of `shared` for each warp, and is done with
 * them when it returns. */
INLINE uint2 extremes_in_group(const unit_state *u, int side, __local uint2 *shared)
{
    uint least = u->least[side], largest = u->largest[side];
    __asm__ volatile("redux.sync.min.u32 %0, %0, -1;\nredux.sync.max.u32 %1, %1, -1;"
                     : "+r"(least), "+r"(largest));
    if (LANE == 0)
        shared[WARP] = (uint2)(least, largest);
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL
    for (int warp = 0; warp < ITEMS / 32; warp++) {
        least = min(least, shared[warp].x);
        largest = max(largest, shared[warp].y);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return (uint2)(least, largest);
}

/* Grows with the magnitude, but Inf and NaN wrap round to below zero's key. */
#define KEY_OF_ZERO 0x1000000U
INLINE uint finite_key(float value)
{
    return 2 * as_uint(value) + KEY_OF_ZERO;
}

/* Where a source runs along the outer axis, neighbours store outer indices that are four apart, and
 * the usual swizzle would put those in the same banks. So a's has a second term. b's is wgmma's to
 * fix, and instead its lines change places within each 32, which accumulator_coord() undoes. */
#define SPREADS(side) (!K_MAJOR(side))

INLINE uint chunk_place(int side, uint outer, uint chunk)
{
    if (!SPREADS(side))
        return swizzled(8, outer, chunk);
    if (side == A)
        return swizzled(8, outer, chunk ^ outer / 4 % 8);
    return swizzled(8, outer / 32 * 32 + outer % 4 * 8 + outer / 4 % 8, chunk);
}

INLINE void clear_extremes(unit_state *u)
{
    u->least[A] = u->least[B] = UINT_MAX;
    u->largest[A] = u->largest[B] = KEY_OF_ZERO;
}

/* A short product would feel the search for the largest, so there it waits until it is needed. */
#define FINDS_LARGEST_LATE (!MARKS && !IS_PACKED)

INLINE void note_largest(unit_state *u, int side, float value)
{
    u->largest[side] = max(u->largest[side], finite_key(value));
}

INLINE void note_extremes(unit_state *u, int side, float value)
{
    u->least[side] = min(u->least[side], magnitude_key(value));
    if (!FINDS_LARGEST_LATE)
        note_largest(u, side, value);
}

INLINE void split(unit_state *u, int way, int side, uint4 bits, uint4 *highs, uint4 *brackets)
{
    const float values[4] = {as_float(bits.x), as_float(bits.y), as_float(bits.z),
                             as_float(bits.w)};
    uint high[4], bracket[4];
    UNROLL
    for (int i = 0; i < 4; i++) {
        const float value = way == CAREFULLY ? values[i] * u->scale[side] : values[i];
        __asm__("cvt.rn.tf32.f32 %0, %1;" : "=r"(high[i]) : "f"(value));
        const float rest = value - as_float(high[i]);
        bracket[i] = side == A ? pack_pair(PTL_CL_BF16, rest, as_float(high[i]))
                               : pack_pair(PTL_CL_BF16, value, rest);
        if (way == CAREFULLY)
            bracket[i] = isfinite(values[i]) ? bracket[i] : 0;
        else if (side == B || !IS_PACKED)
            note_extremes(u, side, value);
    }
    *highs = (uint4)(high[0], high[1], high[2], high[3]);
    *brackets = (uint4)(bracket[0], bracket[1], bracket[2], bracket[3]);
}

INLINE uint element_of(uint4 chunk, int index)
{
    return index == 0 ? chunk.x : index == 1 ? chunk.y : index == 2 ? chunk.z : chunk.w;
}

/* A thin tile leaves a work-item only two k of each of its outer indices. */
#define RUN_LENGTH(side) (K_MAJOR(side) || SIDE_LINES(side) >= 4 ? 4 : 2)

INLINE void store_run(int side, uint address, uint4 words)
{
    if (RUN_LENGTH(side) == 4)
        store_chunk(address, words);
    else
        __asm__ volatile("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(address), "r"(words.x),
                         "r"(words.y));
}

/* Every way of loading leaves a work-item with runs of consecutive k. */
INLINE void stage_values(unit_state *u, int way, int side, __local uchar *stage)
{
    const uint4 *own = u->lines[side];
    const uint outer =
        K_MAJOR(side) ? first_own_line(shape_of(side)) : own_chunk(shape_of(side)) * UNIT_CHUNK;
    const uint k =
        K_MAJOR(side) ? own_chunk(shape_of(side)) * UNIT_CHUNK : first_own_line(shape_of(side));
    UNROLL
    for (int run = 0; run < SIDE_LINES(side) * UNIT_CHUNK / RUN_LENGTH(side); run++) {
        const int across = K_MAJOR(side) ? run : run % UNIT_CHUNK;
        const int along = K_MAJOR(side) ? 0 : run / UNIT_CHUNK * 4;
        const int later = RUN_LENGTH(side) - 2;
        const uint4 values =
            !SPREADS(side)
                ? own[run]
                : (uint4)(element_of(own[0], across), element_of(own[1], across),
                          element_of(own[later], across), element_of(own[later + 1], across));
        const uint place =
            (chunk_place(side, outer, k / 4) + k % 4 * 4) ^ chunk_place(side, across, along / 4);
        if (side == A || way == PLAINLY) {
            store_run(side, (side == A ? A_PANEL(stage) : HIGH_PANEL(stage)) + place, values);
            continue;
        }
        uint4 highs, brackets;
        split(u, way, B, values, &highs, &brackets);
        store_run(B, HIGH_PANEL(stage) + place, highs);
        if (SPLITS)
            store_run(B, BRACKET_PANEL(stage) + place, brackets);
    }
    if (side == B)
        publish_local_writes();
}

/* Eight k of the warp's 16 rows. Taken as pairs of 16-bit halves, ldmatrix's order is wgmma's. */
INLINE uint4 load_a(const __local uchar *stage, int k)
{
    const uint line = WARP * 16 + LANE % 16;
    return load_matrices(A_PANEL(stage) +
                         (chunk_place(A, line, LANE / 16) ^ chunk_place(A, 0, k / 4)));
}

/* All of the step is split first: each fence after the first would wait for the tensor cores. */
INLINE void split_and_multiply(unit_state *u, int way, const __local uchar *stage, float *acc)
{
    uint words[TILE_K / 8][8];
    UNROLL
    for (int k = 0; k < TILE_K; k += 8) {
        uint4 highs, brackets;
        split(u, way, A, load_a(stage, k), &highs, &brackets);
        UNROLL
        for (int i = 0; i < 4; i++) {
            words[k / 8][i] = element_of(highs, i);
            words[k / 8][4 + i] = element_of(brackets, i);
        }
    }
    UNROLL
    for (int k = 0; k < TILE_K / 8; k++) {
        UNROLL
        for (int i = 0; i < (SPLITS ? 8 : 4); i++)
            __asm__ volatile("" : "+r"(words[k][i]));
    }
    pin_accumulators(acc);
    open_multiplies();
    UNROLL
    for (int k = 0; k < TILE_K; k += 8) {
        const uint *h = words[k / 8];
        __asm__ volatile(WGMMA(MMA_N, "k8.f32.tf32.tf32") "{%[x], %[y], %[z], %[w]}, %[b], 1, 1, 1;"
                         : BIND_ACCUMULATORS(MMA_N, acc)
                         : [x] "r"(h[0]), [y] "r"(h[1]), [z] "r"(h[2]), [w] "r"(h[3]),
                           [b] "l"(describe_panel(HIGH_PANEL(stage) + 4 * k, 128)));
    }
    UNROLL
    for (int k = 0; SPLITS && k < TILE_K; k += 8) {
        const uint *r = words[k / 8] + 4;
        __asm__ volatile(
            WGMMA(MMA_N, "k16.f32.bf16.bf16") "{%[x], %[y], %[z], %[w]}, %[b], 1, 1, 1, 0;"
            : BIND_ACCUMULATORS(MMA_N, acc)
            : [x] "r"(r[0]), [y] "r"(r[1]), [z] "r"(r[2]), [w] "r"(r[3]),
              [b] "l"(describe_panel(BRACKET_PANEL(stage) + 4 * k, 128)));
    }
    close_multiplies();
}

/* Always a whole step. */
INLINE void multiply_terms(unit_state *u, const __local uchar *stage, int first, int end,
                           float *acc)
{
    split_and_multiply(u, QUICKLY, stage, acc);
}

#define RUN 1
INLINE int2 accumulator_coord(int index)
{
    const int2 place = warp_tile_coord(index);
    const int line = place.y;
    return (int2)(WARP / 4 * WARP_M + place.x,
                  SPREADS(B) ? line / 32 * 32 + line % 8 * 4 + line / 8 % 4 : line);
}
