/* A square of 16 x 16 words, for avx512.c and amx.c. */
#ifndef PTL_CPU_UNITS_AVX512_TRANSPOSE_H
#define PTL_CPU_UNITS_AVX512_TRANSPOSE_H

#include "cpu/view.h"

#include <immintrin.h>

PTL_SPECIALISED void transpose(__m512 square[16])
{
    /* First within each 4 x 4 quarter of four rows, and then the quarters among themselves. */
    __m512 quads[16];
    PTL_UNROLLED
    for (int i = 0; i < 16; i += 4) {
        const __m512 low01 = _mm512_unpacklo_ps(square[i], square[i + 1]);
        const __m512 high01 = _mm512_unpackhi_ps(square[i], square[i + 1]);
        const __m512 low23 = _mm512_unpacklo_ps(square[i + 2], square[i + 3]);
        const __m512 high23 = _mm512_unpackhi_ps(square[i + 2], square[i + 3]);
        quads[i] = _mm512_shuffle_ps(low01, low23, 0x44);
        quads[i + 1] = _mm512_shuffle_ps(low01, low23, 0xee);
        quads[i + 2] = _mm512_shuffle_ps(high01, high23, 0x44);
        quads[i + 3] = _mm512_shuffle_ps(high01, high23, 0xee);
    }
    PTL_UNROLLED
    for (int i = 0; i < 4; i++) {
        const __m512 even01 = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0x88);
        const __m512 odd01 = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0xdd);
        const __m512 even23 = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0x88);
        const __m512 odd23 = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0xdd);
        square[i] = _mm512_shuffle_f32x4(even01, even23, 0x88);
        square[i + 4] = _mm512_shuffle_f32x4(odd01, odd23, 0x88);
        square[i + 8] = _mm512_shuffle_f32x4(even01, even23, 0xdd);
        square[i + 12] = _mm512_shuffle_f32x4(odd01, odd23, 0xdd);
    }
}

#endif
