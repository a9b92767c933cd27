#include "cpu/attention/state.h"

#include <math.h>

enum { BASE, SUM };

/* exp(x) for x <= 0, with the same floor as the kernels' weights. */
static float factor_of(float x)
{
    if (x == 0)
        return 1;
    return x < -69 ? 0 : expf(x);
}

void ptl_cpu_clear_states(int rows, int cols, float *states)
{
    for (int r = 0; r < rows; r++)
        states[r * ptl_cpu_state_floats(cols) + cols + SUM] = 0;
}

static void add_state(const float *restrict from, int cols, float *restrict to)
{
    if (to[cols + SUM] == 0) {
        memcpy(to, from, (size_t)(cols + 2) * sizeof *to);
        return;
    }
    const float base = fmaxf(from[cols + BASE], to[cols + BASE]);
    const float from_factor = factor_of(from[cols + BASE] - base);
    const float to_factor = factor_of(to[cols + BASE] - base);
    for (int c = 0; c < cols; c++)
        to[c] = to[c] * to_factor + from[c] * from_factor;
    to[cols + BASE] = base;
    to[cols + SUM] = to[cols + SUM] * to_factor + from[cols + SUM] * from_factor;
}

void ptl_cpu_add_states(const float *from, int rows, int cols, float *to)
{
    const int64_t stride = ptl_cpu_state_floats(cols);
    for (int r = 0; r < rows; r++, from += stride, to += stride) {
        if (from[cols + SUM] != 0)
            add_state(from, cols, to);
    }
}

static void write_row(const ptl_cpu_row_block *block, const ptl_cpu_unit *unit, ptl_cpu_row row,
                      const float *state)
{
    static const float zeros[PTL_ATTENTION_MAX_WIDTH];
    const ptl_attention *problem = block->problem;
    const ptl_matrix *sinks = &problem->sinks;
    float sink = -INFINITY;
    if (sinks->memory)
        sink = ptl_cpu_load(ptl_cpu_view_of_matrix(sinks, sinks->offset, row.head, 0).data,
                            sinks->dtype);
    float sum = state[problem->cols + SUM];
    float alpha = block->sequence.is_bad ? NAN : 1;
    float lse = sink * alpha;
    if (sum == 0) {
        state = zeros;
    } else {
        float base = state[problem->cols + BASE];
        if (sinks->memory) {
            const float raised = fmaxf(base, sink);
            alpha = expf(base - raised);
            sum = sum * alpha + expf(sink - raised);
            base = raised;
        }
        alpha /= sum;
        lse = problem->lse.memory ? base + logf(sum) : 0;
    }
    if (problem->cols > 0) {
        const ptl_cpu_view out = ptl_cpu_view_of_row(block, &problem->out, row);
        unit->epilogue(state, 0, 1, problem->cols, (ptl_cpu_scale){alpha, 0}, &out);
    }
    if (problem->lse.memory)
        ptl_cpu_store(ptl_cpu_view_of_row(block, &problem->lse, row).data, PORTILE_F32, lse);
}

void ptl_cpu_write_results(const ptl_cpu_row_block *block, const ptl_cpu_unit *unit, int first_row,
                           int rows, const float *states)
{
    ptl_cpu_row row = ptl_cpu_row_of(block, first_row);
    for (int r = 0; r < rows; r++, ptl_cpu_next_row(block, &row))
        write_row(block, unit, row, states + r * ptl_cpu_state_floats(block->problem->cols));
}
