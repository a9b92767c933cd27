/* What the files of fused attention share. */
#ifndef OPS_ATTENTION_H
#define OPS_ATTENTION_H

#include "matrix.h"

enum {
    ATTENTION_Q,
    ATTENTION_K,
    ATTENTION_V,
    ATTENTION_OUT,
    ATTENTION_LSE,
    ATTENTION_MASK,
    ATTENTION_SINKS,
    ATTENTION_KEY_LENGTHS,
    ATTENTION_PAGE_TABLE,
    ATTENTION_QUERY_STARTS,
    ATTENTION_KEY_STARTS
};

enum { MERGE_OUT_A, MERGE_LSE_A, MERGE_OUT_B, MERGE_LSE_B, MERGE_OUT, MERGE_LSE };

/* A key that a row sees. */
typedef struct attention_key {
    int64_t z, token; /* in k and v. z is its page if they have pages, and is 0 if they broadcast */
    double bias;      /* from a float mask */
} attention_key;

enum { ATTENTION_BAD_ROW = -1 };

/* N: the tokens of k, or those in a row of the page table. */
int64_t attention_count_keys(const op_call *call);

/* Lists the keys that row `m` of matrix number `batch` of the result sees, and returns how many
 * there are, or ATTENTION_BAD_ROW if a bad entry of a table concerns the row. */
int64_t attention_find_keys(const op_call *call, int64_t batch, int64_t m, attention_key *keys);

/* The slack is infinite where the contract leaves the result open. */
bool attention_reference(const op_call *call, const op_region *region, op_exact *exact);

/* The documented bound on the relative Frobenius error, for normal inputs. */
double attention_norm_bound(portile_dtype dtype);

#endif
