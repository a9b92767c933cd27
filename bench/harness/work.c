#include "work.h"

#include "bench/cli/cli.h"
#include "tests/sweep/numbers.h"

#include <stdlib.h>
#include <string.h>

enum { PATTERN_SEED = 2026, CAUSAL_WINDOW_BLOCKS = 7 };

static const char *const precision_names[] = {[PORTILE_PRECISION_DEFAULT] = "default",
                                              [PORTILE_PRECISION_IEEE] = "ieee",
                                              [PORTILE_PRECISION_TF32] = "tf32"};

const char *operation_name(operation op)
{
    static const char *const names[] = {[OP_ADD] = "add",
                                        [OP_MATMUL] = "matmul",
                                        [OP_K_CROSS_MM] = "k_cross_mm",
                                        [OP_SDD] = "sdd",
                                        [OP_DSD] = "dsd",
                                        [OP_DDS] = "dds",
                                        [OP_SOFTMAX] = "softmax",
                                        [OP_SOFTMAX_BACKWARD] = "softmax_backward",
                                        [OP_SPARSE_SOFTMAX] = "softmax_sparse",
                                        [OP_SPARSE_LAYER] = "sparse_layer",
                                        [OP_TAYLOR] = "taylor_attention"};
    return names[op];
}

const char *precision_name(portile_precision precision)
{
    return precision_names[precision];
}

bool precision_from_name(const char *name, portile_precision *precision)
{
    for (size_t i = 0; i < COUNT_OF(precision_names); i++) {
        if (strcmp(name, precision_names[i]) == 0) {
            *precision = i;
            return true;
        }
    }
    return false;
}

bool work_is_gemm(const work *task)
{
    return task->op != OP_ADD && !work_is_softmax(task) && !work_is_layer(task);
}

bool work_is_softmax(const work *task)
{
    return task->op == OP_SOFTMAX || task->op == OP_SOFTMAX_BACKWARD ||
           task->op == OP_SPARSE_SOFTMAX;
}

bool work_is_layer(const work *task)
{
    return task->op == OP_SPARSE_LAYER || task->op == OP_TAYLOR;
}

bool work_is_sparse(const work *task)
{
    return task->block > 0;
}

bool work_has_precision(const work *task)
{
    return work_is_gemm(task) && task->dtype == PORTILE_F32;
}

int64_t work_rows(const work *task)
{
    return task->op == OP_K_CROSS_MM ? task->d * (task->d - 1) / 2 : task->m;
}

work work_as_matmul(const work *task)
{
    work dense = *task;
    dense.op = OP_MATMUL;
    dense.m = work_rows(task);
    dense.d = 0;
    dense.block = 0;
    dense.kept = SPARSITY_RANDOM;
    dense.keep_one_in = 0;
    return dense;
}

static bool is_stored_in_blocks(const work *task, operand which)
{
    return task->op == OP_SPARSE_SOFTMAX || which == OPERAND_SCORES ||
           (task->op == OP_DSD && which == OPERAND_A) ||
           (task->op == OP_DDS && which == OPERAND_B) || (task->op == OP_SDD && which == OPERAND_C);
}

static bool keeps_block(const work *task, const pattern *blocks, int64_t entry,
                        sweep_random *random)
{
    const int64_t row = entry / blocks->cols % blocks->rows;
    const int64_t col = entry % blocks->cols;
    switch (task->kept) {
    case SPARSITY_CAUSAL:
        return col <= row;
    case SPARSITY_WINDOW:
        return row == 0 || col == 0 || llabs(row - col) <= blocks->cols / 9;
    case SPARSITY_CAUSAL_WINDOW:
        return col == 0 || (col <= row && row - col < CAUSAL_WINDOW_BLOCKS);
    default:
        return sweep_random_below(random, task->keep_one_in) == 0;
    }
}

pattern pattern_create(const work *task)
{
    if (!work_is_sparse(task))
        return (pattern){0};
    pattern blocks = {.rows = (task->op == OP_DDS ? task->k : task->m) / task->block,
                      .cols = (task->op == OP_DSD ? task->k : task->n) / task->block};
    const int64_t entries = task->h * blocks.rows * blocks.cols;
    blocks.mask = must_allocate((size_t)entries, sizeof *blocks.mask);
    blocks.number = must_allocate((size_t)entries, sizeof *blocks.number);
    blocks.entry = must_allocate((size_t)entries, sizeof *blocks.entry);
    sweep_random random = {PATTERN_SEED};
    for (int64_t i = 0; i < entries; i++) {
        blocks.mask[i] = keeps_block(task, &blocks, i, &random);
        blocks.number[i] = blocks.mask[i] ? blocks.nnz : -1;
        if (blocks.mask[i])
            blocks.entry[blocks.nnz++] = i;
    }
    return blocks;
}

void pattern_free(pattern *blocks)
{
    free(blocks->mask);
    free(blocks->number);
    free(blocks->entry);
}

bool work_has_operand(const work *task, operand which)
{
    switch (which) {
    case OPERAND_B:
        return task->op != OP_SOFTMAX && task->op != OP_SPARSE_SOFTMAX;
    case OPERAND_V:
        return work_is_layer(task);
    case OPERAND_SCORES:
        return task->op == OP_SPARSE_LAYER;
    default:
        return true;
    }
}

portile_dtype work_dtype(const work *task, operand which)
{
    return task->op == OP_K_CROSS_MM && which == OPERAND_C ? PORTILE_F32 : task->dtype;
}

static int set_shape(int64_t shape[4], int64_t z, int64_t h, int64_t rows, int64_t cols)
{
    shape[0] = z;
    shape[1] = h;
    shape[2] = rows;
    shape[3] = cols;
    return 4;
}

static int shape_of_add(const work *task, operand which, int64_t shape[4])
{
    int rank = 0;
    for (; rank < (int)COUNT_OF(task->dims) && task->dims[rank] > 0; rank++)
        shape[rank] = task->dims[rank];
    if (which == OPERAND_B && task->trans_b) {
        shape[0] = task->dims[1];
        shape[1] = task->dims[0];
    }
    for (int axis = 0; which == OPERAND_B && task->b_is_a_row && axis < rank - 1; axis++)
        shape[axis] = 1;
    return rank;
}

int work_shape(const work *task, const pattern *blocks, operand which, int64_t shape[4])
{
    if (task->op == OP_ADD)
        return shape_of_add(task, which, shape);
    if (is_stored_in_blocks(task, which))
        return set_shape(shape, task->z, blocks->nnz, task->block, task->block);
    if (work_is_layer(task))
        return set_shape(shape, task->z, task->h, task->n, which <= OPERAND_B ? task->d : task->dv);
    if (which == OPERAND_C || work_is_softmax(task))
        return set_shape(shape, task->z, task->h, work_rows(task), task->n);
    if (which == OPERAND_B)
        return task->trans_b ? set_shape(shape, task->z, task->h, task->n, task->k)
                             : set_shape(shape, task->z, task->h, task->k, task->n);
    if (task->trans_a)
        return set_shape(shape, task->z, task->h, task->k, task->m);
    return task->op == OP_K_CROSS_MM ? set_shape(shape, task->z, task->h, task->k, task->d)
                                     : set_shape(shape, task->z, task->h, task->m, task->k);
}

int64_t work_elements(const work *task, const pattern *blocks, operand which)
{
    if (!work_has_operand(task, which))
        return 0;
    int64_t shape[4];
    const int rank = work_shape(task, blocks, which, shape);
    int64_t elements = 1;
    for (int axis = 0; axis < rank; axis++)
        elements *= shape[axis];
    return elements;
}

/* Each token's distinct features meet V and a column of ones, once as a key and once as a query. */
static double flops_of_taylor(const work *task)
{
    const int64_t features = 1 + task->d + task->d * (task->d + 1) / 2;
    return 4.0 * (double)(task->z * task->h * task->n) * (double)(features * (task->dv + 1));
}

double work_flops(const work *task, const pattern *blocks)
{
    const double outputs = (double)work_elements(task, blocks, OPERAND_C);
    switch (task->op) {
    case OP_ADD:
    case OP_SOFTMAX:
    case OP_SOFTMAX_BACKWARD:
    case OP_SPARSE_SOFTMAX:
        return outputs;
    case OP_SPARSE_LAYER:
        return 2.0 * (double)work_elements(task, blocks, OPERAND_SCORES) *
               (double)(task->d + task->dv);
    case OP_TAYLOR:
        return flops_of_taylor(task);
    case OP_DSD:
        return 2.0 * (double)work_elements(task, blocks, OPERAND_A) * (double)task->n;
    case OP_DDS:
        return 2.0 * (double)work_elements(task, blocks, OPERAND_B) * (double)task->m;
    default:
        return 2.0 * outputs * (double)task->k;
    }
}

double work_bytes(const work *task, const pattern *blocks)
{
    double bytes = 0;
    for (operand which = OPERAND_A; which < OPERAND_COUNT; which++)
        bytes += (double)work_elements(task, blocks, which) *
                 portile_dtype_size(work_dtype(task, which));
    return bytes;
}

static void append_size(char *text, size_t size, const char *label, int64_t value)
{
    const size_t used = strlen(text);
    format_text(text + used, size - used, "%s%lld", label + (used == 0), (long long)value);
}

void work_describe(const work *task, const pattern *blocks, char *text, size_t size)
{
    text[0] = '\0';
    if (task->op == OP_ADD) {
        for (size_t axis = 0; axis < COUNT_OF(task->dims) && task->dims[axis] > 0; axis++)
            append_size(text, size, "x", task->dims[axis]);
        if (task->trans_b)
            append_size(text, size, " trans_b=", 1);
        if (task->b_is_a_row)
            append_size(text, size, " b_rows=", 1);
        return;
    }
    if (task->z * task->h > 1) {
        append_size(text, size, " Z=", task->z);
        append_size(text, size, " H=", task->h);
    }
    if (task->op == OP_K_CROSS_MM) {
        append_size(text, size, " N=", task->k);
        append_size(text, size, " d=", task->d);
        append_size(text, size, " dv=", task->n);
        return;
    }
    if (!work_is_layer(task))
        append_size(text, size, " M=", task->m);
    append_size(text, size, " N=", task->n);
    if (work_is_gemm(task))
        append_size(text, size, " K=", task->k);
    if (work_is_layer(task)) {
        append_size(text, size, " d=", task->d);
        append_size(text, size, " dv=", task->dv);
    }
    if (task->is_causal)
        append_size(text, size, " causal=", 1);
    if (task->trans_a)
        append_size(text, size, " trans_a=", 1);
    if (task->trans_b)
        append_size(text, size, " trans_b=", 1);
    if (work_is_sparse(task)) {
        append_size(text, size, " block=", task->block);
        append_size(text, size, " nnz=", blocks->nnz);
    }
}
