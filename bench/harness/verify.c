#include "verify.h"

#include "operands.h"

#include <math.h>
#include <string.h>

enum {
    RUN_LENGTH = 16, /* no longer than the smallest block, so that a run never straddles two */
    WANTED_ELEMENTS = 2048,
    LONGEST_RUN = 256,
    MOST_RUNS_AT_ONCE = 16,
    COSTLY_TERMS = 1 << 25,   /* what the reference may take for outputs of costly rows */
    FEWEST_FOR_A_NORM = 1000, /* the bounds on the Frobenius error hold from here on */
    LONGEST_BOUNDED_SUM = 100000
};

#define UNRECOGNISABLE_ERROR 0.1
/* Large enough to spoil any norm, yet finite: some peers multiply the old C by beta = 0. */
#define POISON 60000.0

/* Neighbouring elements in one stored row of an output, from a multiple of the run length. */
typedef struct output_run {
    int64_t row; /* counted through all the leading axes */
    int64_t column;
    int length;
} output_run;

/* An output is cut into runs, the runs into `count` equal stretches, and one run is drawn from
 * each stretch. The very first and last are always drawn, as edges are where kernels go wrong. */
typedef struct sample {
    int output;
    portile_dtype dtype;
    int64_t row_length, run_length, runs_per_row, runs, count;
    bool skips_first; /* a causal row with one key is exact, and would outweigh the rest */
} sample;

static bool is_output(const job *current, int tensor)
{
    return current->call.is_given[tensor] && current->call.op->tensors[tensor].role == OP_OUTPUT;
}

static int count_outputs(const job *current)
{
    int count = 0;
    for (int i = 0; i < OP_MAX_TENSORS; i++)
        count += is_output(current, i);
    return count;
}

static sample choose_sample(const job *current, int output)
{
    const portile_tensor *view = &current->call.tensors[output];
    sample sampled = {output, view->dtype, .row_length = view->shape[view->rank - 1]};
    const work *task = &current->task;
    const bool takes_whole_rows = task->op->has_costly_rows || task->op->has_costly_matrices;
    sampled.run_length = takes_whole_rows ? LONGEST_RUN : RUN_LENGTH;
    sampled.skips_first = takes_whole_rows && task->is_causal;
    sampled.runs_per_row = (sampled.row_length + sampled.run_length - 1) / sampled.run_length;
    sampled.runs = op_elements(view) / sampled.row_length * sampled.runs_per_row;
    sampled.count = WANTED_ELEMENTS * sampled.runs_per_row / sampled.row_length;
    if (task->op->has_costly_rows) {
        const int64_t affordable =
            COSTLY_TERMS / count_outputs(current) / (task->n * (task->d + task->dv));
        const int64_t fewest = FEWEST_FOR_A_NORM / sampled.row_length + 1;
        sampled.count = affordable > fewest ? affordable : fewest;
    }
    if (sampled.count > sampled.runs)
        sampled.count = sampled.runs;
    return sampled;
}

static output_run draw_run(const sample *sampled, int64_t index)
{
    const int64_t start = index * sampled->runs / sampled->count;
    const int64_t end = (index + 1) * sampled->runs / sampled->count;
    sweep_random random = {(uint64_t)index};
    int64_t drawn =
        index == 0 && !sampled->skips_first ? 0 : start + sweep_random_below(&random, end - start);
    if (index == sampled->count - 1)
        drawn = end - 1;
    const int64_t column = drawn % sampled->runs_per_row * sampled->run_length;
    const int64_t left = sampled->row_length - column;
    return (output_run){drawn / sampled->runs_per_row, column,
                        (int)(left < sampled->run_length ? left : sampled->run_length)};
}

int64_t verify_sampled_row(const job *current, int output, int64_t index)
{
    const sample sampled = choose_sample(current, output);
    return index < sampled.count ? draw_run(&sampled, index).row : -1;
}

static int64_t byte_offset(const job *current, int64_t set, const sample *sampled, output_run run)
{
    const int64_t size = portile_dtype_size(sampled->dtype);
    return job_byte_offset(current, sampled->output, set) +
           (run.row * sampled->row_length + run.column) * size;
}

static outcome poison_output(runner *self, const job *current, int64_t set, int output)
{
    const sample sampled = choose_sample(current, output);
    const portile_dtype dtype = sampled.dtype;
    uint32_t poison[LONGEST_RUN];
    for (int e = 0; e < LONGEST_RUN; e++)
        sweep_store(dtype, poison, e, POISON);
    outcome status = OUTCOME_OK;
    for (int64_t i = 0; i < sampled.count && status == OUTCOME_OK; i++) {
        const output_run run = draw_run(&sampled, i);
        status = self->code->memory->write(self, current->memory[output],
                                           byte_offset(current, set, &sampled, run), poison,
                                           (int64_t)run.length * portile_dtype_size(dtype));
    }
    return status;
}

/* The error allowed before the result is rounded to its type. */
static double summation_bound(const work *task)
{
    if (task->precision == PORTILE_PRECISION_TF32)
        return 5e-4;
    return 5e-6 * sqrt(fmax(1, (double)task->k / LONGEST_BOUNDED_SUM));
}

static double norm_bound(const work *task, portile_dtype dtype)
{
    if (task->op->norm_bound)
        return task->op->norm_bound(dtype);
    const double roundings = 1 + task->op->extra_roundings;
    switch (dtype) {
    case PORTILE_F16:
        return 3e-4 * sqrt(roundings);
    case PORTILE_BF16:
        return 2.4e-3 * sqrt(roundings);
    default:
        return summation_bound(task);
    }
}

/* The call on one set, with the pools for its inputs' contents. */
static op_call reference_call(const job *current, int64_t set)
{
    op_call call = current->call;
    for (int i = 0; i < OP_MAX_TENSORS; i++) {
        call.tensors[i].offset = job_offset(current, i, set);
        if (call.is_given[i] && call.op->tensors[i].role == OP_INPUT)
            call.contents[i] = operands_contents(current, i);
    }
    return call;
}

/* Fills in the exact values of some runs from `first` on, one after the other. Returns how many. */
static int find_exact(const work *task, const op_call *call, const sample *sampled, int64_t first,
                      op_exact *exact)
{
    const output_run run = draw_run(sampled, first);
    if (!task->op->has_costly_matrices || sampled->runs_per_row > 1) {
        must_have_memory(
            op_reference_run(call, sampled->output, run.row, run.column, run.length, exact));
        return 1;
    }
    const portile_tensor *view = &call->tensors[sampled->output];
    const int64_t height = view->shape[view->rank - 2];
    int64_t rows[MOST_RUNS_AT_ONCE];
    int count = 0;
    for (; count < MOST_RUNS_AT_ONCE && first + count < sampled->count; count++) {
        rows[count] = draw_run(sampled, first + count).row - run.row / height * height;
        if (rows[count] >= height)
            break;
    }
    const op_region region = {
        sampled->output, run.row / height, {count, 0, rows}, {.count = run.length}};
    memset(exact, 0, (size_t)(count * run.length) * sizeof *exact);
    must_have_memory(call->op->reference(call, &region, exact));
    return count;
}

static double slack_of(const runner *self, const work *task, const op_exact *exact)
{
    /* On random values a GEMM does better than its documented worst case. Both factors of a term
     * may be rounded, hence twice the norm's bound. */
    if (exact->magnitude > 0)
        return 2 * summation_bound(task) * exact->magnitude;
    const bool is_looser = task->dtype != PORTILE_F32 && !target_runs_on_cpu(self->where);
    return exact->slack * (is_looser ? fmax(1, task->op->slack_for_16_bits) : 1);
}

static outcome check_output(runner *self, const job *current, int64_t set, int output,
                            double *rel_error)
{
    const work *task = &current->task;
    const op_call call = reference_call(current, set);
    const sample sampled = choose_sample(current, output);
    const portile_dtype dtype = sampled.dtype;
    double error_squares = 0;
    double value_squares = 0;
    int64_t elements = 0;
    int64_t outliers = 0;
    op_exact known[MOST_RUNS_AT_ONCE * LONGEST_RUN];
    const op_exact *exact = known;
    for (int64_t i = 0, known_until = 0; i < sampled.count; i++) {
        const output_run run = draw_run(&sampled, i);
        uint32_t stored[LONGEST_RUN];
        const outcome status = self->code->memory->read(
            self, current->memory[output], byte_offset(current, set, &sampled, run), stored,
            (int64_t)run.length * portile_dtype_size(dtype));
        if (status != OUTCOME_OK)
            return status;
        if (i == known_until) {
            known_until += find_exact(task, &call, &sampled, i, known);
            exact = known;
        }
        for (int e = 0; e < run.length; e++, elements++, exact++) {
            const double error = fabs(sweep_load(dtype, stored, e) - exact->value);
            const double slack = slack_of(self, task, exact);
            outliers += !(error <= sweep_rounding_error(dtype, fabs(exact->value) + slack) + slack);
            error_squares += error * error;
            value_squares += exact->value * exact->value;
        }
    }

    *rel_error = error_squares == 0 ? 0 : sqrt(error_squares / value_squares);
    const outcome miss = *rel_error < UNRECOGNISABLE_ERROR ? OUTCOME_INACCURATE : OUTCOME_WRONG;
    if (elements >= FEWEST_FOR_A_NORM && !(*rel_error <= norm_bound(task, dtype)))
        return explain(self, miss, "the error is above the bound of %.1e", norm_bound(task, dtype));
    if (outliers > 0)
        return explain(self, miss, "%lld of %lld sampled elements are outside their bound",
                       (long long)outliers, (long long)elements);
    return OUTCOME_OK;
}

static outcome poison_outputs(runner *self, const job *current, int64_t set)
{
    outcome status = OUTCOME_OK;
    for (int i = 0; i < OP_MAX_TENSORS && status == OUTCOME_OK; i++)
        if (is_output(current, i))
            status = poison_output(self, current, set, i);
    return status;
}

outcome verify_poison(runner *self, const job *current, int64_t set)
{
    return current->task.op->reload ? OUTCOME_OK : poison_outputs(self, current, set);
}

static outcome reload_and_call(runner *self, job *current, int64_t set)
{
    outcome status = poison_outputs(self, current, set);
    if (status == OUTCOME_OK)
        status = current->task.op->reload(self, current, set);
    if (status == OUTCOME_OK)
        status = self->code->call(self, current, set);
    return status == OUTCOME_OK ? self->code->wait(self) : status;
}

outcome verify_result(runner *self, job *current, int64_t set, double *rel_error)
{
    outcome status = current->task.op->reload ? reload_and_call(self, current, set) : OUTCOME_OK;
    double largest = 0;
    for (int i = 0; i < OP_MAX_TENSORS && status == OUTCOME_OK; i++) {
        double error = NAN;
        if (!is_output(current, i))
            continue;
        status = check_output(self, current, set, i, &error);
        largest = error <= largest ? largest : error;
    }
    *rel_error = largest;
    return status;
}
