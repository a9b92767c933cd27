/* Lays out a pass over packed sequences, whose lengths the host can't see.
 *
 * The bounds of the queries are 0, their starts and their count, so range r is sequence r - 1. Each
 * start is raised to the greatest so far, so that no row has two sequences, whatever the table
 * holds. The keys' bounds are alike. A range that belongs to the pass gets a "place" for each of
 * its tiles, or just one if only the keys are packed. */
#pragma once

#include "cl/attention/tasks.cl"

#define MOST_ITEMS 256

/* Where range `range` ends, among the queries and among the keys, before any raising. */
INLINE int2 end_of_range(const ptl_cl_attention *p, const __global int *query_starts,
                         const __global int *key_starts, int range)
{
    int2 end = (int2)(p->queries, p->keys);
    if (range <= p->packed_sequences && p->query_starts.exists)
        end.x = min(end.x, entry_of(query_starts, &p->query_starts, range));
    if (range <= p->packed_sequences && p->key_starts.exists)
        end.y = min(end.y, entry_of(key_starts, &p->key_starts, range));
    return end;
}

INLINE int count_places(const ptl_cl_attention *p, int range, int2 length)
{
    const bool is_sequence = range > 0 && range <= p->packed_sequences;
    const bool is_long = is_sequence && p->short_keys && length.y > p->short_keys;
    if (is_long != (bool)p->takes_long)
        return 0;
    return p->query_starts.exists ? (uint)(length.x + p->tile_tokens - 1) / p->tile_tokens
                                  : is_sequence;
}

/* For one work-group, in which each work-item takes some neighbouring ranges. */
KERNEL void lay_out_sequences(const ptl_cl_attention p, const __global int *query_starts,
                              const __global int *key_starts, __global float *work)
{
    __local int2 greatest[MOST_ITEMS];
    __local int totals[MOST_ITEMS];
    __global int *query_bounds = sequence_table(&p, work, PTL_CL_QUERY_BOUNDS);
    __global int *key_bounds = sequence_table(&p, work, PTL_CL_KEY_BOUNDS);
    __global int *firsts = sequence_table(&p, work, PTL_CL_FIRST_PLACES);
    const int item = get_local_id(0), ranges = p.packed_sequences + 2;
    const int each = (ranges + (int)get_local_size(0) - 1) / (int)get_local_size(0);
    const int first = item * each, end = min(first + each, ranges), before = first < end ? item : 0;
    int2 bound = 0;
    for (int range = first; range < end; range++)
        bound = max(bound, end_of_range(&p, query_starts, key_starts, range));
    greatest[item] = bound;
    barrier(CLK_LOCAL_MEM_FENCE);

    bound = 0;
    for (int other = 0; other < before; other++)
        bound = max(bound, greatest[other]);
    int places = 0;
    for (int range = first; range < end; range++) {
        const int2 next = max(bound, end_of_range(&p, query_starts, key_starts, range));
        places += count_places(&p, range, next - bound);
        bound = next;
        query_bounds[range + 1] = bound.x;
        key_bounds[range + 1] = bound.y;
        firsts[range + 1] = places;
    }
    totals[item] = places;
    barrier(CLK_LOCAL_MEM_FENCE);

    places = 0;
    for (int other = 0; other < before; other++)
        places += totals[other];
    for (int range = first; range < end; range++)
        firsts[range + 1] += places;
    if (item == 0)
        query_bounds[0] = key_bounds[0] = firsts[0] = 0;
}
