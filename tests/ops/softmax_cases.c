/* The cases for softmax. Each runs forward and backward, in every family that suits it. */
#include "softmax_trial.h"
#include "tests/sweep/draw.h"

#define MN(rows, cols) .m = (rows), .n = (cols)
#define BLOCKS(rows, cols, side) MN((rows) * (side), (cols) * (side)), .block = (side)
#define SCALED(value) .has_scale = true, .scale = (value)
#define CAUSAL(offset) .is_causal = true, .query_offset = (offset)

/* Rows just below, at and just above each of these, where kernels change their method. */
static const int64_t lengths[] = {4, 8, 16, 32, 64, 128, 256, 1024, 4096, 8192, 16384, 32768};

/* Each of these runs at every length of `telling_lengths`, or under every one of `layouts`. */
static const softmax_case variations[] = {
    {.logits = ENORMOUS},
    {.logits = ENORMOUS, SCALED(-1e4f)},
    {.logits = SLOPED, .place = OVER_INPUT},
    {.logits = MOSTLY_GONE},
    {.logits = MOSTLY_GONE, .zero_masked_rows = true, .place = OVER_D_OUT},
    {.logits = SPOILT, .zero_masked_rows = true},
    {.logits = SPOILT, CAUSAL(2)},
    {SCALED(0), CAUSAL(0)},
    {SCALED(-0.37f), CAUSAL(-3), .place = OVER_INPUT},
    {SCALED(0.125f), CAUSAL(-2), .zero_masked_rows = true},
    {.input = TRANSPOSED, .d_out = REVERSED, .result = STEPPED, .relative = TRANSPOSED},
    {.input = STEPPED | REVERSED,
     .d_out = TRANSPOSED,
     .result = TRANSPOSED | REVERSED,
     .relative = STEPPED | REVERSED},
    {.input = ALIGN_16, .d_out = ALIGN_16, .result = ALIGN_16, .relative = ALIGN_4},
    {.input = UNFENCED, .d_out = UNFENCED, .result = UNFENCED, .relative = UNFENCED},
};

static const int64_t telling_lengths[] = {24, 1000, 33000};

static const softmax_case layouts[] = {
    {NULL, BLOCKS(3, 4, 8), .batch = SHAPE(1, 2)},
    {NULL, BLOCKS(2, 40, 16), .mask = UNEVEN},
};

static const softmax_case named[] = {
    {"a vector", MN(1, 40), .is_vector = true},
    {"a vector", MN(1, 5000), .is_vector = true, CAUSAL(4321)},
    {"many rows", MN(3001, 8), .batch = SHAPE(3), .repeat = true},
    {"many rows", MN(3001, 7), .batch = SHAPE(3), CAUSAL(-2996), .zero_masked_rows = true},
    {"many rows", MN(2051, 1)},
    {"several launches", MN(1701, 5), CAUSAL(-1696), .tiles_per_launch = 1},
    {"several launches", MN(1100, 8), .tiles_per_launch = 1},
    {"several launches", MN(1, 9001), .is_vector = true, .tiles_per_launch = 1},
    {"many rows", MN(49, 49), .batch = SHAPE(7), CAUSAL(0), .place = OVER_INPUT},
    {"many rows", MN(43, 197), .batch = SHAPE(3), .place = OVER_D_OUT},
    {"many rows", MN(70, 520), .batch = SHAPE(2, 2), .repeat = true},
    {"many axes", MN(2, 8), .batch = SHAPE(2, 1, 3, 2, 1, 2), .input = REVERSED_BATCH},
    {"heads inside", MN(9, 200), .batch = SHAPE(2, 3), .input = HEADS_INSIDE,
     .result = REVERSED_ROWS},
    {"a shared input", MN(5, 16), .batch = SHAPE(2, 3), .input_batch = SHAPE(3)},
    {"a shared input", MN(5, 304), .batch = SHAPE(2, 3), .input_batch = SHAPE(2, 1)},
    {"rows in step", MN(5, 303), .batch = SHAPE(3), .input = REVERSED_ROWS | PLUS_1,
     .d_out = REVERSED_ROWS | PLUS_1, .result = REVERSED_ROWS | PLUS_1, CAUSAL(298)},
    {"equal logits", MN(3, 300), .input = SAME_COLS},
    {"one column", MN(5, 1), .batch = SHAPE(2)},
    {"no rows", MN(0, 8), .batch = SHAPE(2)},
    {"no columns", MN(3, 0), .extent = 5},
    {"no batches", MN(3, 8), .batch = SHAPE(2, 0)},

    {"faint weights", MN(9, 48), .logits = FAINT},
    {"faint weights", MN(4, 301), .logits = FAINT},
    {"faint weights", MN(2, 20000), .logits = FAINT},
    {"faint weights", BLOCKS(2, 4, 8), .logits = FAINT},
    {"faint weights", BLOCKS(1, 20, 16), .logits = FAINT},
    /* What is subnormal on the way need not be so in the end, and what is huge need not overflow.
     */
    {"faint weights", MN(4, 48), .logits = FAINT, .d_out_exponent = 100},
    {"faint weights", MN(4, 304), .logits = FAINT, .d_out_exponent = 100},
    {"faint gradients", MN(4, 48), .d_out_exponent = -122, SCALED(-300)},
    {"faint gradients", MN(4, 304), .d_out_exponent = -122, SCALED(300)},
    {"faint gradients", MN(4, 48), .d_out_exponent = -115, SCALED(0.01f)},
    {"faint gradients", MN(4, 304), .d_out_exponent = -115, SCALED(-0.01f)},

    {"very long rows", MN(3, 300000), .repeat = true},
    {"very long rows", MN(2, 300001), .logits = SLOPED, CAUSAL(170000), .place = OVER_INPUT,
     .workspace_bytes = LEAST_WORKSPACE},
    {"very long rows", MN(2, 300000), .logits = MOSTLY_GONE, .zero_masked_rows = true},
    {"a mask that ends in the fringe", MN(40, 9001), CAUSAL(0)},
    /* Too many for a large GPU to slice. */
    {"long rows, whole", MN(140, 45001), .logits = SLOPED, CAUSAL(36000), .place = OVER_INPUT},
    {"a last slice of one entry", MN(2, 32769), .logits = MOSTLY_GONE},
    /* The loop for CPU devices holds 448 vectors of a row. */
    {"just held", MN(2, 7168), .logits = SLOPED},
    {"not quite held", MN(2, 7172), .logits = SLOPED, .place = OVER_INPUT},
    {"live entries just held", MN(3, 7200), CAUSAL(7166)},
    {"live entries just held", BLOCKS(1, 449, 8), .mask = FULL, CAUSAL(3580), .place = OVER_INPUT},
    {"many long rows", MN(270, 4200), .place = OVER_D_OUT},

    {"a square", MN(40, 40), CAUSAL(0), .batch = SHAPE(2)},
    {"a square", MN(264, 264), CAUSAL(0)},
    {"decoding", MN(1, 2000), CAUSAL(1500), .batch = SHAPE(2, 4)},
    {"a chunk of a prompt", MN(20, 520), CAUSAL(500)},
    {"nothing masked", MN(3, 40), CAUSAL(INT64_C(1) << 40)},
    {"everything masked", MN(3, 400), CAUSAL(-(INT64_C(1) << 40))},

    {"E below N", MN(24, 24), .extent = 7, .batch = SHAPE(2)},
    {"E at N", MN(24, 24), .extent = 24, CAUSAL(0), SCALED(0.3f)},
    {"E above N", MN(24, 24), .extent = 47, .query_offset = 23},
    {"E of 1", MN(9, 16), .extent = 1, .query_offset = -2},
    {"E below N", MN(5, 600), .extent = 301, .query_offset = 450, SCALED(0)},
    {"E at N", MN(5, 600), .extent = 600, CAUSAL(595)},
    {"E above N", MN(5, 600), .extent = 2000, CAUSAL(300), .batch = SHAPE(2)},
    {"shared by a batch", MN(6, 16), .extent = 21, .query_offset = 10, .batch = SHAPE(2, 3),
     .relative_batch = SHAPE(3)},
    {"shared by all rows", MN(6, 304), .extent = 310, CAUSAL(298), .batch = SHAPE(2, 3),
     .relative_batch = SHAPE(2, 1), .has_one_relative_row = true},

    {NULL, BLOCKS(5, 7, 8), .batch = SHAPE(2, 3), .repeat = true},
    {NULL, BLOCKS(4, 3, 16), .batch = SHAPE(2, 2), CAUSAL(0)},
    {NULL, BLOCKS(3, 12, 32), .batch = SHAPE(1, 2), CAUSAL(290), .repeat = true},
    {NULL, BLOCKS(1, 17, 8), .mask = FULL},
    {NULL, BLOCKS(2, 1, 32), .mask = FULL},
    {NULL, BLOCKS(2, 1, 64), .mask = FULL},
    {NULL, BLOCKS(3, 5, 64), .mask = UNEVEN, CAUSAL(100)},
    {NULL, BLOCKS(2, 3, 128), .mask = UNEVEN, SCALED(0.125f), .place = OVER_INPUT},
    {"empty block rows", BLOCKS(3, 3, 16), .mask = EMPTY_LINES, .batch = SHAPE(2, 2)},
    {"empty block rows", BLOCKS(3, 30, 16), .mask = FIRST_ROW, .batch = SHAPE(1, 2)},
    {"no blocks", BLOCKS(2, 3, 16), .mask = ALL_ZERO, .batch = SHAPE(2, 2)},
    {"no blocks", BLOCKS(2, 3, 8), .mask = ALL_ZERO, .batch = SHAPE(2, 3), .one_head_layout = true},
    {"no batches", BLOCKS(2, 3, 16), .batch = SHAPE(0, 2)},
    {"very uneven rows", BLOCKS(3, 4200, 8), .mask = UNEVEN, .repeat = true},
    {"scattered blocks", BLOCKS(4, 300, 8), .mask = EIGHTH_FULL, CAUSAL(1500)},
    {"one layout", BLOCKS(3, 4, 8), .batch = SHAPE(2, 3), .one_head_layout = true,
     .input_batch = SHAPE(1, 3)},
    {"one layout", BLOCKS(2, 50, 16), .batch = SHAPE(2, 2), .one_head_layout = true,
     .input = HEADS_INSIDE, .result = REVERSED_BATCH},
    {"Triton's relative logits", BLOCKS(4, 4, 16), .extent = 64, CAUSAL(0), .batch = SHAPE(2, 2)},
    {"E above N", BLOCKS(2, 40, 16), .extent = 700, .query_offset = 610, .batch = SHAPE(2, 2),
     .relative_batch = SHAPE(1, 2)},
    {"shared by all rows", BLOCKS(3, 4, 8), .extent = 9, .query_offset = 4, .batch = SHAPE(2, 2),
     .relative_batch = SHAPE(2, 1), .has_one_relative_row = true},
};

#define ONE_ROW(e) .extent = (e), .has_one_relative_row = true
#define OF_BATCH(...) .relative_batch = SHAPE(__VA_ARGS__)
#define TIGHT .workspace_bytes = LEAST_WORKSPACE

/* The gradients of relative logits that rows share. Few kernels serve them all, so they run once.
 */
static const softmax_case sums[] = {
    {"over rows", MN(37, 29), ONE_ROW(65), .query_offset = 28, .place = OVER_INPUT},
    {"over rows", MN(150, 3), ONE_ROW(200), .query_offset = 1, SCALED(0), .repeat = true},
    {"over rows", MN(40, 40), ONE_ROW(5), CAUSAL(0), .batch = SHAPE(3), .logits = FAINT},
    {"over rows", MN(8, 24), ONE_ROW(40), CAUSAL(9), .logits = SPOILT},
    {"over rows", MN(9, 24), ONE_ROW(3), .query_offset = INT64_C(1) << 60},
    {"over rows", MN(9, 24), ONE_ROW(40), .query_offset = 20, .d_out_exponent = 100},
    {"over rows", MN(9, 24), ONE_ROW(40), .query_offset = 20, .d_out_exponent = -122},
    {"over rows", MN(3, 17000), ONE_ROW(17100), CAUSAL(16990), .place = OVER_D_OUT},
    {"over everything", MN(20, 20), ONE_ROW(39), .query_offset = 19, .batch = SHAPE(3, 4),
     OF_BATCH(1), .tiles_per_launch = 1, .place = OVER_D_OUT, .repeat = true},
    {"over everything", MN(300, 300), ONE_ROW(300), CAUSAL(0), .batch = SHAPE(5), OF_BATCH(1),
     .repeat = true},
    {"over some axes", MN(3, 8), ONE_ROW(9), .query_offset = 6, .batch = SHAPE(2, 3, 2, 2, 3),
     OF_BATCH(3, 1, 2, 1), .input = TRANSPOSED, .d_out = REVERSED, .relative = STEPPED | REVERSED},
    {"over some axes", MN(3, 8), .extent = 9, .query_offset = 6, .batch = SHAPE(2, 3, 2, 2, 3),
     OF_BATCH(2, 1, 2, 1, 3), .input_batch = SHAPE(3, 2, 1, 3), .relative = TRANSPOSED},
    {"over a batch", MN(1, 12), .extent = 12, CAUSAL(11), .batch = SHAPE(200), OF_BATCH(1),
     .repeat = true},
    {"over a batch", MN(70, 24), .extent = 30, CAUSAL(-2), .batch = SHAPE(2), OF_BATCH(1),
     .zero_masked_rows = true, .place = OVER_INPUT},
    {"over no rows", MN(0, 8), ONE_ROW(5), .batch = SHAPE(2)},
    {"over no batches", MN(3, 8), .extent = 5, .batch = SHAPE(2, 0), OF_BATCH(2, 1)},
    {"over no columns", MN(3, 0), ONE_ROW(5)},
    {"in rounds of columns", MN(4, 16), ONE_ROW(600000), .query_offset = 300000, TIGHT,
     .place = OVER_INPUT},
    {"in rounds of columns", MN(2, 1100000), ONE_ROW(1100000), CAUSAL(1099998), TIGHT,
     .place = OVER_D_OUT},
    {"in rounds of sharers", MN(3, 2), ONE_ROW(4), .query_offset = 1, .batch = SHAPE(180001),
     OF_BATCH(1), TIGHT, .place = OVER_INPUT},
    {"in rounds of targets", MN(3, 2), .extent = 4, .query_offset = 1, .batch = SHAPE(180001),
     OF_BATCH(1), TIGHT},

    {"over everything", BLOCKS(5, 4, 8), ONE_ROW(71), .query_offset = 31, .batch = SHAPE(2, 3),
     OF_BATCH(1), .place = OVER_INPUT, .repeat = true},
    {"over everything", BLOCKS(3, 3, 16), ONE_ROW(40), CAUSAL(3), .batch = SHAPE(2, 2), OF_BATCH(1),
     .one_head_layout = true, .mask = EMPTY_LINES, SCALED(0), .tiles_per_launch = 1},
    {"over rows", BLOCKS(2, 3, 32), ONE_ROW(100), CAUSAL(37), .batch = SHAPE(2, 2), .mask = UNEVEN,
     .input = TRANSPOSED, .d_out = REVERSED, .relative = STEPPED, .logits = FAINT},
    {"over rows", BLOCKS(2, 2, 128), ONE_ROW(500), .query_offset = 250, .mask = FULL},
    {"over rows", BLOCKS(2, 2, 8), ONE_ROW(9), .query_offset = -(INT64_C(1) << 60)},
    {"over rows and Z", BLOCKS(3, 4, 8), ONE_ROW(30), .query_offset = 11, .batch = SHAPE(3, 2),
     OF_BATCH(2), .input_batch = SHAPE(1, 2)},
    {"over Z", BLOCKS(3, 4, 8), .extent = 30, CAUSAL(5), .batch = SHAPE(3, 2), OF_BATCH(2),
     .place = OVER_D_OUT},
    {"over heads", BLOCKS(3, 4, 8), .extent = 60, .query_offset = 31, .batch = SHAPE(2, 3),
     OF_BATCH(2, 1)},
    {"over heads", BLOCKS(3, 4, 8), .extent = 20, .query_offset = 9, .batch = SHAPE(2, 3),
     OF_BATCH(2, 1), .one_head_layout = true},
    {"over no blocks", BLOCKS(2, 3, 8), ONE_ROW(9), .batch = SHAPE(2, 2), OF_BATCH(1),
     .mask = ALL_ZERO},
    {"in rounds of sharers", BLOCKS(3, 1, 8), ONE_ROW(31), .query_offset = 7, .mask = FIRST_ROW,
     .batch = SHAPE(7400, 3), OF_BATCH(1), TIGHT},
};

/* With the types, these choices make a family: the cases that share a compiled kernel. */
enum { BACKWARD = 1, SPARSE = 2, SHORT_ROWS = 4, RELATIVE = 8, ALIGNED = 16, FAMILIES = 32 };

enum { VECTOR = 4, LONGEST_SHORT_ROW = 128, MOST_LOGITS_IF_SMALL = 5000 };

/* Where compiling is slow, or work is limited as on an emulator, only a subset of families runs. */
static bool is_sparing(const sweep_context *context)
{
    return sweep_compiles_slowly(context) || context->request->max_work;
}

static bool can_be_aligned(const softmax_case *spec)
{
    return spec->n % VECTOR == 0 && !((spec->input | spec->d_out | spec->result) &
                                      (TRANSPOSED | STEPPED | REVERSED_COLS | SAME_COLS));
}

static bool suits(int family, const softmax_case *spec)
{
    return !(family & SPARSE) == !spec->block &&
           !(family & SHORT_ROWS) == (spec->n > LONGEST_SHORT_ROW) &&
           ((family & RELATIVE) || !spec->extent) && (!(family & ALIGNED) || can_be_aligned(spec));
}

/* `types` has a digit in base 3 for each tensor. */
static void run_in_family(sweep_context *context, int family, int types, softmax_case spec)
{
    spec.is_backward = family & BACKWARD;
    spec.types.input = F32 + types % 3;
    spec.types.result = F32 + types / 3 % 3;
    spec.types.relative = F32 + types / 9 % 3;
    spec.types.d_out = F32 + types / 27;
    if ((family & RELATIVE) && !spec.extent) {
        spec.extent = spec.n / 2 + 1;
        spec.query_offset = spec.is_causal ? spec.query_offset : 2 * spec.n / 3;
    }
    if (!(family & ALIGNED) && can_be_aligned(&spec)) {
        const sweep_form misalignment = spec.result & UNFENCED ? PLUS_1 : ALIGN_2;
        /* One unaligned tensor is enough, and they take turns at being it. */
        if (spec.place != APART || spec.m % 2)
            spec.result |= misalignment;
        else if (spec.is_backward && spec.n % 16)
            spec.d_out |= misalignment;
        else
            spec.input |= misalignment;
    }
    softmax_run_case(context, &spec);
}

enum { ALL_ALIKE = 1 + 3 + 9 + 27, TYPE_MIXES = 81 };

/* A large case gets one type, as does every case when sparing, and the rarer kernels of a GPU.
 * "cpu" has no aligned form, so there it doesn't run in those families either. */
static void run_case(sweep_context *context, int family, const softmax_case *spec)
{
    const bool is_large = op_shape_count(&spec->batch) * spec->m * spec->n > MOST_LOGITS_IF_SMALL;
    if (!suits(family, spec) || (is_large && (family & ALIGNED) && sweep_is_host(context)))
        return;
    const bool gets_every_type =
        !is_large && !is_sparing(context) &&
        (sweep_is_host(context) || (family & (ALIGNED | RELATIVE)) == ALIGNED);
    /* Half of the families get f32, which shows the most. */
    const int own_type =
        (family + family / SPARSE + family / ALIGNED) % 2 ? 1 + family / SHORT_ROWS % 2 : 0;
    for (int type = 0; type < 3; type++)
        if (gets_every_type || type == own_type)
            run_in_family(context, family, type * ALL_ALIKE, *spec);
}

static void run_variations(sweep_context *context, int family, const softmax_case *sizes)
{
    for (int i = 0; i < SWEEP_COUNT(variations); i++) {
        softmax_case spec = variations[i];
        spec.m = sizes->m;
        spec.n = sizes->n;
        spec.batch = sizes->batch;
        spec.block = sizes->block;
        spec.mask = sizes->mask;
        run_case(context, family, &spec);
    }
}

static void run_mixed_types(sweep_context *context, int family)
{
    const bool is_odd = !(family & (ALIGNED | SPARSE));
    const softmax_case spec = {"mixed types", MN(8, (family & SHORT_ROWS ? 24 : 264) + is_odd),
                               .block = family & SPARSE ? 8 : 0, .mask = FULL};
    const int mixes = family & BACKWARD ? TYPE_MIXES : TYPE_MIXES / 3;
    /* Each mix is a kernel on a GPU, so there a family gets just one. */
    if (!sweep_is_host(context)) {
        run_in_family(context, family, (7 * family + 5) % mixes, spec);
        return;
    }
    for (int types = 0; types < mixes; types++)
        if ((family & RELATIVE) || types / 9 % 3 == 0)
            run_in_family(context, family, types, spec);
}

/* Such rows have methods of their own: short ones are staged, and long ones may have a fringe. */
static bool is_plain_on_gpu(const sweep_context *context, int family)
{
    return !(family & (SPARSE | RELATIVE)) &&
           (context->gpu_configuration || context->info.kind != PORTILE_DEVICE_CPU ||
            sweep_is_oclgrind(context));
}

/* The brief sweep leaves some kernels to Oclgrind, as their cases are small enough for it. */
static bool leaves_small_cases(const sweep_context *context)
{
    return context->request->is_brief && context->gpu_configuration;
}

static void run_family(sweep_context *context, int family)
{
    const int step = family & ALIGNED ? VECTOR : 1;
    for (int i = 0; i < SWEEP_COUNT(lengths); i++)
        for (int64_t n = lengths[i] - step; n <= lengths[i] + step; n += step)
            run_case(context, family, &(softmax_case){NULL, MN(n < 2000 ? 5 : 2, n)});
    /* With an odd length, each of the four rows starts at another place in a vector. */
    const bool tries_odd = !(family & ALIGNED) && is_plain_on_gpu(context, family);
    for (int i = 0; i < SWEEP_COUNT(telling_lengths); i++)
        for (int64_t n = telling_lengths[i]; n <= telling_lengths[i] + tries_odd; n++)
            run_variations(context, family, &(softmax_case){NULL, MN(4, n)});
    for (int i = 0; i < SWEEP_COUNT(layouts); i++)
        run_variations(context, family, &layouts[i]);
    for (int i = 0; i < SWEEP_COUNT(named); i++)
        run_case(context, family, &named[i]);
    if (!is_sparing(context) || (is_plain_on_gpu(context, family) && !leaves_small_cases(context)))
        run_mixed_types(context, family);
}

/* Where compiling is slow, they keep to f32. */
static void run_sums(sweep_context *context)
{
    for (int i = 0; i < SWEEP_COUNT(sums); i++) {
        run_in_family(context, BACKWARD | ALIGNED, 0, sums[i]);
        if (!is_sparing(context) && !sums[i].workspace_bytes)
            run_in_family(context, BACKWARD | ALIGNED, i % 2 ? ALL_ALIKE : 2 + 9 * 2, sums[i]);
    }
}

/* Two quarters of the families, in each of which any two choices meet. They have opposite alignment
 * and relative logits, so each case runs in at least one. */
static bool is_in_quarter(int family, bool is_second)
{
    const bool is_backward = family & BACKWARD;
    const bool is_sparse = family & SPARSE;
    const bool is_short = family & SHORT_ROWS;
    return !(family & RELATIVE) == (is_backward ^ is_sparse ^ is_short ^ is_second) &&
           !(family & ALIGNED) == (is_backward ^ is_short ^ is_second);
}

/* All kinds of staged and fringed rows run too. The brief sweep leaves the first quarter of the
 * GPU's kernels to Oclgrind. */
static bool is_in_subset(const sweep_context *context, int family)
{
    if (is_plain_on_gpu(context, family) &&
        (family & SHORT_ROWS ? !leaves_small_cases(context) : !(family & ALIGNED)))
        return true;
    return (is_in_quarter(family, false) && !leaves_small_cases(context)) ||
           (is_in_quarter(family, true) && !sweep_is_oclgrind(context));
}

static void sweep(sweep_context *context)
{
    /* A matrix unit passes softmax on to a plain one. */
    if (context->kind != PLAIN_UNIT)
        return;
    for (int family = 0; family < FAMILIES; family++)
        if (sweep_owns(context, family) && (!is_sparing(context) || is_in_subset(context, family)))
            run_family(context, family);
    if (sweep_owns(context, FAMILIES))
        run_sums(context);
}

static void draw_softmax_sizes(generator *g, softmax_case *spec)
{
    spec->block = draw_chance(g, 2) ? draw_block(g) : 0;
    spec->batch = spec->block ? draw_heads(g) : draw_batch(g, PORTILE_MAX_RANK - 2);
    spec->input_batch =
        spec->block ? draw_shared_heads(g, &spec->batch, false) : draw_broadcast(g, &spec->batch);
    spec->relative_batch = draw_broadcast(g, &spec->batch);
    draw_lengths(g, (int64_t *[]){&spec->m, &spec->n}, (int64_t[]){300, INT64_MAX}, 2);
    if (spec->block) {
        spec->m = whole_blocks(spec->m, spec->block);
        spec->n =
            whole_blocks(spec->n < 1024 ? spec->n : 1024 + spec->n / spec->block, spec->block);
        spec->mask = (sweep_mask)draw_below(g, UNEVEN + 1);
        spec->one_head_layout = draw_chance(g, 2);
    }
    spec->is_vector = spec->batch.rank == 0 && spec->m == 1 && draw_chance(g, 2);
}

static void generate(generator *g)
{
    static const float scales[] = {0.125f, -1, 0, 3};
    draw_room(g, 1 << 12);
    softmax_case spec = {.name = g->name, .repeat = g->repeat};
    spec.is_backward = draw_chance(g, 2);
    draw_softmax_sizes(g, &spec);
    spec.types.input = draw_kernel_dtype(g);
    spec.types.d_out = draw_kernel_dtype(g);
    spec.types.result = draw_kernel_dtype(g);
    spec.types.relative = draw_kernel_dtype(g);
    spec.input = draw_form(g, OP_INPUT);
    spec.d_out = draw_form(g, OP_INPUT);
    spec.result = draw_form(g, OP_OUTPUT) | (g->spares_kernels ? STEPPED : PACKED);
    spec.relative = draw_form(g, spec.is_backward ? OP_OUTPUT : OP_INPUT);
    if (g->spares_kernels || draw_chance(g, 2))
        spec.extent = 1 + draw_below(g, 2 * spec.n + 9);
    spec.has_one_relative_row = draw_chance(g, 4);
    spec.is_causal = draw_chance(g, 2);
    if (draw_chance(g, 2))
        spec.query_offset = draw_below(g, spec.n + 2 * spec.m + 1) - spec.m;
    if (draw_chance(g, 30))
        spec.query_offset = (draw_below(g, 3) - 1) * (INT64_C(1) << 60);
    spec.zero_masked_rows = draw_chance(g, 2);
    spec.has_scale = draw_chance(g, 2);
    spec.scale = DRAW_FROM(g, scales);
    spec.logits = draw_chance(g, 2) ? SPREAD : (softmax_logits)draw_below(g, SPOILT + 1);
    if (draw_chance(g, 3))
        spec.place = (softmax_place)draw_below(g, OVER_D_OUT + 1);
    softmax_run_case(g->context, &spec);
}

/* An OpenCL device has no thread pool of ours, and would compile for seconds. */
static void contend(sweep_context *context, int seed)
{
    if (sweep_is_host(context))
        softmax_run_case(context, &(softmax_case){MN(seed % 2 ? 1 : 64, seed % 2 ? 70000 : 1100),
                                                  .types = {F32, F32, F32, F32},
                                                  .is_backward = seed / 2 % 2});
}

const op_group softmax_group = {"softmax", sweep, generate, 4, contend};
