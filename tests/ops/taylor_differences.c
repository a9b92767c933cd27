/* Holds the reference of Taylor attention's gradients to finite differences of the forward one. */
#include "taylor_trial.h"

#define STEP 0x1p-10

/* The sum of out times d_out. NaN if the host is out of memory. */
static double loss_of(const op_call *call)
{
    const op_shape batches = op_batch(call, TAYLOR_OUT);
    double loss = 0;
    for (int64_t batch = 0; batch < op_shape_count(&batches); batch++) {
        const op_matrix d_out = op_matrix_of(call, TAYLOR_OUT, TAYLOR_OUT, batch);
        for (int64_t i = 0; i < d_out.rows * d_out.cols; i++) {
            const op_region one = {
                TAYLOR_OUT, batch, {1, i / d_out.cols, NULL}, {1, i % d_out.cols, NULL}};
            op_exact out = {0};
            if (!taylor_reference(call, &one, &out))
                return NAN;
            loss += out.value * op_read(&d_out, one.rows.first, one.cols.first);
        }
    }
    return loss;
}

bool taylor_matches_differences(const sweep_element *at, int gradient)
{
    const op_call *call = &at->attempt->call;
    const op_matrix input = op_matrix_of(call, gradient - TAYLOR_D_Q, gradient, at->batch);
    const double middle = op_read(&input, at->row, at->col);
    double rise = 0;
    double run = 0;
    for (int sign = -1; sign <= 1; sign += 2) {
        sweep_set(&input, at->row, at->col, middle + sign * STEP);
        run += sign * op_read(&input, at->row, at->col);
        rise += sign * loss_of(call);
    }
    sweep_set(&input, at->row, at->col, middle);
    return fabs(rise / run - at->exact.value) <= 1e-5 * (1 + fabs(at->exact.value)) ||
           sweep_fail(at->attempt->context, "the reference has %.9g, but differences give %.9g",
                      at->exact.value, rise / run);
}
