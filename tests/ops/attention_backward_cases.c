/* The cases for attention's backward pass. attention_share.c says which of them a unit runs. */
#include "attention_cases.h"
#include "tests/sweep/draw.h"

#include <math.h>

#define ALL_VIEWS(form) ALL_FOUR(form), .d_out = (form), .gradients = (form)

enum { Q = 1 << ATTENTION_Q, K = 1 << ATTENTION_K, V = 1 << ATTENTION_V };

static void offer_at(sweep_context *context, attention_case spec, int64_t d, int64_t dv)
{
    spec.d = d;
    spec.dv = dv;
    spec.is_backward = true;
    attention_offer(context, spec);
}

/* ---- Sizes ---- */

static void sweep_widths(sweep_context *context)
{
    static const int widths[][2] = {{0, 8},     {8, 0},     {1, 1},     {5, 3},    {8, 8},
                                    {13, 16},   {24, 32},   {40, 56},   {33, 47},  {64, 128},
                                    {72, 80},   {96, 96},   {104, 120}, {128, 64}, {192, 128},
                                    {248, 256}, {257, 300}, {576, 512}, {512, 576}};
    static const attention_case kinds[] = {
        {NULL, TOKENS(131, 150), .has_d_lse = true},
        {NULL, TOKENS(140, 140), .group = 2, CAUSAL, ALL_VIEWS(HEADS_INSIDE), .has_sinks = true},
        {NULL, TOKENS(40, 50), .layout.block = 16},
        {NULL, TOKENS(35, 70), .z = 2, .has_lengths = true, .hides_nans = true},
    };
    for (int i = 0; i < SWEEP_COUNT(widths); i++)
        for (int j = 0; j < SWEEP_COUNT(kinds); j++)
            offer_at(context, kinds[j], widths[i][0], widths[i][1]);
}

/* Each of these runs at d = 64 and 128. */
static const attention_case cases[] = {
    {"one key", TOKENS(130, 1), .has_d_lse = true},
    {"one query", TOKENS(1, 700), HEADS(2, 4, 4)},
    {"one token", TOKENS(1, 1), CAUSAL},
    {"no keys", TOKENS(130, 0), .h = 2, .has_sinks = true},
    {"no queries", TOKENS(0, 130), .group = 2},
    {"no sequences", TOKENS(130, 130), .is_empty = true, .h = 2},
    {"no sequences", TOKENS(130, 130), .is_empty = true, .h = 2, .packs_keys = true},
    {"no heads", TOKENS(130, 130), .is_empty = true, .z = 2},
    {"many tiles", TOKENS(520, 700), .repeat = true},
    {"many tiles", TOKENS(650, 650), .group = 2, CAUSAL, .repeat = true},
    {"many heads", TOKENS(20, 30), HEADS(3, 50, 1)},
    {"a large group", TOKENS(20, 140), .group = 35, .repeat = true},
    {"several launches", TOKENS(300, 270), HEADS(2, 4, 2), CAUSAL, .tiles_per_launch = 4},
    {"several launches", TOKENS(300, 400), HEADS(5, 2, 1), .packs_keys = true,
     .tiles_per_launch = 3},

    /* Sums that are split. */
    {NULL, TOKENS(300, 400), .group = 2, CAUSAL, .splits = 3, .repeat = true},
    {NULL, TOKENS(300, 400), .z = 3, .packs_keys = true, .has_lengths = true, .splits = 2,
     .hides_nans = true},
    {NULL, TOKENS(260, 260), HEADS(2, 6, 1), .splits = 4, .workspace_bytes = LEAST_WORKSPACE},
    {"a long sum", TOKENS(3, 5000), .has_d_lse = true},
    {"a long sum", TOKENS(5000, 3), .has_d_lse = true},

    /* Gradients that are absent. */
    {NULL, TOKENS(140, 150), .group = 2, .lacks = Q},
    {NULL, TOKENS(140, 150), .group = 2, .lacks = K, .has_d_lse = true},
    {NULL, TOKENS(140, 150), .group = 2, .lacks = V, CAUSAL},
    {NULL, TOKENS(140, 150), .z = 2, .lacks = Q | K, .has_lengths = true},
    {NULL, TOKENS(140, 150), .z = 2, .lacks = Q | V, .packs_keys = true},
    {NULL, TOKENS(140, 150), .lacks = K | V},
    {NULL, TOKENS(140, 150), .lacks = Q | K | V},

    /* Rows that see no key, and keys that no row sees. */
    {"the diagonal", TOKENS(200, 200), WINDOW(0, 0), .has_d_lse = true},
    {"a band before the keys", TOKENS(140, 140), CAUSAL, .offset = -140, .has_d_lse = true},
    {"a band after the keys", TOKENS(140, 140), WINDOW(9, 0), .offset = 149},
    {"a narrow band", TOKENS(130, 700), WINDOW(20, 3), .offset = 333},
    {"a narrow band", TOKENS(700, 130), WINDOW(3, 20), .offset = -333, .has_sinks = true},
    {NULL, TOKENS(140, 140), CAUSAL, .offset = INT64_C(1) << 60},
    {NULL, TOKENS(140, 140), CAUSAL, .offset = -(INT64_C(1) << 60), .has_sinks = true},
    {NULL, TOKENS(140, 140), WINDOW((INT64_C(1) << 40) + 9, 5), .offset = INT64_C(1) << 40},
    {NULL, TOKENS(140, 140), WINDOW(INT64_MAX - 1, INT32_MAX), .z = 2, .has_lengths = true},
    {NULL, TOKENS(140, 300), HEADS(4, 2, 2), CAUSAL, .lengths = TABLE(300, 0, 1, 130),
     .hides_nans = true},

    /* Packed sequences. */
    {"many sequences", TOKENS(900, 1000), .z = 70, .packs_keys = true, CAUSAL, .repeat = true},
    {"tokens of no sequence", TOKENS(400, 420), HEADS(4, 2, 2),
     .query_starts = TABLE(7, 140, 140, 141, 260), .key_starts = TABLE(130, 200, 270, 270, 401),
     .hides_nans = true},
    {"packed keys with lengths", TOKENS(300, 400), .z = 3, CAUSAL, .packs_keys = true,
     .has_lengths = true, .hides_nans = true},
    {"packed queries alone", TOKENS(303, 170), HEADS(5, 2, 2), CAUSAL, .has_lengths = true,
     .query_starts = TABLE(0, 1, 201, 202, 202, 300), .hides_nans = true, .repeat = true},

    /* Forced splits give the longer of the packed sequences their own pass. */
    {"two passes", TOKENS(600, 700), HEADS(6, 2, 2), CAUSAL, .splits = 3, .hides_nans = true,
     .query_starts = TABLE(3, 10, 280, 280, 290, 530, 595),
     .key_starts = TABLE(5, 269, 290, 450, 451, 690, 695), .repeat = true},
    {"two passes", TOKENS(600, 140), HEADS(5, 2, 1), .splits = 2, .has_lengths = true,
     .query_starts = TABLE(0, 1, 301, 302, 302, 590), .hides_nans = true},

    /* Views. */
    {NULL, TOKENS(140, 150), HEADS(2, 4, 2), ALL_VIEWS(HEADS_INSIDE | ALIGN_16),
     .spare_tokens = 50},
    {NULL, TOKENS(140, 150), .h = 2, ALL_VIEWS(UNFENCED), .others = UNFENCED, .has_d_lse = true},
    {NULL, TOKENS(140, 150), .h = 2, .gradients = HEADS_INSIDE, .others = TRANSPOSED,
     .out = ALIGN_16},
    {NULL, TOKENS(140, 150), .h = 2, .d_out = HEADS_INSIDE, .has_d_lse = true},

    /* Values that only an option brings in. */
    {NULL, TOKENS(140, 150), .h = 2, .merged = 0.7f, CAUSAL, .has_d_lse = true},
    {NULL, TOKENS(140, 150), SCALED(0), MASKED(RANDOM_MASK, F32, 0)},
    {NULL, TOKENS(140, 150), SCALED(-0.15f), CAUSAL, MASKED(PADDING_MASK, F32, ANY_ROW)},
    {NULL, TOKENS(140, 150), .out_dtype = F32},
    {NULL, TOKENS(140, 150), .out_dtype = F16},
    {NULL, TOKENS(140, 150), .h = 3, .has_sinks = true,
     .plants = {PLANT(SINKS, 0, 0, -INFINITY), PLANT(SINKS, 0, 1, 60000)}},
    {NULL, TOKENS(140, 150), .group = 2, MASKED(RANDOM_MASK, BOOL, 0)},
    {NULL, TOKENS(140, 150), .group = 2, MASKED(RANDOM_MASK, BOOL, ANY_KEY)},
    {NULL, TOKENS(140, 150), .group = 2, MASKED(RANDOM_MASK, F32, 0), .others = STEPPED | REVERSED},
    {NULL, TOKENS(140, 300), .z = 2, MASKED(LOWEST_PADDING, F32, ANY_HEAD | ANY_ROW)},
    {NULL, TOKENS(300, 300), MASKED(LAST_TEN_KEYS, F32, ANY_ROW)},
    {NULL, TOKENS(140, 150), .softcap = 2, CAUSAL},
    {NULL, TOKENS(140, 150), .softcap = -30, .gain = 6},
    {NULL, TOKENS(140, 150), .softcap = 1e30f},
    {NULL, TOKENS(140, 150), .softcap = 1e-30f},
};

/* These need a plainer kernel, or else don't depend on the width. They run at d = 64, and at a
 * width that no vector divides. */
static const attention_case further_cases[] = {
    /* Gradients that are sums over the batch. */
    {NULL, TOKENS(70, 150), HEADS(3, 2, 2), .shared = Q, .repeat = true},
    {NULL, TOKENS(70, 150), HEADS(3, 2, 2), .shared = K, CAUSAL},
    {NULL, TOKENS(70, 150), HEADS(3, 2, 1), .shared = V, .has_lengths = true, .hides_nans = true},
    {NULL, TOKENS(70, 150), HEADS(3, 4, 2), .shared = K | V, .has_lengths = true, CAUSAL,
     .repeat = true},
    {NULL, TOKENS(70, 150), .z = 3, .shared = Q | K | V, .has_d_lse = true},
    {NULL, TOKENS(70, 150), .z = 3, .shared = Q | K, .lacks = V, .tiles_per_launch = 2},
    {NULL, TOKENS(70, 150), .z = 3, .shared = K, .lacks = K},
    {NULL, TOKENS(200, 150), .z = 3, .shared = K | V, .packs_queries = true, .has_lengths = true},
    {"no sequences", TOKENS(70, 150), .is_empty = true, .h = 2, .shared = Q | V},

    /* A tile of keys reaches just one row of the tiles on either side. */
    {NULL, TOKENS(1100, 1100), WINDOW(1, 1), .lacks = Q},
    {NULL, TOKENS(1100, 1100), WINDOW(1, 1), .lacks = K | V},

    /* Views. */
    {NULL, TOKENS(70, 150), HEADS(2, 2, 1), ALL_VIEWS(REVERSED_BATCH)},
    {NULL, TOKENS(70, 150), .h = 2, ALL_VIEWS(REVERSED_ROWS), CAUSAL},
    {NULL, TOKENS(70, 150), HEADS(2, 2, 1), .q = SAME_ROWS, .k = SAME_BATCH, .v = OVERLAPPING},
    {"the gradient of a sum", TOKENS(70, 150), .h = 2, .d_out = ANY_SAME, .has_d_lse = true},
    {NULL, TOKENS(70, 150), .h = 2, ALL_VIEWS(TRANSPOSED), .others = TRANSPOSED, CAUSAL},
    {NULL, TOKENS(70, 150), .gradients = TRANSPOSED},
    {NULL, TOKENS(70, 150), .gradients = ALIGN_2},
    {NULL, TOKENS(70, 150), .gradients = PLUS_2},
    {NULL, TOKENS(70, 150), .d_out = PLUS_1},
    {NULL, TOKENS(70, 150), .out = ALIGN_2},
    {NULL, TOKENS(70, 150), .q = ALIGN_2, .k = ALIGN_4, .v = ALIGN_8, .d_out = ALIGN_4},
    {NULL, TOKENS(140, 150), HEADS(2, 2, 1), ALL_VIEWS(STEPPED | REVERSED),
     .others = STEPPED | REVERSED, .packs_keys = true, .has_lengths = true, .has_sinks = true,
     .has_d_lse = true},

/* A NaN or Inf stays in its own sequence and heads. */
#define THREE_PACKED                                                         \
    TOKENS(150, 170), HEADS(3, 2, 1), .query_starts = TABLE(2, 40, 90, 150), \
        .key_starts = TABLE(3, 50, 101, 170)
    {NULL, THREE_PACKED, .plants = {PLANT(Q, 40, 2, NAN)}},
    {NULL, THREE_PACKED, .plants = {PLANT(Q, 1, 2, NAN)}},
    {NULL, THREE_PACKED, .plants = {PLANT(K, 50, 4, NAN)}, CAUSAL},
    {NULL, THREE_PACKED, .plants = {PLANT(V, 100, 4, NAN)}},
    {NULL, THREE_PACKED, .plants = {PLANT(V, 101, 0, INFINITY)}, CAUSAL},
    {NULL, THREE_PACKED, .plants = {PLANT(D_OUT, 90, 1, INFINITY)}},
    {NULL, THREE_PACKED, .plants = {PLANT(D_OUT, 89, 1, NAN)}, .lengths = TABLE(47, 30, 69)},

    /* Bad entries. The other sequences must be right. */
    {NULL, TOKENS(70, 100), .z = 3, .has_lengths = true, .plants = {PLANT(KEY_LENGTHS, 0, 1, -1)}},
    {NULL, TOKENS(70, 100), .z = 3, .has_lengths = true,
     .plants = {PLANT(KEY_LENGTHS, 0, 0, 101), PLANT(KEY_LENGTHS, 0, 2, INT32_MIN)}},
    {NULL, TOKENS(70, 100), .z = 3, .has_lengths = true, .shared = K,
     .plants = {PLANT(KEY_LENGTHS, 0, 1, INT32_MAX)}},
    {NULL, TOKENS(70, 100), .z = 3, .has_lengths = true, .shared = Q | V,
     .plants = {PLANT(KEY_LENGTHS, 0, 1, 101)}},
    {NULL, THREE_PACKED, .plants = {PLANT(QUERY_STARTS, 0, 2, 30)}},
    {NULL, THREE_PACKED,
     .plants = {PLANT(QUERY_STARTS, 0, 0, INT32_MIN), PLANT(QUERY_STARTS, 0, 3, 151)}},
    {NULL, THREE_PACKED, .plants = {PLANT(QUERY_STARTS, 0, 2, INT32_MAX)}},
    {NULL, THREE_PACKED, .plants = {PLANT(QUERY_STARTS, 0, 0, 151)}},
    {NULL, THREE_PACKED, .plants = {PLANT(QUERY_STARTS, 0, 3, 50)}},
    {NULL, THREE_PACKED, .plants = {PLANT(KEY_STARTS, 0, 2, 49)}},
    {NULL, THREE_PACKED,
     .plants = {PLANT(KEY_STARTS, 0, 0, INT32_MIN), PLANT(KEY_STARTS, 0, 3, 171)}},
    {NULL, THREE_PACKED, .plants = {PLANT(KEY_STARTS, 0, 2, INT32_MAX)}},
    {NULL, THREE_PACKED, .plants = {PLANT(KEY_STARTS, 0, 0, 171)}},
    {NULL, THREE_PACKED, .plants = {PLANT(KEY_STARTS, 0, 3, 60)}},
    {NULL, THREE_PACKED, .has_lengths = true, .plants = {PLANT(KEY_LENGTHS, 0, 1, 52)}},
    {NULL, TOKENS(150, 70), .z = 3, .query_starts = TABLE(0, 40, 90, 150), .has_lengths = true,
     .plants = {PLANT(QUERY_STARTS, 0, 2, 30)}},
};

/* Each path once more, in cases that are small enough for Oclgrind and QEMU. */
static const attention_case small_cases[] = {
    {NULL, TOKENS(70, 66), .d = 3, .dv = 5, CAUSAL, .has_d_lse = true},
    {NULL, TOKENS(33, 70), .d = 3, .dv = 5, .group = 2, .splits = 2},
    {NULL, TOKENS(9, 70), .d = 3, .dv = 5, .z = 3, .shared = K, .has_lengths = true,
     .hides_nans = true},
    {NULL, TOKENS(70, 9), .d = 3, .dv = 5, .z = 2, .shared = Q, .tiles_per_launch = 1},
    {NULL, TOKENS(80, 90), .d = 3, .dv = 5, .z = 3, .packs_keys = true, .hides_nans = true},
    {NULL, TOKENS(20, 30), .d = 3, .dv = 5, .z = 2, .key_starts = TABLE(0, 10, 30),
     .plants = {PLANT(KEY_STARTS, 0, 1, 31)}},
    {NULL, TOKENS(7, 66), .d = 64, .dv = 64},
    {NULL, TOKENS(66, 7), .d = 40, .dv = 56, WINDOW(60, 2)},
    {NULL, TOKENS(33, 18), .d = 40, .dv = 40, .layout = {32, .mask = UNEVEN}, .softcap = 3,
     MASKED(RANDOM_MASK, BOOL, 0)},
};

/* Enough tiles that each work-group of a large GPU takes several, of uneven lengths. */
static const attention_case large_cases[] = {
    {NULL, TOKENS(257, 260), HEADS(5, 24, 2), .repeat = true},
    {NULL, TOKENS(390, 390), HEADS(7, 12, 2), CAUSAL, .has_lengths = true, .hides_nans = true},
    {NULL, TOKENS(7000, 7000), HEADS(40, 4, 1), CAUSAL, .packs_keys = true},
    {NULL, TOKENS(700, 700), HEADS(4, 16, 2), .layout = {128, .mask = UNEVEN}, .repeat = true},
};

/* Two numbers for each row are more than half of the least work space. */
static void sweep_rounds(sweep_context *context)
{
    const attention_case kinds[] = {
        {TOKENS(4001, 5), HEADS(3, 24, 3), .lengths = TABLE(5, 2, 4), .has_d_lse = true},
        {TOKENS(4001, 3), HEADS(3, 24, 2), .shared = K},
        {TOKENS(9001, 9), HEADS(3, 30, 3), .packs_keys = true},
        {TOKENS(9001, 20), HEADS(1, 30, 2), .layout.block = 16},
    };
    for (int i = 0; i < SWEEP_COUNT(kinds); i++) {
        attention_case spec = kinds[i];
        spec.name = "rounds";
        spec.workspace_bytes = LEAST_WORKSPACE;
        offer_at(context, spec, spec.layout.block ? 8 : 1, spec.layout.block ? 8 : 1);
    }
}

static void sweep_layouts(sweep_context *context)
{
    for (int block = 8; block <= 128; block *= 2) {
        for (sweep_mask mask = HALF_FULL; mask <= UNEVEN; mask++) {
            const bool has_options = block == 32;
            const attention_case spec = {
                TOKENS(2 * block + 130 - 2 * mask, 3 * block + 67 - mask),
                HEADS(1 + (mask == EMPTY_LINES), 2, 1 + (mask < EIGHTH_FULL)),
                .layout = {block, mask, mask == FIRST_ROW},
                .is_causal = mask == FULL,
                .has_lengths = mask == EMPTY_LINES,
                .hides_nans = true,
                .softcap = has_options ? 3 : 0,
                MASKED(has_options ? RANDOM_MASK : NO_MASK, BOOL, 0),
                .repeat = mask == UNEVEN};
            const int64_t d = block == 128 ? 128 : 32 << (block > 16);
            offer_at(context, spec, d, d - 8 * (mask % 2));
        }
    }
}

/* ---- Values ---- */

static void sweep_logits(sweep_context *context)
{
    static const attention_case kinds[] = {
        {"peaked logits", .gain = 4},
        {"large logits", SCALED(50)},
        {"very negative logits", .values = NEGATIVE_LOGITS, .gain = 8},
        {"rising logits", .values = RISING_LOGITS},
    };
    for (int i = 0; i < 2 * SWEEP_COUNT(kinds); i++) {
        attention_case spec = kinds[i / 2];
        spec.m = 140;
        spec.n = 150;
        spec.is_causal = i % 2;
        offer_at(context, spec, 64, 64);
    }
}

/* Inputs that broke other libraries. d_out is 1, and the results are d_v's first rows. */
static const attention_case known_cases[] = {
    {"empty sequences", TOKENS(2, 4), .z = 3, .query_starts = TABLE(0, 0, 1, 2),
     .key_starts = TABLE(0, 2, 4, 4), .value_of = attention_five_seven_one_three,
     RESULTS(0, 0, 0.5, 0.5)},
    {"unused slots", TOKENS(1, 16), .lengths = TABLE(2), .value_of = attention_one_three_and_nans,
     RESULTS(0.5, 0.5, 0)},
    {"more queries than keys", TOKENS(3, 2), CAUSAL, .offset = -1,
     .value_of = attention_one_three_and_nans, RESULTS(1.5, 0.5)},
    {"a finite mask", TOKENS(1, 2), MASKED(LOWEST_FLOATS, F32, 0),
     .value_of = attention_one_three_and_nans},
    {"a finite mask", TOKENS(130, 130), MASKED(LOWEST_FLOATS, F32, 0)},
};

/* One key's d_v is a sum over 36,000 queries, among sequences that are short or empty. */
static void sweep_long_sequence(sweep_context *context, bool is_gpu)
{
    attention_case spec = {"one long sequence",
                           TOKENS(36070, 2),
                           .z = 24,
                           .query_starts = TABLE([23] = 36000, 36070),
                           .lacks = Q | K,
                           .value_of = attention_one_three_and_nans,
                           .d_out_value = FRAGILE_TERM};
    spec.lengths = TABLE([22] = 1, 2);
    offer_at(context, spec, 40, 40);
    spec.lengths = NULL;
    spec.key_starts = TABLE([23] = 1, 2);
    offer_at(context, spec, 40, 40);
    /* For tensor cores, in f16. A short sequence's gradients would hide this one's errors. */
    const attention_case normal[] = {
        {"one long sequence", TOKENS(420, 400000), .z = 128, .query_starts = TABLE([128] = 420),
         .key_starts = TABLE([128] = 400000), .lacks = K | V},
        {"one long sequence", TOKENS(400000, 420), .z = 128, .query_starts = TABLE([128] = 400000),
         .key_starts = TABLE([128] = 420), .lacks = Q | V}};
    for (int i = 0; is_gpu && i < SWEEP_COUNT(normal); i++)
        offer_at(context, normal[i], 80, 80);
}

static void check_reference(sweep_context *context)
{
    static const attention_case kinds[] = {
        {TOKENS(5, 6), HEADS(2, 4, 2), CAUSAL, .softcap = 2, .has_sinks = true, .has_d_lse = true,
         MASKED(RANDOM_MASK, F32, ANY_Z), .shared = K, .has_lengths = true},
        {TOKENS(9, 11), .z = 3, .packs_keys = true, WINDOW(2, 1), SCALED(-0.7f)},
        {TOKENS(10, 10), .z = 2, .layout = {8, .mask = UNEVEN}, .shared = Q | V, .has_d_lse = true},
    };
    for (int i = 0; sweep_is_host(context) && sweep_owns(context, 0) && i < SWEEP_COUNT(kinds);
         i++) {
        attention_case spec = kinds[i];
        spec.name = "against differences";
        spec.dtype = F32;
        spec.d = 3;
        spec.dv = 2;
        spec.is_backward = spec.checks_reference = true;
        attention_run_case(context, &spec);
    }
}

static void sweep(sweep_context *context)
{
    check_reference(context);
    for (int i = 0; i < SWEEP_COUNT(known_cases); i++)
        offer_at(context, known_cases[i], 1, 1);
    const bool is_gpu = context->info.kind != PORTILE_DEVICE_CPU && !sweep_is_oclgrind(context);
    for (int64_t d = 64; d <= 128; d *= 2) {
        for (int i = 0; i < SWEEP_COUNT(known_cases); i++)
            offer_at(context, known_cases[i], d, d);
        for (int i = 0; i < SWEEP_COUNT(cases); i++)
            offer_at(context, cases[i], d, d);
        for (int i = 0; is_gpu && i < SWEEP_COUNT(large_cases); i++)
            offer_at(context, large_cases[i], d, d);
    }
    for (int i = 0; i < SWEEP_COUNT(further_cases); i++) {
        offer_at(context, further_cases[i], 64, 64);
        offer_at(context, further_cases[i], 7, 5);
    }
    for (const attention_case *each = small_cases; each < small_cases + SWEEP_COUNT(small_cases);
         each++)
        offer_at(context, *each, each->d, each->dv);
    attention_sweep_lengths(context, true);
    sweep_widths(context);
    sweep_layouts(context);
    sweep_logits(context);
    sweep_rounds(context);
    sweep_long_sequence(context, is_gpu);
    attention_sweep_pairs(context, true);
}

static void generate(generator *g)
{
    attention_generate(g, true);
}

/* An OpenCL device has no thread pool of ours, and would compile for seconds. */
static void contend(sweep_context *context, int seed)
{
    if (sweep_is_host(context))
        attention_run_case(context, &(attention_case){TOKENS(100, 200 + seed), .h = 2, .d = 16,
                                                      .dv = 16, .dtype = F32, .is_backward = true});
}

const op_group attention_backward_group = {"attention-backward", sweep, generate, 3, contend};
