/* A unit's kernels for attention's backward pass. Panels and tiles are those of attention.h's tall
 * form. Each panel of a group makes its weights w and its logits' gradients g, and adds to its own
 * d_q. The whole group then adds to d_k and d_v, so that their sums have many terms at a time.
 *
 * The work has two sides that mirror each other:
 *
 *   side     its rows   its keys   their product   its factors   which add to
 *   logits   q          k          the scores      g             d_k += g'*q
 *   values   d_out      v          d_out.v         w             d_v += w'*d_out
 *
 * g leaves out the scale, which the sums get when they are written. */
#ifndef PTL_CPU_UNITS_ATTENTION_BACKWARD_H
#define PTL_CPU_UNITS_ATTENTION_BACKWARD_H

#include "cpu/units/attention.h"

enum { PTL_CPU_GROUP_ROWS = 128 };
enum { PTL_CPU_LOGITS, PTL_CPU_VALUES, PTL_CPU_SIDES };

/* A word holds one f32, or in a matrix unit's form two bf16. */
typedef struct ptl_cpu_gradient_side {
    int width;
    int row_words;      /* from one of `rows` to the next */
    float *keys;        /* the tile, packed */
    const float *panel; /* the panel's rows, transposed: (words, lanes) */
    const float *rows;  /* the group's, followed by zeros to the end of a panel */
    float *factors;     /* the group's: (panels, the most keys in a tile, a word or half a lane) */
    float *key_sums;    /* a row for each position from `first_position`; NULL if not wanted */
    int64_t key_sum_floats; /* in such a row, which has room for a multiple of 32 */
} ptl_cpu_gradient_side;

typedef struct ptl_cpu_gradient_step {
    ptl_cpu_gradient_side sides[PTL_CPU_SIDES];
    const ptl_cpu_key_tile *tile; /* with contiguous rows */
    portile_dtype dtype;
    int first_position;
    int first, count; /* the part of the tile that the panel, or the group, meets */
    int rows;         /* in the panel, or the group */

    int panel;           /* in its group */
    const float *lses;   /* for each lane; -Inf if it has no row, or its row sees no key */
    const float *deltas; /* d_out.out - d_lse */
    float *row_sums;     /* (width, lanes); NULL if not wanted */

    float *transposed_keys, *scratch; /* for a matrix unit */
} ptl_cpu_gradient_step;

enum { PTL_CPU_GRADIENT_SCRATCH_FLOATS = 3 * PTL_CPU_TILE_KEYS * PTL_CPU_MAX_LANES };

/* Turns `lines` of scores into w, and of d_out.v into g. */
typedef void ptl_cpu_differentiate_fn(const ptl_cpu_gradient_step *step,
                                      const ptl_cpu_logit_rule *rule, float *scores,
                                      float *products);

typedef struct ptl_cpu_gradient_form {
    /* Optional: rearranges a panel of `rows` into as many words at `to`. */
    void (*encode_rows)(const float *rows, int row_words, int width, float *to);
    void (*pack)(const ptl_cpu_gradient_step *step);
    /* Makes the panel's factors, and adds g*k to its row sums. `is_plain` says that every lane has
     * a finite lse, and that the rule only scales. `differentiate` is the vector unit's. */
    void (*run_panel)(const ptl_cpu_gradient_step *step, const ptl_cpu_logit_rule *rule,
                      bool is_plain, ptl_cpu_differentiate_fn *differentiate);
    void (*add_to_keys)(const ptl_cpu_gradient_step *step, const ptl_cpu_gradient_side *side);
} ptl_cpu_gradient_form;

typedef struct ptl_cpu_gradient_kernels {
    /* Each goes with the forward form of its name, and shares that one's other fields. */
    ptl_cpu_gradient_form tall, matrix;
    ptl_cpu_differentiate_fn *differentiate;
    /* For rows that are followed by zeros to the end of a cache line. */
    float (*dot)(const float *a, const float *b, int count);
} ptl_cpu_gradient_kernels;

#endif
