/* The tiled product for GPUs: one work-group makes one tile, keeping STAGES steps of k in a ring in
 * local memory. A unit supplies the types and functions that unit_fma.cl has. */

/* Finished sums cross local memory a band of rows at a time. Stores to c are then coalesced
 * whatever the unit's register layout, and c's type costs one small loop, not a kernel. */
#define BAND_PITCH (TILE_N + 8)
#define BAND_FITS(rows) ((rows) * BAND_PITCH * 4 <= STAGES * SLOT_BYTES)
#define BAND_ROWS \
    (BAND_FITS(TILE_M) ? TILE_M : BAND_FITS(TILE_M / 2) ? TILE_M / 2 : BAND_FITS(TILE_M / 4) ? TILE_M / 4 : TILE_M / 16)

INLINE void store_tile(const ptl_cl_product *p, const work *w, const float *sums,
                       __local float *band, __global void *c)
{
    const int col = (uint)get_local_id(0) % (TILE_N / 4) * 4;
    const long origin = w->origin[C] + inner_offset(p, w, C, min(col, w->cols - 1));
    NO_UNROLL for (int top = 0; top < w->rows; top += BAND_ROWS) {
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (int i = 0; i < SUMS; i += RUN) {
            const int2 place = place_of_sum(i);
            if (BAND_ROWS < TILE_M && (uint)(place.x - top) >= BAND_ROWS)
                continue;
            __local float *to = band + (place.x - top) * BAND_PITCH + place.y;
#if RUN == 4
            *(__local float4 *)to = (float4)(sums[i], sums[i + 1], sums[i + 2], sums[i + 3]);
#else
            *(__local float2 *)to = (float2)(sums[i], sums[i + 1]);
#endif
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        const int rows = min(BAND_ROWS, w->rows - top);
        NO_UNROLL for (int row = (uint)get_local_id(0) / (TILE_N / 4); row < rows;
                       row += ITEMS / (TILE_N / 4))
            store_sums(p, c, origin + outer_offset(p, w, C, top + row), w->cols - col,
                       *(const __local float4 *)(band + row * BAND_PITCH + col));
    }
}

INLINE void start_step(const ptl_cl_product *p, const work *w, const share *shares, long k,
                       __local uchar *slot, in_flight *loads)
{
    UNROLL for (int side = A; side <= B; side++) {
        if (k < w->k_end && has_share(side)) {
            const chunks c = find_chunks(p, w, side, &shares[side], k);
            start_loading(p, side, &shares[side], &c, slot, &loads[side]);
        }
    }
    close_step();
}

INLINE void finish_step(const work *w, long k, __local uchar *slot, const in_flight *loads)
{
    UNROLL for (int side = A; side <= B; side++) {
        if (k < w->k_end && has_share(side))
            finish_loading(side, slot, &loads[side]);
    }
}

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void
product(const ptl_cl_product p, const __global element *restrict a,
        const __global element *restrict b, __global void *c, const __global int *restrict tables)
{
    __local float4 memory[STAGES * SLOT_BYTES / 16] __attribute__((aligned(128)));
    __local uchar *ring = (__local uchar *)memory;
    const work w = find_work(&p, tables, p.first_tile + get_group_id(0));
    const share shares[2] = {find_share(&p, &w, A, a), find_share(&p, &w, B, b)};
    in_flight loads[2];

    NO_UNROLL for (int stage = 0; stage < STAGES - 1; stage++) {
        start_step(&p, &w, shares, w.k_begin + stage * TILE_K, ring + stage * SLOT_BYTES, loads);
        finish_step(&w, w.k_begin + stage * TILE_K, ring + stage * SLOT_BYTES, loads);
    }

    /* Rounding errors grow with a running sum, and tensor cores always round it toward zero, so
     * a long one is flushed into totals now and then. Volatile keeps those out of the registers. */
    float sums[SUMS];
    volatile float totals[SUMS];
    int filled = 0, emptied = STAGES - 1;
    long k = w.k_begin;
    do {
        const bool is_first = k == w.k_begin;
        UNROLL for (int i = 0; i < SUMS; i++)
            sums[i] = 0;
        NO_UNROLL for (const long stop = min(w.k_end, k + (long)p.flush_steps * TILE_K); k < stop;
                       k += TILE_K) {
            const long ahead = k + (STAGES - 1) * TILE_K;
            await_step();
            barrier(CLK_LOCAL_MEM_FENCE);
            start_step(&p, &w, shares, ahead, ring + emptied * SLOT_BYTES, loads);
            multiply_step(ring + filled * SLOT_BYTES, sums);
            finish_step(&w, ahead, ring + emptied * SLOT_BYTES, loads);
            emptied = filled;
            filled = filled + 1 < STAGES ? filled + 1 : 0;
        }
        if (!is_first) {
            UNROLL for (int i = 0; i < SUMS; i++)
                sums[i] += totals[i];
        }
        if (k < w.k_end) {
            UNROLL for (int i = 0; i < SUMS; i++)
                totals[i] = sums[i];
        }
    } while (k < w.k_end);

    store_tile(&p, &w, sums, (__local float *)memory, c);
}
