/* The cases for fused attention. attention_share.c says which of them a unit runs. */
#include "attention_cases.h"
#include "tests/sweep/draw.h"

#include <math.h>

static void offer_at(sweep_context *context, attention_case spec, int64_t d, int64_t dv)
{
    spec.d = d;
    spec.dv = dv;
    attention_offer(context, spec);
}

/* ---- Sizes ---- */

static void sweep_widths(sweep_context *context)
{
    static const int widths[][2] = {
        {0, 0},     {0, 8},     {8, 0},     {1, 1},     {5, 3},     {8, 8},     {16, 16},
        {13, 16},   {24, 32},   {40, 40},   {33, 47},   {56, 56},   {63, 49},   {64, 128},
        {72, 80},   {80, 80},   {96, 96},   {120, 120}, {128, 64},  {160, 160}, {192, 128},
        {192, 192}, {248, 256}, {256, 256}, {257, 300}, {576, 512}, {576, 576}};
    static const attention_case kinds[] = {
        {NULL, TOKENS(131, 210), .h = 2},
        {NULL, TOKENS(200, 200), HEADS(1, 2, 2), CAUSAL, ALL_FOUR(HEADS_INSIDE), .has_sinks = true},
        {NULL, TOKENS(70, 170), .z = 2, .has_lengths = true, .hides_nans = true, .splits = 2},
        {NULL, TOKENS(1, 1300), HEADS(2, 4, 4), .has_lengths = true, .hides_nans = true},
    };
    for (int i = 0; i < SWEEP_COUNT(widths); i++)
        for (int j = 0; j < SWEEP_COUNT(kinds); j++)
            offer_at(context, kinds[j], widths[i][0], widths[i][1]);
}

/* Each of these runs at d = 64 and 128. */
static const attention_case cases[] = {
    {"one key", TOKENS(130, 1)},
    {"one token", TOKENS(1, 1), CAUSAL},
    {"no keys", TOKENS(130, 0), .h = 2},
    {"no keys", TOKENS(130, 0), .h = 2, .has_sinks = true},
    {"no keys", TOKENS(1, 0), .z = 2, .page_size = 16},
    {"no queries", TOKENS(0, 130)},
    {"no sequences", TOKENS(130, 130), .is_empty = true, .h = 2},
    {"no sequences", TOKENS(130, 130), .is_empty = true, .h = 2, .packs_keys = true},
    {"no heads", TOKENS(130, 130), .is_empty = true, .z = 2},
    {"many tiles", TOKENS(700, 900), .repeat = true},
    {"many tiles", TOKENS(1030, 1030), .h = 2, CAUSAL, .repeat = true},
    {"many sequences", TOKENS(900, 1000), .z = 70, .packs_keys = true, CAUSAL},
    {"many heads", TOKENS(20, 30), HEADS(3, 50, 1)},
    {"several launches", TOKENS(300, 140), HEADS(2, 3, 1), CAUSAL, .tiles_per_launch = 4},
    {"several launches", TOKENS(1, 2000), HEADS(3, 4, 2), .page_size = 16, .tiles_per_launch = 4},

    /* Bands. */
    {"the diagonal", TOKENS(200, 200), WINDOW(0, 0)},
    {"a band before the keys", TOKENS(140, 140), CAUSAL, .offset = -140, .hides_nans = true},
    {"a band after the keys", TOKENS(140, 140), WINDOW(9, 0), .offset = 149, .hides_nans = true},
    {"a narrow band", TOKENS(130, 1500), WINDOW(20, 3), .offset = 777, .hides_nans = true},
    {NULL, TOKENS(140, 140), CAUSAL, .offset = INT64_C(1) << 60},
    {NULL, TOKENS(140, 140), CAUSAL, .offset = -(INT64_C(1) << 60), .has_sinks = true},
    {NULL, TOKENS(140, 140), WINDOW((INT64_C(1) << 40) + 9, 5), .offset = INT64_C(1) << 40},
    {NULL, TOKENS(140, 140), WINDOW(INT64_MAX - 1, INT32_MAX), .z = 2, .has_lengths = true},

    /* Decoding, where the keys are split. */
    {"decoding", TOKENS(1, 20001), .group = 4, .repeat = true},
    {"decoding", TOKENS(1, 4097), HEADS(2, 8, 8), .has_lengths = true, .has_sinks = true},
    {"decoding", TOKENS(4, 5000), .group = 4, CAUSAL, .offset = 4996},
    {"decoding", TOKENS(1, 9000), HEADS(3, 2, 2), .page_size = 16, .lengths = TABLE(9000, 3, 0),
     .hides_nans = true, .repeat = true},
    {"decoding", TOKENS(2, 6000), .group = 7, .page_size = 48, CAUSAL, .has_sinks = true},
    {"decoding", TOKENS(1, 6000), .group = 2, .page_size = 16, WINDOW(100, 0), .hides_nans = true},
    {"decoding", TOKENS(1, 3000), .group = 71},
    {"decoding", TOKENS(1, 3000), HEADS(2, 8, 4), .page_size = 32,
     .workspace_bytes = LEAST_WORKSPACE},
    {"a chunk of a prompt", TOKENS(33, 3000), .group = 2, CAUSAL, .has_lengths = true},
    {"a chunk of a prompt", TOKENS(130, 5000), CAUSAL, .offset = 4870, .repeat = true},
    {"prompts beside decoding", TOKENS(303, 700), HEADS(5, 2, 2), CAUSAL, .page_size = 16,
     .query_starts = TABLE(0, 1, 201, 202, 202, 303), .hides_nans = true, .repeat = true},

    /* Forced splits give the longer of the packed sequences their own pass. */
    {"two passes", TOKENS(500, 1200), HEADS(6, 4, 2), CAUSAL, .splits = 3, .has_sinks = true,
     .query_starts = TABLE(3, 10, 280, 280, 290, 430, 495), .hides_nans = true,
     .key_starts = TABLE(5, 69, 470, 800, 801, 1130, 1195), .repeat = true},
    {"two passes", TOKENS(400, 900), HEADS(3, 30, 1), .splits = 9, .has_lengths = true,
     .key_starts = TABLE(0, 20, 870, 900), .workspace_bytes = LEAST_WORKSPACE},
    {"two passes", TOKENS(400, 900), .z = 5, .splits = 2,
     .key_starts = TABLE(0, 900, 900, 900, 900, 900),
     .plants = {PLANT(KEY_STARTS, 0, 2, 0), PLANT(KEY_STARTS, 0, 4, 0)}},

    /* Views. */
    {NULL, TOKENS(140, 150), HEADS(2, 4, 2), ALL_FOUR(HEADS_INSIDE | ALIGN_16), .spare_tokens = 50},
    {NULL, TOKENS(140, 150), .h = 2, ALL_FOUR(UNFENCED), .others = UNFENCED},
    {NULL, TOKENS(140, 150), HEADS(2, 2, 1), ALL_FOUR(REVERSED_BATCH)},
    {NULL, TOKENS(140, 150), .h = 2, ALL_FOUR(REVERSED_ROWS), CAUSAL},
    {NULL, TOKENS(140, 150), HEADS(2, 2, 1), .q = SAME_ROWS, .k = SAME_BATCH, .v = OVERLAPPING},
    {NULL, TOKENS(140, 150), .h = 2, ALL_FOUR(TRANSPOSED), .others = TRANSPOSED, CAUSAL,
     MASKED(RANDOM_MASK, BOOL, 0)},
    {NULL, TOKENS(140, 150), .k = TRANSPOSED},
    {NULL, TOKENS(140, 150), .out = ALIGN_2, .out_dtype = F16},
    {NULL, TOKENS(140, 150), .out = STEPPED, .out_dtype = F32},
    {NULL, TOKENS(140, 150), .q = ALIGN_2, .k = ALIGN_4, .v = ALIGN_8, .out = ALIGN_4},
    {NULL, TOKENS(140, 150), .q = PLUS_1},
    {NULL, TOKENS(140, 150), .v = PLUS_2},
    {NULL, TOKENS(280, 300), HEADS(2, 2, 1), .q = REVERSED, .k = STEPPED, .v = STEPPED | REVERSED,
     .out = STEPPED | REVERSED, .others = STEPPED | REVERSED, .packs_keys = true,
     .has_lengths = true, .has_sinks = true, MASKED(RANDOM_MASK, BOOL, ANY_HEAD)},
    {NULL, TOKENS(1, 1500), HEADS(2, 4, 2), .page_size = 16, .k = TRANSPOSED, .v = REVERSED,
     .others = TRANSPOSED | REVERSED, .has_sinks = true},
    {NULL, TOKENS(140, 150), .h = 2, MASKED(RANDOM_MASK, F32, 0), .others = STEPPED | REVERSED},
    {NULL, TOKENS(140, 150), .h = 2, MASKED(RANDOM_MASK, BOOL, ANY_KEY)},
    {NULL, TOKENS(140, 150), MASKED(RANDOM_MASK, F16, ANY_Z | ANY_HEAD | ANY_ROW)},

    /* Bad entries. The other sequences, and the rows that don't see a bad page, must be right. */
    {NULL, TOKENS(70, 100), .z = 3, .has_lengths = true, .plants = {PLANT(KEY_LENGTHS, 0, 1, -1)}},
    {NULL, TOKENS(70, 100), .z = 3, .has_lengths = true, .has_sinks = true,
     .plants = {PLANT(KEY_LENGTHS, 0, 0, 101), PLANT(KEY_LENGTHS, 0, 2, INT32_MIN)}},
    {NULL, TOKENS(1, 2000), .z = 3, .page_size = 16,
     .plants = {PLANT(KEY_LENGTHS, 0, 0, 2001), PLANT(KEY_LENGTHS, 0, 2, INT32_MAX)}},
    {NULL, TOKENS(2, 2000), .z = 3, .page_size = 16, .lengths = TABLE(2000, 1999, 1500),
     .plants = {PLANT(PAGE_TABLE, 0, 77, -1), PLANT(PAGE_TABLE, 2, 0, 376)}},
    {NULL, TOKENS(8, 160), .z = 2, .page_size = 4, .lengths = TABLE(160, 160), WINDOW(50, 0),
     .plants = {PLANT(PAGE_TABLE, 0, 39, INT32_MAX), PLANT(PAGE_TABLE, 1, 3, INT32_MIN)}},
    {NULL, TOKENS(140, 160), .page_size = 16, .lengths = TABLE(160), CAUSAL,
     .plants = {PLANT(PAGE_TABLE, 0, 6, 11)}},
    {NULL, TOKENS(300, 200), .z = 4, .packs_keys = true,
     .query_starts = TABLE(0, 90, 150, 220, 300), .plants = {PLANT(QUERY_STARTS, 0, 2, 40)}},
    {NULL, TOKENS(300, 200), .z = 4, .packs_keys = true,
     .query_starts = TABLE(0, 90, 150, 220, 300),
     .plants = {PLANT(QUERY_STARTS, 0, 0, INT32_MIN), PLANT(QUERY_STARTS, 0, 4, 301)}},
    {NULL, TOKENS(300, 200), .z = 4, .packs_keys = true,
     .query_starts = TABLE(0, 90, 150, 220, 300), .plants = {PLANT(QUERY_STARTS, 0, 2, INT32_MAX)}},
    {NULL, TOKENS(300, 200), .z = 4, .key_starts = TABLE(0, 50, 100, 150, 200),
     .plants = {PLANT(KEY_STARTS, 0, 2, 49), PLANT(KEY_STARTS, 0, 4, 201)}},
    {NULL, TOKENS(300, 200), .z = 4, .key_starts = TABLE(0, 50, 100, 150, 200),
     .plants = {PLANT(KEY_STARTS, 0, 0, INT32_MIN), PLANT(KEY_STARTS, 0, 3, INT32_MAX)}},
    {NULL, TOKENS(300, 200), .z = 4, .key_starts = TABLE(0, 50, 100, 150, 200), .has_lengths = true,
     .plants = {PLANT(KEY_LENGTHS, 0, 1, 51)}},
    {"rows before a bad start", TOKENS(300, 200), .z = 2, .packs_keys = true,
     .query_starts = TABLE(0, 90, 300), .plants = {PLANT(QUERY_STARTS, 0, 0, 301)}},
    {"rows after a bad start", TOKENS(300, 200), .z = 3, .packs_keys = true,
     .query_starts = TABLE(0, 90, 220, 300), .plants = {PLANT(QUERY_STARTS, 0, 3, 100)}},

    /* Values that only an option brings in. */
    {NULL, TOKENS(140, 150), .h = 3, .has_sinks = true,
     .plants = {PLANT(SINKS, 0, 0, -INFINITY), PLANT(SINKS, 0, 1, 60000)}},
    {NULL, TOKENS(140, 150), .h = 2, .has_sinks = true, .plants = {PLANT(SINKS, 0, 1, NAN)}},
    {NULL, TOKENS(140, 150), MASKED(RANDOM_MASK, F32, 0), CAUSAL,
     .plants = {PLANT(MASK, 100, 99, NAN), PLANT(MASK, 70, 71, NAN)}},
    {NULL, TOKENS(140, 150), MASKED(RANDOM_MASK, F32, 0), CAUSAL,
     .plants = {PLANT(MASK, 100, 9, 3e38), PLANT(MASK, 70, 71, INFINITY)}},
    {NULL, TOKENS(140, 300), .z = 2, MASKED(LOWEST_PADDING, F32, ANY_HEAD | ANY_ROW)},
    {NULL, TOKENS(140, 150), .softcap = 50},
    {NULL, TOKENS(140, 150), .softcap = -30, .gain = 6},
    {NULL, TOKENS(140, 150), .softcap = 1e30f},
    {NULL, TOKENS(140, 150), .softcap = 1e-30f},
};

/* Enough tiles that each work-group of a large GPU takes several, of uneven lengths. */
static const attention_case large_cases[] = {
    {NULL, TOKENS(257, 260), HEADS(9, 24, 4), .repeat = true},
    {NULL, TOKENS(520, 520), HEADS(7, 16, 8), CAUSAL, .has_lengths = true, .hides_nans = true},
    {NULL, TOKENS(9000, 9000), HEADS(40, 6, 3), CAUSAL, .packs_keys = true},
    {NULL, TOKENS(700, 700), HEADS(6, 16, 8), .layout = {128, .mask = UNEVEN}, .repeat = true},
    {NULL, TOKENS(640, 640), HEADS(6, 16, 8), .layout = {64, .mask = EIGHTH_FULL}},
    {NULL, TOKENS(1, 200), HEADS(150, 8, 2), .page_size = 16, .hides_nans = true},
};

static void sweep_layouts(sweep_context *context)
{
    for (int block = 8; block <= 128; block *= 2) {
        for (sweep_mask mask = HALF_FULL; mask <= UNEVEN; mask++) {
            const attention_case spec = {TOKENS(2 * block + 130 - 2 * mask, 3 * block + 131 - mask),
                                         .h = 2,
                                         .layout = {block, mask, mask == FIRST_ROW},
                                         .is_causal = mask == FULL,
                                         .softcap = block == 32 && mask % 2 == 0 ? 3 : 0,
                                         .hides_nans = mask != FULL,
                                         .repeat = mask == UNEVEN};
            offer_at(context, spec, 64, 64);
            if (block >= 64)
                offer_at(context, spec, 128, 128);
        }
    }
}

/* ---- Values ---- */

/* Each path that a row can take, for the tables below. */
static const attention_case paths[] = {
    {TOKENS(140, 300), .d = 64, .dv = 64},
    {TOKENS(200, 200), .d = 128, .dv = 128, CAUSAL},
    {TOKENS(140, 200), .d = 64, .dv = 64, MASKED(RANDOM_MASK, BOOL, 0), WINDOW(70, 50)},
    {TOKENS(140, 200), .d = 64, .dv = 64, MASKED(RANDOM_MASK, F32, 0), .has_sinks = true},
    {TOKENS(130, 150), .d = 128, .dv = 128, MASKED(RANDOM_MASK, F16, 0)},
    {TOKENS(200, 200), .d = 64, .dv = 64, .layout.block = 16},
    {TOKENS(260, 260), .d = 64, .dv = 64, .layout.block = 64, CAUSAL},
    {TOKENS(200, 200), .d = 64, .dv = 64, .z = 2, .packs_keys = true},
    {TOKENS(140, 300), .d = 64, .dv = 64, CAUSAL, .splits = 3, .has_sinks = true},
    {TOKENS(70, 140), .d = 13, .dv = 5, CAUSAL, .offset = 70},
    {TOKENS(8, 2000), .d = 64, .dv = 64, .group = 2, WINDOW(1900, 0), .offset = 1997},
    {TOKENS(2, 2000), .d = 64, .dv = 64, .group = 2, .page_size = 16},
};

static void sweep_logits(sweep_context *context)
{
    static const attention_case kinds[] = {
        {"peaked logits", .gain = 4},
        {"huge logits", SCALED(1e9f)},
        {"huge logits", SCALED(1e29f)},
        {"huge logits", .gain = 1e15f},
        {"very negative logits", .values = NEGATIVE_LOGITS, .gain = 8},
        {"very negative logits", .values = NEGATIVE_LOGITS, SCALED(1e28f)},
        {"rising logits", .values = RISING_LOGITS},
        {"falling logits", .values = FALLING_LOGITS},
    };
    for (int i = 0; i < SWEEP_COUNT(paths); i++) {
        for (const attention_case *kind = kinds; kind < kinds + SWEEP_COUNT(kinds); kind++) {
            attention_case spec = paths[i];
            spec.name = kind->name;
            spec.values = kind->values;
            spec.gain = kind->gain;
            spec.has_scale = kind->has_scale;
            spec.scale = kind->scale;
            attention_offer(context, spec);
        }
    }
}

/* On most paths, some rows of a tile see key 100 and the others don't. */
static void sweep_nans(sweep_context *context)
{
    static const attention_plant plants[][2] = {
        {PLANT(Q, 1, 2, NAN)},
        {PLANT(K, 100, 4, NAN)},
        {PLANT(K, 100, 4, INFINITY)},
        {PLANT(V, 100, 4, NAN)},
        {PLANT(V, 100, 0, INFINITY), PLANT(V, 135, 3, -INFINITY)},
    };
    for (int i = 0; i < SWEEP_COUNT(paths); i++) {
        for (int j = 0; j < SWEEP_COUNT(plants) && !paths[i].page_size; j++) {
            attention_case spec = paths[i];
            spec.plants[0] = plants[j][0];
            spec.plants[1] = plants[j][1];
            attention_offer(context, spec);
        }
    }
}

/* ---- Inputs that broke other libraries, with results that were worked out by hand ---- */

double attention_one_three_and_nans(int64_t token)
{
    return token < 2 ? 1 + 2 * (double)token : NAN;
}

double attention_five_seven_one_three(int64_t token)
{
    return (double)((5 + 2 * token) % 8);
}

static double from_zero(int64_t token)
{
    return (double)token;
}

static double from_one(int64_t token)
{
    return (double)token + 1;
}

static const attention_case known_cases[] = {
    {"unused slots", TOKENS(1, 16), .page_size = 16, .lengths = TABLE(2),
     .value_of = attention_one_three_and_nans, RESULTS(2)},
    {"empty sequences", TOKENS(2, 4), .z = 3, .query_starts = TABLE(0, 0, 1, 2),
     .key_starts = TABLE(0, 2, 4, 4), .value_of = attention_five_seven_one_three, RESULTS(2, 0)},
    {"fewer queries than keys", TOKENS(2, 5), CAUSAL, .offset = 3, .value_of = from_one,
     RESULTS(2.5, 3)},
    {"more queries than keys", TOKENS(3, 2), CAUSAL, .offset = -1,
     .value_of = attention_one_three_and_nans, RESULTS(0, 1, 2)},
    {"a finite mask", TOKENS(1, 2), MASKED(LOWEST_FLOATS, F32, 0),
     .value_of = attention_one_three_and_nans, RESULTS(2)},
    {"the first tiles masked", TOKENS(600, 600), MASKED(LAST_TEN_KEYS, F32, ANY_ROW),
     .value_of = from_zero, RESULTS(594.5)},

    /* The same with enough rows for the largest tiles. */
    {"unused slots", TOKENS(130, 16), .lengths = TABLE(2), .value_of = attention_one_three_and_nans,
     RESULTS(2)},
    {"empty sequences", TOKENS(260, 4), .z = 3, .query_starts = TABLE(0, 0, 259, 260),
     .key_starts = TABLE(0, 2, 4, 4), .value_of = attention_five_seven_one_three, RESULTS(2, 0)},
    {"more queries than keys", TOKENS(130, 2), CAUSAL, .offset = -128,
     .value_of = attention_one_three_and_nans, RESULTS(0, 1, 2)},
    {"a finite mask", TOKENS(130, 2), MASKED(LOWEST_FLOATS, F32, 0),
     .value_of = attention_one_three_and_nans, RESULTS(2)},
};

static double fragile_term(int64_t token)
{
    (void)token;
    return FRAGILE_TERM;
}

/* A packed sequence with nearly all the keys, and too many for one sum. */
static void sweep_long_sequence(sweep_context *context, bool is_gpu)
{
    const attention_case exact = {"one long sequence",
                                  TOKENS(1600, 40070),
                                  .z = 24,
                                  .query_starts = TABLE([23] = 3, 1600),
                                  .key_starts = TABLE([23] = 40000, 40070),
                                  .value_of = fragile_term};
    offer_at(context, exact, 1, 1);
    /* For tensor cores. A short sequence's larger results would hide this one's errors. */
    const attention_case normal = {"one long sequence", TOKENS(8400, 250000), .z = 128,
                                   .query_starts = TABLE([127] = 520, 8400),
                                   .key_starts = TABLE([127] = 250000, 250000)};
    if (is_gpu)
        offer_at(context, normal, 64, 64);
}

static void sweep(sweep_context *context)
{
    for (int i = 0; i < SWEEP_COUNT(known_cases); i++)
        offer_at(context, known_cases[i], 1, 1);
    const bool is_gpu = context->info.kind != PORTILE_DEVICE_CPU && !sweep_is_oclgrind(context);
    sweep_long_sequence(context, is_gpu);
    for (int64_t d = 64; d <= 128; d *= 2) {
        for (int i = 0; i < SWEEP_COUNT(known_cases); i++)
            offer_at(context, known_cases[i], d, d);
        for (int i = 0; i < SWEEP_COUNT(cases); i++)
            offer_at(context, cases[i], d, d);
        for (int i = 0; is_gpu && i < SWEEP_COUNT(large_cases); i++)
            offer_at(context, large_cases[i], d, d);
    }
    attention_sweep_lengths(context, false);
    sweep_widths(context);
    sweep_layouts(context);
    sweep_logits(context);
    sweep_nans(context);
    attention_sweep_pairs(context, false);
    attention_sweep_growth(context);
    merge_attention_sweep(context);
}

static void generate(generator *g)
{
    if (draw_chance(g, 6))
        merge_attention_generate(g);
    else
        attention_generate(g, false);
}

/* An OpenCL device has no thread pool of ours, and would compile for seconds. */
static void contend(sweep_context *context, int seed)
{
    if (sweep_is_host(context))
        attention_run_case(context, &(attention_case){TOKENS(seed % 2 ? 1 : 100, 300 + seed),
                                                      .h = 2, .d = 16, .dv = 16, .dtype = F32});
}

const op_group attention_group = {"attention", sweep, generate, 4, contend};
