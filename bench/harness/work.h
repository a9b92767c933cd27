/* One piece of work: an operation with its type and sizes, whoever runs it. */
#ifndef BENCH_WORK_H
#define BENCH_WORK_H

#include <portile/portile.h>

#include <stdbool.h>

typedef enum operation {
    OP_ADD,
    OP_MATMUL,
    OP_K_CROSS_MM,
    OP_SDD,
    OP_DSD,
    OP_DDS,
    OP_SOFTMAX,
    OP_SOFTMAX_BACKWARD,
    OP_SPARSE_SOFTMAX,
    OP_SPARSE_LAYER, /* sdd, softmax in place, dsd */
    OP_TAYLOR
} operation;

/* All are packed and row-major. */
typedef enum operand {
    OPERAND_A,      /* also k_cross_mm's K, a layer's Q, and `out` for softmax's gradient */
    OPERAND_B,      /* also k_cross_mm's V, a layer's K, and `d_out` */
    OPERAND_C,      /* the result */
    OPERAND_V,      /* a layer's values */
    OPERAND_SCORES, /* what a sparse layer passes between its steps */
    OPERAND_COUNT
} operand;

/* An add or a product has only the first three. */
enum { GEMM_OPERANDS = OPERAND_C + 1 };

typedef enum sparsity {
    SPARSITY_RANDOM,
    SPARSITY_CAUSAL, /* the lower triangle */
    SPARSITY_WINDOW, /* a band, with the first row and column: about a quarter of the blocks */
    SPARSITY_CAUSAL_WINDOW /* the diagonal block, the six before it and the first column */
} sparsity;

typedef struct work {
    operation op;
    portile_dtype dtype; /* of the inputs */
    portile_precision precision;
    /* Products: z*h times (m x k) by (k x n). k_cross_mm gives d in place of m, and k is its N.
     * Softmax: z*h times m rows of n. Layers: m = n tokens, with head sizes d and dv. */
    int64_t z, h, m, n, k, d, dv;
    bool trans_a;   /* matmul only */
    bool trans_b;   /* also for an add of two axes */
    bool is_causal; /* layers only */
    float alpha;    /* or the scale of the logits */
    int block;      /* block-sparse only */
    sparsity kept;
    int keep_one_in; /* the odds that a random block is stored */
    int64_t dims[3]; /* add only; unused ones are 0 */
    bool b_is_a_row; /* add only: b is broadcast over all but the last axis */
} work;

/* The blocks that a sparse work stores. */
typedef struct pattern {
    int64_t rows, cols; /* in blocks, for each head */
    int64_t nnz;
    uint8_t *mask;   /* (h, rows, cols) */
    int64_t *number; /* for each entry of the mask, its place among the stored blocks, or -1 */
    int64_t *entry;  /* for each stored block, its entry of the mask */
} pattern;

const char *operation_name(operation op);
const char *precision_name(portile_precision precision);
bool precision_from_name(const char *name, portile_precision *precision);

/* One call of matmul, k_cross_mm or block-sparse matmul. */
bool work_is_gemm(const work *task);
bool work_is_softmax(const work *task);
/* A whole attention layer, from Q, K and V. */
bool work_is_layer(const work *task);
bool work_is_sparse(const work *task);
/* Whether the precision option changes anything. */
bool work_has_precision(const work *task);
/* A product's M, which for k_cross_mm counts the pairs. */
int64_t work_rows(const work *task);
/* The dense product of the same outline, which is all that a BLAS can offer. */
work work_as_matmul(const work *task);

/* The same on every run and machine. Empty for dense work. */
pattern pattern_create(const work *task);
void pattern_free(pattern *blocks);

bool work_has_operand(const work *task, operand which);
portile_dtype work_dtype(const work *task, operand which);
/* Returns the rank. */
int work_shape(const work *task, const pattern *blocks, operand which, int64_t shape[4]);
/* 0 for an operand that the work lacks. */
int64_t work_elements(const work *task, const pattern *blocks, operand which);
/* Sparse work counts its stored blocks only, and softmax one for each element. */
double work_flops(const work *task, const pattern *blocks);
/* Each operand once. */
double work_bytes(const work *task, const pattern *blocks);

/* As "M=64 N=4096 K=4096". Stored results are matched by this text, so it must not change. */
void work_describe(const work *task, const pattern *blocks, char *text, size_t size);

#endif
