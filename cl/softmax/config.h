/* Which softmax kernel suits a problem. Nothing here needs a driver. */
#ifndef PTL_CL_SOFTMAX_CONFIG_H
#define PTL_CL_SOFTMAX_CONFIG_H

#include "arguments.h"
#include "cl/runtime/spec.h"
#include "tables.h"

/* This many entries, or rows, of any type are whole chunks. */
enum { PTL_CL_STAGED_MULTIPLE = PTL_CL_STAGED_CHUNK_BYTES / 2 };

/* All that the choice depends on. */
typedef struct ptl_cl_softmax_traits {
    bool is_backward, suits_cpu_loop;
    bool is_packed;          /* each row, and a line's blocks, follow each other in memory */
    bool is_aligned;         /* packed, and made of aligned quads */
    bool is_in_step;         /* dense, and a row starts equally far into a quad in each tensor */
    bool is_contiguous;      /* dense, with no gaps, from an aligned chunk on */
    bool has_moderate_scale; /* it isn't subnormal, and leaves any subnormal logit negligible */
    int block;               /* 0 if dense */
    int64_t longest_row;
    portile_dtype a, gradient, out;
    portile_dtype relative; /* 0 for none */
} ptl_cl_softmax_traits;

/* The kernels describe these, in rows.cl and its neighbours. */
typedef struct ptl_cl_softmax_config {
    ptl_cl_teams teams;
    int staged_entries; /* 0 to read rows where they lie */
    bool has_long_rows, has_fringes, is_streamed;
    int nvidia_registers;
} ptl_cl_softmax_config;

ptl_cl_spec ptl_cl_softmax_spec(const ptl_cl_hardware *hardware, const ptl_cl_limits *limits,
                                ptl_cl_softmax_traits traits, ptl_cl_softmax_config *config);

typedef struct ptl_cl_relative_traits {
    bool is_sparse, shares_rows;
    portile_dtype a, gradient;
} ptl_cl_relative_traits;

ptl_cl_spec ptl_cl_relative_spec(const ptl_cl_relative_traits *traits);

#endif
