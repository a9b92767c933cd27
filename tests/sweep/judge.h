/* Holds an attempt's downloaded outputs to the record's reference. A repeat passes unseen. */
#ifndef SWEEP_JUDGE_H
#define SWEEP_JUDGE_H

#include "trial.h"

typedef struct sweep_element {
    sweep_attempt *attempt;
    int64_t batch, row, col;
    int64_t offset; /* in the output's buffer */
    portile_dtype dtype;
    double actual;
    op_exact exact;
} sweep_element;

/* Says whether an element is right, and records the reason if not. */
typedef bool (*sweep_judge)(sweep_element *element, void *user);

/* The usual verdict: it is within the slack and one rounding of its exact value. */
bool sweep_is_within_bound(const sweep_element *element);

bool sweep_judge_region(sweep_attempt *attempt, const op_region *region, sweep_judge judge,
                        void *user);
/* Every element of an output, if the call has it. */
bool sweep_judge_all(sweep_attempt *attempt, int output, sweep_judge judge, void *user);

/* An output starts as NaN, so this covers the elements that sampling passes over. */
bool sweep_has_no_nan(const sweep_attempt *attempt, int output);

#endif
