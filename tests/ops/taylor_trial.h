/* A case of the sweep for Taylor attention, forward or backward, and the files that run it. */
#ifndef OPS_TAYLOR_TRIAL_H
#define OPS_TAYLOR_TRIAL_H

#include "taylor.h"
#include "tests/sweep/draw.h"
#include "tests/sweep/judge.h"
#include "tests/sweep/operands.h"

typedef enum taylor_values {
    NORMAL_VALUES,
    POSITIVE_VALUES, /* v and d_out have a large mean, so that rounding toward zero adds up */
    CONSTANT_VALUES  /* q, k and v are their gains */
} taylor_values;

typedef enum taylor_mask {
    NO_MASK,
    RANDOM_MASK,
    LEFT_PADDING, /* of a length that differs between heads, up to three quarters */
    ALL_FALSE,
    WHOLE_HEADS /* the mask has a length of 1, and is false in every second head */
} taylor_mask;

/* How several calls through the state stand in for one. */
typedef enum taylor_pieces {
    ONE_CALL,
    UNEVEN_PIECES,
    TOKEN_BY_TOKEN,
    TWO_SHARDS /* each has a state, and those are added; not causal */
} taylor_pieces;

/* Zero is each field's default. */
typedef struct taylor_case {
    const char *name;
    int64_t m, n, d, dv;
    int64_t past; /* the keys in the state before the call */
    int64_t workspace_bytes;
    int64_t nan_from; /* v is NaN from this token on, if it is not 0 */
    op_shape batch;
    op_shape q_batch, key_batch; /* `batch` by default. The second is that of d_k and d_v */
    op_shape k_batch, v_batch, mask_batch, state_batch; /* `key_batch` by default */
    portile_dtype dtype, out_dtype;
    sweep_form q, k, v, out, state, mask_form, gradients;
    taylor_values values;
    taylor_mask mask;
    taylor_pieces pieces;
    int tiles_per_launch;        /* as in ptl_forced */
    float gains[4];              /* of q, k, v and d_out, if not 0 */
    float first_gains[2];        /* of the first column of q and of k, if not 0 */
    float first_v;               /* all of the first key's v, if not 0 */
    float first_k[2], last_v[2]; /* if not 0, these columns in even and in odd rows */
    /* If not 0, each key starts with (a, b), and a query with (b, -a) or with zeros. The other
     * values are eighths, so that a dot product is exact, and the bound is tight. */
    float cancelling[2];
    int cancels_one_in; /* of the queries */
    int tiny_one_in;    /* of the inputs' elements is too small for parts, if it is not 0 */
    float scale;
    char nan_in; /* 'q', 'k', 'v' or 'g' for d_out: two thirds along the tokens of its first head */
    bool is_infinite;      /* in place of that NaN */
    bool has_hidden_nan;   /* in k and v, wherever the mask is false */
    bool has_idle_nan;     /* and there in q and d_out, whose causal rows see no key */
    bool is_past_harmless; /* the past keys start with zeros, and not with (a, b) */
    bool alternates_v;     /* each element is its gain or minus that, so a column sums to 0 */
    bool has_scale;
    bool has_m; /* else M is N */
    bool has_state;
    bool is_causal;
    bool is_backward;
    bool mixes_types; /* each gradient has another */
    bool checks_all;  /* rows, however long that takes; needed if any is NaN for another reason */
    bool repeat;
    bool is_generated;
    bool checks_reference; /* backward, in f32: against differences of the forward one */
    bool may_be_refused;   /* for lack of work space */
} taylor_case;

/* Runs a case and reports it. */
void taylor_run_case(sweep_context *context, const taylor_case *given);

/* Sets the options, and makes and fills the tensors. */
bool taylor_prepare(sweep_attempt *attempt, const void *given);
bool taylor_expects_nan(const taylor_case *spec);
/* A large case is checked on some of its queries. Backward, the others have a d_out of 0. */
bool taylor_checks_query(const taylor_case *spec, int64_t batch, int64_t row);

/* Whether the exact value of a gradient's element is the slope of the forward reference. */
bool taylor_matches_differences(const sweep_element *at, int gradient);

portile_status taylor_run_in_pieces(const op_call *call, taylor_pieces pieces);

/* Which programs run a case. k_cross_mm's gradients have the same classes of widths. */
enum { ANY_WIDTH = -1 };

typedef enum taylor_rows { ANY_ROWS, ALIGNED_ROWS, UNALIGNED_ROWS } taylor_rows;
typedef enum taylor_result { ANY_RESULT, F32_RESULT, HALF_RESULT } taylor_result;

typedef struct taylor_choice {
    portile_dtype dtype;
    int64_t d;
    taylor_rows rows;
    taylor_result result;
} taylor_choice;

typedef struct taylor_offer {
    int index;        /* spreads the cases over the types */
    int64_t d;        /* or ANY_WIDTH */
    sweep_form forms; /* of all inputs together */
    int64_t tokens;   /* of all heads, as a measure of its cost */
    bool needs_range; /* that f16 lacks */
    bool needs_f32_result;
} taylor_offer;

enum { TAYLOR_MOST_CHOICES = 17 };

/* Returns how many choices this unit and part should run. */
int taylor_choose(const sweep_context *context, taylor_offer offer, taylor_choice *choices);
/* Changes v's width or form, so that a case has the chosen kind of rows. */
void taylor_fit_values(taylor_rows rows, int64_t *dv, sweep_form *form);

/* Fails unless the kernel's note has the unit that the context's should use, and then `name`. */
bool taylor_ran_on_unit(const sweep_attempt *attempt, const char *name, bool needs_fma);
/* The factor c of the bound, for a result of this type. */
double taylor_error_of(const sweep_attempt *attempt, portile_dtype inputs, portile_dtype result);

void taylor_generate(generator *g);
void taylor_generate_backward(generator *g);

#endif
