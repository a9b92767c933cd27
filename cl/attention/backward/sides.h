/* The sides of the backward pass, each as a forward problem: see arguments.h. */
#ifndef PTL_CL_ATTENTION_BACKWARD_SIDES_H
#define PTL_CL_ATTENTION_BACKWARD_SIDES_H

#include "arguments.h"
#include "cl/attention/plan.h"

typedef struct ptl_cl_side {
    bool for_keys, has_first, has_second;
    ptl_cl_program *program;
    ptl_cl_attention_plan plan;
    /* The rest is from ptl_cl_plan_side(). */
    ptl_attention problem;
    ptl_matrix partner, second;
    ptl_cl_gradients arguments; /* but for their `side`, which is each pass's own */
} ptl_cl_side;

/* d_k and d_v have a side each if only one of them sums over the sequences. */
enum { PTL_CL_MOST_SIDES = 3 };

/* Gives each side its traits, and returns their count. */
int ptl_cl_list_sides(const ptl_attention_backward *problem, ptl_cl_side sides[PTL_CL_MOST_SIDES]);

/* For a side that has its config. */
void ptl_cl_plan_side(const ptl_cl_device *device, const ptl_attention_backward *problem,
                      ptl_cl_side *side);

/* The work space has the tables of packed sequences, and then the statistics. */
int64_t ptl_cl_statistics_offset(const ptl_attention *problem);
int64_t ptl_cl_statistics_rows(const ptl_attention *problem);
ptl_cl_heads ptl_cl_describe_statistics(const ptl_attention *problem);

/* Whether an input whose Z is `batch` has a gradient that sums over the sequences. */
static inline bool ptl_cl_sums_sequences(const ptl_attention *problem, int64_t batch,
                                         const ptl_matrix *starts)
{
    return batch == 1 && !starts->memory && problem->sequences != 1;
}

#endif
