#include "work.h"

#include "bench/cli/cli.h"

#include <stdlib.h>
#include <string.h>

enum { PATTERN_SEED = 2026, CAUSAL_WINDOW_BLOCKS = 7 };

static const char *const precision_names[] = {[PORTILE_PRECISION_DEFAULT] = "default",
                                              [PORTILE_PRECISION_IEEE] = "ieee",
                                              [PORTILE_PRECISION_TF32] = "tf32"};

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

bool work_is_sparse(const work *task)
{
    return task->block > 0;
}

bool work_has_precision(const work *task)
{
    return task->op->is_gemm && task->dtype == PORTILE_F32;
}

work work_as_dense(const work *task, const operation *op)
{
    work dense = *task;
    dense.op = op;
    dense.block = 0;
    return dense;
}

/* Aborts on an unknown letter, which is a mistake in workloads.c. */
static int64_t *find_size(work *task, char letter)
{
    static const char letters[] = "zhmnkdv012gp";
    int64_t *const sizes[] = {&task->z,       &task->h,       &task->m,         &task->n,
                              &task->k,       &task->d,       &task->dv,        &task->dims[0],
                              &task->dims[1], &task->dims[2], &task->key_heads, &task->page_size};
    const char *found = strchr(letters, letter);
    if (!found)
        abort();
    return sizes[found - letters];
}

static int64_t size_of(work task, const op_pattern *blocks, char letter)
{
    if (letter == 's')
        return blocks->nnz;
    if (letter == 'b')
        return task.block;
    if (letter == 'r' || letter == 'P')
        return task.n / task.page_size * (letter == 'P' ? task.z : 1);
    if (letter == 'f')
        return (task.d + 1) * (task.d + 2) / 2;
    if (letter == 'w')
        return task.dv + 1;
    return letter == '_' ? 1 : *find_size(&task, letter);
}

work work_tenfold(const work *task)
{
    work grown = *task;
    const char *letters = task->op->tenfold;
    if (!letters)
        letters = task->z * task->h > 1 || task->kept != SPARSITY_RANDOM ? "z" : "m";
    for (; *letters; letters++)
        *find_size(&grown, *letters) *= 10;
    return grown;
}

static bool keeps_block(const work *task, const op_pattern *blocks, int64_t entry,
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

op_pattern work_pattern(const work *task)
{
    op_pattern blocks = {.block = task->block, .heads = task->h};
    if (!work_is_sparse(task))
        return blocks;
    blocks.rows = size_of(*task, &blocks, task->op->layout[0]) / task->block;
    blocks.cols = size_of(*task, &blocks, task->op->layout[1]) / task->block;
    const int64_t entries = task->h * blocks.rows * blocks.cols;
    uint8_t *mask = must_allocate((size_t)entries, sizeof *mask);
    sweep_random random = {PATTERN_SEED};
    for (int64_t i = 0; i < entries; i++)
        mask[i] = keeps_block(task, &blocks, i, &random);
    must_have_memory(op_pattern_fill(&blocks, mask, task->h));
    free(mask);
    return blocks;
}

static void swap_last_two(int64_t *values, int count)
{
    const int64_t last = values[count - 1];
    values[count - 1] = values[count - 2];
    values[count - 2] = last;
}

static portile_tensor make_view(const work *task, const op_pattern *blocks, int tensor)
{
    const portile_dtype fixed = task->op->record->tensors[tensor].dtype;
    portile_tensor view = {.dtype = fixed ? fixed : task->dtype};
    for (const char *letter = task->op->axes[tensor]; *letter; letter++)
        if (size_of(*task, blocks, *letter) > 0)
            view.shape[view.rank++] = size_of(*task, blocks, *letter);
    const bool is_transposed =
        view.rank >= 2 &&
        (tensor == OPERAND_A ? task->trans_a : tensor == OPERAND_B && task->trans_b);
    if (is_transposed)
        swap_last_two(view.shape, view.rank);
    int64_t stride = 1;
    for (int axis = view.rank - 1; axis >= 0; axis--) {
        view.strides[axis] = stride;
        stride *= view.shape[axis];
    }
    /* A block-sparse call takes the view as it is stored, and an option says that it is turned. */
    if (is_transposed && !work_is_sparse(task)) {
        swap_last_two(view.shape, view.rank);
        swap_last_two(view.strides, view.rank);
    }
    return view;
}

op_call work_call(const work *task, const op_pattern *blocks)
{
    op_call call = op_call_of(task->op->record, NULL);
    call.mode = task->op->mode;
    call.pattern = work_is_sparse(task) ? blocks : NULL;
    for (int i = 0; i < OP_MAX_TENSORS; i++) {
        call.is_given[i] = task->op->axes[i];
        if (call.is_given[i])
            call.tensors[i] = make_view(task, blocks, i);
    }
    call.omits_options = !task->op->set_options;
    if (task->op->set_options)
        task->op->set_options(task, &call);
    return call;
}

double call_bytes(const op_call *call)
{
    double bytes = 0;
    for (int i = 0; i < OP_MAX_TENSORS; i++)
        if (call->is_given[i])
            bytes +=
                (double)op_elements(&call->tensors[i]) * portile_dtype_size(call->tensors[i].dtype);
    return bytes;
}

static void append_size(char *text, size_t size, const char *label, int64_t value)
{
    const size_t used = strlen(text);
    format_text(text + used, size - used, "%s%lld", label + (used == 0), (long long)value);
}

void work_describe(const work *task, const op_pattern *blocks, char *text, size_t size)
{
    text[0] = '\0';
    if (task->z * task->h > 1) {
        append_size(text, size, " Z=", task->z);
        append_size(text, size, " H=", task->h);
    }
    for (const char *at = task->op->sizes, *brace; (brace = strchr(at, '{')); at = brace + 3) {
        char label[16];
        SET_TEXT(label, "%.*s", (int)(brace - at), at);
        if (size_of(*task, blocks, brace[1]) > 0)
            append_size(text, size, label, size_of(*task, blocks, brace[1]));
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
