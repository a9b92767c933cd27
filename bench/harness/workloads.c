/* The operations that are timed, and their workloads. Stored results refer to a workload by name,
 * so a name keeps its sizes for good. */
#include "workloads.h"

#include "attention.h"
#include "bench/cli/cli.h"
#include "shape_sets.h"
#include "sparse_layer.h"
#include "taylor.h"

#include <string.h>

enum { LARGEST_SIDE = 1000000000 };

static void set_matmul(const work *task, op_call *call)
{
    call->options.matmul.alpha = task->alpha;
    call->options.matmul.precision = task->precision;
}

static void set_gelu(const work *task, op_call *call)
{
    set_matmul(task, call);
    call->options.matmul.activation = PORTILE_ACTIVATION_GELU;
}

static void set_silu(const work *task, op_call *call)
{
    set_matmul(task, call);
    call->options.matmul.activation = PORTILE_ACTIVATION_SILU;
}

static void set_k_cross_mm(const work *task, op_call *call)
{
    call->options.k_cross_mm.precision = task->precision;
}

static void set_sparse_gemm(const work *task, op_call *call)
{
    call->options.blocksparse_matmul.alpha = task->alpha;
    call->options.blocksparse_matmul.precision = task->precision;
    call->options.blocksparse_matmul.trans_a = task->trans_a;
    call->options.blocksparse_matmul.trans_b = task->trans_b;
}

static void set_softmax(const work *task, op_call *call)
{
    call->options.softmax.scale = task->alpha;
    call->options.softmax.is_causal = task->is_causal;
}

static void interleave(const work *task, op_call *call)
{
    (void)task;
    call->options.rotary.is_interleaved = true;
}

/* The step is a prime, so each row of a standard workload is taken once. */
static double scattered_row(const work *task, int tensor, int64_t index)
{
    (void)tensor;
    return (double)(index * 7919 % task->m);
}

/* clang-format off */
#define MN " M={m} N={n}"
#define MNK MN " K={k}"
#define TOKENS " N={n} d={d} dv={v}"
#define Q_K_V_OUT "zhmd", "zhnd", "zhnv", "zhmv"
#define BLOCKS "zsbb"
#define SPARSE_GEMM(which, sides) MNK, set_sparse_gemm, \
    .layout = (sides), .mode = PORTILE_##which, .dense = &matmul, .is_gemm = true

const operation plain_add = {
    "add", &op_add, {"012", "012", "012"}, "x{0}x{1}x{2}", .tenfold = "0", .moves_memory = true};
static const operation row_add = {
    "add", &op_add, {"01", "_1", "01"}, "x{0}x{1} b_rows={_}", .tenfold = "0", .moves_memory = true};
static const operation mul = {
    "mul", &op_mul, {"mn", "mn", "mn"}, MN, .moves_memory = true};
static const operation rms_norm = {
    "rms_norm", &op_rms_norm, {"mn", "n", "mn"}, MN, .moves_memory = true};
static const operation layer_norm = {
    "layer_norm", &op_layer_norm, {"mn", "n", "n", "mn"}, MN, .moves_memory = true};
static const operation rotary = {
    "rotary", &op_rotary, {"zhmn", "mk", "mk", "zhmn"}, MN " r={k}", .moves_memory = true};
static const operation interleaved_rotary = {
    "rotary", &op_rotary, {"zhmn", "mk", "mk", "zhmn"}, MN " r={k} interleaved={_}", interleave,
    .moves_memory = true};
static const operation take = {
    "take", &op_take, {"mn", "m", "mn"}, MN, .entry = scattered_row, .moves_memory = true};
const operation matmul = {
    "matmul", &op_matmul, {"zhmk", "zhkn", "zhmn"}, MNK, set_matmul, .is_gemm = true};
static const operation gelu_matmul = {
    "gelu_matmul", &op_matmul, {"zhmk", "zhkn", "zhmn", "n"}, MNK, .set_options = set_gelu};
static const operation silu_matmul = {
    "silu_matmul", &op_matmul, {"zhmk", "zhkn", "zhmn", "n"}, MNK, .set_options = set_silu};
static const operation k_cross_mm = {
    "k_cross_mm", &op_k_cross_mm, {"zhkd", "zhkn", "zhmn"}, " N={k} d={d} dv={n}", set_k_cross_mm,
    .tenfold = "k", .is_gemm = true, .has_pairs = true};
static const operation sdd = {
    "sdd", &op_blocksparse_matmul, {"zhmk", "zhkn", BLOCKS}, SPARSE_GEMM(SDD, "mn")};
static const operation dsd = {
    "dsd", &op_blocksparse_matmul, {BLOCKS, "zhkn", "zhmn"}, SPARSE_GEMM(DSD, "mk")};
static const operation dds = {
    "dds", &op_blocksparse_matmul, {"zhmk", BLOCKS, "zhmn"}, SPARSE_GEMM(DDS, "kn")};
static const operation softmax = {
    "softmax", &op_softmax, {"zhmn", "zhmn"}, MN, set_softmax, .moves_memory = true};
static const operation softmax_backward = {
    "softmax_backward", &op_softmax_backward, {"zhmn", "zhmn", "zhmn"}, MN, set_softmax,
    .moves_memory = true};
static const operation sparse_softmax = {
    "softmax_sparse", &op_blocksparse_softmax, {BLOCKS, BLOCKS}, MN, set_softmax,
    .layout = "mn", .dense = &softmax, .moves_memory = true};
static const operation dense_layer = {
    "attention", &dense_layer_record, {Q_K_V_OUT}, TOKENS, .set_options = set_softmax};
static const operation sparse_layer = {
    "sparse_layer", &sparse_layer_record, {Q_K_V_OUT, BLOCKS}, TOKENS, set_softmax,
    .layout = "mn", .dense = &dense_layer, .extra_roundings = 2};

#define SIZES(kind, type, Z, H, M, N, K) \
    .op = &(kind), .dtype = PORTILE_##type, .z = (Z), .h = (H), .m = (M), .n = (N), .k = (K)
#define DENSE(type, Z, H, M, N, K) {SIZES(matmul, type, Z, H, M, N, K), .alpha = 1}
#define PAIRS(kind, type, Z, N, D, DV) \
    {SIZES(kind, type, Z, 1, (D) * ((D) - 1) / 2, DV, N), .d = (D), .alpha = 1}
#define K_CROSS(...) PAIRS(k_cross_mm, __VA_ARGS__)
#define SPARSE(mode, Z, H, M, N, K, side, odds) \
    {SIZES(mode, F16, Z, H, M, N, K), .alpha = 1, .block = (side), .keep_one_in = (odds)}
#define SPARSE_FLOATS(M, N, K) \
    {SIZES(dsd, F32, 1, 1, M, N, K), .alpha = 1, .block = 32, .keep_one_in = 4}
#define SCORES(Z, H, tokens) \
    {SIZES(matmul, F16, Z, H, tokens, tokens, 64), .trans_b = true, .alpha = 0.125f}
#define SPARSE_SCORES(Z, H, tokens) \
    {SIZES(sdd, F16, Z, H, tokens, tokens, 64), .trans_b = true, .alpha = 1, .block = 64, \
     .keep_one_in = 8}
#define ADD(...) {.op = &plain_add, .dtype = PORTILE_F32, .dims = {__VA_ARGS__}}
#define ADD_TURNED(side) \
    {.op = &plain_add, .dtype = PORTILE_F32, .dims = {side, side}, .trans_b = true}
#define ADD_ROW(side) {.op = &row_add, .dtype = PORTILE_F32, .dims = {side, side}}
#define TURNED(side, a, b) \
    {SIZES(matmul, F16, 1, 1, side, side, side), .trans_a = (a), .trans_b = (b), .alpha = 1}
#define STRUCTURED(side, kind) \
    {SIZES(dsd, F16, 1, 1, side, side, side), .alpha = 1, .block = 64, .kept = SPARSITY_##kind}
#define ROWS(kind, type, Z, H, M, N, scale) {SIZES(kind, type, Z, H, M, N, 0), .alpha = (scale)}
#define SPARSE_ROWS(Z, H, tokens) \
    {SIZES(sparse_softmax, F16, Z, H, tokens, tokens, 0), .alpha = 0.125f, .block = 64, \
     .keep_one_in = 8}
#define SPARSE_LAYER(Z, H, tokens) \
    {SIZES(sparse_layer, F16, Z, H, tokens, tokens, 0), .d = 64, .dv = 64, .alpha = 0.125f, \
     .is_causal = true, .block = 64, .kept = SPARSITY_CAUSAL_WINDOW}
#define TAYLOR(kind, type, Z, H, M, N, D, DV, causal) \
    {SIZES(kind, type, Z, H, M, N, 0), .d = (D), .dv = (DV), .alpha = SCALE_##D, \
     .is_causal = (causal)}
/* The scale is 1/sqrt(d). */
#define HEADS(kind, type, Z, H, HKV, M, N, D, ...) \
    {SIZES(kind, type, Z, H, M, N, 0), .key_heads = (HKV), .d = (D), .dv = (D), \
     .alpha = SCALE_##D, __VA_ARGS__}
#define SCALE_16 0.25f
#define SCALE_32 0.176776695f
#define SCALE_64 0.125f
#define SCALE_80 0.111803399f
#define SCALE_96 0.102062073f
#define SCALE_128 0.0883883476f
#define SCALE_256 0.0625f

/* A full size, and then a small one. */
#define CUBE(type, side, small) \
    DENSE(type, 1, 1, side, side, side), DENSE(type, 1, 1, small, small, small)
/* The scale keeps the sums where the activation bends. */
#define FUSED_CUBE(kind) \
    {SIZES(kind, BF16, 1, 1, 4096, 4096, 4096), .alpha = 0x1p-6f}, \
    {SIZES(kind, BF16, 1, 1, 512, 512, 512), .alpha = 0x1p-4f}
#define SPARSE_CUBE(mode, side) \
    SPARSE(mode, 1, 1, 4096, 4096, 4096, side, 4), SPARSE(mode, 1, 1, 1024, 1024, 1024, side, 4)
#define ATTEND(kind, type, Z, H, tokens, small, D, ...) \
    HEADS(kind, type, Z, H, H, tokens, tokens, D, __VA_ARGS__), \
    HEADS(kind, type, (Z) > 1 ? 2 : 1, 2, 2, small, small, D, __VA_ARGS__)
#define PROMPT(type, Z, H, tokens, small, D, causal) \
    ATTEND(fused_attention, type, Z, H, tokens, small, D, .is_causal = (causal))
#define BACKWARD(type, Z, H, tokens, small, D, causal) \
    ATTEND(attention_backward, type, Z, H, tokens, small, D, .is_causal = (causal))
#define EIGHTH(Z, tokens, D, side) \
    ATTEND(sparse_attention, BF16, Z, 16, tokens, 2048, D, .block = (side), .keep_one_in = 8)
#define DECODE(kind, type, Z, keys, page) \
    HEADS(kind, type, Z, 32, 8, 1, keys, 128, .page_size = (page)), \
    HEADS(kind, type, (Z) > 1 ? 2 : 1, 32, 8, 1, 1024, 128, .page_size = (page))
#define WIDE_ROWS(kind) {SIZES(kind, BF16, 1, 1, 32768, 4096, 0)}, {SIZES(kind, BF16, 1, 1, 8192, 4096, 0)}
#define TURNS(kind) {SIZES(kind, BF16, 8, 32, 4096, 128, 64)}, {SIZES(kind, BF16, 2, 32, 4096, 128, 64)}
#define LINEAR(kind, type, small_heads, D, causal) \
    TAYLOR(kind, type, 1, 16, 32768, 32768, D, 64, causal), \
    TAYLOR(kind, type, 1, small_heads, 4096, 4096, D, 64, causal)

static const workload standard[] = {
    {"attention-d128",        PROMPT(BF16, 4, 16, 4096, 1024, 128, false), CPU_ON_REQUEST},
    {"attention-d128-causal", PROMPT(BF16, 4, 16, 4096, 1024, 128, true),  CPU_SMALL},
    {"attention-d64",         PROMPT(BF16, 4, 16, 4096, 1024, 64, false),  CPU_ON_REQUEST},
    {"attention-d64-causal",  PROMPT(BF16, 4, 16, 4096, 1024, 64, true),   CPU_ON_REQUEST},
    {"attention-long",        PROMPT(BF16, 1, 16, 16384, 2048, 128, true), CPU_ON_REQUEST},
    {"attention-short",       PROMPT(BF16, 32, 12, 512, 512, 64, false),   CPU_ON_REQUEST},
    {"attention-d80",         PROMPT(BF16, 4, 16, 4096, 1024, 80, false),  CPU_ON_REQUEST},
    {"attention-d96",         PROMPT(BF16, 4, 16, 4096, 1024, 96, false),  CPU_ON_REQUEST},
    {"attention-d256",        PROMPT(BF16, 4, 8, 4096, 1024, 256, false),  CPU_ON_REQUEST},
    {"attention-ragged",      PROMPT(BF16, 4, 16, 3001, 777, 128, false),  CPU_ON_REQUEST},
    {"attention-padded", ATTEND(padded_attention, BF16, 4, 16, 4096, 1024, 128, .is_causal = false),
     CPU_ON_REQUEST},
    {"attention-f16",         PROMPT(F16, 4, 16, 4096, 1024, 128, false),  CPU_ON_REQUEST},
    {"attention-f16-causal",  PROMPT(F16, 4, 16, 4096, 1024, 64, true),    CPU_ON_REQUEST},
    {"attention-f32",         PROMPT(F32, 4, 16, 4096, 1024, 64, false),   CPU_ON_REQUEST},
    {"attention-8k",          PROMPT(BF16, 1, 8, 8192, 512, 128, true),    CPU_ON_REQUEST},
    {"attention-80k",         PROMPT(BF16, 1, 8, 81920, 5120, 128, true),  CPU_ON_REQUEST},
    {"attention-decode",       DECODE(decoding, BF16, 32, 8192, 0),        CPU_ON_REQUEST},
    {"attention-decode-one",   DECODE(decoding, BF16, 1, 32768, 0),        CPU_ON_REQUEST},
    {"attention-decode-paged", DECODE(paged_decoding, BF16, 32, 8192, 16), CPU_ON_REQUEST},
    {"attention-decode-f16",   DECODE(decoding, F16, 32, 8192, 0),         CPU_ON_REQUEST},
    {"attention-sparse-d64",  EIGHTH(4, 4096, 64, 128),   CPU_ON_REQUEST},
    {"attention-sparse-long", EIGHTH(1, 16384, 128, 128), CPU_ON_REQUEST},
    {"attention-sparse-b64",  EIGHTH(1, 16384, 128, 64),  CPU_ON_REQUEST},
    {"attention-sparse-b32",  EIGHTH(1, 16384, 128, 32),  CPU_ON_REQUEST},
    {"attention-cpu-f32",    PROMPT(F32, 1, 16, 2048, 512, 64, false),  CPU_FULL_ON_HOST},
    {"attention-cpu-bf16",   PROMPT(BF16, 1, 16, 2048, 512, 64, false), CPU_ON_REQUEST},
    {"attention-cpu-causal", PROMPT(BF16, 1, 16, 2048, 512, 128, true), CPU_ON_REQUEST},
    {"attention-cpu-decode",     DECODE(decoding, BF16, 4, 4096, 0), CPU_FULL_ON_HOST},
    {"attention-cpu-decode-f32", DECODE(decoding, F32, 4, 4096, 0),  CPU_ON_REQUEST},

    {"attention-backward-d128",        BACKWARD(BF16, 4, 16, 4096, 512, 128, false), CPU_ON_REQUEST},
    {"attention-backward-d128-causal", BACKWARD(BF16, 4, 16, 4096, 512, 128, true),  CPU_ON_REQUEST},
    {"attention-backward-d64",         BACKWARD(BF16, 4, 16, 4096, 512, 64, false),  CPU_ON_REQUEST},
    {"attention-backward-f32",         BACKWARD(F32, 4, 16, 4096, 512, 64, false),   CPU_ON_REQUEST},
    {"attention-backward-4k",          BACKWARD(BF16, 1, 16, 4096, 256, 128, true),  CPU_ON_REQUEST},
    {"attention-backward-40k",         BACKWARD(BF16, 1, 16, 40960, 2560, 128, true), CPU_ON_REQUEST},
    {"attention-backward-gqa",
     HEADS(attention_backward, BF16, 2, 32, 8, 4096, 4096, 128, .is_causal = true),
     HEADS(attention_backward, BF16, 1, 8, 2, 512, 512, 128, .is_causal = true), CPU_ON_REQUEST},
    {"attention-backward-sparse",
     ATTEND(sparse_attention_backward, BF16, 1, 16, 16384, 2048, 128, .block = 128, .keep_one_in = 8),
     CPU_ON_REQUEST},
    {"attention-backward-cpu-f32",  BACKWARD(F32, 1, 16, 2048, 512, 64, false),  CPU_FULL_ON_HOST},
    {"attention-backward-cpu-bf16", BACKWARD(BF16, 1, 16, 2048, 512, 64, false), CPU_ON_REQUEST},

    {"kcross", K_CROSS(F32, 1, 80000, 128, 128), K_CROSS(F32, 1, 2000, 128, 128), CPU_SMALL},
    {"kcross-bf16", K_CROSS(BF16, 1, 80000, 128, 128), K_CROSS(BF16, 1, 2000, 128, 128),
     CPU_ON_REQUEST},
    {"kcross-heads", K_CROSS(BF16, 64, 4096, 16, 64), K_CROSS(BF16, 8, 1024, 16, 64),
     CPU_ON_REQUEST},
    {"kcross-d96", K_CROSS(F32, 1, 80000, 96, 80), K_CROSS(F32, 1, 2000, 96, 80), CPU_ON_REQUEST},
    {"kcross-backward", PAIRS(k_cross_mm_backward, F32, 1, 80000, 128, 128),
     PAIRS(k_cross_mm_backward, F32, 1, 2000, 128, 128), CPU_ON_REQUEST},

    {"gemm-f32-1024",  CUBE(F32, 1024, 128),   CPU_FULL},
    {"gemm-f32-2048",  CUBE(F32, 2048, 256),   CPU_FULL_ON_HOST},
    {"gemm-f32-4096",  CUBE(F32, 4096, 512),   CPU_ON_REQUEST},
    {"gemm-f32-8192",  CUBE(F32, 8192, 1024),  CPU_ON_REQUEST},
    {"gemm-f16-1024",  CUBE(F16, 1024, 128),   CPU_FULL},
    {"gemm-f16-2048",  CUBE(F16, 2048, 256),   CPU_ON_REQUEST},
    {"gemm-f16-4096",  CUBE(F16, 4096, 512),   CPU_ON_REQUEST},
    {"gemm-f16-8192",  CUBE(F16, 8192, 1024),  CPU_ON_REQUEST},
    {"gemm-bf16-1024", CUBE(BF16, 1024, 128),  CPU_FULL},
    {"gemm-bf16-2048", CUBE(BF16, 2048, 256),  CPU_ON_REQUEST},
    {"gemm-bf16-4096", CUBE(BF16, 4096, 512),  CPU_ON_REQUEST},
    {"gemm-bf16-8192", CUBE(BF16, 8192, 1024), CPU_ON_REQUEST},
    {"gemm-gelu", FUSED_CUBE(gelu_matmul), CPU_ON_REQUEST},
    {"gemm-silu", FUSED_CUBE(silu_matmul), CPU_ON_REQUEST},
    {"gemm-f16-nt", TURNED(4096, false, true), TURNED(512, false, true), CPU_ON_REQUEST},
    {"gemm-f16-tn", TURNED(4096, true, false), TURNED(512, true, false), CPU_ON_REQUEST},
    {"gemm-f16-tt", TURNED(4096, true, true),  TURNED(512, true, true),  CPU_ON_REQUEST},
    {"gemm-f16-tiny", CUBE(F16, 128, 128), CPU_ON_REQUEST},
    {"gemm-skinny", DENSE(F16, 1, 1, 8, 3200, 3200), DENSE(F16, 1, 1, 8, 3200, 3200),
     CPU_ON_REQUEST},
    {"gemv", DENSE(F32, 1, 1, 4096, 1, 4096), DENSE(F32, 1, 1, 1024, 1, 1024), CPU_ON_REQUEST},
    {"gemm-batch", DENSE(F32, 1, 10000, 16, 16, 16), DENSE(F32, 1, 1000, 16, 16, 16),
     CPU_ON_REQUEST},

    {"attn-qk", SCORES(8, 16, 1024), SCORES(1, 4, 1024), CPU_ON_REQUEST},
    {"attn-pv", DENSE(F16, 8, 16, 1024, 64, 1024), DENSE(F16, 1, 4, 1024, 64, 1024),
     CPU_ON_REQUEST},

    {"dds-wide", SPARSE(dds, 1, 2, 64, 4096, 4096, 32, 2), SPARSE(dds, 1, 2, 64, 1024, 1024, 32, 2),
     CPU_ON_REQUEST},
    {"sdd-b16",  SPARSE_CUBE(sdd, 16),  CPU_ON_REQUEST},
    {"sdd-b32",  SPARSE_CUBE(sdd, 32),  CPU_ON_REQUEST},
    {"sdd-b64",  SPARSE_CUBE(sdd, 64),  CPU_SMALL},
    {"sdd-b128", SPARSE_CUBE(sdd, 128), CPU_ON_REQUEST},
    {"dsd-b16",  SPARSE_CUBE(dsd, 16),  CPU_ON_REQUEST},
    {"dsd-b32",  SPARSE_CUBE(dsd, 32),  CPU_ON_REQUEST},
    {"dsd-b64",  SPARSE_CUBE(dsd, 64),  CPU_SMALL},
    {"dsd-b128", SPARSE_CUBE(dsd, 128), CPU_ON_REQUEST},
    {"dds-b16",  SPARSE_CUBE(dds, 16),  CPU_ON_REQUEST},
    {"dds-b32",  SPARSE_CUBE(dds, 32),  CPU_ON_REQUEST},
    {"dds-b64",  SPARSE_CUBE(dds, 64),  CPU_SMALL},
    {"dds-b128", SPARSE_CUBE(dds, 128), CPU_ON_REQUEST},
    {"dsd-cpu-f32", SPARSE_FLOATS(2048, 1800, 1536), SPARSE_FLOATS(512, 450, 384), ON_REQUEST},
    {"dsd-causal", STRUCTURED(4096, CAUSAL), STRUCTURED(1024, CAUSAL), CPU_ON_REQUEST},
    {"dsd-window", STRUCTURED(4096, WINDOW), STRUCTURED(1024, WINDOW), CPU_ON_REQUEST},
    {"sparse-qk", SPARSE_SCORES(4, 16, 4096), SPARSE_SCORES(1, 4, 1024), CPU_ON_REQUEST},
    {"sparse-pv", SPARSE(dsd, 4, 16, 4096, 64, 4096, 64, 8),
     SPARSE(dsd, 1, 4, 1024, 64, 1024, 64, 8), CPU_ON_REQUEST},

    {"softmax", ROWS(softmax, F16, 8, 16, 1024, 1024, 0.125f),
     ROWS(softmax, F16, 1, 4, 1024, 1024, 0.125f), CPU_SMALL},
    {"softmax-f32", ROWS(softmax, F32, 1, 1, 32768, 4096, 1),
     ROWS(softmax, F32, 1, 1, 1024, 4096, 1), CPU_ON_REQUEST},
    {"softmax-short", ROWS(softmax, F16, 1, 1, 1 << 21, 64, 1),
     ROWS(softmax, F16, 1, 1, 1 << 16, 64, 1), CPU_ON_REQUEST},
    {"softmax-long", ROWS(softmax, F32, 1, 1, 2048, 50257, 1),
     ROWS(softmax, F32, 1, 1, 64, 50257, 1), CPU_ON_REQUEST},
    {"softmax-backward", ROWS(softmax_backward, F16, 8, 16, 1024, 1024, 0.125f),
     ROWS(softmax_backward, F16, 1, 4, 1024, 1024, 0.125f), CPU_ON_REQUEST},
    {"softmax-sparse", SPARSE_ROWS(4, 16, 4096), SPARSE_ROWS(1, 4, 1024), CPU_ON_REQUEST},
    {"sparse-layer", SPARSE_LAYER(4, 16, 4096), SPARSE_LAYER(1, 4, 1024), CPU_ON_REQUEST},
    {"taylor",                          LINEAR(taylor, F32, 4, 16, false),          CPU_SMALL},
    {"taylor-causal",                   LINEAR(taylor, F32, 4, 16, true),           CPU_ON_REQUEST},
    {"taylor-bf16",                     LINEAR(taylor, BF16, 4, 16, false),         CPU_ON_REQUEST},
    {"taylor-causal-bf16",              LINEAR(taylor, BF16, 4, 16, true),          CPU_ON_REQUEST},
    {"taylor-causal-bf16-d32",          LINEAR(taylor, BF16, 2, 32, true),          ON_REQUEST},
    {"taylor-causal-bf16-d64",          LINEAR(taylor, BF16, 1, 64, true),          ON_REQUEST},
    {"taylor-backward",                 LINEAR(taylor_backward, F32, 4, 16, false), ON_REQUEST},
    {"taylor-causal-backward",          LINEAR(taylor_backward, F32, 4, 16, true),  ON_REQUEST},
    {"taylor-causal-bf16-backward",     LINEAR(taylor_backward, BF16, 4, 16, true), CPU_ON_REQUEST},
    {"taylor-causal-bf16-d32-backward", LINEAR(taylor_backward, BF16, 2, 32, true), ON_REQUEST},
    {"taylor-causal-bf16-d64-backward", LINEAR(taylor_backward, BF16, 1, 64, true), ON_REQUEST},
    {"taylor-decode", TAYLOR(taylor_decoding, BF16, 32, 16, 1, 1, 16, 64, true),
     TAYLOR(taylor_decoding, BF16, 2, 16, 1, 1, 16, 64, true), CPU_ON_REQUEST},
    {"taylor-shared", TAYLOR(taylor_shared, F32, 1, 256, 16, 8192, 32, 32, false),
     TAYLOR(taylor_shared, F32, 1, 256, 16, 8192, 32, 32, false), ON_REQUEST},
    {"taylor-short", TAYLOR(taylor, F32, 1, 400, 4, 4, 16, 16, false),
     TAYLOR(taylor, F32, 1, 400, 4, 4, 16, 16, false), ON_REQUEST},

    {"add-1d",    ADD(1024),          ADD(1024),          CPU_ON_REQUEST},
    {"add-2d",    ADD(127, 255),      ADD(127, 255),      CPU_ON_REQUEST},
    {"add-3d",    ADD(128, 127, 255), ADD(128, 127, 255), CPU_FULL},
    {"add-large", ADD(1 << 27),       ADD(1 << 24),       CPU_SMALL},
    {"add-transposed", ADD_TURNED(8192), ADD_TURNED(2048), CPU_ON_REQUEST},
    {"add-broadcast",  ADD_ROW(8192),    ADD_ROW(2048),    CPU_ON_REQUEST},

    {"mul",                WIDE_ROWS(mul),            CPU_ON_REQUEST},
    {"rms-norm",           WIDE_ROWS(rms_norm),       CPU_ON_REQUEST},
    {"layer-norm",         WIDE_ROWS(layer_norm),     CPU_ON_REQUEST},
    {"rotary",             TURNS(rotary),             CPU_ON_REQUEST},
    {"rotary-interleaved", TURNS(interleaved_rotary), CPU_ON_REQUEST},
    {"take",               WIDE_ROWS(take),           CPU_ON_REQUEST},
};
/* clang-format on */

const workload *workload_at(size_t index)
{
    return index < COUNT_OF(standard) ? &standard[index]
                                      : shape_set_member_at(index - COUNT_OF(standard));
}

/* "N" for all of the first `count` of M, N and K, or each of them, as in "MxN". */
static bool read_sides(const char *text, int count, work *task)
{
    int64_t *const sides[] = {&task->m, &task->n, &task->k};
    if (!read_count(&text, LARGEST_SIDE, sides[0]))
        return false;
    const bool are_equal = !*text;
    for (int i = 1; i < count; i++) {
        *sides[i] = *sides[0];
        if (are_equal)
            continue;
        if (*text != 'x')
            return false;
        text++;
        if (!read_count(&text, LARGEST_SIDE, sides[i]))
            return false;
    }
    return !*text;
}

/* No result could meet the type's bound. */
static bool has_subnormal_weights(const work *task)
{
    return task->op == &softmax && task->dtype == PORTILE_F16 && task->n > LONGEST_F16_ROW;
}

/* STEM-TYPE-SIDES. */
static bool read_any_size(const char *name, work *task)
{
    static const struct {
        const char *name;
        const operation *op;
        int sides;
        bool trans_b;
    } stems[] = {{"gemm", &matmul, 3, false},
                 {"linear", &matmul, 3, true},
                 {"softmax", &softmax, 2, false},
                 {"softmax-backward", &softmax_backward, 2, false},
                 {"mul", &mul, 2, false},
                 {"rms-norm", &rms_norm, 2, false},
                 {"layer-norm", &layer_norm, 2, false},
                 {"take", &take, 2, false}};
    for (size_t i = 0; i < COUNT_OF(stems); i++) {
        for (portile_dtype dtype = PORTILE_F32; dtype <= PORTILE_BF16; dtype++) {
            char prefix[32];
            SET_TEXT(prefix, "%s-%s-", stems[i].name, portile_dtype_name(dtype));
            *task = (work){.op = stems[i].op, .dtype = dtype, .z = 1, .h = 1, .alpha = 1};
            task->trans_b = stems[i].trans_b;
            if (strncmp(name, prefix, strlen(prefix)) == 0)
                return read_sides(name + strlen(prefix), stems[i].sides, task) &&
                       !has_subnormal_weights(task);
        }
    }
    return false;
}

bool workload_find(const char *name, workload *found)
{
    for (size_t i = 0; workload_at(i); i++) {
        const size_t length = strlen(workload_at(i)->name);
        if (strncmp(name, workload_at(i)->name, length) != 0)
            continue;
        *found = *workload_at(i);
        if (name[length] == '\0')
            return true;
        if (strcmp(name + length, "-x10") == 0) {
            SET_TEXT(found->name, "%s", name);
            found->full = work_tenfold(&found->full);
            found->small = work_tenfold(&found->small);
            return true;
        }
    }
    work task;
    if (strlen(name) >= sizeof found->name || !read_any_size(name, &task))
        return false;
    *found = (workload){.full = task, .small = task, .role = CPU_ON_REQUEST};
    SET_TEXT(found->name, "%s", name);
    return true;
}
