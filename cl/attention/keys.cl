/* The key iterator. Whatever rules keys out, a task takes those that are left in steps of up to
 * KEYS neighbours. */
#pragma once

#include "cl/attention/tasks.cl"

typedef struct key_step {
    int first, count;
} key_step;

/* The keys of the task's sequence. Sets key_origin, and is_bad if its entries are. */
INLINE int count_keys(const ptl_cl_attention *p, const buffers *x, task *t)
{
    int count = p->keys;
    t->key_origin = 0;
    if (p->key_starts.exists) {
        const int start = entry_of(x->key_starts, &p->key_starts, t->sequence);
        const int end = entry_of(x->key_starts, &p->key_starts, t->sequence + 1);
        t->is_bad |= start < 0 || end < start || end > count;
        t->key_origin = t->is_bad ? 0 : start;
        count = t->is_bad ? 0 : end - start;
    }
    if (p->key_lengths.exists) {
        const int length = entry_of(x->key_lengths, &p->key_lengths, t->sequence);
        t->is_bad |= length < 0 || length > count;
        count = length;
    }
    return t->is_bad ? 0 : count;
}

INLINE int step_span(const ptl_cl_attention *p)
{
    return p->block ? min(p->block, KEYS) : KEYS;
}

/* A block has 2^n steps, as KEYS is a power of two under a layout. */
INLINE int block_shift(const ptl_cl_attention *p)
{
    return 31 - clz(max(p->block / KEYS, 1));
}

INLINE int first_key_of(const ptl_cl_attention *p, const buffers *x, const task *t, int index)
{
    if (!p->block)
        return t->begin + index * KEYS;
    const __global int *positions = x->layout + 2 * p->layout_heads * p->lines + 1;
    const int shift = block_shift(p);
    return positions[x->layout[t->line] + (index >> shift)] * p->block +
           (index & ((1 << shift) - 1)) * KEYS;
}

/* The first of a line's `steps` that starts at `key` or later. */
INLINE int find_step(const ptl_cl_attention *p, const buffers *x, const task *t, int steps, int key)
{
    int low = 0;
    while (low < steps) {
        const int middle = (low + steps) / 2;
        if (first_key_of(p, x, t, middle) < key)
            low = middle + 1;
        else
            steps = middle;
    }
    return low;
}

INLINE void find_steps(const ptl_cl_attention *p, const buffers *x, task *t)
{
    int first = 0, end = (uint)(t->end - t->begin + KEYS - 1) / KEYS;
    if (p->block && end > 0) {
        end = (x->layout[t->line + 1] - x->layout[t->line]) << block_shift(p);
        if (t->end < p->keys || p->keys & (p->block - 1))
            end = find_step(p, x, t, end, t->end);
        if (t->begin > 0)
            first = find_step(p, x, t, end, t->begin - step_span(p) + 1);
    }
    t->splits = 1;
    if (p->splits > 1 && end - first > p->split_steps) {
        t->splits = min((int)((uint)(end - first - 1) / p->split_steps) + 1, p->splits);
        const int each = (uint)(end - first - 1) / t->splits + 1;
        first = min(first + t->split * each, end);
        end = min(first + each, end);
    }
    if (t->split >= t->splits)
        t->tokens = first = end = 0;
    t->first_step = first;
    t->end_step = end;
}

/* For a sequence of so many keys. */
INLINE void find_keys(const ptl_cl_attention *p, const buffers *x, int keys, task *t)
{
    const bool is_shifted = p->key_lengths.exists || p->query_starts.exists || p->key_starts.exists;
    const int position =
        t->first_token - t->sequence_start + (is_shifted ? keys - t->sequence_tokens : 0);
    t->lowest = position + p->lowest;
    t->highest = position + p->highest;
    t->begin = clamp(t->lowest, 0, keys);
    t->end = clamp(t->highest + t->tokens, t->begin, keys);
    find_steps(p, x, t);
}

INLINE task find_task(const ptl_cl_attention *p, const buffers *x, uint in_round)
{
    task t = find_rows(p, x, in_round);
    find_keys(p, x, t.has_keys && t.tokens > 0 ? count_keys(p, x, &t) : 0, &t);
    return t;
}

/* A step past the task's last has no keys. */
INLINE key_step step_at(const ptl_cl_attention *p, const buffers *x, const task *t, int index)
{
    if (index >= t->end_step)
        return (key_step){0, 0};
    const int start = first_key_of(p, x, t, index), first = max(start, t->begin);
    return (key_step){first, min(start + step_span(p), t->end) - first};
}
