/* One row of softmax, of its gradient and of Taylor attention: straight from the definition, in
 * f64, with the documented bound on the error. The sweep and the benchmark both judge by these. */
#ifndef SWEEP_DEFINITIONS_H
#define SWEEP_DEFINITIONS_H

#include <stdint.h>

typedef struct sweep_exact {
    double value;
    double slack; /* the error allowed beyond one rounding to the result's type */
} sweep_exact;

/* A masked logit is -Inf. A row with nothing else gives `if_all_masked`. */
void sweep_define_softmax(const double *logits, int64_t count, double if_all_masked,
                          sweep_exact *out);

/* The gradient of the logits, times `scale`. A masked entry has y = dy = 0. */
void sweep_define_softmax_gradient(const double *y, const double *dy, int64_t count, double scale,
                                   sweep_exact *out);

typedef struct sweep_taylor_head {
    const double *k, *v; /* packed, a row for each token */
    int64_t d, dv;
    double scale;
} sweep_taylor_head;

/* The `dv` results of one query that sees the first `keys` tokens. */
void sweep_define_taylor(const sweep_taylor_head *head, const double *query, int64_t keys,
                         sweep_exact *out);

#endif
