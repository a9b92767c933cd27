/* A case of fused attention's sweep, and the files that make, choose and run such cases. */
#ifndef OPS_ATTENTION_TRIAL_H
#define OPS_ATTENTION_TRIAL_H

#include "attention_keys.h"
#include "tests/sweep/judge.h"
#include "tests/sweep/operands.h"

typedef enum attention_values {
    NORMAL_LOGITS,
    NEGATIVE_LOGITS, /* q is positive and k negative */
    RISING_LOGITS,   /* every tile of keys raises a row's maximum */
    FALLING_LOGITS
} attention_values;

typedef enum attention_mask {
    NO_MASK,
    RANDOM_MASK,    /* hides a third of the keys, and all from every 37th row */
    PADDING_MASK,   /* hides up to half of the keys, at the end */
    LAST_TEN_KEYS,  /* hides the others */
    LOWEST_FLOATS,  /* holds f32's lowest value throughout */
    LOWEST_PADDING, /* holds it where PADDING_MASK hides */
} attention_mask;

/* The axes along which a mask broadcasts. Those that come first are left out. */
enum { ANY_Z = 1, ANY_HEAD = 2, ANY_ROW = 4, ANY_KEY = 8 };

/* One value in the first matrix of a tensor. A vector is one row. */
typedef struct attention_plant {
    bool is_given;
    int tensor;
    int64_t row, col;
    double value;
} attention_plant;

/* Zero is each field's default. */
typedef struct attention_case {
    const char *name;
    /* z counts the sequences, and like h is 1 by default. A packed axis holds m or n in all. */
    int64_t z, h, m, n, d, dv;
    int64_t group;        /* the heads that share one of k and v */
    int64_t spare_tokens; /* k and v are slices of a cache, which has this many more */
    int64_t page_size;
    int64_t offset, left, right;
    int64_t workspace_bytes;
    /* A table's entries, if they are not to be drawn. */
    const int32_t *lengths, *query_starts, *key_starts;
    /* For a case that was worked out by hand. q and k are 0, and each token of v has one value.
     * `results` is for the last `result_count` rows. */
    double (*value_of)(int64_t token);
    const double *results;
    attention_plant plants[2];
    int result_count;
    portile_dtype dtype, out_dtype, mask_dtype; /* the last two are `dtype` by default */
    sweep_form q, k, v, out, others;
    unsigned shared; /* a bit for each of q, k and v that has Z = 1 */
    unsigned mask_axes;
    attention_mask mask;
    attention_values values;
    sweep_layout layout;
    int splits, tiles_per_launch; /* as in ptl_forced */
    float gain;                   /* multiplies q and k */
    float scale, softcap;
    bool has_scale, has_left, has_right, is_causal;
    bool has_sinks, has_lengths, packs_queries, packs_keys;
    bool lacks_lse;
    bool is_empty;   /* z and h may then be 0 */
    bool hides_nans; /* each key that no row sees holds NaN and Inf; backward, no sequence's */
    bool repeat;

    /* The backward pass takes `out` and `lse` from the forward pass on "cpu". */
    bool is_backward;
    bool has_d_lse;
    bool checks_reference; /* against differences of the forward pass's reference */
    unsigned lacks;        /* a bit for each of q, k and v whose gradient is absent */
    sweep_form d_out, gradients;
    /* `out` and `lse` are as if merged with others: this is added to lse, and out is shrunk. */
    float merged;
    float d_out_value; /* with `value_of`; 1 by default */
} attention_case;

/* Fills in the defaults. */
attention_case attention_complete(const attention_case *given);

/* For sweep_trial. */
bool attention_prepare(sweep_attempt *attempt, const void *given);
bool attention_backward_prepare(sweep_attempt *attempt, const void *given);
bool attention_backward_verify(sweep_attempt *attempt, const void *given);

/* Lists the rows to check among `count`, and returns how many they are. */
int64_t attention_sample_rows(const attention_case *spec, int64_t batch, int64_t count,
                              int64_t *rows);

/* For the Frobenius error. */
typedef struct attention_tally {
    const attention_case *spec;
    int64_t count;
    double error_squares, value_squares, slack_squares;
} attention_tally;

void attention_count_error(attention_tally *sums, const sweep_element *at);
bool attention_is_within_norm(sweep_context *context, const attention_tally *sums, double bound);

/* Runs a case and reports it. */
void attention_run_case(sweep_context *context, const attention_case *given);

/* A device that compiles runs only the cases that share a few programs. The second runs the case in
 * each type that is served, if it belongs to this part. */
bool attention_is_served(const sweep_context *context, attention_case spec);
void attention_offer(sweep_context *context, attention_case spec);

/* Lengths just below, at and above those of the tiles. */
void attention_sweep_lengths(sweep_context *context, bool is_backward);

/* Cases in which every two options meet. */
void attention_sweep_pairs(sweep_context *context, bool is_backward);

void attention_sweep_growth(sweep_context *context);
void attention_generate(struct generator *g, bool is_backward);
void merge_attention_sweep(sweep_context *context);
void merge_attention_generate(struct generator *g);

#endif
