/* The OpenCL programs that an operation would compile on a chip, for the offline compiles. */
#ifndef OPS_PROGRAMS_H
#define OPS_PROGRAMS_H

#include "cl/rows/rows.h"
#include "record.h"

struct op_target {
    ptl_cl_hardware hardware;
    bool has_mma;
    /* A name that starts with a unit's says that the program must have that unit's instruction. */
    void (*add)(const op_target *target, ptl_cl_spec spec, const char *name);
};

void attention_programs(const op_target *target);
void gemm_programs(const op_target *target);
void softmax_programs(const op_target *target);
void taylor_programs(const op_target *target);

/* A kernel's kind, from its tensors' types. */
#define ROW_KIND(first, second, third, out) ((first) | (second) << 2 | (third) << 4 | (out) << 6)

/* Adds an operation on rows in each width of piece. */
void row_programs(const op_target *target, ptl_cl_row_spec_fn *spec_of, const char *name,
                  ptl_cl_row_traits traits);

#endif
