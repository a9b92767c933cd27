/* NaN and Inf in v, in a tile whose keys some rows don't see. A weight of 0 would not stop them, so
 * they are taken out of the product, and added afterwards to the rows that see them. */
#ifndef PTL_CPU_ATTENTION_NONFINITE_H
#define PTL_CPU_ATTENTION_NONFINITE_H

#include "cpu/attention/visibility.h"

typedef struct ptl_cpu_nonfinite {
    bool is_found;
    bool is_in_key[PTL_CPU_TILE_KEYS];
    uint8_t *kinds; /* a byte for each of the tile's values */
} ptl_cpu_nonfinite;

/* Points the rows of v that have any to copies in `staged_v`, with zeros in their place. */
void ptl_cpu_take_nonfinite(const ptl_attention *problem, const ptl_cpu_unit *unit,
                            ptl_cpu_key_tile *tile, char *staged_v, ptl_cpu_nonfinite *taken);

void ptl_cpu_add_nonfinite(const ptl_cpu_nonfinite *taken, const ptl_cpu_visibility *visibility,
                           const ptl_cpu_attention_step *step, const ptl_cpu_view *acc);

#endif
