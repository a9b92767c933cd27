#include "taylor_problem.h"

#include "src/check/batch.h"
#include "src/check/options.h"

#include <inttypes.h>
#include <math.h>
#include <stddef.h>

static portile_status check_shapes(const ptl_view *x, bool is_causal)
{
    for (int i = Q; i <= OUT; i++) {
        if (x[i].rank < 2)
            return ptl_fail(PORTILE_INVALID, "%s is %s; it must end in (tokens, width)", x[i].name,
                            PTL_SHAPE_OF(&x[i]));
    }
    const int64_t queries = ptl_rows_of(&x[Q]);
    const int64_t keys = ptl_rows_of(&x[K]);
    if (ptl_cols_of(&x[Q]) != ptl_cols_of(&x[K]))
        return ptl_refuse_pair(&x[Q], &x[K], "their widths must match");
    if (keys != ptl_rows_of(&x[V]))
        return ptl_refuse_pair(&x[K], &x[V], "they must have as many tokens");
    const bool only_meets_state = x[STATE].memory && (queries == 0 || keys == 0);
    if (is_causal && queries != keys && !only_meets_state)
        return ptl_refuse_pair(&x[Q], &x[K], "causal attention needs as many queries as keys");
    const int64_t expected[] = {queries, ptl_cols_of(&x[V])};
    PTL_TRY(ptl_check_last_axes(&x[OUT], 2, expected, &x[Q], &x[V]));
    if (ptl_cols_of(&x[Q]) > PTL_TAYLOR_MAX_WIDTH)
        return ptl_fail(PORTILE_UNSUPPORTED, "q and k are %" PRId64 " wide; the limit is %d",
                        ptl_cols_of(&x[Q]), PTL_TAYLOR_MAX_WIDTH);
    for (int i = Q; i <= V; i++) {
        PTL_TRY(ptl_check_batch(&x[i], &x[OUT]));
        PTL_TRY(ptl_check_same_type(&x[Q], &x[i]));
    }
    return PORTILE_OK;
}

static portile_status require_type(const ptl_view *view, portile_dtype dtype)
{
    if (view->dtype != dtype)
        return ptl_fail(PORTILE_INVALID, "%s is %s; it must be %s", view->name,
                        portile_dtype_name(view->dtype), portile_dtype_name(dtype));
    return PORTILE_OK;
}

static portile_status check_state(const ptl_view *x)
{
    PTL_TRY(require_type(&x[STATE], PORTILE_F32));
    /* An empty v may have any width. */
    const int64_t expected[] = {ptl_taylor_features((int)ptl_cols_of(&x[K])),
                                ptl_min(ptl_cols_of(&x[V]), INT64_MAX - 1) + 1};
    return ptl_check_last_axes(&x[STATE], 2, expected, &x[K], &x[V]);
}

static portile_status check_gradients(const ptl_view *x)
{
    PTL_TRY(ptl_check_same_type(&x[Q], &x[OUT]));
    for (int i = Q; i <= V; i++)
        PTL_TRY(ptl_check_last_axes(&x[D_Q + i], 2, x[i].shape + x[i].rank - 2, &x[i == Q ? Q : K],
                                    &x[V]));
    PTL_TRY(ptl_check_same_batch(&x[D_Q], &x[OUT]));
    return ptl_check_same_batch(&x[D_K], &x[D_V]);
}

/* Also makes the view a batch of single rows. */
static portile_status check_key_mask(ptl_view *mask, const ptl_view *holder, int64_t keys)
{
    PTL_TRY(require_type(mask, PORTILE_BOOL));
    ptl_view target = *holder;
    target.shape[--target.rank - 1] = keys;
    if (!ptl_broadcasts(mask, &target, 0))
        return ptl_fail(PORTILE_INVALID,
                        "%s is %s, which does not broadcast to %s: %s's batch shape, and the keys",
                        mask->name, PTL_SHAPE_OF(mask), PTL_SHAPE_OF(&target), holder->name);
    if (mask->rank == 0)
        *mask = ptl_as_column(mask);
    const int last = mask->rank++;
    mask->shape[last] = mask->shape[last - 1];
    mask->strides[last] = mask->strides[last - 1];
    mask->shape[last - 1] = 1;
    mask->strides[last - 1] = 0;
    return PORTILE_OK;
}

/* The tensor that has all the batch axes of the keys' side. */
static const ptl_view *holder_of_keys(const ptl_view *x)
{
    if (x[D_K].memory)
        return &x[D_K];
    return x[STATE].memory ? &x[STATE] : &x[OUT];
}

static portile_status check_key_batch(const ptl_view *x, const ptl_view *holder)
{
    PTL_TRY(ptl_check_batch(holder, &x[OUT]));
    PTL_TRY(ptl_check_batch(&x[K], holder));
    PTL_TRY(ptl_check_batch(&x[V], holder));
    return x[STATE].memory ? ptl_check_batch(&x[STATE], holder) : PORTILE_OK;
}

static portile_status check_tensors(const portile_device *device, ptl_view *x,
                                    const portile_taylor_attention_options *options)
{
    PTL_TRY(check_shapes(x, options->is_causal != 0));
    if (x[STATE].memory)
        PTL_TRY(check_state(x));
    if (x[D_K].memory)
        PTL_TRY(check_gradients(x));
    const ptl_view *holder = holder_of_keys(x);
    PTL_TRY(check_key_batch(x, holder));
    ptl_view mask = x[KEY_MASK];
    if (mask.memory)
        PTL_TRY(check_key_mask(&mask, holder, ptl_rows_of(&x[K])));
    PTL_TRY(ptl_check_call(device, x, TENSORS, options->events));
    x[KEY_MASK] = mask;
    return PORTILE_OK;
}

static bool writes_nothing(const ptl_view *x)
{
    if (x[D_K].memory)
        return x[D_Q].count == 0 && x[D_K].count == 0 && x[D_V].count == 0;
    return x[OUT].count == 0 && (x[STATE].count == 0 || ptl_rows_of(&x[K]) == 0);
}

static double count_multiplies(const ptl_taylor *p)
{
    const int64_t key_matrices = p->batch.count / p->sharers;
    const double tokens =
        (double)p->batch.count * (double)p->queries + (double)key_matrices * (double)p->keys;
    return tokens * (double)ptl_max(p->cols, 1) * ptl_taylor_features(p->width);
}

/* `gradients` is NULL for the forward call. */
static portile_status run(portile_device *device, const portile_tensor *const tensors[STATE],
                          const portile_tensor *const *gradients,
                          const portile_taylor_attention_options *options)
{
    portile_taylor_attention_options known = PORTILE_TAYLOR_ATTENTION_OPTIONS_INIT;
    PTL_TRY(
        PTL_READ_GROWN_OPTIONS(options, &known, offsetof(portile_taylor_attention_options, state)));
    ptl_operand operands[TENSORS] = {
        {"q", tensors[Q], PTL_READ},
        {"k", tensors[K], PTL_READ},
        {"v", tensors[V], PTL_READ},
        {gradients ? "d_out" : "out", tensors[OUT], gradients ? PTL_READ : PTL_WRITTEN},
        {"options.state", known.state,
         PTL_READ | (gradients ? 0 : PTL_WRITTEN) | PTL_OPTIONAL | PTL_ANY_TYPE},
        {"options.key_mask", known.key_mask, PTL_READ | PTL_OPTIONAL | PTL_ANY_TYPE},
        {"d_q", NULL, PTL_OPTIONAL},
        {"d_k", NULL, PTL_OPTIONAL},
        {"d_v", NULL, PTL_OPTIONAL}};
    for (int i = D_Q; gradients && i < TENSORS; i++)
        operands[i] = (ptl_operand){operands[i].name, gradients[i - D_Q], PTL_WRITTEN};
    ptl_view x[TENSORS];
    PTL_TRY(ptl_check_operands(device, operands, TENSORS, x));
    PTL_TRY(check_tensors(device, x, &known));
    if (writes_nothing(x))
        return ptl_skip(device, known.events);

    ptl_taylor_backward problem;
    ptl_taylor *forward = &problem.forward;
    ptl_describe_taylor(x, known.is_causal != 0, &problem);
    forward->scale = known.scale == PORTILE_DEFAULT_SCALE
                         ? (float)(1 / sqrt((double)ptl_max(forward->width, 1)))
                         : known.scale;
    PTL_TRY(ptl_check_work(count_multiplies(forward)));
    return gradients ? device->backend->taylor_backward(device->state, &problem, known.events)
                     : device->backend->taylor(device->state, forward, known.events);
}

portile_status portile_taylor_attention(portile_device *device, const portile_tensor *q,
                                        const portile_tensor *k, const portile_tensor *v,
                                        const portile_tensor *out,
                                        const portile_taylor_attention_options *options)
{
    ptl_enter(__func__);
    return run(device, (const portile_tensor *[]){q, k, v, out}, NULL, options);
}

portile_status portile_taylor_attention_backward(portile_device *device, const portile_tensor *q,
                                                 const portile_tensor *k, const portile_tensor *v,
                                                 const portile_tensor *d_out,
                                                 const portile_tensor *d_q,
                                                 const portile_tensor *d_k,
                                                 const portile_tensor *d_v,
                                                 const portile_taylor_attention_options *options)
{
    ptl_enter(__func__);
    return run(device, (const portile_tensor *[]){q, k, v, d_out},
               (const portile_tensor *[]){d_q, d_k, d_v}, options);
}
