/* A program for a matrix unit is tried before its first use, since each is compiled apart, and a
 * driver may get any one of them wrong. The test has a whole tile of causal rows over three steps.
 * Its logits are whole multiples of ln 2, so that all weights are exact. */
#include "self_test.h"

#include "cl/runtime/buffers.h"
#include "cl/runtime/tensor_maps.h"
#include "cl/tile/self_test.h"
#include "launch.h"

#include <math.h>
#include <stdlib.h>

/* The buffer starts with these, as 32-bit words. The page is 0, and so is a float mask. */
enum { PAGE_WORD, LENGTH_WORD, TRUE_WORD, HEADER_WORDS = 4 };
enum { Q, K, V, OUT };

/* A row of q has ones at two terms, which move from row to row. */
static int term_of(const ptl_attention *problem, int row, int which)
{
    return (row * 7 + which * (problem->width / 2 + 3)) % problem->width;
}

static int value_of(const ptl_attention *problem, int tensor, int row, int col)
{
    if (tensor == Q)
        return (col == term_of(problem, row, 0)) + (col == term_of(problem, row, 1));
    const int value = ptl_cl_test_value((row * 4 + tensor) * PTL_ATTENTION_MAX_WIDTH + col);
    /* Later keys weigh more, so that the sums get rescaled. v is positive. */
    return tensor == K ? value + 8 * row / problem->keys : value + 4;
}

static ptl_matrix place(ptl_memory *memory, portile_dtype dtype, int rows, int cols)
{
    const ptl_matrix x = {.memory = memory,
                          .dtype = dtype,
                          .offset = memory->bytes / ptl_dtype_size(dtype),
                          .row_stride = cols,
                          .col_stride = 1};
    memory->bytes += (int64_t)rows * cols * ptl_dtype_size(dtype);
    return x;
}

static ptl_attention describe(const ptl_cl_attention_plan *plan, ptl_memory *memory)
{
    const ptl_cl_attention_config *config = &plan->config;
    const ptl_cl_attention_traits *traits = &plan->traits;
    const int rows = config->rows, keys = 3 * config->keys + config->rows - 5;
    memory->bytes = HEADER_WORDS * sizeof(int32_t);
    ptl_attention problem = {.sequences = 1,
                             .heads = 1,
                             .group = 1,
                             .queries = rows,
                             .keys = keys,
                             .width = config->width,
                             .cols = config->cols,
                             .key_lengths = {.memory = memory, .offset = LENGTH_WORD},
                             .pages = 1,
                             .page_size = keys,
                             .lowest = -PTL_ATTENTION_UNBOUNDED,
                             .scale = (float)M_LN2,
                             .softcap = 0x1p20f};
    problem.q = place(memory, traits->dtype, rows, problem.width);
    problem.k = place(memory, traits->dtype, keys, problem.width);
    problem.v = place(memory, traits->dtype, keys, problem.cols);
    problem.out = place(memory, traits->out_dtype, rows, problem.cols);
    problem.page_table.memory = memory;
    problem.mask.memory = memory;
    if (traits->mask_dtype == PORTILE_BOOL)
        problem.mask.offset = TRUE_WORD * sizeof(int32_t);
    return problem;
}

static void fill(const ptl_attention *problem, void *host)
{
    ((int32_t *)host)[LENGTH_WORD] = problem->keys;
    ((int32_t *)host)[TRUE_WORD] = -1;
    const ptl_matrix *const matrices[] = {&problem->q, &problem->k, &problem->v};
    for (int tensor = Q; tensor <= V; tensor++) {
        const ptl_matrix *x = matrices[tensor];
        uint16_t *next = (uint16_t *)host + x->offset;
        for (int row = 0; row < (tensor == Q ? problem->queries : problem->keys); row++) {
            for (int col = 0; col < x->row_stride; col++)
                *next++ =
                    (uint16_t)ptl_cl_encode(x->dtype, (float)value_of(problem, tensor, row, col));
        }
    }
}

/* Each row is checked in every 13th column, from one that moves with the row. */
static portile_status compare_row(const ptl_attention *problem, const void *host, int row)
{
    enum { STRIDE = 13, MOST = PTL_ATTENTION_MAX_WIDTH / STRIDE + 1, LEAST_LOGIT = -6 };
    double sum = 0, sums[MOST] = {0};
    for (int key = 0; key <= row + problem->keys - problem->queries; key++) {
        const int logit = value_of(problem, K, key, term_of(problem, row, 0)) +
                          value_of(problem, K, key, term_of(problem, row, 1));
        const double weight = 1 << (logit - LEAST_LOGIT);
        sum += weight;
        for (int col = row % STRIDE; col < problem->cols; col += STRIDE)
            sums[col / STRIDE] += weight * value_of(problem, V, key, col);
    }
    const portile_dtype dtype = problem->out.dtype;
    for (int col = row % STRIDE; col < problem->cols; col += STRIDE) {
        const float expected = (float)(sums[col / STRIDE] / sum);
        const int64_t at = problem->out.offset + (int64_t)row * problem->cols + col;
        const uint32_t bits =
            dtype == PORTILE_F32 ? ((const uint32_t *)host)[at] : ((const uint16_t *)host)[at];
        /* Positive floats are in the order of their bits. */
        if (bits < ptl_cl_encode(dtype, expected * 0.999f) ||
            bits > ptl_cl_encode(dtype, expected * 1.001f))
            return ptl_fail(
                PORTILE_UNSUPPORTED,
                "attention fails its self-test: element (%d, %d) has the bits %#x, not %g's", row,
                col, (unsigned)bits, (double)expected);
    }
    return PORTILE_OK;
}

static portile_status run_test(ptl_cl_device *aside, ptl_cl_attention_plan plan,
                               const ptl_cl_program *program, ptl_memory *memory, void **host)
{
    const ptl_attention problem = describe(&plan, memory);
    *host = calloc(1, (size_t)memory->bytes);
    if (!*host)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a self-test");
    fill(&problem, *host);
    cl_mem buffer = NULL;
    PTL_TRY(ptl_cl_create_buffer(aside, CL_MEM_READ_WRITE, memory->bytes, *host, &buffer));
    memory->handle = buffer;
    ptl_cl_plan_attention(aside, &problem, &plan);
    ptl_cl_call call = {.device = aside};
    PTL_TRY(ptl_cl_launch_attention(&call, &problem, &plan, program));
    PTL_TRY(ptl_cl_read(aside, memory, 0, *host, memory->bytes));
    for (int row = 0; row < problem.queries; row++)
        PTL_TRY(compare_row(&problem, *host, row));
    return PORTILE_OK;
}

/* The device's own queue may be held up by work that is yet to be released, and its tensor maps may
 * be in use. So the test has a device of its own in the same context. */
portile_status ptl_cl_test_attention(ptl_cl_device *device, const ptl_cl_attention_plan *plan,
                                     ptl_cl_program *program)
{
    ptl_cl_device aside = {.hardware = device->hardware,
                           .context = device->context,
                           .workspace_limit = device->workspace_limit,
                           .backlog.is_shared = true,
                           .forced.splits = 1};
    cl_int error = CL_SUCCESS;
    aside.queue = ptl_cl.CreateCommandQueue(device->context, device->hardware.id, 0, &error);
    PTL_TRY(ptl_cl_check(device, error, "creating a queue"));
    ptl_memory memory = {0};
    void *host = NULL;
    portile_status status = run_test(&aside, *plan, program, &memory, &host);
    if (status != PORTILE_OK)
        status = ptl_cl_drain(&aside, status);
    free(host);
    ptl_cl_release(&memory);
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
