/* What the host and GEMM's kernels share. */
#ifndef PTL_CL_GEMM_ARGUMENTS_H
#define PTL_CL_GEMM_ARGUMENTS_H

#include "cl/runtime/arguments.h"

/* A GEMM's mode: which of its matrices, if any, is not a plain strided view. */
#define PTL_CL_DENSE 0
#define PTL_CL_SPARSE_A 1
#define PTL_CL_SPARSE_B 2
#define PTL_CL_SPARSE_C 3
#define PTL_CL_PAIRS 4

/* The values of portile_activation. */
#define PTL_CL_NO_ACTIVATION 0
#define PTL_CL_RELU 1
#define PTL_CL_GELU 2
#define PTL_CL_GELU_TANH 3
#define PTL_CL_SILU 4

#define PTL_CL_FMA_FLUSH_TERMS 4096

/* The floats that pad a line of local memory, so that lines start in different banks or sets. */
#define PTL_CL_FMA_PADDING 4
#define PTL_CL_CPU_PADDING 8

/* A unit that splits its operands stores no tile whose values it can't split, but marks it. A
 * launch of fma follows, in which only the marked tiles' work-groups do anything. */
#define PTL_CL_WRITES_MARKS 1
#define PTL_CL_READS_MARKS 2

/* The gates of gate.cl. */
#define PTL_CL_IF_SCALED 1
#define PTL_CL_UNLESS_SCALED 2

/* What kernels tell later ones about their operands. */
#define PTL_CL_MOST_MARKS 65536
typedef struct ptl_cl_verdicts {
    unsigned char marks[PTL_CL_MOST_MARKS]; /* for each work-group of a launch */
    /* From scaling.cl, for each side. */
    unsigned largest[2], most_small[2], most_tiny[2];
    float alpha; /* for the scaled copies, or 0 if they won't do */
} ptl_cl_verdicts;

#define PTL_CL_SCALING_LINES 64
#define PTL_CL_SCALING_TERMS 256
#define PTL_CL_SCALING_ITEMS 256

/* Whether parts i and j are multiplied, of values that have so many parts. See tile/parts.cl. */
#define PTL_CL_TAKES_PRODUCT(i, j, a_parts, b_parts) \
    ((i) < (a_parts) && (j) < (b_parts) && (i) + (j) < (a_parts))

/* On Hopper, results leave local memory in squares of 64 x 64 16-bit elements. */
#define PTL_CL_SQUARE_BYTES (64 * 64 * 2)
/* The width of a window there, as in sparse_tables.h. */
#define PTL_CL_HOPPER_WINDOW(mode, block) ((mode) == PTL_CL_SPARSE_C && (block) < 64 ? 32 : 64)

/* In its matrices, inner is k for a and b, and outer is m or n. For c and the bias, outer is m and
 * inner n. */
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
    ptl_long packed_offset;            /* of the packed operands in the work space, in bytes */
    ptl_long first_term, launch_terms; /* of each sum, if that takes several launches */
    ptl_long carry_offset;             /* of those sums in the work space, in bytes */
    ptl_long whole_tiles;              /* see hopper/pieces.cl */
    int pieces;
    int ends_sums;    /* the launch is a tile's last */
    int raster_group; /* tiles along the dense axis that share an operand in the cache */
    int block_shift;  /* of a layout's block, or of a group of columns */
    int launch_tiles;
    int bundle;   /* tiles that are drawn together */
    int map_slot; /* see tensor_maps.h */
    int slices;
    int pair_width;
    int batch_rank;
    int flush_terms; /* the longest running sum */
    int team_shift;  /* see vector.cl */
    int c_dtype;
    float alpha, beta;
    ptl_cl_matrix bias;
    int bias_dtype; /* 0 if there is none */
    int activation;
} ptl_cl_gemm;

typedef struct ptl_cl_scaling {
    ptl_cl_gemm gemm;
    ptl_cl_matrix copies[2]; /* their batches are packed, with a stride of batch_strides[0] */
    ptl_long padded_k;       /* the terms of one part */
    ptl_long blocks[2];      /* of each side */
    ptl_long has_copied;
} ptl_cl_scaling;

#endif
