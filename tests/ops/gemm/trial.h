/* One description for a case of any GEMM, and the code that runs and judges it. */
#ifndef OPS_GEMM_TRIAL_H
#define OPS_GEMM_TRIAL_H

#include "reference.h"
#include "tests/sweep/draw.h"
#include "tests/sweep/operands.h"

#include <string.h>

typedef enum gemm_kind { MATMUL, SDD, DSD, DDS, K_CROSS_MM } gemm_kind;

typedef enum gemm_values {
    NORMAL,
    INTEGERS,    /* small and never 0, so the result must be exact and each term counts */
    NON_FINITE,  /* normal, with NaN and Inf at a few edges */
    LARGE,       /* normal times 512, so that products overflow f16 */
    TINY,        /* a is subnormal in f16 */
    WIDE_RANGE,  /* rows of a are 1e8, 1e-8, ... and columns of b are 1e-8, 1e8, ... */
    CANCELLING,  /* products of +64 for half the sum, then of -64 */
    NEAR_MAX,    /* normal, with one FLT_MAX in a that meets 0.5 in b */
    AT_MAX,      /* the same, but it meets 1 */
    OVERFLOWING, /* normal, but one term of one row is far above FLT_MAX */
    NEAR_MIN,    /* a is around FLT_MIN, subnormals included, and b as large as that is small */
    VANISHING,   /* normal, but every third term of a is near FLT_MIN, like a softmax's weights */
    TINY_AND_NON_FINITE, /* NON_FINITE, with tiny values in a, in its pair products and in b */
    WHOLE_RANGE,         /* the same, with a huge value in a too */
    LATE_WHOLE_RANGE,    /* the same, but the huge value comes near the end of the sum */
    HALF_ZERO,           /* normal, but 0 in place of each negative value */
    SMALL_TERMS,         /* a is small in every second term, and b is 0 in the others */
    TWO_BY_THREE,
    CANCELLED_BY_BIAS, /* 2048*1 + 1*1, which f16 can't hold, and a bias of -2048 */
    TAILS,             /* a is 0, and the bias runs through an activation's whole range */
    SPRINKLED /* normal, with NaN, Inf and 0 at random places of every tensor that is read */
} gemm_values;

static inline bool gemm_has_tiny_terms(gemm_values values)
{
    return values == TINY_AND_NON_FINITE || values == WHOLE_RANGE || values == LATE_WHOLE_RANGE;
}

static inline bool gemm_has_non_finite(gemm_values values)
{
    return values == NON_FINITE || gemm_has_tiny_terms(values) || values == SPRINKLED;
}

/* A unit's further forms, which split f32 values and pair products, have tiles such as mma-split.
 */
static inline bool gemm_is_of_form(const ptl_tile *tile, const char *suffix)
{
    return tile->unit && strstr(tile->unit, suffix);
}

static inline bool gemm_is_further_form(const ptl_tile *tile)
{
    return gemm_is_of_form(tile, "-") && !gemm_is_of_form(tile, "-tf32");
}

/* Blocks don't divide such a tile of Hopper's. */
static inline bool gemm_is_for_dense(const ptl_tile *tile)
{
    return strcmp(tile->unit, "wgmma") == 0 && tile->m * tile->n % 3 == 0;
}

/* What a bias has a value for. */
typedef enum gemm_bias {
    NO_BIAS,
    EACH_COLUMN,
    EACH_ROW,
    EACH_COLUMN_OF_EACH_MATRIX,
    EACH_ELEMENT,
    ALL_AT_ONCE
} gemm_bias;

/* The gradients that a case wants. */
enum { D_A = 1, D_B = 2 };

/* A scale that is 1 or 0 by default, and can still be set to 0. */
typedef struct gemm_scale {
    bool given;
    float alpha, beta;
} gemm_scale;

#define SCALE(alpha, beta) {true, alpha, beta}

/* Short names for the tables. */
#define IEEE PORTILE_PRECISION_IEEE
#define TF32 PORTILE_PRECISION_TF32
#define RELU PORTILE_ACTIVATION_RELU
#define GELU PORTILE_ACTIVATION_GELU
#define GELU_TANH PORTILE_ACTIVATION_GELU_TANH
#define SILU PORTILE_ACTIVATION_SILU
#define MNK(rows, cols, depth) .m = (rows), .n = (cols), .k = (depth)

/* Zero is each field's default. */
typedef struct gemm_case {
    const char *name;
    gemm_kind operation;
    portile_dtype dtype;
    portile_dtype c_dtype; /* `dtype` by default */
    gemm_values values;
    int64_t m, n, k;           /* for k_cross_mm: d, dv and N */
    op_shape batch;            /* (Z, H) with a layout */
    op_shape a_batch, b_batch; /* `batch` by default */
    sweep_form a, b, c;
    gemm_scale scale;
    portile_precision precision;
    gemm_bias bias;
    portile_dtype bias_dtype; /* `dtype` by default */
    sweep_form bias_form;
    portile_activation activation;
    int chunks; /* k_cross_mm takes N in this many calls */

    int block;
    sweep_mask mask;
    bool one_head_layout;
    bool trans_a, trans_b, trans_c;
    unsigned gradients; /* if any, the call is the backward one, and c_dtype is their type */
    sweep_form gradient_form;

    bool a_is_1d, b_is_1d;
    bool repeat; /* must give the same bits again, and with other thread counts */
    bool against_clblast;
    const char *on_gpus; /* if given, how the kernel's name starts where it is one for GPUs */
    ptl_forced forced;
    int64_t workspace_bytes;
} gemm_case;

/* Runs a case and reports it. */
void gemm_run_case(sweep_context *context, const gemm_case *given);

/* Runs those cases of a table that this part owns. A case with no `dtype` runs in each type. */
void gemm_run_cases(sweep_context *context, const gemm_case *cases, int count);

/* Draws the rest of a case of this kind, and runs it. */
void gemm_generate(generator *g, gemm_kind kind, bool is_backward);

/* Parts of gemm_run_case(), whose `spec` has its defaults filled in. */
void gemm_fill(sweep_attempt *attempt, const gemm_case *spec);
/* `peer` is NULL, or another image of c's buffer that c must match too. */
bool gemm_verify(sweep_attempt *attempt, const gemm_case *spec, const void *peer);
bool gemm_verify_with_clblast(sweep_attempt *attempt, const gemm_case *spec);

/* A copy of the context with the tiles of one of its unit's further forms. False if it has none
 * for this kind of GEMM. */
enum { GEMM_FORMS = 3 };
bool gemm_enter_form(const sweep_context *context, int form, bool has_pairs,
                     sweep_context *in_form);

#endif
