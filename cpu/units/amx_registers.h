/* AMX's tile registers, and the words of two bf16 that they hold.
 *
 * Intrinsics take registers by number:       b:  6  7
 *                                         a: 4 | 0  1
 *                                            5 | 2  3   */
#ifndef PTL_CPU_UNITS_AMX_REGISTERS_H
#define PTL_CPU_UNITS_AMX_REGISTERS_H

#include "cpu/units/unit.h"

#include <immintrin.h>

enum {
    SIDE = 16, /* a tile register's rows, and the words in each */
    PART = 2 * SIDE,
};

static void configure_registers(int rows, int depth, int cols)
{
    struct {
        _Alignas(64) uint8_t palette;
        uint8_t reserved[15];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } config = {.palette = 1};
    const int upper = (int)ptl_min(rows, SIDE);
    const int lower = rows > SIDE ? rows - SIDE : 1;
    const int heights[] = {upper, upper, lower, lower, upper, lower, depth, depth};
    for (int i = 0; i < 8; i++) {
        config.rows[i] = (uint8_t)heights[i];
        config.row_bytes[i] = (uint16_t)((i == 4 || i == 5 ? depth : cols) * sizeof(float));
    }
    /* GCC's intrinsics don't declare the memory that they read. */
    __asm__ volatile("" : : "r"(&config) : "memory");
    _tile_loadconfig(&config);
}

/* The first `count` lanes, which may be more than there are. */
static inline __mmask32 first_lanes(int count)
{
    return count >= 32 ? UINT32_MAX : (1U << count) - 1;
}

/* Writes PART words, each with an element of `first` and one of `second`. */
static inline void interleave(__m512i first, __m512i second, float *to)
{
    const __m512i low = _mm512_unpacklo_epi16(first, second);
    const __m512i high = _mm512_unpackhi_epi16(first, second);
    const __m512i left = _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11);
    const __m512i right = _mm512_setr_epi64(4, 5, 12, 13, 6, 7, 14, 15);
    _mm512_store_si512(to, _mm512_permutex2var_epi64(low, left, high));
    _mm512_store_si512(to + SIDE, _mm512_permutex2var_epi64(low, right, high));
}

#endif
