#include "taylor.h"
#include "programs.h"
#include "refusal.h"
#include "tests/fuzz/draft.h"
#include "tests/sweep/periodic.h"

#include <math.h>

static portile_status run(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    return portile_taylor_attention(call->device, &x[TAYLOR_Q], &x[TAYLOR_K], &x[TAYLOR_V],
                                    &x[TAYLOR_OUT], options);
}

/* Each key's and each query's distinct features meet v and a column of ones. */
static double flops(const op_call *call)
{
    const portile_tensor *k = &call->tensors[TAYLOR_K];
    const portile_tensor *out = &call->tensors[TAYLOR_OUT];
    const op_shape batch = op_batch(call, TAYLOR_OUT);
    const int64_t d = k->shape[k->rank - 1];
    const int64_t tokens = k->shape[k->rank - 2] + out->shape[out->rank - 2];
    const int64_t features = (d + 1) * (d + 2) / 2;
    return 2.0 * (double)(op_shape_count(&batch) * tokens) *
           (double)(features * (out->shape[out->rank - 1] + 1));
}

static void draft(drafter *d)
{
    portile_taylor_attention_options *options = &d->call->options.taylor_attention;
    options->is_causal = fuzz_below(d->input, 2);
    options->scale = draft_scale(d);
    const int64_t keys = options->is_causal ? d->m : fuzz_number(d->input);
    draft_matrices(d, TAYLOR_Q, d->m, d->k);
    draft_matrices(d, TAYLOR_K, keys, d->k);
    draft_matrices(d, TAYLOR_V, keys, d->n);
    draft_matrices(d, TAYLOR_OUT, d->m, d->n);
}

static void causal(op_call *call)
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
#define HUGE_INPUTS \
    FOR_HUGE_TENSORS, SHAPES(OP_HUGE(64), 4, 64), .shifted = TAYLOR_V, .expected = over_many_keys

static const op_example examples[] = {
    {"the sample", AS_SAMPLE, .shapes = {{2, 6, 4}, {2, 7, 4}, {2, 7, 10}, SAMPLE_ROWS},
     .values = {1, 2, 3, 3}, .tolerance = 4e-6f},
    {"Taylor attention", FOR_FAULTS, HEADS_OF(1000, 16), .on_hopper = "taylor"},
    {"causal Taylor attention", FOR_FAULTS, PORTILE_F16, HEADS_OF(1000, 16), .adjust = causal,
     .on_hopper = "causal"},
    {"many tokens", FOR_ALLOCATIONS, SHAPES(5000, 16, 64)},
    {"many causal tokens", FOR_ALLOCATIONS, SHAPES(5000, 16, 64), .adjust = causal},
    {"many keys", FOR_ENDLESS_WORK,
     .shapes = {{64, 64}, {OP_ENDLESS, 64}, {OP_ENDLESS, 64}, {64, 64}}},
    {"Taylor attention", HUGE_INPUTS},
    {"causal Taylor attention", HUGE_INPUTS, .adjust = causal},
    {0},
};

static void widen(op_call *call, int tensor)
{
    call->tensors[tensor].shape[2] = call->tensors[TAYLOR_K].shape[2] = 257;
}

static const op_refusal refusals[] = {
    REFUSES_MIXED_TYPES,
    REFUSES_SCALARS("all"),
    {"a vector", "all", RANK, .value = 1},
    REFUSES_BATCHES,
    {"rows that don't broadcast", "q out", ROWS, 5, .words = {"5", "6"}},
    {"a broadcast output", "out", FIRST_LENGTH, 1, .words = {"1", "2"}},
    {"mismatched widths", "q k", COLS, 3, .words = {"3", "4"}},
    {"mismatched widths", "v out", COLS, 9, .words = {"9", "10"}},
    {"unequal keys and values", "k v", ROWS, 5, .words = {"5", "7"}},
    {"a causal mask over more keys than queries", MEMBER(options.taylor_attention.is_causal),
     .value = 1, .words = {"causal", "6", "7"}},
    {"too great a width", "q", .spoil = widen, .words = {"257", "256"}, .is_unsupported = true},
    {0},
};

extern const op_group taylor_group;

const op_record op_taylor_attention = {
    .name = "portile_taylor_attention",
    .tensors = {{"q", .role = OP_INPUT},
                {"k", .role = OP_INPUT},
                {"v", .role = OP_INPUT},
                {"out", .role = OP_OUTPUT}},
    .defaults.taylor_attention = PORTILE_TAYLOR_ATTENTION_OPTIONS_INIT,
    .run = run,
    .reference = taylor_reference,
    .flops = flops,
    .examples = examples,
    .refusals = refusals,
    .group = &taylor_group,
    .draft = draft,
    .programs = taylor_programs,
};
