/* One description for a case of any softmax, and the code that runs and judges it. */
#ifndef OPS_SOFTMAX_TRIAL_H
#define OPS_SOFTMAX_TRIAL_H

#include "tests/sweep/operands.h"

/* Whatever the kind, masked entries of `a` and `d_out` hold NaN. */
typedef enum softmax_logits {
    SPREAD,      /* normal, times 2 */
    ENORMOUS,    /* rows around 60,000 and -60,000 in turn, where a plain exp() gives Inf or 0 */
    SLOPED,      /* up and down in turn, so that each part has a new maximum and others underflow */
    FAINT,       /* three weights in four lie around the least normal f32 */
    MOSTLY_GONE, /* -Inf but for the last few of a row, and throughout every third row */
    SPOILT       /* rows in turn have a NaN, have +Inf, are all NaN, and are sound */
} softmax_logits;

typedef enum softmax_place { APART, OVER_INPUT, OVER_D_OUT } softmax_place;

/* Zero is each field's default. The input is `a`, or backward `out`; the result is `out` or `d_a`.
 */
typedef struct softmax_case {
    const char *name;
    int64_t m, n;
    int64_t extent; /* E; without it there are no relative logits */
    int64_t query_offset;
    int64_t workspace_bytes;
    op_shape batch;          /* (Z, H) with a layout */
    op_shape input_batch;    /* `batch` by default; for d_out too */
    op_shape relative_batch; /* likewise */
    struct {
        portile_dtype input, d_out, result, relative;
    } types;
    sweep_form input, d_out, result, relative;
    softmax_logits logits;
    softmax_place place;  /* which takes the result's type and form for that input */
    int d_out_exponent;   /* d_out is normal, times 2 to this power unless it is f16 */
    int tiles_per_launch; /* as in ptl_forced */

    int block;
    sweep_mask mask;
    bool one_head_layout;

    bool is_backward;
    bool is_vector;
    bool has_one_relative_row;
    bool is_causal, zero_masked_rows;
    bool repeat;
    bool has_scale;
    float scale;
} softmax_case;

/* Runs a case and reports it. */
void softmax_run_case(sweep_context *context, const softmax_case *given);

#endif
