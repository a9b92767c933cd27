/* Which loop and tile serve a kind of attention. Nothing here needs a driver. */
#ifndef PTL_CL_ATTENTION_CONFIG_H
#define PTL_CL_ATTENTION_CONFIG_H

#include "cl/runtime/spec.h"
#include "cl/runtime/units.h"
#include "src/core/problem.h"

/* All that the choice depends on. Lengths matter only through has_few_rows and has_many_tasks. */
typedef struct ptl_cl_attention_traits {
    portile_dtype dtype, out_dtype, mask_dtype; /* the last is 0 if there is no mask */
    int width, cols;
    int vector_width; /* elements of q, k, v and out that one aligned access can move */
    int logits;       /* from arguments.h */
    int block;        /* 0 if there is no layout */
    bool is_paged;
    bool has_few_rows;   /* as in decoding */
    bool has_many_tasks; /* more than 32 bits count */
    bool suits_tma;      /* the rows of q, k and v follow each other at rising addresses */
    bool suits_cpu_loop;
} ptl_cl_attention_traits;

typedef struct ptl_cl_attention_config {
    int unit;
    int rows, keys, cols;     /* of a tile. A wider result is made in parts */
    int width;                /* of q and k, padded; 0 if the loop takes any */
    int warp_rows;            /* that a warp holds, or with fma a work-item */
    int items;                /* 1 only in cpu_loop.cl */
    int occupancy;            /* work-groups meant to share a compute unit */
    int stages, query_stages; /* Hopper only */
    int holds_queries;        /* in registers */
} ptl_cl_attention_config;

enum { PTL_CL_WIDEST_ON_MATRIX_UNITS = 256 };

/* Widths share programs. Each of these ends in the same strip of 64 as those that it stands for. */
static inline int ptl_cl_padded_width(int width)
{
    static const int widths[] = {32, 64, 80, 96, 128, 192, PTL_CL_WIDEST_ON_MATRIX_UNITS};
    const int *found = widths;
    while (*found < width)
        found++;
    return *found;
}

/* A tile lies within one block row, and a step within one block. */
static inline int ptl_cl_within_block(const ptl_cl_attention_traits *t, int size, int least)
{
    return t->block ? (int)ptl_max(ptl_min(size, t->block), least) : size;
}

/* For a CPU's loop, whose arrays take `bytes_of` a config. It has no items if none fits. */
ptl_cl_attention_config
ptl_cl_attention_cpu_config(int64_t local_bytes, int width, int cols,
                            int (*bytes_of)(const ptl_cl_attention_config *));

/* The best within the limits, of the units that have local memory. It has no items if none fits. */
ptl_cl_attention_config ptl_cl_attention_config_for(const ptl_cl_hardware *hardware,
                                                    const int64_t unit_local_bytes[PTL_CL_UNITS],
                                                    const ptl_cl_limits *limits,
                                                    const ptl_cl_attention_traits *traits);

#endif
