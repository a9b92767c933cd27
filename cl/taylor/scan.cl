/* Adds up a round's states in order, from the caller's state on and back into it. If causal, each
 * slot becomes the sum of all before it. A work-item takes one element. */
#include "cl/taylor/features.cl"

#define UNGROUPED_HEADS
#include "cl/tile/batch.cl"

/* How an element in the work space relates to the caller's state. */
typedef struct link {
    long place;
    bool is_read, is_written;
    /* To the other place of a pair that stands twice. The first one's work-item serves both, since
     * the second's could find the caller's state changed already. */
    int to_twin;
} link;

INLINE link find_link(const ptl_cl_taylor *p, long element)
{
    const bool is_pairs = p->incoming == PTL_CL_PAIRS_STATE;
    const long in_last_col = element - last_col_offset(p);
    if (in_last_col >= p->features)
        return (link){p->last_col * p->out.inner_stride, !is_pairs && in_last_col == p->features};
    ordinal strip = element / STRIP;
    const int feature = in_last_col >= 0 ? in_last_col : take_digit(&strip, p->features);
    const long col = in_last_col >= 0 ? p->last_col : strip * STRIP + element % STRIP;
    const int2 pair = factors_of(p, feature);
    const int one = place_of_one(p);
    const bool is_in_quad = pair.y < one && pair.x / 4 == pair.y / 4;
    const int2 in_state = pair.y < one ? pair + 1 : (int2)(0, pair.x == one ? 0 : pair.x + 1);
    const int row = is_pairs ? pair.x * (2 * p->width - pair.x - 3) / 2 + pair.y - 1
                             : triangle(in_state.y) + in_state.x;
    const bool exists = in_state.y <= p->width && (in_last_col >= 0 ? !is_pairs : col < p->cols) &&
                        !(is_pairs && pair.x == pair.y);
    return (link){row * p->out.outer_stride + col * p->out.inner_stride, exists,
                  exists && (in_last_col >= 0 ? p->exports_last_col : p->exports),
                  is_in_quad ? 3 * (pair.y - pair.x) * (in_last_col >= 0 ? 1 : STRIP) : 0};
}

INLINE void store_twins(__global float *at, int to_twin, float value)
{
    at[0] = value;
    if (to_twin)
        at[to_twin] = value;
}

KERNEL void scan(const ptl_cl_taylor p, __global float *workspace, __global float *state)
{
    enum { AT_ONCE = 16 };
    ordinal matrix = (p.first_group + get_group_id(0)) * get_local_size(0) + ITEM;
    const long element = take_digit(&matrix, p.state_floats);
    const link own = p.incoming ? find_link(&p, element) : (link){0};
    if (matrix >= p.matrices || own.to_twin < 0 || element >= counts_offset(&p) + 2)
        return;
    __global float *total = total_of(&p, workspace, matrix) + element;
    float sum = p.first_slot > 0 ? *total : 0;
    if (own.is_read) {
        const ordinal number = (p.first_matrix + matrix) * p.sharers;
        state += origins_in_batch(&p.batch, number, &p.out, &p.out, &p.out, &p.out).x + own.place;
        sum = p.first_slot > 0 ? sum : *state;
    }
    if (p.incoming && p.first_slot == 0)
        store_twins(total + p.state_floats, own.to_twin, sum);
    for (long first = 0; first < p.slots; first += AT_ONCE) {
        const int count = left_of(first, p.slots, AT_ONCE);
        __global float *slots = total + slot_offset(&p, first);
        float parts[AT_ONCE];
        UNROLL_ON_GPU
        for (int i = 0; i < AT_ONCE && (!ON_CPU || i < count); i++)
            parts[i] = i < count ? slots[i * p.state_floats] : 0;
        UNROLL_ON_GPU
        for (int i = 0; i < AT_ONCE && (!ON_CPU || i < count); i++) {
            if (p.is_causal && !p.is_direct && i < count)
                store_twins(slots + i * p.state_floats, own.to_twin, sum);
            sum += parts[i];
        }
    }
    if (!p.is_direct || p.first_slot + p.slots < p.segments)
        store_twins(total, own.to_twin, sum);
    if (own.is_written && p.first_slot + p.slots == p.segments)
        *state = sum;
}
