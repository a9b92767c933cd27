#include "taylor.h"

#include "bench/cli/cli.h"
#include "operands.h"
#include "tests/ops/taylor.h"
#include "verify.h"

enum { PAST_KEYS = 8 };

static void set_options(const work *task, op_call *call)
{
    call->options.taylor_attention.scale = task->alpha;
    call->options.taylor_attention.is_causal = task->is_causal;
}

static double zero(const work *task, int tensor, int64_t index)
{
    (void)task, (void)tensor, (void)index;
    return 0;
}

/* Each timed call has added its token to the state, so this starts again from a few known keys. */
static outcome restart_state(runner *self, job *current, int64_t set)
{
    op_call *call = &current->call;
    for (int i = 0; i < 2; i++) {
        portile_tensor *past = &call->tensors[TAYLOR_PAST_K + i];
        *past = call->tensors[TAYLOR_K + i];
        past->shape[past->rank - 2] = PAST_KEYS;
        for (int axis = 0; axis < past->rank - 2; axis++)
            past->strides[axis] *= PAST_KEYS;
        call->contents[TAYLOR_PAST_K + i] = operands_contents(current, TAYLOR_PAST_K + i);
    }
    must_have_memory(taylor_write_past_state(call, current->tables[TAYLOR_STATE]));
    return operands_write_table(self, current, TAYLOR_STATE, set);
}

/* A key's gradient sums over all queries, each of which sums over all keys. The reference can
 * afford that only if d_out is 0 outside the rows on which d_q is checked. */
static outcome thin_d_out(runner *self, job *current, int64_t set)
{
    const portile_dtype dtype = current->task.dtype;
    const int64_t dv = current->task.dv;
    void *d_out =
        must_allocate((size_t)current->set_stride[TAYLOR_OUT], (size_t)portile_dtype_size(dtype));
    sweep_random random = {1};
    for (int64_t i = 0, row; (row = verify_sampled_row(current, TAYLOR_D_Q, i)) >= 0; i++)
        for (int64_t col = 0; col < dv; col++)
            sweep_store(dtype, d_out, row * dv + col, sweep_random_normal(&random));
    current->tables[TAYLOR_OUT] = d_out;
    return operands_write_table(self, current, TAYLOR_OUT, set);
}

/* Twice the bounds of a product. */
static double gradient_norm_bound(portile_dtype dtype)
{
    static const double bounds[] = {
        [PORTILE_F32] = 1e-5, [PORTILE_F16] = 6e-4, [PORTILE_BF16] = 4.8e-3};
    return bounds[dtype];
}

/* clang-format off */
#define TOKENS " N={n} d={d} dv={v}"
#define Q_K_V_OUT "zhmd", "zhnd", "zhnv", "zhmv"
#define ON_MATRIX_UNITS .slack_for_16_bits = (TAYLOR_16_BIT_ERROR / TAYLOR_ERROR)
#define SHARED set_options, .has_costly_matrices = true, ON_MATRIX_UNITS

const operation taylor = {
    "taylor_attention", &op_taylor_attention, {Q_K_V_OUT}, TOKENS, SHARED, .tenfold = "mn"};
const operation taylor_shared = {
    "taylor_attention", &op_taylor_attention, {"zhmd", "__nd", "__nv", "zhmv"},
    " Hkv={_} M={m}" TOKENS, SHARED, .tenfold = "mn"};
const operation taylor_decoding = {
    "taylor_attention", &op_taylor_attention, {Q_K_V_OUT, "zhfw"}, TOKENS " state={_}", SHARED,
    .entry = zero, .float_tables = 1 << TAYLOR_STATE, .reload = restart_state};
const operation taylor_backward = {
    "taylor_attention_backward", &op_taylor_attention_backward,
    {Q_K_V_OUT, [TAYLOR_D_Q] = "zhmd", "zhnd", "zhnv"}, TOKENS, SHARED, .tenfold = "mn",
    .norm_bound = gradient_norm_bound, .reload = thin_d_out};
const operation k_cross_mm_backward = {
    "k_cross_mm_backward", &op_k_cross_mm_backward, {"zhkd", "zhkn", "zhmn", "zhkd", "zhkn"},
    " N={k} d={d} dv={n}", .tenfold = "k", .norm_bound = gradient_norm_bound, ON_MATRIX_UNITS};
/* clang-format on */
