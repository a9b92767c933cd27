/* Packed pairs on Hopper's tensor cores. A step is one panel, which TMA brings as it lies. The pair
 * products are made and split in registers. */
#include "cl/gemm/hopper/accumulators.cl"
#include "cl/gemm/totals.cl"
#include "cl/tile/tma.cl"

#define RUN 2
INLINE int2 accumulator_coord(int index)
{
    return warp_tile_coord(index) + (int2)(WARP / 4 * WARP_M, 0);
}

#include "cl/gemm/pairs/tiles.cl"

#if STAGES > STRETCH_PANELS
#error "the first steps must have one way"
#endif

typedef struct stage {
    value_panel values;
    key_block keys[PTL_CL_TILE_KEY_BLOCKS];
} stage;

/* Each warp of the second group brings two of a stage's key blocks, but the last the values. */
#define LOADERS 4

INLINE void load_step(const ptl_cl_gemm *p, const tile *t, const uint *blocks,
                      __global key_block *keys, int way, __local stage *to, uint full)
{
    const uint loader = WARP % 4;
    const uint block_bytes =
        sizeof(key_block) - (way == SCALED && STAYS_IN_BF16 ? sizeof keys->quads / 2 : 0);
    if (LANE != 0)
        return;
    if (loader == LOADERS - 1) {
        const uint bytes = PTL_CL_VALUE_PANEL_BYTES(TILE_N, PARTS_OF(way, B));
        arrive_expecting(full, bytes + PTL_CL_TILE_KEY_BLOCKS * block_bytes);
        load_bytes(SHARED(&to->values), (__global uchar *)(values_after(p, keys) + t->panel), bytes,
                   full);
        return;
    }
    UNROLL
    for (int i = 0; i < 2; i++) {
        if (2 * loader + i < PTL_CL_TILE_KEY_BLOCKS)
            load_bytes(SHARED(to->keys + 2 * loader + i), (__global uchar *)(keys + blocks[i]),
                       block_bytes, full);
    }
}

/* The first warp group says that it is done with a stage, and the second waits for that. */
INLINE void hand_stage_over(uint group, uint stage)
{
    if (group == 0)
        __asm__ volatile("bar.arrive %0, 256;" ::"r"(1 + stage) : "memory");
    else
        __asm__ volatile("bar.sync %0, 256;" ::"r"(1 + stage) : "memory");
}

INLINE float4 load_keys(const __local stage *from, uint which, uint col)
{
    return as_float4(load_chunk(SHARED(&from->keys[col / 8].quads[KEY_PLACE(which, col)])));
}

/* A lane's two rows have the same row i. */
#define OWN_COLUMNS(row) columns_of(accumulator_coord(2 * (row)).x)

/* With no swizzle, as each eight columns of eight terms lie together. */
INLINE ulong describe_part(const __local stage *from, int part, int k)
{
    return as_ulong((uint2)(SHARED(from->values.eights[part][k / 8]) / 16 + (TILE_N << 16), 8));
}

#define MULTIPLY(types, acc, words, part, description, adds)                                      \
    __asm__ volatile("{\n.reg .pred adds;\nsetp.ne.b32 adds, %[adding], 0;\n" WGMMA(              \
                         MMA_N, types) "{%[x], %[y], %[z], %[w]}, %[b], adds, 1, 1, 0;\n}"        \
                     : BIND_ACCUMULATORS(MMA_N, acc)                                              \
                     : [x] "r"(words[0][part]), [y] "r"(words[1][part]), [z] "r"(words[2][part]), \
                       [w] "r"(words[3][part]), [b] "l"(description), [adding] "r"(adds))

/* The parts of a lane's pair products, as the four words of each 16 terms' fragment. */
INLINE void make_pairs(int way, const __local stage *from, uint (*words)[4][3])
{
    const bool is_bf16 = way == SCALED && STAYS_IN_BF16;
    UNROLL
    for (int i = 0; i < TILE_K / (is_bf16 ? 32 : 16); i++) {
        const float4 own = load_keys(from, 4 * i + LANE % 4, OWN_COLUMNS(0).x);
        UNROLL
        for (int row = 0; row < 2; row++) {
            const float4 other = load_keys(from, 4 * i + LANE % 4, OWN_COLUMNS(row).y);
            if (is_bf16) {
                multiply_in_bf16(as_uint(own.x), as_uint(other.x), words[2 * i][row]);
                multiply_in_bf16(as_uint(own.y), as_uint(other.y), words[2 * i][2 + row]);
                multiply_in_bf16(as_uint(own.z), as_uint(other.z), words[2 * i + 1][row]);
                multiply_in_bf16(as_uint(own.w), as_uint(other.w), words[2 * i + 1][2 + row]);
            } else {
                split_two(way, own.lo * other.lo, words[i][row]);
                split_two(way, own.hi * other.hi, words[i][2 + row]);
            }
        }
    }
}

INLINE void multiply_step(int way, const __local stage *from, int adds, float *acc)
{
    const int a_parts = PARTS_OF(way, A);
    uint words[TILE_K / 16][4][3];
    make_pairs(way, from, words);
    UNROLL
    for (int i = 0; i < TILE_K / 4 * a_parts; i++)
        __asm__ volatile("" : "+r"(words[i / a_parts / 4][i / a_parts % 4][i % a_parts]));
    pin_accumulators(acc);
    open_multiplies();
    UNROLL
    for (int turn = 0; turn < TILE_K / 16 * PART_PRODUCTS; turn++) {
        const int k = turn / PART_PRODUCTS * 16;
        const int2 parts = parts_of_product(turn % PART_PRODUCTS);
        if (!PTL_CL_TAKES_PRODUCT(parts.x, parts.y, a_parts, PARTS_OF(way, B)))
            continue;
        const ulong b = describe_part(from, parts.y, k);
        if (way == SCALED && !STAYS_IN_BF16)
            MULTIPLY("k16.f32.f16.f16", acc, words[k / 16], parts.x, b, adds);
        else
            MULTIPLY("k16.f32.bf16.bf16", acc, words[k / 16], parts.x, b, adds);
        adds = true;
    }
    close_multiplies();
    await_multiplies(acc);
}

INLINE void flush_stretch(const __local stage *from, const float *acc, float *totals)
{
    float rows[2];
    UNROLL
    for (int row = 0; row < 2; row++) {
        const uint2 cols = OWN_COLUMNS(row);
        rows[row] =
            from->keys[cols.x / 8].factors[cols.x % 8] * from->keys[cols.y / 8].factors[cols.y % 8];
    }
    UNROLL
    for (int i = 0; i < ACCUMULATORS; i++)
        totals[i] =
            fma(acc[i] * rows[i / 2 % 2], from->values.factors[accumulator_coord(i).y], totals[i]);
}

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm(const ptl_cl_gemm p,
                                                                      __global uchar *workspace)
{
    __local stage stages[STAGES] __attribute__((aligned(128)));
    __local ulong full[STAGES];
    const uint group = warp_uniform(WARP / 4);
    const tile t = find_tile(&p, workspace);
    const uint blocks[2] = {find_block(&p, &t, WARP % 4 * 2), find_block(&p, &t, WARP % 4 * 2 + 1)};
    if (get_local_id(0) < STAGES) {
        init_barrier(SHARED(full + LANE), 1);
        publish_local_writes();
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (group == 1) {
        NO_UNROLL
        for (int step = 0; step < min(t.panels, STAGES); step++)
            load_step(&p, &t, blocks, keys_after(&p, t.keys, step), t.keys->way, stages + step,
                      SHARED(full + step));
    }

    float acc[ACCUMULATORS], totals[ACCUMULATORS];
    clear_accumulators(acc);
    clear_accumulators(totals);
    cursor next = {0, 0};
    __global key_block *later = keys_after(&p, t.keys, STAGES);
    int way = 0;
    NO_UNROLL
    for (int step = 0; step < t.panels; step++, advance(&next), later = keys_after(&p, later, 1)) {
        const bool refills = step + STAGES < t.panels;
        const int later_way = load_if(refills, IN_GLOBAL, 4, (ulong)&later->way).x;
        __local stage *own = stages + next.stage;
        await_phase(SHARED(full + next.stage), next.phase);
        const int adds = step % STRETCH_PANELS;
        if (adds == 0)
            way = warp_uniform(own->keys[0].way);
        if (way == SCALED) {
            multiply_step(SCALED, own, adds, acc);
        } else if (way == IN_PARTS) {
            multiply_step(IN_PARTS, own, adds, acc);
        } else {
            if (!adds)
                clear_accumulators(acc);
            multiply_plainly(&p, &t, keys_after(&p, t.keys, step), acc);
        }
        if (adds == STRETCH_PANELS - 1 || step + 1 == t.panels)
            flush_stretch(own, acc, totals);
        if (refills)
            hand_stage_over(group, next.stage);
        if (refills && group == 1)
            load_step(&p, &t, blocks, later, later_way, own, SHARED(full + next.stage));
    }
    UNROLL
    for (int row = 0; row < 2; row++) {
        int cols[ACCUMULATORS / 4];
        float2 values[ACCUMULATORS / 4];
        UNROLL
        for (int two = 0; two < ACCUMULATORS / 4; two++) {
            cols[two] = accumulator_coord(4 * two).y;
            values[two] = (float2)(totals[4 * two + 2 * row], totals[4 * two + 2 * row + 1]);
        }
        add_to_sums(&p, &t, accumulator_coord(2 * row).x, cols, values, ACCUMULATORS / 4,
                    p.first_term == 0);
    }
}
