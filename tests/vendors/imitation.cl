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
#define IN_WAVE ((uint)get_local_id(0) % WAVE)

typedef struct wave_place {
    float16 left[16];    /* for each k, all rows */
    float right[16][16]; /* column, k */
    ulong offers[64];
} wave_place;

#define WAVES ((__global wave_place *)(MEETING_PLACES + get_group_id(0) * MEETING_PLACE_BYTES))
#define OWN_WAVE (WAVES + get_local_id(0) / WAVE)
#define WARP_NEEDS(condition) true
#define MEET() barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE)

INLINE float16 decode(int dtype, ushort16 bits)
{
    const bool flushes = INSTRUCTION == PTL_CL_MFMA_GFX90A || MAKES(FLUSHES_SUBNORMALS);
    const ushort exponent = dtype == PTL_CL_F16 ? 0x7c00 : 0x7f80;
    if (flushes)
        bits &= as_ushort16((bits & exponent) != (ushort)0) | (ushort)0x8000;
    return dtype == PTL_CL_F16 ? vload_half16(0, (const __private half *)&bits)
                               : as_float16(convert_uint16(bits) << 16);
}

INLINE void offer_left(uint row, uint k, float value)
{
    ((__global float *)&OWN_WAVE->left[k])[row] = value;
}

/* A column of the product, whose first `depth` terms the lanes have offered. */
INLINE float16 column_of_product(uint col, int depth)
{
    float16 column = 0;
    NO_UNROLL
    for (int k = 0; k < depth; k++)
        column += OWN_WAVE->left[k] * OWN_WAVE->right[col][MAKES(SWAPS_TERMS) ? k ^ 1 : k];
    if (MAKES(SWAPS_ROWS))
        column.s12 = column.s21;
    return column;
}

INLINE uint exchange(uint value, uint lane)
{
    OWN_WAVE->offers[IN_WAVE] = value;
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
