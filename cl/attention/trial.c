#include "trial.h"

#include "cl/runtime/buffers.h"
#include "cl/runtime/tensor_maps.h"
#include "cl/tile/self_test.h"

#include <math.h>
#include <stdlib.h>

/* The buffer starts with these, as 32-bit words. The page is 0, and so is a float mask. */
enum { PAGE_WORD = 0, LENGTH_WORD = 1, TRUE_WORD = 2, HEADER_WORDS = 4 };

ptl_matrix ptl_cl_place(ptl_cl_trial *trial, portile_dtype dtype, int rows, int cols)
{
    const ptl_matrix x = {.memory = &trial->memory,
                          .dtype = dtype,
                          .offset = trial->memory.bytes / ptl_dtype_size(dtype),
                          .row_stride = cols,
                          .col_stride = 1};
    trial->memory.bytes += ptl_ceil_div((int64_t)rows * cols * ptl_dtype_size(dtype), 16) * 16;
    return x;
}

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

void ptl_cl_set_element(ptl_cl_trial *trial, const ptl_matrix *x, int row, int col, float value)
{
    const int64_t at = x->offset + row * x->row_stride + col;
    if (x->dtype == PORTILE_F32)
        ((float *)trial->host)[at] = value;
    else
        ((uint16_t *)trial->host)[at] = (uint16_t)ptl_cl_encode(x->dtype, value);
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

portile_status ptl_cl_upload_trial(ptl_cl_trial *trial)
{
    cl_mem buffer = NULL;
    PTL_TRY(ptl_cl_create_buffer(trial->call.device, CL_MEM_READ_WRITE, trial->memory.bytes,
                                 trial->host, &buffer));
    trial->memory.handle = buffer;
    return PORTILE_OK;
}

portile_status ptl_cl_download_trial(ptl_cl_trial *trial)
{
    return ptl_cl_read(trial->call.device, &trial->memory, 0, trial->host, trial->memory.bytes);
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

/* The device's own queue may be held up by work that is yet to be released, and its work space and
 * tensor maps may be in use. So the test has a device of its own in the same context. */
portile_status ptl_cl_try_program(ptl_cl_device *device, ptl_cl_program *program,
                                  portile_status (*test)(ptl_cl_trial *trial, const void *context),
                                  const void *context)
{
    ptl_cl_device aside = {.hardware = device->hardware,
                           .context = device->context,
                           .workspace_limit = device->workspace_limit,
                           .backlog.is_shared = true,
                           .forced.splits = 1};
    cl_int error = CL_SUCCESS;
    aside.queue = ptl_cl.CreateCommandQueue(device->context, device->hardware.id, 0, &error);
    PTL_TRY(ptl_cl_check(device, error, "creating a queue"));
    ptl_cl_trial trial = {.call.device = &aside};
    portile_status status = test(&trial, context);
    if (status != PORTILE_OK)
        status = ptl_cl_drain(&aside, status);
    free(trial.host);
    ptl_cl_release(&trial.memory);
    ptl_cl_release(&aside.workspace);
    ptl_cl_free_maps(aside.maps);
    (void)ptl_cl.ReleaseCommandQueue(aside.queue);
    if (atomic_load(&aside.is_lost))
        atomic_store(&device->is_lost, true);
    program->is_tested = status == PORTILE_OK;
    if (status != PORTILE_UNSUPPORTED)
        return status;
    ptl_cl_reject_program(device, program);
    return PORTILE_OK;
}
