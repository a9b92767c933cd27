/* The loops in this folder are shared by every vector unit. A unit's file defines what follows with
 * its own intrinsics, and then includes install.h:
 *
 *   vector                        LANES floats, on which + and * work
 *   MR, NR_VECTORS                the micro-kernel's tile: rows, and an even number of vectors
 *   load(dtype, from)             widens LANES elements
 *   put(dtype, to, values, stream)  rounds to nearest even. A streaming store bypasses the cache,
 *                                 and needs an address aligned to its size
 *   end_streaming()               orders streaming stores before later ones
 *   read_part(from, bytes)        up to a vector of raw bytes, followed by zeros
 *   write_part(to, values, bytes)
 *   put_four_sums(to, vectors)    the sum of the lanes of each of four vectors
 *   bf16_pairs(low, high)         only with HAS_BF16_PAIRS, in place of the one in lines.h
 *   splat, multiply_add, larger, with_quiet_nans, sum_of_lanes, transpose
 *
 * This file builds on those: parts of vectors, for ragged edges. */
#ifndef PTL_CPU_UNITS_VECTOR_ELEMENTS_H
#define PTL_CPU_UNITS_VECTOR_ELEMENTS_H

#include "cpu/units/unit.h"

enum { NR = NR_VECTORS * LANES, FEWEST_WORTH_A_VECTOR = 4 };

static inline int whole_vectors(int count)
{
    return count & -LANES;
}

/* `count` elements, from 0 to LANES, followed by zeros. */
PTL_SPECIALISED vector load_part(portile_dtype dtype, const void *from, int count)
{
    if (count == LANES)
        return load(dtype, from);
    const vector raw = read_part(from, count * ptl_dtype_size(dtype));
    return load(dtype, &raw);
}

PTL_SPECIALISED void put_part(portile_dtype dtype, void *to, vector values, int count)
{
    if (count == LANES) {
        put(dtype, to, values, false);
        return;
    }
    vector raw = splat(0);
    put(dtype, &raw, values, false);
    write_part(to, raw, count * ptl_dtype_size(dtype));
}

static inline vector load_floats(const float *from)
{
    return load(PORTILE_F32, from);
}

static inline void put_floats(float *to, vector values)
{
    put(PORTILE_F32, to, values, false);
}

/* Reads `lines` lines of `length` elements, `stride` bytes apart, and transposes them. */
PTL_SPECIALISED void load_transposed(portile_dtype dtype, const char *from, int64_t stride,
                                     int lines, int length, vector square[LANES])
{
    PTL_UNROLLED
    for (int i = 0; i < LANES; i++)
        square[i] = i < lines ? load_part(dtype, from + i * stride, length) : splat(0);
    transpose(square);
}

#endif
