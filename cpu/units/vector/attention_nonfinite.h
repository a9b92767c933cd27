/* NaN and Inf in v, in a tile whose keys some rows don't see. A weight of 0 would not stop them, so
 * they are taken out of the product, and added afterwards to the rows that see them. */
#ifndef PTL_CPU_UNITS_VECTOR_ATTENTION_NONFINITE_H
#define PTL_CPU_UNITS_VECTOR_ATTENTION_NONFINITE_H

#include "cpu/units/vector/rows.h"
#include "src/core/attention.h"

/* NaN is both, as it is their sum. */
enum { PLUS_INFINITY = 1, MINUS_INFINITY = 2 };

/* x - x is 0 for a finite x, and otherwise NaN. */
PTL_SPECIALISED bool are_finite(portile_dtype dtype, const char *const *rows, int count, int cols)
{
    const int64_t size = ptl_dtype_size(dtype);
    const int whole = cols & -LANES;
    lane_bits found = {0};
    // NOLINTBEGIN(misc-redundant-expression)
    for (int r = 0; r < count; r++) {
        for (int c = 0; c < whole; c += LANES) {
            const vector x = load(dtype, rows[r] + c * size);
            found |= (lane_bits)(x - x);
        }
        if (whole < cols) {
            const vector x = load_part(dtype, rows[r] + whole * size, cols - whole);
            found |= (lane_bits)(x - x);
        }
    }
    // NOLINTEND(misc-redundant-expression)
    return sum_of_lanes((vector)found) == 0;
}

PTL_SPECIALISED void take_from_row(portile_dtype dtype, char *restrict row, int cols,
                                   uint8_t *restrict kinds)
{
    const size_t size = ptl_dtype_size(dtype);
    const uint32_t sign = dtype == PORTILE_F32 ? 0x80000000 : 0x8000;
    const uint32_t half_infinity = dtype == PORTILE_F16 ? 0x7c00 : 0x7f80;
    const uint32_t infinity = dtype == PORTILE_F32 ? 0x7f800000 : half_infinity;
    for (int c = 0; c < cols; c++) {
        uint32_t word = 0;
        uint16_t half = 0;
        void *element = dtype == PORTILE_F32 ? (void *)&word : &half;
        memcpy(element, row + c * size, size);
        const uint32_t bits = word | half;
        const uint32_t is_nonfinite = (bits & infinity) == infinity;
        kinds[c] = (uint8_t)(-is_nonfinite & ((bits != (sign | infinity)) * PLUS_INFINITY |
                                              (bits != infinity) * MINUS_INFINITY));
        word &= is_nonfinite - 1;
        half &= is_nonfinite - 1;
        memcpy(row + c * size, element, size);
    }
}

PTL_SPECIALISED void take_nonfinite_as(portile_dtype dtype, ptl_cpu_key_tile *tile, int cols,
                                       ptl_cpu_nonfinite *taken)
{
    const size_t bytes = (size_t)cols * ptl_dtype_size(dtype);
    taken->is_found = !are_finite(dtype, tile->v, tile->count, cols);
    for (int64_t key = 0; taken->is_found && key < tile->count; key++) {
        taken->is_in_key[key] = !are_finite(dtype, &tile->v[key], 1, cols);
        if (!taken->is_in_key[key])
            continue;
        char *copy = taken->staged_v + key * bytes;
        memmove(copy, tile->v[key], bytes);
        take_from_row(dtype, copy, cols, taken->kinds + key * cols);
        tile->v[key] = copy;
    }
}

static void take_nonfinite(portile_dtype dtype, ptl_cpu_key_tile *tile, int cols,
                           ptl_cpu_nonfinite *taken)
{
    FOR_FLOAT_TYPE(dtype, take_nonfinite_as, tile, cols, taken);
}

/* A bit for each lane that sees its key in that line. */
static inline uint32_t lanes_seeing(const ptl_cpu_logit_rule *rule, int line)
{
    uint32_t hidden = 0;
    if (rule->is_limited) {
#pragma GCC unroll 1
        for (int i = 0; i < NR; i++)
            hidden |= (uint32_t)((line < rule->first[i]) | (line >= rule->end[i])) << i;
    }
    if (rule->bias) {
        const float *bias = rule->bias + line * NR;
#pragma GCC unroll 1
        for (int i = 0; i < NR; i++)
            hidden |= (uint32_t)(bias[i] == -INFINITY) << i;
    }
    return ~hidden;
}

static inline float infinities_of(uint32_t plus, uint32_t minus, int row)
{
    return ptl_cpu_float_of(-(plus >> row & 1) & ptl_cpu_bits_of(INFINITY)) +
           ptl_cpu_float_of(-(minus >> row & 1) & ptl_cpu_bits_of(-INFINITY));
}

static void add_nonfinite(const ptl_cpu_attention_step *step, const ptl_cpu_logit_rule *rule,
                          const ptl_cpu_nonfinite *taken, bool is_flat)
{
    const int cols = step->cols;
    /* For each column, a bit for each row that gets that infinity. */
    uint32_t plus[PTL_ATTENTION_MAX_WIDTH];
    uint32_t minus[PTL_ATTENTION_MAX_WIDTH];
    memset(plus, 0, cols * sizeof *plus);
    memset(minus, 0, cols * sizeof *minus);
    for (int key = 0; key < step->count; key++) {
        if (!taken->is_in_key[step->first + key])
            continue;
        const int at = key * step->pitch;
        const uint32_t rows = lanes_seeing(rule, at / NR) >> at % NR;
        const uint8_t *kinds = taken->kinds + (step->first + key) * cols;
        for (int c = 0; c < cols; c++) {
            plus[c] |= kinds[c] & PLUS_INFINITY ? rows : 0;
            minus[c] |= kinds[c] & MINUS_INFINITY ? rows : 0;
        }
    }
    float *acc = step->acc;
    for (int r = 0; is_flat && r < step->rows; r++, acc += ptl_cpu_padded_width(cols)) {
        for (int c = 0; c < cols; c++)
            acc[c] += infinities_of(plus[c], minus[c], r);
    }
    for (int c = 0; !is_flat && c < cols; c++, acc += NR) {
#pragma GCC unroll 1
        for (int r = 0; r < NR; r++)
            acc[r] += infinities_of(plus[c], minus[c], r);
    }
}

#endif
