#include "verify.h"

#include "reference.h"
#include "tests/sweep/numbers.h"

#include <math.h>

enum {
    WANTED_ELEMENTS = 2048,
    FEWEST_FOR_A_NORM = 1000, /* the bounds on the Frobenius error hold from here on */
    LONGEST_BOUNDED_SUM = 100000
};

#define UNRECOGNISABLE_ERROR 0.1
/* Large enough to spoil any norm, yet finite: some peers multiply the old C by beta = 0. */
#define POISON 60000.0

/* The result is cut into runs, the runs into `count` equal stretches, and one run is drawn from
 * each stretch. The very first and last are always drawn, as edges are where kernels go wrong. */
typedef struct sample {
    int64_t row_length, runs_per_row, runs, count;
} sample;

static sample choose_sample(const job *current)
{
    sample sampled = {.row_length = reference_row_length(current)};
    sampled.runs_per_row = (sampled.row_length + RUN_LENGTH - 1) / RUN_LENGTH;
    sampled.runs = work_elements(&current->task, current->blocks, OPERAND_C) / sampled.row_length *
                   sampled.runs_per_row;
    sampled.count = WANTED_ELEMENTS * sampled.runs_per_row / sampled.row_length;
    if (sampled.count > sampled.runs)
        sampled.count = sampled.runs;
    return sampled;
}

static output_run draw_run(const sample *sampled, int64_t index)
{
    const int64_t start = index * sampled->runs / sampled->count;
    const int64_t end = (index + 1) * sampled->runs / sampled->count;
    sweep_random random = {(uint64_t)index};
    int64_t drawn = index == 0 ? 0 : start + sweep_random_below(&random, end - start);
    if (index == sampled->count - 1)
        drawn = end - 1;
    const int64_t column = drawn % sampled->runs_per_row * RUN_LENGTH;
    const int64_t left = sampled->row_length - column;
    return (output_run){drawn / sampled->runs_per_row, column,
                        left < RUN_LENGTH ? (int)left : RUN_LENGTH};
}

static int64_t byte_offset(const job *current, int64_t set, const sample *sampled, output_run run)
{
    const int64_t size = portile_dtype_size(work_dtype(&current->task, OPERAND_C));
    return job_byte_offset(current, OPERAND_C, set) +
           (run.row * sampled->row_length + run.column) * size;
}

outcome verify_poison(runner *self, const job *current, int64_t set)
{
    const portile_dtype dtype = work_dtype(&current->task, OPERAND_C);
    uint32_t poison[RUN_LENGTH];
    for (int e = 0; e < RUN_LENGTH; e++)
        sweep_store(dtype, poison, e, POISON);
    const sample sampled = choose_sample(current);
    outcome status = OUTCOME_OK;
    for (int64_t i = 0; i < sampled.count && status == OUTCOME_OK; i++) {
        const output_run run = draw_run(&sampled, i);
        status = self->code->memory->write(self, current->memory[OPERAND_C],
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

static double norm_bound(const work *task)
{
    /* The scores, the weights and the result are each rounded. */
    const double roundings = task->op == OP_SPARSE_LAYER ? 3 : 1;
    switch (work_dtype(task, OPERAND_C)) {
    case PORTILE_F16:
        return 3e-4 * sqrt(roundings);
    case PORTILE_BF16:
        return 2.4e-3 * sqrt(roundings);
    default:
        return summation_bound(task);
    }
}

outcome verify_result(runner *self, const job *current, int64_t set, double *rel_error)
{
    const work *task = &current->task;
    const portile_dtype dtype = work_dtype(task, OPERAND_C);
    const sample sampled = choose_sample(current);
    double error_squares = 0;
    double value_squares = 0;
    int64_t elements = 0;
    int64_t outliers = 0;
    for (int64_t i = 0; i < sampled.count; i++) {
        const output_run run = draw_run(&sampled, i);
        uint32_t stored[RUN_LENGTH];
        const outcome status = self->code->memory->read(
            self, current->memory[OPERAND_C], byte_offset(current, set, &sampled, run), stored,
            (int64_t)run.length * portile_dtype_size(dtype));
        if (status != OUTCOME_OK)
            return status;
        const exact_values exact = reference_compute(current, set, run);
        for (int e = 0; e < run.length; e++, elements++) {
            const double error = fabs(sweep_load(dtype, stored, e) - exact.value[e]);
            /* Both factors of a product may be rounded, hence twice the norm's bound. */
            const double slack = 2 * summation_bound(task) * exact.magnitude[e] + exact.slack[e];
            outliers +=
                !(error <= sweep_rounding_error(dtype, fabs(exact.value[e]) + slack) + slack);
            error_squares += error * error;
            value_squares += exact.value[e] * exact.value[e];
        }
    }

    *rel_error = error_squares == 0 ? 0 : sqrt(error_squares / value_squares);
    const outcome miss = *rel_error < UNRECOGNISABLE_ERROR ? OUTCOME_INACCURATE : OUTCOME_WRONG;
    if (elements >= FEWEST_FOR_A_NORM && !(*rel_error <= norm_bound(task)))
        return explain(self, miss, "the error is above the bound of %.1e", norm_bound(task));
    if (outliers > 0)
        return explain(self, miss, "%lld of %lld sampled elements are outside their bound",
                       (long long)outliers, (long long)elements);
    return OUTCOME_OK;
}
