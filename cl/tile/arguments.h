/* What the host and the tile layer share. */
#ifndef PTL_CL_TILE_ARGUMENTS_H
#define PTL_CL_TILE_ARGUMENTS_H

#include "cl/runtime/arguments.h"

#define PTL_CL_IS_WMMA(instruction) \
    ((instruction) == PTL_CL_WMMA_GFX11 || (instruction) == PTL_CL_WMMA_GFX12)
#define PTL_CL_IS_MFMA(instruction) \
    ((instruction) == PTL_CL_MFMA_GFX90A || (instruction) == PTL_CL_MFMA_GFX942)
#define PTL_CL_IS_DPAS(instruction) \
    ((instruction) == PTL_CL_DPAS_8 || (instruction) == PTL_CL_DPAS_16)

/* The work-items that hold a fragment together. */
#define PTL_CL_LANES(instruction) \
    (PTL_CL_IS_MFMA(instruction) ? 64 : PTL_CL_IS_DPAS(instruction) ? 16 : 32)

/* A shared tile of 16-bit elements. Rows of patches are padded: see patch_copy.cl. */
#define PTL_CL_PATCH_ROW_BYTES(outers) ((outers) * 8 + 32)
#define PTL_CL_TILE_BYTES(instruction, outers, depth)          \
    ((instruction) == PTL_CL_MMA_SYNC ? (outers) * (depth) * 2 \
                                      : (depth) / 4 * PTL_CL_PATCH_ROW_BYTES(outers))

/* A tile of floats.cl. An instruction of 0 is plain multiply-add. */
#define PTL_CL_FLOAT_TILE_BYTES(instruction, outers, depth, parts)           \
    ((instruction) ? (parts) * PTL_CL_TILE_BYTES(instruction, outers, depth) \
                   : (outers) * (depth) * 4)

/* A tile of row_tiles.cl. */
#define PTL_CL_STRIP(cols) ((cols) < 64 ? (cols) : 64)
#define PTL_CL_ROW_TILE_BYTES(instruction, rows, cols, k_major)            \
    (((cols) + 63) / 64 *                                                  \
     ((k_major) ? PTL_CL_TILE_BYTES(instruction, rows, PTL_CL_STRIP(cols)) \
                : PTL_CL_TILE_BYTES(instruction, PTL_CL_STRIP(cols), rows)))

/* The buffer of self_test.cl. The keys from `keys` on lie outside their tiles. */
#define PTL_CL_TEST_SIDE 32
#define PTL_CL_TEST_COLS 16
typedef struct ptl_cl_tile_test {
    unsigned short q[PTL_CL_TEST_SIDE][PTL_CL_TEST_SIDE], k[PTL_CL_TEST_SIDE][PTL_CL_TEST_SIDE];
    unsigned short v[PTL_CL_TEST_SIDE][PTL_CL_TEST_COLS];
    float results[3][PTL_CL_TEST_SIDE][PTL_CL_TEST_COLS]; /* the product, row_max and row_sum */
    unsigned scratch[32][4];
    unsigned wrong_ptx[32]; /* for each lane, the line of a check that failed, or 0 */
} ptl_cl_tile_test;

#endif
