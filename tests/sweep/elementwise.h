/* The description of a case of add or copy, and the code that runs and judges it. */
#ifndef SWEEP_ELEMENTWISE_H
#define SWEEP_ELEMENTWISE_H

#include "tensor.h"

typedef enum sweep_placement { OUT_IS_APART, OUT_IS_A, OUT_IS_B, OUT_IS_BOTH } sweep_placement;

typedef struct sweep_elementwise_case {
    sweep_shape shape;
    sweep_form a, b, out;
    sweep_shape a_shape, b_shape; /* `shape` unless given */
    sweep_placement placement;    /* add only */
    bool f32_only;
    bool counting; /* the inputs are 1, 2, 3, ... */
} sweep_elementwise_case;

/* Runs a case and reports it. */
void sweep_run_elementwise(sweep_context *context, const sweep_elementwise_case *spec, bool is_add,
                           portile_dtype from, portile_dtype to, uint64_t seed);

#endif
