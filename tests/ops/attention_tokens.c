#include "attention_tokens.h"

#include <math.h>
#include <stdlib.h>

bool token_cache_open(token_cache *cache, const op_call *call, int tensor, int64_t head,
                      int64_t slots)
{
    const portile_tensor *view = &call->tensors[tensor];
    const int64_t group = call->tensors[ATTENTION_Q].shape[1] / view->shape[1];
    *cache = (token_cache){view,
                           call->contents[tensor],
                           head / group,
                           slots,
                           calloc((size_t)slots, sizeof(token)),
                           malloc((size_t)(slots * view->shape[3] + 1) * sizeof(float))};
    return cache->tokens && cache->values;
}

void token_cache_close(token_cache *cache)
{
    free(cache->tokens);
    free(cache->values);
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
        const float value = (float)sweep_load(view->dtype, cache->contents.data, at);
        const float size = isfinite(value) ? fabsf(value) : 0;
        into->values[i] = value;
        squares += (double)size * size;
        largest = size > largest ? size : largest;
    }
    into->length = sqrt(squares);
    into->largest = largest;
}

const token *token_at(const token_cache *cache, int64_t z, int64_t index)
{
    const portile_tensor *view = cache->view;
    z = view->shape[0] == 1 ? 0 : z;
    const int64_t offset = view->offset + z * view->strides[0] + cache->head * view->strides[1] +
                           index * view->strides[2];
    const int64_t number = z * view->shape[2] + index;
    const int64_t slot = number < cache->slots ? number : number % cache->slots;
    token *kept = &cache->tokens[slot];
    if (!kept->values || kept->offset != offset) {
        *kept = (token){offset, .values = cache->values + slot * view->shape[3]};
        decode(cache, kept);
    }
    return kept;
}

double token_dot(const token *a, const token *b, int64_t width)
{
    double sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 <= width; i += 4)
        for (int j = 0; j < 4; j++)
            sums[j] += (double)a->values[i + j] * b->values[i + j];
    for (; i < width; i++)
        sums[0] += (double)a->values[i] * b->values[i];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

void token_add(const token *each, int64_t width, double weight, double *restrict sums,
               double *restrict squares)
{
    for (int64_t j = 0; j < width; j++) {
        const double term = weight * each->values[j];
        sums[j] += term;
        squares[j] += term * term;
    }
}

double attention_scale(const op_call *call)
{
    const int64_t d = call->tensors[ATTENTION_Q].shape[3];
    if (call->options.attention.scale != PORTILE_DEFAULT_SCALE)
        return call->options.attention.scale;
    return d ? 1 / sqrt((double)d) : 1;
}

logit attention_logit(const op_call *call, const token *query, const token *key)
{
    const double scale = attention_scale(call);
    const double softcap = call->options.attention.softcap;
    logit made = {scale * token_dot(query, key, call->tensors[ATTENTION_Q].shape[3]),
                  .error = DOT_ERROR * fabs(scale) * query->length * key->length};
    if (softcap != 0)
        made.value = softcap * tanh(made.value / softcap);
    made.error += EXP_ERROR + F32_STEPS * fabs(made.value);
    return made;
}

logit attention_add_bias(logit plain, double bias)
{
    return (logit){plain.value + bias, .error = plain.error + F32_STEPS * fabs(plain.value + bias)};
}
