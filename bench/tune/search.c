#include "search.h"

#include "bench/system/system.h"

#include <math.h>
#include <stdlib.h>

/* With less than this a search gets nowhere, so it is better to leave the last workloads out. */
#define LEAST_SHARE_SECONDS 5.0
#define SCREENING_PART 0.6 /* of a workload's share; the finals get the rest */
/* An answer that takes longer than both of these together is taken for a hang. */
#define PATIENCE_SECONDS 60.0
#define PATIENCE_CALLS 200

enum { FINALISTS = 3, RACES_TO_WIN = 2, LEAST_SLICE_K = 64 };

/* The places in a race. */
enum { CHALLENGER, MODEL, INCUMBENT };

typedef struct search {
    tuner *run;
    finding *made;
    survey found;
    reply answer;
    ptl_cl_choice incumbent; /* the class's entry so far; with no unit if there is none */
    double call_seconds;     /* of the model's choice; infinite until it has been timed */
    double screening_ends, share_ends;
} search;

choice_name name_choice(const ptl_cl_choice *choice)
{
    const ptl_tile *tile = &choice->tile;
    choice_name name = {"the library's choice"};
    char slices[24] = "";
    if (choice->slices)
        SET_TEXT(slices, " slices %d", choice->slices);
    if (tile->unit)
        SET_TEXT(name.text, "%s %dx%dx%d part %dx%d stages %d resident %d%s", tile->unit, tile->m,
                 tile->n, tile->k, tile->warp_m, tile->warp_n, tile->stages, tile->occupancy,
                 slices);
    return name;
}

static double now(const search *s)
{
    return s->run->where->now();
}

static double deadline_for_an_answer(const search *s)
{
    return fmin(s->run->deadline, now(s) + PATIENCE_SECONDS + PATIENCE_CALLS * s->call_seconds);
}

static request request_for(const search *s, question asked, const ptl_cl_choice *choice)
{
    return (request){asked, s->made->subject, s->found.products, {*choice}, 1};
}

static bool ask(search *s, const request *asked)
{
    static const char *const doing[] = {[ASK_SURVEY] = "preparing",
                                        [ASK_SCREEN] = "timing",
                                        [ASK_RACE] = "racing",
                                        [ASK_CHECK] = "checking"};
    reply *answer = &s->answer;
    if (now(s) >= s->run->deadline) {
        answer->status = LATE;
        SET_TEXT(answer->note, "the time ran out");
        return false;
    }
    progress_step(s->run->shown, doing[asked->asked], name_choice(asked->choices).text);
    const double deadline = deadline_for_an_answer(s);
    s->run->where->ask(s->run->where, asked, deadline, answer);
    if (answer->status == LATE && deadline < s->run->deadline) {
        answer->status = FAULTY;
        SET_TEXT(answer->note, "it seems to hang");
    }
    s->run->saw_fault |= answer->status == FAULTY;
    return answer->status == ANSWERED;
}

/* Asks on an attempt's behalf, and notes a failure there. */
static bool ask_about(search *s, attempt *one, const request *asked)
{
    if (ask(s, asked))
        return true;
    one->status = s->answer.status;
    SET_TEXT(one->note, "%s", s->answer.note);
    return false;
}

/* ---- Screening ---- */

static const attempt *screen(search *s, ptl_cl_choice choice)
{
    finding *made = s->made;
    made->attempts = must_grow(made->attempts, made->attempt_count, sizeof(attempt));
    attempt *one = &made->attempts[made->attempt_count++];
    *one = (attempt){.choice = choice, .ms = INFINITY};
    const request asked = request_for(s, ASK_SCREEN, &choice);
    if (ask_about(s, one, &asked)) {
        one->ms = s->answer.screened.ms;
        one->slices = s->answer.screened.slices;
    }
    return one;
}

static bool is_same_choice(const ptl_cl_choice *x, const ptl_cl_choice *y)
{
    return ptl_cl_same_tile(&x->tile, &y->tile) && x->slices == y->slices;
}

static bool is_wanted(const search *s, const ptl_cl_choice *choice)
{
    bool matches = s->run->glob_count == 0;
    for (size_t i = 0; i < s->run->glob_count; i++)
        matches |= matches_glob(s->run->globs[i], name_choice(choice).text);
    return matches && !is_same_choice(choice, &s->incumbent);
}

/* In batches, each compiled side by side. One that may not end in time isn't begun. */
static void screen_tiles(search *s)
{
    executor *where = s->run->where;
    finding *made = s->made;
    const ptl_cl_space *space = &s->found.candidates;
    request *wanted = must_allocate(space->count, sizeof *wanted);
    for (size_t i = 0; i < space->count; i++) {
        const ptl_cl_choice choice = {space->tiles[i], 0};
        if (is_wanted(s, &choice))
            wanted[made->candidates++] = request_for(s, ASK_COMPILE, &choice);
    }
    double compile_seconds = 0;
    while (made->tried < made->candidates && now(s) + compile_seconds < s->screening_ends) {
        const size_t first = made->tried;
        const int count = (int)ptl_min(where->batch, (int64_t)(made->candidates - first));
        const double start = now(s);
        progress_step(s->run->shown, "compiling", name_choice(wanted[first].choices).text);
        where->compile(where, &wanted[first], count, deadline_for_an_answer(s));
        compile_seconds = now(s) - start;
        do
            screen(s, wanted[made->tried++].choices[0]);
        while (made->tried < first + (size_t)count && now(s) < s->screening_ends);
    }
    free(wanted);
}

/* Around the slices that the fastest tile got from the model. */
static void screen_slices(search *s)
{
    const attempt *best = s->made->attempts;
    for (size_t i = 1; i < s->made->attempt_count; i++)
        if (s->made->attempts[i].ms < best->ms)
            best = &s->made->attempts[i];
    const ptl_tile tile = best->choice.tile.unit ? best->choice.tile : s->found.own.tile;
    const int given = best->slices;
    const int others[] = {given / 2, given * 3 / 4, given * 3 / 2, given * 2, given * 4};
    const int64_t most = ptl_min(s->made->subject.task.k / LEAST_SLICE_K, PTL_CL_MAX_SLICES);
    const double ends = (s->screening_ends + s->share_ends) / 2;
    for (size_t i = 0; i < COUNT_OF(others) && now(s) < ends; i++) {
        const ptl_cl_choice choice = {tile, others[i]};
        if (others[i] >= 1 && others[i] <= most && others[i] != given &&
            (i == 0 || others[i] != others[i - 1]) && is_wanted(s, &choice))
            screen(s, choice);
    }
}

/* ---- The finals ---- */

static double median(const race_times *race, int racer)
{
    return race->ms[racer][race->rounds / 2];
}

/* By the margin, and by more than the noise: the middle halves of their rounds don't overlap. */
static bool beats(const race_times *race, int winner, int loser)
{
    const int quartile = race->rounds / 4;
    return median(race, winner) * WINNING_MARGIN <= median(race, loser) &&
           race->ms[winner][race->rounds - 1 - quartile] < race->ms[loser][quartile];
}

/* NULL if it couldn't be run. */
static const race_times *race(search *s, attempt *challenger, const bench_case *subject)
{
    request asked = request_for(s, ASK_RACE, &challenger->choice);
    asked.subject = *subject;
    asked.choices[INCUMBENT] = s->incumbent;
    asked.choice_count = s->incumbent.tile.unit ? INCUMBENT + 1 : MODEL + 1;
    return ask_about(s, challenger, &asked) ? &s->answer.race : NULL;
}

static int current_place(const search *s)
{
    return s->incumbent.tile.unit ? INCUMBENT : MODEL;
}

static bool wins_races(search *s, attempt *challenger, double *before_ms, double *after_ms)
{
    for (int i = 0; i < RACES_TO_WIN; i++) {
        const race_times *times = race(s, challenger, &s->made->subject);
        if (!times)
            return false;
        if (!beats(times, CHALLENGER, MODEL) || !beats(times, CHALLENGER, current_place(s))) {
            SET_TEXT(challenger->note, "not clearly faster in a race");
            return false;
        }
        *before_ms = median(times, current_place(s));
        *after_ms = median(times, CHALLENGER);
    }
    return true;
}

static bool spares_neighbours(search *s, attempt *challenger)
{
    for (int i = 0; i < s->found.neighbour_count; i++) {
        const bench_case *neighbour = &s->found.neighbours[i];
        const race_times *times = race(s, challenger, neighbour);
        if (!times)
            return false;
        if (median(times, CHALLENGER) >
            fmin(median(times, MODEL), median(times, current_place(s)))) {
            SET_TEXT(challenger->note, "it would slow %s", neighbour->workload);
            return false;
        }
    }
    return true;
}

static ptl_cl_tuned *find_change(const tuner *run, const ptl_cl_class *products)
{
    for (size_t i = 0; i < run->change_count; i++)
        if (ptl_cl_compare_classes(&run->changes[i].products, products) == 0)
            return &run->changes[i];
    return NULL;
}

static void adopt(search *s, ptl_cl_choice choice, double before_ms, double after_ms)
{
    tuner *run = s->run;
    ptl_cl_tuned *entry = find_change(run, &s->found.products);
    if (!entry) {
        run->changes = must_grow(run->changes, run->change_count, sizeof *entry);
        entry = &run->changes[run->change_count++];
    }
    *entry = (ptl_cl_tuned){.products = s->found.products, .choice = choice};
    SET_TEXT(entry->workload, "%s", s->made->subject.workload);
    s->made->concluded = choice.tile.unit ? TUNED : UNTUNED;
    s->made->choice = choice;
    s->made->before_ms = before_ms;
    s->made->after_ms = after_ms;
}

static bool try_finalist(search *s, attempt *challenger)
{
    const request check = request_for(s, ASK_CHECK, &challenger->choice);
    double before_ms = 0;
    double after_ms = 0;
    if (!wins_races(s, challenger, &before_ms, &after_ms) || !ask_about(s, challenger, &check) ||
        !spares_neighbours(s, challenger)) {
        if (!*s->made->note)
            SET_TEXT(s->made->note, "best rival: %s", challenger->note);
        return false;
    }
    SET_TEXT(challenger->note, "the winner");
    adopt(s, challenger->choice, before_ms, after_ms);
    return true;
}

/* The fastest that has no note yet, if it looks faster than the current choice. */
static attempt *next_finalist(const search *s)
{
    attempt *best = NULL;
    for (size_t i = 1; i < s->made->attempt_count; i++) {
        attempt *one = &s->made->attempts[i];
        if (!*one->note && one->ms < s->made->before_ms && (!best || one->ms < best->ms))
            best = one;
    }
    return best;
}

/* The model's choice takes the challenger's place here, and is its own rival. */
static void review_incumbent(search *s)
{
    attempt model = {0};
    const race_times *times = race(s, &model, &s->made->subject);
    if (times && median(times, INCUMBENT) > fmax(median(times, CHALLENGER), median(times, MODEL)))
        adopt(s, model.choice, median(times, INCUMBENT), median(times, MODEL));
    else if (model.status == FAULTY)
        SET_TEXT(s->made->note, "%s", model.note);
}

/* The first finalist may run over the workload's share, or its screening would be wasted. */
static void hold_finals(search *s)
{
    for (int i = 0; i < FINALISTS && (i == 0 || now(s) < s->share_ends); i++) {
        attempt *challenger = next_finalist(s);
        if (challenger && try_finalist(s, challenger))
            return;
    }
    if (s->incumbent.tile.unit)
        review_incumbent(s);
}

/* ---- One workload ---- */

static bool time_current_choice(search *s)
{
    finding *made = s->made;
    const ptl_cl_tuned *changed = find_change(s->run, &s->found.products);
    const ptl_cl_choice entry = changed ? changed->choice : s->found.stored.choice;
    const double own_ms = screen(s, (ptl_cl_choice){0})->ms;
    if (isinf(own_ms))
        return false;
    s->call_seconds = own_ms / 1e3;
    made->concluded = KEPT;
    made->before_ms = made->after_ms = own_ms;
    if (!entry.tile.unit)
        return true;
    const attempt *stored = screen(s, entry);
    if (stored->status == UNFIT || stored->status == FAULTY) {
        adopt(s, (ptl_cl_choice){0}, own_ms, own_ms);
        return true;
    }
    made->choice = s->incumbent = entry;
    if (stored->status == ANSWERED) {
        made->before_ms = made->after_ms = stored->ms;
        SET_TEXT(made->attempts[1].note, "the stored choice");
    }
    return true;
}

static void run_search(search *s)
{
    const request asked = request_for(s, ASK_SURVEY, &(ptl_cl_choice){0});
    const bool is_surveyed = ask(s, &asked);
    if (is_surveyed)
        s->found = s->answer.found;
    if (!is_surveyed || !time_current_choice(s)) {
        SET_TEXT(s->made->note, "%s", s->answer.note);
        return;
    }
    s->made->flops = s->found.flops;
    screen_tiles(s);
    if (s->found.can_split)
        screen_slices(s);
    hold_finals(s);
}

finding search_workload(tuner *run, const bench_case *subject, size_t workloads_left)
{
    finding made = {.subject = *subject, .concluded = SKIPPED};
    search *s = must_allocate(1, sizeof *s);
    s->run = run;
    s->made = &made;
    s->call_seconds = INFINITY;
    const double start = now(s);
    const double left = run->deadline - start;
    const double share = fmin(left, fmax(left / (double)workloads_left, LEAST_SHARE_SECONDS));
    s->screening_ends = start + SCREENING_PART * share;
    s->share_ends = start + share;
    run_search(s);
    free(s);
    return made;
}
