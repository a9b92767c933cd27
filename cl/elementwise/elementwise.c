#include "elementwise.h"

#include "arguments.h"
#include "cl/runtime/buffers.h"
#include "cl/runtime/matrices.h"
#include "cl/runtime/program.h"
#include "cl/sources.h"

_Static_assert(PTL_CL_COPY == PTL_COPY && PTL_CL_ADD == PTL_ADD && PTL_CL_MUL == PTL_MUL,
               "the kernels' constants must match the host's");

enum {
    GPU_ITEMS = 256,
    FOLDED_COLS = 1024,
    CHUNK_BYTES = 16,
    CPU_RUN = 256,
    CPU_TRANSPOSING_RUN = 16,
    /* Eight work-items across and four down a warp move whole cache sectors both ways. */
    TRANSPOSING_WIDTH_SHIFT = 3
};

const ptl_cl_spec ptl_cl_elementwise_spec = {.root = &ptl_cl_elementwise_elementwise_root,
                                             .kernels = {"elementwise", "combine_aligned"},
                                             .items = 1};

portile_status ptl_cl_prepare_elementwise(ptl_cl_device *device)
{
    ptl_cl_program *program = NULL;
    return ptl_cl_get_program(device, &ptl_cl_elementwise_spec, &(int){1}, &program);
}

/* The axis that an input runs along, if it isn't out's; else -1. */
static int find_transposed_axis(const ptl_elementwise *problem)
{
    const int across = problem->rank - 1;
    for (int axis = across - 1; axis >= 0; axis--) {
        if ((problem->a.strides[axis] == 1 && problem->a.strides[across] > 1) ||
            (problem->b.strides[axis] == 1 && problem->b.strides[across] > 1))
            return axis;
    }
    return -1;
}

/* With `down` at -1, the one axis is folded into rows of FOLDED_COLS. */
static ptl_cl_array describe_array(const ptl_elementwise *problem, const ptl_array *x, int down)
{
    const int across = problem->rank - 1;
    /* A copy within one type moves bits, so an i32 can pass as an f32. */
    ptl_cl_array array = {.offset = x->offset,
                          .across_stride = x->strides[across],
                          .dtype = x->dtype == PORTILE_I32 ? PORTILE_F32 : x->dtype};
    if (down >= 0)
        array.down_stride = x->strides[down];
    else if (problem->shape[across] > FOLDED_COLS)
        array.down_stride = FOLDED_COLS * array.across_stride;
    uint64_t strides = 0;
    int planes = 0;
    for (int axis = across - 1; axis >= 0; axis--) {
        if (axis != down) {
            array.plane_strides[planes++] = x->strides[axis];
            strides |= (uint64_t)x->strides[axis];
        }
    }
    const bool runs_across = array.across_stride == 1;
    strides |= (uint64_t)(runs_across ? array.down_stride : array.across_stride);
    if ((runs_across || array.down_stride == 1) &&
        ptl_cl_aligned_width(x->memory, x->dtype, x->offset, strides, 4) == 4)
        array.quad_axis = runs_across ? PTL_CL_QUADS_ACROSS : PTL_CL_QUADS_DOWN;
    return array;
}

static bool is_made_of_chunks(const ptl_elementwise *problem, const ptl_array *x)
{
    const int across = problem->rank - 1, chunk = CHUNK_BYTES / ptl_dtype_size(x->dtype);
    uint64_t strides = (uint64_t)problem->shape[across];
    for (int axis = 0; axis < across; axis++)
        strides |= (uint64_t)x->strides[axis];
    return x->strides[across] == 1 &&
           ptl_cl_aligned_width(x->memory, x->dtype, x->offset, strides, chunk) == chunk;
}

static bool suits_aligned_kernel(const ptl_cl_device *device, const ptl_elementwise *problem)
{
    return problem->kind != PTL_COPY && !ptl_cl_uses_cpu_configuration(device) &&
           is_made_of_chunks(problem, &problem->a) && is_made_of_chunks(problem, &problem->out) &&
           (!problem->b.memory || is_made_of_chunks(problem, &problem->b));
}

static void shape_patches(const ptl_cl_device *device, int items, bool transposes, bool is_aligned,
                          ptl_cl_elementwise *p)
{
    if (ptl_cl_uses_cpu_configuration(device)) {
        p->run = transposes ? CPU_TRANSPOSING_RUN : CPU_RUN;
    } else {
        p->run = is_aligned && p->a.dtype != PTL_CL_F32 ? 2 : 1;
        p->patch_shift = __builtin_ctz((unsigned)items);
        const int widest =
            transposes ? (int)ptl_min(TRANSPOSING_WIDTH_SHIFT, p->patch_shift) : p->patch_shift;
        while (p->patch_width_shift < widest && 4 * p->run << p->patch_width_shift < p->cols)
            p->patch_width_shift++;
        /* Small planes share a work-group. */
        while (p->patch_shift > p->patch_width_shift &&
               2 << (p->patch_shift - p->patch_width_shift) >= p->rows)
            p->patch_shift--;
    }
    p->patches_across = ptl_ceil_div(p->cols, 4 * p->run << p->patch_width_shift);
    p->patches_down = ptl_ceil_div(p->rows, 4 << (p->patch_shift - p->patch_width_shift));
}

portile_status ptl_cl_enqueue_elementwise(ptl_cl_call *call, const ptl_elementwise *problem)
{
    int items = ptl_cl_uses_cpu_configuration(call->device) ? 1 : GPU_ITEMS;
    ptl_cl_program *program = NULL;
    PTL_TRY(ptl_cl_get_program(call->device, &ptl_cl_elementwise_spec, &items, &program));
    const int across = problem->rank - 1;
    const int transposed = find_transposed_axis(problem);
    const int down = transposed >= 0 ? transposed : across - 1;
    const ptl_array *b = problem->b.memory ? &problem->b : &problem->a;
    const int64_t length = problem->shape[across];
    ptl_cl_elementwise p = {.a = describe_array(problem, &problem->a, down),
                            .b = describe_array(problem, b, down),
                            .out = describe_array(problem, &problem->out, down),
                            .rows =
                                down < 0 ? ptl_ceil_div(length, FOLDED_COLS) : problem->shape[down],
                            .cols = down < 0 ? ptl_min(length, FOLDED_COLS) : length,
                            .kind = problem->kind,
                            .has_b = problem->b.memory != NULL,
                            .number = problem->number,
                            .moves_bytes = problem->out.dtype == PORTILE_BOOL};
    p.last_row_cols = down < 0 ? length - (p.rows - 1) * FOLDED_COLS : length;
    const bool is_aligned = suits_aligned_kernel(call->device, problem);
    shape_patches(call->device, items, transposed >= 0, is_aligned, &p);
    int64_t patches = p.patches_down * p.patches_across;
    for (int axis = across - 1; axis >= 0; axis--) {
        if (axis != down) {
            p.plane_shape[p.plane_rank++] = problem->shape[axis];
            patches *= problem->shape[axis];
        }
    }

    ptl_cl_launch launch = {
        .kernel = program->kernels[is_aligned],
        .arguments = &p,
        .argument_bytes = sizeof p,
        .buffers = {problem->a.memory->handle, b->memory->handle, problem->out.memory->handle},
        .buffer_count = 3,
        .items = items};
    /* A work-item has four rows of 4 * run elements, and moves up to three f32 for each. */
    const int64_t item_elements = ptl_min(p.rows, 4) * ptl_min(p.cols, INT64_C(4) * p.run);
    launch.group_cost = 12 * PTL_CL_BYTE_COST * launch.items * (double)item_elements;
    const int forced = call->device->forced.tiles_per_launch;
    const int64_t most =
        forced ? forced
               : ptl_cl_groups_in_a_slice(call->device, &launch, 1) * launch.items >> p.patch_shift;
    for (; p.first_patch < patches; p.first_patch += most) {
        p.end_patch = ptl_min(p.first_patch + most, patches);
        launch.groups = ptl_ceil_div((p.end_patch - p.first_patch) << p.patch_shift, launch.items);
        PTL_TRY(ptl_cl_enqueue(call, &launch));
    }
    return PORTILE_OK;
}

portile_status ptl_cl_run_elementwise(void *state, const ptl_elementwise *problem,
                                      const portile_cl_events *events)
{
    static const char *const names[] = {"copy", "add", "mul"};
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, events, &call));
    ptl_note_kernel(ptl_cl_unit_names[PTL_CL_FMA], names[problem->kind]);
    return ptl_cl_end_call(&call, ptl_cl_enqueue_elementwise(&call, problem));
}

/* Sets `done` as soon as the driver is using `data`. */
static portile_status queue_transfer(ptl_cl_call *call, ptl_elementwise *copy, void *data,
                                     int64_t bytes, cl_event *done)
{
    ptl_cl_device *device = call->device;
    PTL_TRY(ptl_cl_reserve_workspace(device, bytes));
    cl_mem staging = device->workspace.handle;
    if (!copy->a.memory) {
        copy->a.memory = &device->workspace;
        const cl_int error = ptl_cl.EnqueueWriteBuffer(device->queue, staging, CL_FALSE, 0,
                                                       (size_t)bytes, data, 0, NULL, done);
        PTL_TRY(ptl_cl_check(device, error, "writing a buffer"));
        return ptl_cl_enqueue_elementwise(call, copy);
    }
    copy->out.memory = &device->workspace;
    PTL_TRY(ptl_cl_enqueue_elementwise(call, copy));
    const cl_int error = ptl_cl.EnqueueReadBuffer(device->queue, staging, CL_FALSE, 0,
                                                  (size_t)bytes, data, 0, NULL, done);
    return ptl_cl_check(device, error, "reading a buffer");
}

portile_status ptl_cl_transfer(void *state, const ptl_elementwise *copy, void *data, int64_t bytes)
{
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, NULL, &call));
    ptl_elementwise staged = *copy;
    cl_event done = NULL;
    const portile_status status =
        ptl_cl_end_call(&call, queue_transfer(&call, &staged, data, bytes, &done));
    if (!done)
        return status;
    /* Outside the lock, so that other threads' operations don't block. */
    const cl_int error = ptl_cl.WaitForEvents(1, &done);
    (void)ptl_cl.ReleaseEvent(done);
    if (error == CL_SUCCESS)
        return status;
    /* The caller may free `data` as soon as this returns. */
    return ptl_cl_drain(state, ptl_cl_check_wait(state, error, "copying a tensor"));
}
