#include "sides.h"

#include "cl/attention/passes.h"

int64_t ptl_cl_statistics_offset(const ptl_attention *problem)
{
    return ptl_cl_sequence_words(problem->query_starts.memory, problem->sequences);
}

int64_t ptl_cl_statistics_rows(const ptl_attention *problem)
{
    return (problem->query_starts.memory ? 1 : problem->sequences) * problem->heads *
           problem->queries;
}

ptl_cl_heads ptl_cl_describe_statistics(const ptl_attention *problem)
{
    const int64_t batch_stride =
        problem->query_starts.memory ? 0 : problem->heads * problem->queries;
    return (ptl_cl_heads){ptl_cl_statistics_offset(problem) / 2, batch_stride, problem->queries, 1,
                          0};
}

/* Any stride suits a single row, and with this one TMA takes it. */
static ptl_matrix with_row_stride(ptl_matrix x, int rows)
{
    if (rows == 1)
        x.row_stride = PTL_ATTENTION_MAX_WIDTH;
    return x;
}

static bool sums_sequences(const ptl_attention_backward *problem, const ptl_cl_side *side)
{
    const ptl_attention *forward = &problem->forward;
    if (!side->for_keys)
        return ptl_cl_sums_sequences(forward, problem->q_batch, &forward->query_starts);
    return ptl_cl_sums_sequences(forward, side->has_first ? problem->k_batch : problem->v_batch,
                                 &forward->key_starts);
}

static void exchange_sides(const ptl_attention_backward *problem, ptl_cl_side *side)
{
    const ptl_attention forward = side->problem;
    ptl_attention *p = &side->problem;
    p->heads = problem->key_heads;
    p->queries = forward.keys;
    p->keys = forward.queries;
    p->q = forward.k;
    p->k = forward.q;
    p->v = side->partner;
    side->partner = forward.v;
    p->out = side->has_first ? problem->d_k : (ptl_matrix){0};
    side->second = side->has_second ? problem->d_v : (ptl_matrix){0};
    p->mask = ptl_matrix_transposed(&forward.mask);
    p->query_starts = forward.key_starts;
    p->key_starts = forward.query_starts;
    p->pattern = forward.heads > 0 ? problem->by_col : NULL;
    p->lowest = -forward.highest;
    p->highest = -forward.lowest;
}

static void describe_side(const ptl_attention_backward *problem, ptl_cl_side *side)
{
    ptl_attention *p = &side->problem;
    *p = problem->forward;
    p->q = with_row_stride(p->q, p->queries);
    p->k = with_row_stride(p->k, p->keys);
    p->v = with_row_stride(p->v, p->keys);
    side->partner = with_row_stride(problem->d_out, p->queries);
    p->out = problem->d_q;
    p->group = 1; /* or heads would share a tile */
    if (side->for_keys)
        exchange_sides(problem, side);
    if (sums_sequences(problem, side))
        p->sequences = 1;
}

static int vector_width_of(const ptl_matrix *x, int rows, int cols)
{
    return x->memory ? ptl_cl_vector_width_of(x, rows, cols) : 8;
}

static void find_traits(const ptl_attention_backward *problem, ptl_cl_side *side)
{
    describe_side(problem, side);
    ptl_attention p = side->problem;
    p.out = side->partner; /* which has its shape */
    ptl_cl_attention_traits *traits = &side->plan.traits;
    *traits = ptl_cl_attention_traits_of(&p);
    traits->has_few_rows = false;
    const int widths[] = {vector_width_of(&side->problem.out, p.queries, p.width),
                          vector_width_of(&side->second, p.queries, p.cols)};
    for (int i = 0; i < 2; i++)
        traits->vector_width = (int)ptl_min(traits->vector_width, widths[i]);
    /* Hopper's loop loads its rows once. */
    traits->suits_tma = traits->suits_tma &&
                        ptl_cl_rows_suit_tma(&side->partner, p.queries, p.cols) &&
                        !sums_sequences(problem, side);
}

int ptl_cl_list_sides(const ptl_attention_backward *problem, ptl_cl_side sides[PTL_CL_MOST_SIDES])
{
    const bool has_k = problem->d_k.memory, has_v = problem->d_v.memory;
    const bool go_together = has_k && has_v && problem->k_batch == problem->v_batch;
    int count = 0;
    if (has_k)
        sides[count++] =
            (ptl_cl_side){.for_keys = true, .has_first = true, .has_second = go_together};
    if (has_v && !go_together)
        sides[count++] = (ptl_cl_side){.for_keys = true, .has_second = true};
    if (problem->d_q.memory)
        sides[count++] = (ptl_cl_side){.has_first = true};
    for (int i = 0; i < count; i++)
        find_traits(problem, &sides[i]);
    return count;
}

void ptl_cl_plan_side(const ptl_cl_device *device, const ptl_attention_backward *problem,
                      ptl_cl_side *side)
{
    const ptl_attention *forward = &problem->forward;
    const bool sums = sums_sequences(problem, side);
    describe_side(problem, side);
    ptl_cl_gradients *g = &side->arguments;
    *g = (ptl_cl_gradients){.partner = ptl_cl_describe_heads(&side->partner),
                            .second = ptl_cl_describe_heads(&side->second),
                            .statistics = ptl_cl_describe_statistics(forward),
                            .sharing_sequences = sums ? forward->sequences : 1,
                            .sharing_heads =
                                side->for_keys ? forward->heads / problem->key_heads : 1,
                            .sums_sequences = sums,
                            .value_cols = forward->cols,
                            .has_first = side->has_first,
                            .has_second = side->has_second};
    /* The plan cuts the wider of the side's results into parts. */
    side->problem.cols =
        (int)ptl_max(side->has_first ? forward->width : 0, side->has_second ? forward->cols : 0);
    ptl_cl_attention_plan *plan = &side->plan;
    plan->visits = ptl_max(g->sharing_sequences * g->sharing_heads, 1);
    plan->reserved_words =
        ptl_ceil_div(ptl_cl_statistics_offset(forward) + 2 * ptl_cl_statistics_rows(forward), 4) *
        4;
    ptl_cl_plan_attention(device, &side->problem, plan);
    for (int i = 0; i < 2; i++) {
        ptl_cl_attention *p = &plan->passes[i].arguments;
        p->group = forward->group;
        p->out_dtype = forward->q.dtype;
        p->packed_sequences = forward->query_starts.memory ? (int)forward->sequences : 0;
    }
}
