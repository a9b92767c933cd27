/* The vendors' matrix instructions for a CPU runtime, from their tables of which lane holds what.
 * This goes before a program, and replaces only the built-ins and the inline PTX that it calls.
 *
 * Lanes meet at a barrier, so the whole work-group must run each instruction together. They meet in
 * the host's memory at MEETING_PLACES, since only a kernel could declare local memory. */
#include "cl/gemm/arguments.h"
#include "cl/tile/arguments.h"
#include "cl/tile/elements.cl"
#include "tests/vendors/mistakes.h"

/* WRONG_WHERE says in which kernels MISTAKE is made. */
#if WRONG_WHERE
#define MAKES(mistake) (MISTAKE == (mistake))
#else
#define MAKES(mistake) false
#endif

#define WAVE (INSTRUCTION == PTL_CL_DPAS_8 ? 8 : PTL_CL_LANES(INSTRUCTION))
#define OWN_LANE ((uint)get_local_id(0) % WAVE)

typedef struct wave_place {
    float16 left[16];    /* for each k, all rows */
    float right[16][16]; /* column, k */
    ulong offers[64];
} wave_place;

#define WAVES ((__global wave_place *)(MEETING_PLACES + get_group_id(0) * MEETING_PLACE_BYTES))
#define OWN_WAVE (WAVES + get_local_id(0) / WAVE)
#define WARP_NEEDS(condition) true
#define MEET() barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE)

/* PoCL inlines a function that asks for its work-item or has a barrier, and then takes long over
 * each copy. So the work between barriers is in functions that are told their wave and lane. */
#define LANE_OF_WAVE __global wave_place *wave, uint lane

INLINE float16 decode(int dtype, ushort16 bits)
{
    const bool flushes = INSTRUCTION == PTL_CL_MFMA_GFX90A || MAKES(FLUSHES_SUBNORMALS);
    const ushort exponent = dtype == PTL_CL_F16 ? 0x7c00 : 0x7f80;
    if (flushes)
        bits &= as_ushort16((bits & exponent) != (ushort)0) | (ushort)0x8000;
    return dtype == PTL_CL_F16 ? vload_half16(0, (const __private half *)&bits)
                               : as_float16(convert_uint16(bits) << 16);
}

#define LEFT(row, k) ((__global float *)&wave->left[k])[row]

/* A column of the product, whose first `depth` terms the lanes have offered. */
INLINE float16 column_of_product(const __global wave_place *wave, uint col, int depth)
{
    float16 column = 0;
    for (int k = 0; k < depth; k++)
        column += wave->left[k] * wave->right[col][MAKES(SWAPS_TERMS) ? k ^ 1 : k];
    if (MAKES(SWAPS_ROWS))
        column.s12 = column.s21;
    return column;
}

INLINE uint exchange(uint value, uint lane)
{
    OWN_WAVE->offers[OWN_LANE] = value;
    MEET();
    const uint other = OWN_WAVE->offers[lane ^ MAKES(SWAPS_LANES)];
    MEET();
    return other;
}

#if INSTRUCTION == PTL_CL_MMA_SYNC
#include "tests/vendors/imitated_ptx.cl"
#else
#include "tests/vendors/imitated_builtins.cl"
#endif
