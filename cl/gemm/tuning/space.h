/* The tiles that tuning may choose on a device. A kernel checks nothing about its tile, so each
 * one's constraints are kept here, and a tuning file can name no tile that isn't listed. */
#ifndef PTL_CL_GEMM_TUNING_SPACE_H
#define PTL_CL_GEMM_TUNING_SPACE_H

#include "cl/gemm/arguments.h"
#include "cl/runtime/device.h"

#define PTL_CL_SPACE_SIZE 256

typedef struct ptl_cl_space {
    ptl_tile tiles[PTL_CL_SPACE_SIZE];
    size_t count;
} ptl_cl_space;

static inline bool ptl_cl_has_sparse_operand(int mode)
{
    return mode == PTL_CL_SPARSE_A || mode == PTL_CL_SPARSE_B;
}

/* For each usable unit, the library's own tiles and then others. */
void ptl_cl_list_space(const ptl_cl_device *device, bool has_sparse_operand, ptl_cl_space *space);

/* These two ignore the rate. */
bool ptl_cl_same_tile(const ptl_tile *x, const ptl_tile *y);
const ptl_tile *ptl_cl_find_in_space(const ptl_cl_space *space, const ptl_tile *tile);

/* The same tile, with the nearest occupancy that the chip allows; NULL if there is none. */
const ptl_tile *ptl_cl_find_nearest(const ptl_cl_space *space, const ptl_tile *tile);

#endif
