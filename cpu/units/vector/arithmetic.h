/* add and mul. */
#ifndef PTL_CPU_UNITS_VECTOR_ARITHMETIC_H
#define PTL_CPU_UNITS_VECTOR_ARITHMETIC_H

#include "cpu/units/vector/lines.h"

typedef struct input_row {
    vector repeated;
    const char *data; /* NULL if the row repeats one value */
} input_row;

PTL_SPECIALISED input_row row_of(const ptl_cpu_view *input, int row)
{
    const char *data = ptl_cpu_element(input, row, 0);
    if (input->col_stride == 0)
        return (input_row){splat(ptl_cpu_load(data, input->dtype)), NULL};
    return (input_row){splat(0), data};
}

PTL_SPECIALISED vector combined(bool multiplies, vector a, vector b)
{
    return with_quiet_nans(multiplies ? a * b : a + b);
}

PTL_SPECIALISED vector combined_at(portile_dtype dtype, bool multiplies, const input_row *a,
                                   const input_row *b, int col, int count)
{
    const int64_t at = (int64_t)col * ptl_dtype_size(dtype);
    return combined(multiplies, a->data ? load_part(dtype, a->data + at, count) : a->repeated,
                    b->data ? load_part(dtype, b->data + at, count) : b->repeated);
}

/* Two vectors at a time, from a column where `to` is aligned for both. Returns where it stopped. */
PTL_SPECIALISED int combine_bf16(bool multiplies, const char *a, const char *b, char *to, int col,
                                 int cols, bool streams)
{
    for (; col <= cols - 2 * LANES; col += 2 * LANES) {
        const int64_t at = col * (int64_t)sizeof(uint16_t);
        vector x[2], y[2];
        load_even_and_odd(a + at, x);
        load_even_and_odd(b + at, y);
        const vector even_and_odd[] = {combined(multiplies, x[0], y[0]),
                                       combined(multiplies, x[1], y[1])};
        put(PORTILE_F32, to + at, bf16_pairs(even_and_odd[LOW_HALF], even_and_odd[!LOW_HALF]),
            streams);
    }
    return col;
}

PTL_SPECIALISED void combine_row(portile_dtype dtype, bool multiplies, const input_row *a,
                                 const input_row *b, char *to, int cols, bool bypass_cache)
{
    if (cols < LANES) {
        put_part(dtype, to, combined_at(dtype, multiplies, a, b, 0, cols), cols);
        return;
    }
    const int64_t size = ptl_dtype_size(dtype);
    const int last = cols - LANES;
    /* The two ends overlap the aligned middle. They are made first, as `to` may be an input. */
    const vector head = combined_at(dtype, multiplies, a, b, 0, LANES);
    const vector tail = combined_at(dtype, multiplies, a, b, last, LANES);
    const int first = (int)(-(uintptr_t)to / size % LANES);
    const bool stream = bypass_cache && (uintptr_t)to % size == 0;
    int c = first;
    if (a->data && b->data) {
        for (; c <= last; c += LANES) {
            if (dtype == PORTILE_BF16 && (uintptr_t)(to + c * size) % sizeof(vector) == 0) {
                c = combine_bf16(multiplies, a->data, b->data, to, c, cols, stream);
                if (c > last)
                    break;
            }
            const vector results = combined(multiplies, load(dtype, a->data + c * size),
                                            load(dtype, b->data + c * size));
            put(dtype, to + c * size, results, stream);
        }
    } else {
        for (; c <= last; c += LANES)
            put(dtype, to + c * size, combined_at(dtype, multiplies, a, b, c, LANES), stream);
    }
    if (first > 0)
        put(dtype, to, head, false);
    if (c < cols)
        put(dtype, to + last * size, tail, false);
}

PTL_SPECIALISED void combine_as(portile_dtype dtype, bool multiplies, ptl_cpu_view a,
                                ptl_cpu_view b, ptl_cpu_view out, int rows, int cols,
                                bool bypass_cache)
{
    a.dtype = out.dtype = dtype;
    for (int r = 0; r < rows; r++) {
        const input_row row_of_a = row_of(&a, r);
        const input_row row_of_b = row_of(&b, r);
        combine_row(dtype, multiplies, &row_of_a, &row_of_b, ptl_cpu_element(&out, r, 0), cols,
                    bypass_cache);
    }
    /* Streaming stores aren't ordered by the pool's atomics. */
    if (bypass_cache)
        end_streaming();
}

static void add(const ptl_cpu_view *a, const ptl_cpu_view *b, const ptl_cpu_view *out, int rows,
                int cols, bool bypass_cache)
{
    if (cols < FEWEST_WORTH_A_VECTOR)
        ptl_cpu_scalar_add(a, b, out, rows, cols, bypass_cache);
    else
        FOR_FLOAT_TYPE(out->dtype, combine_as, false, *a, *b, *out, rows, cols, bypass_cache);
}

static void mul(const ptl_cpu_view *a, const ptl_cpu_view *b, const ptl_cpu_view *out, int rows,
                int cols, bool bypass_cache)
{
    if (cols < FEWEST_WORTH_A_VECTOR)
        ptl_cpu_scalar_mul(a, b, out, rows, cols, bypass_cache);
    else
        FOR_FLOAT_TYPE(out->dtype, combine_as, true, *a, *b, *out, rows, cols, bypass_cache);
}

#endif
