/* A task is a tile of queries, some columns of the result, and a split of the keys. This finds a
 * task's rows from its number; keys.cl finds its keys.
 *
 * Row r of a tile is token r / heads of head r % heads, so that heads which share their
 * keys read them once. Tasks come in sections of units whose keys fit the cache together. Within
 * a section the tiles with the most keys come first, so that the last to finish are short. */
#pragma once

#include "cl/attention/arguments.h"
#include "cl/tile/elements.cl"

/* A layout's table has the starts of its lines, each head's lines from the longest on, and the
 * blocks' positions. */
#define ATTENTION_PARAMETERS                                                                    \
    const ptl_cl_attention p, const __global void *q, const __global void *k,                   \
        const __global void *v, __global void *out, __global float *lse,                        \
        const __global void *mask, const __global void *sinks, const __global int *key_lengths, \
        const __global int *page_table, const __global int *query_starts,                       \
        const __global int *key_starts, const __global int *layout, __global float *work
#define ATTENTION_BUFFERS                                                                   \
    {q,          k,      v,   out, lse, mask, sinks, key_lengths, page_table, query_starts, \
     key_starts, layout, work}

typedef struct buffers {
    const __global void *q, *k, *v;
    __global void *out;
    __global float *lse;
    const __global void *mask, *sinks;
    const __global int *key_lengths, *page_table, *query_starts, *key_starts, *layout;
    __global float *work;
    const __local int2 *row_places; /* a loop's own table of place_of_row(), if heads are packed */
} buffers;

typedef struct task {
    ordinal batch, sequence; /* they differ if the queries are packed */
    ordinal first_head;
    int heads;
    int first_token, tokens; /* in q; a task with no tokens is empty */
    int first_col, split;
    uint in_round; /* its number, which places its partial result */
    int line;      /* of the layout, counting all heads */
    int sequence_start, sequence_tokens;
    int has_keys; /* false for packed rows outside all sequences */
    int is_bad;
    /* The rest is from keys.cl. Keys count from their sequence's first, at key_origin in k. */
    int key_origin, lowest, highest; /* the tile's first token sees these two and those between */
    int begin, end;                  /* and all of its tokens none outside these */
    int first_step, end_step, splits;
} task;

INLINE int entry_of(const __global int *table, const ptl_cl_vector *vector, long index)
{
    return table[vector->offset + index * vector->stride];
}

INLINE long origin_of(const ptl_cl_heads *x, long batch, long head)
{
    return x->offset + batch * x->batch_stride + head * x->head_stride;
}

/* The (head, token) of a tile's row, from its first. One that doesn't exist has the head -1. */
INLINE int2 place_of_row(const task *t, uint row)
{
    const uint token = row / (uint)t->heads;
    return (int)token < t->tokens ? (int2)(row - token * t->heads, token) : (int2)(-1, 0);
}

/* The same within a loop, where the compiler would hold each row's quotient in a register. */
INLINE int2 look_up_row(const buffers *x, const task *t, int row)
{
#ifdef UNPACKED_HEADS
    return row < t->tokens ? (int2)(0, row) : (int2)(-1, 0);
#else
    return x->row_places[row];
#endif
}

INLINE long offset_of_row(const ptl_cl_heads *x, const task *t, int2 place)
{
    return origin_of(x, t->batch, t->first_head + place.x) +
           (t->first_token + place.y) * x->row_stride;
}

INLINE __global int *sequence_table(const ptl_cl_attention *p, __global float *work, int table)
{
    return (__global int *)work + table * PTL_CL_TABLE_WORDS(p->packed_sequences);
}

/* Whether this is the pass for long sequences, and there are none, as is usual. */
INLINE bool is_idle(const ptl_cl_attention *p, __global float *work)
{
    return p->takes_long &&
           sequence_table(p, work, PTL_CL_FIRST_PLACES)[p->packed_sequences + 2] == 0;
}

/* The range of sequences.cl that has the place, or -1. Makes the place count from its first. */
INLINE int find_range(const ptl_cl_attention *p, const buffers *x, int *place)
{
    const __global int *firsts = sequence_table(p, x->work, PTL_CL_FIRST_PLACES);
    int range = 0, above = p->packed_sequences + 2;
    if (*place >= firsts[above])
        return -1;
    while (above - range > 1) {
        const int middle = (range + above) / 2;
        if (firsts[middle] <= *place)
            range = middle;
        else
            above = middle;
    }
    *place -= firsts[range];
    return range;
}

INLINE void take_packed_rows(const ptl_cl_attention *p, const buffers *x, int range, task *t)
{
    const __global int *bounds = sequence_table(p, x->work, PTL_CL_QUERY_BOUNDS);
    const int last = p->packed_sequences + 1;
    const int start = bounds[range], end = bounds[range + 1];
    t->sequence_start = start;
    t->sequence_tokens = end - start;
    t->has_keys = range > 0 && range < last;
    t->is_bad = (range > 0 && entry_of(x->query_starts, &p->query_starts, range - 1) != start) ||
                (range < last && entry_of(x->query_starts, &p->query_starts, range) != end);
}

/* A line has whole tiles. Returns the tile whose turn is `rank`. */
INLINE int find_line(const ptl_cl_attention *p, const buffers *x, uint rank, task *t)
{
    const uint line_tiles = p->tiles / (uint)p->lines;
    const int first_line = p->layout_heads > 1 ? (int)t->first_head * p->lines : 0;
    const __global int *longest_first = x->layout + p->layout_heads * p->lines + 1;
    const int line = longest_first[first_line + rank / line_tiles];
    t->line = first_line + line;
    return line * line_tiles + rank % line_tiles;
}

INLINE task find_rows(const ptl_cl_attention *p, const buffers *x, uint in_round)
{
    task t = {.in_round = in_round, .sequence_tokens = p->queries, .has_keys = true};
    ordinal number = (ordinal)p->first_task + in_round;
    t.split = take_digit(&number, p->splits);
    t.first_col = take_digit(&number, p->col_parts) * p->tile_cols;
    /* The last section takes the units that are left over. */
    const ordinal section_units = p->section_units, units = p->units;
    ordinal unit = number / (section_units * p->tiles) * section_units;
    unit -= unit + section_units > units ? section_units : 0;
    ordinal rank = number - unit * p->tiles;
    unit += take_digit(&rank, units - unit < 2 * section_units ? units - unit : section_units);
    t.first_head = take_digit(&unit, p->packs);
#ifndef UNPACKED_HEADS
    const ordinal in_group = take_digit(&t.first_head, p->group_packs) * p->pack_heads;
    t.heads = min((ordinal)p->pack_heads, (ordinal)p->pack_group - in_group);
    t.first_head = t.first_head * (ordinal)p->pack_group + in_group;
#endif
    t.batch = t.sequence = unit;

    int tile = p->block ? find_line(p, x, rank, &t) : p->tiles - 1 - (int)rank;
    if (p->query_starts.exists || p->short_keys) {
        int place = p->query_starts.exists ? tile : (int)unit;
        const int range = find_range(p, x, &place);
        t.sequence = max(range - 1, 0);
        t.batch = p->query_starts.exists ? 0 : t.sequence;
        if (range < 0) {
            t.sequence_tokens = tile = 0;
        } else if (p->query_starts.exists) {
            take_packed_rows(p, x, range, &t);
            tile = place;
        }
    }
    t.first_token = t.sequence_start + tile * p->tile_tokens;
    t.tokens = clamp(t.sequence_tokens - tile * p->tile_tokens, 0, p->tile_tokens);
    return t;
}
