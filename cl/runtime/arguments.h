/* Kernel arguments, compiled by both the host and the device. Each struct goes by value, so that a
 * launch sets few arguments; 64-bit fields come first, so that both sides lay it out alike. */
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

#define PTL_CL_BATCH_RANK 6

/* A product's form: which of its matrices, if any, is not a plain strided view. */
#define PTL_CL_DENSE 0
#define PTL_CL_SPARSE_A 1
#define PTL_CL_SPARSE_B 2
#define PTL_CL_SPARSE_C 3
#define PTL_CL_PAIRS 4

/* The matrix instructions of AMD's and Intel's GPUs. */
#define PTL_CL_WMMA_GFX11 1
#define PTL_CL_WMMA_GFX12 2
#define PTL_CL_MFMA_GFX90A 3
#define PTL_CL_MFMA_GFX942 4
#define PTL_CL_DPAS_8 5
#define PTL_CL_DPAS_16 6

/* a and b look alike to the kernels: both are (outer, inner), where inner is k and outer is m or n.
 * For c, outer is m and inner is n. */
typedef struct ptl_cl_matrix {
    ptl_long offset;
    ptl_long outer_stride, inner_stride;
    ptl_long block_stride;
    ptl_long head_group;
    ptl_long batch_strides[PTL_CL_BATCH_RANK]; /* fastest axis first */
    int inner_major;  /* the inner axis is the one that memory runs along */
    int vector_width; /* elements along that axis that one aligned access can move */
} ptl_cl_matrix;

#define PTL_CL_LINE_STRIDE(matrix) \
    ((matrix)->inner_major ? (matrix)->outer_stride : (matrix)->inner_stride)

typedef struct ptl_cl_gemm {
    ptl_cl_matrix a, b, c;
    ptl_long m, n, k;
    ptl_long batch_shape[PTL_CL_BATCH_RANK]; /* fastest axis first */
    ptl_long batch_count;
    ptl_long first_tile;
    ptl_long tiles_m, tiles_n; /* in one matrix of a dense c, or in one job */
    ptl_long slice_k;          /* split-K: how much of k one slice sums */
    ptl_long slice_stride;     /* and how far apart their results lie */
    ptl_long jobs, long_jobs;  /* sparse: see sparse_tables.h */
    ptl_long layout_heads;
    ptl_long packed_offset; /* of the packed operands in the work space, in bytes */
    int raster_group; /* tiles along the dense axis whose operand should stay in the cache together
                       */
    int block_shift;
    int launch_tiles;
    int bundle;   /* tiles that are drawn together */
    int map_slot; /* see tensor_maps.h */
    int slices;
    int pair_width;
    int batch_rank;
    int flush_steps; /* the longest running sum */
    int c_dtype;
    float alpha, beta;
} ptl_cl_gemm;

/* The buffer of tensor maps starts with a tile counter, and then has three maps in each slot. */
#define PTL_CL_MAP_BYTES 128

typedef struct ptl_cl_array {
    ptl_long offset;
    ptl_long down_stride, across_stride;
    ptl_long plane_strides[PTL_CL_BATCH_RANK]; /* fastest axis first */
    int dtype;
    int quad_axis; /* the axis along which four elements make one aligned access */
} ptl_cl_array;

#define PTL_CL_NO_QUADS 0
#define PTL_CL_QUADS_ACROSS 1
#define PTL_CL_QUADS_DOWN 2

/* A stack of planes. A work-item covers 4 rows by 4*run columns of one, and a patch of
 * neighbouring work-items covers a rectangle. */
typedef struct ptl_cl_elementwise {
    ptl_cl_array a, b, out;
    ptl_long rows, cols;
    ptl_long last_row_cols; /* fewer where one long line was folded into rows */
    ptl_long plane_shape[PTL_CL_BATCH_RANK];
    ptl_long first_patch, end_patch, patches_down, patches_across;
    int plane_rank;
    int patch_shift, patch_width_shift; /* log2 of a patch's work-items, and of those across it */
    int run;
    int is_add;
    int unused;
} ptl_cl_elementwise;

#endif
