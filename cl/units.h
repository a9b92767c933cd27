/* The OpenCL units and their tiles, as data. */
#ifndef PTL_CL_UNITS_H
#define PTL_CL_UNITS_H

#include "hardware.h"
#include "src/problem.h"
#include "src/tile.h"

#define PTL_CL_UNITS 2
#define PTL_CL_DTYPE_BIT(dtype) (1U << (dtype))

typedef struct ptl_cl_unit {
    const char *name;
    const char *source;
    unsigned dtypes;
    bool makes_pairs;
    int lanes;            /* work-items that hold one part together */
    int chunk;            /* elements that a work-item loads together */
    int staged_bytes;     /* of one element in local memory */
    int line_padding;     /* elements added to each of a step's k lines there */
    bool copies_by_width; /* its kernels depend on the operands' alignment */
    int f32_flush_k;      /* the longest running sum that keeps an f32 result accurate */
    /* The local memory that it can use on this hardware, or 0 if it can't run there. */
    int64_t (*local_bytes)(const ptl_cl_hardware *hardware);
    const ptl_tile *tiles; /* ending in one with no unit */
} ptl_cl_unit;

/* Plainest first; the first runs everything everywhere. */
extern const ptl_cl_unit ptl_cl_units[PTL_CL_UNITS];
extern const char *const ptl_cl_unit_names[PTL_CL_UNITS + 1];

static inline bool ptl_cl_is_cpu_tile(const ptl_tile *tile)
{
    return tile->stages == 1;
}

int ptl_cl_tile_items(const ptl_cl_unit *unit, const ptl_tile *tile);
int ptl_cl_slot_bytes(const ptl_cl_unit *unit, const ptl_tile *tile);
int64_t ptl_cl_tile_local_bytes(const ptl_cl_unit *unit, const ptl_tile *tile);

#endif
