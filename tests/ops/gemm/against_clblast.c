/* The f32 GEMMs that are also compared with CLBlast, on the same buffers. */
#include "tests/sweep/clblast.h"
#include "trial.h"

#include <stdlib.h>

static const gemm_case cases[] = {
    {MNK(1, 1, 1)},
    {MNK(64, 64, 64)},
    {MNK(63, 65, 33), .scale = SCALE(-0.5f, 2), .a = PLUS_1, .b = PLUS_2, .c = ALIGN_8},
    {MNK(37, 41, 129), .a = TRANSPOSED | ALIGN_4},
    {MNK(37, 41, 129), .b = TRANSPOSED | ALIGN_16, .scale = SCALE(0.125f, 0)},
    {MNK(37, 41, 129), .a = TRANSPOSED, .b = TRANSPOSED, .precision = IEEE},
    {MNK(257, 255, 300)},
    {MNK(33, 35, 5000), .values = INTEGERS},
    {MNK(33, 40, 24), .batch = SHAPE(5), .a = HEADS_INSIDE, .b = SAME_BATCH},
};

static clblast_matrix describe(const portile_tensor *view, sweep_form form)
{
    const bool transposed = form & TRANSPOSED;
    return (clblast_matrix){view->buffer, view->offset, view->strides[view->rank - 2 + transposed],
                            view->rank > 2 ? view->strides[0] : 0, transposed};
}

bool gemm_verify_with_clblast(sweep_attempt *attempt, const gemm_case *spec)
{
    sweep_context *context = attempt->context;
    const portile_tensor *x = attempt->call.tensors;
    const clblast_product product = {.dtype = spec->dtype,
                                     .m = spec->m,
                                     .n = spec->n,
                                     .k = spec->k,
                                     .batches = op_shape_count(&spec->batch),
                                     .alpha = spec->scale.alpha,
                                     .beta = spec->scale.beta,
                                     .a = describe(&x[GEMM_A], spec->a),
                                     .b = describe(&x[GEMM_B], spec->b),
                                     .c = describe(&x[GEMM_C], spec->c)};
    if (!sweep_upload(context, &attempt->tensors[GEMM_C]))
        return false;
    const int status = clblast_gemm(attempt->call.device, &product);
    if (status != CLBLAST_SUCCESS)
        return sweep_fail(context, "CLBlast returned %d", status);
    const int64_t bytes = portile_buffer_size(product.c.buffer);
    void *peer = malloc((size_t)bytes);
    const bool passed =
        sweep_has_memory(context, peer) &&
        sweep_succeeded(context, portile_buffer_read(product.c.buffer, 0, peer, bytes)) &&
        gemm_verify(attempt, spec, peer);
    free(peer);
    return passed;
}

void sweep_clblast(sweep_context *context)
{
    /* CLBlast compiles slowly, so one part has all of it. */
    if (sweep_is_host(context) || !sweep_owns(context, 0))
        return;
    if (!clblast_available()) {
        sweep_skip(context, "the comparison with CLBlast", CLBLAST_LIBRARY " is not installed");
        return;
    }
    for (int i = 0; i < SWEEP_COUNT(cases); i++) {
        gemm_case spec = cases[i];
        spec.dtype = F32;
        spec.against_clblast = true;
        gemm_run_case(context, &spec);
    }
    clblast_release_programs();
}
