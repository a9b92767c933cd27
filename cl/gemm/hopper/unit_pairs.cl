/* Unit: pair products on Hopper's tensor cores, from the panels of pair_panels.cl. The products are
 * made and split in registers. While one warp group does that, the other's instructions run.
 *
 * Each pair is a row i and a distance of up to d / 2 to its row j, counted round the end. So a tile
 * of 16 rows and 8 distances is full wherever it lies, and needs few keys. Its sums go to the work
 * space in the pairs' usual order, as a slice of a split-K GEMM. */
#include "cl/gemm/hopper/accumulators.cl"
#include "cl/gemm/hopper/pair_panels.cl"
#include "cl/gemm/totals.cl"
#include "cl/tile/tma.cl"

/* Two blocks with the rows i, and then three with the rows j. */
typedef struct stage {
    value_panel values;
    key_block keys[PTL_CL_TILE_KEY_BLOCKS];
} stage;

typedef struct pipeline {
    stage stages[STAGES];
    ulong full[STAGES];
    uint leavers[STAGES];
} pipeline;

typedef struct tile {
    int first_row, first_distance; /* the latter less 1 */
    int panel;
    __global key_block *keys; /* of its first step */
} tile;

/* A lane has one row i, and two distances. These count from the tile's first. */
#define OWN_ROW (WARP / 4 * 8 + LANE / 4)
#define OWN_DISTANCE(which) (WARP % 4 * 2 + (which) + 1)
#define OWN_PARTNER(which) (16 + OWN_ROW + OWN_DISTANCE(which)) /* among a stage's keys */

INLINE __global key_block *keys_at(const ptl_cl_gemm *p, const tile *t, int step)
{
    return (__global key_block *)((__global uchar *)t->keys + step * step_bytes(p));
}

/* A lane copies each piece. */
INLINE void load_step(const ptl_cl_gemm *p, const tile *t, int step, int way, __local stage *to,
                      uint full)
{
    __global key_block *keys = keys_at(p, t, step);
    const uint value_bytes =
        PTL_CL_VALUE_PANEL_BYTES(TILE_N, way == SCALED ? B_PARTS : 2 + (way == IN_PARTS));
    if (LANE == 0) {
        arrive_expecting(full, value_bytes + sizeof to->keys);
        load_bytes(SHARED(&to->values), (__global uchar *)(values_after(p, keys) + t->panel),
                   value_bytes, full);
    }
    const uint block = t->first_row / 8 + (LANE < 2 ? LANE : t->first_distance / 8 + LANE - 2);
    if (LANE < PTL_CL_TILE_KEY_BLOCKS)
        load_bytes(SHARED(to->keys + LANE), (__global uchar *)(keys + block % count_key_blocks(p)),
                   sizeof(key_block), full);
}

INLINE float4 load_quad_of(const __local stage *from, uint quad, uint col)
{
    return as_float4(load_chunk(SHARED(&KEY_QUAD(from->keys[col / 8], quad, col))));
}

INLINE void make_pairs(const __local stage *from, uint quad, float4 *pairs)
{
    const float4 own = load_quad_of(from, quad, OWN_ROW);
    pairs[0] = own * load_quad_of(from, quad, OWN_PARTNER(0));
    pairs[1] = own * load_quad_of(from, quad, OWN_PARTNER(1));
}

/* With no swizzle, as each eight columns of eight terms lie together. */
INLINE ulong describe_part(const __local stage *from, int part, int k)
{
    return as_ulong((uint2)(SHARED(from->values.parts[part][k / 8]) / 16 + (TILE_N << 16), 8));
}

#define MULTIPLY(types, acc, words, part, description)                                            \
    __asm__ volatile(WGMMA(MMA_N, types) "{%[x], %[y], %[z], %[w]}, %[b], 1, 1, 1, 0;"            \
                     : BIND_ACCUMULATORS(MMA_N, acc)                                              \
                     : [x] "r"(words[0][part]), [y] "r"(words[1][part]), [z] "r"(words[2][part]), \
                       [w] "r"(words[3][part]), [b] "l"(description))

/* All of the step is split first: each fence after the first would wait for the tensor cores. */
INLINE void split_and_multiply(int way, const __local stage *from, float *acc)
{
    const int a_parts = way == SCALED ? A_PARTS : 3, b_parts = way == SCALED ? B_PARTS : 3;
    uint words[TILE_K / 16][4][3];
    UNROLL
    for (int k = 0; k < TILE_K; k += 16) {
        float4 pairs[2];
        make_pairs(from, k / 4 + LANE % 4, pairs);
        UNROLL
        for (int i = 0; i < 4; i++)
            split_two(way, i < 2 ? pairs[i % 2].lo : pairs[i % 2].hi, words[k / 16][i]);
    }
    UNROLL
    for (int i = 0; i < TILE_K / 4 * a_parts; i++)
        __asm__ volatile("" : "+r"(words[i / a_parts / 4][i / a_parts % 4][i % a_parts]));
    pin_accumulators(acc);
    open_multiplies();
    UNROLL
    for (int turn = 0; turn < TILE_K / 16 * PART_PRODUCTS; turn++) {
        const int k = turn / PART_PRODUCTS * 16;
        const int2 parts = parts_of_product(turn % PART_PRODUCTS);
        if (!PTL_CL_TAKES_PRODUCT(parts.x, parts.y, a_parts, b_parts))
            continue;
        const ulong b = describe_part(from, parts.y, k);
        if (way == SCALED)
            MULTIPLY("k16.f32.f16.f16", acc, words[k / 16], parts.x, b);
        else
            MULTIPLY("k16.f32.bf16.bf16", acc, words[k / 16], parts.x, b);
    }
    close_multiplies();
    await_multiplies(acc);
}

INLINE void multiply_plainly(const __local stage *from, float *acc)
{
    NO_UNROLL
    for (int quad = 0; quad < TILE_K / 4; quad++) {
        float4 pairs[2];
        make_pairs(from, quad, pairs);
        UNROLL
        for (int i = 0; i < ACCUMULATORS; i++) {
            const float4 x = pairs[i / 2 % 2], y = from->values.quads[quad][warp_tile_coord(i).y];
            acc[i] = fma(x.w, y.w, fma(x.z, y.z, fma(x.y, y.y, fma(x.x, y.x, acc[i]))));
        }
    }
}

INLINE float factor_of(const __local stage *from, uint col)
{
    return from->keys[col / 8].factors[col % 8];
}

INLINE void flush_stretch(const __local stage *from, float *acc, float *totals)
{
    const float own = factor_of(from, OWN_ROW);
    const float rows[2] = {own * factor_of(from, OWN_PARTNER(0)),
                           own * factor_of(from, OWN_PARTNER(1))};
    UNROLL
    for (int i = 0; i < ACCUMULATORS; i++)
        totals[i] =
            fma(acc[i] * rows[i / 2 % 2], from->values.factors[warp_tile_coord(i).y], totals[i]);
    clear_accumulators(acc);
}

/* The last warp to leave a stage fills it again, so none waits for another. */
INLINE bool leaves_last(__local uint *leavers)
{
    uint earlier = 0;
    __asm__ volatile("bar.warp.sync -1;" ::: "memory");
    if (LANE == 0)
        __asm__ volatile("atom.acq_rel.cta.shared.inc.u32 %0, [%1], %2;"
                         : "=r"(earlier)
                         : "r"(SHARED(leavers)), "n"(ITEMS / 32 - 1)
                         : "memory");
    return warp_uniform(earlier) == ITEMS / 32 - 1;
}

/* At a distance of exactly d / 2, the second half of the rows repeats the first. */
INLINE void store_sums(const ptl_cl_gemm *p, const tile *t, const float *totals,
                       __global float *sums)
{
    const int width = p->pair_width, i = t->first_row + OWN_ROW;
    const long pitch = (p->n + 3) & -4;
    UNROLL
    for (int which = 0; which < 2; which++) {
        const int distance = t->first_distance + OWN_DISTANCE(which);
        if (2 * distance > width || i >= (2 * distance == width ? distance : width))
            continue;
        const int j = i + distance - (i + distance < width ? 0 : width);
        const long pair = pairs_before(min(i, j), width) + max(i, j) - min(i, j) - 1;
        UNROLL
        for (int at = 2 * which; at < ACCUMULATORS; at += 4) {
            const int col = t->panel * TILE_N + warp_tile_coord(at).y;
            __global float2 *to = (__global float2 *)(sums + pair * pitch + col);
            if (col < pitch)
                *to = (float2)(totals[at], totals[at + 1]) + (p->first_term > 0 ? *to : 0);
        }
    }
}

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm(const ptl_cl_gemm p,
                                                                      __global uchar *workspace)
{
    __local pipeline shared __attribute__((aligned(128)));
    ordinal batch = p.first_tile + get_group_id(0);
    tile t;
    t.first_row = 16 * take_digit(&batch, PTL_CL_ROW_GROUPS(p.pair_width));
    t.first_distance = 8 * take_digit(&batch, PTL_CL_DISTANCE_GROUPS(p.pair_width));
    t.panel = take_digit(&batch, p.tiles_n);
    const long slice = take_digit(&batch, p.slices);
    const int first_step = slice * count_steps(&p) / p.slices;
    const int steps = (slice + 1) * count_steps(&p) / p.slices - first_step;
    t.keys = keys_of(&p, workspace, batch, first_step);

    if (get_local_id(0) < STAGES) {
        init_barrier(SHARED(&shared.full[LANE]), 1);
        shared.leavers[LANE] = 0;
        publish_local_writes();
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (WARP < min(steps, STAGES))
        load_step(&p, &t, WARP, keys_at(&p, &t, WARP)->way, shared.stages + WARP,
                  SHARED(&shared.full[WARP]));

    float acc[ACCUMULATORS], totals[ACCUMULATORS];
    clear_accumulators(acc);
    clear_accumulators(totals);
    cursor next = {0, 0};
    NO_UNROLL
    for (int step = 0; step < steps; step++, advance(&next)) {
        const bool refills = step + STAGES < steps;
        const int later_way =
            load_if(refills, IN_GLOBAL, 4, (ulong)&keys_at(&p, &t, step + STAGES)->way).x;
        __local stage *own = shared.stages + next.stage;
        const uint full = SHARED(&shared.full[next.stage]);
        await_phase(full, next.phase);
        const int way = warp_uniform(own->keys[0].way);
        if (way == SCALED)
            split_and_multiply(SCALED, own, acc);
        else if (way == IN_PARTS)
            split_and_multiply(IN_PARTS, own, acc);
        else
            multiply_plainly(own, acc);
        if ((first_step + step + 1) % (STRETCH / TILE_K) == 0 || step + 1 == steps)
            flush_stretch(own, acc, totals);
        if (refills && leaves_last(shared.leavers + next.stage))
            load_step(&p, &t, step + STAGES, later_way, own, full);
    }
    store_sums(&p, &t, totals,
               (__global float *)workspace + slice * p.slice_stride +
                   batch * (p.m * ((p.n + 3) & -4)));
}
