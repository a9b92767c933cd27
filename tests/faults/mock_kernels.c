/* As much of a few kernels as the library's tests of a device need. */
#include "mock.h"

#include "cl/attention/backward/arguments.h"
#include "cl/elementwise/arguments.h"
#include "cl/gemm/arguments.h"
#include "tests/sweep/numbers.h"

#include <math.h>

enum { MOST_ELEMENTS = 1 << 18 };

/* a, b and c are row-major, and c comes last. */
void mock_multiply(const void *arguments, void *memory)
{
    static float values[MOST_ELEMENTS];
    const ptl_cl_gemm p = *(const ptl_cl_gemm *)arguments;
    REQUIRE(p.c.offset + p.n <= MOST_ELEMENTS);
    for (int64_t i = 0; i < p.c.offset; i++)
        values[i] = (float)sweep_load(p.c_dtype, memory, i);
    for (int64_t i = 0; i < p.m; i++) {
        float *restrict sums = values + p.c.offset;
        for (int64_t j = 0; j < p.n; j++)
            sums[j] = 0;
        for (int64_t k = 0; k < p.k; k++) {
            const float a = values[p.a.offset + i * p.k + k];
            const float *restrict b = values + p.b.offset + k * p.n;
            for (int64_t j = 0; j < p.n; j++)
                sums[j] += a * b[j];
        }
        for (int64_t j = 0; j < p.n; j++)
            sweep_store(p.c_dtype, memory, p.c.offset + i * p.n + j, p.alpha * sums[j]);
    }
}

static void attend_row(const ptl_cl_attention *p, const float *values, int row, float *sums)
{
    const float *q = values + p->q.offset + row * p->width;
    float total = 0;
    memset(sums, 0, (size_t)p->cols * sizeof *sums);
    for (int key = 0; key <= row + p->keys - p->queries; key++) {
        float logit = 0;
        for (int i = 0; i < p->width; i++)
            logit += q[i] * values[p->k.offset + key * p->width + i];
        const float weight = expf(p->scale * logit);
        total += weight;
        for (int j = 0; j < p->cols; j++)
            sums[j] += weight * values[p->v.offset + key * p->cols + j];
    }
    for (int j = 0; j < p->cols; j++)
        sums[j] /= total;
}

/* One causal head, row-major and of one type. The faults repeat the same test thousands of times,
 * so its result is kept. */
void mock_attend(const void *arguments, void *memory)
{
    static float values[MOST_ELEMENTS];
    static int64_t known_offset;
    const ptl_cl_attention *p = arguments;
    const int64_t end = p->out.offset + (int64_t)p->queries * p->cols;
    REQUIRE(end <= MOST_ELEMENTS);
    if (known_offset != p->out.offset) {
        for (int64_t i = 0; i < p->out.offset; i++)
            values[i] = (float)sweep_load(p->out_dtype, memory, i);
        for (int row = 0; row < p->queries; row++)
            attend_row(p, values, row, values + p->out.offset + row * p->cols);
        known_offset = p->out.offset;
    }
    for (int64_t i = p->out.offset; i < end; i++)
        sweep_store(p->out_dtype, memory, i, values[i]);
}

static ptl_cl_statistics statistics;

void mock_find_statistics(const void *arguments)
{
    statistics = *(const ptl_cl_statistics *)arguments;
}

/* The held rows are keys if there is a second result. The test's `out` is 0. */
static void differentiate_row(const ptl_cl_gradients *g, const float *floats, float *values,
                              int row)
{
    const ptl_cl_attention *p = &g->side;
    float *first = values + p->out.offset + row * p->width;
    float *second = values + g->second.offset + row * p->width;
    const int end = g->has_second ? p->keys : row + p->keys - p->queries + 1;
    for (int other = g->has_second ? row : 0; other < end; other++) {
        const float *k = values + p->k.offset + other * p->width;
        const float *v = values + p->v.offset + other * p->width;
        const int query = g->has_second ? other : row;
        float logit = 0;
        float excess = floats[statistics.d_lse.offset + query];
        for (int i = 0; i < p->width; i++) {
            logit += values[p->q.offset + row * p->width + i] * k[i];
            excess += values[g->partner.offset + row * p->width + i] * v[i];
        }
        const float weight = expf(p->scale * logit - floats[statistics.lse.offset + query]);
        for (int i = 0; i < p->width; i++)
            first[i] += weight * excess * p->scale * k[i];
        for (int i = 0; g->has_second && i < p->width; i++)
            second[i] += weight * v[i];
    }
}

/* As mock_attend(), with the results after the inputs. */
void mock_differentiate(const void *arguments, void *memory)
{
    static float kept[2][2 * MOST_ELEMENTS];
    static int64_t known_offsets[2];
    const ptl_cl_gradients *g = arguments;
    const ptl_cl_attention *p = &g->side;
    float *values = kept[g->has_second];
    const int64_t end = p->out.offset + (int64_t)p->queries * p->width * (1 + g->has_second);
    REQUIRE(end <= 2 * MOST_ELEMENTS);
    if (known_offsets[g->has_second] != p->out.offset) {
        for (int64_t i = 0; i < end; i++)
            values[i] = i < p->out.offset ? (float)sweep_load(p->out_dtype, memory, i) : 0;
        for (int row = 0; row < p->queries; row++)
            differentiate_row(g, memory, values, row);
        known_offsets[g->has_second] = p->out.offset;
    }
    for (int64_t i = p->out.offset; i < end; i++)
        sweep_store(p->out_dtype, memory, i, values[i]);
}

void mock_copy_vector(const void *arguments, const void *from, void *to)
{
    const ptl_cl_elementwise *p = arguments;
    if (p->kind != PTL_CL_COPY || p->rows > 1 || p->a.dtype != PTL_CL_F32 ||
        p->out.dtype != PTL_CL_F32)
        return;
    for (int64_t i = 0; i < p->cols; i++)
        ((float *)to)[p->out.offset + i * p->out.across_stride] =
            ((const float *)from)[p->a.offset + i * p->a.across_stride];
}
