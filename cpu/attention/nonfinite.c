#include "cpu/attention/nonfinite.h"

#include <math.h>

/* NaN is both, as it is their sum. */
enum { PLUS_INFINITY = 1, MINUS_INFINITY = 2 };

/* `from` may be `to`. */
PTL_SPECIALISED void take_from_row(portile_dtype dtype, const char *from, int cols, char *to,
                                   uint8_t *restrict kinds)
{
    const size_t size = ptl_dtype_size(dtype);
    const uint32_t sign = dtype == PORTILE_F32 ? 0x80000000 : 0x8000;
    const uint32_t half_infinity = dtype == PORTILE_F16 ? 0x7c00 : 0x7f80;
    const uint32_t infinity = dtype == PORTILE_F32 ? 0x7f800000 : half_infinity;
    memmove(to, from, cols * size);
    for (int c = 0; c < cols; c++) {
        uint32_t word = 0;
        uint16_t half = 0;
        void *element = dtype == PORTILE_F32 ? (void *)&word : &half;
        memcpy(element, to + c * size, size);
        const uint32_t bits = word | half;
        const uint32_t is_nonfinite = (bits & infinity) == infinity;
        kinds[c] = (uint8_t)(-is_nonfinite & ((bits != (sign | infinity)) * PLUS_INFINITY |
                                              (bits != infinity) * MINUS_INFINITY));
        word &= is_nonfinite - 1;
        half &= is_nonfinite - 1;
        memcpy(to + c * size, element, size);
    }
}

void ptl_cpu_take_nonfinite(const ptl_attention *problem, const ptl_cpu_unit *unit,
                            ptl_cpu_key_tile *tile, char *staged_v, ptl_cpu_nonfinite *taken)
{
    const portile_dtype dtype = problem->v.dtype;
    const int cols = problem->cols;
    taken->is_found = !unit->attention.are_finite(dtype, tile->v, tile->count, cols);
    for (int64_t key = 0; taken->is_found && key < tile->count; key++) {
        taken->is_in_key[key] = !unit->attention.are_finite(dtype, &tile->v[key], 1, cols);
        if (!taken->is_in_key[key])
            continue;
        char *copy = staged_v + key * cols * ptl_dtype_size(dtype);
        FOR_FLOAT_TYPE(dtype, take_from_row, tile->v[key], cols, copy, taken->kinds + key * cols);
        tile->v[key] = copy;
    }
}

void ptl_cpu_add_nonfinite(const ptl_cpu_nonfinite *taken, const ptl_cpu_visibility *visibility,
                           const ptl_cpu_attention_step *step, const ptl_cpu_view *acc)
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
        const uint32_t rows = ptl_cpu_rows_seeing(visibility, step, key);
        const uint8_t *kinds = taken->kinds + (step->first + key) * cols;
        for (int c = 0; rows != 0 && c < cols; c++) {
            plus[c] |= kinds[c] & PLUS_INFINITY ? rows : 0;
            minus[c] |= kinds[c] & MINUS_INFINITY ? rows : 0;
        }
    }
    static const float added[] = {0, INFINITY, -INFINITY, NAN};
    for (int c = 0; c < cols; c++) {
        float *column = (float *)acc->data + c * acc->col_stride;
        for (int r = 0; (plus[c] | minus[c]) != 0 && r < step->rows; r++)
            column[r * acc->row_stride] += added[(plus[c] >> r & 1) | (minus[c] >> r & 1) << 1];
    }
}
