/* From accumulators to global memory. They cross local memory a slab of rows at a time, after which
 * a work-item has quads: four neighbours in a row, whose coordinates it knows. Stores are then
 * coalesced whatever the lanes' layout, and what becomes of a result is one small loop. */
#pragma once

#include "cl/tile/elements.cl"

typedef struct slab {
    __local float *data;
    int cols; /* a constant, of which a quarter divides ITEMS */
} slab;

/* The padding puts neighbouring rows in different banks. */
#define SLAB_PITCH(cols) ((cols) + 8)
#define SLAB_BYTES(rows, cols) ((rows) * SLAB_PITCH(cols) * 4)

INLINE __local float *slab_at(slab in, int2 at)
{
    return in.data + at.x * SLAB_PITCH(in.cols) + at.y;
}

/* `run` values, which is 1, 2 or 4, that continue a row. */
INLINE void put_run(slab to, int2 at, const float *values, int run)
{
    if (run == 4)
        *(__local float4 *)slab_at(to, at) = (float4)(values[0], values[1], values[2], values[3]);
    else if (run == 2)
        *(__local float2 *)slab_at(to, at) = (float2)(values[0], values[1]);
    else
        *slab_at(to, at) = values[0];
}

/* The (row, column) of the work-item's first quad. The others lie QUAD_ROW_STEP rows apart. */
INLINE int2 first_quad(slab in)
{
    const uint item = get_local_id(0), across = in.cols / 4;
    return (int2)(item / across, item % across * 4);
}

#define QUAD_ROW_STEP(cols) (ITEMS / ((cols) / 4))

INLINE float4 take_quad(slab from, int2 at)
{
    return *(const __local float4 *)slab_at(from, at);
}

/* Adds beta times the old values to the first `count` of four results that follow each other along
 * the matrix's major axis, and rounds them once. With a beta of 0 the old values aren't read. */
INLINE void store_results(const ptl_cl_matrix *x, int dtype, __global void *data, long offset,
                          int count, float4 values, float beta)
{
    const long stride = x->inner_major ? x->inner_stride : x->outer_stride;
    const bool is_quad = count >= 4 && x->vector_width >= 4;
    if (beta != 0) {
        const uint4 old = is_quad ? load_quad(dtype, data, offset)
                                  : load_strided(dtype, data, offset, stride, count);
        values += beta * to_floats(dtype, old);
    }
    const uint4 bits = to_bits(dtype, values);
    if (is_quad)
        store_quad(dtype, data, offset, bits);
    else
        store_strided(dtype, data, offset, stride, count, bits);
}
