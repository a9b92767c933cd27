#include "take.h"

#include "arguments.h"
#include "cl/operations.h"
#include "cl/runtime/matrices.h"
#include "cl/sources.h"

ptl_cl_spec ptl_cl_take_spec(const ptl_cl_hardware *hardware, const ptl_cl_limits *limits,
                             const ptl_cl_row_traits *traits)
{
    return ptl_cl_complete_row_spec(hardware, limits, traits,
                                    (ptl_cl_spec){.root = traits->is_cpu_loop
                                                              ? &ptl_cl_take_cpu_loop_root
                                                              : &ptl_cl_take_take_root,
                                                  .kernels = {"take"},
                                                  .items = 128});
}

static const int moved[] = {PTL_TAKE_TABLE, PTL_ROWS_OUT};

/* Where that makes a piece 16 bytes, two 16-bit values pass as one f32. */
static ptl_take in_words(ptl_take take)
{
    ptl_rows *rows = &take.rows;
    for (int i = 0; i < 2; i++) {
        const ptl_matrix *x = &rows->tensors[moved[i]];
        if (x->dtype == PORTILE_F32 ||
            ptl_cl_describe_rows(&rows->batch, x, rows->cols | take.entry_stride).vector_width < 8)
            return take;
    }
    for (int i = 0; i < 2; i++) {
        ptl_matrix *x = &rows->tensors[moved[i]];
        x->dtype = PORTILE_F32;
        x->offset /= 2;
        x->row_stride /= 2;
        for (int axis = 0; axis < rows->batch.rank; axis++)
            x->batch_strides[axis] /= 2;
    }
    rows->cols /= 2;
    take.entry_stride /= 2;
    return take;
}

static portile_status enqueue(ptl_cl_call *call, const ptl_take *problem)
{
    static const int nans[] = {
        [PORTILE_F32] = 0x7fc00000, [PORTILE_F16] = 0x7e007e00, [PORTILE_BF16] = 0x7fc07fc0};
    const ptl_take take = in_words(*problem);
    ptl_cl_take p = {.entries = take.entries,
                     .entry_stride = take.entry_stride,
                     .nan_bits = nans[problem->rows.tensors[PTL_ROWS_OUT].dtype]};
    ptl_cl_row_launch prepared;
    PTL_TRY(ptl_cl_prepare_rows(call->device, &take.rows, false, take.entry_stride,
                                ptl_cl_take_spec, &p.rows, sizeof p, &prepared));
    return ptl_cl_enqueue_places(call, &prepared);
}

portile_status ptl_cl_run_take(void *state, const ptl_take *problem,
                               const portile_cl_events *events)
{
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, events, &call));
    ptl_note_kernel(ptl_cl_unit_names[PTL_CL_FMA], "take");
    return ptl_cl_end_call(&call, enqueue(&call, problem));
}
