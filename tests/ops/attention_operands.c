/* Makes and fills the tensors of a case of fused attention. */
#include "attention_trial.h"
#include "tests/sweep/draw.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

static int64_t pages_in_a_row(const attention_case *spec)
{
    return (spec->n + spec->page_size - 1) / spec->page_size;
}

/* One more than the sequences use. */
static int64_t count_pages(const attention_case *spec)
{
    return spec->z * pages_in_a_row(spec) + 1;
}

static int64_t below(sweep_attempt *attempt, int64_t limit)
{
    return sweep_random_below(&attempt->random, limit);
}

static op_matrix first_matrix(const sweep_attempt *attempt, int tensor)
{
    return op_matrix_of(&attempt->call, tensor, tensor, 0);
}

/* ---- q, k and v ---- */

static double value_at(sweep_attempt *attempt, const attention_case *spec, int tensor,
                       const int64_t *index)
{
    if (spec->value_of) {
        const double value = tensor == ATTENTION_Q ? 0 : spec->value_of(index[2]);
        return tensor == ATTENTION_K && !isnan(value) ? 0 : value;
    }
    double value = sweep_random_normal(&attempt->random);
    if (tensor == ATTENTION_V)
        return value;
    const double slope = spec->values == RISING_LOGITS ? 0.25 : -0.25;
    if (spec->values == NEGATIVE_LOGITS)
        value = tensor == ATTENTION_Q ? fabs(value) : -fabs(value);
    else if (spec->values != NORMAL_LOGITS && index[3] == 0)
        value = tensor == ATTENTION_Q ? 4 * fabs(value) : slope * (double)index[2];
    return value * spec->gain;
}

/* A bad entry must give NaN, and so would a stray read of a fence. So where a table is spoilt, k
 * and v are followed by a finite token, and lie between two finite pages. */
static bool make_input(sweep_attempt *attempt, const attention_case *spec, int tensor,
                       sweep_form form, op_shape shape)
{
    const bool is_q = tensor == ATTENTION_Q;
    const int64_t spare = is_q ? 0 : spec->spare_tokens;
    const int64_t margin = !is_q && spec->plants[0].tensor >= ATTENTION_KEY_LENGTHS;
    const int64_t page_margin = spec->page_size ? margin : 0;
    if (spec->shared >> tensor & 1)
        shape.sizes[0] = 1;
    shape.sizes[0] += 2 * page_margin;
    shape.sizes[2] += spare + margin;
    if (!sweep_make_tensor(attempt, tensor, spec->dtype, form, &shape))
        return false;
    portile_tensor *view = &attempt->tensors[tensor].view;
    view->shape[2] -= spare;
    for (sweep_cursor at = sweep_first(view); at.left > 0; sweep_next(&at))
        sweep_store(spec->dtype, attempt->tensors[tensor].before, at.offset,
                    value_at(attempt, spec, tensor, at.index));
    view->shape[2] -= margin;
    view->shape[0] -= 2 * page_margin;
    view->offset += page_margin * view->strides[0];
    attempt->call.tensors[tensor] = *view;
    return true;
}

static bool make_main_tensors(sweep_attempt *attempt, const attention_case *spec)
{
    const int64_t z = spec->packs_queries ? 1 : spec->z;
    op_shape keys = SHAPE(spec->packs_keys ? 1 : spec->z, spec->h / spec->group, spec->n, spec->d);
    if (spec->page_size) {
        keys.sizes[0] = count_pages(spec);
        keys.sizes[2] = spec->page_size;
    }
    op_shape values = keys;
    values.sizes[3] = spec->dv;
    return make_input(attempt, spec, ATTENTION_Q, spec->q,
                      (op_shape)SHAPE(z, spec->h, spec->m, spec->d)) &&
           make_input(attempt, spec, ATTENTION_K, spec->k, keys) &&
           make_input(attempt, spec, ATTENTION_V, spec->v, values) &&
           sweep_make_tensor(attempt, ATTENTION_OUT, spec->out_dtype, spec->out,
                             &(op_shape)SHAPE(z, spec->h, spec->m, spec->dv)) &&
           (spec->lacks_lse || sweep_make_tensor(attempt, ATTENTION_LSE, F32, spec->others,
                                                 &(op_shape)SHAPE(z, spec->h, spec->m)));
}

/* ---- The tables ---- */

static bool make_vector(sweep_attempt *attempt, const attention_case *spec, int tensor,
                        portile_dtype dtype, int64_t length)
{
    return sweep_make_tensor(attempt, tensor, dtype, spec->others, &(op_shape)SHAPE(length));
}

/* Some sequences are empty, and the first and last tokens may belong to none. */
static bool make_starts(sweep_attempt *attempt, const attention_case *spec, int tensor,
                        const int32_t *given, int64_t tokens)
{
    if (!make_vector(attempt, spec, tensor, PORTILE_I32, spec->z + 1))
        return false;
    const op_matrix starts = first_matrix(attempt, tensor);
    const int64_t share = tokens / (spec->z ? spec->z : 1);
    int64_t start = below(attempt, 4) ? 0 : share / 8;
    for (int64_t s = 0; s <= spec->z; s++) {
        sweep_set(&starts, 0, s, given ? given[s] : (double)start);
        if (s + 1 >= spec->z && below(attempt, 4))
            start = tokens;
        else if (s + 1 >= spec->z || below(attempt, 8))
            start = (s + 1) * share - below(attempt, share / 2 + 1);
    }
    return true;
}

static bool make_lengths(sweep_attempt *attempt, const attention_case *spec)
{
    if (!make_vector(attempt, spec, ATTENTION_KEY_LENGTHS, PORTILE_I32, spec->z))
        return false;
    const op_matrix lengths = first_matrix(attempt, ATTENTION_KEY_LENGTHS);
    for (int64_t s = 0; s < spec->z; s++) {
        int64_t room = spec->n;
        if (spec->packs_keys) {
            const op_matrix starts = first_matrix(attempt, ATTENTION_KEY_STARTS);
            room = (int64_t)(op_read(&starts, 0, s + 1) - op_read(&starts, 0, s));
        }
        const int64_t drawn[] = {room - below(attempt, room / 2 + 1), room, room / 8, 0};
        const int64_t kind = s == 0 || below(attempt, 2) ? 0 : below(attempt, 4);
        sweep_set(&lengths, 0, s, spec->lengths ? spec->lengths[s] : (double)drawn[kind]);
    }
    return true;
}

/* The pages are shuffled, and the entries past a sequence's length point far outside k. */
static bool make_page_table(sweep_attempt *attempt, const attention_case *spec)
{
    const int64_t cols = pages_in_a_row(spec);
    if (!sweep_make_tensor(attempt, ATTENTION_PAGE_TABLE, PORTILE_I32, spec->others,
                           &(op_shape)SHAPE(spec->z, cols)))
        return false;
    const op_matrix table = first_matrix(attempt, ATTENTION_PAGE_TABLE);
    const op_matrix lengths = first_matrix(attempt, ATTENTION_KEY_LENGTHS);
    for (int64_t i = 0; i < spec->z * cols; i++) {
        const int64_t other = below(attempt, i + 1);
        sweep_set(&table, i / cols, i % cols, op_read(&table, other / cols, other % cols));
        sweep_set(&table, other / cols, other % cols, (double)i + 1);
    }
    for (int64_t i = 0; i < spec->z * cols; i++)
        if ((double)(i % cols * spec->page_size) >= op_read(&lengths, 0, i / cols))
            sweep_set(&table, i / cols, i % cols, i % 2 ? INT32_MAX : INT32_MIN);
    return true;
}

static bool make_tables(sweep_attempt *attempt, const attention_case *spec)
{
    return (!spec->packs_queries ||
            make_starts(attempt, spec, ATTENTION_QUERY_STARTS, spec->query_starts, spec->m)) &&
           (!spec->packs_keys ||
            make_starts(attempt, spec, ATTENTION_KEY_STARTS, spec->key_starts, spec->n)) &&
           (!spec->has_lengths || make_lengths(attempt, spec)) &&
           (!spec->page_size || make_page_table(attempt, spec));
}

/* ---- The mask and the sinks ---- */

static double mask_entry(sweep_attempt *attempt, const attention_case *spec, const sweep_cursor *at,
                         int64_t kept)
{
    const int last = at->view->rank - 1;
    const int64_t n = at->index[last];
    bool is_hidden = n >= kept;
    if (spec->mask == RANDOM_MASK)
        is_hidden = below(attempt, 3) == 0 || (last > 0 && at->index[last - 1] % 37 == 5);
    else if (spec->mask == LAST_TEN_KEYS)
        is_hidden = n < spec->n - 10;
    if (spec->mask_dtype == PORTILE_BOOL)
        return is_hidden ? 0 : 1 << below(attempt, 8);
    if (spec->mask == LOWEST_FLOATS || (spec->mask == LOWEST_PADDING && is_hidden))
        return -FLT_MAX;
    if (is_hidden)
        return -INFINITY;
    return spec->mask == RANDOM_MASK ? sweep_random_normal(&attempt->random) : 0;
}

static bool make_mask(sweep_attempt *attempt, const attention_case *spec)
{
    const int64_t keys = attention_count_keys(&attempt->call);
    const int64_t whole[] = {spec->packs_queries ? 1 : spec->z, spec->h, spec->m, keys};
    op_shape shape = {.given = true};
    for (int axis = 0; axis < 4; axis++) {
        const bool broadcasts = spec->mask_axes >> axis & 1;
        if (shape.rank > 0 || !broadcasts || axis == 3)
            shape.sizes[shape.rank++] = broadcasts ? 1 : whole[axis];
    }
    if (!sweep_make_tensor(attempt, ATTENTION_MASK, spec->mask_dtype, spec->others, &shape))
        return false;
    const sweep_tensor *mask = &attempt->tensors[ATTENTION_MASK];
    int64_t kept = 0;
    for (sweep_cursor at = sweep_first(&mask->view); at.left > 0; sweep_next(&at)) {
        if (at.index[shape.rank - 1] == 0)
            kept = keys - below(attempt, keys / 2 + 1);
        sweep_store(spec->mask_dtype, mask->before, at.offset,
                    mask_entry(attempt, spec, &at, kept));
    }
    return true;
}

/* Large enough to matter beside a few hundred keys. */
static bool make_sinks(sweep_attempt *attempt, const attention_case *spec)
{
    if (!make_vector(attempt, spec, ATTENTION_SINKS, spec->out_dtype, spec->h))
        return false;
    const op_matrix sinks = first_matrix(attempt, ATTENTION_SINKS);
    for (int64_t h = 0; h < spec->h; h++)
        sweep_set(&sinks, 0, h, 3 + 2 * sweep_random_normal(&attempt->random));
    return true;
}

/* ---- What no row may see ---- */

static void spoil_unseen(const sweep_tensor *tensor, const bool *is_seen)
{
    static const double spoilt[] = {NAN, INFINITY, NAN, -INFINITY, 60000};
    const portile_tensor *view = &tensor->view;
    for (sweep_cursor at = sweep_first(view); at.left > 0; sweep_next(&at)) {
        const int64_t matrix = at.index[0] * view->shape[1] + at.index[1];
        if (!is_seen[matrix * view->shape[2] + at.index[2]])
            sweep_store(view->dtype, tensor->before, at.offset, spoilt[at.index[2] % 5]);
    }
}

static void mark_seen(const portile_tensor *view, int64_t head, const attention_key *keys,
                      int64_t count, bool *is_seen)
{
    for (const attention_key *key = keys; key < keys + count; key++) {
        const int64_t matrix = (view->shape[0] == 1 ? 0 : key->z) * view->shape[1] + head;
        is_seen[matrix * view->shape[2] + key->token] = true;
    }
}

/* The backward pass may read every key of a sequence. */
static int64_t list_own_keys(const op_call *call, int64_t number, attention_key *keys)
{
    const attention_sequence own =
        attention_sequence_of(call, attention_range_at(call, ATTENTION_QUERY_STARTS, number));
    for (int64_t n = 0; n < own.keys && !own.is_bad; n++)
        keys[n] = (attention_key){number, own.first_key + n, 0};
    return own.is_bad ? 0 : own.keys;
}

static bool hide_nans(sweep_attempt *attempt, const attention_case *spec)
{
    const op_call *call = &attempt->call;
    const portile_tensor *x = call->tensors;
    const int64_t z = spec->page_size ? count_pages(spec) : spec->z + 1;
    const int64_t tokens = z * x[ATTENTION_K].shape[1] * x[ATTENTION_K].shape[2];
    bool *is_seen = calloc(2 * (size_t)tokens + 1, sizeof *is_seen); /* in k, and then in v */
    attention_key *keys = calloc((size_t)attention_count_keys(call) + 1, sizeof *keys);
    const bool has_memory = sweep_has_memory(attempt->context, is_seen && keys);
    const int64_t rows = spec->is_backward ? 1 : spec->m;
    const int64_t batches = (spec->is_backward ? spec->z : x[ATTENTION_OUT].shape[0]) * spec->h;
    for (int64_t row = 0; has_memory && row < batches * rows; row++) {
        const int64_t batch = row / rows;
        const int64_t count = spec->is_backward
                                  ? list_own_keys(call, batch / spec->h, keys)
                                  : attention_find_keys(call, batch, row % rows, keys);
        for (int i = 0; i < 2 && count > 0; i++)
            mark_seen(&x[ATTENTION_K + i], batch % spec->h / spec->group, keys, count,
                      is_seen + i * tokens);
    }
    for (int i = 0; has_memory && i < 2; i++)
        spoil_unseen(&attempt->tensors[ATTENTION_K + i], is_seen + i * tokens);
    free(is_seen);
    free(keys);
    return has_memory;
}

bool attention_prepare(sweep_attempt *attempt, const void *given)
{
    const attention_case *spec = given;
    portile_attention_options *options = &attempt->call.options.attention;
    options->is_causal = spec->is_causal;
    options->query_offset = spec->offset;
    options->softcap = spec->softcap;
    options->scale = spec->has_scale ? spec->scale : options->scale;
    options->window_left = spec->has_left ? spec->left : options->window_left;
    options->window_right = spec->has_right ? spec->right : options->window_right;
    const int block = spec->layout.block;
    const bool made = make_main_tensors(attempt, spec) && make_tables(attempt, spec) &&
                      (!spec->mask || make_mask(attempt, spec)) &&
                      (!spec->has_sinks || make_sinks(attempt, spec)) &&
                      (!block || sweep_make_layout(attempt, spec->h, whole_blocks(spec->m, block),
                                                   whole_blocks(spec->n, block))) &&
                      (!spec->hides_nans || hide_nans(attempt, spec));
    for (int i = 0; made && i < SWEEP_COUNT(spec->plants) && spec->plants[i].is_given; i++) {
        const attention_plant *plant = &spec->plants[i];
        const op_matrix matrix = first_matrix(attempt, plant->tensor);
        sweep_set(&matrix, plant->row, plant->col, plant->value);
    }
    return made;
}
