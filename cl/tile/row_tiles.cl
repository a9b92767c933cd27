/* Shared tiles that hold whole rows, of any multiple of 16 elements. Such a tile is strips of up to
 * 64 columns, and each strip is a shared_tile. start_rows() and finish_rows() stand for
 * start_copy() and finish_copy(), and all work-items call them. */
#pragma once

#include "cl/tile/fragments.cl"
#include "cl/tile/rows.cl"

typedef struct row_tile {
    __local uchar *data; /* aligned to 128 bytes */
    int rows, cols;
    bool is_b;
    bool k_major; /* the terms run along a row */
    uint veil;    /* see shared_tile */
} row_tile;

#define ROW_TILE_BYTES(rows, cols, k_major) PTL_CL_ROW_TILE_BYTES(INSTRUCTION, rows, cols, k_major)

INLINE shared_tile strip_at(row_tile tile, uint col)
{
    const int cols = PTL_CL_STRIP(tile.cols);
    return (shared_tile){tile.data + col / cols * ROW_TILE_BYTES(tile.rows, cols, tile.k_major),
                         {tile.k_major ? tile.rows : cols, tile.k_major ? cols : tile.rows,
                          tile.k_major, tile.is_b, 8},
                         tile.veil};
}

/* A swizzle repeats every 16 rows. With those in the tile's address, all of a column's fragments
 * share the register that holds their place. */
INLINE shared_tile strip_from_row(row_tile tile, uint *row, uint col)
{
    shared_tile strip = strip_at(tile, col);
    if (COPIES_ASYNCHRONOUSLY) {
        strip.data += *row * PTL_CL_STRIP(tile.cols) * 2;
        *row = 0;
    }
    return strip;
}

/* The fragment whose corner is (row, col). */
INLINE frag_a load_a_from_rows(row_tile from, uint row, uint col)
{
    const shared_tile strip = strip_from_row(from, &row, col);
    return load_a(strip, row, col % 64);
}

INLINE frag_b load_b_from_rows(row_tile from, uint row, uint col)
{
    const shared_tile strip = strip_from_row(from, &row, col);
    return load_b(strip, from.k_major ? row : col % 64, from.k_major ? col % 64 : row);
}

#if COPIES_ASYNCHRONOUSLY

INLINE void start_rows(tile_copy *copy, row_tile to, const row_source *from)
{
    if (!ALIGNED) {
        /* Element by element, which unrolled would take seconds to compile. */
        NO_UNROLL
        for (uint i = get_local_id(0); i < to.rows * to.cols / 8; i += ITEMS) {
            const int row = i / (to.cols / 8), col = i % (to.cols / 8) * 8;
            const shared_tile strip = strip_at(to, col);
            copy_chunk(SHARED(strip.data) + chunk_place(strip.shape, row, col % 64 / 8),
                       address_in_row(from, row, col), 1, from->col_stride,
                       has_row(from, row) ? from->cols - col : 0);
        }
        return;
    }
    const uint across = PTL_CL_STRIP(to.cols) / 8, chunk = (uint)get_local_id(0) % across;
    const int down = ITEMS / across, own_row = (uint)get_local_id(0) / across;
    const __global element *at = address_in_row(from, own_row, 8 * chunk);
    UNROLL_ON_GPU
    for (int top = 0; top < to.rows; top += down, at += down * from->row_stride) {
        const int row = top + own_row;
        if (down > to.rows && row >= to.rows)
            break;
        if (from->is_gathered)
            at = address_in_row(from, row, 8 * chunk);
        const int cols = has_row(from, row) ? from->cols - 8 * (int)chunk : 0;
        UNROLL
        for (int col = 0; col < to.cols; col += 64) {
            const shared_tile strip = strip_at(to, col);
            if (col + 64 <= to.cols || col + 8 * chunk < to.cols)
                copy_chunk(SHARED(strip.data) + chunk_place(strip.shape, own_row + top % 8, chunk) +
                               top / 8 * 8 * across * 16,
                           at + col, 8, 1, cols > col ? 8 : 0);
        }
    }
}

INLINE void finish_rows(const tile_copy *copy, row_tile to)
{
}

#else

/* More patches than these would take the registers of the accumulators. */
#define MOST_HELD_PATCHES 2

INLINE int count_row_patches(row_tile tile)
{
    return tile.rows / 4 * (tile.cols / 4);
}

INLINE bool holds_patches(row_tile tile)
{
    return ALIGNED && count_row_patches(tile) <= MOST_HELD_PATCHES * ITEMS;
}

INLINE int2 row_patch_corner(row_tile tile, uint patch)
{
    return 4 * (int2)(patch / (tile.cols / 4), patch % (tile.cols / 4));
}

INLINE uint8 load_row_patch(const row_source *from, int2 at)
{
    return (uint8)(load_from_row(from, at.x, at.y).xy, load_from_row(from, at.x + 1, at.y).xy,
                   load_from_row(from, at.x + 2, at.y).xy, load_from_row(from, at.x + 3, at.y).xy);
}

INLINE void store_row_patch(row_tile to, int2 at, uint8 patch)
{
    const int2 in_strip = (int2)(at.x, at.y % 64);
    store_patch(strip_at(to, at.y), to.k_major ? in_strip : in_strip.yx, patch);
}

INLINE void start_rows(tile_copy *copy, row_tile to, const row_source *from)
{
    if (!holds_patches(to)) {
        NO_UNROLL
        for (uint patch = get_local_id(0) + to.veil; patch < count_row_patches(to);
             patch += ITEMS) {
            const int2 at = row_patch_corner(to, patch);
            store_row_patch(to, at, load_row_patch(from, at));
        }
        return;
    }
    UNROLL
    for (int i = 0; i < MOST_HELD_PATCHES; i++) {
        const uint patch = ((uint)get_local_id(0) + to.veil) % ITEMS + i * ITEMS;
        if (patch < count_row_patches(to))
            copy->patches[i] = load_row_patch(from, row_patch_corner(to, patch));
    }
}

INLINE void finish_rows(const tile_copy *copy, row_tile to)
{
    UNROLL
    for (int i = 0; i < MOST_HELD_PATCHES; i++) {
        const uint patch = ((uint)get_local_id(0) + to.veil) % ITEMS + i * ITEMS;
        if (holds_patches(to) && patch < count_row_patches(to))
            store_row_patch(to, row_patch_corner(to, patch), copy->patches[i]);
    }
}

#endif
