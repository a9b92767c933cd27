/* The tensors and layout of a product case. */
#ifndef SWEEP_OPERANDS_H
#define SWEEP_OPERANDS_H

#include "trial.h"

typedef struct sweep_operands {
    const gemm_case *spec; /* with its defaults filled in */
    sweep_matrix a, b, c;  /* for k_cross_mm, a is k's transpose; with gradients, c is d_c */
    sweep_matrix d_a, d_b; /* made only if wanted */
    sweep_layout layout;
} sweep_operands;

/* Every tensor, as the last arguments of sweep_upload_all() and its like. */
#define SWEEP_TENSORS_OF(x)                                                              \
    (sweep_tensor *[]){&(x)->a.tensor, &(x)->b.tensor, &(x)->c.tensor, &(x)->d_a.tensor, \
                       &(x)->d_b.tensor},                                                \
        5

/* Makes, fills and uploads. Needs sweep_operands_free() even after a failure. */
bool sweep_operands_make(sweep_attempt *attempt, const gemm_case *spec, sweep_operands *operands);
void sweep_operands_free(sweep_operands *operands);

void sweep_fill_operands(sweep_operands *operands, sweep_random *random);

/* Holds the downloaded c to the f64 reference, and to `peer`, another image of c's buffer, unless
 * that is NULL. */
bool sweep_verify_product(sweep_context *context, const sweep_operands *operands, const void *peer);
bool sweep_verify_gradients(sweep_context *context, const sweep_operands *operands);

/* The error that a sum of `terms` products may have, for each unit of sum |a||b|. */
double sweep_error_constant(const gemm_case *spec, int64_t terms);

/* Leaves CLBlast's image of c's buffer in `result`. */
bool sweep_run_clblast(sweep_context *context, portile_device *device,
                       const sweep_operands *operands, void *result);

#endif
