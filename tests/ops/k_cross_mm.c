#include "gemm/reference.h"

static portile_status run(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    return portile_k_cross_mm(call->device, &x[GEMM_A], &x[GEMM_B], &x[GEMM_C], options);
}

/* As a GEMM it sums over k's rows. */
static unsigned storage(const op_call *call, int tensor)
{
    (void)call;
    return tensor == GEMM_A ? OP_TRANSPOSED : 0;
}

static bool reference(const op_call *call, const op_region *region, op_exact *exact)
{
    const portile_k_cross_mm_options *options = &call->options.k_cross_mm;
    const gemm_formula formula = {GEMM_A,
                                  GEMM_B,
                                  .has_pairs = true,
                                  .alpha = 2,
                                  .beta = options->beta,
                                  .precision = options->precision};
    return gemm_reference(call, &formula, region, exact);
}

const op_record op_k_cross_mm = {
    .name = "portile_k_cross_mm",
    .tensors = {{"k", .role = OP_INPUT},
                {"v", .role = OP_INPUT},
                {"out", .role = OP_OUTPUT, .dtype = PORTILE_F32}},
    .defaults.k_cross_mm = PORTILE_K_CROSS_MM_OPTIONS_INIT,
    .run = run,
    .storage = storage,
    .reference = reference,
    .flops = gemm_flops,
};
