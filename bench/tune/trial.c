#include "trial.h"

#include "tests/ops/gemm/tuned.h"

#include <math.h>

#define BURST_SECONDS 0.003
#define LONG_CALL_SECONDS 0.1 /* one such call is measure enough for a screening */

enum { BURSTS = 3, MOST_CALLS = 1000 };

double clock_seconds(void)
{
    return clock_ms() / 1e3;
}

/* Where a tuned tile can't serve, the library silently chooses another. */
static outcome prepare_choice(fixture *loaded, const request *asked, int index,
                              ptl_cl_dry_run *seen)
{
    const ptl_cl_choice *choice = &asked->choices[index];
    *seen = (ptl_cl_dry_run){.compiles = true};
    impose_choice(loaded->portile.where, &asked->products, choice);
    const outcome status = run_dry(loaded, seen);
    if (status == OUTCOME_OK && index == 0 && choice->tile.unit && !seen->plan.is_tuned)
        return explain(&loaded->portile, OUTCOME_REFUSED, "it doesn't build, or can't serve %s",
                       asked->subject.workload);
    return status;
}

static void keep_first_failure(void *user, const sweep_event *event)
{
    runner *self = user;
    if (event->outcome != SWEEP_PASSED && !*self->note)
        SET_TEXT(self->note, "%s", event->detail);
}

static outcome check_choice(fixture *loaded, const request *asked, bool is_thorough)
{
    runner *self = &loaded->portile;
    const ptl_cl_tuned entry = {.products = asked->products, .choice = asked->choices[0]};
    *self->note = '\0';
    sweep_check_entry(&(sweep_request){.report = keep_first_failure, .user = self},
                      self->where->device, &entry, is_thorough);
    return *self->note ? OUTCOME_WRONG : OUTCOME_OK;
}

static outcome time_calls(fixture *loaded, int calls, double *seconds_a_call)
{
    static int64_t next_set;
    runner *self = &loaded->portile;
    outcome status = OUTCOME_OK;
    const double start = clock_seconds();
    for (int i = 0; i < calls && status == OUTCOME_OK; i++)
        status = self->code->call(self, &loaded->current, next_set++ % loaded->current.sets);
    if (status == OUTCOME_OK)
        status = self->code->wait(self);
    *seconds_a_call = (clock_seconds() - start) / calls;
    return status;
}

/* The best of a few short bursts, each from rest: noise only ever adds time. */
static outcome screen(fixture *loaded, const request *asked, reply *answer)
{
    ptl_cl_dry_run seen;
    double best = 0;
    outcome status = prepare_choice(loaded, asked, 0, &seen);
    for (int warm_up = 0; warm_up < 2 && status == OUTCOME_OK; warm_up++)
        status = time_calls(loaded, 1, &best);
    for (int burst = 0; burst < BURSTS && status == OUTCOME_OK && best < LONG_CALL_SECONDS;
         burst++) {
        double seconds;
        sleep_ms((int)round(BURST_SECONDS * 1e3));
        status = time_calls(loaded, (int)fmin(ceil(BURST_SECONDS / best), MOST_CALLS), &seconds);
        best = fmin(best, seconds);
    }
    if (status == OUTCOME_OK && asked->choices[0].tile.unit)
        status = check_choice(loaded, asked, false);
    answer->screened.ms = best * 1e3;
    answer->screened.slices = seen.plan.slices;
    return status;
}

/* A racer's `state` is its entry. */
static outcome call_with_choice(runner *self, const job *current, int64_t loaded)
{
    const ptl_cl_tuned *entry = self->state;
    impose_choice(self->where, &entry->products, &entry->choice);
    return implementation_portile.call(self, current, loaded);
}

static outcome race(fixture *loaded, const request *asked, reply *answer)
{
    implementation code = implementation_portile;
    code.call = call_with_choice;
    ptl_cl_tuned entries[MAX_RACERS];
    runner racers[MAX_RACERS];
    measurement measurements[MAX_RACERS];
    for (int i = 0; i < asked->choice_count; i++) {
        ptl_cl_dry_run seen;
        const outcome status = prepare_choice(loaded, asked, i, &seen);
        if (status != OUTCOME_OK)
            return status;
        entries[i] = (ptl_cl_tuned){.products = asked->products, .choice = asked->choices[i]};
        racers[i] = (runner){.code = &code, .where = loaded->portile.where, .state = &entries[i]};
        measurements[i] = (measurement){.self = &racers[i], .current = loaded->current};
        SET_TEXT(measurements[i].row.implementation, "%s", code.name);
    }
    measure_in_rounds(measurements, asked->choice_count);
    for (int i = 0; i < asked->choice_count; i++) {
        const result *row = &measurements[i].row;
        if (row->status != OUTCOME_OK)
            return explain(&loaded->portile, row->status, "%s on %s: %s", row->kernel,
                           asked->subject.workload, row->note);
        answer->race.rounds = row->rounds;
        memcpy(answer->race.ms[i], measurements[i].round_ms, sizeof answer->race.ms[i]);
    }
    return OUTCOME_OK;
}

outcome trial_run(fixture *loaded, const request *asked, reply *answer)
{
    switch (asked->asked) {
    case ASK_SCREEN:
        return screen(loaded, asked, answer);
    case ASK_RACE:
        return race(loaded, asked, answer);
    case ASK_CHECK:
        return check_choice(loaded, asked, true);
    default:
        return prepare_choice(loaded, asked, 0, &(ptl_cl_dry_run){0});
    }
}
