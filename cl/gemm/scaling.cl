/* Copies a large GEMM's f32 operands to f16, in PARTS parts, so that the 16-bit kernels can
 * multiply them. Each operand is scaled by a power of two that takes its largest value to below
 * 2^15.
 *
 * A value is then "tiny" if its parts lose bits to underflow, which costs a term at most 2^-9.
 * It is "small" if it is below 4, so a term with no small factor is at least 16. If a sum has 16 of
 * those for each tiny value, it loses less than 2^-17 of its magnitude. That is sure if it holds
 * for the worst row and the worst column in any block of terms. */
#include "cl/gemm/schedule.cl"
#include "cl/tile/parts.cl"
#include "cl/tile/range.cl"

#define LINES PTL_CL_SCALING_LINES
#define TERMS PTL_CL_SCALING_TERMS
#define ITEMS PTL_CL_SCALING_ITEMS
#define TINY (PARTS == 1 ? 0x1p-14f : 0x1p-7f)

/* A work-group's LINES x TERMS of one side. In each of four turns, a work-item has four quads. */
typedef struct block {
    int side;
    bool k_major, has_vectors;
    const __global float *from;
    long to;
    long line_stride, element_stride; /* along and across memory's order */
    int2 size;                        /* what exists, as (outers, terms) */
} block;

INLINE block find_block(const ptl_cl_scaling *s, const __global float *a, const __global float *b)
{
    const ptl_cl_gemm *p = &s->gemm;
    block own;
    const bool is_b = get_group_id(0) >= s->blocks[A];
    ordinal batch = get_group_id(0) - (is_b ? s->blocks[A] : 0);
    const long outers = is_b ? p->n : p->m;
    const long outer_stride = is_b ? p->b.outer_stride : p->a.outer_stride;
    const long k_stride = is_b ? p->b.inner_stride : p->a.inner_stride;
    const long k = (long)take_digit(&batch, (p->k + TERMS - 1) / TERMS) * TERMS;
    const long outer = (long)take_digit(&batch, (outers + LINES - 1) / LINES) * LINES;
    work w;
    find_batch(p, batch, &w);
    own.side = is_b;
    own.k_major = is_b ? p->b.inner_major : p->a.inner_major;
    own.has_vectors = (is_b ? p->b.vector_width : p->a.vector_width) >= 4;
    own.from = (is_b ? b + w.origin[B] : a + w.origin[A]) + outer * outer_stride + k * k_stride;
    own.line_stride = own.k_major ? outer_stride : k_stride;
    own.element_stride = own.k_major ? k_stride : outer_stride;
    own.size = (int2)(left_of(outer, outers, LINES), left_of(k, p->k, TERMS));
#define PLACE(x) \
    ((x).offset + batch * (x).batch_strides[0] + outer * (x).outer_stride + k * (x).inner_stride)
    own.to = is_b ? PLACE(s->copies[B]) : PLACE(s->copies[A]);
    return own;
}

/* As (line, element) in memory's order. A turn's quads have the same outer indices. */
INLINE int2 quad_place(const block *own, int turn, int which)
{
    const int line = (uint)get_local_id(0) / 16, along = (uint)get_local_id(0) % 16 * 4;
    return own->k_major ? (int2)(line + 16 * turn, along + 64 * which)
                        : (int2)(line + 16 * (4 * turn + which), along);
}

INLINE int count_in_quad(const block *own, int2 at)
{
    const int2 left = (own->k_major ? own->size : own->size.yx) - at;
    return left.x > 0 ? left.y : 0;
}

INLINE void load_turn(const block *own, int turn, float4 *quads)
{
    const bool is_whole = own->has_vectors && own->size.x == LINES && own->size.y == TERMS;
    UNROLL
    for (int which = 0; is_whole && which < 4; which++) {
        const int2 at = quad_place(own, turn, which);
        quads[which] = as_float4(load_quad(PTL_CL_F32, own->from, at.x * own->line_stride + at.y));
    }
    UNROLL
    for (int which = 0; !is_whole && which < 4; which++) {
        const int2 at = quad_place(own, turn, which);
        quads[which] = as_float4(load_strided(PTL_CL_F32, own->from,
                                              at.x * own->line_stride + at.y * own->element_stride,
                                              own->element_stride, count_in_quad(own, at)));
    }
}

INLINE void raise_to(__global uint *most, uint value)
{
    if (value > 0)
        atomic_max(most, value);
}

KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void
measure(const ptl_cl_scaling s, const __global float *restrict a, const __global float *restrict b,
        __global ptl_cl_verdicts *verdicts)
{
    __local uint shared;
    const block own = find_block(&s, a, b);
    float4 largest = 0;
    for (int turn = 0; turn < 4; turn++) {
        float4 quads[4];
        load_turn(&own, turn, quads);
        UNROLL
        for (int which = 0; which < 4; which++)
            largest = fabs(quads[which]) < INFINITY ? fmax(largest, fabs(quads[which])) : largest;
    }
    const float2 two = fmax(largest.lo, largest.hi);
    const uint all = largest_in_group(as_uint(fmax(two.x, two.y)), &shared);
    if (get_local_id(0) == 0)
        raise_to(&verdicts->largest[own.side], all);
}

/* Of the scale. It stops short for an operand that is all but subnormal, whose values are then
 * small. */
INLINE int exponent_for(uint largest)
{
    return min(14 + 127 - (int)(largest >> 23), 127);
}

/* Three counts in one word. */
#define ONE_SMALL 1
#define ONE_TINY (1 << 10)
#define ONE_ZERO (1 << 20)

/* Inf goes in the last part, which meets only the other value's first, and its sign in the first.
 * No other value may vanish there, or their product would be NaN. */
INLINE void split_quad(float4 values, float scale, uint2 *parts)
{
    const float4 signs = as_float4(as_uint4(values) & 0x80000000 | as_uint(1.0f));
    const int4 vanishes = values != 0 & fabs(values) * scale < 0x1p-24f;
    const int4 is_inf = PARTS > 1 ? fabs(values) == INFINITY : (int4)0;
    const float4 scaled = is_inf ? signs : vanishes ? signs * 0x1p-24f : values * scale;
    float2 low = scaled.lo, high = scaled.hi;
    parts[0] = (uint2)(take_f16(&low), take_f16(&high));
    low = is_inf.lo ? values.lo : low;
    high = is_inf.hi ? values.hi : high;
    parts[1] = (uint2)(take_f16(&low), take_f16(&high));
}

/* a's first part comes first along k, and b's last, so one GEMM takes both small products. */
KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void
copy(const ptl_cl_scaling s, const __global float *restrict a, const __global float *restrict b,
     __global ptl_cl_verdicts *verdicts, __global ushort *workspace)
{
    __local uint counts[LINES];
    if (get_local_id(0) < LINES)
        counts[get_local_id(0)] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    const block own = find_block(&s, a, b);
    const long pitch =
        own.side == B ? PTL_CL_LINE_STRIDE(&s.copies[B]) : PTL_CL_LINE_STRIDE(&s.copies[A]);
    const long part_stride = s.padded_k * (own.k_major ? 1 : pitch);
    const int padded_terms = (own.size.y + 63) / 64 * 64;
    const float scale = power_of_two(exponent_for(verdicts->largest[own.side]));
    for (int turn = 0; turn < 4; turn++) {
        float4 quads[4];
        load_turn(&own, turn, quads);
        int4 found = 0;
        UNROLL
        for (int which = 0; which < 4; which++) {
            const int2 at = quad_place(&own, turn, which);
            const float4 size = fabs(quads[which]) * scale;
            const int4 kinds = quads[which] == 0 ? ONE_ZERO + ONE_SMALL
                               : size < TINY     ? ONE_TINY + ONE_SMALL
                               : size < 4        ? ONE_SMALL
                                                 : (int4)0;
            found += kinds & (int4)(0, 1, 2, 3) < count_in_quad(&own, at);
            uint2 parts[2];
            split_quad(quads[which], scale, parts);
            const int2 place = own.k_major ? at : at.yx;
            UNROLL
            for (int part = 0; part < PARTS && place.x < own.size.x && place.y < padded_terms;
                 part++)
                *(__global uint2 *)(workspace + own.to + at.x * pitch + at.y +
                                    (own.side == B ? PARTS - 1 - part : part) * part_stride) =
                    parts[part];
        }
        const int2 at = quad_place(&own, turn, 0);
        const int each[4] = {found.x, found.y, found.z, found.w};
        UNROLL
        for (int i = 0; i < 4; i++) {
            if (each[i])
                atomic_add(counts + (own.k_major ? at.x : at.y + i), each[i]);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    /* A line of zeros adds nothing to a sum, nor to its error. */
    const uint count = get_local_id(0) < LINES ? counts[get_local_id(0)] : 0;
    const uint kept = count / ONE_ZERO < own.size.y ? count : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint small = largest_in_group(kept % ONE_TINY, counts);
    const uint tiny = largest_in_group(kept % ONE_ZERO / ONE_TINY, counts);
    /* A short last block has fewer terms to spare, so its values count for more. */
    if (get_local_id(0) == 0) {
        raise_to(&verdicts->most_small[own.side], (small * TERMS + own.size.y - 1) / own.size.y);
        raise_to(&verdicts->most_tiny[own.side], (tiny * TERMS + own.size.y - 1) / own.size.y);
    }
}

/* One work-item, before the others and after them. The products of the parts go to c one after the
 * other, so none may overflow. */
__kernel void judge(const ptl_cl_scaling s, __global ptl_cl_verdicts *verdicts)
{
    if (!s.has_copied) {
        for (int side = A; side <= B; side++)
            verdicts->largest[side] = verdicts->most_small[side] = verdicts->most_tiny[side] = 0;
        return;
    }
    const uint tiny = verdicts->most_tiny[A] + verdicts->most_tiny[B];
    const uint small = verdicts->most_small[A] + verdicts->most_small[B];
    const int exponent = (as_uint(s.gemm.alpha) >> 23 & 255) - 127;
    const int shift = -exponent_for(verdicts->largest[A]) - exponent_for(verdicts->largest[B]);
    const bool fits = exponent > -127 && exponent < 128 && exponent + shift >= -126 &&
                      exponent + shift + 32 + (32 - (int)clz((uint)s.gemm.k)) < 127;
    const bool is_sound = fits && (tiny == 0 || 16 * tiny + small <= TERMS);
    verdicts->alpha = is_sound ? as_float(as_int(s.gemm.alpha) + shift * (1 << 23)) : 0;
}
