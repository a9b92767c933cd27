/* Attention's sequences and masks, as its references read them. */
#ifndef OPS_ATTENTION_KEYS_H
#define OPS_ATTENTION_KEYS_H

#include "attention.h"

int64_t attention_count_sequences(const op_call *call);

/* The tokens that a table of starts gives to a sequence. Those before the first sequence have the
 * number -1, and those after the last have the number of sequences. */
typedef struct attention_range {
    int64_t number, first, end;
    bool is_bad, is_end_bad;
} attention_range;

/* The whole axis, if the call lacks that table. */
attention_range attention_range_at(const op_call *call, int table, int64_t number);
attention_range attention_range_around(const op_call *call, int table, int64_t token);

typedef struct attention_sequence {
    attention_range rows;
    int64_t first_key, keys;
    bool is_bad;
} attention_sequence;

attention_sequence attention_sequence_of(const op_call *call, attention_range rows);

/* What decides which keys are seen in one head of a sequence. */
typedef struct attention_sight {
    const op_call *call;
    int64_t head, first_key;
    int64_t shift; /* from a row to its position */
    op_matrix mask;
} attention_sight;

attention_sight attention_sight_of(const op_call *call, const attention_sequence *own,
                                   int64_t head);

/* What the mask adds to the logit of one of the sequence's keys: -Inf if the row doesn't see it. */
double attention_bias(const attention_sight *sight, int64_t m, int64_t token);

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

#endif
