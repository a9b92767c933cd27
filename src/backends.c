#include "backends.h"

#include "cl/backend.h"
#include "cpu/backend.h"

const ptl_backend *const ptl_backends[] = {&ptl_cpu_backend, &ptl_opencl_backend, NULL};
