#ifndef PTL_CL_ROTARY_ROTARY_H
#define PTL_CL_ROTARY_ROTARY_H

#include "cl/rows/rows.h"

ptl_cl_row_spec_fn ptl_cl_rotary_spec;

#endif
