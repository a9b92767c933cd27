/* The description of a case of Taylor attention, and the code that runs and judges it. */
#ifndef SWEEP_TAYLOR_CASE_H
#define SWEEP_TAYLOR_CASE_H

#include "matrix.h"

/* Zero is each field's default. */
typedef struct sweep_taylor_case {
    const char *name;
    int64_t n, d, dv;
    bool has_m; /* else M is N */
    int64_t m;
    bool is_causal;
    portile_dtype dtype, out_dtype;
    sweep_shape batch;
    sweep_shape q_batch, k_batch, v_batch; /* `batch` by default */
    sweep_form q, k, v, out;
    bool has_scale;
    float scale;
    char nan_in; /* 'q', 'k' or 'v' gets a NaN, two thirds along the tokens of its first head */
    bool repeat;
    int64_t workspace_bytes;
    bool is_too_wide; /* for that work space, so the call must be refused */
} sweep_taylor_case;

/* Runs a case and reports it. */
void sweep_run_taylor(sweep_context *context, const sweep_taylor_case *given);

#endif
