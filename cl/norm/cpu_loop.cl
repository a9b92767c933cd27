/* rms_norm and layer_norm on a CPU device. Each pass of terms.cl reads the row from the cache. */
#include "cl/norm/terms.cl"
#include "cl/rows/cpu_rows.cl"
#include "cl/rows/cpu_sums.cl"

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

/* The sums of the scaled values' distances from a centre, and of their squares. */
INLINE float2 sum_distances(line x, long cols, float scale, float centre)
{
    long_sum all_sums = {0, 0}, all_squares = {0, 0};
    for (long first = 0; first < cols; first += BLOCK_COLS) {
        float16 sums = 0, squares = 0;
        FOR_EACH_VECTOR(
            first, min(first + BLOCK_COLS, cols),
            add_distances(load_values(x, col, count) * scale - centre, count, &sums, &squares));
        add_part(&all_sums, sum_of_lanes(sums));
        add_part(&all_squares, sum_of_lanes(squares));
    }
    return (float2)(all_sums.sum, all_squares.sum);
}

INLINE void finish(const line *lines, float16 normal, long col, int count)
{
    if (lines[WEIGHT].dtype)
        normal *= load_values(lines[WEIGHT], col, count);
    if (lines[BIAS].dtype)
        normal += load_values(lines[BIAS], col, count);
    store_values(lines[OUT], col, count, normal);
}

INLINE void run_row(const ptl_cl_norm *p, const line *lines)
{
    const bool is_centred = KIND(&p->rows) & PTL_CL_KIND_FLAG;
    const long cols = p->rows.cols;
    const line x = lines[X];
    const float scale = scale_for(p, find_largest(x, cols));
    float centre = 0;
    if (is_centred) {
        centre = load_values(x, 0, left_of(0, cols, WIDTH)).s0 * scale;
        centre += sum_distances(x, cols, scale, centre).x * p->per_col;
    }
    const float2 sums = sum_distances(x, cols, scale, centre);
    const float rest = is_centred ? sums.x * p->per_col : 0;
    const float factor = factor_for(p, scale, sums.y, rest);
    const float shift = is_centred ? -rest * factor : -0.0f;
    FOR_EACH_VECTOR(
        0, cols,
        finish(lines, (load_values(x, col, count) * scale - centre) * factor + shift, col, count));
}

ROW_KERNEL void norm(const ptl_cl_norm p, __global void *x, __global void *weight,
                     __global void *bias, __global void *out)
{
    const ptl_cl_rows *rows = &p.rows;
    const team t = find_team(rows);
    for (int row = 0; row < t.rows; row++) {
        const line lines[] = {line_of(rows, &t, X, x, row), line_of(rows, &t, WEIGHT, weight, row),
                              line_of(rows, &t, BIAS, bias, row), line_of(rows, &t, OUT, out, row)};
        run_row(&p, lines);
    }
}
