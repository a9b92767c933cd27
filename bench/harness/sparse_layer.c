#include "sparse_layer.h"

#include "bench/cli/cli.h"
#include "tests/ops/softmax.h"

#include <math.h>
#include <stdlib.h>

enum { Q, K, V, OUT, SCORES };

#define SUMMATION_ERROR 1e-5 /* of the last GEMM, as verify.c allows it */

static portile_status run(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    portile_blocksparse_matmul_options turned = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT;
    turned.trans_b = true;
    portile_status status = portile_blocksparse_matmul(call->device, call->layout, PORTILE_SDD,
                                                       &x[Q], &x[K], &x[SCORES], &turned);
    if (status == PORTILE_OK)
        status = portile_blocksparse_softmax(call->device, call->layout, &x[SCORES], &x[SCORES],
                                             options);
    if (status != PORTILE_OK)
        return status;
    return portile_blocksparse_matmul(call->device, call->layout, PORTILE_DSD, &x[SCORES], &x[V],
                                      &x[OUT], NULL);
}

static unsigned storage(const op_call *call, int tensor)
{
    (void)call;
    return tensor == SCORES ? OP_IN_BLOCKS : 0;
}

/* The scores and then the weights are stored in the layer's type, and the slack allows for both. */
static void attend(const op_call *call, const op_region *region, int64_t m, op_exact *exact)
{
    const op_matrix q = op_matrix_of(call, Q, OUT, region->batch);
    const op_matrix k = op_matrix_of(call, K, OUT, region->batch);
    const op_matrix v = op_matrix_of(call, V, OUT, region->batch);
    const op_matrix scores = op_matrix_of(call, SCORES, OUT, region->batch);
    softmax_columns keys = {.listed = must_allocate((size_t)k.rows, sizeof(int64_t))};
    double *logits = must_allocate((size_t)k.rows, sizeof *logits);
    op_exact *weights = must_allocate((size_t)k.rows, sizeof *weights);
    softmax_find_columns(call, &scores, m, &keys);
    double logit_error = 0;
    for (int64_t n = 0; n < keys.visible; n++) {
        for (int64_t i = 0; i < q.cols; i++)
            logits[n] +=
                call->options.softmax.scale * op_read(&q, m, i) * op_read(&k, keys.listed[n], i);
        logit_error = fmax(logit_error, fabs(logits[n]) * sweep_rounding_error(scores.dtype, 1));
    }
    softmax_of_row(logits, keys.visible, NAN, weights);
    for (int64_t n = 0; n < keys.visible; n++) {
        const double weight = weights[n].value;
        const double error = weights[n].slack + (2 * logit_error + SUMMATION_ERROR) * weight +
                             sweep_rounding_error(scores.dtype, weight);
        for (int64_t j = 0; j < region->cols.count; j++) {
            const double value = op_read(&v, keys.listed[n], op_line(&region->cols, j));
            exact[j].value += weight * value;
            exact[j].slack += error * fabs(value);
        }
    }
    free(keys.listed);
    free(logits);
    free(weights);
}

static bool reference(const op_call *call, const op_region *region, op_exact *exact)
{
    for (int64_t i = 0; i < region->rows.count; i++)
        attend(call, region, op_line(&region->rows, i), exact + i * region->cols.count);
    return true;
}

static double flops_of_a_score(const op_call *call)
{
    return 2.0 * (double)(call->tensors[K].shape[3] + call->tensors[V].shape[3]);
}

static double sparse_flops(const op_call *call)
{
    return (double)op_elements(&call->tensors[SCORES]) * flops_of_a_score(call);
}

static double dense_flops(const op_call *call)
{
    const int64_t *shape = call->tensors[Q].shape;
    const double keys =
        call->options.softmax.is_causal ? (double)(shape[2] + 1) / 2 : (double)shape[2];
    return (double)(shape[0] * shape[1] * shape[2]) * keys * flops_of_a_score(call);
}

#define LAYER_TENSORS                                                          \
    {"q", .role = OP_INPUT}, {"k", .role = OP_INPUT}, {"v", .role = OP_INPUT}, \
    {                                                                          \
        "out", .role = OP_OUTPUT                                               \
    }

/* The scores have no role, so they are neither filled nor checked. */
const op_record sparse_layer_record = {
    .tensors = {LAYER_TENSORS, {.name = "scores"}},
    .defaults.softmax = PORTILE_SOFTMAX_OPTIONS_INIT,
    .run = run,
    .storage = storage,
    .reference = reference,
    .flops = sparse_flops,
};

const op_record dense_layer_record = {
    .tensors = {LAYER_TENSORS},
    .defaults.softmax = PORTILE_SOFTMAX_OPTIONS_INIT,
    .flops = dense_flops,
};
