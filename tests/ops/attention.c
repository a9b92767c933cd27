/* The records of fused attention, dense and block-sparse. */
#include "attention_keys.h"
#include "programs.h"
#include "refusal.h"
#include "tests/fuzz/draft.h"
#include "tests/sweep/periodic.h"

#include <math.h>

op_options attention_options(const op_call *call)
{
    op_options own = call->options;
    own.attention.mask = op_tensor(call, ATTENTION_MASK);
    own.attention.sinks = op_tensor(call, ATTENTION_SINKS);
    own.attention.key_lengths = op_tensor(call, ATTENTION_KEY_LENGTHS);
    own.attention.page_table = op_tensor(call, ATTENTION_PAGE_TABLE);
    own.attention.query_starts = op_tensor(call, ATTENTION_QUERY_STARTS);
    own.attention.key_starts = op_tensor(call, ATTENTION_KEY_STARTS);
    return own;
}

static portile_status run(const op_call *call, const void *given)
{
    const portile_tensor *x = call->tensors;
    const portile_tensor *lse = op_tensor(call, ATTENTION_LSE);
    const op_options own = attention_options(call);
    const portile_attention_options *options = given ? &own.attention : NULL;
    if (call->op == &op_attention)
        return portile_attention(call->device, &x[ATTENTION_Q], &x[ATTENTION_K], &x[ATTENTION_V],
                                 &x[ATTENTION_OUT], lse, options);
    return portile_blocksparse_attention(call->device, call->layout, &x[ATTENTION_Q],
                                         &x[ATTENTION_K], &x[ATTENTION_V], &x[ATTENTION_OUT], lse,
                                         options);
}

unsigned attention_storage(const op_call *call, int tensor)
{
    (void)call;
    return tensor == ATTENTION_LSE || tensor == ATTENTION_D_LSE ? OP_LACKS_COLS : 0;
}

/* As the field counts them: both products, over a layout's blocks, and halved if causal. */
double attention_flops(const op_call *call)
{
    const int64_t *out = call->tensors[ATTENTION_OUT].shape;
    const op_pattern *pattern = call->pattern;
    const double logits = pattern ? (double)pattern->nnz * pattern->block * pattern->block
                                  : (double)(out[1] * out[2] * attention_count_keys(call));
    const int64_t widths = call->tensors[ATTENTION_Q].shape[3] + out[3];
    return (call->options.attention.is_causal ? 1 : 2) * logits * (double)(out[0] * widths);
}

/* ---- For the fuzzer ---- */

static void draft_tensor(drafter *d, int tensor, portile_dtype dtype, int rank,
                         const int64_t *shape)
{
    portile_tensor *x = &d->call->tensors[tensor];
    const int broadcast = draft_is_rare(d) ? fuzz_byte(d->input) : 0;
    *x = (portile_tensor){.dtype = dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++)
        x->shape[axis] = broadcast >> axis & 1 ? 1 : shape[axis];
    draft_strides(d, tensor);
}

static void draft_options(drafter *d)
{
    portile_attention_options *options = &d->call->options.attention;
    const int flags = fuzz_byte(d->input);
    options->is_causal = flags & 1;
    options->query_offset = flags & 2 ? fuzz_number(d->input) : 0;
    options->window_left = flags & 4 ? fuzz_number(d->input) : PORTILE_UNBOUNDED;
    options->window_right = flags & 8 ? fuzz_number(d->input) : PORTILE_UNBOUNDED;
    options->scale = flags & 16 ? draft_scale(d) : PORTILE_DEFAULT_SCALE;
    options->softcap = flags & 32 ? draft_scale(d) : 0;
}

void attention_draft(drafter *d, bool is_sparse, bool is_backward)
{
    draft_options(d);
    unsigned given = (unsigned)fuzz_byte(d->input) << ATTENTION_LSE;
    if (is_backward)
        given = (given | 1 << ATTENTION_LSE) & ~(1u << ATTENTION_PAGE_TABLE);
    d->batch[0] = fuzz_number(d->input);
    d->batch[1] = fuzz_number(d->input);
    if (is_sparse) {
        draft_layout(d);
        d->m = d->layout_rows - fuzz_below(d->input, 8);
        d->n = d->layout_cols - fuzz_below(d->input, 8);
    }
    const int64_t sequences = d->batch[0];
    const int64_t starts = (int64_t)((uint64_t)sequences + 1);
    const int64_t h = d->batch[1];
    const int64_t key_heads = h / (1 + fuzz_below(d->input, 3));
    const int64_t dv = fuzz_number(d->input);
    const bool has_pages = given >> ATTENTION_PAGE_TABLE & 1;
    const int64_t in_a_row = has_pages ? fuzz_number(d->input) : 1;
    const int64_t z = given >> ATTENTION_QUERY_STARTS & 1 ? 1 : sequences;
    const int64_t unpaged_z = given >> ATTENTION_KEY_STARTS & 1 ? 1 : sequences;
    const int64_t key_z = has_pages ? fuzz_number(d->input) : unpaged_z;
    const int64_t keys = (int64_t)((uint64_t)in_a_row * (uint64_t)d->n);
    const struct {
        portile_dtype dtype;
        int rank;
        int64_t shape[4];
    } tensors[] = {{d->dtype, 4, {z, h, d->m, d->k}},
                   {d->dtype, 4, {key_z, key_heads, d->n, d->k}},
                   {d->dtype, 4, {key_z, key_heads, d->n, dv}},
                   {d->dtype, 4, {z, h, d->m, dv}},
                   {PORTILE_F32, 3, {z, h, d->m}},
                   {fuzz_below(d->input, 2) ? d->dtype : PORTILE_BOOL, 4, {z, h, d->m, keys}},
                   {d->dtype, 1, {h}},
                   {PORTILE_I32, 1, {sequences}},
                   {PORTILE_I32, 2, {sequences, in_a_row}},
                   {PORTILE_I32, 1, {starts}},
                   {PORTILE_I32, 1, {starts}}};
    for (int i = ATTENTION_Q; i <= ATTENTION_KEY_STARTS; i++)
        if (i <= ATTENTION_OUT || given >> i & 1)
            draft_tensor(d, i, tensors[i].dtype, tensors[i].rank, tensors[i].shape);
}

static void draft(drafter *d)
{
    attention_draft(d, d->call->op == &op_blocksparse_attention, false);
}

/* ---- Examples ---- */

static void causal(op_call *call)
{
    call->options.attention.is_causal = 1;
}

static double over_many_keys(const op_call *call, int64_t index)
{
    const int64_t *k = call->tensors[ATTENTION_K].shape;
    const int64_t d = k[3];
    double weighted = 0;
    double weights = 0;
    for (int n = 0; n < PERIOD; n++) {
        double logit = 0;
        for (int i = 0; i < d; i++)
            logit += periodic_at(index / d * d + i) * periodic_at(n * d + i) / sqrt((double)d);
        const double weight = periodic_repeats(k[2], n) * exp(logit);
        weighted += weight * periodic_at(SHIFT + n * d + index % d);
        weights += weight;
    }
    return weighted / weights;
}

#define MAIN_SHAPES(z, h, m, n, d)            \
    {z, h, m, d}, {z, h, n, d}, {z, h, n, d}, \
    {                                         \
        z, h, m, d                            \
    }
#define HUGE_INPUTS FOR_HUGE_TENSORS, .shifted = ATTENTION_V, .tolerance = 0x1p-9f

/* Every logit is 4, and every row sees 7 keys, with its options or without them. */
static const op_example dense_examples[] = {
    {"the sample", AS_SAMPLE,
     .shapes = {{6, 6, 6, 4},
                {6, 2, 7, 4},
                {6, 2, 7, 10},
                {6, 6, 6, 10},
                {6, 6, 6},
                {6, 1, 6, 42},
                {6},
                {6},
                {6, 6}},
     .values = {1, 2, 3, 3, 5.9459101f, 1, -100, 7, 5}, .tolerance = 4e-6f},
    {"attention", FOR_FAULTS, PORTILE_BF16, .shapes = {MAIN_SHAPES(1, 2, 200, 200, 64)},
     .adjust = causal, .on_hopper = "wgmma attention"},
    {"decoding", FOR_FAULTS, PORTILE_BF16, .shapes = {MAIN_SHAPES(1, 2, 1, 4000, 64)},
     .on_hopper = "mma split-k"},
    {"packed sequences", FOR_FAULTS, PORTILE_BF16,
     .shapes = {MAIN_SHAPES(1, 2, 300, 300, 64), [ATTENTION_QUERY_STARTS] = {4}, {4}},
     .on_hopper = "wgmma attention"},
    {"a prompt", FOR_ALLOCATIONS, .shapes = {MAIN_SHAPES(1, 2, 500, 500, 16)}, .adjust = causal},
    {"decoding", FOR_ALLOCATIONS, .shapes = {MAIN_SHAPES(1, 2, 1, 20000, 16), {1, 2, 1}}},
    {"many tokens", FOR_ENDLESS_WORK,
     .shapes =
         {{1, 1, 1 << 23, 576}, {1, 1, 1 << 29, 576}, {1, 1, 1 << 29, 1}, {1, 1, 1 << 23, 1}}},
    {"attention of many queries", HUGE_INPUTS, .shapes = {MAIN_SHAPES(1, 1, OP_HUGE(64), 8, 64)}},
    {"attention of many sequences", HUGE_INPUTS,
     .shapes = {MAIN_SHAPES(OP_HUGE(1 << 15), 64, 8, 8, 64)}},
    {"attention over many keys", HUGE_INPUTS, .shapes = {MAIN_SHAPES(1, 1, 1, OP_HUGE(64), 64)},
     .expected = over_many_keys},
    {0},
};

/* The same with 16 keys. */
static const op_example sparse_examples[] = {
    {"the sample", AS_SAMPLE,
     .shapes = {{1, 6, 14, 4}, {1, 2, 16, 4}, {1, 2, 16, 10}, {1, 6, 14, 10}, {1, 6, 14}},
     .mask = &(const op_mask){8, 1, 2, 2, {1, 1, 1, 1}}, .values = {1, 2, 3, 3, 6.7725887f},
     .tolerance = 4e-6f},
    {"sparse attention", FOR_FAULTS, PORTILE_BF16, .shapes = {MAIN_SHAPES(1, 2, 256, 256, 64)},
     .mask = MASK_OF_SIX(128), .on_hopper = "wgmma attention"},
    {"sparse attention", HUGE_INPUTS, .mask = &(const op_mask){8, 1, 2, 2, {0, 1, 1, 0}},
     .shapes = {MAIN_SHAPES(OP_HUGE(1 << 10), 1, 16, 16, 64)}},
    {0},
};

/* ---- Refusals ---- */

static void scale_infinitely(op_call *call, int tensor)
{
    (void)tensor;
    call->options.attention.scale = INFINITY;
}

static void cap_at_nan(op_call *call, int tensor)
{
    (void)tensor;
    call->options.attention.softcap = NAN;
}

static void widen(op_call *call, int tensor)
{
    const int partner = tensor == ATTENTION_Q ? ATTENTION_K : ATTENTION_OUT;
    call->tensors[tensor].shape[3] = call->tensors[partner].shape[3] = 577;
    call->tensors[tensor].strides[3] = call->tensors[partner].strides[3] = 0;
}

static void lengthen(op_call *call, int tensor)
{
    (void)tensor;
    for (portile_tensor *x = &call->tensors[ATTENTION_K]; x <= &call->tensors[ATTENTION_V]; x++) {
        x->shape[2] = (1 << 29) + 1;
        x->strides[2] = 0;
    }
}

static void lengthen_rows_of_pages(op_call *call, int tensor)
{
    call->tensors[tensor].shape[1] = 1 << 27;
    call->tensors[tensor].strides[1] = 0;
}

static void take_four_key_heads(op_call *call, int tensor)
{
    call->tensors[tensor].shape[1] = call->tensors[ATTENTION_V].shape[1] = 4;
}

static void drop(op_call *call, int tensor)
{
    call->is_given[tensor] = false;
}

/* The table lies in k's buffer, as inputs may overlap. */
static void add_table(op_call *call, int table, int64_t entries)
{
    call->tensors[table] =
        (portile_tensor){PORTILE_I32, 1, 0, {entries}, {0}, call->tensors[ATTENTION_K].buffer};
    call->is_given[table] = true;
}

static void pack_queries(op_call *call, int tensor)
{
    (void)tensor;
    add_table(call, ATTENTION_QUERY_STARTS, 7);
}

static void pack_keys(op_call *call, int tensor)
{
    (void)tensor;
    add_table(call, ATTENTION_KEY_STARTS, 7);
}

static void pack_unpaged_keys(op_call *call, int tensor)
{
    drop(call, ATTENTION_PAGE_TABLE);
    pack_keys(call, tensor);
}

static void pack_queries_alone(op_call *call, int tensor)
{
    drop(call, ATTENTION_PAGE_TABLE);
    drop(call, ATTENTION_KEY_LENGTHS);
    pack_queries(call, tensor);
}

static void pack_too_many(op_call *call, int tensor)
{
    (void)tensor;
    for (int i = ATTENTION_Q; i <= ATTENTION_LSE; i++)
        call->tensors[i].shape[0] = 1;
    add_table(call, ATTENTION_QUERY_STARTS, (1 << 18) + 2);
}

static void take_fewer_keys(op_call *call, int tensor)
{
    (void)tensor;
    call->tensors[ATTENTION_K].shape[2] = call->tensors[ATTENTION_V].shape[2] = 8;
}

/* clang-format off */
#define SHARED_REFUSALS \
    {"mismatched types", "q k v", DTYPE, PORTILE_F16, .words = {"f16", "f32"}}, \
    {"a table's type", "q k v out", DTYPE, PORTILE_I32, .words = {"i32", "float"}}, \
    {"a 16-bit lse", "lse", DTYPE, PORTILE_BF16, .words = {"bf16", "f32"}}, \
    {"rank 3", "q k v out", RANK, .value = 3}, \
    {"mismatched widths", "q k", COLS, 3, .words = {"3", "4"}}, \
    {"mismatched widths", "v out", COLS, 9, .words = {"9", "10"}}, \
    {"unequal lengths", "q k v out", ROWS, 5, .words = {"5"}}, \
    {"an lse of another length", "lse", COLS, 5, .words = {"5"}}, \
    {"unequal heads", "k v out lse", HEADS, 1, .words = {"1"}}, \
    {"key heads that don't divide the heads", "k", .spoil = take_four_key_heads, \
     .words = {"4", "6", "divide"}}, \
    {"too great a width", "q", .spoil = widen, .words = {"577", "576"}, .is_unsupported = true}, \
    {"too many tokens", "k", .spoil = lengthen, .words = {"536870913", "2^29"}, \
     .is_unsupported = true}, \
    {"an offset that overflows", MEMBER(options.attention.query_offset), .value = INT64_MAX, \
     .words = {"query_offset", "9223372036854775807"}}, \
    {"a negative window", MEMBER(options.attention.window_left), .value = -1, \
     .words = {"window_left", "-1"}}, \
    {"a negative window", MEMBER(options.attention.window_right), .value = -2, \
     .words = {"window_right", "-2"}}, \
    {"an infinite scale", .spoil = scale_infinitely, .words = {"scale", "inf"}}, \
    {"a softcap of NaN", .spoil = cap_at_nan, .words = {"softcap", "nan"}}, \
    REFUSES_RESERVED(attention)
/* clang-format on */

static const op_refusal dense_refusals[] = {
    SHARED_REFUSALS,
    {"a table of floats", "key_lengths page_table", DTYPE, PORTILE_F32, .words = {"f32", "i32"}},
    {"a mask of integers", "mask", DTYPE, PORTILE_I32, .words = {"i32", "bool"}},
    {"sinks of bools", "sinks", DTYPE, PORTILE_BOOL, .words = {"bool", "float"}},
    {"another first length", "q k v mask sinks key_lengths page_table", FIRST_LENGTH, 5,
     .words = {"5", "6"}},
    {"a mask over fewer keys", "mask", COLS, 7, .words = {"7", "42"}},
    {"a scalar", "sinks key_lengths page_table", RANK, .value = 0},
    {"pages without lengths", "key_lengths", .spoil = drop, .words = {"page_table"}},
    {"pages with packed keys", "page_table", .spoil = pack_keys, .words = {"key_starts"}},
    {"packed keys alone", .spoil = pack_unpaged_keys, .words = {"key_starts", "query_starts"}},
    {"packed queries alone", .spoil = pack_queries_alone, .words = {"query_starts", "key_lengths"}},
    {"packed queries in a batch", "out", .spoil = pack_queries, .words = {"query_starts", "1"}},
    {"too many packed sequences", .spoil = pack_too_many, .words = {"query_starts", "262145"},
     .is_unsupported = true},
    {"too many pages in a row", "page_table", .spoil = lengthen_rows_of_pages,
     .words = {"134217728", "2^29"}, .is_unsupported = true},
    {0},
};

static const op_refusal sparse_refusals[] = {
    SHARED_REFUSALS,
    {"another batch", "q k v", FIRST_LENGTH, 2, .words = {"2", "1"}},
    {"a layout of another size", .spoil = take_fewer_keys, .words = {"layout", "(1,2,1)"}},
    {"packed queries", .spoil = pack_queries, .words = {"query_starts", "layout"}},
    {"packed keys", .spoil = pack_keys, .words = {"key_starts", "layout"}},
    {0},
};

extern const op_group attention_group;

/* clang-format off */
#define SHARED \
    .tensors = {{"q", .role = OP_INPUT}, {"k", .role = OP_INPUT}, {"v", .role = OP_INPUT}, \
                {"out", .role = OP_OUTPUT}, \
                {"lse", .role = OP_OUTPUT, .is_optional = true, .dtype = PORTILE_F32}, \
                ATTENTION_OPTIONS}, \
    .defaults.attention = PORTILE_ATTENTION_OPTIONS_INIT, .run = run, \
    .storage = attention_storage, .reference = attention_reference, .flops = attention_flops, \
    .group = &attention_group, .draft = draft, \
    .programs = attention_programs
/* clang-format on */

const op_record op_attention = {"portile_attention", SHARED, .examples = dense_examples,
                                .refusals = dense_refusals};

const op_record op_blocksparse_attention = {"portile_blocksparse_attention", SHARED,
                                            .examples = sparse_examples,
                                            .refusals = sparse_refusals};
