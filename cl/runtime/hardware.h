/* What an OpenCL device reports about itself. */
#ifndef PTL_CL_HARDWARE_H
#define PTL_CL_HARDWARE_H

#include "loader.h"

typedef struct ptl_cl_hardware {
    cl_device_id id;
    cl_platform_id platform;
    portile_device_info info;
    double fma_rate; /* plain f32 multiply-adds a second, estimated alike for all vendors */
    double merit;    /* as the default device */
    int64_t local_bytes;
    int lanes;             /* of one compute unit, for plain multiply-add */
    int max_items;         /* in a one-dimensional work-group */
    int nvidia_capability; /* as 90 for 9.0; 0 on another driver */
    int nvidia_driver;     /* as 580 for 580.65.06; 0 if that can't be read */
    int instruction;       /* AMD's or Intel's, from arguments.h; 0 for none */
    bool keeps_subnormals; /* of f32 */
    bool is_software_gpu;  /* Oclgrind or llvmpipe: CPU devices that get the kernels for GPUs */
    bool is_llvmpipe;      /* see llvmpipe.h */
    /* The largest buffer that Intel's GPU driver makes unless asked for more; 0 on another. */
    int64_t intel_buffer_bytes;
} ptl_cl_hardware;

static inline bool ptl_cl_wants_cpu_kernels(const ptl_cl_hardware *hardware)
{
    return hardware->info.kind == PORTILE_DEVICE_CPU && !hardware->is_software_gpu;
}

#endif
