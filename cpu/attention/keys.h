/* The walk over the keys that a block of rows may see. It gathers them into tiles, across pages and
 * a layout's blocks, and passes over the keys that a mask hides from every row. */
#ifndef PTL_CPU_ATTENTION_KEYS_H
#define PTL_CPU_ATTENTION_KEYS_H

#include "cpu/attention/sequence.h"
#include "cpu/units/unit.h"

typedef struct ptl_cpu_key_walk {
    const ptl_cpu_row_block *block;
    int next, end;                      /* positions in the sequence */
    const ptl_block *stored, *line_end; /* under a layout, the blocks that are left */
    ptl_cpu_view shared_mask;           /* has no data unless all rows have the same mask */
} ptl_cpu_key_walk;

/* Part `split` of `splits`, which may be empty. */
ptl_cpu_key_walk ptl_cpu_start_key_walk(const ptl_cpu_row_block *block, int split, int splits);

/* The tile is empty at the end of the walk. */
void ptl_cpu_gather_keys(ptl_cpu_key_walk *walk, ptl_cpu_key_tile *tile);

/* Copies the rows of k or v that aren't contiguous, to room for a tile of each. */
void ptl_cpu_stage_keys(const ptl_attention *problem, const ptl_cpu_unit *unit,
                        ptl_cpu_key_tile *tile, char *staged_k, char *staged_v);

/* A split of fewer keys costs more to merge than it gains. */
enum { PTL_CPU_LEAST_SPLIT_KEYS = 4 * PTL_CPU_TILE_KEYS };

#endif
