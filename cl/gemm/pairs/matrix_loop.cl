/* Packed pairs on mma, wmma, mfma and dpas alike, through the tile layer. A warp has whole rows of
 * the tile, and makes and splits their pair products in registers.
 *
 * A matrix unit's type is fixed for a kernel. So one in f16 takes the SCALED stretches, and then
 * one in bf16 adds the others, of which there are usually none. */
#include "cl/gemm/warp_tiles.cl"

#include "cl/gemm/pairs/tiles.cl"
#include "cl/gemm/totals.cl"
#include "cl/tile/range.cl"

#define WAY (DTYPE == PTL_CL_F16 ? SCALED : IN_PARTS)
#define IS_OWN(way) (((way) == SCALED) == (WAY == SCALED))

#define BLOCK_QUADS (TILE_K / 4 * 8)
#define STEP_QUADS (PTL_CL_TILE_KEY_BLOCKS * BLOCK_QUADS)
#define COPIED_QUADS ((STEP_QUADS + ITEMS - 1) / ITEMS)

typedef struct stage {
    uchar values[PARTS_OF(WAY, B)][TILE_BYTES(TILE_N, TILE_K)];
    float4 keys[STEP_QUADS];
} __attribute__((aligned(128))) stage;

/* A step on its way to local memory. */
typedef struct held_step {
    tile_copy values[3];
    float4 keys[COPIED_QUADS];
    uint places[COPIED_QUADS]; /* of those keys in a panel */
} held_step;

INLINE shared_tile values_in(__local stage *in, int part)
{
    return (shared_tile){in->values[part], b_shape(TILE_N, TILE_K, false)};
}

/* 0, as far as AMD's and Intel's compilers know only once it is needed. See tiles.cl. */
INLINE uint veil_at(int count)
{
#ifdef SPARES_REGISTERS
    return count == INT_MAX - 3;
#else
    return 0;
#endif
}

#define COPIED_QUAD(i) ((uint)get_local_id(0) + (i) * ITEMS)

INLINE void start_step(const ptl_cl_gemm *p, const tile *t, int step, held_step *held,
                       __local stage *to)
{
    __global key_block *keys = keys_after(p, t->keys, step / (PANEL_TERMS / TILE_K));
    const uint k = step % (PANEL_TERMS / TILE_K) * TILE_K;
    const tile_shape shape = values_in(to, 0).shape;
    UNROLL
    for (int part = 0; part < PARTS_OF(WAY, B); part++) {
        global_tile from = {
            .outer_stride = 1, .k_stride = TILE_N, .vector_width = 8, .is_whole = true};
        UNROLL
        for (int piece = 0; piece < count_pieces(shape); piece++) {
            const int2 corner = piece_corner(shape, piece);
            from.pieces[piece] =
                &values_after(p, keys)[t->panel].rows[part][k + corner.y][corner.x];
        }
        if (has_pieces(shape))
            start_copy(&held->values[part], values_in(to, part), &from);
    }
    commit_copies();
    UNROLL
    for (int i = 0; i < COPIED_QUADS; i++)
        held->keys[i] = ((const __global float4 *)keys->quads)[held->places[i] + k / 4 * 8];
}

INLINE void finish_step(const held_step *held, __local stage *to)
{
    UNROLL
    for (int part = 0; part < PARTS_OF(WAY, B); part++) {
        if (has_pieces(values_in(to, part).shape))
            finish_copy(&held->values[part], values_in(to, part));
    }
    UNROLL
    for (int i = 0; i < COPIED_QUADS; i++) {
        if (COPIED_QUAD(i) < STEP_QUADS)
            to->keys[COPIED_QUAD(i)] = held->keys[i];
    }
    AWAIT_COPIES(0);
    barrier(CLK_LOCAL_MEM_FENCE);
}

#define ROW_FRAGMENTS (WARP_M / 16)
#define COL_FRAGMENTS (WARP_N / 16)
#define COLS_AT_ONCE (ROW_FRAGMENTS == 1 ? 2 : COL_FRAGMENTS)
#define ROW_TERMS (ACC_SIZE / ACC_ROWS) /* of a fragment, in one lane */

/* The pair products are made where a fragment's accumulators lie, from where they can become a. */
INLINE void make_pairs(const __local stage *from, int fragment, int k,
                       frag_a (*parts)[ROW_FRAGMENTS])
{
    const uint first_quad = k / 4 + acc_coord(0).y / (ON_MMA ? 2 : 4);
    uint words[3][ACC_SIZE / 2];
    UNROLL
    for (int i = 0; i < ACC_SIZE; i += 2) {
        const uint2 cols = columns_of(warp_corner().x + 16 * fragment + acc_coord(i).x);
        const int term = ON_MMA ? i / 4 * 2 : i;
        const uint which = first_quad + term / 4;
        const float4 pairs = from->keys[cols.x / 8 * BLOCK_QUADS + KEY_PLACE(which, cols.x)] *
                             from->keys[cols.y / 8 * BLOCK_QUADS + KEY_PLACE(which, cols.y)];
        uint split[3];
        split_two(WAY, term % 4 ? pairs.hi : pairs.lo, split);
        UNROLL
        for (int part = 0; part < PARTS_OF(WAY, A); part++)
            words[part][i / 2] = split[part];
    }
    UNROLL
    for (int part = 0; part < PARTS_OF(WAY, A); part++)
        parts[part][fragment] = words_to_a(words[part]);
}

/* Given a whole step, AMD's and Intel's compilers load all its fragments first, and spill. */
INLINE void multiply_step(__local stage *from, uint veil, float *acc)
{
#ifdef SPARES_REGISTERS
    NO_UNROLL
#else
    UNROLL_ON_GPU
#endif
    for (int k = 0; k < TILE_K; k += 16) {
        frag_a lefts[3][ROW_FRAGMENTS];
        UNROLL_CALLS(i, ROW_FRAGMENTS, make_pairs(from, i, k, lefts));
        UNROLL_ON_GPU
        for (int turn = 0; turn < PARTS_OF(WAY, B) * COL_FRAGMENTS; turn += COLS_AT_ONCE) {
            const int right = PARTS_OF(WAY, B) - 1 - turn / COL_FRAGMENTS,
                      col = turn % COL_FRAGMENTS;
            shared_tile values = values_in(from, right);
            values.veil = veil;
            frag_b rights[COLS_AT_ONCE];
            UNROLL_ON_GPU
            for (int j = 0; j < COLS_AT_ONCE; j++)
                rights[j] = load_b(values, 16 * (col + j), k);
            UNROLL_ON_GPU
            for (int left = PARTS_OF(WAY, A) - 1; left >= 0; left--) {
                if (PTL_CL_TAKES_PRODUCT(left, right, PARTS_OF(WAY, A), PARTS_OF(WAY, B)))
                    mma(acc + col * ACC_SIZE, lefts[left], ROW_FRAGMENTS, rights, COLS_AT_ONCE);
            }
        }
    }
}

#define ROW_TWOS (COL_FRAGMENTS * ROW_TERMS / 2)
#define TWOS_AT_ONCE (ROW_TWOS < MOST_ADDED ? ROW_TWOS : MOST_ADDED)

/* The sums wait in the work space, since no registers are left for totals. */
INLINE void flush_stretch(const ptl_cl_gemm *p, const tile *t, __global key_block *keys,
                          const float *acc, uint veil, bool is_first)
{
    const __global float *col_factors = values_after(p, keys)[t->panel].factors;
    UNROLL_ON_GPU
    for (int own = 0; own < ROW_FRAGMENTS * ACC_ROWS; own++) {
        const int first = own / ACC_ROWS * COL_FRAGMENTS * ACC_SIZE + own % ACC_ROWS * 2;
        const uint row = accumulator_coord(first).x + veil;
        const uint2 cols = columns_of(row);
        const float factor = keys[find_block(p, t, cols.x / 8)].factors[cols.x % 8] *
                             keys[find_block(p, t, cols.y / 8)].factors[cols.y % 8];
        UNROLL_ON_GPU
        for (int done = 0; done < ROW_TWOS; done += TWOS_AT_ONCE) {
            float2 values[TWOS_AT_ONCE];
            int places[TWOS_AT_ONCE];
            UNROLL_ON_GPU
            for (int two = 0; two < TWOS_AT_ONCE; two++) {
                const int i = first + (done + two) * 2 * ACC_ROWS;
                places[two] = accumulator_coord(i).y + veil;
                values[two] = (float2)(acc[i], acc[i + 1]) * factor *
                              *(const __global float2 *)(col_factors + places[two]);
            }
            add_to_sums(p, t, row, places, values, TWOS_AT_ONCE, is_first);
        }
    }
}

INLINE void multiply_stretch(const ptl_cl_gemm *p, const tile *t, int first, int end,
                             held_step *held, __local stage *stages, float *acc)
{
    const int first_step = first * (PANEL_TERMS / TILE_K), end_step = end * (PANEL_TERMS / TILE_K);
    start_step(p, t, first_step, held, stages);
    finish_step(held, stages);
    NO_UNROLL
    for (int step = first_step; step < end_step; step++) {
        /* After the last step that one is loaded again, which is cheaper than a branch. */
        const int next = min(step + 1, end_step - 1);
        /* Three parts leave no registers to hold a step while another is multiplied. */
        const bool loads_early = WAY == SCALED || COPIES_ASYNCHRONOUSLY;
        if (loads_early)
            start_step(p, t, next, held, stages + (step + 1) % 2);
        multiply_step(stages + step % 2, veil_at(step), acc);
        if (!loads_early)
            start_step(p, t, next, held, stages + (step + 1) % 2);
        finish_step(held, stages + (step + 1) % 2);
    }
}

/* Those of one way. */
INLINE void sum_stretches(int way, const ptl_cl_gemm *p, const tile *t, held_step *held,
                          __local stage *stages, bool is_first)
{
    NO_UNROLL
    for (int first = 0; first < t->panels; first += STRETCH_PANELS) {
        __global key_block *keys = keys_after(p, t->keys, first);
        const int end = min(first + STRETCH_PANELS, t->panels);
        if (keys->way != way)
            continue;
        float acc[ACCUMULATORS];
        clear_accumulators(acc);
        if (way != PLAINLY)
            multiply_stretch(p, t, first, end, held, stages, acc);
        NO_UNROLL
        for (int panel = first; way == PLAINLY && panel < end; panel++)
            multiply_plainly(p, t, keys_after(p, t->keys, panel), acc);
        flush_stretch(p, t, keys, acc, veil_at(first), is_first);
        is_first = false;
    }
}

INLINE void clear_sums(const ptl_cl_gemm *p, const tile *t)
{
    NO_UNROLL
    for (uint i = get_local_id(0); i < TILE_M * TILE_N / 2; i += ITEMS) {
        const int col = i % (TILE_N / 2) * 2;
        float2 zeros = 0;
        add_to_sums(p, t, i / (TILE_N / 2), &col, &zeros, 1, true);
    }
}

KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm(const ptl_cl_gemm p,
                                                                    __global uchar *workspace)
{
    __local stage stages[2];
    const tile t = find_tile(&p, workspace);
    uint has_work = false;
    for (int panel = STRETCH_PANELS * get_local_id(0); panel < t.panels;
         panel += STRETCH_PANELS * ITEMS)
        has_work |= IS_OWN(keys_after(&p, t.keys, panel)->way);
    has_work = largest_in_group(has_work, (__local uint *)stages);
    const bool is_first = WAY == SCALED && p.first_term == 0;
    if (!has_work && is_first)
        clear_sums(&p, &t);

    held_step held;
    UNROLL
    for (int i = 0; i < COPIED_QUADS; i++) {
        const uint which = min(COPIED_QUAD(i), STEP_QUADS - 1U);
        held.places[i] = find_block(&p, &t, which / BLOCK_QUADS) * (sizeof(key_block) / 16) +
                         which % BLOCK_QUADS;
    }
    if (has_work)
        sum_stretches(WAY, &p, &t, &held, stages, is_first);
    if (has_work && WAY != SCALED)
        sum_stretches(PLAINLY, &p, &t, &held, stages, false);
}
