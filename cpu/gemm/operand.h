/* The operands: packing a and b for the unit, from strided views, stored blocks or pair products.
 */
#ifndef PTL_CPU_GEMM_OPERAND_H
#define PTL_CPU_GEMM_OPERAND_H

#include "cpu/gemm/walk.h"

enum {
    PTL_CPU_MAX_PANELS = PTL_CPU_MAX_CHUNK_COLS / PTL_CPU_SMALLEST_BLOCK,
    PTL_CPU_MAX_RUNS = 512,
    /* The stretches that a chunk's columns or a step's terms can fall into. */
    PTL_CPU_MAX_PARTS = PTL_CPU_MAX_PANELS / 2,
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

/* Packs part of a strided b into panels that are the plan's panel_stride apart. */
void ptl_cpu_pack_strided_b(const ptl_cpu_task *task, ptl_cpu_range terms, ptl_cpu_range cols,
                            float *to);

/* Packs chunk->cols of a strided b, and fills in the rest of `chunk`. */
void ptl_cpu_pack_b(const ptl_cpu_task *task, ptl_cpu_range terms, ptl_cpu_chunk *chunk);

/* Makes a chunk of as many of a sparse b's `count` block columns as fit, and returns their number.
 * Empty ones have panels only if `with_empty_panels`. */
int ptl_cpu_pack_sparse_b(const ptl_cpu_task *task, ptl_cpu_range terms,
                          const ptl_cpu_blocks *lines, int count, bool with_empty_panels,
                          ptl_cpu_chunk *chunk);

/* For a sparse c: packs those of chunk->cols in which any of `count` block rows has a block. */
void ptl_cpu_pack_b_for_blocks(const ptl_cpu_task *task, ptl_cpu_range terms,
                               const ptl_cpu_blocks *lines, int count, ptl_cpu_chunk *chunk);

/* After that, gives the chunk the panels that one of those block rows needs. */
void ptl_cpu_choose_panels(const ptl_cpu_task *task, ptl_cpu_blocks blocks, ptl_cpu_chunk *chunk);

/* The parts of a step's terms that meet any of a sparse b's `count` block columns. Returns their
 * number. */
int ptl_cpu_find_used_terms(const ptl_cpu_gemm_plan *plan, ptl_cpu_range terms,
                            const ptl_cpu_blocks *lines, int count,
                            ptl_cpu_range parts[PTL_CPU_MAX_PARTS]);

/* Call once a step, before ptl_cpu_pack_a. */
void ptl_cpu_prepare_a(const ptl_cpu_task *task, ptl_cpu_range terms);

/* Packs rows of a, the plan's a_stride apart. */
void ptl_cpu_pack_a(const ptl_cpu_task *task, ptl_cpu_range rows, ptl_cpu_range terms, float *to);

/* What ptl_cpu_pack_a would read, if that is whole rows of a view. */
ptl_cpu_upcoming ptl_cpu_source_of_a(const ptl_cpu_task *task, ptl_cpu_range rows,
                                     ptl_cpu_range terms);

#endif
