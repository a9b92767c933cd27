#include "gemm.h"

#include "fold.h"
#include "src/check/batch.h"

portile_status ptl_check_precision(portile_precision precision)
{
    if (precision != PORTILE_PRECISION_DEFAULT && precision != PORTILE_PRECISION_IEEE &&
        precision != PORTILE_PRECISION_TF32)
        return ptl_fail(PORTILE_INVALID,
                        "options.precision is %d; it must be PORTILE_PRECISION_DEFAULT, _IEEE or "
                        "_TF32",
                        (int)precision);
    return PORTILE_OK;
}

portile_status ptl_check_gemm(const ptl_gemm *gemm, const ptl_view *a, const ptl_view *b,
                              const ptl_view *c)
{
    PTL_TRY(ptl_check_precision(gemm->precision));
    PTL_TRY(ptl_check_same_type(a, b));
    if (c->count == 0)
        return PORTILE_OK;
    return ptl_check_work((double)gemm->batch_count * (double)gemm->m * (double)gemm->n *
                          (double)gemm->k);
}

static int count_views(const ptl_gemm *gemm)
{
    return gemm->bias.memory ? OPERANDS + 1 : OPERANDS;
}

portile_status ptl_run_gemm(portile_device *device, const ptl_gemm *gemm,
                            const ptl_view views[OPERANDS], const portile_cl_events *events)
{
    PTL_TRY(ptl_check_gemm(gemm, &views[A], &views[B], &views[C]));
    PTL_TRY(ptl_check_call(device, views, count_views(gemm), events));
    if (views[C].count == 0)
        return ptl_skip(device, events);
    return device->backend->gemm(device->state, gemm, events);
}

portile_status ptl_run_batched_gemm(portile_device *device, ptl_gemm *gemm,
                                    const ptl_view views[OPERANDS], const portile_cl_events *events)
{
    const ptl_view *c = &views[C];
    PTL_TRY(ptl_check_batch(&views[A], c));
    PTL_TRY(ptl_check_batch(&views[B], c));
    if (c->count > 0) {
        const ptl_batched operands[] = {{&views[A], &gemm->a},
                                        {&views[B], &gemm->b},
                                        {c, &gemm->c},
                                        {views + BIAS, &gemm->bias}};
        const ptl_batch batch = ptl_merge_batch(c, operands, count_views(gemm));
        gemm->batch_rank = batch.rank;
        gemm->batch_count = batch.count;
        for (int axis = 0; axis < batch.rank; axis++)
            gemm->batch_shape[axis] = batch.shape[axis];
        ptl_fold_batch(gemm);
    }
    return ptl_run_gemm(device, gemm, views, events);
}
