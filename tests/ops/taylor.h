/* What the records of Taylor attention and of its backward pass share. */
#ifndef OPS_TAYLOR_H
#define OPS_TAYLOR_H

#include "matrix.h"

enum {
    TAYLOR_Q,
    TAYLOR_K,
    TAYLOR_V,
    TAYLOR_OUT, /* backward: d_out */
    TAYLOR_STATE,
    TAYLOR_KEY_MASK,
    TAYLOR_D_Q,
    TAYLOR_D_K,
    TAYLOR_D_V,
    /* No arguments, but the keys that the state stands for. The references read them in its place.
     */
    TAYLOR_PAST_K,
    TAYLOR_PAST_V
};

/* The documented factor c of the bounds. The gradients have twice as much. */
#define TAYLOR_ERROR 2e-6
#define TAYLOR_16_BIT_ERROR 4e-5

static inline int64_t taylor_features(int64_t d)
{
    return (d + 1) * (d + 2) / 2;
}

/* The call's options, pointing to its tensors. */
op_options taylor_options(const op_call *call);
unsigned taylor_storage(const op_call *call, int tensor);
double taylor_flops(const op_call *call);
void taylor_draft(struct drafter *d);
void taylor_make_causal(op_call *call);

/* Their slack is that of TAYLOR_ERROR. */
bool taylor_reference(const op_call *call, const op_region *region, op_exact *exact);
bool taylor_backward_reference(const op_call *call, const op_region *region, op_exact *exact);

/* Writes the state of the past keys to `data`, the host's copy of the state's buffer. False if the
 * host is out of memory. */
bool taylor_write_past_state(const op_call *call, void *data);

/* The refusals of both passes. `matrices` names the tensors that end in (tokens, width). */
/* clang-format off */
#define TAYLOR_REFUSALS(matrices) \
    REFUSES_SCALARS(matrices), \
    {"a vector", matrices, RANK, .value = 1}, \
    {"batches that don't broadcast", "all", FIRST_LENGTH, 3, .words = {"3", "6"}}, \
    {"unequal keys and values", "k v", ROWS, 5, .words = {"5", "7"}}, \
    {"a mask of another length", "key_mask", COLS, 5, .words = {"5", "7"}}, \
    {"a mask of numbers", "key_mask", DTYPE, PORTILE_F32, .words = {"f32", "bool"}}, \
    {"a causal mask over more keys than queries", MEMBER(options.taylor_attention.is_causal), \
     .value = 1, .words = {"causal", "6", "7"}}
/* clang-format on */

#endif
