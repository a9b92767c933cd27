/* The bad calls that an operation must refuse. */
#ifndef OPS_REFUSAL_H
#define OPS_REFUSAL_H

#include "record.h"

/* What a refusal sets to its `value`. */
typedef enum op_field {
    IN_CALL, /* see MEMBER() */
    DTYPE,
    RANK,
    OFFSET,
    FIRST_LENGTH,
    HEADS,
    ROWS,
    COLS,
    FIRST_STRIDE,
    ROW_STRIDE
} op_field;

/* An integer of op_call, such as options.matmul.precision. */
#define MEMBER(name) \
    .member_offset = offsetof(op_call, name), .member_size = sizeof(((op_call *)0)->name)

/* One change to the sample, which the call must refuse in a sentence with these words. */
struct op_refusal {
    const char *name;
    /* Each of these is spoilt in turn, and the sentence must name it. They are names, or "all",
     * "inputs", "outputs", "result" (the first output) or "extras" (the others). May be NULL. */
    const char *tensors;
    op_field field;
    int64_t value;
    const char *words[3];
    void (*spoil)(op_call *call, int tensor); /* in place of a field */
    uint16_t member_offset, member_size;
    bool is_unsupported; /* and not invalid */
};

/* Refusals that several operations have. Those that all have are in tests/sweep/refusals.c. */
/* clang-format off */
#define REFUSES_MIXED_TYPES {"mismatched types", "inputs", DTYPE, PORTILE_F16, .words = {"f16", "f32"}}
#define REFUSES_RESULT_TYPE \
    {"the wrong output type", "result", DTYPE, PORTILE_BF16, .words = {"bf16", "f32"}}
#define REFUSES_SCALARS(which) {"a scalar", which, RANK, .value = 0}
#define REFUSES_BATCHES {"batches that don't broadcast", "all", FIRST_LENGTH, 3, .words = {"3", "2"}}
#define REFUSES_PRECISION(op) \
    {"an unknown precision", MEMBER(options.op.precision), .value = 3, .words = {"precision", "3"}}
#define REFUSES_RESERVED(op) \
    {"a reserved field", MEMBER(options.op.reserved), .value = 5, .words = {"reserved", "5"}}
/* clang-format on */

/* For `spoil`: gives a sparse tensor of the sample the shape of the dense matrix. */
void op_make_dense(op_call *call, int tensor);

#endif
