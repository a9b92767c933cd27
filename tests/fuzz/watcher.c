#include "watcher.h"

#include "cl/gemm/sparse_tables.h"
#include "cpu/gemm/planner.h"
#include "cpu/runtime/device.h"
#include "described.h"
#include "entries/entries.h"
#include "src/handles.h"

/* A gradient is one problem for each Z and head that shares it, however many those are. */
enum { MOST_PROBLEMS = 64 };
enum { MOST_FEATURES = 1 << 16, MOST_LOGITS = 1 << 18 };

watch watched;

bool runs(void)
{
    return ++watched.problems <= MOST_PROBLEMS && watched.may_run;
}

portile_status passed_over(void)
{
    return watched.problems <= MOST_PROBLEMS ? PORTILE_OK
                                             : ptl_fail(PORTILE_UNSUPPORTED, "that is enough");
}

static void require_inside(const fuzz_reach *reach, const ptl_memory *memory, portile_dtype dtype)
{
    REQUIRE(fuzz_is_inside(reach, memory->bytes / ptl_dtype_size(dtype)));
}

static void check_array(const ptl_elementwise *problem, const ptl_array *array)
{
    fuzz_reach reach = fuzz_reach_from(array->offset);
    for (int axis = 0; axis < problem->rank; axis++)
        fuzz_extend(&reach, problem->shape[axis], array->strides[axis]);
    require_inside(&reach, array->memory, array->dtype);
}

void check_matrix(const ptl_batch *batch, const ptl_matrix *x, int64_t rows, int64_t cols)
{
    fuzz_reach reach = fuzz_reach_from(x->offset);
    if (x->kind == PTL_BLOCKS) {
        const ptl_pattern *pattern = x->by_row;
        REQUIRE(rows == pattern->lines * pattern->block);
        REQUIRE(cols == x->by_col->lines * pattern->block);
        REQUIRE(pattern->heads == 1 || pattern->heads == batch->shape[1]);
        if (pattern->count == 0)
            return;
        /* One head of a layout keeps its blocks' indices in the whole. */
        reach = fuzz_reach_from(x->offset + pattern->starts[0] * x->block_stride);
        fuzz_extend(&reach, pattern->count, x->block_stride);
        rows = cols = pattern->block;
    }
    fuzz_extend(&reach, x->kind == PTL_PAIRS ? x->pair_width : rows, x->row_stride);
    fuzz_extend(&reach, cols, x->col_stride);
    fuzz_wide count = 1;
    for (int axis = 0; axis < batch->rank; axis++) {
        const int64_t group = axis == batch->rank - 1 ? x->head_group : 1;
        fuzz_extend(&reach, ptl_ceil_div(batch->shape[axis], group), x->batch_strides[axis]);
        count *= batch->shape[axis];
    }
    REQUIRE(count > 0 && count == batch->count);
    require_inside(&reach, x->memory, x->dtype);
}

portile_status watch_elementwise(void *device, const ptl_elementwise *problem,
                                 const portile_cl_events *events)
{
    check_array(problem, &problem->a);
    check_array(problem, problem->b.memory ? &problem->b : &problem->a);
    check_array(problem, &problem->out);
    return runs() ? ptl_cpu_backend.elementwise(device, problem, events) : passed_over();
}

static void require_sound_cpu_plan(const ptl_cpu_device *device, const ptl_gemm *problem)
{
    const ptl_cpu_resources resources = {&device->unit, device->caches, 1 << 3 * watched.planner,
                                         4 << 20, 0};
    ptl_cpu_gemm_plan plan;
    ptl_cpu_plan_gemm(problem, &resources, &plan);
    REQUIRE(plan.tasks > 0 && plan.workers >= 1 && plan.workers <= resources.threads);
    REQUIRE((plan.workers * plan.share.end + plan.partial_floats) * (int)sizeof(float) <=
            resources.workspace_bytes);
}

portile_status watch_gemm(void *device, const ptl_gemm *problem, const portile_cl_events *events)
{
    ptl_batch batch = {.rank = problem->batch_rank, .count = problem->batch_count};
    memcpy(batch.shape, problem->batch_shape, sizeof batch.shape);
    REQUIRE(problem->m > 0 && problem->n > 0);
    check_matrix(&batch, &problem->a, problem->m, problem->k);
    const int64_t cols = problem->col_group ? problem->col_group : problem->n;
    for (int is_last = 0; is_last < 2; is_last++) {
        ptl_matrix b = problem->b;
        ptl_matrix c = problem->c;
        b.offset += is_last * (problem->n / cols - 1) * b.block_stride;
        c.offset += is_last * (problem->n / cols - 1) * c.block_stride;
        check_matrix(&batch, &b, problem->k, cols);
        check_matrix(&batch, &c, problem->m, cols);
    }
    if (problem->bias.memory)
        check_matrix(&batch, &problem->bias, problem->m, problem->n);
    require_sound_plan(described_device(watched.planner), problem);
    require_sound_cpu_plan(device, problem);
    return runs() ? ptl_cpu_backend.gemm(device, problem, events) : passed_over();
}

portile_status watch_softmax(void *device, const ptl_softmax *problem,
                             const portile_cl_events *events)
{
    check_matrix(&problem->batch, &problem->a, problem->rows, problem->cols);
    check_matrix(&problem->batch, &problem->gradient, problem->rows, problem->cols);
    check_matrix(&problem->batch, &problem->out, problem->rows, problem->cols);
    if (problem->extent > 0)
        check_matrix(&problem->batch, &problem->relative, problem->rows, problem->extent);
    return runs() ? ptl_cpu_backend.softmax(device, problem, events) : passed_over();
}

static void check_if_given(const ptl_batch *batch, const ptl_matrix *x, int64_t rows, int64_t cols)
{
    if (x->memory)
        check_matrix(batch, x, rows, cols);
}

static void check_taylor(const ptl_taylor *problem)
{
    const ptl_batch *batch = &problem->batch;
    REQUIRE(problem->sharers > 0 && batch->count % problem->sharers == 0);
    REQUIRE(!problem->is_causal || problem->queries == problem->keys);
    REQUIRE(problem->width >= 0 && problem->width <= PTL_TAYLOR_MAX_WIDTH);
    check_matrix(batch, &problem->q, problem->queries, problem->width);
    check_matrix(batch, &problem->k, problem->keys, problem->width);
    check_matrix(batch, &problem->v, problem->keys, problem->cols);
    check_matrix(batch, &problem->out, problem->queries, problem->cols);
    check_if_given(batch, &problem->key_mask, 1, problem->keys);
    if (problem->state.memory)
        check_matrix(batch, &problem->state, ptl_taylor_features(problem->width),
                     problem->cols + 1);
}

/* Even a head of one token may have a whole state. */
static bool has_few_features(const ptl_batch *batch, int width)
{
    return (double)batch->count * ptl_taylor_features(width) <= MOST_FEATURES;
}

portile_status watch_taylor(void *device, const ptl_taylor *problem,
                            const portile_cl_events *events)
{
    check_taylor(problem);
    return runs() && has_few_features(&problem->batch, problem->width)
               ? ptl_cpu_backend.taylor(device, problem, events)
               : passed_over();
}

portile_status watch_taylor_backward(void *device, const ptl_taylor_backward *problem,
                                     const portile_cl_events *events)
{
    const ptl_taylor *forward = &problem->forward;
    check_taylor(forward);
    check_matrix(&forward->batch, &problem->d_q, forward->queries, forward->width);
    check_matrix(&forward->batch, &problem->d_k, forward->keys, forward->width);
    check_matrix(&forward->batch, &problem->d_v, forward->keys, forward->cols);
    return runs() && has_few_features(&forward->batch, forward->width)
               ? ptl_cpu_backend.taylor_backward(device, problem, events)
               : passed_over();
}

portile_status watch_k_cross_backward(void *device, const ptl_k_cross_backward *problem,
                                      const portile_cl_events *events)
{
    const ptl_batch *batch = &problem->batch;
    REQUIRE(problem->d_k.memory || problem->d_v.memory);
    REQUIRE(problem->width >= 0 && problem->width <= PTL_TAYLOR_MAX_WIDTH);
    check_matrix(batch, &problem->k, problem->tokens, problem->width);
    check_matrix(batch, &problem->v, problem->tokens, problem->cols);
    check_matrix(batch, &problem->d_out, problem->width * (problem->width - 1) / 2, problem->cols);
    check_if_given(batch, &problem->d_k, problem->tokens, problem->width);
    check_if_given(batch, &problem->d_v, problem->tokens, problem->cols);
    return runs() && has_few_features(batch, problem->width)
               ? ptl_cpu_backend.k_cross_backward(device, problem, events)
               : passed_over();
}

static ptl_batch batch_of_heads(int64_t z, int64_t heads)
{
    return (ptl_batch){.rank = 2, .shape = {z, heads}, .count = z * heads};
}

static void check_keys(const ptl_attention *problem)
{
    const bool is_paged = problem->page_table.memory;
    const int64_t unpaged_z = problem->key_starts.memory ? 1 : problem->sequences;
    const int64_t z = is_paged ? problem->pages : unpaged_z;
    const int64_t tokens = is_paged ? problem->page_size : problem->keys;
    const ptl_batch one = {.count = 1};
    /* Pages and heads may be too many to count together, as neither need be stored. */
    for (int end = 0; end < 2 && z > 0; end++) {
        const ptl_batch heads = batch_of_heads(1, problem->heads);
        ptl_matrix k = problem->k;
        ptl_matrix v = problem->v;
        k.offset += end * (z - 1) * k.batch_strides[0];
        v.offset += end * (z - 1) * v.batch_strides[0];
        check_matrix(&heads, &k, tokens, problem->width);
        check_matrix(&heads, &v, tokens, problem->cols);
    }
    check_if_given(&one, &problem->page_table, problem->sequences,
                   tokens ? problem->keys / tokens : 0);
    check_if_given(&one, &problem->key_lengths, problem->sequences, 1);
    check_if_given(&one, &problem->key_starts, problem->sequences + 1, 1);
}

static void check_attention(const ptl_attention *problem, const ptl_batch *batch)
{
    const ptl_batch one = {.count = 1};
    REQUIRE(problem->heads % problem->group == 0);
    check_matrix(batch, &problem->q, problem->queries, problem->width);
    check_matrix(batch, &problem->out, problem->queries, problem->cols);
    check_if_given(batch, &problem->lse, problem->queries, 1);
    check_if_given(batch, &problem->mask, problem->queries, problem->keys);
    check_if_given(&one, &problem->sinks, problem->heads, 1);
    check_if_given(&one, &problem->query_starts, problem->sequences + 1, 1);
    check_keys(problem);
}

portile_status watch_attention(void *device, const ptl_attention *problem,
                               const portile_cl_events *events)
{
    const ptl_batch batch =
        batch_of_heads(problem->query_starts.memory ? 1 : problem->sequences, problem->heads);
    REQUIRE(problem->queries > 0);
    check_attention(problem, &batch);
    const double logits = (double)batch.count * problem->queries * problem->keys;
    return runs() && logits <= MOST_LOGITS ? ptl_cpu_backend.attention(device, problem, events)
                                           : passed_over();
}

static void check_gradient(const ptl_attention_backward *problem, const ptl_matrix *x, int64_t z,
                           int64_t rows, int64_t cols)
{
    /* With no heads in q, k may still have some. */
    const bool is_of_q = x == &problem->d_q;
    const ptl_batch batch = batch_of_heads(
        z, is_of_q ? problem->forward.heads : problem->key_heads * problem->forward.group);
    check_if_given(&batch, x, rows, cols);
}

portile_status watch_attention_backward(void *device, const ptl_attention_backward *problem,
                                        const portile_cl_events *events)
{
    const ptl_attention *forward = &problem->forward;
    const ptl_batch batch =
        batch_of_heads(forward->query_starts.memory ? 1 : forward->sequences, forward->heads);
    REQUIRE(problem->d_q.memory || problem->d_k.memory || problem->d_v.memory);
    REQUIRE(!forward->page_table.memory && !forward->pattern == !problem->by_col);
    if (batch.count > 0) {
        check_attention(forward, &batch);
        check_matrix(&batch, &problem->d_out, forward->queries, forward->cols);
        check_if_given(&batch, &problem->d_lse, forward->queries, 1);
    }
    check_gradient(problem, &problem->d_q, problem->q_batch, forward->queries, forward->width);
    check_gradient(problem, &problem->d_k, problem->k_batch, forward->keys, forward->width);
    check_gradient(problem, &problem->d_v, problem->v_batch, forward->keys, forward->cols);
    const double logits = (double)batch.count * forward->queries * forward->keys;
    return runs() && logits <= MOST_LOGITS
               ? ptl_cpu_backend.attention_backward(device, problem, events)
               : passed_over();
}

portile_status watch_merge_attention(void *device, const ptl_merge_attention *problem,
                                     const portile_cl_events *events)
{
    check_matrix(&problem->batch, &problem->out_a, problem->rows, problem->cols);
    check_matrix(&problem->batch, &problem->out_b, problem->rows, problem->cols);
    check_matrix(&problem->batch, &problem->out, problem->rows, problem->cols);
    check_matrix(&problem->batch, &problem->lse_a, problem->rows, 1);
    check_matrix(&problem->batch, &problem->lse_b, problem->rows, 1);
    check_if_given(&problem->batch, &problem->lse, problem->rows, 1);
    return runs() ? ptl_cpu_backend.merge_attention(device, problem, events) : passed_over();
}

void check_rows(const ptl_rows *rows, int wide_inputs)
{
    REQUIRE(rows->rows > 0 && rows->cols > 0);
    check_matrix(&rows->batch, &rows->tensors[PTL_ROWS_OUT], rows->rows, rows->cols);
    for (int i = 0; i < wide_inputs; i++)
        check_if_given(&rows->batch, &rows->tensors[i], rows->rows, rows->cols);
}

portile_device *open_watched_device(const char *unit)
{
    static ptl_backend backend;
    backend = ptl_cpu_backend;
#define X(name) backend.name = watch_##name;
    PTL_FOR_EACH_ENTRY(X)
#undef X
    backend.release_tables = ptl_cl_release_tables;

    portile_device_options options = PORTILE_DEVICE_OPTIONS_INIT;
    options.threads = 1;
    (void)snprintf(options.kernels, sizeof options.kernels, "%s", unit);
    portile_device *device = NULL;
    REQUIRE(portile_device_open("cpu", &options, &device) == PORTILE_OK);
    device->backend = &backend;
    return device;
}
