#include "operations.h"

#define OPTIONS(name, NAME)                                           \
    portile_##name##_options options = PORTILE_##NAME##_OPTIONS_INIT; \
    options.events = of->events

static portile_status add(const operands *of)
{
    OPTIONS(elementwise, ELEMENTWISE);
    return portile_add(of->device, of->x, of->x + 1, of->x + 2, &options);
}

static portile_status copy(const operands *of)
{
    OPTIONS(elementwise, ELEMENTWISE);
    return portile_copy(of->device, of->x, of->x + 1, &options);
}

static portile_status add_nothing(const operands *of)
{
    operands empty = *of;
    for (int i = 0; i < 3; i++)
        empty.x[i].shape[0] = 0;
    return add(&empty);
}

static portile_status matmul(const operands *of)
{
    OPTIONS(matmul, MATMUL);
    return portile_matmul(of->device, of->x, of->x + 1, of->x + 2, &options);
}

static portile_status k_cross_mm(const operands *of)
{
    OPTIONS(k_cross_mm, K_CROSS_MM);
    return portile_k_cross_mm(of->device, of->x, of->x + 1, of->x + 2, &options);
}

static portile_status sparse_matmul(const operands *of, portile_blocksparse_mode mode)
{
    OPTIONS(blocksparse_matmul, BLOCKSPARSE_MATMUL);
    const portile_tensor *x = of->x;
    if (x[3].buffer)
        return portile_blocksparse_matmul_backward(of->device, of->layout, mode, x, x + 1, x + 2,
                                                   x + 3, x + 4, &options);
    return portile_blocksparse_matmul(of->device, of->layout, mode, x, x + 1, x + 2, &options);
}

static portile_status sdd(const operands *of)
{
    return sparse_matmul(of, PORTILE_SDD);
}

static portile_status dsd(const operands *of)
{
    return sparse_matmul(of, PORTILE_DSD);
}

static portile_status dds(const operands *of)
{
    return sparse_matmul(of, PORTILE_DDS);
}

static portile_status softmax(const operands *of)
{
    OPTIONS(softmax, SOFTMAX);
    const portile_tensor *x = of->x;
    return of->layout ? portile_blocksparse_softmax(of->device, of->layout, x, x + 1, &options)
                      : portile_softmax(of->device, x, x + 1, &options);
}

static portile_status softmax_backward(const operands *of)
{
    OPTIONS(softmax, SOFTMAX);
    const portile_tensor *x = of->x;
    return of->layout ? portile_blocksparse_softmax_backward(of->device, of->layout, x, x + 1,
                                                             x + 2, x + 3, &options)
                      : portile_softmax_backward(of->device, x, x + 1, x + 2, x + 3, &options);
}

static portile_status attend(const operands *of, bool is_causal)
{
    OPTIONS(taylor_attention, TAYLOR_ATTENTION);
    options.is_causal = is_causal;
    return portile_taylor_attention(of->device, of->x, of->x + 1, of->x + 2, of->x + 3, &options);
}

static portile_status taylor(const operands *of)
{
    return attend(of, false);
}

static portile_status causal_taylor(const operands *of)
{
    return attend(of, true);
}

/* clang-format off */
#define DENSE(rows, cols) {1, 2, rows, cols}
#define SPARSE(block) {1, 6, block, block}
#define PRODUCT(m, n, k) {DENSE(m, k), DENSE(k, n), DENSE(m, n)}
#define ALIKE(shape) {shape, shape, shape, shape}

const operation operations[] = {
    {"add", add, PORTILE_F32, ALIKE(DENSE(256, 256)), "add", 0, false},
    {"copy", copy, PORTILE_BF16, ALIKE(DENSE(256, 256)), "copy", 0, false},
    {"an empty result", add_nothing, PORTILE_F32, ALIKE(DENSE(1, 1)), "none", 0, false},
    {"a product", matmul, PORTILE_F32, PRODUCT(200, 200, 100), "fma", 0, false},
    {"a long sum", matmul, PORTILE_F32, PRODUCT(8, 8, 20000), "split-k", 0, false},
    {"a bf16 product", matmul, PORTILE_BF16, PRODUCT(128, 128, 128), "mma", 0, false},
    {"tensor maps", matmul, PORTILE_F16, PRODUCT(2048, 2048, 2048), "wgmma ", 0, true},
    {"repacking", matmul, PORTILE_F16, PRODUCT(2048, 2047, 2047), "wgmma packed", 0, true},
    {"split panels", matmul, PORTILE_F32, PRODUCT(2048, 2048, 2048), "wgmma-tf32 packed", 0, true},
    {"k_cross_mm", k_cross_mm, PORTILE_F32, {DENSE(2000, 16), DENSE(2000, 16), DENSE(120, 16)},
     "split-k", 0, false},
    {"sdd", sdd, PORTILE_F16, {DENSE(128, 64), DENSE(64, 128), SPARSE(64)}, "mma", 64, false},
    {"dsd", dsd, PORTILE_F16, {SPARSE(128), DENSE(256, 16384), DENSE(256, 16384)}, "wgmma ", 128,
     true},
    {"dds", dds, PORTILE_F32, {DENSE(100, 16), SPARSE(8), DENSE(100, 16)}, "fma", 8, false},
    {"gradients with shared heads", sdd, PORTILE_F32,
     {DENSE(64, 32), {1, 1, 32, 64}, SPARSE(32), DENSE(64, 32), {1, 1, 32, 64}}, "fma", 32, false},
    {"softmax", softmax, PORTILE_F32, ALIKE(DENSE(1, 100000)), "softmax", 0, false},
    {"softmax's gradient", softmax_backward, PORTILE_F32, ALIKE(DENSE(128, 128)), "backward", 0,
     false},
    {"sparse softmax", softmax, PORTILE_F16, ALIKE(SPARSE(64)), "softmax", 64, false},
    {"sparse softmax's gradient", softmax_backward, PORTILE_F32,
     {SPARSE(32), SPARSE(32), SPARSE(32), DENSE(64, 64)}, "backward", 32, false},
    {"shared relative logits", softmax_backward, PORTILE_F32,
     {SPARSE(32), SPARSE(32), SPARSE(32), {1, 1, 1, 64}}, "backward", 32, false},
    {"Taylor attention", taylor, PORTILE_F32, ALIKE(DENSE(1000, 16)), "taylor", 0, false},
    {"causal Taylor attention", causal_taylor, PORTILE_F16, ALIKE(DENSE(1000, 16)), "causal", 0,
     false},
    {0},
};
/* clang-format on */
