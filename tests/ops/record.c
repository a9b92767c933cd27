#include "example.h"

#include <string.h>

#define X(name, options) &op_##name,
const op_record *const op_list[] = {FOR_EACH_OP(X)};
#undef X

const int op_count = (int)(sizeof op_list / sizeof op_list[0]);

static bool is_first_of_its_group(int place)
{
    int first = 0;
    while (op_list[first]->group != op_list[place]->group)
        first++;
    return first == place;
}

const op_group *op_group_at(int index)
{
    for (int i = 0; i < op_count; i++)
        if (is_first_of_its_group(i) && index-- == 0)
            return op_list[i]->group;
    return NULL;
}

bool op_next_example(op_cursor *at, op_use use)
{
    for (; at->index < op_count; at->index++, at->example = NULL) {
        at->op = op_list[at->index];
        for (at->example = at->example ? at->example + 1 : at->op->examples; at->example->name;
             at->example++)
            if (at->example->use == use)
                return true;
    }
    return false;
}

int op_tensor_count(const op_record *op)
{
    int count = 0;
    while (count < OP_MAX_TENSORS && op->tensors[count].name)
        count++;
    return count;
}

int op_first_output(const op_record *op)
{
    int tensor = 0;
    while (op->tensors[tensor].role != OP_OUTPUT)
        tensor++;
    return tensor;
}

op_call op_call_of(const op_record *op, portile_device *device)
{
    op_call call = {.op = op, .device = device, .options.bytes = {0}};
    memcpy(&call.options, &op->defaults, op->defaults.common.size);
    return call;
}

portile_status op_run(const op_call *call)
{
    return call->op->run(call, call->omits_options ? NULL : &call->options);
}

const portile_tensor *op_tensor(const op_call *call, int tensor)
{
    const op_argument *argument = &call->op->tensors[tensor];
    const bool exists = argument->name && (!argument->is_optional || call->is_given[tensor]);
    return exists ? &call->tensors[tensor] : NULL;
}

bool op_reference_run(const op_call *call, int output, int64_t row, int64_t column, int64_t count,
                      op_exact *exact)
{
    const portile_tensor *view = &call->tensors[output];
    const unsigned storage = op_storage(call, output);
    const bool has_two_axes = !(storage & (OP_LACKS_ROWS | OP_LACKS_COLS));
    const int64_t rows = has_two_axes ? view->shape[view->rank - 2] : 1;
    op_region region = {output, row / rows, {1, row % rows, NULL}, {count, column, NULL}};
    if (storage & OP_IN_BLOCKS) {
        const op_pattern *pattern = call->pattern;
        const int64_t entry = pattern->entry[region.batch % pattern->nnz];
        region.batch =
            region.batch / pattern->nnz * pattern->heads + entry / (pattern->rows * pattern->cols);
        region.rows.first += entry / pattern->cols % pattern->rows * pattern->block;
        region.cols.first += entry % pattern->cols * pattern->block;
    }
    if (storage & (OP_TRANSPOSED | OP_LACKS_COLS))
        region = (op_region){output, region.batch, region.cols, region.rows};
    memset(exact, 0, (size_t)count * sizeof *exact);
    return call->op->reference(call, &region, exact);
}
