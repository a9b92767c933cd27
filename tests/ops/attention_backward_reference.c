/* Attention's gradients in f64, a logit at a time, straight from the definition. */
#include "attention_keys.h"
#include "attention_tokens.h"

#include <math.h>
#include <stdlib.h>

enum { Q, K, V, OUT, D_OUT, CACHES };

/* The sums of a region, whose lines are rows of q or else keys. */
typedef struct gradient {
    const op_call *call;
    const op_region *region;
    int64_t width;
    double *sums, *squares; /* `width` for each line */
    double *slacks;
    double least_error; /* of a factor that is rounded to the inputs' type */
    token_cache caches[CACHES];
} gradient;

typedef struct row {
    const token *q, *d_out;
    double lse;
    double mean, mean_error; /* d_out.out - d_lse */
} row;

typedef struct factor {
    double value, error;
} factor;

static double entry_of(const op_call *call, int tensor, int64_t batch, int64_t m)
{
    if (!op_tensor(call, tensor))
        return 0;
    const op_matrix column = op_matrix_of(call, tensor, ATTENTION_OUT, batch);
    return op_read(&column, m, 0);
}

static row read_row(const gradient *own, int64_t z, int64_t head, int64_t m)
{
    const portile_tensor *view = &own->call->tensors[ATTENTION_OUT];
    const int64_t batch = (view->shape[0] == 1 ? 0 : z) * view->shape[1] + head;
    row read = {token_at(&own->caches[Q], z, m), token_at(&own->caches[D_OUT], z, m),
                .lse = entry_of(own->call, ATTENTION_LSE, batch, m)};
    if (own->region->output == ATTENTION_D_V)
        return read;
    const token *out = token_at(&own->caches[OUT], z, m);
    const double d_lse = entry_of(own->call, ATTENTION_D_LSE, batch, m);
    read.mean = token_dot(read.d_out, out, view->shape[3]) - d_lse;
    read.mean_error = DOT_ERROR * read.d_out->length * out->length + F32_STEPS * fabs(d_lse);
    return read;
}

/* The contract leaves the weight of a NaN open. */
static factor weigh(logit x, double lse)
{
    const double exponent = x.value - lse;
    if (isnan(exponent))
        return (factor){NAN, INFINITY};
    const double weight = exponent < 0 ? exp(exponent) : 1;
    const double error = x.error + F32_STEPS * fabs(lse);
    return (factor){weight, error < 0.5 ? 2 * error * weight : exp(fmin(exponent + error, 0))};
}

/* Of the logit against q.k. */
static factor slope_of(const op_call *call, logit plain)
{
    const double scale = attention_scale(call);
    const double softcap = fabsf(call->options.attention.softcap);
    if (softcap == 0)
        return (factor){scale, 0};
    const double ratio = plain.value / softcap;
    return (factor){scale * (1 - ratio * ratio),
                    fabs(scale) * fmin(1, 2 * plain.error / softcap + F32_STEPS)};
}

static factor multiply(factor a, factor b)
{
    return (factor){a.value * b.value,
                    a.error * (fabs(b.value) + b.error) + fabs(a.value) * b.error};
}

static void add_term(gradient *own, int64_t line, const row *query, const attention_key *key)
{
    const int output = own->region->output;
    const token *k = token_at(&own->caches[K], key->z, key->token);
    const logit plain = attention_logit(own->call, query->q, k);
    factor by = weigh(attention_add_bias(plain, key->bias), query->lse);
    by.error += own->least_error;
    const token *added = query->d_out;
    if (output != ATTENTION_D_V) {
        const token *v = token_at(&own->caches[V], key->z, key->token);
        const factor excess = {token_dot(query->d_out, v, own->caches[V].view->shape[3]) -
                                   query->mean,
                               DOT_ERROR * query->d_out->length * v->length + query->mean_error};
        by = multiply(by, excess);
        by.error += own->least_error;
        by = multiply(by, slope_of(own->call, plain));
        by.error += own->least_error;
        added = output == ATTENTION_D_Q ? k : query->q;
    }
    token_add(added, own->width, by.value, own->sums + line * own->width,
              own->squares + line * own->width);
    own->slacks[line] += (by.error + SUM_ERROR * fabs(by.value)) * added->largest;
}

/* The places in `lines` of those from `first` up to `end`. */
typedef struct span {
    const op_lines *lines;
    int64_t first, end;
} span;

static span span_of(const op_lines *lines, int64_t first, int64_t end)
{
    span found = {.lines = lines};
    while (found.first < lines->count && op_line(lines, found.first) < first)
        found.first++;
    found.end = found.first;
    while (found.end < lines->count && op_line(lines, found.end) < end)
        found.end++;
    return found;
}

static void add_terms(gradient *own, const attention_sequence *sequence, int64_t head, span rows,
                      span keys)
{
    const int64_t z = sequence->rows.number;
    const attention_sight sight = attention_sight_of(own->call, sequence, head);
    own->caches[Q].head = own->caches[OUT].head = own->caches[D_OUT].head = head;
    for (int64_t i = rows.first; i < rows.end; i++) {
        const int64_t m = op_line(rows.lines, i);
        row query = {0};
        for (int64_t j = keys.first; j < keys.end; j++) {
            attention_key key = {z, .token = op_line(keys.lines, j)};
            key.bias = attention_bias(&sight, m, key.token);
            if (key.bias == -INFINITY)
                continue;
            if (!query.q)
                query = read_row(own, z, head, m);
            if (query.lse != -INFINITY)
                add_term(own, own->region->output == ATTENTION_D_Q ? i : j, &query, &key);
        }
    }
}

static void add_sequence(gradient *own, int64_t number, int64_t first_head, int64_t heads)
{
    const op_call *call = own->call;
    const bool is_of_q = own->region->output == ATTENTION_D_Q;
    const attention_range rows = attention_range_at(call, ATTENTION_QUERY_STARTS, number);
    const attention_sequence sequence = attention_sequence_of(call, rows);
    const attention_range owned =
        is_of_q ? rows : attention_range_at(call, ATTENTION_KEY_STARTS, number);
    const bool is_outside = number < 0 || number == attention_count_sequences(call);
    const op_lines *lines = &own->region->rows;
    if (owned.is_bad || (sequence.is_bad && !is_outside)) {
        const span spoilt = span_of(lines, owned.first, owned.end);
        for (int64_t i = spoilt.first * own->width; i < spoilt.end * own->width; i++)
            own->sums[i] = NAN;
        return;
    }
    const op_lines all_rows = {rows.end - rows.first, rows.first, NULL};
    const op_lines all_keys = {sequence.keys, sequence.first_key, NULL};
    const span row_span =
        is_of_q ? span_of(lines, rows.first, rows.end) : (span){&all_rows, 0, all_rows.count};
    const span key_span = is_of_q ? (span){&all_keys, 0, all_keys.count}
                                  : span_of(lines, all_keys.first, all_keys.first + all_keys.count);
    for (int64_t head = first_head; head < first_head + heads && !is_outside; head++)
        add_terms(own, &sequence, head, row_span, key_span);
}

/* A weight and its product may each be rounded to the inputs' type. Those errors are independent,
 * and the slack is about ten of their standard deviations. */
static void conclude(const gradient *own, op_exact *exact)
{
    const op_region *region = own->region;
    const double rounding = sweep_rounding_error(own->call->tensors[ATTENTION_Q].dtype, 1);
    for (int64_t i = 0; i < region->rows.count; i++) {
        for (int64_t j = 0; j < region->cols.count; j++, exact++) {
            const int64_t at = i * own->width + op_line(&region->cols, j);
            exact->value = own->sums[at];
            if (isfinite(exact->value))
                exact->slack =
                    own->slacks[i] + rounding * (6 * sqrt(own->squares[at]) + fabs(exact->value));
            else if (region->output == ATTENTION_D_V && !isfinite(own->slacks[i]))
                exact->slack = INFINITY;
        }
    }
}

bool attention_backward_reference(const op_call *call, const op_region *region, op_exact *exact)
{
    const portile_tensor *view = &call->tensors[region->output];
    const int64_t heads = call->tensors[ATTENTION_Q].shape[1] / view->shape[1];
    const int64_t first_head = region->batch % view->shape[1] * heads;
    if (heads == 0)
        return true;
    const size_t lines = (size_t)region->rows.count;
    gradient own = {call,
                    region,
                    view->shape[3],
                    calloc(lines * (size_t)view->shape[3] + 1, sizeof *own.sums),
                    calloc(lines * (size_t)view->shape[3] + 1, sizeof *own.squares),
                    calloc(lines + 1, sizeof *own.slacks),
                    .least_error = view->dtype == PORTILE_F16 ? 0x1p-25 : 0x1p-100};
    bool has_memory = own.sums && own.squares && own.slacks;
    for (int i = 0; has_memory && i < CACHES; i++) {
        const bool keeps_all = (i == K || i == V) && lines > 1;
        has_memory = token_cache_open(&own.caches[i], call, i == D_OUT ? ATTENTION_D_OUT : i,
                                      first_head, keeps_all ? attention_count_keys(call) + 1 : 1);
    }
    const bool is_packed = op_tensor(call, region->output == ATTENTION_D_Q ? ATTENTION_QUERY_STARTS
                                                                           : ATTENTION_KEY_STARTS);
    const int64_t z = region->batch / view->shape[1];
    const int64_t end = view->shape[0] == 1 ? attention_count_sequences(call) + is_packed : z + 1;
    for (int64_t number = z - is_packed; has_memory && number < end; number++)
        add_sequence(&own, number, first_head, heads);
    if (has_memory)
        conclude(&own, exact);
    for (int i = 0; i < CACHES; i++)
        token_cache_close(&own.caches[i]);
    free(own.sums);
    free(own.squares);
    free(own.slacks);
    return has_memory;
}

double attention_backward_norm_bound(portile_dtype dtype)
{
    return 2 * attention_norm_bound(dtype);
}
