/* Fused attention, dense and block-sparse. */
#include "attention.h"

#include "src/check/batch.h"
#include "src/check/options.h"

#include <inttypes.h>
#include <math.h>

static portile_status check_options(const portile_attention_options *options)
{
    PTL_TRY(ptl_check_reserved(options->reserved));
    if (!isfinite(options->scale))
        return ptl_fail(PORTILE_INVALID, "options.scale is %g; it must be finite",
                        (double)options->scale);
    if (options->softcap != 0 && !isnormal(options->softcap))
        return ptl_fail(PORTILE_INVALID,
                        "options.softcap is %g; it must be 0, or finite and not subnormal",
                        (double)options->softcap);
    if (options->window_left < 0 || options->window_right < 0)
        return ptl_fail(PORTILE_INVALID,
                        "options.window_%s is %" PRId64 "; it must not be negative",
                        options->window_left < 0 ? "left" : "right",
                        options->window_left < 0 ? options->window_left : options->window_right);
    return ptl_check_query_offset(options->query_offset);
}

static portile_status check_tables_meet(const ptl_view *x, bool is_sparse)
{
    for (int i = PAGE_TABLE; is_sparse && i <= KEY_STARTS; i++) {
        if (x[i].memory)
            return ptl_fail(PORTILE_INVALID, "%s can't be used with a layout", x[i].name);
    }
    const char *fault = NULL;
    if (x[PAGE_TABLE].memory && x[KEY_STARTS].memory)
        fault = "options.page_table can't be used with options.key_starts";
    else if (x[PAGE_TABLE].memory && !x[KEY_LENGTHS].memory)
        fault = "options.page_table needs options.key_lengths";
    else if (x[KEY_STARTS].memory && !x[QUERY_STARTS].memory)
        fault = "options.key_starts needs options.query_starts";
    else if (x[QUERY_STARTS].memory && !x[KEY_STARTS].memory && !x[KEY_LENGTHS].memory)
        fault = "options.query_starts needs options.key_starts or options.key_lengths";
    return fault ? ptl_fail(PORTILE_INVALID, "%s", fault) : PORTILE_OK;
}

static portile_status check_main_shapes(const ptl_view *x)
{
    for (int i = Q; i <= OUT; i++) {
        if (x[i].rank != RANK)
            return ptl_fail(PORTILE_INVALID, "%s is %s; it must be (batch, heads, tokens, width)",
                            x[i].name, PTL_SHAPE_OF(&x[i]));
    }
    PTL_TRY(ptl_check_same_type(&x[Q], &x[K]));
    PTL_TRY(ptl_check_same_type(&x[Q], &x[V]));
    if (x[Q].shape[AXIS_WIDTH] != x[K].shape[AXIS_WIDTH])
        return ptl_refuse_pair(&x[Q], &x[K], "their widths must match");
    if (x[K].shape[AXIS_HEAD] != x[V].shape[AXIS_HEAD] ||
        x[K].shape[AXIS_TOKEN] != x[V].shape[AXIS_TOKEN])
        return ptl_refuse_pair(&x[K], &x[V], "they must have as many heads and tokens");
    const int64_t heads = x[Q].shape[AXIS_HEAD];
    if (heads > 0 && (x[K].shape[AXIS_HEAD] == 0 || heads % x[K].shape[AXIS_HEAD] != 0))
        return ptl_refuse_pair(&x[Q], &x[K], "the second's heads must divide the first's");
    const int64_t expected[] = {heads, x[Q].shape[AXIS_TOKEN], x[V].shape[AXIS_WIDTH]};
    PTL_TRY(ptl_check_last_axes(&x[OUT], 3, expected, &x[Q], &x[V]));
    return ptl_check_lse(&x[LSE], &x[OUT]);
}

static portile_status check_vector(const ptl_view *view, int64_t length, const char *what)
{
    if (!view->memory || (view->rank == 1 && view->shape[0] == length))
        return PORTILE_OK;
    return ptl_fail(PORTILE_INVALID, "%s is %s; it must be (%" PRId64 "), one entry for each %s",
                    view->name, PTL_SHAPE_OF(view), length, what);
}

static portile_status check_batch_axis(const ptl_view *view, int64_t length)
{
    if (view->shape[AXIS_Z] == 1 || view->shape[AXIS_Z] == length)
        return PORTILE_OK;
    if (length == 1)
        return ptl_fail(PORTILE_INVALID, "%s is %s; its batch axis must be 1", view->name,
                        PTL_SHAPE_OF(view));
    return ptl_fail(PORTILE_INVALID, "%s is %s; its batch axis must be 1 or %" PRId64, view->name,
                    PTL_SHAPE_OF(view), length);
}

static portile_status count_sequences(const ptl_view *x, int64_t *sequences)
{
    const ptl_view *starts = &x[QUERY_STARTS];
    *sequences = x[OUT].shape[AXIS_Z];
    if (!starts->memory)
        return PORTILE_OK;
    if (starts->rank != 1 || starts->count == 0)
        return ptl_fail(PORTILE_INVALID,
                        "%s is %s; it must be a vector of one entry more than there are sequences",
                        starts->name, PTL_SHAPE_OF(starts));
    if (*sequences != 1)
        return ptl_refuse_pair(starts, &x[OUT], "packed sequences need a batch axis of 1");
    *sequences = starts->count - 1;
    if (*sequences > PTL_ATTENTION_MAX_PACKED)
        return ptl_fail(PORTILE_UNSUPPORTED, "%s has %" PRId64 " sequences; the limit is %d",
                        starts->name, *sequences, PTL_ATTENTION_MAX_PACKED);
    return PORTILE_OK;
}

static portile_status check_sequences(const ptl_view *x, int64_t sequences)
{
    const ptl_view *pages = &x[PAGE_TABLE];
    PTL_TRY(check_batch_axis(&x[Q], x[OUT].shape[AXIS_Z]));
    PTL_TRY(check_vector(&x[KEY_LENGTHS], sequences, "sequence"));
    PTL_TRY(check_vector(&x[KEY_STARTS], sequences + 1, "in options.query_starts"));
    if (!pages->memory) {
        PTL_TRY(check_batch_axis(&x[K], x[KEY_STARTS].memory ? 1 : sequences));
        return check_batch_axis(&x[V], x[KEY_STARTS].memory ? 1 : sequences);
    }
    if (pages->rank != 2 || pages->shape[0] != sequences)
        return ptl_fail(PORTILE_INVALID,
                        "%s is %s; it must be (%" PRId64 ", pages), one row for each sequence",
                        pages->name, PTL_SHAPE_OF(pages), sequences);
    if (x[K].shape[AXIS_Z] != x[V].shape[AXIS_Z])
        return ptl_refuse_pair(&x[K], &x[V], "they must have as many pages");
    return PORTILE_OK;
}

/* Sets the problem's lengths, once they are known to be within the limits. */
static portile_status read_lengths(const ptl_view *x, ptl_attention *problem)
{
    for (int i = Q; i <= V; i++) {
        if (x[i].shape[AXIS_WIDTH] > PTL_ATTENTION_MAX_WIDTH)
            return ptl_fail(PORTILE_UNSUPPORTED, "%s is %" PRId64 " wide; the limit is %d",
                            x[i].name, x[i].shape[AXIS_WIDTH], PTL_ATTENTION_MAX_WIDTH);
        if (x[i].shape[AXIS_TOKEN] > PTL_ATTENTION_MAX_TOKENS)
            return ptl_fail(PORTILE_UNSUPPORTED, "%s has %" PRId64 " tokens; the limit is 2^29",
                            x[i].name, x[i].shape[AXIS_TOKEN]);
    }
    problem->queries = (int)x[Q].shape[AXIS_TOKEN];
    problem->keys = (int)x[K].shape[AXIS_TOKEN];
    problem->width = (int)x[Q].shape[AXIS_WIDTH];
    problem->cols = (int)x[V].shape[AXIS_WIDTH];
    if (!x[PAGE_TABLE].memory)
        return PORTILE_OK;
    const int64_t in_a_row = x[PAGE_TABLE].shape[1];
    if ((double)in_a_row * problem->keys > PTL_ATTENTION_MAX_TOKENS)
        return ptl_fail(PORTILE_UNSUPPORTED,
                        "%s has rows of %" PRId64 " pages of %d tokens; the limit is 2^29 tokens",
                        x[PAGE_TABLE].name, in_a_row, problem->keys);
    problem->pages = x[K].shape[AXIS_Z];
    problem->page_size = problem->keys;
    problem->keys = (int)(in_a_row * problem->page_size);
    return PORTILE_OK;
}

static portile_status check_mask(const ptl_view *mask, const ptl_view *logits)
{
    if (!mask->memory || ptl_broadcasts(mask, logits, 0))
        return PORTILE_OK;
    return ptl_fail(PORTILE_INVALID, "%s is %s, which does not broadcast to the logits' shape %s",
                    mask->name, PTL_SHAPE_OF(mask), PTL_SHAPE_OF(logits));
}

static portile_status check_layout_shape(const portile_layout *layout, const ptl_attention *problem)
{
    const ptl_pattern *by_row = &layout->by_row;
    const int64_t given[] = {by_row->heads, by_row->lines, layout->by_col.lines};
    const int64_t expected[] = {given[0] == 1 ? 1 : problem->heads,
                                ptl_ceil_div(problem->queries, by_row->block),
                                ptl_ceil_div(problem->keys, by_row->block)};
    if (given[0] == expected[0] && given[1] == expected[1] && given[2] == expected[2])
        return PORTILE_OK;
    return ptl_fail(PORTILE_INVALID,
                    "layout is %s, but %" PRId64 " heads of %d queries and %d keys in blocks of %d "
                    "need %s",
                    ptl_format_shape(3, given).text, problem->heads, problem->queries,
                    problem->keys, by_row->block, ptl_format_shape(3, expected).text);
}

ptl_matrix ptl_matrix_of_heads(const ptl_view *view, int64_t group)
{
    const ptl_view logits = {.rank = RANK};
    ptl_matrix matrix = ptl_matrix_of(view);
    matrix.head_group = group;
    for (int axis = AXIS_Z; axis <= AXIS_HEAD; axis++)
        matrix.batch_strides[axis] = ptl_broadcast_stride(view, &logits, axis);
    return matrix;
}

static int side_of_band(int64_t offset)
{
    return (int)ptl_max(-PTL_ATTENTION_UNBOUNDED, ptl_min(offset, PTL_ATTENTION_UNBOUNDED));
}

static void describe(const ptl_view *x, const portile_attention_options *options,
                     ptl_attention *problem)
{
    problem->group = problem->heads > 0 ? problem->heads / x[K].shape[AXIS_HEAD] : 1;
    problem->q = ptl_matrix_of_heads(&x[Q], 1);
    problem->k = ptl_matrix_of_heads(&x[K], problem->group);
    problem->v = ptl_matrix_of_heads(&x[V], problem->group);
    problem->out = ptl_matrix_of_heads(&x[OUT], 1);
    problem->mask = ptl_matrix_of_heads(&x[MASK], 1);
    problem->page_table = ptl_matrix_of(&x[PAGE_TABLE]);
    const ptl_view lse = ptl_as_column(&x[LSE]);
    problem->lse = ptl_matrix_of_heads(&lse, 1);
    const struct {
        int tensor;
        ptl_matrix *matrix;
    } vectors[] = {{SINKS, &problem->sinks},
                   {KEY_LENGTHS, &problem->key_lengths},
                   {QUERY_STARTS, &problem->query_starts},
                   {KEY_STARTS, &problem->key_starts}};
    for (size_t i = 0; i < sizeof vectors / sizeof *vectors; i++) {
        const ptl_view column = ptl_as_column(&x[vectors[i].tensor]);
        *vectors[i].matrix = ptl_matrix_of(&column);
    }

    const int64_t farthest = 2 * PTL_MAX_QUERY_OFFSET;
    const int64_t right = options->is_causal ? 0 : ptl_min(options->window_right, farthest);
    problem->lowest = side_of_band(options->query_offset - ptl_min(options->window_left, farthest));
    problem->highest = side_of_band(options->query_offset + right);
    problem->scale = options->scale != PORTILE_DEFAULT_SCALE
                         ? options->scale
                         : (float)(1 / sqrt((double)ptl_max(problem->width, 1)));
    problem->softcap = fabsf(options->softcap);
}

portile_status ptl_check_attention(const portile_device *device, const portile_layout *layout,
                                   const portile_tensor *const tensors[MASK],
                                   const portile_attention_options *given, ptl_attention_call *call)
{
    portile_attention_options options = PORTILE_ATTENTION_OPTIONS_INIT;
    PTL_TRY(PTL_READ_OPTIONS(given, &options));
    PTL_TRY(check_options(&options));
    call->events = options.events;
    const unsigned option = PTL_READ | PTL_OPTIONAL;
    const ptl_operand operands[FORWARD_TENSORS] = {
        {"q", tensors[Q], PTL_READ},
        {"k", tensors[K], PTL_READ},
        {"v", tensors[V], PTL_READ},
        {"out", tensors[OUT], call->is_backward ? PTL_READ : PTL_WRITTEN},
        {"lse", tensors[LSE], call->is_backward ? PTL_READ : PTL_WRITTEN | PTL_OPTIONAL},
        {"options.mask", options.mask, option | PTL_MASK},
        {"options.sinks", options.sinks, option},
        {"options.key_lengths", options.key_lengths, option | PTL_TABLE},
        {"options.page_table", options.page_table, option | PTL_TABLE},
        {"options.query_starts", options.query_starts, option | PTL_TABLE},
        {"options.key_starts", options.key_starts, option | PTL_TABLE}};
    const ptl_view *x = call->views;
    PTL_TRY(ptl_check_operands(device, operands, FORWARD_TENSORS, call->views));
    if (call->is_backward && x[PAGE_TABLE].memory)
        return ptl_fail(PORTILE_UNSUPPORTED, "options.page_table is for the forward pass only");
    PTL_TRY(check_tables_meet(x, call->is_sparse));
    PTL_TRY(check_main_shapes(x));

    ptl_attention *problem = &call->problem;
    *problem = (ptl_attention){.heads = x[Q].shape[AXIS_HEAD]};
    PTL_TRY(count_sequences(x, &problem->sequences));
    PTL_TRY(check_sequences(x, problem->sequences));
    PTL_TRY(read_lengths(x, problem));
    const ptl_view logits = {
        .rank = RANK,
        .shape = {x[OUT].shape[AXIS_Z], problem->heads, problem->queries, problem->keys}};
    PTL_TRY(check_mask(&x[MASK], &logits));
    PTL_TRY(check_vector(&x[SINKS], problem->heads, "head"));
    if (call->is_sparse) {
        PTL_TRY(ptl_check_layout(device, layout));
        PTL_TRY(check_layout_shape(layout, problem));
        problem->pattern = (ptl_pattern *)&layout->by_row;
    }
    describe(x, &options, problem);
    return PORTILE_OK;
}

portile_status ptl_check_attention_work(const ptl_attention_call *call)
{
    const ptl_attention *problem = &call->problem;
    const double seen = fmin(problem->keys, (double)problem->highest - problem->lowest + 1);
    return ptl_check_work((double)call->views[OUT].shape[AXIS_Z] * (double)problem->heads *
                          problem->queries * seen * (problem->width + problem->cols + 1));
}

static portile_status run(portile_device *device, const portile_layout *layout, bool is_sparse,
                          const portile_tensor *const tensors[MASK],
                          const portile_attention_options *options)
{
    ptl_attention_call call;
    call.is_sparse = is_sparse;
    call.is_backward = false;
    PTL_TRY(ptl_check_attention(device, layout, tensors, options, &call));
    PTL_TRY(ptl_check_call(device, call.views, FORWARD_TENSORS, call.events));
    if (call.views[OUT].count == 0 && call.views[LSE].count == 0)
        return ptl_skip(device, call.events);
    PTL_TRY(ptl_check_attention_work(&call));
    return device->backend->attention(device->state, &call.problem, call.events);
}

portile_status portile_attention(portile_device *device, const portile_tensor *q,
                                 const portile_tensor *k, const portile_tensor *v,
                                 const portile_tensor *out, const portile_tensor *lse,
                                 const portile_attention_options *options)
{
    ptl_enter(__func__);
    return run(device, NULL, false, (const portile_tensor *[]){q, k, v, out, lse}, options);
}

portile_status portile_blocksparse_attention(portile_device *device, const portile_layout *layout,
                                             const portile_tensor *q, const portile_tensor *k,
                                             const portile_tensor *v, const portile_tensor *out,
                                             const portile_tensor *lse,
                                             const portile_attention_options *options)
{
    ptl_enter(__func__);
    return run(device, layout, true, (const portile_tensor *[]){q, k, v, out, lse}, options);
}
