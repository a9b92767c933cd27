/* The operands: packing a and b for the unit, from strided views, stored blocks or pair products.
 */
#ifndef PTL_CPU_OPERAND_H
#define PTL_CPU_OPERAND_H

#include "cpu/schedule.h"

enum {
    PTL_CPU_MAX_PANELS = PTL_CPU_MAX_CHUNK_COLS / PTL_CPU_SMALLEST_BLOCK,
    PTL_CPU_MAX_RUNS = 512,
};

/* Some columns of b, packed for one step. */
typedef struct ptl_cpu_chunk {
    ptl_cpu_range cols;
    int run_depth; /* in words */
    int panel_count;
    bool has_terms;
    ptl_cpu_panel panels[PTL_CPU_MAX_PANELS];
    int run_starts[PTL_CPU_MAX_RUNS];
} ptl_cpu_chunk;

/* Packs chunk->cols of b and fills in the rest of `chunk`. A sparse b may shorten chunk->cols to
 * what fits, and has panels for its empty block columns only if `with_empty_panels`. */
void ptl_cpu_pack_b(const ptl_cpu_task *task, ptl_cpu_range terms, bool with_empty_panels,
                    ptl_cpu_chunk *chunk);

/* Call once a step, before ptl_cpu_pack_a. */
void ptl_cpu_prepare_a(const ptl_cpu_task *task, ptl_cpu_range terms);

/* Packs rows of a, the plan's a_stride apart. */
void ptl_cpu_pack_a(const ptl_cpu_task *task, ptl_cpu_range rows, ptl_cpu_range terms, float *to);

/* What ptl_cpu_pack_a would read, if that is whole rows of a view. */
ptl_cpu_upcoming ptl_cpu_source_of_a(const ptl_cpu_task *task, ptl_cpu_range rows,
                                     ptl_cpu_range terms);

#endif
