/* Adds up a round's states in order, from the caller's state on and back into it. If causal, each
 * run's first slot becomes the sum of all before it.
 *
 * A work-item takes four neighbours in a strip's row, or one element of the last column or the
 * counts. A team of them shares the runs, since loads that follow stores take microseconds. */
#pragma once

#include "cl/taylor/features.cl"
#include "cl/tile/range.cl"

/* A launch's groups, and a state's quads, are few enough for 32 bits. */
INLINE uint take_small_digit(uint *number, uint radix)
{
    const uint digit = *number % radix;
    *number /= radix;
    return digit;
}

/* How a work-item's elements relate to the caller's state. */
typedef struct link {
    long place;
    int count; /* that are there */
    bool is_written;
    /* The sum of the keys' ones stands again as the first count, this far on. Its work-item serves
     * both, since another could find the caller's state changed already. That other has -1. */
    int to_count;
} link;

INLINE link find_link(const ptl_cl_taylor *p, int feature, long col, bool is_last_col)
{
    const bool is_pairs = p->incoming == PTL_CL_PAIRS_STATE;
    if (feature >= p->features)
        return (link){.to_count = !is_pairs && feature == p->features ? -1 : 0};
    const int2 places = factors_of(p, feature);
    const int one = place_of_one(p);
    const int2 in_state = places == one ? 0 : places + 1;
    const int i = min(in_state.x, in_state.y), j = max(in_state.x, in_state.y);
    const int row = is_pairs ? pair_number(p, i - 1, j - 1) : triangle(j) + i;
    const bool exists = j <= p->width && !(is_pairs && (i == 0 || i == j));
    return (link){row * p->out.outer_stride + col * p->out.inner_stride,
                  !exists       ? 0
                  : is_last_col ? 1
                                : left_of(col, p->cols, 4),
                  is_last_col ? p->exports_last_col : p->exports,
                  exists && is_last_col && j == 0 ? p->features - feature : 0};
}

INLINE long origin_of_state(const ptl_cl_taylor *p, long matrix)
{
    ulong number = (p->first_matrix + matrix) * p->sharers;
    long origin = p->out.offset;
    UNROLL_ON_GPU
    for (int axis = 0; axis < PTL_CL_BATCH_RANK; axis++) {
        /* Mesa unrolls only this form, and llvmpipe crashes on a variable index into p. */
        if (axis >= p->batch.rank)
            break;
        const ulong rest = axis + 1 < p->batch.rank ? number / p->batch.shape[axis] : 0;
        origin += (number - rest * p->batch.shape[axis]) * p->out.batch_strides[axis];
        number = rest;
    }
    return origin;
}

/* k_cross_mm's d_out has no last column. In its place, a pair gets its largest magnitude, which is
 * negated if the pair has a value too small to split. See input_sizes.cl. */
INLINE float describe_pair(const ptl_cl_taylor *p, const __global float *d_out, long place)
{
    const long stride = p->out.inner_stride;
    range found = EMPTY_RANGE;
    for (long col = 0; col < p->cols; col += 4) {
        const float4 four = as_float4(load_strided(PTL_CL_F32, d_out, place + col * stride, stride,
                                                   left_of(col, p->cols, 4)));
        widen_by_four(&found, four);
    }
    return least_of(found) < SMALLEST_SPLIT ? -fmax(found.largest, 1.0f) : found.largest;
}

INLINE float4 load_sums(const __global float *at, bool is_quad)
{
    return is_quad ? *(const __global float4 *)at : *at;
}

/* Every tile of rows would otherwise split the state for itself. */
INLINE float4 in_two_parts(float4 sums)
{
    /* Ties may go either way, and only the first part need keep a NaN. */
    const uint4 first = isnan(sums) ? 0x7fc00000 : as_uint4(sums) + 0x8000;
    const uint4 second = as_uint4(sums - as_float4(first & 0xffff0000)) + 0x8000;
    return as_float4((ushort8)(as_ushort8(first).odd, as_ushort8(second).odd));
}

INLINE void store_sums(__global float *at, bool is_quad, bool splits, int to_count, float4 sums)
{
    if (is_quad)
        *(__global float4 *)at = splits ? in_two_parts(sums) : sums;
    else
        at[0] = at[to_count] = sums.x;
}

INLINE int spacing_of(const ptl_cl_taylor *p)
{
    return (int)get_local_size(0) >> (31 - clz(p->team));
}

#define AT_ONCE PTL_CL_SCANNED_SLOTS

INLINE long run_floats(const ptl_cl_taylor *p)
{
    return p->run_slots * p->state_floats;
}

/* A GPU loads the last one again, which is cheaper than a branch. */
INLINE void load_slots(const ptl_cl_taylor *p, const __global float *slots, int first, bool is_quad,
                       float4 *parts)
{
    UNROLL_ON_GPU
    for (int i = 0; i < AT_ONCE && (!ON_CPU || first + i < p->runs); i++)
        parts[i] = load_sums(slots + min(first + i, (int)p->runs - 1) * run_floats(p), is_quad);
}

/* Returns the sum of all. `offers` has a place for each work-item, and a team's lie `spacing`
 * apart. */
INLINE float4 add_slots(const ptl_cl_taylor *p, __global float *slots, int count, bool is_quad,
                        int to_count, float4 sum, __local float4 *offers)
{
    const int spacing = spacing_of(p), member = ITEM >> (31 - clz(spacing));
    /* Decoding has one slot, and nothing before it. */
    if (p->slots == 1 && p->is_direct)
        return count ? sum + load_sums(slots, is_quad) : sum;
    NO_UNROLL
    for (int start = 0; start < p->runs; start += p->team * AT_ONCE) {
        const int first = start + member * AT_ONCE;
        float4 parts[AT_ONCE], own = 0;
        if (first < count && is_quad)
            load_slots(p, slots, first, true, parts);
        else if (first < count)
            load_slots(p, slots, first, false, parts);
        UNROLL_ON_GPU
        for (int i = 0; i < AT_ONCE && first + i < count; i++)
            own += parts[i];
        float4 before = sum;
#if ON_CPU
        sum += own;
#else
        /* The whole team has now read the sum so far, which its first member will overwrite. */
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        offers[ITEM] = own;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int other = 0; other < p->team; other++) {
            before = other == member ? sum : before;
            sum += offers[ITEM + (other - member) * spacing];
        }
#endif
        UNROLL_ON_GPU
        for (int i = 0; i < AT_ONCE && p->is_causal && !p->is_direct && first + i < count; i++) {
            store_sums(slots + (first + i) * run_floats(p), is_quad, p->splits_states, to_count,
                       before);
            before += parts[i];
        }
    }
    return sum;
}

KERNEL void scan(const ptl_cl_taylor p, __global float *workspace, __global float *state)
{
    __local float4 offers[PTL_CL_SCAN_ITEMS];
    const int spacing = spacing_of(&p);
    const long quads = last_col_offset(&p) / 4;
    uint matrix = p.first_group + get_group_id(0);
    const long index =
        (long)take_small_digit(&matrix, p.row_tiles) * spacing + (ITEM & spacing - 1);
    const bool is_quad = index < quads;
    /* The last matrices may still be in the cache, and the first are needed next. */
    matrix = p.matrices - 1 - matrix;
    link own = {0};
    if (p.incoming) {
        uint strip = index / (STRIP / 4);
        const int feature = is_quad ? take_small_digit(&strip, p.features) : index - quads;
        own = find_link(&p, feature,
                        is_quad ? (long)strip * STRIP + index % (STRIP / 4) * 4 : p.last_col,
                        !is_quad);
        own.place += origin_of_state(&p, matrix);
    }
    const bool takes_part =
        index < quads + p.features + PTL_CL_STRIP_COUNTS * p.strips && own.to_count >= 0;
    __global float *total =
        total_of(&p, workspace, matrix) + (is_quad ? 4 * index : 3 * quads + index);
    float4 earlier = 0;
    if (takes_part && p.first_slot > 0)
        earlier = load_sums(total, is_quad);
    else if (p.incoming == PTL_CL_PAIRS_STATE && !is_quad && own.count > 0)
        earlier = describe_pair(&p, state, own.place);
    else if (takes_part)
        earlier =
            as_float4(load_strided(PTL_CL_F32, state, own.place, p.out.inner_stride, own.count));
    const float4 sum = add_slots(&p, total + slot_offset(&p, 0), takes_part ? p.runs : 0, is_quad,
                                 own.to_count, earlier, offers);
    if (!takes_part || ITEM >= spacing)
        return;
    const bool is_last_round = p.first_slot + p.slots == p.segments * p.terms.sharers;
    if (p.incoming && p.first_slot == 0)
        store_sums(total + p.state_floats, is_quad, p.splits_states, own.to_count, earlier);
    if (!is_last_round || !(p.is_direct || p.is_causal))
        store_sums(total, is_quad, p.splits_states && is_last_round, own.to_count, sum);
    if (is_last_round && own.is_written)
        store_strided(PTL_CL_F32, state, own.place, p.out.inner_stride, own.count, as_uint4(sum));
}
