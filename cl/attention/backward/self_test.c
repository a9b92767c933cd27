/* A side's test has a whole tile of causal rows over several steps. Weights aren't normalised
 * again, so it needs no forward pass: `out` is 0, and lse is above every logit. A row of d_out is a
 * single 1, and all terms are exact and positive. */
#include "self_test.h"

#include "cl/attention/trial.h"
#include "cl/tile/self_test.h"

#include <math.h>

enum { LSE_POWER = 8 };

static int k_at(int key, int term)
{
    return (ptl_cl_test_value(2 * key * PTL_ATTENTION_MAX_WIDTH + term) + 3) / 2;
}

static int v_at(int key, int col)
{
    return ptl_cl_test_value((2 * key + 1) * PTL_ATTENTION_MAX_WIDTH + col) + 4;
}

static int col_of_one(const ptl_attention *problem, int row)
{
    return row * 5 % problem->cols;
}

/* d_lse is this, so that a statistic in the wrong row shows. */
static int added_at(int row)
{
    return row % 7;
}

static double weight_of(const ptl_attention *problem, int row, int key)
{
    const int logit = k_at(key, ptl_cl_trial_term(problem->width, row, 0)) +
                      k_at(key, ptl_cl_trial_term(problem->width, row, 1));
    const bool is_seen = key <= row + problem->keys - problem->queries + problem->highest;
    return is_seen ? 1.0 / (1 << (LSE_POWER + row % 2 - logit)) : 0;
}

/* Of a logit, over its weight. */
static double slope_of(const ptl_attention *problem, int row, int key)
{
    return (v_at(key, col_of_one(problem, row)) + added_at(row)) * M_LN2;
}

static portile_status check_query(const ptl_cl_trial *trial, const ptl_attention_backward *problem,
                                  int row)
{
    const ptl_attention *forward = &problem->forward;
    double sums[PTL_CL_WIDEST_ON_MATRIX_UNITS] = {0};
    const int first = row % PTL_CL_CHECKED_STRIDE;
    for (int key = 0; key < forward->keys; key++) {
        const double gradient = weight_of(forward, row, key) * slope_of(forward, row, key);
        for (int term = first; term < forward->width; term += PTL_CL_CHECKED_STRIDE)
            sums[term] += gradient * k_at(key, term);
    }
    for (int term = first; term < forward->width; term += PTL_CL_CHECKED_STRIDE)
        PTL_TRY(ptl_cl_check_element(trial, &problem->d_q, row, term, sums[term]));
    return PORTILE_OK;
}

static portile_status check_key(const ptl_cl_trial *trial, const ptl_attention_backward *problem,
                                int key)
{
    const ptl_attention *forward = &problem->forward;
    double d_k[PTL_CL_WIDEST_ON_MATRIX_UNITS] = {0}, d_v[PTL_CL_WIDEST_ON_MATRIX_UNITS] = {0};
    for (int row = 0; row < forward->queries; row++) {
        const double weight = weight_of(forward, row, key);
        const double gradient = weight * slope_of(forward, row, key);
        for (int which = 0; which < 2; which++)
            d_k[ptl_cl_trial_term(forward->width, row, which)] += gradient;
        d_v[col_of_one(forward, row)] += weight;
    }
    for (int col = 0; col < forward->width; col++) {
        PTL_TRY(ptl_cl_check_element(trial, &problem->d_k, key, col, d_k[col]));
        PTL_TRY(ptl_cl_check_element(trial, &problem->d_v, key, col, d_v[col]));
    }
    return PORTILE_OK;
}

static ptl_attention_backward describe(ptl_cl_trial *trial, const ptl_cl_side *side)
{
    const ptl_cl_attention_config *config = &side->plan.config;
    const portile_dtype dtype = side->plan.traits.dtype;
    const int width = config->width, others = 4 * config->keys + config->rows - 5;
    const int queries = side->for_keys ? others : config->rows,
              keys = side->for_keys ? config->rows : others;
    ptl_attention_backward problem = {
        .forward = ptl_cl_trial_problem(trial, &side->plan.traits, queries, keys, width, width),
        .q_batch = 1,
        .k_batch = 1,
        .v_batch = 1,
        .key_heads = 1};
    /* For keys, the first rows would see none. */
    problem.forward.highest = side->for_keys ? queries - keys : 0;
    problem.forward.out = ptl_cl_place(trial, dtype, queries, width);
    problem.forward.lse = ptl_cl_place(trial, PORTILE_F32, queries, 1);
    problem.d_out = ptl_cl_place(trial, dtype, queries, width);
    problem.d_lse = ptl_cl_place(trial, PORTILE_F32, queries, 1);
    problem.d_q = ptl_cl_place(trial, dtype, queries, width);
    problem.d_k = ptl_cl_place(trial, dtype, keys, width);
    problem.d_v = ptl_cl_place(trial, dtype, keys, width);
    return problem;
}

static void fill(ptl_cl_trial *trial, const ptl_attention_backward *problem)
{
    const ptl_attention *forward = &problem->forward;
    for (int row = 0; row < forward->queries; row++) {
        ptl_cl_set_element(trial, &forward->lse, row, 0, (float)((LSE_POWER + row % 2) * M_LN2));
        ptl_cl_set_element(trial, &problem->d_out, row, col_of_one(forward, row), 1);
        ptl_cl_set_element(trial, &problem->d_lse, row, 0, (float)added_at(row));
    }
    for (int key = 0; key < forward->keys; key++) {
        for (int col = 0; col < forward->width; col++) {
            ptl_cl_set_element(trial, &forward->k, key, col, (float)k_at(key, col));
            ptl_cl_set_element(trial, &forward->v, key, col, (float)v_at(key, col));
        }
    }
}

typedef struct subject {
    const ptl_cl_backward_round *round;
    const ptl_cl_side *side;
} subject;

static portile_status test(ptl_cl_trial *trial, const void *context)
{
    const subject *given = context;
    ptl_cl_side side = *given->side;
    side.has_first = true;
    side.has_second = side.for_keys;
    ptl_cl_backward_round round = *given->round;
    round.problem = describe(trial, &side);
    PTL_TRY(ptl_cl_start_trial(trial, &round.problem.forward));
    fill(trial, &round.problem);
    PTL_TRY(ptl_cl_upload_trial(trial));
    PTL_TRY(ptl_cl_launch_backward(&trial->call, &round, &side, 1));
    PTL_TRY(ptl_cl_download_trial(trial));
    for (int row = 0; row < side.plan.config.rows; row++)
        PTL_TRY((side.for_keys ? check_key : check_query)(trial, &round.problem, row));
    return PORTILE_OK;
}

portile_status ptl_cl_test_backward(ptl_cl_device *device, const ptl_cl_backward_round *round,
                                    const ptl_cl_side *side)
{
    return ptl_cl_try_program(device, side->program, test, &(subject){round, side});
}
