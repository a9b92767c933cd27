/* Runs one case of any operation: the limit on work, the device, the call, repeats and the report.
 * The operation's own code only makes the tensors (operands.h) and judges the results (judge.h). */
#ifndef SWEEP_TRIAL_H
#define SWEEP_TRIAL_H

#include "tensor.h"

#define LEAST_WORKSPACE (INT64_C(4) << 20)

typedef enum sweep_mask {
    HALF_FULL,
    FULL,
    EIGHTH_FULL,
    EMPTY_LINES, /* full but for the second block row and the second block column */
    FIRST_ROW,
    ALL_ZERO,
    UNEVEN /* the last block row is full, and the others have their first block */
} sweep_mask;

typedef struct sweep_layout {
    int block;
    sweep_mask mask;
    bool has_one_head; /* which serves all heads */
} sweep_layout;

/* One run of a case. It owns the tensors and the layout. */
typedef struct sweep_attempt {
    sweep_context *context;
    sweep_random random; /* gives the same data in whichever part, order or repeat the case runs */
    bool is_repeat;      /* which needs no reference, as its bits are compared */
    bool is_refused;
    op_call call;
    sweep_tensor tensors[OP_MAX_TENSORS]; /* an input that runs in place has none of its own */
    sweep_layout layout;
    op_pattern pattern;
    sweep_text kernel;
} sweep_attempt;

typedef struct sweep_trial {
    const op_record *op;
    const void *spec;
    /* Sets the options, and makes and fills the tensors. */
    bool (*prepare)(sweep_attempt *attempt, const void *spec);
    /* May be NULL, for op_run(). */
    portile_status (*run)(const op_call *call, const void *spec);
    /* By then the inputs and the guard values are known to be intact. */
    bool (*verify)(sweep_attempt *attempt, const void *spec);
    const char *refusal; /* if set, the call must be unsupported, with these words */
    sweep_text description;
    sweep_layout layout;
    ptl_forced forced;
    int64_t work; /* in multiply-adds, or their like */
    int64_t workspace_bytes;
    bool repeat; /* must give the same bits again, and on "cpu" with other thread counts */
    bool ignores_workspace; /* and with the least work space */
    bool may_succeed;       /* in spite of `refusal`, and is then verified */
} sweep_trial;

/* Runs a case and reports it. */
void sweep_run_trial(sweep_context *context, const sweep_trial *trial);

#endif
