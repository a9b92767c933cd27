/* Short forms for the tables of attention's cases. */
#ifndef OPS_ATTENTION_CASES_H
#define OPS_ATTENTION_CASES_H

#include "attention_trial.h"

#define TOKENS(queries, keys) .m = (queries), .n = (keys)
#define HEADS(sequences, heads, each) .z = (sequences), .h = (heads), .group = (each)
#define SCALED(value) .has_scale = true, .scale = (value)
#define WINDOW(before, after) \
    .has_left = true, .left = (before), .has_right = true, .right = (after)
#define CAUSAL .is_causal = true
#define MASKED(kind, type, axes) .mask = (kind), .mask_dtype = (type), .mask_axes = (axes)
#define PLANT(tensor, row, col, value) {true, ATTENTION_##tensor, row, col, value}
#define ALL_FOUR(form) .q = (form), .k = (form), .v = (form), .out = (form)
#define TABLE(...) ((const int32_t[]){__VA_ARGS__})
#define RESULTS(...) \
    .results = (const double[]){__VA_ARGS__}, .result_count = SWEEP_COUNT(((double[]){__VA_ARGS__}))
#define BOOL PORTILE_BOOL

/* f32 adds 32,768 of these exactly, and then drops the last bit of each. */
#define FRAGILE_TERM (1 + 0x1p-9f)

/* For `value_of`. */
double attention_one_three_and_nans(int64_t token);
double attention_five_seven_one_three(int64_t token);

#endif
