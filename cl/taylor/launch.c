#include "launch.h"

#include "cl/runtime/buffers.h"
#include "cl/runtime/llvmpipe.h"
#include "src/core/taylor_marks.h"

#include <inttypes.h>
#include <math.h>

enum { SHORTEST_CAUSAL_SEGMENT = 128, WEIGHT_BYTES = 8, STATE_ALIGNMENT = 128 };
enum { MANY_KEYS = 1 << 20 };

/* Beyond this sum of squares, a query's features can matter although their last parts underflow. */
#define LARGEST_SQUARES_IN_PARTS 0x1p100f

static const ptl_matrix absent;

/* See features.cl. */
static int count_features(int width)
{
    const int quads = (int)ptl_max((width + 3) / 4, 1);
    return 16 * (quads * (quads + 1) / 2);
}

/* Once most states miss the cache, their traffic outweighs the direct terms of a segment twice as
 * long. That holds only where those are cheapest. */
static bool wants_longer_segments(const ptl_cl_taylor_programs *with, const ptl_taylor *problem)
{
    const int64_t matrices = problem->batch.count / problem->sharers;
    return with->unit == PTL_CL_WGMMA && with->parts == 2 && problem->width <= 16 &&
           problem->sharers == 1 && problem->keys > MANY_KEYS / matrices;
}

static ptl_cl_side side_of_keys(const ptl_taylor *problem)
{
    return (ptl_cl_side){&problem->k,
                         &problem->v,
                         &problem->key_mask,
                         problem->keys,
                         1,
                         1,
                         problem->key_mask.memory ? PTL_CL_BY_MASK : PTL_CL_UNWEIGHED};
}

/* Queries as the rows, and keys as the terms. */
static ptl_cl_sweep sweep_of_keys(const ptl_cl_device *device, const ptl_cl_taylor_programs *with,
                                  const ptl_taylor *problem)
{
    const int segment = device->forced.tiles_per_launch
                            ? SHORTEST_CAUSAL_SEGMENT
                            : ptl_cl_taylor_causal_segment(with->parts, problem->width);
    return (ptl_cl_sweep){
        .with = with,
        .batch = &problem->batch,
        .rows = {&problem->q, &absent, &absent, problem->queries, problem->sharers, problem->scale,
                 PTL_CL_UNWEIGHED},
        .terms = side_of_keys(problem),
        .state = &problem->state,
        .p = {.sharers = problem->sharers,
              .cols = problem->cols,
              .last_col = problem->cols,
              .width = problem->width,
              .features = count_features(problem->width),
              .segment_tokens = segment,
              .trusted_gain =
                  problem->state.memory ? ptl_cl_taylor_trusted_gain(&device->hardware) : 0,
              .trace = ptl_taylor_trace(device->hardware.keeps_subnormals),
              .incoming = problem->state.memory ? PTL_CL_TAYLOR_STATE : PTL_CL_NO_STATE,
              .is_causal = problem->is_causal,
              .is_direct = problem->keys <= (problem->is_causal ? segment : segment / 2),
              .is_never_careful =
                  device->hardware.is_llvmpipe && problem->keys > PTL_CL_LLVMPIPE_TAYLOR_TERMS,
              .most_cancellation = ptl_taylor_most_cancellation(problem->out.dtype),
              .largest_row_squares = PTL_TAYLOR_LARGEST_QUERY_SQUARES,
              .largest_term_squares =
                  with->unit == PTL_CL_FMA ? INFINITY : LARGEST_SQUARES_IN_PARTS}};
}

static portile_status require_workspace(const ptl_cl_device *device, int width, double bytes)
{
    if (bytes <= (double)device->workspace_limit)
        return PORTILE_OK;
    return ptl_fail(PORTILE_UNSUPPORTED,
                    "k is %d wide, and this call needs %.0f bytes of work space; the device's "
                    "workspace_bytes is %" PRId64,
                    width, bytes, device->workspace_limit);
}

/* Each round of matrices goes through all the sweeps. */
static portile_status launch_sweeps(ptl_cl_call *call, ptl_cl_sweep *sweeps, int count,
                                    int64_t weight_bytes)
{
    const int64_t matrices = sweeps->batch->count / sweeps->p.sharers;
    int64_t at_once = matrices, most_floats = 0;
    for (int i = 0; i < count; i++) {
        at_once = ptl_min(at_once, ptl_cl_plan_sweep(call->device, &sweeps[i], weight_bytes));
        most_floats = ptl_max(most_floats, sweeps[i].p.matrix_floats);
    }
    const int64_t bytes = at_once * (weight_bytes + most_floats * (int64_t)sizeof(float));
    PTL_TRY(ptl_cl_reserve_workspace(call->device, bytes));
    for (int64_t first = 0; first < matrices; first += at_once) {
        for (ptl_cl_sweep *each = sweeps; each < sweeps + count; each++) {
            each->p.first_matrix = first;
            each->p.matrices = ptl_min(at_once, matrices - first);
            each->p.states_offset = at_once * weight_bytes / (int64_t)sizeof(float);
            PTL_TRY(ptl_cl_launch_sweep(call, each));
        }
    }
    return PORTILE_OK;
}

/* Columns don't depend on each other, so they come in as many parts as the work space asks for. All
 * parts read the state's last column, so only the last writes it. */
portile_status ptl_cl_launch_taylor(ptl_cl_call *call, const ptl_cl_taylor_programs *with,
                                    const ptl_taylor *problem)
{
    const ptl_cl_device *device = call->device;
    ptl_taylor part = *problem;
    ptl_cl_sweep whole = sweep_of_keys(device, with, &part);
    if (wants_longer_segments(with, problem))
        whole.p.segment_tokens *= 2;
    whole.p.marking = PTL_CL_MARKS_BY_SAMPLE;
    whole.results[PTL_CL_ANSWER] = &part.out;
    const int64_t strip_bytes = ptl_cl_least_sweep_bytes(&whole, PTL_CL_STRIP_COLS);
    PTL_TRY(require_workspace(device, problem->width, (double)strip_bytes));
    /* That leaves room for more than the least count of slots. */
    const int64_t strips = device->workspace_limit / (4 * strip_bytes + 1);
    const int64_t most_cols = PTL_CL_STRIP_COLS * ptl_max(strips, 1);
    int64_t col = 0;
    do {
        ptl_cl_sweep sweep = whole;
        part.v.offset = problem->v.offset + col * problem->v.col_stride;
        part.out.offset = problem->out.offset + col * problem->out.col_stride;
        part.state.offset = problem->state.offset + col * problem->state.col_stride;
        sweep.p.last_col = problem->cols - col;
        sweep.p.cols = ptl_min(most_cols, sweep.p.last_col);
        sweep.p.exports = sweep.p.incoming && problem->keys > 0;
        sweep.p.exports_last_col = sweep.p.exports && sweep.p.cols == sweep.p.last_col;
        PTL_TRY(launch_sweeps(call, &sweep, 1, 0));
        col += most_cols;
    } while (col < problem->cols);
    return PORTILE_OK;
}

/* The first sweep weighs the queries and makes d_q. The second is the first with its sides
 * exchanged. Both take the same pairs directly, so a pair that the first trusted is safe in both.
 */
portile_status ptl_cl_launch_taylor_backward(ptl_cl_call *call, const ptl_cl_taylor_programs *with,
                                             const ptl_taylor_backward *problem)
{
    const ptl_taylor *forward = &problem->forward;
    ptl_cl_sweep sweeps[2] = {sweep_of_keys(call->device, with, forward)};
    ptl_cl_sweep *of_keys = &sweeps[0], *of_queries = &sweeps[1];
    ptl_cl_taylor *p = &of_keys->p;
    of_keys->rows.values = &forward->out;
    of_keys->rows.weighing = PTL_CL_BY_WORKSPACE;
    p->is_direct &= forward->is_causal || forward->queries <= p->segment_tokens / forward->sharers;
    p->largest_term_squares = PTL_TAYLOR_LARGEST_KEY_SQUARES;
    const ptl_matrix *gradients[] = {&problem->d_q, &problem->d_k, &problem->d_v};
    for (int i = 0; i < 3; i++)
        p->most_cancellation =
            fminf(p->most_cancellation, ptl_taylor_most_cancellation(gradients[i]->dtype));

    *of_queries = *of_keys;
    of_queries->rows = of_keys->terms;
    of_queries->terms = of_keys->rows;
    of_queries->p.incoming = PTL_CL_NO_STATE;
    of_queries->p.is_reversed = forward->is_causal;
    of_keys->p.marking = PTL_CL_MARKS_ALWAYS;
    of_keys->results[PTL_CL_WEIGH] = &problem->d_q;
    if (!with->configs[PTL_CL_WEIGH].makes_d_q)
        of_keys->results[PTL_CL_FACTOR_GRADIENTS] = &problem->d_q;
    of_queries->results[PTL_CL_VALUE_GRADIENTS] = &problem->d_v;
    of_queries->results[PTL_CL_FACTOR_GRADIENTS] = &problem->d_k;

    const double weight_bytes = STATE_ALIGNMENT * ceil(WEIGHT_BYTES * (double)forward->sharers *
                                                       (double)forward->queries / STATE_ALIGNMENT);
    const int64_t state_bytes = ptl_max(ptl_cl_least_sweep_bytes(of_keys, forward->cols),
                                        ptl_cl_least_sweep_bytes(of_queries, forward->cols));
    PTL_TRY(require_workspace(call->device, forward->width, weight_bytes + (double)state_bytes));
    return launch_sweeps(call, sweeps, 2, (int64_t)weight_bytes);
}

/* d_out is to these keys what the queries' state is to Taylor attention's. */
portile_status ptl_cl_launch_k_cross_backward(ptl_cl_call *call, const ptl_cl_taylor_programs *with,
                                              const ptl_k_cross_backward *problem)
{
    ptl_cl_sweep sweep = {
        .with = with,
        .batch = &problem->batch,
        .rows = {&problem->k, &problem->v, &absent, problem->tokens, 1, 1, PTL_CL_UNWEIGHED},
        .terms = {&problem->k, &problem->d_out, &absent, 0, 1, 1, PTL_CL_UNWEIGHED},
        .state = &problem->d_out,
        .p = {.sharers = 1,
              .cols = problem->cols,
              .width = problem->width,
              .features = count_features(problem->width),
              .incoming = PTL_CL_PAIRS_STATE,
              .is_direct = true}};
    if (problem->d_v.memory)
        sweep.results[PTL_CL_VALUE_GRADIENTS] = &problem->d_v;
    if (problem->d_k.memory)
        sweep.results[PTL_CL_FACTOR_GRADIENTS] = &problem->d_k;
    PTL_TRY(require_workspace(call->device, problem->width,
                              (double)ptl_cl_least_sweep_bytes(&sweep, problem->cols)));
    return launch_sweeps(call, &sweep, 1, 0);
}
