/* The search's decisions, in an executor whose clock and timings are made up. */
#include "bench/tune/search.h"
#include "tests/support.h"

#include <math.h>
#include <stdlib.h>

/* A tile's m is its place in `fakes`. */
enum { MODEL, FIRST, SECOND, THIRD, STORED, PLACES };
enum { ROUNDS = 7, BUDGET = 1000 };

typedef struct fake {
    double ms;
    double race_ms[2], neighbour_ms; /* 0 means `ms` */
    double spread;                   /* between one round and the next */
    int best_slices;                 /* which halve the time */
    verdict answers[ASK_CHECK + 1];  /* LATE never answers */
    int asked[ASK_CHECK + 1];
} fake;

/* The state of one forked test. */
static fake fakes[PLACES];
static survey surveyed;
static double made_up_time;
static tuner run;

static double read_clock(void)
{
    return made_up_time;
}

static double time_of(const ptl_cl_choice *choice, double other_ms)
{
    const fake *one = &fakes[choice->tile.m];
    const bool is_halved = choice->slices && choice->slices == one->best_slices;
    return (other_ms > 0 ? other_ms : one->ms) / (is_halved ? 2 : 1);
}

static void make_up_race(const request *asked, race_times *race)
{
    race->rounds = ROUNDS;
    for (int i = 0; i < asked->choice_count; i++) {
        const fake *one = &fakes[asked->choices[i].tile.m];
        const bool is_neighbour = strcmp(asked->subject.workload, "neighbour") == 0;
        const double other_ms =
            is_neighbour ? one->neighbour_ms : one->race_ms[one->asked[ASK_RACE] > 1];
        for (int round = 0, step = -ROUNDS / 2; round < ROUNDS; round++, step++)
            race->ms[i][round] = time_of(&asked->choices[i], other_ms) + step * one->spread;
    }
}

static void answer_in_a_second(executor *self, const request *asked, double deadline, reply *answer)
{
    (void)self;
    fake *one = &fakes[asked->choices[0].tile.m];
    one->asked[asked->asked]++;
    *answer = (reply){.status = made_up_time + 1 > deadline ? LATE : one->answers[asked->asked]};
    made_up_time = answer->status == LATE ? deadline : made_up_time + 1;
    if (answer->status != ANSWERED) {
        SET_TEXT(answer->note, "made to fail");
    } else if (asked->asked == ASK_SURVEY) {
        answer->found = surveyed;
    } else if (asked->asked == ASK_SCREEN) {
        answer->screened.ms = time_of(asked->choices, 0);
        answer->screened.slices = asked->choices[0].slices ? asked->choices[0].slices : 4;
    } else if (asked->asked == ASK_RACE) {
        make_up_race(asked, &answer->race);
    }
}

static void compile_in_a_second(executor *self, const request *asked, int count, double deadline)
{
    (void)asked;
    ck_assert_int_le(count, self->batch);
    made_up_time = fmin(made_up_time + 1, deadline);
}

/* The model's choice takes 10 ms, and unless a test says otherwise the others take 20. */
static void set_up(void)
{
    static executor made_up = {read_clock, answer_in_a_second, compile_in_a_second, 2};
    run = (tuner){.where = &made_up, .deadline = BUDGET};
    made_up_time = 0;
    surveyed = (survey){.own.tile = {.unit = "fma", .m = MODEL},
                        .neighbours = {{.workload = "neighbour"}}};
    for (int place = MODEL; place < PLACES; place++) {
        fakes[place] = (fake){.ms = place == MODEL ? 10 : 20};
        if (place != MODEL)
            surveyed.candidates.tiles[surveyed.candidates.count++] =
                (ptl_tile){.unit = "fma", .m = place};
    }
}

static void tear_down(void)
{
    free(run.changes);
}

static finding search_one_of(size_t workloads)
{
    const bench_case subject = {.workload = "made-up", .task.k = 4096};
    finding made = search_workload(&run, &subject, workloads);
    free(made.attempts);
    made.attempts = NULL;
    ck_assert_double_le(made_up_time, run.deadline);
    return made;
}

static void assert_winner(int place)
{
    ck_assert_int_eq(search_one_of(1).concluded, TUNED);
    ck_assert_uint_eq(run.change_count, 1);
    ck_assert_int_eq(run.changes[0].choice.tile.m, place);
    ck_assert_int_gt(fakes[place].asked[ASK_CHECK], 0);
}

static void store_an_entry(double ms)
{
    surveyed.stored.choice.tile = (ptl_tile){.unit = "fma", .m = STORED};
    fakes[STORED].ms = ms;
}

FIXTURE(set_up, tear_down)

TEST(the_fastest_wins)
{
    fakes[FIRST].ms = 9;
    fakes[SECOND].ms = 8;
    assert_winner(SECOND);
    ck_assert(!run.saw_fault);
}

static const fake doubtful[] = {
    {.ms = 9.8},                      /* within the margin */
    {.ms = 5, .race_ms = {11, 11}},   /* lucky when screened */
    {.ms = 5, .race_ms = {5, 10}},    /* and in its first race */
    {.ms = 9, .spread = 0.6},         /* lost in the noise */
    {.ms = 5, .neighbour_ms = 10.01}, /* slows another workload of its class */
    {.ms = 5, .answers[ASK_SCREEN] = UNFIT},
};

LOOP_TEST(a_doubtful_gain_changes_nothing, COUNT(doubtful))
{
    surveyed.neighbour_count = 1;
    fakes[FIRST] = doubtful[_i];
    ck_assert_int_eq(search_one_of(1).concluded, KEPT);
    ck_assert_uint_eq(run.change_count, 0);
    ck_assert(!run.saw_fault);
}

LOOP_TEST(a_wrong_or_hanging_candidate_is_reported_and_the_next_wins, 6)
{
    static const question stages[] = {ASK_SCREEN, ASK_RACE, ASK_CHECK};
    fakes[FIRST].ms = 1;
    fakes[FIRST].answers[stages[_i / 2]] = _i % 2 ? LATE : FAULTY;
    fakes[THIRD].ms = 9;
    assert_winner(THIRD);
    ck_assert(run.saw_fault);
}

TEST(slices_are_searched_too)
{
    surveyed.can_split = true;
    fakes[FIRST] = (fake){.ms = 9, .best_slices = 8};
    assert_winner(FIRST);
    ck_assert_int_eq(run.changes[0].choice.slices, 8);
}

TEST(a_stored_entry_must_be_beaten_too)
{
    store_an_entry(5);
    fakes[FIRST].ms = 4.9;
    ck_assert_int_eq(search_one_of(1).concluded, KEPT);
    ck_assert_uint_eq(run.change_count, 0);
    fakes[FIRST].ms = 4;
    assert_winner(FIRST);
}

LOOP_TEST(a_stored_entry_that_is_slower_or_wrong_is_removed, 2)
{
    store_an_entry(_i ? 5 : 11);
    fakes[STORED].answers[ASK_SCREEN] = _i ? FAULTY : ANSWERED;
    ck_assert_int_eq(search_one_of(1).concluded, UNTUNED);
    ck_assert_uint_eq(run.change_count, 1);
    ck_assert_ptr_null(run.changes[0].choice.tile.unit);
}

TEST(a_glob_narrows_the_candidates)
{
    run.globs = (const char *[]){"fma 3x*"};
    run.glob_count = 1;
    fakes[FIRST].ms = 1;
    fakes[THIRD].ms = 9;
    assert_winner(THIRD);
    ck_assert_int_eq(fakes[FIRST].asked[ASK_SCREEN], 0);
}

LOOP_TEST(no_deadline_lets_an_unchecked_tile_through, 14)
{
    run.deadline = _i + 0.5;
    fakes[FIRST] = (fake){.ms = 1, .answers[ASK_CHECK] = FAULTY};
    ck_assert_int_ne(search_one_of(1).concluded, TUNED);
    ck_assert_uint_eq(run.change_count, 0);
    ck_assert(!run.saw_fault || fakes[FIRST].asked[ASK_CHECK] > 0);
}

TEST(a_workload_leaves_time_for_the_rest)
{
    surveyed.candidates.count = PTL_CL_SPACE_SIZE;
    for (size_t i = 0; i < PTL_CL_SPACE_SIZE; i++)
        surveyed.candidates.tiles[i] = (ptl_tile){.unit = "fma", .m = FIRST};
    const finding made = search_one_of(10);
    ck_assert_double_le(made_up_time, BUDGET / 10.0);
    ck_assert(made.tried > 10 && made.tried < made.candidates);
}
