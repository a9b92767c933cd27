#ifndef PTL_CL_ATTENTION_ATTENTION_H
#define PTL_CL_ATTENTION_ATTENTION_H

#include "cl/operations.h"
#include "cl/runtime/spec.h"

extern const ptl_cl_spec ptl_cl_merge_spec;

#endif
