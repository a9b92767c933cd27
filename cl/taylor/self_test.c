/* The test is causal, and has a whole segment and the start of another. So it has a state, direct
 * terms and edges. Its inputs are small integers, which every type holds. */
#include "self_test.h"

#include "cl/tile/self_test.h"
#include "cl/tile/trial.h"
#include "launch.h"

#include <math.h>
#include <stdlib.h>

enum { TOKENS = 137, WIDTH = 12, COLS = 52 };
enum { Q, K, V, D_OUT, OUT, D_Q, D_K, D_V, TENSORS };

#define SCALE 0.125

typedef struct subject {
    const ptl_cl_taylor_programs *with;
    const ptl_cl_taylor_traits *traits;
} subject;

/* The inputs, and the results that they should give. */
typedef double table[TOKENS][COLS];

static double dot(const double *x, const double *y, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += x[i] * y[i];
    return sum;
}

static void add_multiple(double *to, double factor, const double *from, int count)
{
    for (int i = 0; i < count; i++)
        to[i] += factor * from[i];
}

static void expect_attention(table *x, int m)
{
    double slopes[TOKENS], weights[TOKENS], sum = 0;
    for (int n = 0; n <= m; n++) {
        slopes[n] = 1 + SCALE * dot(x[Q][m], x[K][n], WIDTH);
        sum += weights[n] = (1 + slopes[n] * slopes[n]) / 2;
    }
    for (int n = 0; n <= m; n++)
        add_multiple(x[OUT][m], weights[n] / sum, x[V][n], COLS);
    const double mean = dot(x[D_OUT][m], x[OUT][m], COLS);
    for (int n = 0; n <= m; n++) {
        const double d_score = SCALE * slopes[n] * (dot(x[D_OUT][m], x[V][n], COLS) - mean) / sum;
        add_multiple(x[D_Q][m], d_score, x[K][n], WIDTH);
        add_multiple(x[D_K][n], d_score, x[Q][m], WIDTH);
        add_multiple(x[D_V][n], weights[n] / sum, x[D_OUT][m], COLS);
    }
}

static void expect_k_cross(table *x, int n)
{
    for (int i = 0, pair = 0; i < WIDTH; i++) {
        for (int j = i + 1; j < WIDTH; j++, pair++) {
            const double d_pair = 2 * dot(x[D_OUT][pair], x[V][n], COLS);
            x[D_K][n][i] += d_pair * x[K][n][j];
            x[D_K][n][j] += d_pair * x[K][n][i];
            add_multiple(x[D_V][n], 2 * x[K][n][i] * x[K][n][j], x[D_OUT][pair], COLS);
        }
    }
}

static int cols_of(int tensor)
{
    return tensor == Q || tensor == K || tensor == D_Q || tensor == D_K ? WIDTH : COLS;
}

static portile_status compare(const ptl_cl_trial *trial, const ptl_matrix *x, table *expected,
                              int tensor)
{
    const int cols = cols_of(tensor);
    for (int row = 0; row < TOKENS; row++) {
        const double *right = expected[tensor][row];
        const float *actual = (const float *)trial->host + x[tensor].offset + (int64_t)row * cols;
        const double slack = 1e-3 * (sqrt(dot(right, right, cols)) + 1);
        for (int col = 0; col < cols; col++) {
            if (!(fabs(actual[col] - right[col]) <= slack))
                return ptl_fail(
                    PORTILE_UNSUPPORTED,
                    "Taylor attention fails its self-test: element (%d, %d) is %g, not %g", row,
                    col, actual[col], right[col]);
        }
    }
    return PORTILE_OK;
}

static portile_status launch(ptl_cl_trial *trial, const subject *given, const ptl_matrix *x)
{
    const ptl_batch batch = {.count = 1};
    if (given->traits->is_pairs_only)
        return ptl_cl_launch_k_cross_backward(
            &trial->call, given->with,
            &(ptl_k_cross_backward){batch, TOKENS, COLS, WIDTH, x[K], x[V], x[D_OUT], .d_k = x[D_K],
                                    .d_v = x[D_V]});
    ptl_taylor forward = {batch, 1,    TOKENS, TOKENS, WIDTH,          COLS,
                          x[Q],  x[K], x[V],   x[OUT], .scale = SCALE, .is_causal = true};
    /* That makes the segments short. */
    trial->call.device->forced.tiles_per_launch = 2;
    if (given->with->programs[PTL_CL_ANSWER])
        return ptl_cl_launch_taylor(&trial->call, given->with, &forward);
    forward.out = x[D_OUT];
    return ptl_cl_launch_taylor_backward(&trial->call, given->with,
                                         &(ptl_taylor_backward){forward, x[D_Q], x[D_K], x[D_V]});
}

static portile_status run(ptl_cl_trial *trial, const subject *given, const ptl_matrix *x,
                          table *expected)
{
    const bool is_pairs_only = given->traits->is_pairs_only;
    for (int tensor = Q; tensor < OUT; tensor++) {
        for (int i = 0; i < TOKENS * cols_of(tensor); i++) {
            const int row = i / cols_of(tensor), col = i % cols_of(tensor);
            expected[tensor][row][col] = ptl_cl_test_value(OUT * i + tensor);
            ptl_cl_set_element(trial, &x[tensor], row, col, (float)expected[tensor][row][col]);
        }
    }
    PTL_TRY(ptl_cl_upload_trial(trial));
    PTL_TRY(launch(trial, given, x));
    for (int token = 0; token < TOKENS; token++)
        (is_pairs_only ? expect_k_cross : expect_attention)(expected, token);
    PTL_TRY(ptl_cl_download_trial(trial));
    if (given->with->programs[PTL_CL_ANSWER])
        return compare(trial, x, expected, OUT);
    for (int tensor = is_pairs_only ? D_K : D_Q; tensor < TENSORS; tensor++)
        PTL_TRY(compare(trial, x, expected, tensor));
    return PORTILE_OK;
}

static portile_status test(ptl_cl_trial *trial, const void *context)
{
    const subject *given = context;
    ptl_matrix x[TENSORS];
    for (int tensor = Q; tensor < TENSORS; tensor++) {
        const bool is_f32 = tensor >= (given->traits->is_pairs_only ? D_OUT : OUT);
        x[tensor] = ptl_cl_place(trial, is_f32 ? PORTILE_F32 : given->traits->dtype, TOKENS,
                                 cols_of(tensor));
    }
    trial->host = calloc(1, (size_t)trial->memory.bytes);
    table *expected = calloc(TENSORS, sizeof *expected);
    const portile_status status =
        trial->host && expected ? run(trial, given, x, expected)
                                : ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a self-test");
    free(expected);
    return status;
}

portile_status ptl_cl_test_taylor(ptl_cl_device *device, const ptl_cl_taylor_programs *with,
                                  const ptl_cl_taylor_traits *traits, ptl_cl_program *suspect)
{
    return ptl_cl_try_program(device, suspect, test, &(subject){with, traits});
}
