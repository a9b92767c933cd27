/* Which GEMM kernel runs. Nothing here needs a driver, so it also serves the offline compiles. */
#ifndef PTL_CL_GEMM_CONFIG_H
#define PTL_CL_GEMM_CONFIG_H

#include "arguments.h"
#include "units.h"

/* All that is fixed when a GEMM kernel is compiled. What a unit doesn't depend on stays 0. */
typedef struct ptl_cl_gemm_config {
    const ptl_cl_gemm_unit *unit;
    ptl_tile tile;
    portile_dtype dtype;
    int mode;
    bool a_k_major, b_k_major;
    int copy_width;
    int key_rows;         /* of pairs/unit_narrow.cl */
    int a_parts, b_parts; /* into which a unit splits each value, if it does */
    bool takes_marked;    /* tiles only, or stretches of pairs: those that a first kernel left */
    bool groups_columns;  /* as ptl_gemm's col_group */
    bool is_fused;        /* see epilogue.cl */
    bool has_wide_ordinals;
    bool carries; /* a launch takes only some of each sum's terms */
    int gate;
    bool is_on_trial;
    /* Pipelined. */
    int block;
    portile_activation activation;
    bool flushes, cuts_tiles, c_transposed, stores_boxes;
    bool loads_old; /* boxes, for beta */
} ptl_cl_gemm_config;

/* For a unit that splits its operands. */
void ptl_cl_choose_parts(ptl_cl_gemm_config *config, bool allows_tf32);

/* How many products of parts one of values takes. */
int ptl_cl_count_products(const ptl_cl_gemm_config *config);

/* See PTL_CL_WRITES_MARKS. Hopper's small tiles serve short products, where even an empty launch
 * takes a tenth of the time, so they sum such values themselves. */
static inline bool ptl_cl_marks_tiles(const ptl_cl_gemm_config *config)
{
    return ptl_cl_splits_in_tiles(config->unit) &&
           !(config->unit->needs_sm_90a && config->tile.n <= 64);
}

/* A self-test's values need no second kernel, which would only delay the device's opening. */
static inline bool ptl_cl_follows_with_fma(const ptl_cl_gemm_config *config)
{
    return ptl_cl_marks_tiles(config) && !config->is_on_trial;
}

/* The fma kernel that sums the tiles which `marker` marks. */
ptl_cl_gemm_config ptl_cl_config_for_marked(const ptl_cl_gemm_config *marker,
                                            const ptl_cl_gemm *arguments);

/* The work-group's size. */
int ptl_cl_gemm_items(const ptl_cl_gemm_config *config);

ptl_cl_spec ptl_cl_gemm_spec(const ptl_cl_hardware *hardware, const ptl_cl_gemm_config *config);

/* All that a GEMM runs: its own kernel, and then the one for marked tiles, or else the kernel that
 * packs pairs and any second loop for those. The first that it doesn't need has no root. */
enum { PTL_CL_GEMM_PROGRAMS = 3 };
void ptl_cl_gemm_specs(const ptl_cl_hardware *hardware, const ptl_cl_gemm_config *config,
                       const ptl_cl_gemm *arguments, ptl_cl_spec specs[PTL_CL_GEMM_PROGRAMS]);

/* The end of a split-K GEMM. */
ptl_cl_spec ptl_cl_split_k_spec(bool is_fused);

#endif
