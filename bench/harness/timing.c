#include "timing.h"

#include "shape_sets.h"
#include "turns.h"
#include "verify.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The tests' copy of the command has shorter ones. */
#ifndef CPU_BURST_MS
#define CPU_BURST_MS 40
#endif

enum { GPU_BURST_MS = 10, MAX_CALLS = 100000 };
enum { GPU_PAUSE_MS = 15, IDLE_PROBE_MS = 10, MAX_IDLE_PROBES = 50 };

/* A GPU at its power limit slows down whoever runs next, so each burst starts from rest. On the
 * CPU, a pool's threads spin for a while after their last job, so wait until they sleep. */
static void come_to_rest(const target *where)
{
    if (!target_runs_on_cpu(where)) {
        sleep_ms(GPU_PAUSE_MS);
        return;
    }
    for (int probe = 0; probe < MAX_IDLE_PROBES; probe++) {
        const double before = cpu_time_ms();
        sleep_ms(IDLE_PROBE_MS);
        if (cpu_time_ms() - before < IDLE_PROBE_MS / 10.0)
            return;
    }
}

bool measurement_accept(measurement *one, outcome status)
{
    if (status == OUTCOME_OK)
        return true;
    char earlier[NOTE_SIZE];
    SET_TEXT(earlier, "%s", one->row.note);
    SET_TEXT(one->row.note, "%s%s%s", one->self->note, earlier[0] ? "; " : "", earlier);
    one->row.status = status;
    return false;
}

static bool is_running(const measurement *one)
{
    return one->row.status == OUTCOME_OK;
}

/* Milliseconds a call, up to the final wait. */
static double run_burst(measurement *one, int calls)
{
    const implementation *code = one->self->code;
    outcome status = OUTCOME_OK;
    const double start = clock_ms();
    for (int i = 0; i < calls && status == OUTCOME_OK; i++) {
        status = code->call(one->self, &one->current, one->next_set);
        one->next_set = one->next_set + 1 < one->current.sets ? one->next_set + 1 : 0;
    }
    if (measurement_accept(one, status))
        measurement_accept(one, code->wait(one->self));
    return (clock_ms() - start) / calls;
}

static int calls_in(double burst_ms, double call_ms)
{
    return (int)fmin(MAX_CALLS, fmax(1, round(burst_ms / call_ms)));
}

/* Compiles, warms up and chooses the length of a burst. Returns a first estimate of one call. */
static double warm_up(measurement *one)
{
    const double burst_ms = target_runs_on_cpu(one->self->where) ? CPU_BURST_MS : GPU_BURST_MS;
    run_burst(one, 1);
    if (!is_running(one))
        return 0;
    SET_TEXT(one->row.kernel, "%s", one->self->code->kernel(&one->current));
    double call_ms = run_burst(one, 1);
    /* A lone short call is mostly the wait for it. */
    if (is_running(one) && call_ms < burst_ms / 2)
        call_ms = run_burst(one, calls_in(burst_ms, call_ms));
    one->row.calls = calls_in(burst_ms, call_ms);
    return call_ms;
}

/* A CPU shares its cores and caches with other programs, so its median takes more rounds.
 * A shape set has many members, and is judged as a whole, so each takes fewer. */
static int count_rounds(const measurement *ours, double slowest_call_ms)
{
    const target *where = ours->self->where;
    if (slowest_call_ms > 500)
        return 3;
    if (shape_set_of(ours->row.workload))
        return 5;
    return target_runs_on_cpu(where) && slowest_call_ms < 200 ? MAX_ROUNDS : 7;
}

static int compare_times(const void *left, const void *right)
{
    const double a = *(const double *)left;
    const double b = *(const double *)right;
    return (a > b) - (a < b);
}

static void conclude(measurement *one, int rounds)
{
    result *row = &one->row;
    qsort(one->round_ms, (size_t)rounds, sizeof one->round_ms[0], compare_times);
    row->rounds = rounds;
    row->ms = one->round_ms[rounds / 2];
    row->ms_min = one->round_ms[0];
    row->ms_max = one->round_ms[rounds - 1];

    const int64_t last_set = (one->next_set + one->current.sets - 1) % one->current.sets;
    const outcome status = verify_result(one->self, &one->current, last_set, &row->rel_error);
    /* The bound is Portile's own promise; a peer never made it. */
    measurement_accept(one, status == OUTCOME_INACCURATE && result_is_ours(row) ? OUTCOME_WRONG
                                                                                : status);
}

static void run_round(measurement *one, int round, bool is_last)
{
    const int64_t last_set = (one->next_set + one->row.calls - 1) % one->current.sets;
    if (is_last && !measurement_accept(one, verify_poison(one->self, &one->current, last_set)))
        return;
    come_to_rest(one->self->where);
    one->round_ms[round] = run_burst(one, one->row.calls);
}

static void let_outside_peer_run(const measurement *ours, int rounds_done, int rounds)
{
    const target *where = ours->self->where;
    if (!turns_are_taken() || !is_running(ours))
        return;
    /* The peer can't see whether this process's threads still spin. */
    if (target_runs_on_cpu(where))
        come_to_rest(where);
    turns_hand_over(ours->row.workload, rounds_done, rounds, where->info.compute_units);
}

void measure_in_rounds(measurement *measurements, int count)
{
    double slowest_call_ms = 0;
    for (int i = 0; i < count; i++) {
        if (is_running(&measurements[i])) {
            come_to_rest(measurements[i].self->where);
            slowest_call_ms = fmax(slowest_call_ms, warm_up(&measurements[i]));
        }
    }
    const int rounds = count_rounds(&measurements[0], slowest_call_ms);
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < count; i++)
            if (is_running(&measurements[i]))
                run_round(&measurements[i], round, round == rounds - 1);
        let_outside_peer_run(&measurements[0], round + 1, rounds);
    }
    for (int i = 0; i < count; i++)
        if (is_running(&measurements[i]))
            conclude(&measurements[i], rounds);
}
