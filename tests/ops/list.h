/* The operations: X(name, options) stands for portile_NAME(), which takes portile_OPTIONS_options,
 * and whose record is op_NAME. Add new ones at the end, as the fuzzers' seeds hold their places. */
#ifndef OPS_LIST_H
#define OPS_LIST_H

#define FOR_EACH_OP(X)                                 \
    X(add, elementwise)                                \
    X(copy, elementwise)                               \
    X(matmul, matmul)                                  \
    X(blocksparse_matmul, blocksparse_matmul)          \
    X(blocksparse_matmul_backward, blocksparse_matmul) \
    X(k_cross_mm, k_cross_mm)                          \
    X(softmax, softmax)                                \
    X(softmax_backward, softmax)                       \
    X(blocksparse_softmax, softmax)                    \
    X(blocksparse_softmax_backward, softmax)           \
    X(taylor_attention, taylor_attention)              \
    X(attention, attention)                            \
    X(blocksparse_attention, attention)                \
    X(merge_attention, elementwise)                    \
    X(attention_backward, attention)                   \
    X(blocksparse_attention_backward, attention)       \
    X(taylor_attention_backward, taylor_attention)     \
    X(k_cross_mm_backward, k_cross_mm)                 \
    X(mul, elementwise)                                \
    X(add_number, elementwise)                         \
    X(mul_number, elementwise)                         \
    X(rms_norm, norm)                                  \
    X(layer_norm, norm)                                \
    X(rotary, rotary)                                  \
    X(take, elementwise)

#endif
