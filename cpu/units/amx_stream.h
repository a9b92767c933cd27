/* AMX's kernels for a streamed operand of bf16: see cpu/gemm/stream.h. Strips are one register
 * high, as the hardware's prefetcher keeps up with 16 rows of a but not with 32. */
#ifndef PTL_CPU_UNITS_AMX_STREAM_H
#define PTL_CPU_UNITS_AMX_STREAM_H

#include "cpu/units/amx_square.h"

_Static_assert(PTL_CPU_STREAMED_ROWS - SIDE == 0, "a band of a streamed a is one register");

/* Doubling drops the sign, and subtracting 2 then turns zero into the largest magnitude. */
static inline __m512i keep_least(__m512i least, __m512i values)
{
    const __m512i doubled = _mm512_add_epi16(values, values);
    return _mm512_min_epu16(least, _mm512_sub_epi16(doubled, _mm512_set1_epi16(2)));
}

/* The bits of the least magnitude that keep_least has met. */
static inline unsigned least_of_lanes(__m512i least)
{
    least = _mm512_min_epu16(least, _mm512_slli_epi32(least, 16));
    return (_mm512_reduce_min_epu32(least) >> 17) + 1;
}

/* GCC's intrinsics don't declare the memory that they read. */
static inline void publish(const void *memory)
{
    __asm__ volatile("" : : "r"(memory) : "memory");
}

/* ---- a, which is loaded from where it lies ---- */

PTL_SPECIALISED void add_terms_in_place(bool wide, const void *a, int64_t row_bytes, const float *b)
{
    _tile_stream_loadd(4, a, row_bytes);
    add_terms(false, wide, false, NULL, 0, b, PART);
}

static unsigned stream_a(const ptl_cpu_stream *stream)
{
    const ptl_cpu_strip strip = {.acc_stride = stream->acc_stride,
                                 .accumulate = stream->accumulate};
    const int rows = stream->rows;
    const int64_t row_bytes = stream->large.row_stride * (int64_t)sizeof(uint16_t);
    const int whole = stream->depth & -PART;
    __m512i least = _mm512_set1_epi16(-1);

    /* A register would reach beyond the ends of the rows, so those are copied. */
    __m512i ends[SIDE];
    for (int r = 0; whole < stream->depth && r < rows; r++) {
        ends[r] = _mm512_maskz_loadu_epi16(first_lanes(stream->depth - whole),
                                           ptl_cpu_element(&stream->large, r, whole));
        least = keep_least(least, ends[r]);
    }
    publish(ends);

    configure_registers(rows, (int)ptl_min((stream->depth + 1) / 2, SIDE),
                        (int)ptl_min(stream->cols, SIDE));
    const int panels = (stream->cols + PART - 1) / PART;
    /* Only the first panel's pass would otherwise keep the memory busy. */
    const bool looks_ahead = panels > 1 && stream->rows_after >= rows;
    for (int i = 0; i < panels; i++) {
        const bool wide = stream->cols - i * PART > SIDE;
        const char *a = stream->large.data;
        const float *b = stream->panels + i * stream->panel_stride;
        /* Each pass surveys and prefetches its share of the rows. */
        const int first = rows * i / panels;
        const int end = rows * (i + 1) / panels;
        load_acc(false, wide, &strip, stream->acc + i * PART);
        for (int k = 0; k < whole; k += PART, a += sizeof(__m512i), b += SIDE * PART) {
#pragma GCC unroll 4
            for (int r = first; r < end; r++)
                least = keep_least(least, _mm512_loadu_si512(a + r * row_bytes));
            add_terms_in_place(wide, a, row_bytes, b);
            for (int r = first; looks_ahead && r < end; r++)
                __builtin_prefetch(a + (rows + r) * row_bytes, 0, PTL_CPU_INTO_L2);
        }
        if (whole < stream->depth)
            add_terms_in_place(wide, ends, sizeof *ends, b);
        save_acc(false, wide, &strip, stream->acc + i * PART);
    }
    _tile_release();
    return least_of_lanes(least);
}

/* ---- b, whose rows are paired one panel at a time ---- */

enum { ROWS_ABREAST = 8 };

/* Prefetches the next step, at the pace at which all of this step's passes go over their own. */
typedef struct lookout {
    const char *step;
    int64_t row_bytes;
    int rows, bytes; /* to fetch */
    int row, at;
    int passes, owed; /* lines, times the passes */
} lookout;

PTL_SPECIALISED void keep_pace(lookout *next, int lines_passed)
{
    next->owed += lines_passed;
    for (; next->owed >= ROWS_ABREAST * next->passes && next->row < next->rows;
         next->owed -= ROWS_ABREAST * next->passes) {
        PTL_UNROLLED
        for (int r = 0; r < ROWS_ABREAST; r++)
            __builtin_prefetch(next->step + (next->row + r) * next->row_bytes + next->at, 0,
                               PTL_CPU_INTO_L2);
        next->at += PTL_CPU_LINE_BYTES;
        if (next->at >= next->bytes) {
            next->at = 0;
            next->row += ROWS_ABREAST;
        }
    }
}

PTL_SPECIALISED __m512i pair_panel(const ptl_cpu_stream *stream, int col, int words, __m512i least,
                                   lookout *next)
{
    const __mmask32 lanes = first_lanes(stream->cols - col);
    const char *from = stream->large.data + col * sizeof(uint16_t);
    const int depth = stream->depth;
    float *to = stream->panels;
    for (int k = 0; k < 2 * words; k += 2, to += PART) {
        __m512i pair[2];
        PTL_UNROLLED
        for (int i = 0; i < 2; i++) {
            pair[i] = k + i < depth
                          ? _mm512_maskz_loadu_epi16(lanes, from + (k + i) * next->row_bytes)
                          : _mm512_setzero_si512();
            least = keep_least(least, pair[i]);
        }
        interleave(pair[0], pair[1], to);
        keep_pace(next, 2);
    }
    publish(stream->panels);
    return least;
}

static unsigned stream_b(const ptl_cpu_stream *stream)
{
    const ptl_cpu_strip strip = {.acc_stride = stream->acc_stride,
                                 .accumulate = stream->accumulate};
    const int words = ptl_cpu_words(&of_bf16, stream->depth);
    lookout next = {
        .step = ptl_cpu_element(&stream->large, stream->rows_after > 0 ? stream->depth : 0, 0),
        .row_bytes = stream->large.row_stride * (int64_t)sizeof(uint16_t),
        .rows = (int)ptl_min(stream->rows_after, stream->depth) & -ROWS_ABREAST,
        .bytes = stream->cols * (int)sizeof(uint16_t),
        .passes = 1 + (stream->rows + SIDE - 1) / SIDE,
    };
    __m512i least = _mm512_set1_epi16(-1);
    configure_registers((int)ptl_min(stream->rows, SIDE), (int)ptl_min(words, SIDE), SIDE);
    for (int col = 0; col < stream->cols; col += PART) {
        const bool wide = stream->cols - col > SIDE;
        least = pair_panel(stream, col, words, least, &next);
        for (int row = 0; row < stream->rows; row += SIDE) {
            const float *a = stream->packed_a + row * stream->a_stride;
            float *acc = stream->acc + row * stream->acc_stride + col;
            load_acc(false, wide, &strip, acc);
            for (int k = 0; k < words; k += SIDE) {
                add_terms(false, wide, true, a + k, stream->a_stride, stream->panels + k * PART,
                          PART);
                keep_pace(&next, PART);
            }
            save_acc(false, wide, &strip, acc);
        }
        publish(stream->panels);
    }
    _tile_release();
    return least_of_lanes(least);
}

#endif
