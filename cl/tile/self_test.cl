/* One warp takes every primitive of the tile layer through the steps of attention: s = q k', each
 * row's largest and sum, and then s v. On NVIDIA it also tries the rest of ptx.cl. */
#include "cl/tile/epilogue.cl"
#include "cl/tile/fragments.cl"

#define SIDE PTL_CL_TEST_SIDE
#define COLS PTL_CL_TEST_COLS
#define FRAGMENTS (SIDE / 16)

INLINE void copy_rows(shared_tile to, const __global element *rows, int count, int vector_width)
{
    const tile_shape shape = to.shape;
    global_tile from = {.outer_stride = shape.k_major ? shape.depth : 1,
                        .k_stride = shape.k_major ? 1 : shape.outers,
                        .outers = shape.k_major ? count : shape.outers,
                        .depth = shape.k_major ? shape.depth : count,
                        .vector_width = vector_width};
    if (!has_pieces(shape))
        return;
    UNROLL
    for (int piece = 0; piece < count_pieces(shape); piece++) {
        const int2 corner = piece_corner(shape, piece);
        from.pieces[piece] = rows + corner.x * from.outer_stride + corner.y * from.k_stride;
    }
    tile_copy copy;
    start_copy(&copy, to, &from);
    finish_copy(&copy, to);
}

/* Every accumulator of the first columns stores its row's values, so that each lane is tested. */
INLINE void reduce_rows(const float *scores, int top, __global ptl_cl_tile_test *test)
{
    float largest[ACC_ROWS], sums[ACC_ROWS];
    UNROLL_ON_GPU
    for (int row = 0; row < ACC_ROWS; row++) {
        largest[row] = -INFINITY;
        sums[row] = 0;
        UNROLL
        for (int i = 0; i < FRAGMENTS * ACC_SIZE; i++) {
            if (acc_row(i % ACC_SIZE) == row) {
                largest[row] = fmax(largest[row], scores[i]);
                sums[row] += scores[i];
            }
        }
        largest[row] = row_max(largest[row]);
        sums[row] = row_sum(sums[row]);
    }
    UNROLL
    for (int i = 0; i < ACC_SIZE; i++) {
        const int2 at = acc_coord(i);
        test->results[1][top + at.x][at.y] = largest[acc_row(i)];
        test->results[2][top + at.x][at.y] = sums[acc_row(i)];
    }
}

#if INSTRUCTION == PTL_CL_MMA_SYNC
#define CHECK(condition) wrong = (condition) ? wrong : __LINE__

INLINE uint test_memory(int space, ulong address, int bytes, uint wrong)
{
    const uint4 words = (uint4)(0x01020304, 0x05060708, 0x090a0b0c, 0x0d0e0f10) * (bytes + space);
    store_if(true, space, bytes, address, words);
    store_if(false, space, bytes, address, (uint4)0);
    const uint4 found = load_if(true, space, bytes, address);
    CHECK(found.x == (bytes == 2 ? words.x & 0xffff : words.x));
    CHECK(found.y == (bytes >= 8 ? words.y : 0) && found.w == (bytes == 16 ? words.w : 0));
    CHECK(load_if(false, space, bytes, address).x == 0);
    return wrong;
}

INLINE uint test_ptx(__global uint *global_words, __local uint4 *local_words)
{
    const float lane = LANE;
    uint wrong = 0;
    const uint neighbour = from_lane(LANE, (LANE + 3) % 32);
    CHECK(neighbour == (LANE + 3) % 32);
    const float2 pair = unpack_pair(DTYPE, pack_pair(DTYPE, lane, -2.5f));
    CHECK(pair.x == lane && pair.y == -2.5f);
    uint parts[2];
    multiply_in_bf16(pack_pair(PTL_CL_BF16, 129, -3), pack_pair(PTL_CL_BF16, 200 + lane, 5), parts);
    const float2 product = unpack_pair(PTL_CL_BF16, parts[0]) + unpack_pair(PTL_CL_BF16, parts[1]);
    CHECK(product.x == 129 * (200 + lane) && product.y == -15);
    CHECK(fabs(quick_exp2(-lane) * (1U << LANE) - 1) < 1e-6f && quick_exp2(-130 - lane) == 0);
    CHECK(fabs(quick_reciprocal(lane + 1) * (lane + 1) - 1) < 1e-6f);
    CHECK(min_or_nan(lane, 7) == fmin(lane, 7) && isnan(min_or_nan(lane * NAN, 7)));
    CHECK(multiply_ftz(lane, 3) == 3 * lane && multiply_ftz(lane, 0x1p-140f) == 0);
    CHECK(pick_bytes(0x33221100 + LANE, 0x77665544, 0x5410) == 0x55441100 + LANE);
    store_chunk(SHARED(local_words), (uint4)LANE);
    CHECK(load_chunk(SHARED(local_words)).w == LANE);
    prefetch_line(global_words);
    UNROLL_ON_GPU
    for (int bytes = 2; bytes <= 16; bytes *= 2) {
        wrong = test_memory(IN_GLOBAL, (ulong)global_words, bytes, wrong);
        wrong = test_memory(IN_GLOBAL_ONCE, (ulong)global_words, bytes, wrong);
        wrong = test_memory(IN_LOCAL, (ulong)local_words, bytes, wrong);
    }
    return wrong;
}
#endif

KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void
self_test(const ptl_long keys, __global ptl_cl_tile_test *test)
{
    __local uint4 memory[3][TILE_BYTES(SIDE, SIDE) / 16] __attribute__((aligned(128)));
    __local float4 results[SLAB_BYTES(SIDE, COLS) / 16];
    const shared_tile q = {(__local uchar *)memory[0], a_shape(SIDE, SIDE, true)};
    const shared_tile k = {(__local uchar *)memory[1], b_shape(SIDE, SIDE, true)};
    const shared_tile v = {(__local uchar *)memory[2], b_shape(COLS, SIDE, false)};
    copy_rows(q, test->q[0], SIDE, 8);
    copy_rows(k, test->k[0], keys, 4);
    copy_rows(v, test->v[0], keys, 2);
    commit_copies();
    AWAIT_COPIES(0);
    barrier(CLK_LOCAL_MEM_FENCE);

    const slab out = {(__local float *)results, COLS};
    NO_UNROLL
    for (int top = 0; top < SIDE; top += 16) {
        float scores[FRAGMENTS * ACC_SIZE] = {0}, product[ACC_SIZE] = {0};
        multiply_tiles(scores, q, k, (uint2)(top, 0), 1, FRAGMENTS, 0, q.shape.depth);
        reduce_rows(scores, top, test);
        UNROLL_ON_GPU
        for (int i = 0; i < FRAGMENTS; i++) {
            const frag_a weights = acc_to_a(scores + i * ACC_SIZE);
            const frag_b values = load_b(v, 0, 16 * i);
            mma(product, &weights, 1, &values, 1);
        }
        UNROLL
        for (int i = 0; i < ACC_SIZE; i += ACC_RUN)
            put_run(out, (int2)(top, 0) + acc_coord(i), product + i, ACC_RUN);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const ptl_cl_matrix rows = {.inner_stride = 1, .inner_major = true, .vector_width = 4};
    for (int2 at = first_quad(out); at.x < SIDE; at.x += QUAD_ROW_STEP(COLS))
        store_results(&rows, PTL_CL_F32, test->results, at.x * COLS + at.y, 4, take_quad(out, at),
                      0);
#if INSTRUCTION == PTL_CL_MMA_SYNC
    test->wrong_ptx[LANE] = test_ptx(test->scratch[LANE], &memory[0][LANE]);
#endif
}
