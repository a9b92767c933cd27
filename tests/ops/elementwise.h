/* The description of a case of add or copy, and the code that runs and judges it. */
#ifndef OPS_ELEMENTWISE_H
#define OPS_ELEMENTWISE_H

#include "tests/sweep/tensor.h"

typedef enum elementwise_place { OUT_IS_APART, OUT_IS_A, OUT_IS_B, OUT_IS_BOTH } elementwise_place;

typedef struct elementwise_case {
    sweep_shape shape;
    sweep_form a, b, out;
    sweep_shape a_shape, b_shape; /* `shape` unless given */
    elementwise_place placement;  /* add only */
    bool f32_only;
    bool counting; /* the inputs are 1, 2, 3, ... */
} elementwise_case;

/* Runs a case and reports it. */
void elementwise_run_case(sweep_context *context, const elementwise_case *spec, bool is_add,
                          portile_dtype from, portile_dtype to, uint64_t seed);

#endif
