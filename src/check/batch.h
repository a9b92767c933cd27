/* Broadcasting, and the batch axes of dense operations. */
#ifndef PTL_BATCH_H
#define PTL_BATCH_H

#include "view.h"

/* Whether `input` broadcasts to `output`, leaving out the last `inner` axes of both. */
bool ptl_broadcasts(const ptl_view *input, const ptl_view *output, int inner);

/* The stride of `input` along an axis of the output that it broadcasts to. */
static inline int64_t ptl_broadcast_stride(const ptl_view *input, const ptl_view *output, int axis)
{
    const int own = axis - (output->rank - input->rank);
    return own < 0 ? 0 : input->strides[own];
}

/* Checks that all of `input` broadcasts to `output`. An absent one does. */
portile_status ptl_check_broadcast(const ptl_view *input, const ptl_view *output);

/* Whether the axes of `input` before its last two broadcast to those of `output`. */
portile_status ptl_check_batch(const ptl_view *input, const ptl_view *output);

portile_status ptl_check_same_batch(const ptl_view *first, const ptl_view *second);

typedef struct ptl_batched {
    const ptl_view *view;
    ptl_matrix *matrix;
} ptl_batched;

/* The batch of `output`, in as few axes as all the operands allow. Sets their batch strides. No
 * batch axis may be empty. */
ptl_batch ptl_merge_batch(const ptl_view *output, const ptl_batched *operands, int count);

/* One step of that, for a caller that orders the axes itself. `batch` starts with a count of 1. */
void ptl_append_batch_axis(ptl_batch *batch, const ptl_view *output, int output_axis,
                           const ptl_batched *operands, int count);

#endif
