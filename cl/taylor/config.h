/* The shapes of Taylor attention's kernels on each kind of device. */
#ifndef PTL_CL_TAYLOR_CONFIG_H
#define PTL_CL_TAYLOR_CONFIG_H

#include "cl/runtime/spec.h"
#include "cl/runtime/units.h"

/* All that a program is compiled for. */
typedef struct ptl_cl_taylor_traits {
    int role; /* from arguments.h */
    portile_dtype dtype;
    int width;
    bool has_f32_result;
    bool is_causal;
    bool writes_state;
    bool is_pairs_only;   /* for k_cross_mm's gradients */
    bool is_aligned;      /* see tokens.cl */
    bool has_many_groups; /* or matrices, too many to count in 32 bits */
    bool suits_cpu_loop;
} ptl_cl_taylor_traits;

typedef struct ptl_cl_taylor_config {
    int unit, instruction;
    int items; /* 0 if nothing fits */
    int width; /* the most */
    int row_fragments, tile_cols, slab_cols;
    int step, state_step, stages; /* the tokens, and a state's rows, of a stage */
    int depth;                    /* of a product, in 16s */
    int parts, input_parts;       /* of a value that a kernel makes, and of one that it reads */
    int nvidia_registers;
    bool is_one_item; /* as on a CPU */
    bool has_runs;    /* see ptl_cl_taylor */
    bool makes_d_q;   /* as it weighs: see query_gradients.cl */
    bool holds_factors;
    bool keeps_bf16; /* see bf16_factors.cl */
} ptl_cl_taylor_config;

/* The best matrix unit for the tile layer, or else PTL_CL_FMA. */
int ptl_cl_taylor_unit(const int64_t unit_local_bytes[PTL_CL_UNITS], const ptl_cl_limits *limits);

ptl_cl_taylor_config ptl_cl_taylor_config_for(const ptl_cl_hardware *hardware, int unit,
                                              int max_items, const ptl_cl_taylor_traits *traits);

/* Tokens, or for a sum features. */
int ptl_cl_taylor_group_rows(const ptl_cl_taylor_config *config);

ptl_cl_spec ptl_cl_taylor_spec(const ptl_cl_taylor_config *config,
                               const ptl_cl_taylor_traits *traits);

extern const ptl_cl_spec ptl_cl_taylor_states_spec;

/* The tokens that the causal form takes directly, a power of two. */
int ptl_cl_taylor_causal_segment(int parts, int width);

/* For a state that was summed on this device: see taylor_range.h. */
int ptl_cl_taylor_trusted_gain(const ptl_cl_hardware *hardware);

#endif
