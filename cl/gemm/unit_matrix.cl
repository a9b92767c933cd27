/* Unit: f16 and bf16 on mma, wmma, mfma and dpas alike, through the tile layer. A stage is a tile
 * of a and then one of b, and each warp multiplies its own warp tile of WARP_M x WARP_N. */
#include "cl/tile/fragments.cl"

#define UNIT_CHUNK 8
#include "cl/gemm/copies.cl"
#include "cl/gemm/warp_tiles.cl"

#define ROUNDS_FIRST IS_LARGE_TILE
#define HELD_STEPS (COPIES_ASYNCHRONOUSLY ? 0 : 1)

/* Else the compiler plans for one wave a SIMD, and takes registers that keep the others out. */
#if PTL_CL_IS_MFMA(INSTRUCTION)
#define UNIT_ATTRIBUTES __attribute__((amdgpu_waves_per_eu(3)))
#endif

typedef struct unit_state {
    tile_copy copies[2];
    frag_a lefts[WARP_M / 16]; /* the fragments that lag */
    frag_b rights[WARP_N / 16];
} unit_state;

INLINE shared_tile tile_in(__local uchar *stage, tile_shape shape)
{
    return (shared_tile){stage + (shape.is_b ? TILE_BYTES(TILE_M, TILE_K) : 0), shape};
}

INLINE void start_loading(unit_state *u, const ptl_cl_gemm *p, int side, global_tile *from, long k,
                          __local uchar *stage)
{
#ifdef COPY_WIDTH
    from->vector_width = COPY_WIDTH;
#endif
    start_copy(&u->copies[side], tile_in(stage, copy_shape(p, side)), from);
}

INLINE void finish_loading(unit_state *u, const ptl_cl_gemm *p, int side, __local uchar *stage)
{
    finish_copy(&u->copies[side], tile_in(stage, copy_shape(p, side)));
}

INLINE void close_step(void)
{
    commit_copies();
}

INLINE void await_step(unit_state *u, const __local uchar *stage)
{
    AWAIT_COPIES(STAGES - 2);
}

/* With large warp tiles NVIDIA's chips have few warps to hide latency behind. So the multiplying
 * lags 16 terms behind the loading of fragments, and has work at hand after each barrier. */
#if COPIES_ASYNCHRONOUSLY && COPY_WIDTH == 8 && MODE == PTL_CL_DENSE && ACCUMULATORS >= 128
#define LAGS
#define EARLY_TERMS (TILE_K / 2)

INLINE void clear_lag(unit_state *u)
{
    UNROLL
    for (int i = 0; i < WARP_M / 16; i++)
        u->lefts[i] = 0;
    UNROLL
    for (int j = 0; j < WARP_N / 16; j++)
        u->rights[j] = 0;
}

INLINE void catch_up(const unit_state *u, float *acc)
{
    mma(acc, u->lefts, WARP_M / 16, u->rights, WARP_N / 16);
}

INLINE void multiply_terms(unit_state *u, __local uchar *stage, int first, int end, float *acc)
{
    UNROLL
    for (int k = first; k < end; k += 16) {
        const unit_state before = *u;
        UNROLL
        for (int i = 0; i < WARP_M / 16; i++)
            u->lefts[i] = load_a(tile_in(stage, shape_of(A)), warp_corner().x + 16 * i, k);
        UNROLL
        for (int j = 0; j < WARP_N / 16; j++)
            u->rights[j] = load_b(tile_in(stage, shape_of(B)), warp_corner().y + 16 * j, k);
        catch_up(&before, acc);
    }
}
#else
INLINE void multiply_terms(unit_state *u, __local uchar *stage, int first, int end, float *acc)
{
    multiply_tiles(acc, tile_in(stage, shape_of(A)), tile_in(stage, shape_of(B)), warp_corner(),
                   WARP_M / 16, WARP_N / 16, first, end);
}

#endif
#include "cl/gemm/main_loop.cl"
