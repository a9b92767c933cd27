/* Which GEMM kernel runs. Nothing here needs a driver, so it also serves the offline compiles. */
#ifndef PTL_CL_GEMM_CONFIG_H
#define PTL_CL_GEMM_CONFIG_H

#include "units.h"

/* All that is fixed when a GEMM kernel is compiled. What a unit doesn't depend on stays 0. */
typedef struct ptl_cl_gemm_config {
    const ptl_cl_gemm_unit *unit;
    ptl_tile tile;
    portile_dtype dtype;
    int mode;
    bool a_k_major, b_k_major;
    int copy_width;
    bool splits;
    bool gathers_pairs;  /* each pair's rows are loaded for it, as they don't all fit one panel */
    bool groups_columns; /* as ptl_gemm's col_group */
    bool has_wide_ordinals;
    bool carries; /* a launch takes only some of each sum's terms */
    bool is_on_trial;
    /* Pipelined. */
    int block;
    bool flushes, c_transposed, stores_boxes;
} ptl_cl_gemm_config;

/* The work-group's size. */
int ptl_cl_gemm_items(const ptl_cl_gemm_config *config);

ptl_cl_spec ptl_cl_gemm_spec(const ptl_cl_hardware *hardware, const ptl_cl_gemm_config *config);

/* The end of a split-K GEMM. */
extern const ptl_cl_spec ptl_cl_split_k_spec;

#endif
