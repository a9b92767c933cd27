#include "batch.h"

bool ptl_broadcasts(const ptl_view *input, const ptl_view *output, int inner)
{
    const int missing = output->rank - input->rank;
    if (missing < 0)
        return false;
    for (int axis = 0; axis < input->rank - inner; axis++) {
        if (input->shape[axis] != 1 && input->shape[axis] != output->shape[missing + axis])
            return false;
    }
    return true;
}

static portile_status check_batch(const ptl_view *input, const ptl_view *output)
{
    if (ptl_broadcasts(input, output, 2))
        return PORTILE_OK;
    return ptl_fail(PORTILE_INVALID,
                    "%s has the batch shape %s, which does not broadcast to %s's batch shape %s",
                    input->name, ptl_format_shape(input->rank - 2, input->shape).text, output->name,
                    ptl_format_shape(output->rank - 2, output->shape).text);
}

static void append_axis(ptl_product *product, int64_t length, const int64_t strides[3])
{
    ptl_matrix *const matrices[] = {&product->a, &product->b, &product->c};
    const int last = product->batch_rank - 1;
    bool continues = last >= 0;
    for (int i = 0; i < 3 && continues; i++)
        continues = matrices[i]->batch_strides[last] == length * strides[i];
    const int axis = continues ? last : product->batch_rank++;
    product->batch_shape[axis] = continues ? product->batch_shape[axis] * length : length;
    product->batch_count *= length;
    for (int i = 0; i < 3; i++)
        matrices[i]->batch_strides[axis] = strides[i];
}

/* Matrices that share b and follow each other's rows are one taller matrix, which fills tiles
 * better: a layer's weights over a batch, or grouped heads in a decoding step. */
static void fold_batch_into_rows(ptl_product *product)
{
    const int last = product->batch_rank - 1;
    if (last < 0 || product->a.kind != PTL_STRIDED || product->b.batch_strides[last] != 0)
        return;
    ptl_matrix *a = &product->a;
    ptl_matrix *c = &product->c;
    if (product->m == 1) {
        a->row_stride = a->batch_strides[last];
        c->row_stride = c->batch_strides[last];
    } else if (a->batch_strides[last] != product->m * a->row_stride ||
               c->batch_strides[last] != product->m * c->row_stride) {
        return;
    }
    product->m *= product->batch_shape[last];
    product->batch_count /= product->batch_shape[last];
    product->batch_rank--;
}

portile_status ptl_describe_batch(ptl_product *product, const ptl_view *a, const ptl_view *b,
                                  const ptl_view *c)
{
    PTL_TRY(check_batch(a, c));
    PTL_TRY(check_batch(b, c));
    product->batch_rank = 0;
    product->batch_count = 1;
    if (c->count == 0)
        return PORTILE_OK;
    for (int axis = 0; axis < c->rank - 2; axis++) {
        const int64_t strides[] = {ptl_broadcast_stride(a, c, axis),
                                   ptl_broadcast_stride(b, c, axis), c->strides[axis]};
        if (c->shape[axis] > 1)
            append_axis(product, c->shape[axis], strides);
    }
    fold_batch_into_rows(product);
    return PORTILE_OK;
}
