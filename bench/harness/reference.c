#include "reference.h"

#include "pool.h"

#include <math.h>

/* One set of an input. */
typedef struct input {
    const float *values;
    int64_t start;
} input;

/* A run's place in the product, whatever the storage. */
typedef struct position {
    int64_t z, head, i, j;
} position;

static input find_input(const job *current, operand which, int64_t set)
{
    return (input){pool_for(current->task.dtype, which)->values, job_offset(current, which, set)};
}

static double value_at(input from, int64_t index)
{
    return from.values[(uint64_t)(from.start + index) % POOL_LENGTH];
}

int64_t reference_row_length(const job *current)
{
    int64_t shape[4];
    const int rank = work_shape(&current->task, current->blocks, OPERAND_C, shape);
    return rank > 0 ? shape[rank - 1] : 1;
}

static position locate(const job *current, output_run run)
{
    const work *task = &current->task;
    if (task->op != OP_SDD) {
        const int64_t matrix = run.row / work_rows(task);
        return (position){matrix / task->h, matrix % task->h, run.row % work_rows(task),
                          run.column};
    }
    const pattern *blocks = current->blocks;
    const int64_t stored = run.row / task->block;
    const int64_t entry = blocks->entry[stored % blocks->nnz];
    return (position){stored / blocks->nnz, entry / (blocks->rows * blocks->cols),
                      entry / blocks->cols % blocks->rows * task->block + run.row % task->block,
                      entry % blocks->cols * task->block + run.column};
}

/* Where an element of the sparse matrix is stored, or -1 if its block is absent. */
static int64_t sparse_index(const job *current, position at, int64_t row, int64_t col)
{
    const pattern *blocks = current->blocks;
    const int64_t side = current->task.block;
    const int64_t number =
        blocks->number[(at.head * blocks->rows + row / side) * blocks->cols + col / side];
    if (number < 0)
        return -1;
    return ((at.z * blocks->nnz + number) * side + row % side) * side + col % side;
}

static void accumulate(exact_values *sums, int length, double left, input b, int64_t first,
                       int64_t step)
{
    for (int e = 0; e < length; e++) {
        const double term = left * value_at(b, first + e * step);
        sums->value[e] += term;
        sums->magnitude[e] += fabs(term);
    }
}

static void multiply(const job *current, input a, input b, output_run run, exact_values *sums)
{
    const work *task = &current->task;
    const position at = locate(current, run);
    const int64_t matrix = at.z * task->h + at.head;
    for (int64_t k = 0; k < task->k; k++) {
        int64_t in_a = task->trans_a ? (matrix * task->k + k) * task->m + at.i
                                     : (matrix * task->m + at.i) * task->k + k;
        int64_t in_b = task->trans_b ? (matrix * task->n + at.j) * task->k + k
                                     : (matrix * task->k + k) * task->n + at.j;
        if (task->op == OP_DSD)
            in_a = sparse_index(current, at, at.i, k);
        if (task->op == OP_DDS)
            in_b = sparse_index(current, at, k, at.j);
        if (in_a >= 0 && in_b >= 0)
            accumulate(sums, run.length, task->alpha * value_at(a, in_a), b, in_b,
                       task->trans_b ? task->k : 1);
    }
}

static void cross(const job *current, input keys, input values, output_run run, exact_values *sums)
{
    const work *task = &current->task;
    const position at = locate(current, run);
    int64_t first = 0;
    int64_t rest = at.i;
    for (; rest >= task->d - 1 - first; first++)
        rest -= task->d - 1 - first;
    const int64_t second = first + 1 + rest;
    for (int64_t n = 0; n < task->k; n++) {
        const int64_t token = (at.z * task->h + at.head) * task->k + n;
        const double pair =
            value_at(keys, token * task->d + first) * value_at(keys, token * task->d + second);
        accumulate(sums, run.length, 2 * pair, values, token * task->n + at.j, 1);
    }
}

static void add(const job *current, input a, input b, output_run run, exact_values *sums)
{
    const work *task = &current->task;
    const int64_t row_start = run.row * reference_row_length(current);
    for (int e = 0; e < run.length; e++) {
        const int64_t column = run.column + e;
        int64_t in_b = task->b_is_a_row ? column : row_start + column;
        if (task->trans_b)
            in_b = column * task->dims[0] + run.row;
        sums->value[e] = value_at(a, row_start + column) + value_at(b, in_b);
    }
}

exact_values reference_compute(const job *current, int64_t set, output_run run)
{
    if (work_is_softmax(&current->task) || work_is_layer(&current->task))
        return reference_compute_attention(current, set, run);
    const input a = find_input(current, OPERAND_A, set);
    const input b = find_input(current, OPERAND_B, set);
    exact_values sums = {0};
    if (current->task.op == OP_ADD) {
        add(current, a, b, run, &sums);
    } else if (current->task.op == OP_K_CROSS_MM) {
        cross(current, a, b, run, &sums);
    } else {
        multiply(current, a, b, run, &sums);
    }
    return sums;
}
