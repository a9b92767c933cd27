/* What the files of Taylor attention share. */
#ifndef OPS_TAYLOR_H
#define OPS_TAYLOR_H

#include "tests/sweep/operands.h"

enum { TAYLOR_Q, TAYLOR_K, TAYLOR_V, TAYLOR_OUT };

bool taylor_reference(const op_call *call, const op_region *region, op_exact *exact);

/* A case of the sweep. Zero is each field's default. */
typedef struct taylor_case {
    const char *name;
    int64_t m, n, d, dv;
    int64_t workspace_bytes;
    op_shape batch;
    op_shape q_batch, k_batch, v_batch; /* `batch` by default */
    portile_dtype dtype, out_dtype;
    sweep_form q, k, v, out;
    int tiles_per_launch; /* as in ptl_forced */
    float scale;
    bool has_scale;
    bool has_m; /* else M is N */
    bool is_causal;
    char nan_in; /* 'q', 'k' or 'v' gets a NaN, two thirds along the tokens of its first head */
    bool repeat;
    bool is_too_wide; /* for the work space, so the call must be refused */
    bool needs_mma;   /* it fails on any other unit */
} taylor_case;

/* Runs a case and reports it. */
void taylor_run_case(sweep_context *context, const taylor_case *given);

#endif
