/* Unit: pair products of narrow bf16 keys on mma. These have few pairs for each value that is read,
 * so packing would take longer than multiplying. Values go straight to local memory, and keys go
 * there as rows, from which ldmatrix picks each pair's two. Their product is exactly two bf16
 * parts. */
#include "cl/tile/fragments.cl"
#include "cl/tile/range.cl"

#define UNIT_CHUNK 8
#include "cl/gemm/copies.cl"
#include "cl/gemm/warp_tiles.cl"

#define HELD_STEPS 0
#define OWN_KEY_ROW ((uint)get_local_id(0) % KEY_ROWS)
#define OWN_TERMS (KEY_ROWS * TILE_K / ITEMS)
#define FIRST_OWN_TERM ((uint)get_local_id(0) / KEY_ROWS * OWN_TERMS)
#define ROW_FRAGMENTS (WARP_M / 16)
#define COL_FRAGMENTS (WARP_N / 16)

typedef struct pair {
    const __global element *keys;
    uint places[ROW_FRAGMENTS][2]; /* of the rows that the lane gives to ldmatrix */
    /* A step's keys wait here until the next step's are due, so that nothing waits for the loads.
     */
    uint held[OWN_TERMS];
    shared_address held_for; /* their stage, or UINT_MAX */
    range seen;
} pair;

typedef struct unit_state {
    pair pair;
} unit_state;

INLINE shared_tile values_in(__local uchar *stage)
{
    return (shared_tile){stage + TILE_BYTES(KEY_ROWS, TILE_K), shape_of(B)};
}

INLINE uint key_place(uint row, uint k)
{
    return swizzled(TILE_K / 8, row, k / 8);
}

INLINE void find_own_pair(pair *own, const ptl_cl_gemm *p, const work *w, const __global element *a)
{
    own->keys = a + w->origin[A] + min((int)OWN_KEY_ROW, p->pair_width - 1) * p->a.outer_stride;
    own->held_for = UINT_MAX;
    own->seen = EMPTY_RANGE;
    UNROLL
    for (int i = 0; i < ROW_FRAGMENTS; i++) {
        const int row = warp_corner().x + 16 * i + LANE % 16;
        const int2 rows = find_pair(w->first_row + min(row, w->rows - 1), p->pair_width);
        own->places[i][0] = key_place(rows.x, LANE / 16 * 8);
        own->places[i][1] = key_place(rows.y, LANE / 16 * 8);
    }
}

INLINE void store_held(pair *own)
{
    UNROLL
    for (int i = 0; i < OWN_TERMS; i += 8) {
        const uint *bits = own->held + i;
        store_chunk(own->held_for + key_place(OWN_KEY_ROW, FIRST_OWN_TERM + i),
                    (uint4)(bits[0], bits[2], bits[4], bits[6]) |
                        (uint4)(bits[1], bits[3], bits[5], bits[7]) << 16);
    }
    UNROLL
    for (int i = 0; i < OWN_TERMS; i++)
        widen_range(&own->seen, to_float(own->held[i]));
    own->held_for = UINT_MAX;
}

INLINE void load_factors(pair *own, const ptl_cl_gemm *p, long k, long end, __local uchar *stage)
{
    if (own->held_for != UINT_MAX)
        store_held(own);
    own->held_for = SHARED(stage);
    const int depth = left_of(k, end, TILE_K), count = depth - (int)FIRST_OWN_TERM;
    /* The clamp also keeps the compiler from giving each address a register to count in. */
    const __global element *at =
        own->keys + (k + min((int)FIRST_OWN_TERM, depth - 1)) * p->a.inner_stride;
    UNROLL
    for (int i = 0; i < OWN_TERMS; i++, at += p->a.inner_stride)
        own->held[i] = load_if(i < count, IN_GLOBAL, sizeof(element), (ulong)at).x;
}

INLINE void start_loading(unit_state *u, const ptl_cl_gemm *p, int side, global_tile *from, long k,
                          __local uchar *stage)
{
    tile_copy copy;
    from->vector_width = COPY_WIDTH;
    start_copy(&copy, values_in(stage), from);
}

INLINE void close_step(void)
{
    commit_copies();
}

INLINE void await_step(unit_state *u, const __local uchar *stage)
{
    if (u->pair.held_for == SHARED(stage))
        store_held(&u->pair);
    AWAIT_COPIES(STAGES - 2);
}

INLINE void multiply_terms(unit_state *u, __local uchar *stage, int first, int end, float *acc)
{
    UNROLL_ON_GPU
    for (int k = first; k < end; k += 16) {
        frag_a lefts[2][ROW_FRAGMENTS];
        UNROLL_ON_GPU
        for (int i = 0; i < ROW_FRAGMENTS; i++) {
            const uint4 x = load_matrices(SHARED(stage) + (u->pair.places[i][0] ^ 2 * k));
            const uint4 y = load_matrices(SHARED(stage) + (u->pair.places[i][1] ^ 2 * k));
            uint words[4][2];
            multiply_in_bf16(x.x, y.x, words[0]);
            multiply_in_bf16(x.y, y.y, words[1]);
            multiply_in_bf16(x.z, y.z, words[2]);
            multiply_in_bf16(x.w, y.w, words[3]);
            UNROLL
            for (int part = 0; part < 2; part++)
                lefts[part][i] =
                    (uint4)(words[0][part], words[1][part], words[2][part], words[3][part]);
        }
        frag_b rights[COL_FRAGMENTS];
        UNROLL_ON_GPU
        for (int j = 0; j < COL_FRAGMENTS; j++)
            rights[j] = load_b(values_in(stage), 16 * j, k);
        UNROLL_ON_GPU
        for (int part = 1; part >= 0; part--)
            mma(acc, lefts[part], ROW_FRAGMENTS, rights, COL_FRAGMENTS);
    }
}

/* A tiny product's second part would underflow. Inf makes that part, or its product, NaN. */
INLINE bool vouch_for_sums(unit_state *u, const ptl_cl_gemm *p, const work *w,
                           const __global element *a, const __global element *b,
                           __local uchar *stages, float *acc)
{
    const float least = least_of(u->pair.seen);
    return !largest_in_group(least * least < SMALLEST_SPLIT || has_non_finite(acc, ACCUMULATORS),
                             (__local uint *)stages);
}

#include "cl/gemm/main_loop.cl"
