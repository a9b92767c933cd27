/* Small integers, whose sums are exact. The first stretch is SCALED. Most values of the second are
 * 0, so that one is taken IN_PARTS. */
#include "self_test.h"

#include "cl/runtime/buffers.h"
#include "cl/tile/self_test.h"
#include "cl/tile/trial.h"
#include "rounds.h"

#include <stdlib.h>

enum {
    WIDTH = 19,
    PAIRS = WIDTH * (WIDTH - 1) / 2,
    TERMS = PTL_CL_STRETCH_TERMS + 70,
    MOST_COLS = 128,
    CHECKED_STRIDE = 13
};

/* The keys' columns come first. */
static int value_at(int term, int col)
{
    const int value = ptl_cl_test_value(term * (WIDTH + MOST_COLS) + col);
    if (term >= PTL_CL_STRETCH_TERMS)
        return term % 2 ? value : 0;
    return value ? value : 3;
}

static portile_status check_pair(const float *sums, int cols, int pair, int i, int j)
{
    for (int col = pair % CHECKED_STRIDE; col < cols; col += CHECKED_STRIDE) {
        int sum = 0;
        for (int term = 0; term < TERMS; term++)
            sum += value_at(term, i) * value_at(term, j) * value_at(term, WIDTH + col);
        if (sums[pair * cols + col] != (float)sum)
            return ptl_fail(PORTILE_UNSUPPORTED,
                            "k_cross_mm fails its self-test: element (%d, %d) is %g, not %d", pair,
                            col, (double)sums[pair * cols + col], sum);
    }
    return PORTILE_OK;
}

typedef struct subject {
    const ptl_cl_plan *plan;
    ptl_cl_program *const *programs;
} subject;

/* Leaves the sums at the start of the work space. */
static portile_status multiply(ptl_cl_trial *trial, const subject *given, const ptl_gemm *gemm)
{
    ptl_cl_device *device = trial->call.device;
    ptl_cl_plan plan = *given->plan;
    plan.tiles = (int64_t)PTL_CL_ROW_GROUPS(WIDTH) * PTL_CL_DISTANCE_GROUPS(WIDTH);
    plan.tiles_n = plan.slices = 1;
    PTL_TRY(ptl_cl_plan_pair_rounds(device, gemm, &plan)
                ? PORTILE_OK
                : ptl_fail(PORTILE_UNSUPPORTED, "the work space is too small for a self-test"));
    ptl_cl_problem problem;
    ptl_cl_describe(gemm, &problem);
    ptl_cl_gemm *arguments = &problem.arguments;
    arguments->tiles_n = arguments->slices = 1;
    arguments->launch_terms = plan.launch_terms;
    arguments->packed_offset = ptl_cl_partial_bytes(gemm, &plan);
    PTL_TRY(ptl_cl_reserve_workspace(device, arguments->packed_offset + plan.panel_bytes));
    return ptl_cl_launch_pair_rounds(&trial->call, &plan, given->programs, gemm, arguments);
}

static portile_status test(ptl_cl_trial *trial, const void *context)
{
    const subject *given = context;
    const int cols = given->plan->config.tile.n;
    const ptl_matrix keys = ptl_cl_place(trial, given->plan->config.dtype, TERMS, WIDTH);
    ptl_gemm gemm = {
        .m = PAIRS, .n = cols, .k = TERMS, .batch_count = 1, .a = ptl_matrix_transposed(&keys)};
    gemm.a.kind = PTL_PAIRS;
    gemm.a.pair_width = WIDTH;
    gemm.b = ptl_cl_place(trial, keys.dtype, TERMS, cols);
    gemm.c = ptl_cl_place(trial, PORTILE_F32, PAIRS, cols);
    trial->host = calloc(1, (size_t)trial->memory.bytes);
    if (!trial->host)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a self-test");
    for (int term = 0; term < TERMS; term++) {
        for (int col = 0; col < WIDTH + cols; col++)
            ptl_cl_set_element(trial, col < WIDTH ? &keys : &gemm.b, term,
                               col < WIDTH ? col : col - WIDTH, (float)value_at(term, col));
    }
    PTL_TRY(ptl_cl_upload_trial(trial));
    PTL_TRY(multiply(trial, given, &gemm));
    ptl_cl_device *device = trial->call.device;
    PTL_TRY(ptl_cl_read(device, &device->workspace, 0, trial->host,
                        (int64_t)sizeof(float) * PAIRS * cols));
    int pair = 0;
    for (int i = 0; i < WIDTH; i++) {
        for (int j = i + 1; j < WIDTH; j++)
            PTL_TRY(check_pair(trial->host, cols, pair++, i, j));
    }
    return PORTILE_OK;
}

portile_status ptl_cl_test_pairs(ptl_cl_device *device, const ptl_cl_plan *plan,
                                 ptl_cl_program *const *programs)
{
    return ptl_cl_try_program(device, programs[0], test, &(subject){plan, programs});
}
