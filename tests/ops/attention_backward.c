/* The records of attention's backward pass, dense and block-sparse. */
#include "attention.h"
#include "example.h"
#include "refusal.h"
#include "tests/fuzz/draft.h"

static portile_status run(const op_call *call, const void *given)
{
    const portile_tensor *x = call->tensors;
    const portile_tensor *d_lse = op_tensor(call, ATTENTION_D_LSE);
    const portile_tensor *d_q = op_tensor(call, ATTENTION_D_Q);
    const portile_tensor *d_k = op_tensor(call, ATTENTION_D_K);
    const portile_tensor *d_v = op_tensor(call, ATTENTION_D_V);
    const op_options own = attention_options(call);
    const portile_attention_options *options = given ? &own.attention : NULL;
    if (call->op == &op_attention_backward)
        return portile_attention_backward(call->device, &x[ATTENTION_Q], &x[ATTENTION_K],
                                          &x[ATTENTION_V], &x[ATTENTION_OUT], &x[ATTENTION_LSE],
                                          &x[ATTENTION_D_OUT], d_lse, d_q, d_k, d_v, options);
    return portile_blocksparse_attention_backward(
        call->device, call->layout, &x[ATTENTION_Q], &x[ATTENTION_K], &x[ATTENTION_V],
        &x[ATTENTION_OUT], &x[ATTENTION_LSE], &x[ATTENTION_D_OUT], d_lse, d_q, d_k, d_v, options);
}

/* As the field counts them: five products for the forward pass's two. */
static double flops(const op_call *call)
{
    return 2.5 * attention_flops(call);
}

static void draft(drafter *d)
{
    static const int like[] = {ATTENTION_OUT, ATTENTION_LSE, ATTENTION_Q, ATTENTION_K, ATTENTION_V};
    attention_draft(d, d->call->op == &op_blocksparse_attention_backward, true);
    const int absent = fuzz_byte(d->input) & ~1;
    for (int i = 0; i <= ATTENTION_D_V - ATTENTION_D_OUT; i++) {
        if (absent >> i & 1)
            continue;
        d->call->tensors[ATTENTION_D_OUT + i] = d->call->tensors[like[i]];
        draft_strides(d, ATTENTION_D_OUT + i);
    }
}

/* ---- Examples ---- */

static void causal(op_call *call)
{
    call->options.attention.is_causal = 1;
}

/* clang-format off */
#define SHAPES(z, h, key_heads, m, n, d, dv) \
    {z, h, m, d}, {z, key_heads, n, d}, {z, key_heads, n, dv}, {z, h, m, dv}, {z, h, m}, \
    [ATTENTION_D_OUT] = {z, h, m, dv}, \
    [ATTENTION_D_Q] = {z, h, m, d}, {z, key_heads, n, d}, {z, key_heads, n, dv}
/* clang-format on */

/* Every logit is 2, and every row sees 7 keys, with its options or without them. d_out.v is 30, and
 * d_out.out - d_lse is 16, so each of the 18 rows that see a key gives it 14 / 7 / 4 of q. */
static const op_example dense_examples[] = {
    {"the sample", AS_SAMPLE,
     .shapes = {SHAPES(6, 6, 2, 6, 7, 16, 10),
                [ATTENTION_MASK] = {6, 1, 6, 7},
                {6},
                {6},
                [ATTENTION_D_LSE] = {6, 6, 6}},
     .values = {1, 0.5f, 3, 2, 3.9459101f, 1, -100, 7, [ATTENTION_D_OUT] = 1, 4, 1.75f, 9,
                18.0f / 7},
     .tolerance = 4e-6f},
    {"packed sequences' gradients", FOR_FAULTS, PORTILE_BF16,
     .shapes = {SHAPES(1, 2, 1, 300, 300, 64, 64), [ATTENTION_QUERY_STARTS] = {4}, {4}},
     .on_hopper = "wgmma attention"},
    {"a prompt's gradients", FOR_ALLOCATIONS, .shapes = {SHAPES(1, 2, 1, 500, 500, 16, 16)},
     .adjust = causal},
    {"many tokens' gradients", FOR_ENDLESS_WORK,
     .shapes = {{1, 1, 1 << 29, 576},
                {1, 1, 1 << 23, 576},
                {1, 1, 1 << 23, 1},
                {1, 1, 1 << 29, 1},
                {1, 1, 1 << 29},
                [ATTENTION_D_OUT] = {1, 1, 1 << 29, 1},
                [ATTENTION_D_V] = {1, 1, 1 << 23, 1}}},
    {0},
};

/* The same with 16 keys, each seen by 42 rows. */
static const op_example sparse_examples[] = {
    {"the sample", AS_SAMPLE,
     .shapes = {SHAPES(1, 6, 2, 14, 16, 16, 10), [ATTENTION_D_LSE] = {1, 6, 14}},
     .mask = &(const op_mask){8, 1, 2, 2, {1, 1, 1, 1}},
     .values = {1, 0.5f, 3, 2, 4.7725887f, [ATTENTION_D_OUT] = 1, 4, 1.75f, 9.1875f, 2.625f},
     .tolerance = 4e-6f},
    {"sparse attention's gradients", FOR_FAULTS, PORTILE_BF16,
     .shapes = {SHAPES(1, 2, 2, 256, 256, 64, 64)}, .mask = MASK_OF_SIX(128),
     .on_hopper = "wgmma attention"},
    {0},
};

/* ---- Refusals ---- */

/* The table lies in k's buffer, as inputs may overlap. */
static void add_pages(op_call *call, int tensor)
{
    (void)tensor;
    call->tensors[ATTENTION_PAGE_TABLE] =
        (portile_tensor){PORTILE_I32, 2, 0, {6, 1}, {0}, call->tensors[ATTENTION_K].buffer};
    call->is_given[ATTENTION_PAGE_TABLE] = true;
}

/* The forward pass's records try the rest of the checks that the two passes share. */
static const op_refusal refusals[] = {
    {"mismatched types", "q k v d_out d_q d_k d_v", DTYPE, PORTILE_F16, .words = {"f16", "f32"}},
    {"a 16-bit lse", "lse d_lse", DTYPE, PORTILE_BF16, .words = {"bf16", "f32"}},
    {"rank 3", "q k v out d_out d_q d_k d_v", RANK, .value = 3},
    {"rank 2", "lse d_lse", RANK, .value = 2},
    {"mismatched widths", "q k d_q d_k", COLS, 9, .words = {"9", "16"}},
    {"mismatched widths", "v out d_out d_v", COLS, 9, .words = {"9", "10"}},
    {"unequal lengths", "q k v out d_out d_q d_k d_v", ROWS, 5, .words = {"5"}},
    {"an lse of another length", "lse d_lse", COLS, 5, .words = {"5"}},
    {"unequal heads", "k v out lse d_out d_lse d_q d_k d_v", HEADS, 1, .words = {"1"}},
    {"another batch", "d_out d_lse d_q d_k d_v", FIRST_LENGTH, 2, .words = {"2"}},
    {"pages", .spoil = add_pages, .words = {"page_table", "forward"}, .is_unsupported = true},
    {"a negative window", MEMBER(options.attention.window_left), .value = -1,
     .words = {"window_left", "-1"}},
    REFUSES_RESERVED(attention),
    {0},
};

extern const op_group attention_backward_group;

/* clang-format off */
#define INPUT(name) {name, .role = OP_INPUT}
#define GRADIENT(name) {name, .role = OP_OUTPUT, .is_optional = true}
#define SHARED \
    .tensors = {INPUT("q"), INPUT("k"), INPUT("v"), INPUT("out"), \
                {"lse", .role = OP_INPUT, .dtype = PORTILE_F32}, ATTENTION_OPTIONS, \
                INPUT("d_out"), ATTENTION_OPTION("d_lse", PORTILE_F32), \
                GRADIENT("d_q"), GRADIENT("d_k"), GRADIENT("d_v")}, \
    .defaults.attention = PORTILE_ATTENTION_OPTIONS_INIT, .run = run, \
    .storage = attention_storage, .reference = attention_backward_reference, .flops = flops, \
    .refusals = refusals, .group = &attention_backward_group, .draft = draft
/* clang-format on */

const op_record op_attention_backward = {"portile_attention_backward", SHARED,
                                         .examples = dense_examples};

const op_record op_blocksparse_attention_backward = {"portile_blocksparse_attention_backward",
                                                     SHARED, .examples = sparse_examples};
