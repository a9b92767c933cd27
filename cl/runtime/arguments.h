/* What the host and all kernels share; each operation's arguments.h adds its own. Both sides
 * compile these headers. A kernel's struct goes by value, so that a launch sets few arguments. Its
 * 64-bit fields come first, so that both sides lay it out alike. A field fills any gap at its end,
 * which Mesa would leave out of its size. */
#ifndef PTL_CL_ARGUMENTS_H
#define PTL_CL_ARGUMENTS_H

#ifdef __OPENCL_C_VERSION__
typedef long ptl_long;
#else
#include <stdint.h>
typedef int64_t ptl_long;
#endif

/* The values of portile_dtype. */
#define PTL_CL_F32 1
#define PTL_CL_F16 2
#define PTL_CL_BF16 3
#define PTL_CL_BOOL 5

#define PTL_CL_BATCH_RANK 6

/* The matrix instructions that the tile layer knows. */
#define PTL_CL_WMMA_GFX11 1
#define PTL_CL_WMMA_GFX12 2
#define PTL_CL_MFMA_GFX90A 3
#define PTL_CL_MFMA_GFX942 4
#define PTL_CL_DPAS_8 5
#define PTL_CL_DPAS_16 6
#define PTL_CL_MMA_SYNC 7

typedef struct ptl_cl_batch {
    ptl_long shape[PTL_CL_BATCH_RANK]; /* fastest axis first */
    ptl_long rank;
} ptl_cl_batch;

typedef struct ptl_cl_matrix {
    ptl_long offset;
    ptl_long outer_stride, inner_stride;
    ptl_long block_stride;
    ptl_long head_group; /* the fastest batch index is divided by this first */
    ptl_long batch_strides[PTL_CL_BATCH_RANK]; /* fastest axis first */
    int inner_major;  /* the inner axis is the one that memory runs along */
    int vector_width; /* elements along that axis that one aligned access can move */
} ptl_cl_matrix;

#define PTL_CL_LINE_STRIDE(matrix) \
    ((matrix)->inner_major ? (matrix)->outer_stride : (matrix)->inner_stride)

/* The buffer of tensor maps starts with a tile counter, and then has slots of maps. It ends in more
 * counters, which like the first are 0 between launches. */
#define PTL_CL_MAP_BYTES 128
#define PTL_CL_SLOT_MAPS 5
#define PTL_CL_MAP_SLOTS 128
#define PTL_CL_MAP_COUNTERS 1024
#define PTL_CL_MAP_INDEX(slot, map) (1 + PTL_CL_SLOT_MAPS * (slot) + (map))

#endif
