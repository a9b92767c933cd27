/* What AMX's GEMM kernels are made of: the encodings that amx.c describes, and a square of
 * accumulators that is two registers high if `tall`, and two across if `wide`. */
#ifndef PTL_CPU_UNITS_AMX_SQUARE_H
#define PTL_CPU_UNITS_AMX_SQUARE_H

#include "cpu/units/amx_registers.h"

static const ptl_cpu_encoding of_bf16 = {.terms_per_word = 2, .b_parts = 1, .word_group = SIDE};
static const ptl_cpu_encoding of_pairs = {.terms_per_word = 1, .b_parts = 1, .word_group = SIDE};
static const ptl_cpu_encoding of_f16 = {.terms_per_word = 1, .b_parts = 2, .word_group = SIDE};

PTL_SPECIALISED void load_acc(bool tall, bool wide, const ptl_cpu_strip *strip, const float *acc)
{
    if (!strip->accumulate) {
        _tile_zero(0);
        _tile_zero(1);
        _tile_zero(2);
        _tile_zero(3);
        return;
    }
    const int64_t stride = strip->acc_stride * (int64_t)sizeof(float);
    _tile_stream_loadd(0, acc, stride);
    if (wide)
        _tile_stream_loadd(1, acc + SIDE, stride);
    if (tall)
        _tile_stream_loadd(2, acc + SIDE * strip->acc_stride, stride);
    if (tall && wide)
        _tile_stream_loadd(3, acc + SIDE * strip->acc_stride + SIDE, stride);
}

PTL_SPECIALISED void save_acc(bool tall, bool wide, const ptl_cpu_strip *strip, float *acc)
{
    const int64_t stride = strip->acc_stride * (int64_t)sizeof(float);
    _tile_stored(0, acc, stride);
    if (wide)
        _tile_stored(1, acc + SIDE, stride);
    if (tall)
        _tile_stored(2, acc + SIDE * strip->acc_stride, stride);
    if (tall && wide)
        _tile_stored(3, acc + SIDE * strip->acc_stride + SIDE, stride);
}

/* A register can't be loaded while it is in use, so each load comes as late as it can. Those of b
 * are marked as streaming, which leaves a in the L1 cache. */
PTL_SPECIALISED void add_terms(bool tall, bool wide, bool loads_a, const float *a, int64_t a_stride,
                               const float *b, int64_t b_stride)
{
    _tile_stream_loadd(6, b, b_stride * sizeof *b);
    if (loads_a)
        _tile_loadd(4, a, a_stride * sizeof *a);
    _tile_dpbf16ps(0, 4, 6);
    if (tall) {
        if (loads_a)
            _tile_loadd(5, a + SIDE * a_stride, a_stride * sizeof *a);
        _tile_dpbf16ps(2, 5, 6);
    }
    if (wide) {
        _tile_stream_loadd(7, b + SIDE, b_stride * sizeof *b);
        _tile_dpbf16ps(1, 4, 7);
    }
    if (tall && wide)
        _tile_dpbf16ps(3, 5, 7);
}

#endif
