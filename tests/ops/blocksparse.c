/* The records of block-sparse matmul and of its gradients. */
#include "gemm/reference.h"

static portile_status forward(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    return portile_blocksparse_matmul(call->device, call->layout, call->mode, &x[GEMM_A],
                                      &x[GEMM_B], &x[GEMM_C], options);
}

static portile_status backward(const op_call *call, const void *options)
{
    const portile_tensor *x = call->tensors;
    return portile_blocksparse_matmul_backward(call->device, call->layout, call->mode, &x[GEMM_A],
                                               &x[GEMM_B], &x[GEMM_C], op_tensor(call, GEMM_D_A),
                                               op_tensor(call, GEMM_D_B), options);
}

/* A gradient is stored as its input is. */
static unsigned storage(const op_call *call, int tensor)
{
    static const portile_blocksparse_mode sparse_in[] = {PORTILE_DSD, PORTILE_DDS, PORTILE_SDD};
    const portile_blocksparse_matmul_options *options = &call->options.blocksparse_matmul;
    const int32_t transposed[] = {options->trans_a, options->trans_b, options->trans_c};
    const int side = tensor % GEMM_D_A;
    return (call->mode == sparse_in[side] ? OP_IN_BLOCKS : 0) |
           (transposed[side] ? OP_TRANSPOSED : 0);
}

static bool reference(const op_call *call, const op_region *region, op_exact *exact)
{
    static const gemm_formula formulas[] = {
        [GEMM_C] = {.left = GEMM_A, .right = GEMM_B},
        [GEMM_D_A] = {.left = GEMM_C, .right = GEMM_B, .transposes_right = true},
        [GEMM_D_B] = {.left = GEMM_A, .right = GEMM_C, .transposes_left = true}};
    gemm_formula formula = formulas[region->output];
    formula.alpha = call->options.blocksparse_matmul.alpha;
    formula.beta = call->options.blocksparse_matmul.beta;
    formula.precision = call->options.blocksparse_matmul.precision;
    return gemm_reference(call, &formula, region, exact);
}

static double backward_flops(const op_call *call)
{
    return gemm_flops(call) * (call->is_given[GEMM_D_A] + call->is_given[GEMM_D_B]);
}

const op_record op_blocksparse_matmul = {
    .name = "portile_blocksparse_matmul",
    .tensors = {{"a", .role = OP_INPUT}, {"b", .role = OP_INPUT}, {"c", .role = OP_OUTPUT}},
    .defaults.blocksparse_matmul = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT,
    .run = forward,
    .storage = storage,
    .reference = reference,
    .flops = gemm_flops,
};

const op_record op_blocksparse_matmul_backward = {
    .name = "portile_blocksparse_matmul_backward",
    .tensors = {{"a", .role = OP_INPUT},
                {"b", .role = OP_INPUT},
                {"d_c", .role = OP_INPUT},
                {"d_a", .role = OP_OUTPUT, .is_optional = true},
                {"d_b", .role = OP_OUTPUT, .is_optional = true}},
    .defaults.blocksparse_matmul = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT,
    .run = backward,
    .storage = storage,
    .reference = reference,
    .flops = backward_flops,
};
