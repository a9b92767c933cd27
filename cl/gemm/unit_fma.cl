/* Unit: plain multiply-add, in OpenCL C 1.2 with no extension. Operands pass through registers
 * into local memory as f32 (k, outer), and a work-item sums WARP_M x WARP_N outputs, in squares of
 * four that are spread over the tile. */
#include "cl/tile/chunks.cl"

#define UNIT_CHUNK 4
#include "cl/gemm/copies.cl"
#include "cl/gemm/pairs/gather.cl"

#define HELD_STEPS 1
#define ITEMS_ACROSS (TILE_N / WARP_N)
#define ACCUMULATORS (WARP_M * WARP_N)
/* The padding spreads a transposed chunk over the banks. */
#define PITCH(side) (TILE_OUTER(side) + PTL_CL_FMA_PADDING)
#define PANEL(stage, side) ((__local float *)(stage) + ((side) == A ? 0 : TILE_K * PITCH(A)))

/* Loads on their way to local memory. They are converted only once the step's arithmetic is done,
 * so that nothing waits for them before. */
typedef struct unit_state {
    uint4 lines[2][MAX_OWN_LINES];
    pair pair;
} unit_state;

INLINE void start_loading(unit_state *u, const ptl_cl_gemm *p, int side, global_tile *from, long k,
                          __local uchar *stage)
{
    load_chunks(shape_of(side), from, u->lines[side]);
}

INLINE void finish_loading(unit_state *u, const ptl_cl_gemm *p, int side, __local uchar *stage)
{
    const int along = own_chunk(shape_of(side)) * UNIT_CHUNK;
    UNROLL
    for (int own = 0; own < SIDE_LINES(side); own++) {
        const int line = first_own_line(shape_of(side)) + own;
        const float4 values = chunk_values(u->lines[side][own]);
        if (K_MAJOR(side)) {
            __local float *column = PANEL(stage, side) + along * PITCH(side) + line;
            column[0] = values.x;
            column[PITCH(side)] = values.y;
            column[2 * PITCH(side)] = values.z;
            column[3 * PITCH(side)] = values.w;
        } else {
            *(__local float4 *)(PANEL(stage, side) + line * PITCH(side) + along) = values;
        }
    }
}

INLINE void store_pair_products(unit_state *u, __local uchar *stage)
{
    UNROLL
    for (int term = 0; term < OWN_TERMS; term++)
        PANEL(stage, A)
    [(FIRST_OWN_TERM + term) * PITCH(A) + OWN_PAIR] = pair_product(&u->pair, term);
}

/* Two neighbours share their columns and the next but one their rows, which lets local memory
 * serve a vector load in half the usual cycles. */
INLINE int square_row(uint item, int square)
{
    return (item / (2 * ITEMS_ACROSS) * 2 + item % 2) * 4 + square * (4 * TILE_M / WARP_M);
}

INLINE int square_col(uint item, int square)
{
    return item / 2 % ITEMS_ACROSS * 4 + square * (4 * TILE_N / WARP_N);
}

INLINE void multiply_term(uint item, const __local uchar *stage, int k, float *acc)
{
    float a[WARP_M], b[WARP_N];
    UNROLL
    for (int i = 0; i < WARP_M / 4; i++)
        vstore4(*(const __local float4 *)(PANEL(stage, A) + k * PITCH(A) + square_row(item, i)), i,
                a);
    UNROLL
    for (int j = 0; j < WARP_N / 4; j++)
        vstore4(*(const __local float4 *)(PANEL(stage, B) + k * PITCH(B) + square_col(item, j)), j,
                b);
    /* Mesa would not unroll one loop over both. */
    UNROLL
    for (int i = 0; i < WARP_M; i++) {
        UNROLL
        for (int across = 0; across < WARP_N; across++) {
            /* Odd rows go backward, so that each instruction shares an operand with the last. */
            const int j = i % 2 ? WARP_N - 1 - across : across;
            acc[i * WARP_N + j] += a[i] * b[j];
        }
    }
}

/* llvmpipe would count the turns of a second loop too. A CPU runs these kernels only for the tests,
 * and takes long to compile each loop, so there one kind stands for all. */
#if !defined(ON_LLVMPIPE) && (!ON_CPU || (ACCUMULATORS >= 64 && MODE == PTL_CL_DENSE && !MARKS))
#define EARLY_TERMS (TILE_K / 2)
#endif

/* Told its work-item, this can stay a call on PoCL. Its accumulators are then one array there, and
 * not 64 variables that each take long to carry across the barriers. */
INLINE_ON_GPU void multiply_for_item(uint item, const __local uchar *stage, int first, int end,
                                     float *acc)
{
#ifdef ON_LLVMPIPE
    /* It ignores UNROLL, and counts a loop's turns: see llvmpipe.h. */
    for (int k = first; k < end; k += 4) {
        multiply_term(item, stage, k, acc);
        multiply_term(item, stage, k + 1, acc);
        multiply_term(item, stage, k + 2, acc);
        multiply_term(item, stage, k + 3, acc);
    }
#else
    UNROLL_TERMS
    for (int k = first; k < end; k++)
        multiply_term(item, stage, k, acc);
#endif
}

INLINE void multiply_terms(unit_state *u, const __local uchar *stage, int first, int end,
                           float *acc)
{
    multiply_for_item(get_local_id(0), stage, first, end, acc);
}

/* The (row, column) of accumulator `index`. The next RUN - 1 continue that row. */
#define RUN 4
INLINE int2 accumulator_coord(int index)
{
    const int i = index / WARP_N, j = index % WARP_N;
    const uint item = get_local_id(0);
    return (int2)(square_row(item, i / 4) + i % 4, square_col(item, j / 4) + j % 4);
}

#include "cl/gemm/main_loop.cl"
