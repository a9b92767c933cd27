/* A layout as relative.cl reads it. A block's offset is its position less its line, and its
 * group is what tells its targets apart: its head unless those are merged, and its line unless the
 * rows share. The blocks that reach one column of a target are then neighbours. The table is ints:
 *
 *   blocks      sorted by their first two: group, offset, place among the group's sharers, index
 *   positions   of each block along its line, in the pattern's order
 *   starts      as in the pattern
 *
 * The place counts lines if the rows share, and else heads. */
#ifndef PTL_CL_SOFTMAX_DIAGONALS_H
#define PTL_CL_SOFTMAX_DIAGONALS_H

#include "cl/runtime/layout_tables.h"

/* Made on first use and kept with the pattern. The caller holds the device's lock. */
portile_status ptl_cl_diagonal_tables(ptl_cl_device *device, ptl_pattern *pattern,
                                      bool merges_heads, bool shares_rows,
                                      const ptl_cl_table **tables);

#endif
