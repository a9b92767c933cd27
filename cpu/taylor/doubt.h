/* Finds the queries whose answers from a state can't be trusted, as their features cancel or
 * leave f32's range. See src/core/taylor.h. A NaN or Inf in the inputs raises no doubt. */
#ifndef PTL_CPU_TAYLOR_DOUBT_H
#define PTL_CPU_TAYLOR_DOUBT_H

#include "cpu/taylor/state.h"
#include "src/core/taylor_range.h"

#include <math.h>

typedef struct ptl_cpu_taylor_doubts {
    bool are_possible;
    /* What the state's rounding errors are in proportion to; Inf where something overflowed. */
    float risks[PTL_CPU_TAYLOR_CHUNK];
    bool is_doubtful[PTL_CPU_TAYLOR_CHUNK];
    float squares[PTL_CPU_TAYLOR_CHUNK]; /* the sum of each query's squared factors */
} ptl_cpu_taylor_doubts;

/* The marks of the keys in the work's block. */
int ptl_cpu_taylor_mark_keys(const ptl_cpu_taylor_work *work);

/* Sets the risks if doubts are possible. `denominators` has only the state's part so far. */
void ptl_cpu_taylor_assess(const ptl_cpu_taylor_work *work, const ptl_cpu_taylor_state *state,
                           const float *denominators, ptl_cpu_taylor_doubts *doubts);

/* Given the whole sums of w and of w*v.d_out. Forward, `numerators` is NULL. */
void ptl_cpu_taylor_assess_range(const ptl_cpu_taylor_work *work, const ptl_cpu_taylor_state *state,
                                 const float *denominators, const float *numerators,
                                 bool is_careful, ptl_cpu_taylor_doubts *doubts);

/* Given the whole denominators, returns whether any lane is doubtful, and only then says which. */
bool ptl_cpu_taylor_find_doubts(const ptl_cpu_taylor_work *work, const float *denominators,
                                float most_cancellation, ptl_cpu_taylor_doubts *doubts);

/* ---- The rules, for one query at a time ---- */

/* Reads the state's sum of each factor's square. False if the state can raise no doubts. */
bool ptl_cpu_taylor_read_key_squares(const ptl_cpu_taylor_state *state, int width, float scale,
                                     float *key_squares);

/* Fills in the state's own sizes. */
ptl_taylor_sizes ptl_cpu_taylor_measure(const ptl_cpu_taylor_state *state, int width, int cols);

/* From the sum of the query's squared factors, plain and times those of the keys, and the state's
 * part of the denominator. */
static inline float ptl_cpu_taylor_risk(float squares, float weighted, float denominator)
{
    const bool is_in_range =
        squares <= PTL_TAYLOR_LARGEST_QUERY_SQUARES && isfinite(weighted) && isfinite(denominator);
    return is_in_range ? weighted : INFINITY;
}

/* This is no doubt unless the query is finite. */
static inline bool ptl_cpu_taylor_is_too_risky(float risk, float denominator,
                                               float most_cancellation)
{
    return risk == INFINITY || risk > most_cancellation * denominator;
}

/* A weight is at least 1/2, so a denominator that raises no doubt is 0 only without keys. */
static inline float ptl_cpu_taylor_inverse(float denominator, float without_keys)
{
    if (denominator == 0)
        return without_keys;
    return isfinite(denominator) ? 1 / denominator : NAN;
}

#endif
