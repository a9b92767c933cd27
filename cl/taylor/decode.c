#include "decode.h"

#include "arguments.h"
#include "cl/runtime/matrices.h"
#include "cl/runtime/program.h"
#include "config.h"
#include "src/core/taylor_marks.h"

_Static_assert(PTL_CL_WIDEST == PTL_TAYLOR_MAX_WIDTH,
               "the kernels' constant must match the host's");

static ptl_cl_decoding describe(const ptl_cl_device *device, const ptl_taylor *problem)
{
    const int rank = problem->batch.rank;
    return (ptl_cl_decoding){.q = ptl_cl_describe_matrix(rank, &problem->q, 0, 1),
                             .k = ptl_cl_describe_matrix(rank, &problem->k, 0, 1),
                             .v = ptl_cl_describe_matrix(rank, &problem->v, 0, 1),
                             .mask = ptl_cl_describe_matrix(rank, &problem->key_mask, 0, 1),
                             .state = ptl_cl_describe_matrix(rank, &problem->state, 0, 1),
                             .out = ptl_cl_describe_matrix(rank, &problem->out, 0, 1),
                             .batch = ptl_cl_describe_batch(&problem->batch),
                             .sharers = (int)problem->sharers,
                             .queries = (int)problem->queries,
                             .keys = (int)problem->keys,
                             .width = problem->width,
                             .cols = (int)problem->cols,
                             .dtype = problem->k.dtype,
                             .out_dtype = problem->out.dtype,
                             .has_mask = problem->key_mask.memory != NULL,
                             .trusted_gain = ptl_cl_taylor_trusted_gain(&device->hardware),
                             .trace = ptl_taylor_trace(device->hardware.keeps_subnormals),
                             .scale = problem->scale,
                             .most_cancellation = ptl_taylor_most_cancellation(problem->out.dtype),
                             .largest_squares = PTL_TAYLOR_LARGEST_QUERY_SQUARES};
}

portile_status ptl_cl_try_decoding(ptl_cl_call *call, const ptl_taylor *problem, bool *is_done)
{
    *is_done = false;
    if (!problem->state.memory || problem->keys > 1 ||
        problem->queries > PTL_CL_DECODED_QUERIES / problem->sharers ||
        problem->cols >= PTL_CL_DECODING_ITEMS)
        return PORTILE_OK;
    ptl_cl_program *program = NULL;
    PTL_TRY(ptl_cl_get_optional_program(call->device, &ptl_cl_taylor_states_spec, &program));
    const int items = program ? (int)ptl_min(PTL_CL_DECODING_ITEMS, program->max_items) : 0;
    if (!program || problem->cols >= items)
        return PORTILE_OK;
    ptl_cl_decoding p = describe(call->device, problem);
    const ptl_cl_launch launch = {
        .kernel = program->kernels[1],
        .arguments = &p,
        .argument_bytes = sizeof p,
        .buffers = {problem->q.memory->handle, problem->k.memory->handle, problem->v.memory->handle,
                    p.has_mask ? problem->key_mask.memory->handle : NULL,
                    problem->state.memory->handle, problem->out.memory->handle},
        .buffer_count = 6,
        .groups = problem->batch.count / problem->sharers,
        .items = items,
        .group_cost =
            2 * sizeof(float) * PTL_CL_BYTE_COST * ptl_taylor_features(p.width) * (p.cols + 1)};
    *is_done = true;
    ptl_note_kernel(ptl_cl_unit_names[PTL_CL_FMA], "taylor decoding");
    return ptl_cl_enqueue_groups(call, launch, &p.first_group);
}
