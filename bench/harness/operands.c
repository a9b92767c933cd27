#include "operands.h"

#include <math.h>
#include <stdlib.h>

#define MEBIBYTE 1048576.0

/* Drivers don't report their last cache level reliably (NVIDIA's gives the sum of its first), so
 * one rotation covers this much: five times an H100's. */
#define ROTATION_BYTES (256 * MEBIBYTE)

enum { SET_ALIGNMENT = 512 }; /* in elements: each set is as well aligned as a new buffer */

/* Made on first use and kept. */
static const void *pool_for(portile_dtype dtype, int tensor)
{
    static void *pools[PORTILE_BF16 + 1][OP_MAX_TENSORS];
    void **pool = &pools[dtype][tensor];
    if (!*pool) {
        *pool = must_allocate(POOL_LENGTH, (size_t)portile_dtype_size(dtype));
        sweep_fill_normal(&(sweep_random){1 + (uint64_t)tensor}, dtype, *pool, POOL_LENGTH);
    }
    return *pool;
}

op_contents operands_contents(const job *current, int tensor)
{
    if (current->tables[tensor])
        return (op_contents){current->tables[tensor], current->set_stride[tensor]};
    return (op_contents){pool_for(current->call.tensors[tensor].dtype, tensor), POOL_LENGTH};
}

static void make_table(job *current, int which)
{
    const portile_tensor *view = &current->call.tensors[which];
    current->tables[which] =
        must_allocate((size_t)current->set_stride[which], (size_t)portile_dtype_size(view->dtype));
    for (int64_t i = 0; i < op_elements(view); i++)
        sweep_store(view->dtype, current->tables[which], i,
                    current->task.op->entry(&current->task, which, i));
}

static int64_t count_sets(const target *where, double bytes_per_set)
{
    if (target_runs_on_cpu(where))
        return 1;
    const double wanted = fmin(ROTATION_BYTES, (double)where->info.memory_bytes / 16);
    return (int64_t)fmax(1, ceil(wanted / bytes_per_set));
}

static outcome fill(runner *self, job *current, int which)
{
    const portile_dtype dtype = current->call.tensors[which].dtype;
    if (dtype == PORTILE_I32 || dtype == PORTILE_BOOL ||
        current->task.op->float_tables >> which & 1)
        make_table(current, which);
    const op_contents values = operands_contents(current, which);
    const int64_t chunk = values.period * portile_dtype_size(dtype);
    const int64_t total = job_byte_offset(current, which, current->sets);
    outcome status = OUTCOME_OK;
    for (int64_t done = 0; done < total && status == OUTCOME_OK; done += chunk)
        status = self->code->memory->write(self, current->memory[which], done, values.data,
                                           total - done < chunk ? total - done : chunk);
    return status;
}

outcome operands_write_table(runner *self, const job *current, int tensor, int64_t set)
{
    return self->code->memory->write(self, current->memory[tensor],
                                     job_byte_offset(current, tensor, set), current->tables[tensor],
                                     job_byte_offset(current, tensor, 1));
}

outcome operands_load(runner *self, job *current, double *room)
{
    double bytes_per_set = 0;
    for (int which = 0; which < OP_MAX_TENSORS; which++) {
        if (!current->call.is_given[which])
            continue;
        const int64_t elements = op_elements(&current->call.tensors[which]);
        current->set_stride[which] = (elements + SET_ALIGNMENT - 1) / SET_ALIGNMENT * SET_ALIGNMENT;
        bytes_per_set += (double)job_byte_offset(current, which, 1);
    }
    current->sets = count_sets(self->where, bytes_per_set);
    const double needed = bytes_per_set * (double)current->sets;
    if (needed > *room)
        return explain(self, OUTCOME_SKIPPED,
                       "its operands need %.0f MiB, and %.0f MiB are to spare", needed / MEBIBYTE,
                       *room / MEBIBYTE);

    for (int which = 0; which < OP_MAX_TENSORS; which++) {
        if (!current->call.is_given[which])
            continue;
        const int64_t bytes = job_byte_offset(current, which, current->sets);
        const int64_t largest = self->where->info.max_buffer_bytes;
        if (bytes > largest && self->code->memory == &portile_storage)
            return explain(self, OUTCOME_SKIPPED,
                           "an operand needs %.0f MiB, and the largest buffer is %.0f MiB",
                           (double)bytes / MEBIBYTE, (double)largest / MEBIBYTE);
        outcome status = self->code->memory->allocate(self, bytes, &current->memory[which]);
        if (status == OUTCOME_OK && (current->call.op->tensors[which].role == OP_INPUT ||
                                     current->task.op->float_tables >> which & 1))
            status = fill(self, current, which);
        if (status != OUTCOME_OK)
            return status;
    }
    *room -= needed;
    return self->code->prepare ? self->code->prepare(self, current) : OUTCOME_OK;
}

void operands_unload(const runner *self, job *current)
{
    if (current->prepared)
        self->code->discard(current);
    current->prepared = NULL;
    for (int which = 0; which < OP_MAX_TENSORS; which++) {
        if (current->memory[which])
            self->code->memory->release(current->memory[which]);
        current->memory[which] = NULL;
        free(current->tables[which]);
        current->tables[which] = NULL;
    }
}
