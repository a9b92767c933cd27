/* The checks that fused attention shares with its backward pass. */
#ifndef PTL_OPS_ATTENTION_H
#define PTL_OPS_ATTENTION_H

#include "src/check/operation.h"

enum { Q, K, V, OUT, LSE, MASK, SINKS, KEY_LENGTHS, PAGE_TABLE, QUERY_STARTS, KEY_STARTS };
enum { FORWARD_TENSORS = KEY_STARTS + 1 };
enum { D_OUT = FORWARD_TENSORS, D_LSE, D_Q, D_K, D_V, TENSORS };
enum { AXIS_Z, AXIS_HEAD, AXIS_TOKEN, AXIS_WIDTH, RANK };

typedef struct ptl_attention_call {
    bool is_sparse, is_backward; /* the caller sets these two */
    const portile_cl_events *events;
    ptl_view views[TENSORS];
    ptl_attention problem;
} ptl_attention_call;

/* Checks the options, and the forward call's tensors but for their overlap. */
portile_status ptl_check_attention(const portile_device *device, const portile_layout *layout,
                                   const portile_tensor *const tensors[MASK],
                                   const portile_attention_options *given,
                                   ptl_attention_call *call);

portile_status ptl_check_attention_work(const ptl_attention_call *call);

/* `view` has the logits' axes, or broadcasts to them. */
ptl_matrix ptl_matrix_of_heads(const ptl_view *view, int64_t group);

#endif
