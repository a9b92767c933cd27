#include "norm.h"

#include "arguments.h"
#include "cl/operations.h"
#include "cl/runtime/buffers.h"
#include "cl/runtime/llvmpipe.h"
#include "cl/sources.h"

#include <math.h>

enum {
    USUAL_ITEMS = 256,
    NVIDIA_ITEMS = 512,
    GROUPS_PER_UNIT = 2 /* fewer long rows than this for each compute unit are sliced */
};

ptl_cl_spec ptl_cl_norm_spec(const ptl_cl_hardware *hardware, const ptl_cl_limits *limits,
                             const ptl_cl_row_traits *traits)
{
    ptl_cl_spec spec = ptl_cl_complete_row_spec(
        hardware, limits, traits,
        (ptl_cl_spec){.root =
                          traits->is_cpu_loop ? &ptl_cl_norm_cpu_loop_root : &ptl_cl_norm_norm_root,
                      .kernels = {"norm"},
                      .items = hardware->nvidia_capability ? NVIDIA_ITEMS : USUAL_ITEMS,
                      .wants_intel_registers = true});
    /* Unaligned rows have one kernel for all lengths, as any row has on a CPU device. */
    const bool has_long_rows = traits->cols > (int64_t)spec.items * PTL_CL_NORM_ELEMENTS(4) ||
                               traits->width == 1 || ptl_cl_wants_cpu_kernels(hardware);
    /* Hopper's memory is fast enough to need more rows in flight, and 16-bit ones leave room. */
    bool is_lean = hardware->nvidia_capability == 90;
    for (int i = 0; i < PTL_ROWS_TENSORS; i++)
        is_lean &= PTL_CL_KIND_TYPE(traits->kind, i) != PORTILE_F32;
    const int for_one_segment = is_lean ? 64 : 80;
    spec.nvidia_registers = has_long_rows ? 128 : for_one_segment;
    ptl_cl_define(&spec, "LONG_ROWS", has_long_rows);
    return spec;
}

static portile_status enqueue(ptl_cl_call *call, const ptl_norm *problem)
{
    ptl_cl_device *device = call->device;
    const int64_t cols = problem->rows.cols;
    if (device->hardware.is_llvmpipe && cols > PTL_CL_LLVMPIPE_ROW)
        return ptl_fail(PORTILE_UNSUPPORTED,
                        "llvmpipe cuts long loops short, so a row may have at most %d values; use "
                        "another device",
                        PTL_CL_LLVMPIPE_ROW);
    ptl_cl_norm p = {.eps = problem->eps,
                     .root_of_eps = sqrtf(problem->eps),
                     .per_col = (float)(1 / (double)cols)};
    ptl_cl_row_launch prepared;
    PTL_TRY(ptl_cl_prepare_rows(device, &problem->rows, problem->is_centred, 0, ptl_cl_norm_spec,
                                &p.rows, sizeof p, &prepared));
    if (prepared.traits.is_cpu_loop)
        return ptl_cl_enqueue_places(call, &prepared);

    const int elements = PTL_CL_NORM_ELEMENTS(prepared.traits.width);
    ptl_cl_size_teams(&prepared, elements);
    const int items = 1 << p.rows.team_shift;
    const int64_t segment = (int64_t)items * elements;
    p.pieces = (int)ptl_ceil_div(ptl_min(cols, segment), (int64_t)items * prepared.traits.width);

    /* Each item of a team reads one slice's partials. */
    const int64_t rows = problem->rows.batch.count * problem->rows.rows;
    const int64_t wanted =
        ptl_min(GROUPS_PER_UNIT * device->hardware.info.compute_units / rows, items);
    p.rows.band_rows = 1;
    p.rows.slice_cols = ptl_ceil_div(ptl_ceil_div(cols, segment), ptl_max(wanted, 1)) * segment;
    const int64_t slices = ptl_ceil_div(cols, p.rows.slice_cols);
    cl_mem *partials = &prepared.launch.buffers[prepared.launch.buffer_count++];
    *partials = prepared.launch.buffers[PTL_ROWS_OUT];
    if (slices == 1)
        return ptl_cl_enqueue_teams(call, &prepared);

    PTL_TRY(ptl_cl_reserve_workspace(device, rows * slices * PTL_CL_NORM_PARTIALS *
                                                 (int64_t)sizeof(float)));
    *partials = device->workspace.handle;
    for (p.pass = PTL_CL_FIND_LARGEST; p.pass <= PTL_CL_NORMALISE; p.pass++) {
        if (problem->is_centred || p.pass != PTL_CL_FIND_MEAN)
            PTL_TRY(ptl_cl_enqueue_teams(call, &prepared));
    }
    return PORTILE_OK;
}

portile_status ptl_cl_run_norm(void *state, const ptl_norm *problem,
                               const portile_cl_events *events)
{
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, events, &call));
    ptl_note_kernel(ptl_cl_unit_names[PTL_CL_FMA], problem->is_centred ? "layer_norm" : "rms_norm");
    return ptl_cl_end_call(&call, enqueue(&call, problem));
}
