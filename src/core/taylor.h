/* Taylor attention and the gradients of k_cross_mm, as problems. See problem.h. */
#ifndef PTL_TAYLOR_H
#define PTL_TAYLOR_H

#include "problem.h"

#define PTL_TAYLOR_MAX_WIDTH 256

/* With x = (1, k) and y = (1, scale*q), a weight is the sum over the pairs i <= j of
 * x[i]*x[j] * y[i]*y[j], halved where i = j > 0. Those pair products are the "features", and pair
 * (i, j) is number j*(j+1)/2 + i. A "state" has a row for each: the sum over some keys of
 * x[i]*x[j] times (v, 1). Its last column thus serves the denominators.
 *
 * The batch's last axes are those along which only the queries differ. So matrices from
 * n*sharers up to (n + 1)*sharers have the same k, v, key_mask, state, d_k and d_v.
 *
 * Any of queries, keys, width and cols may be 0, but the batch is not empty. */
typedef struct ptl_taylor {
    ptl_batch batch;
    int64_t sharers;
    int64_t queries, keys; /* equal if is_causal */
    int width;             /* of q and k */
    int64_t cols;          /* of v and out */
    ptl_matrix q, k, v;
    ptl_matrix out;      /* backward: its gradient, which is read */
    ptl_matrix key_mask; /* one row; its memory is NULL if there is none */
    ptl_matrix state;    /* the same if there is none; backward, it is only read */
    float scale;
    bool is_causal;
} ptl_taylor;

typedef struct ptl_taylor_backward {
    ptl_taylor forward;
    ptl_matrix d_q, d_k, d_v;
} ptl_taylor_backward;

static inline int ptl_taylor_features(int width)
{
    return (width + 1) * (width + 2) / 2;
}

/* A state's rounding errors reach a row in proportion to the sum of y[i]^2 times the state's sum of
 * x[i]^2. That is about the row's denominator, unless its features cancel. Beyond this many
 * denominators, the row would lose over ten times the usual error of its type. */
static inline float ptl_taylor_most_cancellation(portile_dtype dtype)
{
    if (dtype == PORTILE_F32)
        return 256;
    return dtype == PORTILE_F16 ? 1024 : 8192;
}

/* Beyond these, products may overflow, or underflow where it matters: the sum of a row's y[i]^2,
 * and in the backward pass also a state's sum of x[i]^2. */
#define PTL_TAYLOR_LARGEST_QUERY_SQUARES 0x1p40f
#define PTL_TAYLOR_LARGEST_KEY_SQUARES 0x1p60f

/* d_k or d_v may be absent, with a NULL memory. The other is not empty. width may be 0 or 1, and
 * cols 0. */
typedef struct ptl_k_cross_backward {
    ptl_batch batch;
    int64_t tokens, cols;
    int width;
    ptl_matrix k, v, d_out, d_k, d_v;
    portile_precision precision;
} ptl_k_cross_backward;

#endif
