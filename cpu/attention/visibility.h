/* Which of a tile's keys the rows of a panel see, by the band and by the mask. */
#ifndef PTL_CPU_ATTENTION_VISIBILITY_H
#define PTL_CPU_ATTENTION_VISIBILITY_H

#include "cpu/attention/keys.h"

typedef struct ptl_cpu_visibility {
    const ptl_cpu_unit *unit;
    const ptl_cpu_key_walk *walk;
    int key_group;
    float *bias_rows, *bias; /* each as large as the scores */

    ptl_cpu_logit_rule rule;
} ptl_cpu_visibility;

/* For the step's rows, which start at the block's row `row`: sets the step's part of the tile and
 * its lines, and the rule. Returns false if the rows see nothing. */
bool ptl_cpu_find_visible(ptl_cpu_visibility *visibility, int row, ptl_cpu_attention_step *step);

/* False only if every row of the block sees every key of the tile. */
bool ptl_cpu_may_hide(const ptl_cpu_key_walk *walk, const ptl_cpu_key_tile *tile);

#endif
