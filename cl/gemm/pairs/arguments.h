/* What the host and the kernels for packed pairs share. panels.cl explains it. */
#ifndef PTL_CL_PAIRS_ARGUMENTS_H
#define PTL_CL_PAIRS_ARGUMENTS_H

#define PTL_CL_PANEL_TERMS 64
#define PTL_CL_STRETCH_TERMS 256
#define PTL_CL_PAIR_PACKERS 256

#define PTL_CL_KEY_BLOCK_BYTES (8 * PTL_CL_PANEL_TERMS * 4 + 128)
#define PTL_CL_VALUE_PANEL_BYTES(cols, parts) (512 + (parts) * (cols) * PTL_CL_PANEL_TERMS * 2)

/* A tile has 16 rows i, and 8 distances from each to its row j. Those lie in five blocks. */
#define PTL_CL_ROW_GROUPS(width) (((width) + 15) / 16)
#define PTL_CL_DISTANCE_GROUPS(width) (((width) / 2 + 7) / 8)
#define PTL_CL_TILE_KEY_BLOCKS 5
/* After the last column the first ones follow again. Whole blocks can start over. */
#define PTL_CL_KEY_BLOCKS(width) \
    ((width) % 8 ? 2 * PTL_CL_ROW_GROUPS(width) + PTL_CL_DISTANCE_GROUPS(width) : (width) / 8)

#endif
