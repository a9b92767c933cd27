#ifndef PTL_CL_NORM_NORM_H
#define PTL_CL_NORM_NORM_H

#include "cl/rows/rows.h"

ptl_cl_row_spec_fn ptl_cl_norm_spec;

#endif
