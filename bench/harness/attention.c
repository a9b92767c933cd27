#include "attention.h"

#include "tests/ops/attention.h"

#include <math.h>

/* A prime, so it has no factor in common with a workload's number of pages. */
enum { PAGE_STEP = 7919 };

static void set_options(const work *task, op_call *call)
{
    call->options.attention.scale = task->alpha;
    call->options.attention.is_causal = task->is_causal;
}

/* The padding grows from none in the first sequence to almost half of the last. Pages lie
 * scattered, as in a cache that has long been in use. */
static double entry(const work *task, int tensor, int64_t index)
{
    if (tensor == ATTENTION_MASK)
        return index % task->n < task->n - index / task->n * task->n / (2 * task->z);
    if (tensor == ATTENTION_PAGE_TABLE)
        return (double)(index * PAGE_STEP % (task->z * task->n / task->page_size));
    return (double)task->n;
}

/* The backward pass is defined for any `out` and `lse`, so no forward pass has to run. This is the
 * lse to be expected of standard normal logits, which gives the weights their real sizes. */
static double expected_lse(const work *task, int tensor, int64_t index)
{
    (void)tensor;
    const double keys = (double)(task->is_causal ? index % task->m + 1 : task->n);
    return log(work_is_sparse(task) ? keys / task->keep_one_in : keys) + 0.5;
}

/* clang-format off */
#define SIZES " Hkv={g} M={m} N={n} d={d} dv={v}"
#define Q_K_V_OUT "zhmd", "zgnd", "zgnv", "zhmv"
#define SHARED set_options, .entry = entry, .norm_bound = attention_norm_bound, .has_costly_rows = true

const operation fused_attention = {
    "fused_attention", &op_attention, {Q_K_V_OUT}, SIZES, SHARED, .tenfold = "mn"};
const operation padded_attention = {
    "fused_attention", &op_attention, {Q_K_V_OUT, [ATTENTION_MASK] = "z__n"}, SIZES " padded={_}",
    SHARED, .tenfold = "mn"};
const operation sparse_attention = {
    "sparse_attention", &op_blocksparse_attention, {Q_K_V_OUT}, SIZES, SHARED, .tenfold = "mn",
    .layout = "mn"};
const operation decoding = {
    "fused_attention", &op_attention, {Q_K_V_OUT}, SIZES, SHARED, .tenfold = "n"};
const operation paged_decoding = {
    "fused_attention", &op_attention,
    {"zhmd", "Pgpd", "Pgpv", "zhmv", [ATTENTION_KEY_LENGTHS] = "z", [ATTENTION_PAGE_TABLE] = "zr"},
    SIZES " page={p}", SHARED, .tenfold = "n"};

#define BACKWARD \
    {Q_K_V_OUT, "zhm", [ATTENTION_D_OUT] = "zhmv", [ATTENTION_D_Q] = "zhmd", "zgnd", "zgnv"}, \
    SIZES, set_options, .tenfold = "mn", .entry = expected_lse, .float_tables = 1 << ATTENTION_LSE, \
    .norm_bound = attention_backward_norm_bound, .has_costly_rows = true

const operation attention_backward = {"attention_backward", &op_attention_backward, BACKWARD};
const operation sparse_attention_backward = {
    "sparse_attention_backward", &op_blocksparse_attention_backward, BACKWARD, .layout = "mn"};
/* clang-format on */
