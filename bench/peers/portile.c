/* Portile itself, through its public interface only. */
#include "implementation.h"

#include <stdlib.h>

typedef struct prepared_call {
    op_call call;
    int tensor_count;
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

static portile_status create_layout(op_call *call)
{
    const op_pattern *blocks = call->pattern;
    uint8_t *mask = must_allocate((size_t)(blocks->heads * blocks->rows * blocks->cols), 1);
    for (int64_t i = 0; i < blocks->nnz; i++)
        mask[blocks->entry[i]] = 1;
    const portile_status status =
        portile_layout_create(call->device, mask, blocks->heads, blocks->rows, blocks->cols,
                              blocks->block, &call->layout);
    free(mask);
    return status;
}

static outcome prepare(runner *self, job *current)
{
    prepared_call *made = must_allocate(1, sizeof *made);
    current->prepared = made;
    *made = (prepared_call){current->call, op_tensor_count(current->call.op)};
    made->call.device = self->where->device;
    for (int i = 0; i < made->tensor_count; i++)
        made->call.tensors[i].buffer = current->memory[i];
    return made->call.pattern ? judge(self, create_layout(&made->call)) : OUTCOME_OK;
}

static void discard(job *current)
{
    prepared_call *made = current->prepared;
    portile_layout_release(made->call.layout);
    free(made);
}

static outcome call(runner *self, const job *current, int64_t set)
{
    prepared_call *made = current->prepared;
    for (int i = 0; i < made->tensor_count; i++)
        made->call.tensors[i].offset = job_offset(current, i, set);
    return judge(self, op_run(&made->call));
}

static const char *kernel(const job *current)
{
    (void)current;
    return portile_last_kernel();
}

const implementation implementation_portile = {
    .name = "portile",
    .memory = &portile_storage,
    .prepare = prepare,
    .discard = discard,
    .call = call,
    .wait = wait_for_portile_device,
    .kernel = kernel,
};
