/* Attention in f64, a row at a time, straight from the definition. */
#include "attention.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DOT_ERROR 1e-6 /* times the lengths of the two vectors */
#define F32_STEPS 0x1p-22
#define EXP_ERROR 2e-6
#define SUM_ERROR 2e-6

/* ---- Which keys a row sees ---- */

typedef struct sequence {
    int64_t number;
    int64_t first_row, rows;
    int64_t first_key, keys;
    bool is_bad;
} sequence;

static int64_t entry_of(const op_call *call, int table, int64_t row, int64_t col)
{
    const op_matrix matrix = op_matrix_of(call, table, table, 0);
    return (int64_t)op_read(&matrix, row, col);
}

int64_t attention_count_keys(const op_call *call)
{
    const portile_tensor *pages = op_tensor(call, ATTENTION_PAGE_TABLE);
    return call->tensors[ATTENTION_K].shape[2] * (pages ? pages->shape[1] : 1);
}

static int64_t held_within(int64_t value, int64_t least, int64_t most)
{
    if (value < least)
        return least;
    return value < most ? value : most;
}

/* False if the row belongs to no sequence. It is then bad if the nearest start is. */
static bool find_packed_rows(const op_call *call, int64_t m, sequence *own)
{
    const int64_t queries = call->tensors[ATTENTION_Q].shape[2];
    int64_t start = entry_of(call, ATTENTION_QUERY_STARTS, 0, 0);
    int64_t first = held_within(start, 0, queries);
    own->is_bad = first != start;
    if (m < first)
        return false;
    for (int64_t s = 0; s + 1 < call->tensors[ATTENTION_QUERY_STARTS].shape[0]; s++) {
        const int64_t next = entry_of(call, ATTENTION_QUERY_STARTS, 0, s + 1);
        const int64_t end = held_within(next, first, queries);
        if (m < end) {
            *own = (sequence){s, first, end - first, .is_bad = first != start || end != next};
            return true;
        }
        start = next;
        first = end;
    }
    own->is_bad = first != start;
    return false;
}

static void find_range_of_keys(const op_call *call, sequence *own)
{
    own->keys = attention_count_keys(call);
    if (op_tensor(call, ATTENTION_KEY_STARTS)) {
        const int64_t end = entry_of(call, ATTENTION_KEY_STARTS, 0, own->number + 1);
        own->first_key = entry_of(call, ATTENTION_KEY_STARTS, 0, own->number);
        own->is_bad |= own->first_key < 0 || end < own->first_key || end > own->keys;
        own->keys = end - own->first_key;
    }
    if (op_tensor(call, ATTENTION_KEY_LENGTHS)) {
        const int64_t length = entry_of(call, ATTENTION_KEY_LENGTHS, 0, own->number);
        own->is_bad |= length < 0 || length > own->keys;
        own->keys = length;
    }
}

static bool is_in_layout(const op_pattern *pattern, int64_t head, int64_t m, int64_t n)
{
    const int64_t row = head * pattern->rows + m / pattern->block;
    return pattern->number[row * pattern->cols + n / pattern->block] != OP_ABSENT;
}

static double bias_of(const op_matrix *mask, int64_t m, int64_t n)
{
    const double entry = op_read(mask, m, n);
    if (mask->dtype != PORTILE_BOOL)
        return entry;
    return entry != 0 ? 0 : -INFINITY;
}

int64_t attention_find_keys(const op_call *call, int64_t batch, int64_t m, attention_key *keys)
{
    const portile_attention_options *options = &call->options.attention;
    const portile_tensor *k = &call->tensors[ATTENTION_K];
    const int64_t heads = call->tensors[ATTENTION_Q].shape[1];
    sequence own = {batch / heads, .rows = call->tensors[ATTENTION_Q].shape[2]};
    if (op_tensor(call, ATTENTION_QUERY_STARTS) && !find_packed_rows(call, m, &own))
        return own.is_bad ? ATTENTION_BAD_ROW : 0;
    find_range_of_keys(call, &own);
    if (own.is_bad)
        return ATTENTION_BAD_ROW;

    int64_t position = m - own.first_row + options->query_offset;
    if (op_tensor(call, ATTENTION_KEY_LENGTHS) || op_tensor(call, ATTENTION_KEY_STARTS))
        position += own.keys - own.rows;
    const bool has_mask = op_tensor(call, ATTENTION_MASK);
    const bool has_pages = op_tensor(call, ATTENTION_PAGE_TABLE);
    const op_matrix mask =
        has_mask ? op_matrix_of(call, ATTENTION_MASK, ATTENTION_OUT, batch) : (op_matrix){0};
    const op_matrix pages =
        has_pages ? op_matrix_of(call, ATTENTION_PAGE_TABLE, ATTENTION_PAGE_TABLE, 0) : mask;
    int64_t count = 0;
    for (int64_t n = 0; n < own.keys; n++) {
        if ((options->is_causal && n > position) || position - n > options->window_left ||
            n - position > options->window_right ||
            (call->pattern && !is_in_layout(call->pattern, batch % heads, m, n)))
            continue;
        attention_key key = {own.number, own.first_key + n, 0};
        key.bias = has_mask ? bias_of(&mask, m, key.token) : 0;
        if (key.bias == -INFINITY)
            continue;
        if (has_pages) {
            key.z = (int64_t)op_read(&pages, own.number, n / k->shape[2]);
            key.token = n % k->shape[2];
            if (key.z < 0 || key.z >= k->shape[0])
                return ATTENTION_BAD_ROW;
        }
        keys[count++] = key;
    }
    return count;
}

/* ---- Rows of q, k and v ---- */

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

static token_cache open_cache(const op_call *call, int tensor, int64_t head, int64_t slots)
{
    const portile_tensor *view = &call->tensors[tensor];
    const int64_t group = call->tensors[ATTENTION_Q].shape[1] / view->shape[1];
    return (token_cache){view,
                         call->contents[tensor],
                         head / group,
                         slots,
                         calloc((size_t)slots, sizeof(token)),
                         malloc((size_t)(slots * view->shape[3] + 1) * sizeof(float))};
}

/* Most of the benchmark's check is spent here, so bf16 takes a short cut. */
static float load(portile_dtype dtype, const void *data, int64_t index)
{
    if (dtype != PORTILE_BF16)
        return (float)sweep_load(dtype, data, index);
    const uint32_t bits = (uint32_t)((const uint16_t *)data)[index] << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void decode(const token_cache *cache, token *into)
{
    const portile_tensor *view = cache->view;
    const int64_t period = cache->contents.period;
    int64_t at = period ? into->offset % period : into->offset;
    double squares = 0;
    float largest = 0;
    for (int64_t i = 0; i < view->shape[3]; i++, at += view->strides[3]) {
        at = period && at >= period ? at % period : at;
        const float value = load(view->dtype, cache->contents.data, at);
        const float size = isfinite(value) ? fabsf(value) : 0;
        into->values[i] = value;
        squares += (double)size * size;
        largest = size > largest ? size : largest;
    }
    into->length = sqrt(squares);
    into->largest = largest;
}

static const token *token_at(const token_cache *cache, int64_t z, int64_t index)
{
    const portile_tensor *view = cache->view;
    z = view->shape[0] == 1 ? 0 : z;
    const int64_t offset = view->offset + z * view->strides[0] + cache->head * view->strides[1] +
                           index * view->strides[2];
    const int64_t slot = (z * view->shape[2] + index) % cache->slots;
    token *kept = &cache->tokens[slot];
    if (!kept->values || kept->offset != offset) {
        *kept = (token){offset, .values = cache->values + slot * view->shape[3]};
        decode(cache, kept);
    }
    return kept;
}

/* ---- A row ---- */

typedef struct logit {
    double value, error;
    double weight, weight_error;
} logit;

typedef struct head {
    const op_call *call;
    token_cache q, k, v;
    double sink;
    attention_key *keys;
    logit *logits; /* the sink's comes after the keys' */
    double *sums, *squares;
} head;

static double dot(const float *a, const float *b, int64_t count)
{
    double sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int j = 0; j < 4; j++)
            sums[j] += (double)a[i + j] * b[i + j];
    for (; i < count; i++)
        sums[0] += (double)a[i] * b[i];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

static logit logit_of(const head *own, const token *query, const attention_key *key)
{
    const portile_attention_options *options = &own->call->options.attention;
    const int64_t d = own->q.view->shape[3];
    const double usual_scale = d ? 1 / sqrt((double)d) : 1;
    const double scale = options->scale == PORTILE_DEFAULT_SCALE ? usual_scale : options->scale;
    const token *k = token_at(&own->k, key->z, key->token);
    logit made = {scale * dot(query->values, k->values, d),
                  .error = DOT_ERROR * fabs(scale) * query->length * k->length};
    if (options->softcap != 0)
        made.value = options->softcap * tanh(made.value / options->softcap);
    made.error += EXP_ERROR + F32_STEPS * (fabs(made.value) + fabs(made.value + key->bias));
    made.value += key->bias;
    return made;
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

static void add_weighted(double *restrict sums, double *restrict squares, double weight,
                         const float *restrict values, int64_t count)
{
    for (int64_t j = 0; j < count; j++) {
        const double term = weight * values[j];
        sums[j] += term;
        squares[j] += term * term;
    }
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
        add_weighted(own->sums, own->squares, each->weight, v->values, dv);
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
                open_cache(call, ATTENTION_Q, h, 1),
                open_cache(call, ATTENTION_K, h, slots),
                open_cache(call, ATTENTION_V, h, slots),
                .sink = -INFINITY,
                .keys = malloc((size_t)(keys + 1) * sizeof *own.keys),
                .logits = malloc((size_t)(keys + 1) * sizeof *own.logits),
                .sums = malloc((size_t)(v->shape[3] + 1) * sizeof *own.sums),
                .squares = malloc((size_t)(v->shape[3] + 1) * sizeof *own.squares)};
    if (op_tensor(call, ATTENTION_SINKS)) {
        const op_matrix sinks = op_matrix_of(call, ATTENTION_SINKS, ATTENTION_SINKS, 0);
        own.sink = op_read(&sinks, 0, h);
    }
    void *const owned[] = {own.q.tokens, own.q.values, own.k.tokens, own.k.values, own.v.tokens,
                           own.v.values, own.keys,     own.logits,   own.sums,     own.squares};
    bool has_memory = true;
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++)
        has_memory &= owned[i] != NULL;
    for (int64_t i = 0; has_memory && i < region->rows.count; i++)
        attend(&own, region, op_line(&region->rows, i), exact + i * region->cols.count);
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++)
        free(owned[i]);
    return has_memory;
}

double attention_norm_bound(portile_dtype dtype)
{
    if (dtype == PORTILE_F32)
        return 5e-6;
    return dtype == PORTILE_F16 ? 4.5e-4 : 3.6e-3;
}
