/* The arithmetic that attention's references share: rows of their inputs, and logits. */
#ifndef OPS_ATTENTION_TOKENS_H
#define OPS_ATTENTION_TOKENS_H

#include "attention.h"

#define DOT_ERROR 1e-6 /* times the lengths of the two vectors */
#define F32_STEPS 0x1p-22
#define EXP_ERROR 2e-6
#define SUM_ERROR 2e-6

typedef struct token {
    int64_t offset; /* in the buffer */
    float *values;
    double length, largest; /* of its finite values */
} token;

/* The rows of a region mostly see the same keys, so those are kept once they are decoded. */
typedef struct token_cache {
    const portile_tensor *view;
    op_contents contents;
    int64_t head, slots;
    token *tokens;
    float *values;
} token_cache;

/* `head` is one of q's. False if the host is out of memory. Needs token_cache_close() even then. */
bool token_cache_open(token_cache *cache, const op_call *call, int tensor, int64_t head,
                      int64_t slots);
void token_cache_close(token_cache *cache);
const token *token_at(const token_cache *cache, int64_t z, int64_t index);

double token_dot(const token *a, const token *b, int64_t width);

/* Adds each weighted value to its sum, and the square of that to its sum of squares. */
void token_add(const token *each, int64_t width, double weight, double *restrict sums,
               double *restrict squares);

typedef struct logit {
    double value, error;
    double weight, weight_error;
} logit;

double attention_scale(const op_call *call);
/* Before the mask. Sets only the value and its error. */
logit attention_logit(const op_call *call, const token *query, const token *key);
logit attention_add_bias(logit plain, double bias);

#endif
