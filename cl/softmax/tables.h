/* A layout as softmax reads it. Lines differ in length, so each gets the team that suits it, and
 * they are sorted by that team's size, largest first. The table is all ints:
 *
 *   jobs        for each work-group: first sorted line, first row in it, rows, log2 of the team
 *   lines       sorted: head, line in the head, first block, count of blocks
 *   positions   of each block along its line */
#ifndef PTL_CL_SOFTMAX_TABLES_H
#define PTL_CL_SOFTMAX_TABLES_H

#include "cl/runtime/layout_tables.h"

typedef struct ptl_cl_teams {
    int group_items, item_elements, least_items;
} ptl_cl_teams;

/* log2 of the smallest team that holds a row, or of the whole group. */
int ptl_cl_team_shift(const ptl_cl_teams *teams, int64_t entries);

/* Made on first use and kept with the pattern. The caller holds the device's lock. */
portile_status ptl_cl_softmax_tables(ptl_cl_device *device, ptl_pattern *pattern,
                                     const ptl_cl_teams *teams, const ptl_cl_table **tables);

#endif
