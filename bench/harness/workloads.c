/* Stored results refer to these by name, so a name keeps its sizes for good. */
#include "workloads.h"

#include "bench/cli/cli.h"

#include <string.h>

enum { LARGEST_SIDE = 1000000000 };

/* clang-format off */
#define PRODUCT(kind, type, Z, H, M, N, K) \
    .op = OP_##kind, .dtype = PORTILE_##type, .z = (Z), .h = (H), .m = (M), .n = (N), .k = (K)
#define DENSE(type, Z, H, M, N, K) {PRODUCT(MATMUL, type, Z, H, M, N, K), .alpha = 1}
#define K_CROSS(type, Z, N, D, DV) {PRODUCT(K_CROSS_MM, type, Z, 1, 0, DV, N), .d = (D), .alpha = 1}
#define SPARSE(mode, Z, H, M, N, K, side, odds) \
    {PRODUCT(mode, F16, Z, H, M, N, K), .alpha = 1, .block = (side), .keep_one_in = (odds)}
#define SCORES(Z, H, tokens) \
    {PRODUCT(MATMUL, F16, Z, H, tokens, tokens, 64), .trans_b = true, .alpha = 0.125f}
#define SPARSE_SCORES(Z, H, tokens) \
    {PRODUCT(SDD, F16, Z, H, tokens, tokens, 64), .trans_b = true, .alpha = 1, .block = 64, \
     .keep_one_in = 8}
#define ADD(...) {.op = OP_ADD, .dtype = PORTILE_F32, .dims = {__VA_ARGS__}}
#define ADD_SQUARE(side, flag) \
    {.op = OP_ADD, .dtype = PORTILE_F32, .dims = {side, side}, .flag = true}
#define TURNED(side, a, b) \
    {PRODUCT(MATMUL, F16, 1, 1, side, side, side), .trans_a = (a), .trans_b = (b), .alpha = 1}
#define STRUCTURED(side, kind) \
    {PRODUCT(DSD, F16, 1, 1, side, side, side), .alpha = 1, .block = 64, .kept = SPARSITY_##kind}
#define ROWS(kind, type, Z, H, M, N, scale) {PRODUCT(kind, type, Z, H, M, N, 0), .alpha = (scale)}
#define SPARSE_ROWS(Z, H, tokens) \
    {PRODUCT(SPARSE_SOFTMAX, F16, Z, H, tokens, tokens, 0), .alpha = 0.125f, .block = 64, \
     .keep_one_in = 8}
#define SPARSE_LAYER(Z, H, tokens) \
    {PRODUCT(SPARSE_LAYER, F16, Z, H, tokens, tokens, 0), .d = 64, .dv = 64, .alpha = 0.125f, \
     .is_causal = true, .block = 64, .kept = SPARSITY_CAUSAL_WINDOW}
#define TAYLOR(type, H, tokens, causal) \
    {PRODUCT(TAYLOR, type, 1, H, tokens, tokens, 0), .d = 16, .dv = 64, .alpha = 0.25f, \
     .is_causal = (causal)}

/* A full size, and then a small one. */
#define CUBE(type, side, small) \
    DENSE(type, 1, 1, side, side, side), DENSE(type, 1, 1, small, small, small)
#define SPARSE_CUBE(mode, side) \
    SPARSE(mode, 1, 1, 4096, 4096, 4096, side, 4), SPARSE(mode, 1, 1, 1024, 1024, 1024, side, 4)

static const workload standard[] = {
    {"kcross", K_CROSS(F32, 1, 80000, 128, 128), K_CROSS(F32, 1, 2000, 128, 128), CPU_SMALL},
    {"kcross-heads", K_CROSS(BF16, 64, 4096, 16, 64), K_CROSS(BF16, 8, 1024, 16, 64),
     CPU_ON_REQUEST},
    {"kcross-d96", K_CROSS(F32, 1, 80000, 96, 80), K_CROSS(F32, 1, 2000, 96, 80), CPU_ON_REQUEST},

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

    {"dds-wide", SPARSE(DDS, 1, 2, 64, 4096, 4096, 32, 2), SPARSE(DDS, 1, 2, 64, 1024, 1024, 32, 2),
     CPU_ON_REQUEST},
    {"sdd-b16",  SPARSE_CUBE(SDD, 16),  CPU_ON_REQUEST},
    {"sdd-b32",  SPARSE_CUBE(SDD, 32),  CPU_ON_REQUEST},
    {"sdd-b64",  SPARSE_CUBE(SDD, 64),  CPU_SMALL},
    {"sdd-b128", SPARSE_CUBE(SDD, 128), CPU_ON_REQUEST},
    {"dsd-b16",  SPARSE_CUBE(DSD, 16),  CPU_ON_REQUEST},
    {"dsd-b32",  SPARSE_CUBE(DSD, 32),  CPU_ON_REQUEST},
    {"dsd-b64",  SPARSE_CUBE(DSD, 64),  CPU_SMALL},
    {"dsd-b128", SPARSE_CUBE(DSD, 128), CPU_ON_REQUEST},
    {"dds-b16",  SPARSE_CUBE(DDS, 16),  CPU_ON_REQUEST},
    {"dds-b32",  SPARSE_CUBE(DDS, 32),  CPU_ON_REQUEST},
    {"dds-b64",  SPARSE_CUBE(DDS, 64),  CPU_SMALL},
    {"dds-b128", SPARSE_CUBE(DDS, 128), CPU_ON_REQUEST},
    {"dsd-causal", STRUCTURED(4096, CAUSAL), STRUCTURED(1024, CAUSAL), CPU_ON_REQUEST},
    {"dsd-window", STRUCTURED(4096, WINDOW), STRUCTURED(1024, WINDOW), CPU_ON_REQUEST},
    {"sparse-qk", SPARSE_SCORES(4, 16, 4096), SPARSE_SCORES(1, 4, 1024), CPU_ON_REQUEST},
    {"sparse-pv", SPARSE(DSD, 4, 16, 4096, 64, 4096, 64, 8),
     SPARSE(DSD, 1, 4, 1024, 64, 1024, 64, 8), CPU_ON_REQUEST},

    {"softmax", ROWS(SOFTMAX, F16, 8, 16, 1024, 1024, 0.125f),
     ROWS(SOFTMAX, F16, 1, 4, 1024, 1024, 0.125f), CPU_SMALL},
    {"softmax-f32", ROWS(SOFTMAX, F32, 1, 1, 32768, 4096, 1),
     ROWS(SOFTMAX, F32, 1, 1, 1024, 4096, 1), CPU_ON_REQUEST},
    {"softmax-short", ROWS(SOFTMAX, F16, 1, 1, 1 << 21, 64, 1),
     ROWS(SOFTMAX, F16, 1, 1, 1 << 16, 64, 1), CPU_ON_REQUEST},
    {"softmax-long", ROWS(SOFTMAX, F32, 1, 1, 2048, 50257, 1),
     ROWS(SOFTMAX, F32, 1, 1, 64, 50257, 1), CPU_ON_REQUEST},
    {"softmax-backward", ROWS(SOFTMAX_BACKWARD, F16, 8, 16, 1024, 1024, 0.125f),
     ROWS(SOFTMAX_BACKWARD, F16, 1, 4, 1024, 1024, 0.125f), CPU_ON_REQUEST},
    {"softmax-sparse", SPARSE_ROWS(4, 16, 4096), SPARSE_ROWS(1, 4, 1024), CPU_ON_REQUEST},
    {"sparse-layer", SPARSE_LAYER(4, 16, 4096), SPARSE_LAYER(1, 4, 1024), CPU_ON_REQUEST},
    {"taylor",        TAYLOR(F32, 16, 32768, false),  TAYLOR(F32, 4, 4096, false),  CPU_SMALL},
    {"taylor-causal", TAYLOR(F32, 16, 32768, true),   TAYLOR(F32, 4, 4096, true),   CPU_ON_REQUEST},
    {"taylor-bf16",   TAYLOR(BF16, 16, 32768, false), TAYLOR(BF16, 4, 4096, false), CPU_ON_REQUEST},

    {"add-1d",    ADD(1024),          ADD(1024),          CPU_ON_REQUEST},
    {"add-2d",    ADD(127, 255),      ADD(127, 255),      CPU_ON_REQUEST},
    {"add-3d",    ADD(128, 127, 255), ADD(128, 127, 255), CPU_FULL},
    {"add-large", ADD(1 << 27),       ADD(1 << 24),       CPU_SMALL},
    {"add-transposed", ADD_SQUARE(8192, trans_b),    ADD_SQUARE(2048, trans_b),    CPU_ON_REQUEST},
    {"add-broadcast",  ADD_SQUARE(8192, b_is_a_row), ADD_SQUARE(2048, b_is_a_row), CPU_ON_REQUEST},
};
/* clang-format on */

const workload *workload_at(size_t index)
{
    return index < COUNT_OF(standard) ? &standard[index] : NULL;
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
    return task->op == OP_SOFTMAX && task->dtype == PORTILE_F16 && task->n > LONGEST_F16_ROW;
}

/* STEM-TYPE-SIDES. */
static bool read_any_size(const char *name, work *task)
{
    static const struct {
        const char *name;
        operation op;
        int sides;
    } stems[] = {{"gemm", OP_MATMUL, 3},
                 {"softmax", OP_SOFTMAX, 2},
                 {"softmax-backward", OP_SOFTMAX_BACKWARD, 2}};
    for (size_t i = 0; i < COUNT_OF(stems); i++) {
        for (portile_dtype dtype = PORTILE_F32; dtype <= PORTILE_BF16; dtype++) {
            char prefix[32];
            SET_TEXT(prefix, "%s-%s-", stems[i].name, portile_dtype_name(dtype));
            *task = (work){.op = stems[i].op, .dtype = dtype, .z = 1, .h = 1, .alpha = 1};
            if (strncmp(name, prefix, strlen(prefix)) == 0)
                return read_sides(name + strlen(prefix), stems[i].sides, task) &&
                       !has_subnormal_weights(task);
        }
    }
    return false;
}

/* Along an axis in which the arithmetic is linear. */
static void grow_tenfold(work *task)
{
    if (task->op == OP_TAYLOR)
        task->m = task->n *= 10;
    else if (task->op == OP_ADD)
        task->dims[0] *= 10;
    else if (task->op == OP_K_CROSS_MM)
        task->k *= 10;
    else if (task->z * task->h > 1 || task->kept != SPARSITY_RANDOM)
        task->z *= 10;
    else
        task->m *= 10;
}

bool workload_find(const char *name, workload *found)
{
    for (size_t i = 0; i < COUNT_OF(standard); i++) {
        const size_t length = strlen(standard[i].name);
        if (strncmp(name, standard[i].name, length) != 0)
            continue;
        *found = standard[i];
        if (name[length] == '\0')
            return true;
        if (strcmp(name + length, "-x10") == 0) {
            SET_TEXT(found->name, "%s", name);
            grow_tenfold(&found->full);
            grow_tenfold(&found->small);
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
