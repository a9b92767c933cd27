/* The parts of a tiny number miss its last bits. That does no harm unless large numbers multiply
 * it, and where they do, the results are mended with plain multiply-add.
 *
 * Looking at all inputs would slow every call. So a kernel only notes a suspect among those that
 * pass through its registers, and only then surveys the rest. */
#pragma once

#include "cl/taylor/tokens.cl"
#include "cl/tile/range.cl"

/* Parts reach down to 2^-133, or 2^-126 where they are flushed. The error bounds allow for that
 * times this. */
#define LARGEST_HARMLESS_GAIN 0x1p7f

/* Below this, a factor's product with another may be too small to split. */
#define SMALLEST_PAIRED 0x1p-51f

typedef struct input_sizes {
    range factors, row_values, term_values;
    uint veil; /* 0 */
    bool has_suspect;
    bool was_careful; /* some pass of the rows */
} input_sizes;

/* Ends in a barrier. */
INLINE void clear_sizes(__local input_sizes *sizes)
{
    if (ITEM == 0)
        *sizes = (input_sizes){EMPTY_RANGE, EMPTY_RANGE, EMPTY_RANGE};
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void suspect_below(__local input_sizes *sizes, range found, float least)
{
    if (least_of(found) < least)
        sizes->has_suspect = true;
}

/* The arguments, for the work on a suspect. NVIDIA's assembler would keep them in registers for it,
 * if it could tell that they are the same. AMD's compiler would copy them to memory, if it
 * couldn't. */
INLINE const ptl_cl_taylor *veiled_arguments(const ptl_cl_taylor *p,
                                             const __local input_sizes *sizes)
{
    return p + (ON_NVIDIA ? sizes->veil : 0);
}

/* Sixteen columns of a matrix's line. Those from `end` on are 0. */
INLINE float16 load_any_cols(int dtype, bool is_aligned, const __global void *data,
                             const ptl_cl_matrix *x, long line, long first, long end)
{
    const long step = is_aligned ? 1 : x->inner_stride,
               offset = line * x->outer_stride + first * step;
    const int count = left_of(first, end, 16);
    uint4 quads[4] = {0};
    UNROLL
    for (int i = 0; i < 4; i++) {
        if (!is_aligned)
            quads[i] = load_strided(dtype, data, offset + 4 * i * step, step, count - 4 * i);
        else if (4 * i < count)
            quads[i] = load_quad(dtype, data, offset + 4 * i);
    }
    return (float16)(to_floats(dtype, quads[0]), to_floats(dtype, quads[1]),
                     to_floats(dtype, quads[2]), to_floats(dtype, quads[3]));
}

/* The same for tokens' factors or values. */
INLINE float16 load_cols(const __global element *data, const ptl_cl_matrix *x, long token,
                         long first, long end)
{
    return load_any_cols(DTYPE, ALIGNED, data, x, token, first, end);
}

INLINE void report_range(__local range *to, range found)
{
    atomic_min(&to->least_key, found.least_key);
    atomic_max((__local uint *)&to->largest, as_uint(found.largest));
}

/* The work-item's share of the factors or the values, of the tokens from span.x up to span.y,
 * and of the doubtful ones from there up to span.z. */
INLINE void survey(const tokens *of, bool is_values, long3 span, long cols, float scale,
                   __local range *to)
{
    const ptl_cl_matrix *x = is_values ? &of->layout->values : &of->layout->factors;
    range found = EMPTY_RANGE;
    NO_UNROLL
    for (long token = span.x + ITEM; token < span.z; token += ITEMS) {
        const float2 weights = load_weights(of, token, true);
        const bool counts = token < span.y ? weights.x != 0 : weights.x < 0;
        /* A query's d_out.out may be large through keys that aren't surveyed. It is never split. */
        if (counts && is_values)
            found.largest = fmax(found.largest, fabs(weights.y));
        NO_UNROLL
        for (long col = 0; counts && col < cols; col += 16)
            widen_by_sixteen(&found, scale * load_cols(is_values ? of->values : of->factors, x,
                                                       token, col, cols));
    }
    report_range(to, found);
}

INLINE bool is_tiny(range found)
{
    return least_of(found) < SMALLEST_SPLIT;
}

INLINE float gain_of(range found)
{
    return fmax(found.largest, 1.0f);
}

/* Then what another factor loses can show in a score. */
INLINE bool has_huge_factors(const ptl_cl_taylor *p, range factors)
{
    return factors.largest * fmax(fabs(p->terms.power), 1.0f) > 0x1p70f;
}

/* Whether products of two factors and a value need mending. */
INLINE bool magnifies_pairs(range factors, range values)
{
    return (least_of(factors) < SMALLEST_PAIRED && values.largest > LARGEST_HARMLESS_GAIN) ||
           (is_tiny(values) && factors.largest * factors.largest > LARGEST_HARMLESS_GAIN);
}
