#include "gemm/reference.h"

static portile_status run(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    return portile_matmul(call->device, &x[GEMM_A], &x[GEMM_B], &x[GEMM_C], options);
}

/* A 1-D `a` is a row and a 1-D `b` a column, and c lacks that axis too. */
static unsigned storage(const op_call *call, int tensor)
{
    return (tensor != GEMM_B && call->tensors[GEMM_A].rank == 1 ? OP_LACKS_ROWS : 0) |
           (tensor != GEMM_A && call->tensors[GEMM_B].rank == 1 ? OP_LACKS_COLS : 0);
}

static bool reference(const op_call *call, const op_region *region, op_exact *exact)
{
    const portile_matmul_options *options = &call->options.matmul;
    const gemm_formula formula = {GEMM_A, GEMM_B, .alpha = options->alpha, .beta = options->beta,
                                  .precision = options->precision};
    return gemm_reference(call, &formula, region, exact);
}

const op_record op_matmul = {
    .name = "portile_matmul",
    .tensors = {{"a", .role = OP_INPUT}, {"b", .role = OP_INPUT}, {"c", .role = OP_OUTPUT}},
    .defaults.matmul = PORTILE_MATMUL_OPTIONS_INIT,
    .run = run,
    .storage = storage,
    .reference = reference,
    .flops = gemm_flops,
};
