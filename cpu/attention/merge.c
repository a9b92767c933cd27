/* merge_attention: each row is a mean of the two sides, weighted by their denominators. */
#include "cpu/operations.h"
#include "src/core/report.h"

#include <math.h>

enum { CHUNK = 512, ELEMENTS_PER_WORKER = 1 << 15, ELEMENTS_PER_ROW = 64 };

typedef struct call {
    const ptl_merge_attention *problem;
    const ptl_cpu_unit *unit;
} call;

/* One matrix of each tensor. */
typedef struct matrices {
    ptl_cpu_view outs[2], lses[2], out, lse;
} matrices;

static ptl_cpu_view view_of(const ptl_merge_attention *problem, const ptl_matrix *matrix,
                            bool exists, int64_t index)
{
    if (!exists)
        return (ptl_cpu_view){0};
    return ptl_cpu_view_of_matrix(matrix, ptl_offset_in_batch(&problem->batch, matrix, index), 0,
                                  0);
}

static matrices matrices_at(const ptl_merge_attention *p, int64_t index)
{
    const bool has_cols = p->cols > 0;
    return (matrices){
        {view_of(p, &p->out_a, has_cols, index), view_of(p, &p->out_b, has_cols, index)},
        {view_of(p, &p->lse_a, true, index), view_of(p, &p->lse_b, true, index)},
        view_of(p, &p->out, has_cols, index),
        view_of(p, &p->lse, p->lse.memory, index)};
}

static void merge_row(const call *c, const matrices *m, int64_t row)
{
    float lses[2];
    float weights[2];
    for (int i = 0; i < 2; i++)
        lses[i] = ptl_cpu_load(ptl_cpu_element(&m->lses[i], row, 0), PORTILE_F32);
    const float base = lses[0] > lses[1] ? lses[0] : lses[1];
    for (int i = 0; i < 2; i++) {
        const float exponent = lses[i] - base;
        /* A subnormal weight would be slow. */
        weights[i] = lses[i] == -INFINITY || exponent < -69 ? 0 : expf(exponent);
    }
    const float sum = weights[0] + weights[1];

    for (int64_t first = 0; first < c->problem->cols; first += CHUNK) {
        const int count = (int)ptl_min(c->problem->cols - first, CHUNK);
        float sides[2][CHUNK];
        for (int i = 0; i < 2; i++) {
            const ptl_cpu_view from = ptl_cpu_view_from(&m->outs[i], row, first);
            if (lses[i] == -INFINITY)
                memset(sides[i], 0, (size_t)count * sizeof(float));
            else
                c->unit->pack(&from, 1, count, sides[i], 0);
        }
        const float of_a = sum == 0 ? 0 : weights[0] / sum;
        const float of_b = sum == 0 ? 0 : weights[1] / sum;
        for (int col = 0; col < count; col++)
            sides[0][col] = sides[0][col] * of_a + sides[1][col] * of_b;
        const ptl_cpu_view to = ptl_cpu_view_from(&m->out, row, first);
        c->unit->epilogue(sides[0], 0, 1, count, (ptl_cpu_scale){1, 0}, &to);
    }
    if (m->lse.data)
        ptl_cpu_store(ptl_cpu_element(&m->lse, row, 0), PORTILE_F32,
                      sum == 0 ? -INFINITY : base + logf(sum));
}

static void merge_rows(const void *context, int worker, int64_t first, int64_t end)
{
    (void)worker;
    const call *c = context;
    const int64_t rows = c->problem->rows;
    while (first < end) {
        const matrices m = matrices_at(c->problem, first / rows);
        for (int64_t row = first % rows; row < rows && first < end; row++, first++)
            merge_row(c, &m, row);
    }
}

portile_status ptl_cpu_merge_attention(void *state, const ptl_merge_attention *problem,
                                       const portile_cl_events *events)
{
    (void)events;
    ptl_cpu_device *device = state;
    const call c = {problem, &device->unit};
    const int64_t rows = problem->batch.count * problem->rows;
    const double useful =
        (double)rows * (double)(problem->cols + ELEMENTS_PER_ROW) / ELEMENTS_PER_WORKER;
    const int workers = (int)fmax(1, fmin(ptl_cpu_device_threads(device), useful));
    ptl_note_kernel(device->unit.tile.unit, "merge_attention");
    ptl_cpu_device_lock(device);
    ptl_cpu_pool_run(&device->pool, &(ptl_cpu_job){merge_rows, &c, rows, workers});
    ptl_cpu_device_unlock(device);
    return PORTILE_OK;
}
