/* What the files of fused attention share. */
#ifndef OPS_ATTENTION_H
#define OPS_ATTENTION_H

#include "matrix.h"

enum {
    ATTENTION_Q,
    ATTENTION_K,
    ATTENTION_V,
    ATTENTION_OUT,
    ATTENTION_LSE,
    ATTENTION_MASK,
    ATTENTION_SINKS,
    ATTENTION_KEY_LENGTHS,
    ATTENTION_PAGE_TABLE,
    ATTENTION_QUERY_STARTS,
    ATTENTION_KEY_STARTS,
    /* The backward pass has these too. */
    ATTENTION_D_OUT,
    ATTENTION_D_LSE,
    ATTENTION_D_Q,
    ATTENTION_D_K,
    ATTENTION_D_V
};

enum { MERGE_OUT_A, MERGE_LSE_A, MERGE_OUT_B, MERGE_LSE_B, MERGE_OUT, MERGE_LSE };

/* The slack is infinite where the contract leaves the result open. */
bool attention_reference(const op_call *call, const op_region *region, op_exact *exact);
/* It takes `out` and `lse` as they are given. */
bool attention_backward_reference(const op_call *call, const op_region *region, op_exact *exact);

/* The documented bound on the relative Frobenius error, for normal inputs. */
double attention_norm_bound(portile_dtype dtype);
double attention_backward_norm_bound(portile_dtype dtype);

/* ---- For the records ---- */

/* clang-format off */
#define ATTENTION_OPTION(name, type) {name, .role = OP_INPUT, .is_optional = true, .dtype = (type)}
#define ATTENTION_OPTIONS \
    ATTENTION_OPTION("mask", PORTILE_BOOL), ATTENTION_OPTION("sinks", 0), \
    ATTENTION_OPTION("key_lengths", PORTILE_I32), ATTENTION_OPTION("page_table", PORTILE_I32), \
    ATTENTION_OPTION("query_starts", PORTILE_I32), ATTENTION_OPTION("key_starts", PORTILE_I32)
/* clang-format on */

/* The call's options, with its tensors in them. */
op_options attention_options(const op_call *call);
unsigned attention_storage(const op_call *call, int tensor);
double attention_flops(const op_call *call);
/* The tensors of the forward pass. */
void attention_draft(struct drafter *d, bool is_sparse, bool is_backward);

#endif
