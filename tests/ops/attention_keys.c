/* Which keys a row of attention sees. */
#include "attention_keys.h"

#include <math.h>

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

static int64_t count_tokens(const op_call *call, int table)
{
    return call->tensors[table == ATTENTION_QUERY_STARTS ? ATTENTION_Q : ATTENTION_K].shape[2];
}

int64_t attention_count_sequences(const op_call *call)
{
    const portile_tensor *starts = op_tensor(call, ATTENTION_QUERY_STARTS);
    return starts ? starts->shape[0] - 1 : call->tensors[ATTENTION_OUT].shape[0];
}

static attention_range next_range(const op_call *call, int table, attention_range last)
{
    const int64_t tokens = count_tokens(call, table);
    const int64_t number = last.number + 1;
    const int64_t start =
        number < attention_count_sequences(call) ? entry_of(call, table, 0, number + 1) : tokens;
    const int64_t end = held_within(start, last.end, tokens);
    return (attention_range){number, last.end, end, last.is_end_bad || end != start, end != start};
}

attention_range attention_range_at(const op_call *call, int table, int64_t number)
{
    if (!op_tensor(call, table))
        return (attention_range){number, .end = count_tokens(call, table)};
    attention_range range = {.number = -2};
    while (range.number < number)
        range = next_range(call, table, range);
    return range;
}

attention_range attention_range_around(const op_call *call, int table, int64_t token)
{
    attention_range range = {.number = -2};
    while (range.end <= token)
        range = next_range(call, table, range);
    return range;
}

attention_sequence attention_sequence_of(const op_call *call, attention_range rows)
{
    attention_sequence own = {rows, .keys = attention_count_keys(call), .is_bad = rows.is_bad};
    if (rows.number < 0 || rows.number == attention_count_sequences(call))
        return (attention_sequence){rows, .is_bad = rows.is_bad};
    if (op_tensor(call, ATTENTION_KEY_STARTS)) {
        const int64_t end = entry_of(call, ATTENTION_KEY_STARTS, 0, rows.number + 1);
        own.first_key = entry_of(call, ATTENTION_KEY_STARTS, 0, rows.number);
        own.is_bad |= own.first_key < 0 || end < own.first_key || end > own.keys;
        own.keys = end - own.first_key;
    }
    if (op_tensor(call, ATTENTION_KEY_LENGTHS)) {
        const int64_t length = entry_of(call, ATTENTION_KEY_LENGTHS, 0, rows.number);
        own.is_bad |= length < 0 || length > own.keys;
        own.keys = length;
    }
    return own;
}

attention_sight attention_sight_of(const op_call *call, const attention_sequence *own, int64_t head)
{
    attention_sight sight = {call, head, own->first_key,
                             .shift = call->options.attention.query_offset - own->rows.first};
    if (op_tensor(call, ATTENTION_KEY_LENGTHS) || op_tensor(call, ATTENTION_KEY_STARTS))
        sight.shift += own->keys - (own->rows.end - own->rows.first);
    const int64_t z = op_tensor(call, ATTENTION_QUERY_STARTS) ? 0 : own->rows.number;
    if (op_tensor(call, ATTENTION_MASK))
        sight.mask = op_matrix_of(call, ATTENTION_MASK, ATTENTION_OUT,
                                  z * call->tensors[ATTENTION_Q].shape[1] + head);
    return sight;
}

static bool is_in_layout(const op_pattern *pattern, int64_t head, int64_t m, int64_t n)
{
    const int64_t row = head * pattern->rows + m / pattern->block;
    return pattern->number[row * pattern->cols + n / pattern->block] != OP_ABSENT;
}

double attention_bias(const attention_sight *sight, int64_t m, int64_t token)
{
    const op_call *call = sight->call;
    const portile_attention_options *options = &call->options.attention;
    const int64_t ahead = token - sight->first_key - (m + sight->shift);
    if ((options->is_causal && ahead > 0) || -ahead > options->window_left ||
        ahead > options->window_right ||
        (call->pattern && !is_in_layout(call->pattern, sight->head, m, token)))
        return -INFINITY;
    if (!sight->mask.dtype)
        return 0;
    const double entry = op_read(&sight->mask, m, token);
    if (sight->mask.dtype != PORTILE_BOOL)
        return entry;
    return entry != 0 ? 0 : -INFINITY;
}

int64_t attention_find_keys(const op_call *call, int64_t batch, int64_t m, attention_key *keys)
{
    const portile_tensor *k = &call->tensors[ATTENTION_K];
    const int64_t heads = call->tensors[ATTENTION_Q].shape[1];
    const attention_range rows =
        op_tensor(call, ATTENTION_QUERY_STARTS)
            ? attention_range_around(call, ATTENTION_QUERY_STARTS, m)
            : attention_range_at(call, ATTENTION_QUERY_STARTS, batch / heads);
    const attention_sequence own = attention_sequence_of(call, rows);
    if (own.is_bad)
        return ATTENTION_BAD_ROW;

    const attention_sight sight = attention_sight_of(call, &own, batch % heads);
    const bool has_pages = op_tensor(call, ATTENTION_PAGE_TABLE);
    const op_matrix pages = has_pages
                                ? op_matrix_of(call, ATTENTION_PAGE_TABLE, ATTENTION_PAGE_TABLE, 0)
                                : (op_matrix){0};
    int64_t count = 0;
    for (int64_t n = 0; n < own.keys; n++) {
        attention_key key = {rows.number, own.first_key + n, 0};
        key.bias = attention_bias(&sight, m, key.token);
        if (key.bias == -INFINITY)
            continue;
        if (has_pages) {
            key.z = (int64_t)op_read(&pages, rows.number, n / k->shape[2]);
            key.token = n % k->shape[2];
            if (key.z < 0 || key.z >= k->shape[0])
                return ATTENTION_BAD_ROW;
        }
        keys[count++] = key;
    }
    return count;
}
