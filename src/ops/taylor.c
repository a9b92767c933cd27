#include "src/check/batch.h"
#include "src/check/operation.h"
#include "src/check/options.h"

#include <inttypes.h>
#include <math.h>

enum { Q, K, V, OUT, TENSORS };

static portile_status check_shapes(const ptl_view *x, bool is_causal)
{
    for (int i = Q; i < TENSORS; i++) {
        if (x[i].rank < 2)
            return ptl_fail(PORTILE_INVALID, "%s is %s; it must end in (tokens, width)", x[i].name,
                            PTL_SHAPE_OF(&x[i]));
    }
    if (ptl_cols_of(&x[Q]) != ptl_cols_of(&x[K]))
        return ptl_refuse_pair(&x[Q], &x[K], "their widths must match");
    if (ptl_rows_of(&x[K]) != ptl_rows_of(&x[V]))
        return ptl_refuse_pair(&x[K], &x[V], "they must have as many tokens");
    if (is_causal && ptl_rows_of(&x[Q]) != ptl_rows_of(&x[K]))
        return ptl_refuse_pair(&x[Q], &x[K], "causal attention needs as many queries as keys");
    const int64_t expected[] = {ptl_rows_of(&x[Q]), ptl_cols_of(&x[V])};
    PTL_TRY(ptl_check_last_axes(&x[OUT], 2, expected, &x[Q], &x[V]));
    if (ptl_cols_of(&x[Q]) > PTL_TAYLOR_MAX_WIDTH)
        return ptl_fail(PORTILE_UNSUPPORTED, "q and k are %" PRId64 " wide; the limit is %d",
                        ptl_cols_of(&x[Q]), PTL_TAYLOR_MAX_WIDTH);
    return PORTILE_OK;
}

portile_status portile_taylor_attention(portile_device *device, const portile_tensor *q,
                                        const portile_tensor *k, const portile_tensor *v,
                                        const portile_tensor *out,
                                        const portile_taylor_attention_options *options)
{
    ptl_enter(__func__);
    portile_taylor_attention_options known = PORTILE_TAYLOR_ATTENTION_OPTIONS_INIT;
    PTL_TRY(PTL_READ_OPTIONS(options, &known));
    const ptl_operand operands[] = {
        {"q", q, PTL_READ}, {"k", k, PTL_READ}, {"v", v, PTL_READ}, {"out", out, PTL_WRITTEN}};
    ptl_view x[TENSORS];
    PTL_TRY(ptl_check_operands(device, operands, TENSORS, x));
    PTL_TRY(check_shapes(x, known.is_causal != 0));
    for (int i = Q; i < OUT; i++) {
        PTL_TRY(ptl_check_batch(&x[i], &x[OUT]));
        PTL_TRY(ptl_check_same_type(&x[Q], &x[i]));
    }
    PTL_TRY(ptl_check_call(device, x, TENSORS, known.events));
    if (x[OUT].count == 0)
        return ptl_skip(device, known.events);

    ptl_taylor problem = {.queries = ptl_rows_of(&x[Q]),
                          .keys = ptl_rows_of(&x[K]),
                          .width = (int)ptl_cols_of(&x[Q]),
                          .cols = ptl_cols_of(&x[V]),
                          .q = ptl_matrix_of(&x[Q]),
                          .k = ptl_matrix_of(&x[K]),
                          .v = ptl_matrix_of(&x[V]),
                          .out = ptl_matrix_of(&x[OUT]),
                          .scale = known.scale,
                          .is_causal = known.is_causal != 0};
    if (known.scale == PORTILE_DEFAULT_SCALE)
        problem.scale = (float)(1 / sqrt((double)ptl_max(problem.width, 1)));
    const ptl_batched matrices[TENSORS] = {
        {&x[Q], &problem.q}, {&x[K], &problem.k}, {&x[V], &problem.v}, {&x[OUT], &problem.out}};
    problem.batch = ptl_merge_batch(&x[OUT], matrices, TENSORS);
    PTL_TRY(ptl_check_work((double)problem.batch.count * (double)problem.cols *
                           ((double)problem.queries + (double)problem.keys) *
                           ptl_taylor_features(problem.width)));
    return device->backend->taylor(device->state, &problem, known.events);
}
