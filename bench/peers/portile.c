/* Portile itself, through its public interface only. */
#include "implementation.h"

#include <stdlib.h>

typedef struct prepared_call {
    portile_tensor views[OPERAND_COUNT];
    portile_layout *layout;
} prepared_call;

static outcome judge(runner *self, portile_status status)
{
    if (status == PORTILE_OK)
        return OUTCOME_OK;
    const bool is_limit = status == PORTILE_OUT_OF_MEMORY || status == PORTILE_UNSUPPORTED;
    return explain(self, is_limit ? OUTCOME_SKIPPED : OUTCOME_FAILED, "%s", portile_last_error());
}

static outcome allocate(runner *self, int64_t bytes, void **memory)
{
    portile_buffer *buffer = NULL;
    const portile_status status = portile_buffer_create(self->where->device, bytes, &buffer);
    *memory = buffer;
    return judge(self, status);
}

static void release(void *memory)
{
    portile_buffer_release(memory);
}

static outcome write_bytes(runner *self, void *memory, int64_t offset, const void *data,
                           int64_t bytes)
{
    return judge(self, portile_buffer_write(memory, offset, data, bytes));
}

static outcome read_bytes(runner *self, void *memory, int64_t offset, void *data, int64_t bytes)
{
    return judge(self, portile_buffer_read(memory, offset, data, bytes));
}

const storage portile_storage = {allocate, release, write_bytes, read_bytes};

outcome wait_for_portile_device(runner *self)
{
    return judge(self, portile_device_wait(self->where->device));
}

static outcome open_runner(runner *self)
{
    SET_TEXT(self->version, "%s", portile_version());
    return OUTCOME_OK;
}

static outcome prepare(runner *self, job *current)
{
    const work *task = &current->task;
    const pattern *blocks = current->blocks;
    prepared_call *made = must_allocate(1, sizeof *made);
    current->prepared = made;

    portile_status status = PORTILE_OK;
    for (operand which = OPERAND_A; which < OPERAND_COUNT && status == PORTILE_OK; which++) {
        if (!work_has_operand(task, which))
            continue;
        int64_t shape[4];
        const int rank = work_shape(task, blocks, which, shape);
        status = portile_tensor_view(current->memory[which], work_dtype(task, which), 0, rank,
                                     shape, NULL, &made->views[which]);
    }
    if (status == PORTILE_OK && !work_is_sparse(task) && task->trans_a)
        status = portile_tensor_transpose(&made->views[OPERAND_A], -1, -2, &made->views[OPERAND_A]);
    if (status == PORTILE_OK && !work_is_sparse(task) && task->trans_b)
        status = portile_tensor_transpose(&made->views[OPERAND_B], -1, -2, &made->views[OPERAND_B]);
    if (status == PORTILE_OK && work_is_sparse(task))
        status = portile_layout_create(self->where->device, blocks->mask, task->h, blocks->rows,
                                       blocks->cols, task->block, &made->layout);
    return judge(self, status);
}

static void discard(job *current)
{
    prepared_call *made = current->prepared;
    portile_layout_release(made->layout);
    free(made);
}

static portile_status run_softmax(portile_device *device, const work *task,
                                  const prepared_call *made, const portile_tensor *a,
                                  const portile_tensor *out)
{
    portile_softmax_options options = PORTILE_SOFTMAX_OPTIONS_INIT;
    options.scale = task->alpha;
    options.is_causal = task->is_causal;
    if (task->op == OP_SOFTMAX_BACKWARD)
        return portile_softmax_backward(device, a, &made->views[OPERAND_B], out, NULL, &options);
    return made->layout ? portile_blocksparse_softmax(device, made->layout, a, out, &options)
                        : portile_softmax(device, a, out, &options);
}

static portile_status run_layer(portile_device *device, const work *task, const prepared_call *made)
{
    const portile_tensor *q = &made->views[OPERAND_A];
    const portile_tensor *k = &made->views[OPERAND_B];
    const portile_tensor *v = &made->views[OPERAND_V];
    const portile_tensor *out = &made->views[OPERAND_C];
    if (task->op == OP_TAYLOR) {
        portile_taylor_attention_options options = PORTILE_TAYLOR_ATTENTION_OPTIONS_INIT;
        options.scale = task->alpha;
        options.is_causal = task->is_causal;
        return portile_taylor_attention(device, q, k, v, out, &options);
    }
    const portile_tensor *scores = &made->views[OPERAND_SCORES];
    portile_blocksparse_matmul_options turned = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT;
    turned.trans_b = true;
    portile_status status =
        portile_blocksparse_matmul(device, made->layout, PORTILE_SDD, q, k, scores, &turned);
    if (status == PORTILE_OK)
        status = run_softmax(device, task, made, scores, scores);
    if (status != PORTILE_OK)
        return status;
    return portile_blocksparse_matmul(device, made->layout, PORTILE_DSD, scores, v, out, NULL);
}

static portile_status run(portile_device *device, const work *task, const prepared_call *made)
{
    static const portile_blocksparse_mode modes[] = {
        [OP_SDD] = PORTILE_SDD, [OP_DSD] = PORTILE_DSD, [OP_DDS] = PORTILE_DDS};
    const portile_tensor *a = &made->views[OPERAND_A];
    const portile_tensor *b = &made->views[OPERAND_B];
    const portile_tensor *c = &made->views[OPERAND_C];
    if (task->op == OP_ADD)
        return portile_add(device, a, b, c, NULL);
    if (work_is_softmax(task))
        return run_softmax(device, task, made, a, c);
    if (work_is_layer(task))
        return run_layer(device, task, made);
    if (task->op == OP_MATMUL) {
        portile_matmul_options options = PORTILE_MATMUL_OPTIONS_INIT;
        options.alpha = task->alpha;
        options.precision = task->precision;
        return portile_matmul(device, a, b, c, &options);
    }
    if (task->op == OP_K_CROSS_MM) {
        portile_k_cross_mm_options options = PORTILE_K_CROSS_MM_OPTIONS_INIT;
        options.precision = task->precision;
        return portile_k_cross_mm(device, a, b, c, &options);
    }
    portile_blocksparse_matmul_options options = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT;
    options.alpha = task->alpha;
    options.precision = task->precision;
    options.trans_b = task->trans_b;
    return portile_blocksparse_matmul(device, made->layout, modes[task->op], a, b, c, &options);
}

static outcome call(runner *self, const job *current, int64_t set)
{
    prepared_call *made = current->prepared;
    for (operand which = OPERAND_A; which < OPERAND_COUNT; which++)
        made->views[which].offset = job_offset(current, which, set);
    return judge(self, run(self->where->device, &current->task, made));
}

static const char *kernel(const job *current)
{
    (void)current;
    return portile_last_kernel();
}

const implementation implementation_portile = {
    .name = "portile",
    .memory = &portile_storage,
    .open = open_runner,
    .prepare = prepare,
    .discard = discard,
    .call = call,
    .wait = wait_for_portile_device,
    .kernel = kernel,
};
