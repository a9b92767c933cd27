/* What the cases of the norms, rotary and take share. A record's last tensor is its result. */
#ifndef OPS_ROW_TRIAL_H
#define OPS_ROW_TRIAL_H

#include "tests/sweep/draw.h"
#include "tests/sweep/judge.h"

enum { ROW_TENSORS = 4 };

typedef struct row_case {
    const char *name;
    /* In the record's order. The result's is by default the first input's, and any other that is
     * not given leaves its tensor out. */
    op_shape shapes[ROW_TENSORS];
    sweep_form forms[ROW_TENSORS];
    portile_dtype dtypes[ROW_TENSORS];
    int variant;      /* the operation's own */
    bool is_in_place; /* the first input is the same view as the result */
    bool repeat;
    int tiles_per_launch;
} row_case;

/* The parts of a case that differ between the operations. */
typedef struct row_family {
    /* Sets the options. The inputs hold normal values, which it may replace. */
    void (*adjust)(sweep_attempt *attempt, const row_case *spec);
    const char *const *variant_names;
    sweep_judge judge; /* NULL for the reference's bound */
} row_family;

void row_run_case(sweep_context *context, const op_record *op, const row_family *family,
                  row_case spec);

/* Runs each case in each float type, and small ones with mixed types too if `mixes_types`. */
void row_run_cases(sweep_context *context, const op_record *op, const row_family *family,
                   const row_case *cases, int count, bool mixes_types);

/* Draws all but the shapes and the variant. */
row_case row_draw_case(generator *g, const op_record *op);

/* Rounding a NaN with every bit of its payload set as a number would carry into its sign, and leave
 * a zero. An element that doesn't exist is passed over. */
void row_set_full_nan(const op_matrix *x, int64_t row, int64_t col);

op_shape row_shape_of(op_shape batch, int64_t cols);

#endif
