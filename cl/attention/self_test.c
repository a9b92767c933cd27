/* The forward pass's test has a whole tile of causal rows over several steps. */
#include "self_test.h"

#include "cl/tile/self_test.h"
#include "launch.h"
#include "passes.h"
#include "trial.h"

enum { LEAST_LOGIT = -6 };

/* Later keys weigh more, so that the sums get rescaled. */
static int k_at(const ptl_attention *problem, int key, int term)
{
    return ptl_cl_test_value(2 * key * PTL_ATTENTION_MAX_WIDTH + term) + 8 * key / problem->keys;
}

static int v_at(int key, int col)
{
    return ptl_cl_test_value((2 * key + 1) * PTL_ATTENTION_MAX_WIDTH + col) + 4;
}

static portile_status check_row(const ptl_cl_trial *trial, const ptl_attention *problem, int row)
{
    enum { STRIDE = PTL_CL_CHECKED_STRIDE };
    double sum = 0, sums[PTL_ATTENTION_MAX_WIDTH / STRIDE + 1] = {0};
    for (int key = 0; key <= row + problem->keys - problem->queries; key++) {
        const int logit = k_at(problem, key, ptl_cl_trial_term(problem->width, row, 0)) +
                          k_at(problem, key, ptl_cl_trial_term(problem->width, row, 1));
        const double weight = 1 << (logit - LEAST_LOGIT);
        sum += weight;
        for (int col = row % STRIDE; col < problem->cols; col += STRIDE)
            sums[col / STRIDE] += weight * v_at(key, col);
    }
    for (int col = row % STRIDE; col < problem->cols; col += STRIDE)
        PTL_TRY(ptl_cl_check_element(trial, &problem->out, row, col, sums[col / STRIDE] / sum));
    return PORTILE_OK;
}

typedef struct subject {
    const ptl_cl_attention_plan *plan;
    const ptl_cl_program *program;
} subject;

static portile_status test(ptl_cl_trial *trial, const void *context)
{
    const subject *given = context;
    ptl_cl_attention_plan plan = *given->plan;
    const ptl_cl_attention_config *config = &plan.config;
    ptl_attention problem =
        ptl_cl_trial_problem(trial, &plan.traits, config->rows, 3 * config->keys + config->rows - 5,
                             config->width, config->cols);
    problem.out = ptl_cl_place(trial, plan.traits.out_dtype, problem.queries, problem.cols);
    PTL_TRY(ptl_cl_start_trial(trial, &problem));
    for (int key = 0; key < problem.keys; key++) {
        for (int term = 0; term < problem.width; term++)
            ptl_cl_set_element(trial, &problem.k, key, term, (float)k_at(&problem, key, term));
        for (int col = 0; col < problem.cols; col++)
            ptl_cl_set_element(trial, &problem.v, key, col, (float)v_at(key, col));
    }
    PTL_TRY(ptl_cl_upload_trial(trial));
    ptl_cl_plan_attention(trial->call.device, &problem, &plan);
    PTL_TRY(ptl_cl_launch_attention(&trial->call, &problem, &plan, given->program));
    PTL_TRY(ptl_cl_download_trial(trial));
    for (int row = 0; row < problem.queries; row++)
        PTL_TRY(check_row(trial, &problem, row));
    return PORTILE_OK;
}

portile_status ptl_cl_test_attention(ptl_cl_device *device, const ptl_cl_attention_plan *plan,
                                     ptl_cl_program *program)
{
    return ptl_cl_try_program(device, program, test, &(subject){plan, program});
}
