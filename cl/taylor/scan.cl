/* Adds up a round's states in order, from the caller's state on and back into it. If causal, each
 * slot becomes the sum of all before it. A work-item takes four neighbours in a strip's row, or one
 * element of the last column or the counts. */
#define NARROW_ORDINALS true
#include "cl/taylor/features.cl"

/* How a work-item's elements relate to the caller's state. */
typedef struct link {
    long place;
    int count; /* that are there */
    bool is_written;
    /* To the other place of a pair that stands twice. The first one's work-item serves both, since
     * the second's could find the caller's state changed already. */
    int to_twin;
} link;

INLINE link find_link(const ptl_cl_taylor *p, int feature, long col, bool is_last_col)
{
    const bool is_pairs = p->incoming == PTL_CL_PAIRS_STATE;
    if (feature >= p->features)
        return (link){col * p->out.inner_stride, !is_pairs && feature == p->features};
    const int2 pair = factors_of(p, feature);
    const int one = place_of_one(p);
    const int2 in_state = pair.y < one ? pair + 1 : (int2)(0, pair.x == one ? 0 : pair.x + 1);
    const int row = is_pairs ? pair.x * (2 * p->width - pair.x - 3) / 2 + pair.y - 1
                             : triangle(in_state.y) + in_state.x;
    const bool exists = in_state.y <= p->width && !(is_pairs && (is_last_col || pair.x == pair.y));
    const bool stands_twice = pair.y < one && pair.x / 4 == pair.y / 4;
    return (link){row * p->out.outer_stride + col * p->out.inner_stride,
                  !exists       ? 0
                  : is_last_col ? 1
                                : left_of(col, p->cols, 4),
                  is_last_col ? p->exports_last_col : p->exports,
                  stands_twice ? 3 * (pair.y - pair.x) * (is_last_col ? 1 : STRIP) : 0};
}

INLINE long origin_of_state(const ptl_cl_taylor *p, long matrix)
{
    ulong number = (p->first_matrix + matrix) * p->sharers;
    long origin = p->out.offset;
    UNROLL_ON_GPU
    for (int axis = 0; axis < PTL_CL_BATCH_RANK && axis < p->batch.rank; axis++) {
        const ulong rest = axis + 1 < p->batch.rank ? number / p->batch.shape[axis] : 0;
        origin += (number - rest * p->batch.shape[axis]) * p->out.batch_strides[axis];
        number = rest;
    }
    return origin;
}

INLINE float4 load_sums(const __global float *at, bool is_quad)
{
    return is_quad ? *(const __global float4 *)at : *at;
}

INLINE void store_sums(__global float *at, bool is_quad, int to_twin, float4 sums)
{
    UNROLL
    for (int twin = 0; twin < 2 && (twin == 0 || to_twin); twin++, at += to_twin) {
        if (is_quad)
            *(__global float4 *)at = sums;
        else
            *at = sums.x;
    }
}

INLINE void add_slots(const ptl_cl_taylor *p, __global float *total, bool is_quad, link own,
                      __global float *state)
{
    enum { AT_ONCE = ON_CPU ? 1 : 8 };
    float4 sum =
        p->first_slot > 0
            ? load_sums(total, is_quad)
            : as_float4(load_strided(PTL_CL_F32, state, own.place, p->out.inner_stride, own.count));
    __global float *slots = total + slot_offset(p, 0);
    const float4 incoming = sum;
    NO_UNROLL
    for (int left = p->slots; left > 0; left -= AT_ONCE) {
        float4 parts[AT_ONCE];
        UNROLL
        for (int i = 0; i < AT_ONCE; i++)
            parts[i] = load_sums(slots + min(i, left - 1) * p->state_floats, is_quad);
        UNROLL
        for (int i = 0; i < AT_ONCE && i < left; i++, slots += p->state_floats) {
            if (p->is_causal && !p->is_direct)
                store_sums(slots, is_quad, own.to_twin, sum);
            sum += parts[i];
        }
    }
    const bool is_last_round = p->first_slot + p->slots == p->segments * p->terms.sharers;
    if (p->incoming && p->first_slot == 0)
        store_sums(total + p->state_floats, is_quad, own.to_twin, incoming);
    if (!is_last_round || !(p->is_direct || p->is_causal))
        store_sums(total, is_quad, own.to_twin, sum);
    if (is_last_round && own.is_written)
        store_strided(PTL_CL_F32, state, own.place, p->out.inner_stride, own.count, as_uint4(sum));
}

KERNEL void scan(const ptl_cl_taylor p, __global float *workspace, __global float *state)
{
    const long quads = last_col_offset(&p) / 4;
    ordinal matrix = p.first_group + get_group_id(0);
    const long index = (long)take_digit(&matrix, p.row_tiles) * get_local_size(0) + ITEM;
    const bool is_quad = index < quads;
    if (index >= quads + p.features + 2)
        return;
    link own = {0};
    if (p.incoming) {
        ordinal strip = index / (STRIP / 4);
        const int feature = is_quad ? take_digit(&strip, p.features) : index - quads;
        own = find_link(&p, feature,
                        is_quad ? (long)strip * STRIP + index % (STRIP / 4) * 4 : p.last_col,
                        !is_quad);
        own.place += origin_of_state(&p, matrix);
    }
    __global float *total = total_of(&p, workspace, matrix);
    if (own.to_twin >= 0 && is_quad)
        add_slots(&p, total + 4 * index, true, own, state);
    else if (own.to_twin >= 0)
        add_slots(&p, total + 3 * quads + index, false, own, state);
}
