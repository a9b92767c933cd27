/* The CPU back end's dispatch table. */
#ifndef PTL_CPU_BACKEND_H
#define PTL_CPU_BACKEND_H

#include "src/core/backend.h"

extern const ptl_backend ptl_cpu_backend;

#endif
