#ifndef PTL_CL_TAKE_TAKE_H
#define PTL_CL_TAKE_TAKE_H

#include "cl/rows/rows.h"

ptl_cl_row_spec_fn ptl_cl_take_spec;

#endif
