/* The gradients of k_cross_mm. Its d_out serves as a state with the pairs for features, from which
 * the tokens get their d_v and d_k as Taylor attention's keys do. */
#include "cpu/operations.h"
#include "cpu/taylor/keys.h"
#include "src/core/report.h"

enum { PAIR_ORDERS = 2 /* each pair i < j also stands for j, i */ };

static void answer_tokens(ptl_cpu_taylor_task *task, int64_t only_sharer, int64_t chunk,
                          float *no_state) // NOLINT(readability-non-const-parameter)
{
    (void)only_sharer;
    (void)no_state;
    const ptl_k_cross_backward *p = task->call;
    ptl_cpu_taylor_work *work = &task->work;
    const ptl_cpu_view k = ptl_cpu_taylor_view(&p->batch, &p->k, task->tile, 0);
    ptl_cpu_taylor_load_lanes(work, &k, ptl_cpu_taylor_chunk(chunk, p->tokens));
    ptl_cpu_taylor_make_factors(work, 1);
    ptl_cpu_taylor_clear_results(work, work->d_by_values, p->width + 1);

    const bool has_pairs = work->shape->features > 0;
    for (int64_t col = 0; col < p->cols && (has_pairs || p->d_v.memory); col += work->cols) {
        work->cols = (int)ptl_min(work->shape->tile_cols, p->cols - col);
        const ptl_cpu_taylor_state d_out = {
            .values = ptl_cpu_taylor_view(&p->batch, &p->d_out, task->tile, col),
            .is_empty = !has_pairs};
        if (p->d_k.memory) {
            const ptl_cpu_view v = ptl_cpu_taylor_view(&p->batch, &p->v, task->tile, col);
            ptl_cpu_taylor_load_lane_values(work, &v);
            ptl_cpu_taylor_differentiate_values(work, &d_out, NULL);
        }
        if (p->d_v.memory) {
            const ptl_cpu_view d_v = ptl_cpu_taylor_view(&p->batch, &p->d_v, task->tile, col);
            ptl_cpu_taylor_answer(work, &d_out);
            ptl_cpu_taylor_store_results(work, work->sums, work->cols, PAIR_ORDERS, NULL, &d_v);
        }
    }
    if (p->d_k.memory) {
        const ptl_cpu_view d_k = ptl_cpu_taylor_view(&p->batch, &p->d_k, task->tile, 0);
        ptl_cpu_taylor_store_results(work, work->d_by_values + PTL_CPU_TAYLOR_STRIDE, p->width,
                                     PAIR_ORDERS, NULL, &d_k);
    }
}

portile_status ptl_cpu_k_cross_backward(void *state, const ptl_k_cross_backward *problem,
                                        const portile_cl_events *events)
{
    (void)events;
    ptl_cpu_device *device = state;
    const ptl_cpu_taylor_shape shape =
        ptl_cpu_taylor_shape_of(&device->unit, PTL_CPU_K_CROSS_BACKWARD, problem->width,
                                (int)ptl_min(problem->cols, PTL_CPU_TAYLOR_MAX_TILE_COLS));
    const int gradients = (problem->d_k.memory != NULL) + (problem->d_v.memory != NULL);
    const double tiles_across = (double)ptl_ceil_div(problem->cols, shape.tile_cols);
    const ptl_cpu_taylor_sweep sweep = {
        .shape = &shape,
        .call = problem,
        .tiles = problem->batch.count,
        .chunks = ptl_cpu_taylor_chunks(problem->tokens),
        .sharers = 1,
        .chunk_cost = gradients * tiles_across * ptl_cpu_taylor_state_cost(&shape, problem->tokens),
        .answer = answer_tokens};
    ptl_note_kernel(device->unit.tile.unit, "k_cross backward");
    return ptl_cpu_taylor_run_alone(device, &sweep);
}
