/* A record's calls that are written down as data, each for one kind of test. */
#ifndef OPS_EXAMPLE_H
#define OPS_EXAMPLE_H

#include "matrix.h"

typedef struct op_mask {
    int block;
    int64_t heads, rows, cols;
    uint8_t entries[16];
} op_mask;

typedef enum op_use {
    AS_SAMPLE,  /* small, with one value throughout each tensor; most suites start from it */
    FOR_FAULTS, /* takes a path that needs something of the host or the driver */
    FOR_FAULTS_ON_MOCK, /* the same, but with too much arithmetic to repeat on "cpu" */
    FOR_ALLOCATIONS,    /* needs packing, threads or work space, yet a repeat allocates nothing */
    FOR_ENDLESS_WORK,   /* has inputs of one repeated element, and over 2^60 operations */
    FOR_HUGE_TENSORS    /* has a length of OP_HUGE(), and inputs that repeat: see periodic.h */
} op_use;

/* A length that is the huge test's number of elements, divided by `parts`. */
#define OP_HUGE(parts) (-(parts))
#define OP_ENDLESS (INT64_C(1) << 54)

struct op_example {
    const char *name;
    op_use use;
    portile_dtype dtype; /* by default f32, or for huge tensors bf16 */
    /* Packed. A shape ends at its first 0, and an optional tensor with none is not given. */
    int64_t shapes[OP_MAX_TENSORS][4];
    const op_mask *mask;
    void (*adjust)(op_call *call); /* sets options, say; may be NULL */
    portile_blocksparse_mode mode;

    /* Of the sample: each input's one value, and each output's. */
    float values[OP_MAX_TENSORS];
    float tolerance;    /* relative, if the results are not exact; also for huge tensors */
    int least_launches; /* on OpenCL, if above 1 */

    /* For huge tensors: an input that starts further into the data, if not 0, and a short cut to an
     * element of the result, where the reference would have billions of terms. */
    int shifted;
    double (*expected)(const op_call *call, int64_t index);

    /* For faults: words of its kernel's name on an H100. */
    const char *on_hopper;
};

/* Visits every record's examples for one use:
 *     for (op_cursor at = {0}; op_next_example(&at, use);) */
typedef struct op_cursor {
    int index;
    const op_record *op;
    const op_example *example;
} op_cursor;

bool op_next_example(op_cursor *at, op_use use);

/* The sample's layout, and the shapes that go with it. */
extern const op_mask op_sample_mask;
#define SAMPLE_BLOCKS {1, 8, 32, 32}
#define SAMPLE_ROWS {2, 6, 10}

/* For faults: two heads, and layouts that store 6 of their 2 x 2 x 2 blocks. */
#define TWO_HEADS(rows, cols) {1, 2, rows, cols}
#define SIX_BLOCKS(block) {1, 6, block, block}
#define MASK_OF_SIX(block) (&(const op_mask){block, 2, 2, 2, {1, 0, 1, 1, 1, 1, 0, 1}})

/* For huge tensors: two blocks, on the anti-diagonal. */
#define HUGE_BLOCKS {OP_HUGE(2 * 128 * 128), 2, 128, 128}
#define HUGE_MASK (&(const op_mask){128, 1, 2, 2, {0, 1, 1, 0}})

#endif
