/* A segment of the row at a time is widened to f32. A row of one segment is read once, and a longer
 * one twice. */
#include "cpu/softmax/row.h"

#include <float.h>
#include <math.h>

enum { SEGMENT = PTL_CPU_SOFTMAX_SEGMENT };

typedef ptl_cpu_softmax_row row;

typedef struct segment {
    int64_t first;
    int entries, live_entries;
} segment;

static void locate_row(row *r)
{
    const ptl_softmax *problem = r->problem;
    const ptl_pattern *pattern = problem->pattern;
    const int64_t end_col =
        problem->is_causal ? ptl_max(r->number + problem->query_offset + 1, 0) : problem->cols;
    if (!pattern) {
        r->entries = problem->cols;
        r->live_entries = ptl_min(end_col, problem->cols);
        return;
    }
    r->block = pattern->block;
    const int32_t *start =
        pattern->starts + r->batch % pattern->heads * pattern->lines + r->number / r->block;
    int64_t count = start[1] - start[0];
    r->blocks = pattern->blocks + start[0];
    r->entries = count * r->block;
    while (count > 0 && (int64_t)r->blocks[count - 1].position * r->block >= end_col)
        count--;
    r->live_entries = count * r->block;
    if (count > 0)
        r->live_entries -= ptl_max((r->blocks[count - 1].position + 1LL) * r->block - end_col, 0);
}

static segment segment_at(const row *r, int64_t first)
{
    return (segment){first, (int)ptl_min(r->entries - first, SEGMENT),
                     (int)ptl_max(ptl_min(r->live_entries - first, SEGMENT), 0)};
}

/* Entries as a matrix: one row if dense, else a row for each block. */
typedef struct pieces {
    ptl_cpu_view view;
    int count, length;
} pieces;

static pieces pieces_of(const row *r, const ptl_matrix *matrix, int64_t offset, int64_t first,
                        int entries)
{
    if (!r->blocks)
        return (pieces){ptl_cpu_view_of_matrix(matrix, offset, r->number, first), 1, entries};
    offset += r->blocks[first / r->block].index * matrix->block_stride;
    ptl_cpu_view view = ptl_cpu_view_of_matrix(matrix, offset, r->number % r->block, 0);
    view.row_stride = matrix->block_stride;
    return (pieces){view, (entries + r->block - 1) / r->block, r->block};
}

static void load(const row *r, const ptl_matrix *matrix, int64_t offset, segment s, float *to)
{
    if (s.live_entries == 0)
        return;
    const pieces from = pieces_of(r, matrix, offset, s.first, s.live_entries);
    r->unit->pack(&from.view, from.count, from.length, to, from.length);
}

/* Masked entries become 0 times `factor`. */
static void store_values(const row *r, segment s, float factor)
{
    if (s.live_entries < s.entries)
        memset(r->values + s.live_entries, 0, (size_t)(s.entries - s.live_entries) * sizeof(float));
    const pieces to = pieces_of(r, &r->problem->out, r->out_offset, s.first, s.entries);
    r->unit->epilogue(r->values, to.length, to.count, to.length, (ptl_cpu_scale){factor, 0},
                      &to.view);
}

static int64_t relative_index(const row *r, int64_t entry)
{
    const int64_t col =
        r->blocks ? (int64_t)r->blocks[entry / r->block].position * r->block + entry % r->block
                  : entry;
    return r->problem->extent - 1 - (r->number + r->problem->query_offset) + col;
}

/* Moves each live entry's relative logit to `floats`, or backward its gradient from there. */
static void move_relative(const row *r, segment s, float *floats)
{
    const ptl_softmax *problem = r->problem;
    const ptl_cpu_window window = r->window ? *r->window : (ptl_cpu_window){.end = problem->extent};
    const int run = r->blocks ? r->block : SEGMENT;
    for (int at = 0; at < s.live_entries; at += run) {
        const int64_t index = relative_index(r, s.first + at);
        const int64_t first = ptl_max(index, window.first);
        const int64_t end = ptl_min(index + ptl_min(run, s.live_entries - at), window.end);
        if (first >= end)
            continue;
        const ptl_cpu_view view =
            ptl_cpu_view_of_matrix(&problem->relative, r->relative_offset, r->number, first);
        float *part = floats + at + (first - index);
        if (window.sums)
            r->unit->rows->add_to_sums(part, (int)(end - first),
                                       window.sums + (first - window.first));
        else if (problem->is_backward)
            r->unit->epilogue(part, 0, 1, (int)(end - first), (ptl_cpu_scale){1, 0}, &view);
        else
            r->unit->pack(&view, 1, (int)(end - first), part, 0);
    }
}

/* Returns the largest. */
static float load_logits(const row *r, segment s, float *least)
{
    const ptl_softmax *problem = r->problem;
    load(r, &problem->a, r->a_offset, s, r->values);
    if (problem->extent > 0) {
        memset(r->others, 0, (size_t)s.live_entries * sizeof(float));
        move_relative(r, s, r->others);
    }
    return r->unit->rows->make_logits(r->values, problem->extent > 0 ? r->others : NULL,
                                      s.live_entries, problem->scale, least);
}

/* `spread` is how far the segment's least logit lies below the row's largest. */
static void store_weights(const row *r, segment s, float factor, float spread)
{
    /* Within this, no row is long enough for a subnormal weight. */
    const float safe_spread = 40;
    if (spread > safe_spread)
        r->unit->rows->drop_underflows(r->values, s.live_entries, factor);
    store_values(r, s, factor);
}

static void run_forward(const row *r)
{
    float largest = -INFINITY;
    float base = 0; /* the largest, once there is one to subtract */
    float least = 0;
    double sum = 0;
    segment s = {0};
    for (int64_t first = 0; first < r->entries; first += SEGMENT) {
        s = segment_at(r, first);
        const float candidate = load_logits(r, s, &least);
        if (candidate > largest) {
            if (largest > -INFINITY)
                sum *= exp((double)largest - candidate);
            base = largest = candidate;
        }
        sum += r->unit->rows->exponentiate(r->values, s.live_entries, base);
    }
    const float if_all_masked = r->problem->zeros_masked_rows ? 0 : NAN;
    const float factor = sum != 0 ? (float)(1 / sum) : if_all_masked;
    store_weights(r, s, factor, base - least);
    while (s.first > 0) {
        s = segment_at(r, s.first - SEGMENT);
        load_logits(r, s, &least);
        r->unit->rows->exponentiate(r->values, s.live_entries, base);
        store_weights(r, s, factor, base - least);
    }
}

static void clear_relative(const row *r)
{
    const ptl_softmax *problem = r->problem;
    memset(r->values, 0, (size_t)ptl_min(problem->extent, SEGMENT) * sizeof(float));
    for (int64_t first = 0; first < problem->extent; first += SEGMENT) {
        const ptl_cpu_view to =
            ptl_cpu_view_of_matrix(&problem->relative, r->relative_offset, r->number, first);
        r->unit->epilogue(r->values, 0, 1, (int)ptl_min(problem->extent - first, SEGMENT),
                          (ptl_cpu_scale){1, 0}, &to);
    }
}

static void load_result_and_gradient(const row *r, segment s)
{
    load(r, &r->problem->a, r->a_offset, s, r->others);
    load(r, &r->problem->gradient, r->gradient_offset, s, r->values);
}

static bool reaches_window(const row *r)
{
    return r->live_entries > 0 && relative_index(r, 0) < r->window->end &&
           relative_index(r, r->live_entries - 1) >= r->window->first;
}

/* Whether no gradient can be subnormal. A deviation is 0, or at least 2^-25 of the mean. */
static bool stays_normal(float least_weight, float mean, float scale)
{
    return 0x1p-26 * least_weight * fabsf(mean) * (fabsf(scale) < 1 ? fabsf(scale) : 1) >= FLT_MIN;
}

static void run_backward(const row *r)
{
    const bool writes_result = !r->window || r->window->end == r->problem->extent;
    if (!writes_result && !reaches_window(r))
        return;
    const bool has_relative = r->problem->extent > 0;
    if (has_relative && !r->window)
        clear_relative(r);
    double mean = 0;
    float least_weight = INFINITY;
    int64_t last = -1;
    for (int64_t first = 0; first < r->entries; last = first, first += SEGMENT) {
        const segment s = segment_at(r, first);
        load_result_and_gradient(r, s);
        float least = 0;
        mean += r->unit->rows->dot(r->values, r->others, s.live_entries, &least);
        least_weight = least < least_weight ? least : least_weight;
    }
    const float scale = r->problem->scale;
    const bool is_faint = !stays_normal(least_weight, (float)mean, scale);
    for (int64_t first = last; first >= 0; first -= SEGMENT) {
        const segment s = segment_at(r, first);
        if (first != last)
            load_result_and_gradient(r, s);
        if (is_faint)
            r->unit->rows->weigh_faint_deviations(r->values, r->others, s.live_entries, (float)mean,
                                                  scale, has_relative);
        else
            r->unit->rows->weigh_deviations(r->values, r->others, s.live_entries, (float)mean);
        if (has_relative)
            move_relative(r, s, is_faint ? r->others : r->values);
        if (writes_result)
            store_values(r, s, is_faint ? 1 : scale);
    }
}

void ptl_cpu_softmax_enter(row *r, int64_t batch)
{
    const ptl_softmax *problem = r->problem;
    r->batch = batch;
    r->a_offset = ptl_offset_in_batch(&problem->batch, &problem->a, batch);
    r->gradient_offset = ptl_offset_in_batch(&problem->batch, &problem->gradient, batch);
    r->out_offset = ptl_offset_in_batch(&problem->batch, &problem->out, batch);
    r->relative_offset = ptl_offset_in_batch(&problem->batch, &problem->relative, batch);
}

void ptl_cpu_softmax_run_row(row *r, int64_t number)
{
    r->number = number;
    locate_row(r);
    if (r->problem->is_backward)
        run_backward(r);
    else if (r->entries > 0)
        run_forward(r);
}
