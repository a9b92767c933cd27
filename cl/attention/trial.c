#include "trial.h"

#include "cl/tile/self_test.h"

#include <math.h>
#include <stdlib.h>

/* The buffer starts with these, as 32-bit words. The page is 0, and so is a float mask. */
enum { PAGE_WORD = 0, LENGTH_WORD = 1, TRUE_WORD = 2, HEADER_WORDS = 4 };

ptl_attention ptl_cl_trial_problem(ptl_cl_trial *trial, const ptl_cl_attention_traits *traits,
                                   int queries, int keys, int width, int cols)
{
    const ptl_matrix word = {.memory = &trial->memory};
    trial->memory.bytes = HEADER_WORDS * sizeof(int32_t);
    ptl_attention problem = {.sequences = 1,
                             .heads = 1,
                             .group = 1,
                             .queries = queries,
                             .keys = keys,
                             .width = width,
                             .cols = cols,
                             .mask = word,
                             .key_lengths = word,
                             .page_table = word,
                             .pages = 1,
                             .page_size = keys,
                             .lowest = -PTL_ATTENTION_UNBOUNDED,
                             .scale = (float)M_LN2,
                             .softcap = 0x1p20f};
    problem.key_lengths.offset = LENGTH_WORD;
    if (traits->mask_dtype == PORTILE_BOOL)
        problem.mask.offset = TRUE_WORD * sizeof(int32_t);
    problem.q = ptl_cl_place(trial, traits->dtype, queries, width);
    problem.k = ptl_cl_place(trial, traits->dtype, keys, width);
    problem.v = ptl_cl_place(trial, traits->dtype, keys, cols);
    return problem;
}

portile_status ptl_cl_start_trial(ptl_cl_trial *trial, const ptl_attention *problem)
{
    int32_t *words = trial->host = calloc(1, (size_t)trial->memory.bytes);
    if (!words)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a self-test");
    words[LENGTH_WORD] = problem->keys;
    words[TRUE_WORD] = -1;
    for (int row = 0; row < problem->queries; row++) {
        for (int which = 0; which < 2; which++)
            ptl_cl_set_element(trial, &problem->q, row,
                               ptl_cl_trial_term(problem->width, row, which), 1);
    }
    return PORTILE_OK;
}

portile_status ptl_cl_check_element(const ptl_cl_trial *trial, const ptl_matrix *x, int row,
                                    int col, double expected)
{
    const int64_t at = x->offset + row * x->row_stride + col;
    const uint32_t bits = x->dtype == PORTILE_F32 ? ((const uint32_t *)trial->host)[at]
                                                  : ((const uint16_t *)trial->host)[at];
    /* Positive floats are in the order of their bits. */
    if (bits >= ptl_cl_encode(x->dtype, (float)expected * 0.999f) &&
        bits <= ptl_cl_encode(x->dtype, (float)expected * 1.001f))
        return PORTILE_OK;
    return ptl_fail(PORTILE_UNSUPPORTED,
                    "attention fails its self-test: element (%d, %d) has the bits %#x, not %g's",
                    row, col, (unsigned)bits, expected);
}
