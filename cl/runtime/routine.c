#include "routine.h"

#include "buffers.h"
#include "program.h"

#include <stdlib.h>
#include <string.h>

static portile_status build(ptl_cl_device *device, ptl_cl_routine *routine)
{
    const ptl_cl_routine_recipe *recipe = &routine->recipe;
    const ptl_cl_routine_kind *kind = recipe->kind;
    ptl_cl_source source;
    ptl_cl_write_routine_source(&device->hardware, recipe, &source);
    PTL_TRY(ptl_cl_build(device, kind->title, &source, &routine->program));
    for (int i = 0; i < PTL_CL_ROUTINE_KERNELS && kind->kernels[i]; i++) {
        int max_items = 0;
        PTL_TRY(ptl_cl_create_kernel(device, routine->program, kind->kernels[i],
                                     &routine->kernels[i], &max_items));
        routine->max_items = i == 0 ? max_items : (int)ptl_min(routine->max_items, max_items);
        if (max_items < recipe->items)
            return ptl_fail(PORTILE_UNSUPPORTED,
                            "%s needs %d work-items, and the driver allows it %d", kind->title,
                            recipe->items, max_items);
    }
    return PORTILE_OK;
}

portile_status ptl_cl_get_routine(ptl_cl_device *device, const ptl_cl_routine_recipe *recipe,
                                  const ptl_cl_routine **routine)
{
    for (*routine = device->routines; *routine; *routine = (*routine)->next) {
        const ptl_cl_routine_recipe *known = &(*routine)->recipe;
        if (known->kind == recipe->kind &&
            memcmp(known->values, recipe->values, sizeof known->values) == 0)
            return PORTILE_OK;
    }
    ptl_cl_routine *made = calloc(1, sizeof *made);
    if (!made)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a kernel");
    made->recipe = *recipe;
    const portile_status status = build(device, made);
    if (status != PORTILE_OK) {
        ptl_cl_free_routines(made);
        return status;
    }
    made->next = device->routines;
    *routine = device->routines = made;
    return PORTILE_OK;
}

void ptl_cl_free_routines(ptl_cl_routine *routines)
{
    while (routines) {
        ptl_cl_routine *next = routines->next;
        for (int i = 0; i < PTL_CL_ROUTINE_KERNELS; i++) {
            if (routines->kernels[i] && !ptl_cl_is_forked())
                (void)ptl_cl.ReleaseKernel(routines->kernels[i]);
        }
        if (routines->program && !ptl_cl_is_forked())
            (void)ptl_cl.ReleaseProgram(routines->program);
        free(routines);
        routines = next;
    }
}

ptl_cl_batch ptl_cl_describe_batch(const ptl_batch *batch)
{
    ptl_cl_batch described = {.rank = batch->rank};
    for (int axis = 0; axis < batch->rank; axis++)
        described.shape[axis] = batch->shape[batch->rank - 1 - axis];
    return described;
}

ptl_cl_matrix ptl_cl_describe_rows(const ptl_batch *batch, const ptl_matrix *x, int64_t cols)
{
    ptl_cl_matrix matrix = {.offset = x->offset,
                            .outer_stride = x->row_stride,
                            .inner_stride = x->col_stride,
                            .block_stride = x->block_stride,
                            .vector_width = 1};
    uint64_t strides = (uint64_t)(x->block_stride | x->row_stride | cols);
    for (int axis = 0; axis < batch->rank; axis++) {
        matrix.batch_strides[axis] = x->batch_strides[batch->rank - 1 - axis];
        strides |= (uint64_t)matrix.batch_strides[axis];
    }
    if (x->col_stride == 1)
        matrix.vector_width = ptl_cl_aligned_width(x->memory, x->dtype, x->offset, strides, 8);
    return matrix;
}
