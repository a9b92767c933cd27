/* Cases in which every two of attention's options meet, wherever the unit serves that pair. They
 * are found greedily, and are the same on every run. */
#include "attention_trial.h"

enum {
    KEYS,
    LENGTHS,
    PACKS,
    MASK,
    BAND,
    OFFSET,
    SOFTCAP,
    SINKS,
    GROUP,
    SHARED,
    LSE, /* or backward, d_lse */
    SCALE,
    OUT_TYPE,
    DECODES,
    VIEW,
    HIDES,
    WIDTH,
    SPLITS, /* or backward, the gradients that are absent */
    OPTIONS
};
enum { MOST_LEVELS = 11, DRAWS = 400, CANDIDATES = 20 };

/* clang-format off */
static const struct {
    int page_size, block;
    bool is_packed;
} keys[MOST_LEVELS] = {
    {0}, {.is_packed = true},
    {.page_size = 1}, {.page_size = 16}, {.page_size = 24}, {.page_size = 256},
    {.block = 8}, {.block = 16}, {.block = 32}, {.block = 64}, {.block = 128}};

static const struct {
    attention_mask kind;
    portile_dtype dtype;
    unsigned axes;
} masks[] = {
    {0},
    {RANDOM_MASK, PORTILE_BOOL, 0},
    {RANDOM_MASK, PORTILE_BOOL, ANY_Z | ANY_HEAD},
    {PADDING_MASK, PORTILE_BOOL, ANY_HEAD | ANY_ROW},
    {RANDOM_MASK, BF16, ANY_HEAD},
    {RANDOM_MASK, F16, ANY_Z | ANY_ROW},
    {RANDOM_MASK, F32, ANY_Z}};

static const int levels[OPTIONS] = {
    [KEYS] = MOST_LEVELS, [LENGTHS] = 2, [PACKS] = 2, [MASK] = SWEEP_COUNT(masks), [BAND] = 5,
    [OFFSET] = 3, [SOFTCAP] = 2, [SINKS] = 2, [GROUP] = 3, [SHARED] = 4, [LSE] = 2, [SCALE] = 4,
    [OUT_TYPE] = 3, [DECODES] = 2, [VIEW] = 3, [HIDES] = 2, [WIDTH] = 2, [SPLITS] = 2};
/* clang-format on */

typedef struct mix {
    int level[OPTIONS];
} mix;

static bool is_allowed(const int *level, bool is_backward)
{
    const bool shares_keys = level[SHARED] > 1;
    if (level[PACKS] && level[SHARED] == 1)
        return false;
    if (keys[level[KEYS]].block)
        return !level[PACKS];
    if (keys[level[KEYS]].page_size)
        return level[LENGTHS] && !shares_keys && !is_backward;
    if (keys[level[KEYS]].is_packed)
        return level[PACKS] && !shares_keys;
    return level[LENGTHS] || !level[PACKS];
}

static void set_sizes(const int *level, sweep_random *random, attention_case *spec)
{
    static const int groups[] = {1, 2, 3};
    static const int heads[] = {2, 4, 3};
    spec->z = 2 + level[PACKS];
    spec->h = heads[level[GROUP]];
    spec->group = groups[level[GROUP]];
    spec->d = spec->dv = 64 << level[WIDTH];
    spec->m =
        level[DECODES] ? 1 + sweep_random_below(random, 4) : 100 + sweep_random_below(random, 99);
    spec->n = (level[DECODES] ? 1100 : 160) + 4 * sweep_random_below(random, 40);
    spec->n += sweep_random_below(random, 3) == 0;
    spec->m *= spec->packs_queries ? spec->z : 1;
    spec->n *= spec->packs_keys ? spec->z : 1;
}

/* A decoding row stands among the last keys, so that its band holds some. */
static void set_band(const int *level, sweep_random *random, attention_case *spec)
{
    enum { NONE, CAUSAL, CAUSAL_WINDOW, BOTH_SIDES, RIGHT_SIDE };
    static const int signs[] = {0, 1, -1};
    const int band = level[BAND];
    spec->is_causal = band == CAUSAL || band == CAUSAL_WINDOW;
    spec->has_left = band == CAUSAL_WINDOW || band == BOTH_SIDES;
    spec->has_right = band == BOTH_SIDES || band == RIGHT_SIDE;
    spec->left = sweep_random_below(random, level[DECODES] ? 700 : 150);
    spec->right = sweep_random_below(random, 90);
    spec->offset = signs[level[OFFSET]] * (1 + sweep_random_below(random, 70));
    if (level[DECODES] && spec->offset > 0 && !spec->has_lengths && !spec->packs_keys)
        spec->offset += 1000;
}

static void turn_backward(const int *level, attention_case *spec)
{
    spec->is_backward = true;
    spec->has_d_lse = level[LSE];
    spec->lacks = (unsigned)level[SPLITS];
    spec->lacks_lse = false;
    spec->splits = 0;
    spec->d_out = spec->gradients = spec->q;
}

static attention_case case_of(const mix *chosen, bool is_backward)
{
    static const unsigned shared[] = {0, 1 << ATTENTION_Q, 1 << ATTENTION_K | 1 << ATTENTION_V,
                                      1 << ATTENTION_V};
    static const float scales[] = {0, 0.2f, 0, -0.15f};
    const int *level = chosen->level;
    sweep_random random = {sweep_hash(chosen, sizeof *chosen)};
    attention_case spec = {.page_size = keys[level[KEYS]].page_size,
                           .layout.block = keys[level[KEYS]].block,
                           .packs_keys = keys[level[KEYS]].is_packed,
                           .has_lengths = level[LENGTHS],
                           .packs_queries = level[PACKS],
                           .mask = masks[level[MASK]].kind,
                           .mask_dtype = masks[level[MASK]].dtype,
                           .mask_axes = masks[level[MASK]].axes,
                           .softcap = level[SOFTCAP] ? 2.5f : 0,
                           .has_sinks = level[SINKS],
                           .shared = shared[level[SHARED]],
                           .lacks_lse = level[LSE],
                           .has_scale = level[SCALE],
                           .scale = scales[level[SCALE]],
                           .out_dtype = F32 + level[OUT_TYPE],
                           .spare_tokens = level[VIEW] == 2 ? 11 : 0,
                           .splits = 3 * level[SPLITS],
                           .hides_nans = level[HIDES]};
    spec.q = spec.k = spec.v = spec.out = level[VIEW] == 1 ? HEADS_INSIDE : PACKED;
    spec.layout.has_one_head = sweep_random_below(&random, 3) == 0;
    set_sizes(level, &random, &spec);
    set_band(level, &random, &spec);
    if (is_backward)
        turn_backward(level, &spec);
    return spec;
}

typedef struct search {
    sweep_context *context;
    bool is_backward;
    sweep_random random;
    bool has_met[OPTIONS * MOST_LEVELS][OPTIONS * MOST_LEVELS];
} search;

static int count_levels(const search *state, int option)
{
    return option == SPLITS && state->is_backward ? 7 : levels[option];
}

static int count_new_pairs(search *state, const mix *candidate, bool marks)
{
    int count = 0;
    for (int a = 0; a < OPTIONS; a++) {
        for (int b = a + 1; b < OPTIONS; b++) {
            bool *has_met = &state->has_met[a * MOST_LEVELS + candidate->level[a]]
                                           [b * MOST_LEVELS + candidate->level[b]];
            count += !*has_met;
            *has_met |= marks;
        }
    }
    return count;
}

/* Runs the mix with these two that has the most new pairs, among a few that are drawn. */
static void make_meet(search *state, int first, int second)
{
    mix best = {0};
    int most = 0;
    for (int draw = 0, found = 0; draw < DRAWS && found < CANDIDATES; draw++) {
        mix drawn;
        for (int option = 0; option < OPTIONS; option++)
            drawn.level[option] =
                (int)sweep_random_below(&state->random, count_levels(state, option));
        drawn.level[first / MOST_LEVELS] = first % MOST_LEVELS;
        drawn.level[second / MOST_LEVELS] = second % MOST_LEVELS;
        if (!is_allowed(drawn.level, state->is_backward) ||
            !attention_is_served(state->context, case_of(&drawn, state->is_backward)))
            continue;
        found++;
        const int count = count_new_pairs(state, &drawn, false);
        best = count > most ? drawn : best;
        most = count > most ? count : most;
    }
    if (most > 0) {
        count_new_pairs(state, &best, true);
        attention_offer(state->context, case_of(&best, state->is_backward));
    }
}

static bool exists(const search *state, int place)
{
    return place % MOST_LEVELS < count_levels(state, place / MOST_LEVELS);
}

void attention_sweep_pairs(sweep_context *context, bool is_backward)
{
    search state = {.context = context, .is_backward = is_backward};
    for (int first = 0; first < OPTIONS * MOST_LEVELS; first++)
        for (int second = first; exists(&state, first) && second < OPTIONS * MOST_LEVELS; second++)
            if (exists(&state, second) && second / MOST_LEVELS > first / MOST_LEVELS &&
                !state.has_met[first][second])
                make_meet(&state, first, second);
}
