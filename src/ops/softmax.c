/* Softmax, dense and block-sparse, forward and backward. */
#include "blocksparse.h"
#include "src/check/batch.h"
#include "src/check/options.h"

#include <inttypes.h>
#include <math.h>

enum { INPUT, GRADIENT, OUTPUT, RELATIVE, TENSORS };

typedef struct call {
    portile_softmax_options options;
    bool is_backward;
    ptl_view views[TENSORS]; /* forward, GRADIENT repeats INPUT */
} call;

static portile_status read_options(const portile_softmax_options *given,
                                   portile_softmax_options *options)
{
    *options = (portile_softmax_options)PORTILE_SOFTMAX_OPTIONS_INIT;
    PTL_TRY(PTL_READ_OPTIONS(given, options));
    PTL_TRY(ptl_check_reserved(options->reserved));
    if (isinf(options->scale))
        return ptl_fail(PORTILE_INVALID, "options.scale is %g; it must be finite",
                        (double)options->scale);
    return ptl_check_query_offset(options->query_offset);
}

static portile_status start_forward(const portile_device *device, const portile_tensor *a,
                                    const portile_tensor *out,
                                    const portile_softmax_options *options, call *c)
{
    c->is_backward = false;
    PTL_TRY(read_options(options, &c->options));
    const ptl_operand operands[TENSORS] = {
        {"a", a, PTL_READ | PTL_IN_PLACE},
        {NULL, NULL, PTL_OPTIONAL},
        {"out", out, PTL_WRITTEN | PTL_IN_PLACE},
        {"options.rel_logits", c->options.rel_logits, PTL_READ | PTL_OPTIONAL}};
    PTL_TRY(ptl_check_operands(device, operands, TENSORS, c->views));
    c->views[GRADIENT] = c->views[INPUT];
    return PORTILE_OK;
}

static portile_status start_backward(const portile_device *device,
                                     const portile_tensor *const tensors[TENSORS],
                                     const portile_softmax_options *options, call *c)
{
    c->is_backward = true;
    PTL_TRY(read_options(options, &c->options));
    const ptl_operand operands[TENSORS] = {
        {"out", tensors[INPUT], PTL_READ | PTL_IN_PLACE},
        {"d_out", tensors[GRADIENT], PTL_READ | PTL_IN_PLACE},
        {"d_a", tensors[OUTPUT], PTL_WRITTEN | PTL_IN_PLACE},
        {"d_rel_logits", tensors[RELATIVE], PTL_WRITTEN | PTL_OPTIONAL}};
    return ptl_check_operands(device, operands, TENSORS, c->views);
}

/* `logits` has the shape of the dense matrices. */
static portile_status check_relative_shape(const call *c, const ptl_view *logits)
{
    const ptl_view *view = &c->views[RELATIVE];
    if (!view->memory || (view->rank > 0 && ptl_broadcasts(view, logits, 1)))
        return PORTILE_OK;
    return ptl_fail(
        PORTILE_INVALID, "%s is %s; it must broadcast to the rows' shape %s, and then one axis",
        view->name, PTL_SHAPE_OF(view), ptl_format_shape(logits->rank - 1, logits->shape).text);
}

static int64_t extent_of(const call *c)
{
    const ptl_view *view = &c->views[RELATIVE];
    return view->count > 0 ? view->shape[view->rank - 1] : 0;
}

static ptl_softmax describe(const call *c, const ptl_view *logits)
{
    return (ptl_softmax){.is_backward = c->is_backward,
                         .rows = logits->rank > 1 ? logits->shape[logits->rank - 2] : 1,
                         .cols = logits->shape[logits->rank - 1],
                         .a = ptl_matrix_of(&c->views[INPUT]),
                         .gradient = ptl_matrix_of(&c->views[GRADIENT]),
                         .out = ptl_matrix_of(&c->views[OUTPUT]),
                         .relative = ptl_matrix_of(&c->views[RELATIVE]),
                         .extent = extent_of(c),
                         .sharing_matrices = 1,
                         .sharing_rows = 1,
                         .query_offset = c->options.query_offset,
                         .scale = c->options.scale,
                         .is_causal = c->options.is_causal != 0,
                         .zeros_masked_rows = c->options.zero_masked_rows != 0};
}

/* With no logits, all that is left to write is zeros for d_rel_logits, once to each of its rows. */
static portile_status run_empty(portile_device *device, const call *c)
{
    if (!c->is_backward || extent_of(c) == 0)
        return ptl_skip(device, c->options.events);
    const ptl_view *relative = &c->views[RELATIVE];
    ptl_softmax problem = describe(c, relative);
    problem.cols = 0;
    problem.a = problem.gradient = problem.out;
    problem.batch = ptl_merge_batch(relative, &(ptl_batched){relative, &problem.relative}, 1);
    return device->backend->softmax(device->state, &problem, c->options.events);
}

/* An output never overlaps itself, so a stride of 0 there is a broadcast. */
static void count_sharers(ptl_softmax *problem)
{
    if (!problem->is_backward || problem->extent == 0)
        return;
    for (int axis = 0; axis < problem->batch.rank; axis++) {
        if (problem->relative.batch_strides[axis] == 0)
            problem->sharing_matrices *= problem->batch.shape[axis];
    }
    if (problem->relative.row_stride == 0)
        problem->sharing_rows = problem->rows;
}

/* Where a row's number means nothing, matrices that follow each other are one taller matrix. */
static void fold_batch_into_rows(ptl_softmax *problem)
{
    const int last = problem->batch.rank - 1;
    if (last < 0 || problem->is_causal || problem->extent > 0)
        return;
    ptl_matrix *const matrices[] = {&problem->a, &problem->gradient, &problem->out};
    for (int i = INPUT; i < RELATIVE; i++) {
        if (problem->rows == 1)
            matrices[i]->row_stride = matrices[i]->batch_strides[last];
        if (matrices[i]->batch_strides[last] != problem->rows * matrices[i]->row_stride)
            return;
    }
    problem->rows *= problem->batch.shape[last];
    problem->batch.count /= problem->batch.shape[last];
    problem->batch.rank--;
}

static portile_status run_dense(portile_device *device, const call *c)
{
    const ptl_view *views = c->views;
    const ptl_view *out = &views[OUTPUT];
    if (out->rank == 0)
        return ptl_fail(PORTILE_INVALID, "%s has rank 0; it must have at least one row", out->name);
    for (int i = INPUT; i < OUTPUT; i++) {
        if (!ptl_broadcasts(&views[i], out, 0))
            return ptl_fail(PORTILE_INVALID, "%s is %s, which does not broadcast to %s's shape %s",
                            views[i].name, PTL_SHAPE_OF(&views[i]), out->name, PTL_SHAPE_OF(out));
    }
    PTL_TRY(check_relative_shape(c, out));
    PTL_TRY(ptl_check_call(device, views, TENSORS, c->options.events));
    if (out->count == 0)
        return run_empty(device, c);

    ptl_softmax problem = describe(c, out);
    const ptl_batched operands[TENSORS] = {{&views[INPUT], &problem.a},
                                           {&views[GRADIENT], &problem.gradient},
                                           {out, &problem.out},
                                           {&views[RELATIVE], &problem.relative}};
    problem.batch = ptl_merge_batch(out, operands, TENSORS);
    fold_batch_into_rows(&problem);
    count_sharers(&problem);
    return device->backend->softmax(device->state, &problem, c->options.events);
}

/* With one head in the layout, the blocks tell their number, or else the relative logits do. */
static int64_t count_heads(const ptl_pattern *pattern, const call *c)
{
    if (pattern->heads != 1)
        return pattern->heads;
    const int64_t blocks = c->views[OUTPUT].shape[AXIS_HEAD];
    if (pattern->count > 0)
        return blocks % pattern->count == 0 ? blocks / pattern->count : 1;
    const ptl_view *relative = &c->views[RELATIVE];
    const int axis = relative->rank - (RANK - AXIS_HEAD);
    return axis >= 0 ? relative->shape[axis] : 1;
}

static portile_status run_sparse(portile_device *device, const portile_layout *layout,
                                 const call *c)
{
    const ptl_view *views = c->views;
    const ptl_view *out = &views[OUTPUT];
    PTL_TRY(ptl_check_layout(device, layout));
    for (int i = INPUT; i < RELATIVE; i++)
        PTL_TRY(ptl_check_sparse_rank(&views[i], true));
    const int block = layout->by_row.block;
    const int64_t z = out->shape[AXIS_Z];
    const int64_t heads = count_heads(&layout->by_row, c);
    for (int i = INPUT; i < RELATIVE; i++) {
        PTL_TRY(ptl_check_sparse_shape(layout, &views[i], heads));
        if (views[i].shape[AXIS_Z] != z && views[i].shape[AXIS_Z] != 1)
            return ptl_fail(PORTILE_INVALID, "%s is %s; its Z must be 1 or %s's %" PRId64,
                            views[i].name, PTL_SHAPE_OF(&views[i]), out->name, z);
    }
    const ptl_view logits = {
        .rank = RANK,
        .shape = {z, heads, layout->by_row.lines * block, layout->by_col.lines * block}};
    PTL_TRY(check_relative_shape(c, &logits));
    PTL_TRY(ptl_check_call(device, views, TENSORS, c->options.events));
    if (out->count == 0)
        return run_empty(device, c);

    ptl_softmax problem = describe(c, &logits);
    problem.batch = (ptl_batch){2, {z, heads}, 0};
    PTL_TRY(ptl_count_sparse_batch(z, heads, &problem.batch.count));
    ptl_matrix *const matrices[] = {&problem.a, &problem.gradient, &problem.out};
    for (int i = INPUT; i < RELATIVE; i++)
        *matrices[i] = ptl_sparse_matrix(
            layout, &(ptl_sparse_operand){.view = &views[i], .sparse = true}, heads);
    problem.pattern = problem.out.by_row;
    for (int axis = AXIS_Z; axis <= AXIS_HEAD; axis++)
        problem.relative.batch_strides[axis] =
            ptl_broadcast_stride(&views[RELATIVE], &logits, axis);
    count_sharers(&problem);
    return device->backend->softmax(device->state, &problem, c->options.events);
}

portile_status portile_softmax(portile_device *device, const portile_tensor *a,
                               const portile_tensor *out, const portile_softmax_options *options)
{
    ptl_enter(__func__);
    call c;
    PTL_TRY(start_forward(device, a, out, options, &c));
    return run_dense(device, &c);
}

portile_status portile_blocksparse_softmax(portile_device *device, const portile_layout *layout,
                                           const portile_tensor *a, const portile_tensor *out,
                                           const portile_softmax_options *options)
{
    ptl_enter(__func__);
    call c;
    PTL_TRY(start_forward(device, a, out, options, &c));
    return run_sparse(device, layout, &c);
}

portile_status portile_softmax_backward(portile_device *device, const portile_tensor *out,
                                        const portile_tensor *d_out, const portile_tensor *d_a,
                                        const portile_tensor *d_rel_logits,
                                        const portile_softmax_options *options)
{
    ptl_enter(__func__);
    const portile_tensor *const tensors[TENSORS] = {out, d_out, d_a, d_rel_logits};
    call c;
    PTL_TRY(start_backward(device, tensors, options, &c));
    return run_dense(device, &c);
}

portile_status
portile_blocksparse_softmax_backward(portile_device *device, const portile_layout *layout,
                                     const portile_tensor *out, const portile_tensor *d_out,
                                     const portile_tensor *d_a, const portile_tensor *d_rel_logits,
                                     const portile_softmax_options *options)
{
    ptl_enter(__func__);
    const portile_tensor *const tensors[TENSORS] = {out, d_out, d_a, d_rel_logits};
    call c;
    PTL_TRY(start_backward(device, tensors, options, &c));
    return run_sparse(device, layout, &c);
}
