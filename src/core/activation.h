/* The constants of a GEMM's activations. Kernels include this too, so it has only macros.
 *
 * Each smooth activation is max(x, 0) - t*tail(t), where t is |x| and the tail falls from 1/2 to 0.
 * That form cancels nothing, so it keeps its relative accuracy on both sides. */
#ifndef PTL_ACTIVATION_H
#define PTL_ACTIVATION_H

/* Every tail is 0 from here on. Holding t to it keeps Inf from meeting that 0. */
#define PTL_TAIL_END 128.0F

/* silu's tail is 1/(1 + exp(t)). gelu_tanh's is the same of t*(LINEAR + CUBIC*t*t). */
#define PTL_GELU_TANH_LINEAR 1.59576912F
#define PTL_GELU_TANH_CUBIC 0.0713548163F

/* gelu's tail is exp(-t*t/2)*s*series(s), where s is 1/(1 + t/4). The series is a minimax fit, to
 * a relative error of 2^-22.9*(1 + t*t/4), and starts with the highest power. */
#define PTL_GELU_SERIES                                                                         \
    -0.0184338428F, -0.00394955091F, 0.167484224F, -0.0804043338F, 0.165276334F, 0.0662468374F, \
        0.104366101F, 0.0994141623F

#endif
