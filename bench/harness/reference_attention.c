/* The references of softmax and of whole attention layers. Each works out the run's whole row. */
#include "reference.h"

#include "pool.h"
#include "tests/sweep/definitions.h"
#include "tests/sweep/numbers.h"

#include <math.h>
#include <stdlib.h>

typedef struct operand_set {
    const job *current;
    int64_t set;
} operand_set;

/* Copies `count` neighbouring elements of an input, times `scale`. */
static void fetch(operand_set from, operand which, int64_t first, int64_t count, double scale,
                  double *into)
{
    const float *values = pool_for(from.current->task.dtype, which)->values;
    first += job_offset(from.current, which, from.set);
    for (int64_t i = 0; i < count; i++)
        into[i] = scale * values[(first + i) % POOL_LENGTH];
}

static double *make_row(int64_t count)
{
    return must_allocate((size_t)count, sizeof(double));
}

static exact_values pick(const sweep_exact *first, int length)
{
    exact_values picked = {0};
    for (int e = 0; e < length; e++) {
        picked.value[e] = first[e].value;
        picked.slack[e] = first[e].slack;
    }
    return picked;
}

/* Returns the row's length, and moves the run's column to its place in the row. */
static int64_t fetch_sparse_logits(operand_set from, output_run *run, double *logits)
{
    const work *task = &from.current->task;
    const pattern *blocks = from.current->blocks;
    const int64_t side = task->block;
    const int64_t own = run->row / side % blocks->nnz;
    const int64_t *numbers = blocks->number + blocks->entry[own] / blocks->cols * blocks->cols;
    int64_t count = 0;
    for (int64_t col = 0; col < blocks->cols; col++) {
        if (numbers[col] < 0)
            continue;
        if (numbers[col] == own)
            run->column += count;
        fetch(from, OPERAND_A, (run->row + (numbers[col] - own) * side) * side, side, task->alpha,
              logits + count);
        count += side;
    }
    return count;
}

static exact_values softmax(operand_set from, output_run run, sweep_exact *row)
{
    const work *task = &from.current->task;
    double *logits = make_row(task->n);
    int64_t count = task->n;
    if (work_is_sparse(task))
        count = fetch_sparse_logits(from, &run, logits);
    else
        fetch(from, OPERAND_A, run.row * count, count, task->alpha, logits);
    sweep_define_softmax(logits, count, NAN, row);
    free(logits);
    return pick(row + run.column, run.length);
}

static exact_values softmax_gradient(operand_set from, output_run run, sweep_exact *row)
{
    const work *task = &from.current->task;
    double *y = make_row(task->n);
    double *dy = make_row(task->n);
    fetch(from, OPERAND_A, run.row * task->n, task->n, 1, y);
    fetch(from, OPERAND_B, run.row * task->n, task->n, 1, dy);
    sweep_define_softmax_gradient(y, dy, task->n, task->alpha, row);
    free(y);
    free(dy);
    return pick(row + run.column, run.length);
}

static exact_values taylor(operand_set from, output_run run, sweep_exact *row)
{
    const work *task = &from.current->task;
    const int64_t token = run.row % task->n;
    const int64_t keys = task->is_causal ? token + 1 : task->n;
    double *query = make_row(task->d);
    double *k = make_row(keys * task->d);
    double *v = make_row(keys * run.length);
    fetch(from, OPERAND_A, run.row * task->d, task->d, 1, query);
    fetch(from, OPERAND_B, (run.row - token) * task->d, keys * task->d, 1, k);
    for (int64_t n = 0; n < keys; n++)
        fetch(from, OPERAND_V, (run.row - token + n) * task->dv + run.column, run.length, 1,
              v + n * run.length);
    sweep_define_taylor(&(sweep_taylor_head){k, v, task->d, run.length, task->alpha}, query, keys,
                        row);
    free(query);
    free(k);
    free(v);
    return pick(row, run.length);
}

/* Returns the largest size of an unmasked logit. */
static double compute_layer_logits(operand_set from, int64_t row, double *logits)
{
    const work *task = &from.current->task;
    const pattern *blocks = from.current->blocks;
    const int64_t token = row % task->n;
    const uint8_t *mask = blocks->mask + row % (task->h * task->n) / task->block * blocks->cols;
    double *query = make_row(task->d);
    double *key = make_row(task->d);
    double largest = 0;
    fetch(from, OPERAND_A, row * task->d, task->d, task->alpha, query);
    for (int64_t n = 0; n < task->n; n++) {
        logits[n] = -INFINITY;
        if (!mask[n / task->block] || (task->is_causal && n > token))
            continue;
        fetch(from, OPERAND_B, (row - token + n) * task->d, task->d, 1, key);
        logits[n] = 0;
        for (int64_t i = 0; i < task->d; i++)
            logits[n] += query[i] * key[i];
        largest = fmax(largest, fabs(logits[n]));
    }
    free(query);
    free(key);
    return largest;
}

/* The scores and then the weights are stored in the work's type, and the slack allows for both. */
static exact_values sparse_layer(operand_set from, output_run run, sweep_exact *weights)
{
    const work *task = &from.current->task;
    double *logits = make_row(task->n);
    const double logit_error =
        compute_layer_logits(from, run.row, logits) * sweep_rounding_error(task->dtype, 1);
    sweep_define_softmax(logits, task->n, NAN, weights);
    exact_values sums = {0};
    for (int64_t n = 0; n < task->n; n++) {
        if (logits[n] == -INFINITY)
            continue;
        const double weight = weights[n].value;
        const double error =
            weights[n].slack + 2 * logit_error * weight + sweep_rounding_error(task->dtype, weight);
        double v[RUN_LENGTH];
        fetch(from, OPERAND_V, (run.row - run.row % task->n + n) * task->dv + run.column,
              run.length, 1, v);
        for (int e = 0; e < run.length; e++) {
            sums.value[e] += weight * v[e];
            sums.magnitude[e] += weight * fabs(v[e]);
            sums.slack[e] += error * fabs(v[e]);
        }
    }
    free(logits);
    return sums;
}

exact_values reference_compute_attention(const job *current, int64_t set, output_run run)
{
    static exact_values (*const references[])(operand_set, output_run, sweep_exact *) = {
        [OP_SOFTMAX] = softmax,
        [OP_SOFTMAX_BACKWARD] = softmax_gradient,
        [OP_SPARSE_SOFTMAX] = softmax,
        [OP_SPARSE_LAYER] = sparse_layer,
        [OP_TAYLOR] = taylor};
    sweep_exact *row = must_allocate((size_t)current->task.n + RUN_LENGTH, sizeof *row);
    const exact_values exact = references[current->task.op]((operand_set){current, set}, run, row);
    free(row);
    return exact;
}
