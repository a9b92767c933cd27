/* What a kernel is compiled from. Nothing here needs a driver, so it also serves offline checks. */
#ifndef PTL_CL_GEMM_CONFIG_H
#define PTL_CL_GEMM_CONFIG_H

#include "units.h"

/* All that is fixed when a GEMM kernel is compiled. What a unit doesn't depend on stays 0. */
typedef struct ptl_cl_gemm_config {
    const ptl_cl_unit *unit;
    ptl_tile tile;
    portile_dtype dtype;
    int mode;
    bool a_k_major, b_k_major;
    int copy_width;
    bool splits;
    bool gathers_pairs; /* each pair's rows are loaded for it, as they don't all fit one panel */
    bool has_wide_ordinals;
    bool is_on_trial;
    /* Pipelined. */
    int block;
    bool flushes, c_transposed, stores_boxes;
} ptl_cl_gemm_config;

bool ptl_cl_same_recipe(const ptl_cl_gemm_config *x, const ptl_cl_gemm_config *y);

/* The work-group's size. */
int ptl_cl_gemm_items(const ptl_cl_gemm_config *config);

typedef struct ptl_cl_source {
    const char *files[8 + PTL_CL_UNIT_SOURCES];
    int count;
    char options[640];
    bool needs_sm_90a;
} ptl_cl_source;

void ptl_cl_write_source(const ptl_cl_hardware *hardware, const ptl_cl_gemm_config *config,
                         ptl_cl_source *source);

/* add, copy and the end of a split-K product. */
void ptl_cl_write_base_source(const ptl_cl_hardware *hardware, ptl_cl_source *source);

/* ---- Softmax and Taylor attention ---- */

enum { PTL_CL_ROUTINE_MACROS = 16, PTL_CL_ROUTINE_KERNELS = 2, PTL_CL_ROUTINE_FILES = 7 };

typedef struct ptl_cl_routine_kind {
    const char *title;
    /* A list that is not full ends in NULL. */
    const char *files[PTL_CL_ROUTINE_FILES];
    const char *macros[PTL_CL_ROUTINE_MACROS]; /* as "-DNAME" */
    const char *kernels[PTL_CL_ROUTINE_KERNELS];
} ptl_cl_routine_kind;

typedef struct ptl_cl_routine_recipe {
    const ptl_cl_routine_kind *kind;
    int values[PTL_CL_ROUTINE_MACROS];
    int items; /* in a work-group */
    int nvidia_registers;
} ptl_cl_routine_recipe;

void ptl_cl_write_routine_source(const ptl_cl_hardware *hardware,
                                 const ptl_cl_routine_recipe *config, ptl_cl_source *source);

#endif
