#include "taylor.h"
#include "programs.h"
#include "refusal.h"
#include "tests/fuzz/draft.h"
#include "tests/sweep/periodic.h"

#include <math.h>

op_options taylor_options(const op_call *call)
{
    op_options options = call->options;
    options.taylor_attention.state = op_tensor(call, TAYLOR_STATE);
    options.taylor_attention.key_mask = op_tensor(call, TAYLOR_KEY_MASK);
    return options;
}

static portile_status run(const op_call *call, const void *given)
{
    const portile_tensor *x = call->tensors;
    const op_options own = taylor_options(call);
    return portile_taylor_attention(call->device, &x[TAYLOR_Q], &x[TAYLOR_K], &x[TAYLOR_V],
                                    &x[TAYLOR_OUT], given ? &own.taylor_attention : NULL);
}

unsigned taylor_storage(const op_call *call, int tensor)
{
    (void)call;
    return tensor == TAYLOR_KEY_MASK ? OP_LACKS_ROWS : 0;
}

/* Each key's and each query's distinct features meet v and a column of ones. */
double taylor_flops(const op_call *call)
{
    const portile_tensor *k = &call->tensors[TAYLOR_K];
    const portile_tensor *out = &call->tensors[TAYLOR_OUT];
    const op_shape key_batch = op_batch(call, TAYLOR_K);
    const op_shape batch = op_batch(call, TAYLOR_OUT);
    const int64_t tokens = op_shape_count(&key_batch) * k->shape[k->rank - 2] +
                           op_shape_count(&batch) * out->shape[out->rank - 2];
    return 2.0 * (double)tokens *
           (double)(taylor_features(k->shape[k->rank - 1]) * (out->shape[out->rank - 1] + 1));
}

static void draft_key_mask(drafter *d, int64_t keys)
{
    portile_tensor *mask = &d->call->tensors[TAYLOR_KEY_MASK];
    *mask = d->call->tensors[TAYLOR_K];
    mask->dtype = PORTILE_BOOL;
    mask->rank -= mask->rank > 1;
    mask->shape[mask->rank - 1] = keys;
    draft_strides(d, TAYLOR_KEY_MASK);
}

void taylor_draft(drafter *d)
{
    portile_taylor_attention_options *options = &d->call->options.taylor_attention;
    const int choices = fuzz_byte(d->input);
    options->is_causal = choices & 1;
    options->scale = draft_scale(d);
    const int64_t keys = options->is_causal && choices < 128 ? d->m : fuzz_number(d->input);
    draft_matrices(d, TAYLOR_Q, d->m, d->k);
    draft_matrices(d, TAYLOR_K, keys, d->k);
    draft_matrices(d, TAYLOR_V, keys, d->n);
    draft_matrices(d, TAYLOR_OUT, d->m, d->n);
    if (choices & 2)
        draft_key_mask(d, keys);
    if (choices & 4) {
        d->dtype = PORTILE_F32;
        draft_matrices(d, TAYLOR_STATE,
                       (int64_t)(((fuzz_wide)d->k + 1) * ((fuzz_wide)d->k + 2) / 2),
                       (int64_t)((fuzz_wide)d->n + 1));
    }
}

void taylor_make_causal(op_call *call)
{
    call->options.taylor_attention.is_causal = 1;
}

static double over_many_keys(const op_call *call, int64_t index)
{
    const int64_t d = call->tensors[TAYLOR_K].shape[1];
    const int64_t dv = call->tensors[TAYLOR_V].shape[1];
    const int64_t keys = call->options.taylor_attention.is_causal
                             ? index / dv + 1
                             : call->tensors[TAYLOR_K].shape[0];
    double weighted = 0;
    double weights = 0;
    for (int n = 0; n < PERIOD; n++) {
        double s = 0;
        for (int i = 0; i < d; i++)
            s += periodic_at(index / dv * d + i) * periodic_at(n * d + i) / sqrt((double)d);
        const double weight = periodic_repeats(keys, n) * (1 + s + s * s / 2);
        weighted += weight * periodic_at(SHIFT + n * dv + index % dv);
        weights += weight;
    }
    return weighted / weights;
}

#define SHAPES(n, d, dv) .shapes = {{n, d}, {n, d}, {n, dv}, {n, dv}}
#define HEADS_OF(n, d) \
    .shapes = {TWO_HEADS(n, d), TWO_HEADS(n, d), TWO_HEADS(n, d), TWO_HEADS(n, d)}
#define WITH_STATE(n)                                                  \
    .shapes = {TWO_HEADS(n, 16), TWO_HEADS(n, 16),   TWO_HEADS(n, 16), \
               TWO_HEADS(n, 16), TWO_HEADS(153, 17), {n}}
#define HUGE_INPUTS \
    FOR_HUGE_TENSORS, SHAPES(OP_HUGE(64), 4, 64), .shifted = TAYLOR_V, .expected = over_many_keys

static const op_example examples[] = {
    {"the sample", AS_SAMPLE,
     .shapes = {{6, 6, 4}, {6, 7, 4}, {6, 7, 10}, {6, 6, 10}, [TAYLOR_KEY_MASK] = {6, 7}},
     .values = {1, 2, 3, 3, [TAYLOR_KEY_MASK] = 1}, .tolerance = 4e-6f},
    {"Taylor attention", FOR_FAULTS, HEADS_OF(1000, 16), .on_hopper = "taylor"},
    {"causal Taylor attention", FOR_FAULTS, PORTILE_F16, HEADS_OF(1000, 16),
     .adjust = taylor_make_causal, .on_hopper = "causal"},
    /* A call that fails and is repeated must add its keys to the state only once. */
    {"a prompt through a state", FOR_FAULTS, PORTILE_F16, WITH_STATE(1000),
     .adjust = taylor_make_causal, .on_hopper = "causal"},
    {"a token through a state", FOR_ALLOCATIONS, WITH_STATE(1)},
    {"many tokens", FOR_ALLOCATIONS, SHAPES(5000, 16, 64)},
    {"many causal tokens", FOR_ALLOCATIONS, SHAPES(5000, 16, 64), .adjust = taylor_make_causal},
    {"many keys", FOR_ENDLESS_WORK,
     .shapes = {{64, 64}, {OP_ENDLESS, 64}, {OP_ENDLESS, 64}, {64, 64}}},
    {"Taylor attention", HUGE_INPUTS},
    {"causal Taylor attention", HUGE_INPUTS, .adjust = taylor_make_causal},
    {0},
};

static void widen(op_call *call, int tensor)
{
    call->tensors[tensor].shape[2] = call->tensors[TAYLOR_K].shape[2] = 257;
}

/* The sample has no state, as it must give the same result each time. This one lies behind out. */
static portile_tensor *add_state(op_call *call)
{
    call->is_given[TAYLOR_STATE] = true;
    call->tensors[TAYLOR_STATE] = (portile_tensor){
        PORTILE_F32, 3, 8000, {6, 15, 11}, {200, 12, 1}, call->tensors[TAYLOR_OUT].buffer};
    return &call->tensors[TAYLOR_STATE];
}

#define SPOILS_STATE(name, change)               \
    static void name(op_call *call, int tensor)  \
    {                                            \
        (void)tensor;                            \
        portile_tensor *state = add_state(call); \
        change;                                  \
    }

SPOILS_STATE(halve_state, state->dtype = PORTILE_BF16)
SPOILS_STATE(drop_feature, state->shape[1] = 14)
SPOILS_STATE(drop_sums, state->shape[2] = 10)
SPOILS_STATE(share_state, state->shape[0] = 1)
SPOILS_STATE(repeat_state, state->strides[0] = 0)
SPOILS_STATE(push_state_out, state->offset = 16000)
SPOILS_STATE(put_state_over_out, state->offset = 13)
SPOILS_STATE(put_state_over_v, (state->buffer = call->tensors[TAYLOR_V].buffer, state->offset = 13))
SPOILS_STATE(mask_with_state, ((void)state, taylor_make_causal(call)))

static const op_refusal refusals[] = {
    TAYLOR_REFUSALS("q k v out"),
    {"mismatched types", "q k v", DTYPE, PORTILE_F16, .words = {"f16", "f32"}},
    {"rows that don't broadcast", "q out", ROWS, 5, .words = {"5", "6"}},
    {"a broadcast output", "out", FIRST_LENGTH, 1, .words = {"1", "6"}},
    {"mismatched widths", "q k", COLS, 3, .words = {"3", "4"}},
    {"mismatched widths", "v out", COLS, 9, .words = {"9", "10"}},
    {"too great a width", "q", .spoil = widen, .words = {"257", "256"}, .is_unsupported = true},
    {"a 16-bit state", .spoil = halve_state, .words = {"state", "bf16", "f32"}},
    {"a state of too few features", .spoil = drop_feature, .words = {"state", "14", "15"}},
    {"a state of too few columns", .spoil = drop_sums, .words = {"state", "10", "11"}},
    {"one state for several matrices of keys", .spoil = share_state, .words = {"state", "1", "6"}},
    {"a state with a batch stride of 0", .spoil = repeat_state, .words = {"state", "itself"}},
    {"a state past the end", .spoil = push_state_out, .words = {"state", "16000", "16384"}},
    {"a state on top of out", .spoil = put_state_over_out, .words = {"state", "overlaps", "out"}},
    {"a state on top of v", .spoil = put_state_over_v, .words = {"state", "overlaps", "v"}},
    {"a state and a causal mask over more keys than queries", .spoil = mask_with_state,
     .words = {"causal", "6", "7"}},
    {0},
};

extern const op_group taylor_group;

const op_record op_taylor_attention = {
    .name = "portile_taylor_attention",
    .tensors = {{"q", .role = OP_INPUT},
                {"k", .role = OP_INPUT},
                {"v", .role = OP_INPUT},
                {"out", .role = OP_OUTPUT},
                {"state", .role = OP_OUTPUT, .is_optional = true, .dtype = PORTILE_F32},
                {"key_mask", .role = OP_INPUT, .is_optional = true, .dtype = PORTILE_BOOL}},
    .defaults.taylor_attention = PORTILE_TAYLOR_ATTENTION_OPTIONS_INIT,
    .run = run,
    .storage = taylor_storage,
    .reference = taylor_reference,
    .flops = taylor_flops,
    .examples = examples,
    .refusals = refusals,
    .group = &taylor_group,
    .draft = taylor_draft,
    .programs = taylor_programs,
};
