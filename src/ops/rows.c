#include "rows.h"

#include "src/check/batch.h"
#include "src/check/operation.h"

portile_status ptl_check_rows(const ptl_view *input, const ptl_view *out)
{
    if (input->rank == 0 || out->rank == 0)
        return ptl_refuse_pair(input, out, "both must have at least one axis");
    if (!ptl_broadcasts(input, out, 1))
        return ptl_refuse_pair(input, out,
                               "before its last axis, the first must broadcast to the second");
    return PORTILE_OK;
}

portile_status ptl_check_same_width(const ptl_view *input, const ptl_view *out)
{
    PTL_TRY(ptl_check_rows(input, out));
    if (ptl_cols_of(input) != ptl_cols_of(out))
        return ptl_refuse_pair(input, out, "their last lengths must match");
    return PORTILE_OK;
}

/* Whether the batch's last axis carries on where the rows end, in every tensor. */
static bool continues_rows(const ptl_rows *described)
{
    const int last = described->batch.rank - 1;
    bool continues = last >= 0;
    for (int i = 0; continues && i < PTL_ROWS_TENSORS; i++) {
        const ptl_matrix *x = &described->tensors[i];
        continues = x->batch_strides[last] == described->rows * x->row_stride;
    }
    return continues;
}

ptl_rows ptl_describe_rows(const ptl_view views[PTL_ROWS_TENSORS])
{
    const ptl_view *out = &views[PTL_ROWS_OUT];
    /* Kernels take several rows together, so a decoder's heads serve in place of its one token. */
    int row_axis = out->rank - 2;
    while (row_axis >= 0 && out->shape[row_axis] == 1)
        row_axis--;
    ptl_rows described = {.batch.count = 1,
                          .rows = row_axis < 0 ? 1 : out->shape[row_axis],
                          .cols = ptl_cols_of(out)};
    ptl_batched batched[PTL_ROWS_TENSORS];
    for (int i = 0; i < PTL_ROWS_TENSORS; i++) {
        ptl_matrix *x = &described.tensors[i];
        *x = ptl_matrix_of(&views[i]);
        x->row_stride = row_axis < 0 ? 0 : ptl_broadcast_stride(&views[i], out, row_axis);
        batched[i] = (ptl_batched){&views[i], x};
    }
    ptl_batch *batch = &described.batch;
    for (int axis = 0; axis < row_axis; axis++) {
        if (out->shape[axis] > 1)
            ptl_append_batch_axis(batch, out, axis, batched, PTL_ROWS_TENSORS);
    }
    if (continues_rows(&described)) {
        const int64_t length = batch->shape[--batch->rank];
        described.rows *= length;
        batch->count /= length;
    }
    return described;
}
