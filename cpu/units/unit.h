/* The unit: every function that depends on the instruction set. The table starts out portable, and
 * each better instruction set overwrites what it does faster.
 *
 * The micro-kernel multiplies a strip of packed a by panels of packed b:
 *
 *       strip: mr rows,            panel: nr columns,       accumulators: row-major
 *       each contiguous            one row after another
 *      +-----+--+-----+---+           +---+                      +---+---+---
 *      |run 0|  |run 1|   |     x     | 0 |              ->      |   |   |
 *      +-----+--+-----+---+           | 1 |                      +---+---+---
 *                                     +---+
 * A dense panel is one run as deep as the step. A sparse one has a run for each stored block.
 * Depths count 32-bit words, which hold one f32 each except under a matrix unit's encoding. */
#ifndef PTL_CPU_UNITS_UNIT_H
#define PTL_CPU_UNITS_UNIT_H

#include "cpu/units/attention.h"
#include "cpu/units/attention_backward.h"
#include "cpu/units/layer.h"
#include "cpu/units/prefetch.h"
#include "cpu/units/taylor.h"
#include "cpu/view.h"

enum {
    PTL_CPU_SMALLEST_BLOCK = 8,
    PTL_CPU_STREAMED_ROWS = 16,
    PTL_CPU_LINE_FLOATS = PTL_CPU_LINE_BYTES / sizeof(float),
};

typedef struct ptl_cpu_tile {
    const char *unit;
    int m, n, k; /* the most rows of a band, the columns of a chunk and the depth of a step */
    int mr, nr;  /* the micro-kernel's tile of accumulators, which it holds in registers */
} ptl_cpu_tile;

typedef struct ptl_cpu_encoding {
    int terms_per_word;
    int b_parts;    /* the rows of a panel that meet each word of a */
    int word_group; /* a run longer than this is filled with zeros to a multiple of it */
} ptl_cpu_encoding;

static inline int ptl_cpu_words(const ptl_cpu_encoding *encoding, int terms)
{
    const int words = encoding->terms_per_word == 2 ? (terms + 1) / 2 : terms;
    const int group = encoding->word_group;
    return words <= group ? words : (words + group - 1) & -group;
}

typedef struct ptl_cpu_panel {
    const float *values;   /* rows of nr words */
    const int *run_starts; /* where each run begins along the strip */
    int runs;
    int col, cols; /* the columns of the accumulators that it makes */
} ptl_cpu_panel;

typedef struct ptl_cpu_strip {
    const float *values;
    int64_t stride;
    int rows; /* 1 to mr */
    int run_depth;
    float *acc;
    int64_t acc_stride;
    bool accumulate;            /* add to the accumulators, rather than overwrite them */
    ptl_cpu_upcoming next_a, c; /* hints, which may be empty */
    /* Only for multiply_sparse_a: the row of each panel at which each
     * run begins, and what to prefetch with each run. */
    const int *starts_in_b;
    ptl_cpu_fetches *fetches;
} ptl_cpu_strip;

/* The height of the next strip. The last two share their rows, as a very low one can't keep the
 * unit busy. */
static inline int ptl_cpu_strip_rows(int rows_left, int mr)
{
    if (rows_left <= mr)
        return rows_left;
    return rows_left < 2 * mr ? (rows_left + 1) / 2 : mr;
}

/* One step of a GEMM whose large operand is read where it lies: see cpu/gemm/stream.h. */
typedef struct ptl_cpu_stream {
    int rows, cols, depth;
    ptl_cpu_view large; /* its column stride is 1 */
    int64_t rows_after; /* of the large operand, which may be prefetched */
    float *panels;      /* packed b, or room for one panel if b is streamed */
    int64_t panel_stride;
    /* If b is streamed, packed a and the accumulators have room for a multiple of
     * PTL_CPU_STREAMED_ROWS. If a is, it has no more rows than that. */
    const float *packed_a;
    int64_t a_stride;
    float *acc;
    int64_t acc_stride;
    bool accumulate;
} ptl_cpu_stream;

/* Multiplies, and returns what least_magnitude would for the large operand. */
typedef unsigned ptl_cpu_stream_fn(const ptl_cpu_stream *stream);

/* Whether one operand is much the larger, and has contiguous lines. */
static inline bool ptl_cpu_suits_streaming(const ptl_gemm *gemm)
{
    enum { SHORTEST_SIDE = 256, LEAST_ASPECT = 4, MOST_BESIDE_A = 256, MOST_BESIDE_B = 128 };
    if (gemm->a.kind != PTL_STRIDED || gemm->b.kind != PTL_STRIDED || gemm->c.kind != PTL_STRIDED ||
        gemm->col_group)
        return false;
    const int64_t few = ptl_min(gemm->m, gemm->n);
    const int64_t many = ptl_max(gemm->m, gemm->n);
    if (ptl_min(many, gemm->k) < SHORTEST_SIDE || many / LEAST_ASPECT < few)
        return false;
    const ptl_matrix large = gemm->m == many ? gemm->a : ptl_matrix_transposed(&gemm->b);
    return large.col_stride == 1 ? few <= MOST_BESIDE_A
                                 : large.row_stride == 1 && few <= MOST_BESIDE_B;
}

typedef struct ptl_cpu_scale {
    float alpha, beta;
} ptl_cpu_scale;

/* c = alpha*a*b + beta*c, with contiguous rows. */
typedef struct ptl_cpu_small_gemm {
    const float *a, *b;
    float *c;
    int64_t a_stride, b_stride, c_stride;
    int rows, cols, depth;
    ptl_cpu_scale scale;
} ptl_cpu_small_gemm;

/* Converts any view to row-major f32. */
typedef void ptl_cpu_pack_fn(const ptl_cpu_view *from, int rows, int cols, float *to,
                             int64_t to_stride);

/* Copies bits between any two views of one type. */
typedef void ptl_cpu_move_fn(const ptl_cpu_view *from, const ptl_cpu_view *to, int rows, int cols);

/* to = alpha*acc + beta*to for any view, with the second product fused. Beta 0 reads nothing. */
typedef void ptl_cpu_epilogue_fn(const float *acc, int64_t acc_stride, int rows, int cols,
                                 ptl_cpu_scale scale, const ptl_cpu_view *to);

/* out = a + b or a*b. Column strides are 1, or 0 in an input, and `out` may be an input. All have
 * one type, but that a b of column stride 0 may be f32. `bypass_cache` is a hint that the result is
 * too large to be worth caching. */
typedef void ptl_cpu_arithmetic_fn(const ptl_cpu_view *a, const ptl_cpu_view *b,
                                   const ptl_cpu_view *out, int rows, int cols, bool bypass_cache);

/* acc = row * b, reading b where it lies. */
typedef void ptl_cpu_gemv_fn(const float *row, const ptl_cpu_view *b, int depth, int cols,
                             float *acc);

/* The arithmetic of softmax, in place on rows of `count` floats. Each may read
 * and write on to the end of the cache line. */
typedef struct ptl_cpu_row_functions {
    /* row = scale*row + relative, which may be NULL. Returns the largest, and sets the least. */
    float (*make_logits)(float *row, const float *relative, int count, float scale, float *least);
    /* row = exp(row - base), for a base that no element exceeds. Returns the sum. */
    double (*exponentiate)(float *row, int count, float base);
    /* Zeroes the exponentials that `factor` would make subnormal. */
    void (*drop_underflows)(float *row, int count, float factor);
    /* Also sets the least weight. */
    double (*dot)(const float *row, const float *weights, int count, float *least);
    /* row = weights*(row - mean) */
    void (*weigh_deviations)(float *row, const float *weights, int count, float mean);
    /* row = scale*weights*(row - mean), or 0 where that is subnormal. With `keeps_unscaled`, the
     * same without the scale replaces the weights. */
    void (*weigh_faint_deviations)(float *row, float *weights, int count, float mean, float scale,
                                   bool keeps_unscaled);
    /* sums += row, for exactly `count`. */
    void (*add_to_sums)(const float *row, int count, double *sums);
} ptl_cpu_row_functions;

typedef struct ptl_cpu_unit {
    ptl_cpu_tile tile; /* n comes from the caches: see ptl_cpu_fit_tile() */
    ptl_cpu_encoding encoding;
    /* A longer sum of steps is carried over to a second total and restarted, to stay accurate. */
    int steps_per_carry;
    /* Whether a sparse a is better multiplied as it is than transposed: see cpu/gemm/sparse_a.h.
     * Narrower vectors transpose faster for their arithmetic, and lose more on a block's strips. */
    bool keeps_sparse_a;

    /* The micro-kernel. Each sum takes its terms in order, whatever the strip's height or the
     * panel's width, so the way that a GEMM is tiled never changes its bits. It may write the
     * accumulators beyond a ragged panel up to the end of their cache line, but never beyond a
     * block. */
    void (*multiply)(const ptl_cpu_strip *strip, const ptl_cpu_panel *panels, int count);
    /* The same for a strip that has starts_in_b. */
    void (*multiply_sparse_a)(const ptl_cpu_strip *strip, const ptl_cpu_panel *panels, int count);
    /* Optional, with the same bits as `multiply` and `epilogue`. */
    void (*multiply_in_place)(const ptl_cpu_small_gemm *gemm);
    /* Optional, for GEMMs with one row, where packing b would cost more than using it. */
    ptl_cpu_gemv_fn *row_times_rows;    /* b's column stride is 1 */
    ptl_cpu_gemv_fn *row_times_columns; /* b's row stride is 1 */

    ptl_cpu_pack_fn *pack;
    /* Packs b, from a view whose column stride is 1. */
    void (*pack_panels)(const ptl_cpu_view *from, int depth, int cols, float *to,
                        int64_t panel_stride);
    /* to[r][c] = row[c] * others[r][c]. Both matrices have one stride, and may be the same. */
    void (*pack_pairs)(const float *row, const float *others, int rows, int cols, float *to,
                       int64_t stride);

    ptl_cpu_move_fn *move;
    /* Like move, between contiguous rows, for a result that is too large to be worth caching. */
    ptl_cpu_move_fn *move_uncached;
    /* acc = activation(alpha*acc + bias). The bias is f32, with a column stride of 0 or 1. */
    void (*activate)(portile_activation activation, float *acc, int64_t acc_stride, int rows,
                     int cols, float alpha, const ptl_cpu_view *bias);
    ptl_cpu_epilogue_fn *epilogue;
    ptl_cpu_arithmetic_fn *add, *mul;
    const ptl_cpu_row_functions *rows;
    const ptl_cpu_layer_kernels *layer;
    ptl_cpu_attention_kernels attention;
    ptl_cpu_gradient_kernels gradients; /* of attention */
    const ptl_cpu_taylor_kernels *taylor;

    /* A matrix unit runs only some GEMMs. For one of those, take_over rewrites a copy of this
     * table and returns true. Unless forced, it also declines what it would run more slowly. */
    bool (*take_over)(const ptl_gemm *gemm, bool is_forced, struct ptl_cpu_unit *unit);
    /* Set by take_over: what packs a in place of `pack`, from a view whose column stride is 1. */
    ptl_cpu_pack_fn *encode_rows;
    /* Set by take_over if subnormals would count as zero: the bits of the least magnitude in a bf16
     * view, zeros aside. See survey.h. */
    unsigned (*least_magnitude)(const ptl_cpu_view *from, int64_t rows, int64_t cols);
    /* Set with it: see lift.h. */
    unsigned (*least_headroom)(const ptl_cpu_view *from, int64_t rows, int64_t cols);
    void (*lift)(float *words, int64_t count, int exponent);
    /* Optional, and set with it too. */
    ptl_cpu_stream_fn *stream_a, *stream_b;
} ptl_cpu_unit;

static inline bool ptl_cpu_is_encoded(const ptl_cpu_unit *unit)
{
    return unit->encoding.word_group > 1;
}

void ptl_cpu_install_scalar(ptl_cpu_unit *unit);
void ptl_cpu_install_avx2(ptl_cpu_unit *unit);
void ptl_cpu_install_avx512(ptl_cpu_unit *unit);
void ptl_cpu_install_amx(ptl_cpu_unit *unit);
void ptl_cpu_install_neon(ptl_cpu_unit *unit);

/* Vector units leave odd strides and tiny sizes to these, which give the same bits. */
ptl_cpu_pack_fn ptl_cpu_scalar_pack;
ptl_cpu_move_fn ptl_cpu_scalar_move;
ptl_cpu_epilogue_fn ptl_cpu_scalar_epilogue;
ptl_cpu_arithmetic_fn ptl_cpu_scalar_add, ptl_cpu_scalar_mul;

#endif
