/* One piece of work: an operation with its type and sizes, whoever runs it. */
#ifndef BENCH_WORK_H
#define BENCH_WORK_H

#include "results.h"
#include "tests/ops/matrix.h"

/* The tensors of an add or a GEMM, which is all that the C peers run. */
typedef enum operand { OPERAND_A, OPERAND_B, OPERAND_C, GEMM_OPERANDS } operand;

typedef enum sparsity {
    SPARSITY_RANDOM,
    SPARSITY_CAUSAL, /* the lower triangle */
    SPARSITY_WINDOW, /* a band, with the first row and column: about a quarter of the blocks */
    SPARSITY_CAUSAL_WINDOW /* the diagonal block, the six before it and the first column */
} sparsity;

typedef struct operation operation;
struct job;
struct runner;

typedef struct work {
    const operation *op;
    portile_dtype dtype; /* of every tensor that the record doesn't fix */
    portile_precision precision;
    int64_t z, h, m, n, k, d, dv; /* a GEMM is z*h times (m x k) by (k x n) */
    int64_t key_heads, page_size; /* of fused attention */
    int64_t dims[3];              /* of an add; unused ones are 0 */
    bool trans_a, trans_b;        /* the first or second tensor is stored transposed */
    bool is_causal;
    float alpha; /* or the scale of the logits */
    int block;   /* 0 unless it is block-sparse */
    sparsity kept;
    int keep_one_in; /* the odds that a random block is stored */
} work;

/* How a work becomes a call of an operation's record. A letter stands for one of the work's sizes:
 * z, h, m, n, k and d for themselves, v for dv, 0 to 2 for dims, b for the block, s for the stored
 * blocks, g for the key heads, p for the page size, r for a sequence's pages, P for all pages, f
 * and w for the rows and columns of a Taylor state, and _ for the number 1. */
struct operation {
    const char *name; /* in the results */
    const op_record *record;
    /* The axes of each of the record's tensors; one of size 0 is left out. NULL omits a tensor. */
    const char *axes[OP_MAX_TENSORS];
    const char *sizes; /* for work_describe(), with each letter in braces */
    void (*set_options)(const work *task, op_call *call); /* NULL if it keeps the defaults */
    /* NAME-x10 multiplies these sizes. If NULL it takes more batches, or else more rows. */
    const char *tenfold;
    /* An element of a table or a bool mask, counted in row-major order. */
    double (*entry)(const work *task, int tensor, int64_t index);
    unsigned float_tables; /* a bit for each float tensor that `entry` fills too */
    double (*norm_bound)(portile_dtype dtype); /* NULL if it is a GEMM's */
    double slack_for_16_bits;                  /* times the record's, on a GPU; 0 for the same */
    /* If the timed calls can't be checked: rewrites operands of a set, for one more call. */
    outcome (*reload)(struct runner *self, struct job *current, int64_t set);

    /* Only if it is block-sparse: */
    const char *layout;     /* the rows and columns that the layout covers */
    const operation *dense; /* what a peer runs in its place; NULL if it takes the layout too */
    portile_blocksparse_mode mode;

    bool is_gemm;         /* it has a precision and tiles to tune, and a BLAS can stand in for it */
    bool has_pairs;       /* that BLAS is given the pair products ready made */
    bool moves_memory;    /* its rate is shown in bytes */
    bool has_costly_rows; /* its reference takes as long for one element as for the whole row */
    bool has_costly_matrices; /* or for one row as for several of the same matrix */
    int extra_roundings;      /* to the work's type, before that of the result */
};

extern const operation plain_add, matmul;

const char *precision_name(portile_precision precision);
bool precision_from_name(const char *name, portile_precision *precision);

bool work_is_sparse(const work *task);
/* Whether the precision option changes anything. */
bool work_has_precision(const work *task);
/* The same sizes with no layout, for another operation. */
work work_as_dense(const work *task, const operation *op);
work work_tenfold(const work *task);

/* The same on every run and machine, and empty for dense work. Needs op_pattern_free(). */
op_pattern work_pattern(const work *task);

/* Packed row-major views, and the options. It has no device, buffers or layout yet. */
op_call work_call(const work *task, const op_pattern *blocks);
/* Each tensor once. */
double call_bytes(const op_call *call);

/* As "M=64 N=4096 K=4096". Stored results are matched by this text, so it must not change. */
void work_describe(const work *task, const op_pattern *blocks, char *text, size_t size);

#endif
