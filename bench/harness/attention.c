#include "attention.h"

#include "tests/ops/attention.h"

/* A prime, so it has no factor in common with a workload's number of pages. */
enum { PAGE_STEP = 7919 };

static void set_options(const work *task, op_call *call)
{
    call->options.attention.scale = task->alpha;
    call->options.attention.is_causal = task->is_causal;
}

/* The padding grows from none in the first sequence to almost half of the last. Pages lie
 * scattered, as in a cache that has long been in use. */
static int64_t entry(const work *task, int tensor, int64_t index)
{
    if (tensor == ATTENTION_MASK)
        return index % task->n < task->n - index / task->n * task->n / (2 * task->z);
    if (tensor == ATTENTION_PAGE_TABLE)
        return index * PAGE_STEP % (task->z * task->n / task->page_size);
    return task->n;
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
/* clang-format on */
