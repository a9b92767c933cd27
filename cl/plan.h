/* Choosing a product's unit, tile and slices of K. The choice depends on the call and the device
 * alone, never on timing, so a repeat gives the same bits. */
#ifndef PTL_CL_PLAN_H
#define PTL_CL_PLAN_H

#include "kernels/arguments.h"
#include "variant.h"

typedef struct ptl_cl_plan {
    ptl_cl_recipe recipe;
    int slices;
} ptl_cl_plan;

int ptl_cl_form_of(const ptl_product *product);

/* The pattern whose lines the sparse schedule walks, or NULL. */
ptl_pattern *ptl_cl_pattern_of(const ptl_product *product);

/* The stored blocks that one tile of a sparse result covers. */
static inline int ptl_cl_blocks_in_tile(const ptl_tile *tile, int block)
{
    return tile->n > block ? tile->n / block : 1;
}

/* One slice's partial sums, in floats. */
static inline int64_t ptl_cl_slice_stride(const ptl_product *product)
{
    return product->batch_count * product->m * (ptl_ceil_div(product->n, 4) * 4);
}

/* False if no tile is left that the device can run. The caller holds its lock. */
bool ptl_cl_make_plan(const ptl_cl_device *device, const ptl_product *product,
                      const ptl_cl_product *arguments, ptl_cl_plan *plan);

/* Whether the device's limits and configuration admit a tile of unit number `unit`. */
bool ptl_cl_admits_tile(const ptl_cl_device *device, int unit, const ptl_tile *tile);

#endif
