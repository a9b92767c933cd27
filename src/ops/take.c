#include "src/core/take.h"

#include "rows.h"
#include "src/check/operation.h"
#include "src/check/options.h"

#include <string.h>

static portile_status check_shapes(const ptl_view *table, const ptl_view *indices,
                                   const ptl_view *out)
{
    if (table->rank == 0)
        return ptl_fail(PORTILE_INVALID, "table is (); it must have at least one axis");
    /* An entry that is one number counts as a row of one. */
    const int rank = indices->rank + table->rank - 1;
    if (rank + (table->rank == 1) > PORTILE_MAX_RANK)
        return ptl_refuse_pair(table, indices, "they have too many axes between them");
    int64_t shape[PORTILE_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        shape[axis] =
            axis < indices->rank ? indices->shape[axis] : table->shape[axis - indices->rank + 1];
    if (out->rank != rank || memcmp(out->shape, shape, sizeof *shape * rank) != 0)
        return ptl_fail(PORTILE_INVALID,
                        "out is %s, but for table of %s and indices of %s it must be %s",
                        PTL_SHAPE_OF(out), PTL_SHAPE_OF(table), PTL_SHAPE_OF(indices),
                        ptl_format_shape(rank, shape).text);
    return PORTILE_OK;
}

/* Reshapes the views so that the table's first entry and the indices both broadcast to out. */
static ptl_take describe(ptl_view *views)
{
    ptl_view *table = &views[PTL_TAKE_TABLE];
    ptl_view *indices = &views[PTL_TAKE_INDICES];
    ptl_view *out = &views[PTL_ROWS_OUT];
    if (table->rank == 1) {
        *table = ptl_as_column(table);
        *out = ptl_as_column(out);
    }
    const int64_t entries = table->shape[0];
    const int64_t entry_stride = table->strides[0];
    table->rank--;
    memmove(table->shape, table->shape + 1, sizeof *table->shape * table->rank);
    memmove(table->strides, table->strides + 1, sizeof *table->strides * table->rank);
    while (indices->rank < out->rank)
        *indices = ptl_as_column(indices);
    return (ptl_take){ptl_describe_rows(views), entries, entry_stride};
}

portile_status portile_take(portile_device *device, const portile_tensor *table,
                            const portile_tensor *indices, const portile_tensor *out,
                            const portile_elementwise_options *options)
{
    ptl_enter(__func__);
    portile_elementwise_options known = PORTILE_ELEMENTWISE_OPTIONS_INIT;
    PTL_TRY(PTL_READ_OPTIONS(options, &known));
    const ptl_operand operands[PTL_ROWS_TENSORS] = {{"table", table, PTL_READ},
                                                    {"indices", indices, PTL_READ | PTL_TABLE},
                                                    {"", NULL, PTL_OPTIONAL},
                                                    {"out", out, PTL_WRITTEN}};
    ptl_view views[PTL_ROWS_TENSORS];
    PTL_TRY(ptl_check_operands(device, operands, PTL_ROWS_TENSORS, views));
    PTL_TRY(ptl_check_same_type(&views[PTL_TAKE_TABLE], &views[PTL_ROWS_OUT]));
    PTL_TRY(check_shapes(&views[PTL_TAKE_TABLE], &views[PTL_TAKE_INDICES], &views[PTL_ROWS_OUT]));
    PTL_TRY(ptl_check_call(device, views, PTL_ROWS_TENSORS, known.events));
    if (views[PTL_ROWS_OUT].count == 0)
        return ptl_skip(device, known.events);
    const ptl_take problem = describe(views);
    return device->backend->take(device->state, &problem, known.events);
}
