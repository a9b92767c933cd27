/* As much of Taylor attention's kernels as their self-test needs: one causal head, or the gradients
 * of k_cross_mm, with row-major tensors in one buffer and results in f32. */
#include "mock.h"

#include "cl/taylor/arguments.h"
#include "tests/sweep/numbers.h"

enum { MOST_TOKENS = 256, MOST_COLS = 64 };

typedef float table[MOST_TOKENS][MOST_COLS];

static table q, k, v, d_out, out, d_q, d_k, d_v;
static int64_t pairs_offset;

static void load(table to, portile_dtype dtype, const void *memory, int64_t offset, int64_t rows,
                 int64_t cols)
{
    REQUIRE(rows <= MOST_TOKENS && cols <= MOST_COLS);
    for (int64_t i = 0; i < rows * cols; i++)
        to[i / cols][i % cols] = (float)sweep_load(dtype, memory, offset + i);
}

static float dot(const float *x, const float *y, int64_t count)
{
    float sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += x[i] * y[i];
    return sum;
}

static void add(float *restrict to, float factor, const float *from, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] += factor * from[i];
}

static void attend(const ptl_cl_taylor *p, float scale, int m, bool is_backward)
{
    float slopes[MOST_TOKENS], weights[MOST_TOKENS], total = 0;
    for (int n = 0; n <= m; n++) {
        slopes[n] = 1 + scale * dot(q[m], k[n], p->width);
        total += weights[n] = (1 + slopes[n] * slopes[n]) / 2;
    }
    for (int n = 0; n <= m; n++)
        add(out[m], weights[n] / total, v[n], p->cols);
    const float mean = dot(d_out[m], out[m], p->cols);
    for (int n = 0; is_backward && n <= m; n++) {
        const float d_dot = scale * slopes[n] * (dot(d_out[m], v[n], p->cols) - mean) / total;
        add(d_q[m], d_dot, k[n], p->width);
        add(d_k[n], d_dot, q[m], p->width);
        add(d_v[n], weights[n] / total, d_out[m], p->cols);
    }
}

static void cross(const ptl_cl_taylor *p, int n)
{
    for (int i = 0, pair = 0; i < p->width; i++) {
        for (int j = i + 1; j < p->width; j++, pair++) {
            const float d_pair = 2 * dot(d_out[pair], v[n], p->cols);
            d_k[n][i] += d_pair * k[n][j];
            d_k[n][j] += d_pair * k[n][i];
            add(d_v[n], 2 * k[n][i] * k[n][j], d_out[pair], p->cols);
        }
    }
}

static void work_out(const ptl_cl_taylor *p, portile_dtype dtype, const void *memory)
{
    const bool has_pairs = p->incoming == PTL_CL_PAIRS_STATE;
    const ptl_cl_tokens *keys = p->is_reversed || has_pairs ? &p->rows : &p->terms;
    const ptl_cl_tokens *queries = p->is_reversed ? &p->terms : &p->rows;
    const bool is_backward = queries->weighing == PTL_CL_BY_WORKSPACE;
    load(k, dtype, memory, keys->factors.offset, keys->count, p->width);
    load(v, dtype, memory, keys->values.offset, keys->count, p->cols);
    load(q, dtype, memory, queries->factors.offset, queries->count, p->width);
    if (has_pairs)
        load(d_out, PORTILE_F32, memory, pairs_offset, p->width * (p->width - 1) / 2, p->cols);
    else if (is_backward)
        load(d_out, dtype, memory, queries->values.offset, queries->count, p->cols);
    table *const results[] = {&out, &d_q, &d_k, &d_v};
    for (int i = 0; i < 4; i++)
        memset(results[i], 0, sizeof(table));
    for (int token = 0; token < keys->count; token++) {
        if (has_pairs)
            cross(p, token);
        else
            attend(p, queries->power * queries->mantissa, token, is_backward);
    }
}

void mock_scan_taylor_state(const void *arguments)
{
    pairs_offset = ((const ptl_cl_taylor *)arguments)->out.offset;
}

void mock_run_taylor(const void *arguments, bool makes_factors, portile_dtype dtype, void *memory)
{
    const ptl_cl_taylor *p = arguments;
    const bool is_of_keys = p->is_reversed || p->incoming == PTL_CL_PAIRS_STATE;
    work_out(p, dtype, memory);
    table *const results[2][2] = {{&out, &d_q}, {&d_v, &d_k}};
    const int64_t cols = makes_factors ? p->width : p->cols;
    for (int64_t row = 0; row < p->rows.count; row++)
        memcpy((float *)memory + p->out.offset + row * cols,
               (*results[is_of_keys][makes_factors])[row], (size_t)cols * sizeof(float));
}
