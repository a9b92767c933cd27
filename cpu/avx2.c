/* The unit for x86-64 with AVX2, FMA and F16C. */
#include "cpu/unit.h"

#include <immintrin.h>

/* 6 x 2 vectors of sums, two of b and one of a take 15 of the 16 registers. */
enum { LANES = 8, PART_M = 6, PART_VECTORS = 2, PART_N = PART_VECTORS * LANES };

/* Hardware prefetchers don't follow a walk down a wide matrix, so packing looks ahead itself. */
enum { ROWS_AHEAD = 8 };

/* Calls a PTL_SPECIALISED function with the type as a constant. */
#define FOR_DTYPE(dtype, function, ...)          \
    do {                                         \
        if ((dtype) == PORTILE_F32)              \
            function(PORTILE_F32, __VA_ARGS__);  \
        else if ((dtype) == PORTILE_F16)         \
            function(PORTILE_F16, __VA_ARGS__);  \
        else                                     \
            function(PORTILE_BF16, __VA_ARGS__); \
    } while (0)

/* ---- Vectors of any type ---- */

PTL_SPECIALISED __m256 load(portile_dtype dtype, const char *row, int64_t col)
{
    const void *from = row + col * ptl_dtype_size(dtype);
    if (dtype == PORTILE_F32)
        return _mm256_loadu_ps(from);
    const __m128i halves = _mm_loadu_si128(from);
    if (dtype == PORTILE_F16)
        return _mm256_cvtph_ps(halves);
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
}

static inline __m256 with_quiet_nans(__m256 values)
{
    const __m256 quiet = _mm256_castsi256_ps(_mm256_set1_epi32(PTL_CPU_QUIET_NAN));
    return _mm256_blendv_ps(values, quiet, _mm256_cmp_ps(values, values, _CMP_UNORD_Q));
}

static inline __m128i narrow_bf16(__m256 values)
{
    const __m256i bits = _mm256_castps_si256(values);
    const __m256i is_odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    const __m256i bias = _mm256_add_epi32(is_odd, _mm256_set1_epi32(0x7fff));
    const __m256i rounded = _mm256_srli_epi32(_mm256_add_epi32(bits, bias), 16);
    return _mm_packus_epi32(_mm256_castsi256_si128(rounded), _mm256_extracti128_si256(rounded, 1));
}

/* A streaming store bypasses the cache, and needs an address aligned to its size. */
PTL_SPECIALISED void put(portile_dtype dtype, char *row, int64_t col, __m256 values, bool stream)
{
    void *to = row + col * ptl_dtype_size(dtype);
    values = with_quiet_nans(values);
    if (dtype == PORTILE_F32) {
        if (stream)
            _mm256_stream_ps(to, values);
        else
            _mm256_storeu_ps(to, values);
        return;
    }
    const __m128i halves = dtype == PORTILE_F16 ? _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)
                                                : narrow_bf16(values);
    if (stream)
        _mm_stream_si128(to, halves);
    else
        _mm_storeu_si128(to, halves);
}

PTL_SPECIALISED void transpose(__m256 square[LANES])
{
    __m256 quads[LANES];
    PTL_UNROLLED
    for (int i = 0; i < LANES; i += 4) {
        const __m256 low01 = _mm256_unpacklo_ps(square[i], square[i + 1]);
        const __m256 high01 = _mm256_unpackhi_ps(square[i], square[i + 1]);
        const __m256 low23 = _mm256_unpacklo_ps(square[i + 2], square[i + 3]);
        const __m256 high23 = _mm256_unpackhi_ps(square[i + 2], square[i + 3]);
        quads[i] = _mm256_shuffle_ps(low01, low23, 0x44);
        quads[i + 1] = _mm256_shuffle_ps(low01, low23, 0xee);
        quads[i + 2] = _mm256_shuffle_ps(high01, high23, 0x44);
        quads[i + 3] = _mm256_shuffle_ps(high01, high23, 0xee);
    }
    PTL_UNROLLED
    for (int i = 0; i < 4; i++) {
        square[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        square[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

static inline int whole_vectors(int count)
{
    return count & -LANES;
}

/* ---- The micro-kernel ---- */

PTL_SPECIALISED void multiply_panel(int rows, int64_t vectors, const ptl_cpu_strip *strip,
                                    const ptl_cpu_panel *panel)
{
    float *to = strip->sums + panel->col;
    const int64_t to_stride = strip->sums_stride;
    __m256 sums[PART_M][PART_VECTORS];
    PTL_UNROLLED
    for (int r = 0; r < rows; r++) {
        sums[r][0] = sums[r][1] = _mm256_setzero_ps();
        __builtin_prefetch(to + r * to_stride);
    }

    const float *b = panel->values;
    for (int run = 0; run < panel->runs; run++) {
        const float *a = strip->values + panel->run_starts[run];
#pragma GCC unroll 4
        for (int k = 0; k < strip->run_depth; k++, b += PART_N) {
            PTL_UNROLLED
            for (int r = 0; r < rows; r++) {
                const __m256 factor = _mm256_set1_ps(a[r * strip->stride + k]);
                PTL_UNROLLED
                for (int64_t v = 0; v < vectors; v++)
                    sums[r][v] = _mm256_fmadd_ps(factor, _mm256_load_ps(b + v * LANES), sums[r][v]);
            }
        }
    }

    const bool accumulate = strip->accumulate;
    PTL_UNROLLED
    for (int r = 0; r < rows; r++) {
        PTL_UNROLLED
        for (int64_t v = 0; v < vectors; v++) {
            float *sum = to + r * to_stride + v * LANES;
            if (accumulate)
                sums[r][v] += _mm256_loadu_ps(sum);
            _mm256_storeu_ps(sum, sums[r][v]);
        }
    }
}

PTL_SPECIALISED void multiply_rows(int rows, const ptl_cpu_strip *strip,
                                   const ptl_cpu_panel *panels, int count)
{
    for (int i = 0; i < count; i++) {
        ptl_cpu_prefetch(&strip->next_a, i, count);
        ptl_cpu_prefetch(&strip->c, i, count);
        if (panels[i].cols > LANES)
            multiply_panel(rows, 2, strip, &panels[i]);
        else
            multiply_panel(rows, 1, strip, &panels[i]);
    }
}

static void multiply(const ptl_cpu_strip *strip, const ptl_cpu_panel *panels, int count)
{
    if (strip->rows == 6)
        multiply_rows(6, strip, panels, count);
    else if (strip->rows == 5)
        multiply_rows(5, strip, panels, count);
    else if (strip->rows == 4)
        multiply_rows(4, strip, panels, count);
    else if (strip->rows == 3)
        multiply_rows(3, strip, panels, count);
    else if (strip->rows == 2)
        multiply_rows(2, strip, panels, count);
    else
        multiply_rows(1, strip, panels, count);
}

/* ---- Products with one row ---- */

PTL_SPECIALISED void add_scaled_rows(portile_dtype dtype, int rows, const float *factors,
                                     ptl_cpu_view b, int cols, float *sums)
{
    b.dtype = dtype;
    for (int c = 0; c < whole_vectors(cols); c += LANES) {
        __m256 sum = _mm256_loadu_ps(sums + c);
        PTL_UNROLLED
        for (int r = 0; r < rows; r++)
            sum = _mm256_fmadd_ps(_mm256_set1_ps(factors[r]),
                                  load(dtype, ptl_cpu_element(&b, r, 0), c), sum);
        _mm256_storeu_ps(sums + c, sum);
    }
    for (int c = whole_vectors(cols); c < cols; c++) {
        for (int r = 0; r < rows; r++)
            sums[c] =
                __builtin_fmaf(factors[r], ptl_cpu_load(ptl_cpu_element(&b, r, c), dtype), sums[c]);
    }
}

static void row_times_rows(const float *row, const ptl_cpu_view *b, int depth, int cols,
                           float *sums)
{
    enum { GROUP = 8 };
    memset(sums, 0, (size_t)cols * sizeof *sums);
    int k = 0;
    for (; k + GROUP <= depth; k += GROUP)
        FOR_DTYPE(b->dtype, add_scaled_rows, GROUP, row + k, ptl_cpu_view_from(b, k, 0), cols,
                  sums);
    for (; k < depth; k++)
        FOR_DTYPE(b->dtype, add_scaled_rows, 1, row + k, ptl_cpu_view_from(b, k, 0), cols, sums);
}

static inline float sum_of_lanes(__m256 lanes)
{
    const __m128 four = _mm256_castps256_ps128(lanes) + _mm256_extractf128_ps(lanes, 1);
    const __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

PTL_SPECIALISED void dot_columns(portile_dtype dtype, int cols, const float *row, ptl_cpu_view b,
                                 int depth, float *sums)
{
    b.dtype = dtype;
    __m256 lanes[LANES] = {{0}};
    for (int k = 0; k < whole_vectors(depth); k += LANES) {
        PTL_UNROLLED
        for (int c = 0; c < cols; c++)
            lanes[c] = _mm256_fmadd_ps(_mm256_loadu_ps(row + k),
                                       load(dtype, ptl_cpu_element(&b, 0, c), k), lanes[c]);
    }
    PTL_UNROLLED
    for (int c = 0; c < cols; c++)
        sums[c] = sum_of_lanes(lanes[c]);
    for (int k = whole_vectors(depth); k < depth; k++) {
        for (int c = 0; c < cols; c++)
            sums[c] =
                __builtin_fmaf(row[k], ptl_cpu_load(ptl_cpu_element(&b, k, c), dtype), sums[c]);
    }
}

static void row_times_columns(const float *row, const ptl_cpu_view *b, int depth, int cols,
                              float *sums)
{
    int c = 0;
    for (; c + LANES <= cols; c += LANES)
        FOR_DTYPE(b->dtype, dot_columns, LANES, row, ptl_cpu_view_from(b, 0, c), depth, sums + c);
    for (; c < cols; c++)
        FOR_DTYPE(b->dtype, dot_columns, 1, row, ptl_cpu_view_from(b, 0, c), depth, sums + c);
}

/* ---- Packing ---- */

PTL_SPECIALISED void pack_by_row(portile_dtype dtype, ptl_cpu_view from, int rows, int cols,
                                 float *to, int64_t to_stride)
{
    from.dtype = dtype;
    for (int r = 0; r < rows; r++, to += to_stride) {
        const char *row = ptl_cpu_element(&from, r, 0);
        for (int c = 0; c < cols - LANES; c += LANES)
            _mm256_storeu_ps(to + c, load(dtype, row, c));
        /* The last vector may overlap the one before. */
        _mm256_storeu_ps(to + cols - LANES, load(dtype, row, cols - LANES));
    }
}

PTL_SPECIALISED void pack_by_column(portile_dtype dtype, ptl_cpu_view from, int rows, int cols,
                                    float *to, int64_t to_stride)
{
    from.dtype = dtype;
    for (int next_col = 0; next_col < cols; next_col += LANES) {
        const int64_t c = ptl_min(next_col, cols - LANES);
        const int64_t ahead = ptl_min(c + 2 * (int64_t)ROWS_AHEAD, cols - LANES);
        for (int next_row = 0; next_row < rows; next_row += LANES) {
            const int64_t r = ptl_min(next_row, rows - LANES);
            __m256 square[LANES];
            PTL_UNROLLED
            for (int i = 0; i < LANES; i++) {
                square[i] = load(dtype, ptl_cpu_element(&from, 0, c + i), r);
                __builtin_prefetch(ptl_cpu_element(&from, r, ahead + i));
            }
            transpose(square);
            PTL_UNROLLED
            for (int i = 0; i < LANES; i++)
                _mm256_storeu_ps(to + (r + i) * to_stride + c, square[i]);
        }
    }
}

static void pack(const ptl_cpu_view *from, int rows, int cols, float *to, int64_t to_stride)
{
    if (from->col_stride == 1 && cols >= LANES)
        FOR_DTYPE(from->dtype, pack_by_row, *from, rows, cols, to, to_stride);
    else if (from->row_stride == 1 && cols >= LANES && rows >= LANES)
        FOR_DTYPE(from->dtype, pack_by_column, *from, rows, cols, to, to_stride);
    else
        ptl_cpu_scalar_pack(from, rows, cols, to, to_stride);
}

PTL_SPECIALISED void pack_panels_as(portile_dtype dtype, ptl_cpu_view from, int depth, int count,
                                    float *to, int64_t panel_stride)
{
    from.dtype = dtype;
    for (int k = 0; k < depth; k++, to += PART_N) {
        const char *row = ptl_cpu_element(&from, k, 0);
        const char *ahead = ptl_cpu_element(&from, ptl_min(k + ROWS_AHEAD, depth - 1), 0);
        for (int64_t i = 0; i < count; i++) {
            __builtin_prefetch(ahead + i * PART_N * ptl_dtype_size(dtype));
            _mm256_store_ps(to + i * panel_stride, load(dtype, row, i * PART_N));
            _mm256_store_ps(to + i * panel_stride + LANES, load(dtype, row, i * PART_N + LANES));
        }
    }
}

static void pack_panels(const ptl_cpu_view *from, int depth, int count, float *to,
                        int64_t panel_stride)
{
    FOR_DTYPE(from->dtype, pack_panels_as, *from, depth, count, to, panel_stride);
}

static void pack_pairs(const float *row, const float *others, int rows, int cols, float *to,
                       int64_t stride)
{
    for (int r = 0; r < rows; r++, others += stride, to += stride) {
#pragma GCC unroll 4
        for (int c = 0; c < whole_vectors(cols); c += LANES)
            _mm256_storeu_ps(to + c, _mm256_loadu_ps(row + c) * _mm256_loadu_ps(others + c));
        for (int c = whole_vectors(cols); c < cols; c++)
            to[c] = row[c] * others[c];
    }
}

/* ---- Storing ---- */

PTL_SPECIALISED void put_scaled(portile_dtype dtype, char *line, int64_t index, __m256 sums,
                                ptl_cpu_scale scale)
{
    __m256 values = _mm256_set1_ps(scale.alpha) * sums;
    if (scale.beta != 0)
        values = _mm256_fmadd_ps(_mm256_set1_ps(scale.beta), load(dtype, line, index), values);
    put(dtype, line, index, values, false);
}

PTL_SPECIALISED void store_by_row(portile_dtype dtype, const float *sums, int64_t sums_stride,
                                  int rows, int cols, ptl_cpu_scale scale, ptl_cpu_view to)
{
    to.dtype = dtype;
    for (int r = 0; r < rows; r++, sums += sums_stride) {
        char *row = ptl_cpu_element(&to, r, 0);
        for (int c = 0; c < cols; c += LANES)
            put_scaled(dtype, row, c, _mm256_loadu_ps(sums + c), scale);
    }
}

PTL_SPECIALISED void store_by_column(portile_dtype dtype, const float *sums, int64_t sums_stride,
                                     int rows, int cols, ptl_cpu_scale scale, ptl_cpu_view to)
{
    to.dtype = dtype;
    for (int c = 0; c < cols; c += LANES) {
        for (int r = 0; r < rows; r += LANES) {
            __m256 square[LANES];
            PTL_UNROLLED
            for (int i = 0; i < LANES; i++)
                square[i] = _mm256_loadu_ps(sums + (r + i) * sums_stride + c);
            transpose(square);
            PTL_UNROLLED
            for (int i = 0; i < LANES; i++)
                put_scaled(dtype, ptl_cpu_element(&to, 0, c + i), r, square[i], scale);
        }
    }
}

static void store(const float *sums, int64_t sums_stride, int rows, int cols, ptl_cpu_scale scale,
                  const ptl_cpu_view *to)
{
    const int done_cols = whole_vectors(cols);
    int done_rows = 0;
    if (to->col_stride == 1) {
        done_rows = rows;
        FOR_DTYPE(to->dtype, store_by_row, sums, sums_stride, rows, done_cols, scale, *to);
    } else if (to->row_stride == 1) {
        done_rows = whole_vectors(rows);
        FOR_DTYPE(to->dtype, store_by_column, sums, sums_stride, done_rows, done_cols, scale, *to);
    }
    if (done_cols < cols) {
        const ptl_cpu_view right = ptl_cpu_view_from(to, 0, done_cols);
        ptl_cpu_scalar_store(sums + done_cols, sums_stride, done_rows, cols - done_cols, scale,
                             &right);
    }
    if (done_rows < rows) {
        const ptl_cpu_view bottom = ptl_cpu_view_from(to, done_rows, 0);
        ptl_cpu_scalar_store(sums + done_rows * sums_stride, sums_stride, rows - done_rows, cols,
                             scale, &bottom);
    }
}

/* ---- add ---- */

PTL_SPECIALISED __m256 load_or_repeat(portile_dtype dtype, const char *row, int64_t col_stride,
                                      int64_t col)
{
    return col_stride ? load(dtype, row, col) : _mm256_set1_ps(ptl_cpu_load(row, dtype));
}

PTL_SPECIALISED void add_as(portile_dtype dtype, ptl_cpu_view a, ptl_cpu_view b, ptl_cpu_view out,
                            int rows, int cols, bool bypass_cache)
{
    a.dtype = b.dtype = out.dtype = dtype;
    const int size = ptl_dtype_size(dtype);
    const int last = cols - LANES;
    for (int r = 0; r < rows; r++) {
        const char *x = ptl_cpu_element(&a, r, 0);
        const char *y = ptl_cpu_element(&b, r, 0);
        char *to = ptl_cpu_element(&out, r, 0);
        /* The two ends overlap the aligned middle. They are summed first, as `to` may be an input.
         */
        const __m256 head =
            load_or_repeat(dtype, x, a.col_stride, 0) + load_or_repeat(dtype, y, b.col_stride, 0);
        const __m256 tail = load_or_repeat(dtype, x, a.col_stride, last) +
                            load_or_repeat(dtype, y, b.col_stride, last);
        const int first = (int)(-(uintptr_t)to / size % LANES);
        const bool stream = bypass_cache && (uintptr_t)to % size == 0;
        int c = first;
        if (a.col_stride && b.col_stride) {
            for (; c <= last; c += LANES)
                put(dtype, to, c, load(dtype, x, c) + load(dtype, y, c), stream);
        } else {
            for (; c <= last; c += LANES)
                put(dtype, to, c,
                    load_or_repeat(dtype, x, a.col_stride, c) +
                        load_or_repeat(dtype, y, b.col_stride, c),
                    stream);
        }
        if (first > 0)
            put(dtype, to, 0, head, false);
        if (c < cols)
            put(dtype, to, last, tail, false);
    }
}

static void add(const ptl_cpu_view *a, const ptl_cpu_view *b, const ptl_cpu_view *out, int rows,
                int cols, bool bypass_cache)
{
    if (cols < LANES)
        ptl_cpu_scalar_add(a, b, out, rows, cols, bypass_cache);
    else
        FOR_DTYPE(out->dtype, add_as, *a, *b, *out, rows, cols, bypass_cache);
    /* Streaming stores aren't ordered by the pool's atomics. */
    if (bypass_cache)
        _mm_sfence();
}

void ptl_cpu_install_avx2(ptl_cpu_unit *unit)
{
    unit->tile =
        (ptl_tile){.unit = "avx2", .m = 48, .n = 256, .k = 256, .part_m = PART_M, .part_n = PART_N};
    unit->multiply = multiply;
    unit->row_times_rows = row_times_rows;
    unit->row_times_columns = row_times_columns;
    unit->pack = pack;
    unit->pack_panels = pack_panels;
    unit->pack_pairs = pack_pairs;
    unit->store = store;
    unit->add = add;
}
