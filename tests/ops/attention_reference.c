/* Attention in f64, a row at a time, straight from the definition. */
#include "attention_keys.h"
#include "attention_tokens.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct head {
    const op_call *call;
    token_cache q, k, v;
    double sink;
    attention_key *keys;
    logit *logits; /* the sink's comes after the keys' */
    double *sums, *squares;
} head;

static logit logit_of(const head *own, const token *query, const attention_key *key)
{
    const token *k = token_at(&own->k, key->z, key->token);
    return attention_add_bias(attention_logit(own->call, query, k), key->bias);
}

/* Sets the weights, and returns the lse. The largest weight is 1 less the others, so it moves only
 * as far as they do: even logits of 1e30 have a tight bound if one of them stands out. */
static op_exact weigh(logit *logits, int64_t count)
{
    logit *top = logits;
    for (logit *each = logits; each < logits + count; each++)
        top = each->value > top->value || isnan(each->value) ? each : top;
    if (!isfinite(top->value))
        return (op_exact){.value = top->value};
    double sum = 0;
    for (logit *each = logits; each < logits + count; each++)
        sum += each->weight = exp(each->value - top->value);
    double moved = 0;
    for (logit *each = logits; each < logits + count; each++) {
        const double error = each->error + top->error;
        each->weight /= sum;
        if (each == top || each->value == -INFINITY)
            each->weight_error = 0;
        else if (error < 0.5)
            each->weight_error = 2 * error * each->weight;
        else
            each->weight_error = fmin(1, exp(each->value - top->value + 2 * error));
        moved += each->weight_error;
    }
    top->weight_error = moved;
    return (op_exact){top->value + log(sum), .slack = top->error + moved + SUM_ERROR};
}

/* The weights may be rounded to the inputs' type. Those errors are independent, and the slack is
 * about ten of their standard deviations. */
static void average(const head *own, int64_t count, const op_lines *cols, op_exact *exact)
{
    const int64_t dv = own->v.view->shape[3];
    const portile_dtype dtype = own->v.view->dtype;
    const double rounding = sweep_rounding_error(dtype, 1);
    memset(own->sums, 0, (size_t)dv * sizeof *own->sums);
    memset(own->squares, 0, (size_t)dv * sizeof *own->squares);
    double slack = 0;
    double heaviest = 0;
    double sizes = 0;
    for (int64_t n = 0; n < count; n++) {
        const logit *each = &own->logits[n];
        const token *v = token_at(&own->v, own->keys[n].z, own->keys[n].token);
        token_add(v, dv, each->weight, own->sums, own->squares);
        slack += (each->weight_error + SUM_ERROR * each->weight) * v->largest;
        heaviest = fmax(heaviest, each->weight);
        sizes += v->largest;
    }
    /* A weight far below the heaviest is subnormal, or is flushed to 0. */
    heaviest = fmax(heaviest, own->logits[count].weight);
    slack += heaviest * sizes * (dtype == PORTILE_F16 ? 0x1p-25 : 0x1p-100);
    for (int64_t j = 0; j < cols->count; j++) {
        const int64_t col = op_line(cols, j);
        exact[j].value = own->sums[col];
        if (isfinite(exact[j].value))
            exact[j].slack =
                slack + rounding * (4 * sqrt(own->squares[col]) + fabs(exact[j].value));
    }
}

static void attend(const head *own, const op_region *region, int64_t m, op_exact *exact)
{
    const int64_t count = attention_find_keys(own->call, region->batch, m, own->keys);
    op_exact lse = {.value = NAN};
    if (count != ATTENTION_BAD_ROW) {
        const token *query = token_at(&own->q, region->batch / own->q.view->shape[1], m);
        for (int64_t n = 0; n < count; n++)
            own->logits[n] = logit_of(own, query, &own->keys[n]);
        own->logits[count] = (logit){own->sink, .error = EXP_ERROR + F32_STEPS * fabs(own->sink)};
        lse = weigh(own->logits, count + 1);
    }
    /* Only an infinite q or k gives a row nothing but logits of -Inf. */
    if (lse.value == -INFINITY && count > 0)
        lse.slack = INFINITY;
    if (region->output == ATTENTION_LSE)
        *exact = lse;
    else if (isfinite(lse.value))
        average(own, count, &region->cols, exact);
    else
        for (int64_t j = 0; j < region->cols.count; j++)
            exact[j] = (op_exact){lse.value == -INFINITY ? 0 : NAN, .slack = lse.slack};
}

bool attention_reference(const op_call *call, const op_region *region, op_exact *exact)
{
    const portile_tensor *v = &call->tensors[ATTENTION_V];
    const int64_t h = region->batch % call->tensors[ATTENTION_Q].shape[1];
    const int64_t keys = attention_count_keys(call);
    const int64_t stored = op_tensor(call, ATTENTION_PAGE_TABLE) ? v->shape[0] * v->shape[2] : keys;
    const int64_t slots = 1 + (region->rows.count > 1 ? stored : 0);
    head own = {call,
                .sink = -INFINITY,
                .keys = malloc((size_t)(keys + 1) * sizeof *own.keys),
                .logits = malloc((size_t)(keys + 1) * sizeof *own.logits),
                .sums = malloc((size_t)(v->shape[3] + 1) * sizeof *own.sums),
                .squares = malloc((size_t)(v->shape[3] + 1) * sizeof *own.squares)};
    if (op_tensor(call, ATTENTION_SINKS)) {
        const op_matrix sinks = op_matrix_of(call, ATTENTION_SINKS, ATTENTION_SINKS, 0);
        own.sink = op_read(&sinks, 0, h);
    }
    void *const owned[] = {own.keys, own.logits, own.sums, own.squares};
    bool has_memory = token_cache_open(&own.q, call, ATTENTION_Q, h, 1) &&
                      token_cache_open(&own.k, call, ATTENTION_K, h, slots) &&
                      token_cache_open(&own.v, call, ATTENTION_V, h, slots);
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++)
        has_memory &= owned[i] != NULL;
    for (int64_t i = 0; has_memory && i < region->rows.count; i++)
        attend(&own, region, op_line(&region->rows, i), exact + i * region->cols.count);
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++)
        free(owned[i]);
    token_cache_close(&own.q);
    token_cache_close(&own.k);
    token_cache_close(&own.v);
    return has_memory;
}

double attention_norm_bound(portile_dtype dtype)
{
    if (dtype == PORTILE_F32)
        return 5e-6;
    return dtype == PORTILE_F16 ? 4.5e-4 : 3.6e-3;
}
