/* rms_norm and layer_norm on a CPU device. A row is first summed as it is. Only if those sums can't
 * be trusted does it take the passes of terms.cl, each of which reads it from the cache. */
#include "cl/norm/terms.cl"
#include "cl/rows/cpu_runs.cl"
#include "cl/rows/cpu_sums.cl"

/* Memory is kept busy through both passes. The sums prefetch the first of these parts of the next
 * row, and the results prefetch the rest. */
#define PREFETCH_PARTS 4

/* Adding across the lanes is slow, so a few blocks share it. */
#define PART_COLS (4 * BLOCK_COLS)

/* A row's x becomes (x*scale - centre)*factor + shift. */
typedef struct terms {
    float scale, centre, factor, shift;
} terms;

/* Most rows need no scale or centre. Arithmetic limits bf16 sooner than memory does, so it has
 * loops for them in which these are constants. */
INLINE bool is_plain_bf16(line x, terms row)
{
    return x.dtype == PTL_CL_BF16 && row.scale == 1 && row.centre == 0;
}

INLINE terms as_plain(terms row)
{
    return (terms){1, 0, row.factor, row.shift};
}

INLINE float find_largest(line x, long cols)
{
    float16 lanes = 0;
    FOR_EACH_VECTOR(0, cols, lanes = larger(fabs(load_values(x, col, count)), lanes));
    return largest_lane(lanes);
}

INLINE void add_distances(float16 distances, int count, float16 *sums, float16 *squares)
{
    distances = LANES < count ? distances : 0;
    *sums += distances;
    *squares += distances * distances;
}

/* Returns the column after the last whole run. */
INLINE long add_runs(int dtype, line x, long col, long end, terms row, ulong next, float16 *sums,
                     float16 *squares)
{
    float16 more_sums = 0, more_squares = 0;
    next += col * SIZE_OF(dtype) / PREFETCH_PARTS;
    NO_UNROLL
    for (; col + RUN <= end; col += RUN, next += RUN * SIZE_OF(dtype) / PREFETCH_PARTS) {
        prefetch_address(next);
        float16 values[2];
        load_run(dtype, x, col, values);
        add_distances(values[0] * row.scale - row.centre, WIDTH, sums, squares);
        add_distances(values[1] * row.scale - row.centre, WIDTH, &more_sums, &more_squares);
    }
    *sums += more_sums;
    *squares += more_squares;
    return col;
}

INLINE void add_block(line x, long first, long end, terms row, ulong next, float16 *all_sums,
                      float16 *all_squares)
{
    float16 sums = 0, squares = 0;
    long done = first;
    const bool has_runs = x.stride == 1 && first + RUN <= end;
    if (has_runs && is_plain_bf16(x, row))
        done = add_runs(PTL_CL_BF16, x, first, end, as_plain(row), next, &sums, &squares);
    else if (has_runs)
        FOR_FLOAT_TYPE(x.dtype, done = add_runs(type, x, first, end, row, next, &sums, &squares));
    FOR_EACH_VECTOR(
        done, end,
        add_distances(load_values(x, col, count) * row.scale - row.centre, count, &sums, &squares));
    *all_sums += sums;
    *all_squares += squares;
}

/* The sums of the scaled values' distances from the centre, and of their squares. */
INLINE float2 sum_distances(line x, long cols, terms row, ulong next)
{
    long_sum all_sums = {0, 0}, all_squares = {0, 0};
    for (long part = 0; part < cols; part += PART_COLS) {
        const long end = min(part + PART_COLS, cols);
        float16 sums = 0, squares = 0;
        NO_UNROLL
        for (long first = part; first < end; first += BLOCK_COLS)
            add_block(x, first, min(first + BLOCK_COLS, end), row, next, &sums, &squares);
        add_part(&all_sums, sum_of_lanes(sums));
        add_part(&all_squares, sum_of_lanes(squares));
    }
    return (float2)(all_sums.sum, all_squares.sum);
}

/* Sums keep the bound on errors if no square overflowed, none underflowed that matters, and the
 * mean is within a quarter of a deviation of the centre, so that little cancels. A NaN fails. */
INLINE bool can_trust(float mean, float mean_square)
{
    return mean_square >= 0x1p-100f && mean_square <= 0x1p100f && 17 * mean * mean <= mean_square;
}

INLINE terms find_terms(const ptl_cl_norm *p, line x, ulong next)
{
    const bool is_centred = KIND(&p->rows) & PTL_CL_KIND_FLAG;
    const long cols = p->rows.cols;
    const float2 per_col = (float2)(is_centred ? p->per_col : 0, p->per_col);
    terms row = {1, 0};
    float2 sums;
    NO_UNROLL
    for (int pass = 0;; pass++) {
        sums = sum_distances(x, cols, row, next);
        const float2 means = sums * per_col;
        if (can_trust(means.x, means.y) || pass == (is_centred ? 2 : 1))
            break;
        if (pass > 0) {
            row.centre += means.x;
            continue;
        }
        /* If only the mean is at fault, the sums still give a scale and a first centre. */
        const bool is_in_range = can_trust(0, means.y);
        row.scale = scale_for(p, is_in_range ? sqrt(means.y) : find_largest(x, cols));
        if (is_centred)
            row.centre = row.scale * (is_in_range ? means.x : load_values(x, 0, 1).s0);
    }
    const float rest = is_centred ? sums.x * p->per_col : 0;
    const float factor = factor_for(p, row.scale, sums.y, rest);
    /* A library's NaN may have a payload that store_run can't round. */
    row.factor = isnan(factor) ? as_float(0x7fc00000) : factor;
    row.shift = is_centred ? -rest * row.factor : -0.0f;
    return row;
}

INLINE float16 standardised(float16 x, terms row)
{
    return (x * row.scale - row.centre) * row.factor + row.shift;
}

INLINE void finish(const line *lines, float16 normal, long col, int count)
{
    if (lines[WEIGHT].dtype)
        normal *= load_values(lines[WEIGHT], col, count);
    if (lines[BIAS].dtype)
        normal += load_values(lines[BIAS], col, count);
    store_values(lines[OUT], col, count, normal);
}

/* Returns the column after the last whole run. */
INLINE long finish_runs(int dtype, bool has_weight, bool has_bias, const line *lines, long cols,
                        terms row, ulong next, bool streams)
{
    const int bytes = RUN * SIZE_OF(dtype);
    next += cols * SIZE_OF(dtype) / PREFETCH_PARTS;
    long col = 0;
    NO_UNROLL
    for (; col + RUN <= cols; col += RUN, next += bytes - bytes / PREFETCH_PARTS) {
        prefetch_address(next);
        if (bytes > CACHE_LINE_BYTES)
            prefetch_address(next + CACHE_LINE_BYTES);
        const float16 ones = 1, zeros = -0.0f;
        float16 values[2], weights[2] = {ones, ones}, biases[2] = {zeros, zeros};
        load_run(dtype, lines[X], col, values);
        if (has_weight)
            load_run(dtype, lines[WEIGHT], col, weights);
        if (has_bias)
            load_run(dtype, lines[BIAS], col, biases);
        values[0] = standardised(values[0], row) * weights[0] + biases[0];
        values[1] = standardised(values[1], row) * weights[1] + biases[1];
        store_run(dtype, lines[OUT], col, values, streams);
    }
    return col;
}

INLINE void run_row(const ptl_cl_norm *p, const line *lines, bool streams)
{
    const long cols = p->rows.cols;
    const line x = lines[X];
    const ulong next =
        (ulong)address_of(x.dtype, x, 0) + p->rows.tensors[X].outer_stride * SIZE_OF(x.dtype);
    const terms row = find_terms(p, x, next);
    bool has_runs = cols >= RUN;
    UNROLL
    for (int i = 0; i <= OUT; i++)
        has_runs &= !lines[i].dtype || (lines[i].dtype == x.dtype && lines[i].stride == 1);
    long done = 0;
    const bool has_weight = lines[WEIGHT].dtype, has_bias = lines[BIAS].dtype;
    const bool is_usual = has_runs && has_weight && is_plain_bf16(x, row);
    if (is_usual && has_bias)
        done = finish_runs(PTL_CL_BF16, true, true, lines, cols, as_plain(row), next, streams);
    else if (is_usual)
        done = finish_runs(PTL_CL_BF16, true, false, lines, cols, as_plain(row), next, streams);
    else if (has_runs)
        FOR_FLOAT_TYPE(x.dtype, done = finish_runs(type, has_weight, has_bias, lines, cols, row,
                                                   next, streams));
    FOR_EACH_VECTOR(done, cols,
                    finish(lines, standardised(load_values(x, col, count), row), col, count));
}

ROW_KERNEL void norm(const ptl_cl_norm p, __global void *x, __global void *weight,
                     __global void *bias, __global void *out)
{
    const ptl_cl_rows *rows = &p.rows;
    const team t = find_team(rows);
    const bool streams = should_stream(rows, &t, rows->cols, x, out);
    for (int row = 0; row < t.rows; row++) {
        const line lines[] = {line_of(rows, &t, X, x, row), line_of(rows, &t, WEIGHT, weight, row),
                              line_of(rows, &t, BIAS, bias, row), line_of(rows, &t, OUT, out, row)};
        run_row(&p, lines, streams);
    }
    end_streaming(streams);
}
