/* The record of Taylor attention's backward pass. */
#include "refusal.h"
#include "taylor.h"
#include "tests/fuzz/draft.h"

static portile_status run(const op_call *call, const void *given)
{
    const portile_tensor *x = call->tensors;
    const op_options own = taylor_options(call);
    return portile_taylor_attention_backward(call->device, &x[TAYLOR_Q], &x[TAYLOR_K], &x[TAYLOR_V],
                                             &x[TAYLOR_OUT], &x[TAYLOR_D_Q], &x[TAYLOR_D_K],
                                             &x[TAYLOR_D_V], given ? &own.taylor_attention : NULL);
}

/* The forward pass's two products again, a state of the queries, and one for each gradient. */
static double flops(const op_call *call)
{
    return 3 * taylor_flops(call);
}

static void draft(drafter *d)
{
    static const int like[] = {TAYLOR_Q, TAYLOR_K, TAYLOR_V};
    taylor_draft(d);
    for (int i = 0; i < COUNT_OF(like); i++) {
        portile_tensor *gradient = &d->call->tensors[TAYLOR_D_Q + i];
        *gradient = d->call->tensors[like[i]];
        gradient->dtype = PORTILE_F32 + fuzz_below(d->input, 3);
        draft_strides(d, TAYLOR_D_Q + i);
    }
}

/* clang-format off */
#define SHAPES(h, key_heads, m, n, d, dv) \
    {h, m, d}, {key_heads, n, d}, {key_heads, n, dv}, {h, m, dv}, \
    [TAYLOR_D_Q] = {h, m, d}, {key_heads, n, d}, {key_heads, n, dv}
/* clang-format on */

/* Each of the sample's 6 queries gives each key a seventh of d_out. Equal values make the other
 * gradients 0, and values of 0 make that exact. */
static const op_example examples[] = {
    {"the sample", AS_SAMPLE,
     .shapes = {SHAPES(6, 6, 6, 7, 10, 10), [TAYLOR_STATE] = {6, 66, 11}, {6, 7}},
     .values = {1, 0.5f, 0, 7, [TAYLOR_KEY_MASK] = 1, [TAYLOR_D_V] = 6}, .tolerance = 8e-6f},
    {"Taylor attention's gradients", FOR_FAULTS, PORTILE_F16,
     .shapes = {SHAPES(2, 1, 600, 600, 16, 16)}, .adjust = taylor_make_causal,
     .on_hopper = "taylor backward"},
    {"many tokens' gradients", FOR_ALLOCATIONS, .shapes = {SHAPES(1, 1, 2000, 2000, 16, 16)}},
    {"many causal tokens' gradients", FOR_ALLOCATIONS, .shapes = {SHAPES(2, 1, 1000, 1000, 16, 16)},
     .adjust = taylor_make_causal},
    {0},
};

static void widen(op_call *call, int tensor)
{
    static const int as_wide[] = {TAYLOR_Q, TAYLOR_K, TAYLOR_D_Q, TAYLOR_D_K};
    (void)tensor;
    call->is_given[TAYLOR_STATE] = false;
    for (int i = 0; i < COUNT_OF(as_wide); i++) {
        portile_tensor *x = &call->tensors[as_wide[i]];
        x->shape[2] = x->strides[1] = 257;
        x->strides[0] = x->shape[1] * 257;
    }
}

static const op_refusal refusals[] = {
    TAYLOR_REFUSALS("q k v d_out state d_q d_k d_v"),
    {"mismatched types", "q k v d_out", DTYPE, PORTILE_F16, .words = {"f16", "f32"}},
    {"a gradient of integers", "outputs", DTYPE, PORTILE_I32, .words = {"i32"}},
    {"a 16-bit state", "state", DTYPE, PORTILE_BF16, .words = {"bf16", "f32"}},
    {"unequal queries", "q d_out d_q", ROWS, 5, .words = {"5", "6"}},
    {"a gradient of too few keys", "d_k d_v", ROWS, 5, .words = {"5", "7"}},
    {"mismatched widths", "q k v d_out d_q d_k d_v", COLS, 9, .words = {"9", "10"}},
    {"a state of too few features", "state", ROWS, 65, .words = {"65", "66"}},
    {"a state of too few columns", "state", COLS, 10, .words = {"10", "11"}},
    {"one gradient for several matrices", "outputs", FIRST_LENGTH, 1, .words = {"1", "6"}},
    {"too great a width", "q", .spoil = widen, .words = {"257", "256"}, .is_unsupported = true},
    {0},
};

extern const op_group taylor_backward_group;

const op_record op_taylor_attention_backward = {
    .name = "portile_taylor_attention_backward",
    .tensors = {{"q", .role = OP_INPUT},
                {"k", .role = OP_INPUT},
                {"v", .role = OP_INPUT},
                {"d_out", .role = OP_INPUT},
                {"state", .role = OP_INPUT, .is_optional = true, .dtype = PORTILE_F32},
                {"key_mask", .role = OP_INPUT, .is_optional = true, .dtype = PORTILE_BOOL},
                {"d_q", .role = OP_OUTPUT},
                {"d_k", .role = OP_OUTPUT},
                {"d_v", .role = OP_OUTPUT}},
    .defaults.taylor_attention = PORTILE_TAYLOR_ATTENTION_OPTIONS_INIT,
    .run = run,
    .storage = taylor_storage,
    .reference = taylor_backward_reference,
    .flops = flops,
    .examples = examples,
    .refusals = refusals,
    .group = &taylor_backward_group,
    .draft = draft,
};
