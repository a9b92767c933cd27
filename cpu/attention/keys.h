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

/* Only the keys from `first` and short of `end`. */
ptl_cpu_key_walk ptl_cpu_start_key_walk_within(const ptl_cpu_row_block *block, int first, int end);

/* The tile is empty at the end of the walk. */
void ptl_cpu_gather_keys(ptl_cpu_key_walk *walk, ptl_cpu_key_tile *tile);
/* Stops at a multiple of `span`, so that a key's tile doesn't depend on where the walk began. */
void ptl_cpu_gather_span(ptl_cpu_key_walk *walk, int span, ptl_cpu_key_tile *tile);

/* The first of a line's blocks that isn't before `position`. */
const ptl_block *ptl_cpu_find_block(const ptl_block *first, const ptl_block *end, int position);

/* A tall panel's part of the next tile. */
PTL_SPECIALISED void ptl_cpu_prefetch_keys(const ptl_cpu_attention_step *step, int panel,
                                           int block_rows)
{
    enum { MOST_KEYS = 16 }; /* more at once would only stall */
    const ptl_cpu_key_tile *next = step->next;
    const int size = ptl_dtype_size(step->dtype);
    const int each =
        (int)ptl_min(ptl_ceil_div((int64_t)next->count * step->pitch, block_rows), MOST_KEYS);
    for (int key = panel * each; key < (panel + 1) * each && key < next->count; key++) {
        ptl_cpu_prefetch_row(next->k[key], step->width * size);
        ptl_cpu_prefetch_row(next->v[key], step->cols * size);
    }
}

/* Copies the rows of k or v that aren't contiguous, to room for a tile of each. */
void ptl_cpu_stage_keys(const ptl_attention *problem, const ptl_cpu_unit *unit,
                        ptl_cpu_key_tile *tile, char *staged_k, char *staged_v);

/* A split of fewer keys costs more to merge than it gains. */
enum { PTL_CPU_LEAST_SPLIT_KEYS = 4 * PTL_CPU_TILE_KEYS };

#endif
