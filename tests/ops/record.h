/* All that the tests and the benchmark know about an operation, and a call of one as plain data. */
#ifndef OPS_RECORD_H
#define OPS_RECORD_H

#include "list.h"

#include <portile/portile.h>

#include <stdbool.h>

enum { OP_MAX_TENSORS = 16 };

typedef struct op_record op_record;
typedef struct op_example op_example;
typedef struct op_refusal op_refusal;
typedef struct op_target op_target;
struct sweep_context;
struct generator;
struct drafter;

/* ---- A call ---- */

typedef union op_options {
    portile_elementwise_options common; /* the size and the events, with which they all start */
#define X(name, options) portile_##options##_options name;
    FOR_EACH_OP(X)
#undef X
    unsigned char bytes[256]; /* room to imitate the larger struct of a later release */
} op_options;

/* The host's copy of a layout. */
typedef struct op_pattern {
    int block;
    int64_t heads, rows, cols; /* the heads that it serves, and the blocks of each */
    int64_t nnz;               /* the stored blocks of all those heads */
    int64_t *number;           /* (heads, rows, cols): a block's place in storage, or OP_ABSENT */
    int64_t *entry;            /* the inverse: each stored block's index in `number` */
} op_pattern;

/* The host's copy of a buffer as it was before the call, in its tensor's type. */
typedef struct op_contents {
    const void *data;
    int64_t period; /* if not 0, the buffer repeats this many elements over and over */
} op_contents;

typedef struct op_call {
    const op_record *op;
    portile_device *device;
    portile_layout *layout;
    portile_blocksparse_mode mode;
    float number;                           /* of add_number and mul_number */
    portile_tensor tensors[OP_MAX_TENSORS]; /* in the order of the record's */
    bool is_given[OP_MAX_TENSORS];          /* matters only for the optional ones */
    op_options options;
    bool omits_options;                    /* passes NULL for them */
    portile_buffer *owned[OP_MAX_TENSORS]; /* what sweep_call_free() releases */

    /* Only the reference and the operation count read these. */
    const op_pattern *pattern;
    op_contents contents[OP_MAX_TENSORS];
    bool cancels_exactly; /* each dot product's first two terms do, so they loosen no bound */
} op_call;

/* A call with the default options and no tensors yet. */
op_call op_call_of(const op_record *op, portile_device *device);
portile_status op_run(const op_call *call);

/* NULL past the operation's last tensor, and for an optional one that is not given. */
const portile_tensor *op_tensor(const op_call *call, int tensor);

/* ---- The reference ---- */

typedef struct op_exact {
    double value;
    double slack;     /* the documented error, beyond one rounding to the result's type */
    double magnitude; /* a GEMM's sum of its terms' absolute values; 0 for other operations */
} op_exact;

/* Some rows or columns: those listed, or else `count` neighbours from `first` on. */
typedef struct op_lines {
    int64_t count, first;
    const int64_t *listed; /* in rising order */
} op_lines;

static inline int64_t op_line(const op_lines *lines, int64_t place)
{
    return lines->listed ? lines->listed[place] : lines->first + place;
}

/* The elements of an output in which some rows and columns of one matrix cross; see matrix.h. */
typedef struct op_region {
    int output;
    int64_t batch;
    op_lines rows, cols;
} op_region;

/* The exact values of `count` neighbours in the last axis of an output, which must not leave a
 * block. `row` counts through all its other axes. False if the host is out of memory. */
bool op_reference_run(const op_call *call, int output, int64_t row, int64_t column, int64_t count,
                      op_exact *exact);

/* ---- The record ---- */

typedef enum op_role { OP_INPUT = 1, OP_OUTPUT } op_role;

typedef struct op_argument {
    const char *name; /* as error messages have it */
    op_role role;
    bool is_optional;
    unsigned in_place;   /* an output may be the same view as these inputs, a bit for each */
    portile_dtype dtype; /* in examples and workloads, as for a table; 0 for the call's type */
} op_argument;

/* How a tensor holds its matrices, where not simply in its last two axes. */
enum { OP_IN_BLOCKS = 1, OP_TRANSPOSED = 2, OP_LACKS_ROWS = 4, OP_LACKS_COLS = 8 };

/* A group of `portile check`, with its cases. Several records may share one. */
typedef struct op_group {
    const char *name;
    /* Runs its tables of cases on the context's unit. */
    void (*sweep)(struct sweep_context *context);
    /* Draws one case and runs it. `share` weighs how often, against the other groups. */
    void (*generate)(struct generator *g);
    int share;
    /* For threads that race: cases that need the pool and the work space, and whose data differs
     * with `seed`. May be NULL. */
    void (*contend)(struct sweep_context *context, int seed);
} op_group;

struct op_record {
    const char *name;                    /* of the function */
    op_argument tensors[OP_MAX_TENSORS]; /* as a rule the function's, then its options' */
    op_options defaults;
    portile_status (*run)(const op_call *call, const void *options);
    unsigned (*storage)(const op_call *call, int tensor); /* may be NULL */

    /* Fills in the region's elements that are stored, row by row, in `exact`, which starts zeroed.
     * False if the host is out of memory. */
    bool (*reference)(const op_call *call, const op_region *region, op_exact *exact);
    /* Of a GEMM, two for each term that is not in an absent block; else about one an element. */
    double (*flops)(const op_call *call);

    /* See example.h and refusal.h. Each table ends with an entry that has no name. */
    const op_example *examples; /* the first is the sample */
    const op_refusal *refusals;
    const op_group *group;
    /* Draws options and shapes that agree, for the fuzzer; see tests/fuzz/draft.h. */
    void (*draft)(struct drafter *d);
    void (*programs)(const op_target *target); /* see programs.h; may be NULL */
};

#define X(name, options) extern const op_record op_##name;
FOR_EACH_OP(X)
#undef X

extern const op_record *const op_list[];
extern const int op_count;

/* The groups, in the list's order. NULL past the last. */
const op_group *op_group_at(int index);

int op_tensor_count(const op_record *op);
int op_first_output(const op_record *op);

#endif
