#include "run.h"

#include "operands.h"
#include "timing.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* A peer has at most two rows: the type that it refused, and f32 in its place. */
typedef struct case_run {
    const target *where;
    const bench_case *subject;
    const results *earlier;
    op_pattern blocks;
    double room; /* bytes of device memory left */
    measurement measurements[2 * IMPLEMENTATION_COUNT];
    result repeated[2 * IMPLEMENTATION_COUNT]; /* a timed one follows that measurement's row */
    int count;
} case_run;

static result blank_row(const case_run *run, const char *name, const work *task)
{
    const bench_case *subject = run->subject;
    const op_call call = work_call(task, &run->blocks);
    result row = {.same_work = task->op == subject->task.op && task->dtype == subject->task.dtype,
                  .flops = call.op->flops(&call),
                  .bytes = call_bytes(&call),
                  .moves_memory = task->op->moves_memory,
                  .ms = NAN,
                  .ms_min = NAN,
                  .ms_max = NAN,
                  .rel_error = NAN};
    SET_TEXT(row.workload, "%s", subject->workload);
    SET_TEXT(row.size, "%s", subject->is_small ? "small" : "full");
    SET_TEXT(row.device, "%s", run->where->info.name);
    SET_TEXT(row.implementation, "%s", name);
    SET_TEXT(row.precision, "%s", precision_name(task->precision));
    SET_TEXT(row.operation, "%s", task->op->name);
    SET_TEXT(row.dtype, "%s", portile_dtype_name(task->dtype));
    work_describe(task, &run->blocks, row.shape, sizeof row.shape);
    return row;
}

static void note_other_work(result *row, const work *asked, const work *offered)
{
    const char *dtype = portile_dtype_name(offered->dtype);
    if (asked->op->has_pairs)
        SET_TEXT(row->note, "other work: a bare %s GEMM on stored pairs", dtype);
    else if (work_is_sparse(asked))
        SET_TEXT(row->note, "other work: the dense %s product", dtype);
    else if (!row->same_work)
        SET_TEXT(row->note, "other work: %s", dtype);
}

/* Adds a row, and returns its status. */
static outcome add_runner(case_run *run, runner *self, const work *task)
{
    measurement *one = &run->measurements[run->count++];
    *one = (measurement){.self = self,
                         .current = job_of(task, &run->blocks),
                         .row = blank_row(run, self->code->name, task)};
    if (!measurement_accept(one, self->availability) ||
        (self->code->accepts && !measurement_accept(one, self->code->accepts(self, task->dtype))))
        return one->row.status;
    if (!result_is_ours(&one->row))
        note_other_work(&one->row, &run->subject->task, task);
    if (!measurement_accept(one, operands_load(self, &one->current, &run->room)))
        operands_unload(self, &one->current);
    return one->row.status;
}

static bool timed_the_same(const result *one, const result *other)
{
    return strcmp(one->device, other->device) == 0 &&
           strcmp(one->implementation, other->implementation) == 0 &&
           strcmp(one->operation, other->operation) == 0 && strcmp(one->shape, other->shape) == 0 &&
           strcmp(one->dtype, other->dtype) == 0 && strcmp(one->precision, other->precision) == 0;
}

/* Many workloads share one slow f32 stand-in, so a run times it once. False if it hasn't yet. */
static bool repeat_stand_in(case_run *run, runner *peer, const work *task)
{
    result row = blank_row(run, peer->code->name, task);
    for (size_t i = 0; i < run->earlier->row_count; i++) {
        const result *timed = &run->earlier->rows[i];
        if (!result_is_timed(timed) || !timed_the_same(timed, &row))
            continue;
        note_other_work(&row, &run->subject->task, task);
        result *copy = &run->repeated[run->count - 1];
        *copy = *timed;
        copy->same_work = false;
        SET_TEXT(copy->workload, "%s", row.workload);
        SET_TEXT(copy->size, "%s", row.size);
        SET_TEXT(copy->note, "%s, as timed beside %s", row.note, timed->workload);
        return true;
    }
    return false;
}

static void add_peer(case_run *run, runner *peer)
{
    const work *asked = &run->subject->task;
    if (asked->op == &plain_add) {
        if (peer->code->adds && peer->code->adds(asked))
            add_runner(run, peer, asked);
        return;
    }
    if (!peer->code->multiplies || !asked->op->is_gemm)
        return;
    work offered = work_as_dense(asked, &matmul);
    if (add_runner(run, peer, &offered) == OUTCOME_REFUSED && offered.dtype != PORTILE_F32) {
        offered.dtype = PORTILE_F32;
        /* On cpu the stand-in is the only peer, and it drifts, so it takes its turn each time. */
        if (target_is_host(run->where) || !repeat_stand_in(run, peer, &offered))
            add_runner(run, peer, &offered);
    }
}

static void run_case(const bench_case *subject, runner *runners, int runner_count, results *all)
{
    const target *where = runners[0].where;
    case_run run = {.where = where,
                    .subject = subject,
                    .earlier = all,
                    .blocks = work_pattern(&subject->task),
                    .room = target_usable_bytes(where)};
    if (add_runner(&run, &runners[0], &subject->task) == OUTCOME_OK)
        for (int i = 1; i < runner_count; i++)
            add_peer(&run, &runners[i]);
    measure_in_rounds(run.measurements, run.count);
    for (int i = 0; i < run.count; i++) {
        operands_unload(run.measurements[i].self, &run.measurements[i].current);
        *results_add_row(all) = run.measurements[i].row;
        if (result_is_timed(&run.repeated[i]))
            *results_add_row(all) = run.repeated[i];
    }
    op_pattern_free(&run.blocks);
}

static void record_device(const target *where, results *all)
{
    const portile_device_info *info = &where->info;
    device_record *record = results_add_device(all);
    SET_TEXT(record->name, "%s", info->name);
    SET_TEXT(record->kind, "%s", target_kind_name(info));
    SET_TEXT(record->description, "%s", info->description);
    SET_TEXT(record->driver, "%s", info->driver);
    SET_TEXT(record->units, "%s", info->units);
    record->compute_units = (double)info->compute_units;
    record->memory_bytes = (double)info->memory_bytes;
}

static void record_peer(const runner *peer, results *all)
{
    peer_record *record = results_add_peer(all);
    SET_TEXT(record->name, "%s", peer->code->name);
    SET_TEXT(record->device, "%s", peer->where->info.name);
    SET_TEXT(record->version, "%s", peer->version);
    record->status = peer->availability;
    SET_TEXT(record->note, "%s", peer->availability == OUTCOME_OK ? peer->caveat : peer->note);
}

static void print_progress(const results *all, size_t first_row)
{
    for (size_t i = first_row; i < all->row_count; i++) {
        const result *row = &all->rows[i];
        if (result_is_timed(row))
            fprintf(stderr, " %s %.4g ms", row->implementation, row->ms);
        else if (row->status != OUTCOME_REFUSED && row->status != OUTCOME_MISSING)
            fprintf(stderr, " %s %s", row->implementation, outcome_name(row->status));
    }
    fputc('\n', stderr);
}

void run_cases(const target *where, const case_list *chosen, bool with_peers, results *all)
{
    record_device(where, all);
    runner runners[IMPLEMENTATION_COUNT] = {{.code = &implementation_portile, .where = where}};
    int count = 1;
    for (int i = 1; with_peers && i < IMPLEMENTATION_COUNT; i++) {
        if (!implementations[i]->serves(where))
            continue;
        runner *peer = &runners[count++];
        *peer = (runner){.code = implementations[i], .where = where};
        peer->availability = peer->code->open(peer);
        record_peer(peer, all);
    }
    for (size_t i = 0; i < chosen->count; i++) {
        const bench_case *subject = &chosen->cases[i];
        const size_t first_row = all->row_count;
        const bool is_default = subject->task.precision == PORTILE_PRECISION_DEFAULT;
        fprintf(stderr, "[%zu/%zu] %s %s%s%s%s:", i + 1, chosen->count, where->info.name,
                subject->workload, subject->is_small ? ", small" : "", is_default ? "" : ", ",
                is_default ? "" : precision_name(subject->task.precision));
        run_case(subject, runners, count, all);
        print_progress(all, first_row);
    }
    for (int i = 0; i < count; i++)
        if (runners[i].code->close)
            runners[i].code->close(&runners[i]);
}

void skip_cases(const target *where, const case_list *chosen, const char *reason, results *all)
{
    record_device(where, all);
    for (size_t i = 0; i < chosen->count; i++) {
        const bench_case *subject = &chosen->cases[i];
        case_run run = {.where = where, .subject = subject, .blocks = work_pattern(&subject->task)};
        result *row = results_add_row(all);
        *row = blank_row(&run, implementation_portile.name, &subject->task);
        row->status = OUTCOME_SKIPPED;
        SET_TEXT(row->note, "%s", reason);
        op_pattern_free(&run.blocks);
    }
}
