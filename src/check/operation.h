/* The checks that every operation shares. An operation lists its tensors for ptl_check_operands(),
 * checks its own shapes and options, and then gives the same views to ptl_check_call(). */
#ifndef PTL_OPERATION_H
#define PTL_OPERATION_H

#include "view.h"

typedef struct ptl_operand {
    const char *name;
    const portile_tensor *tensor;
    unsigned role;
} ptl_operand;

/* Checks that each tensor lies in a buffer of `device`. An absent one gets a view of all zeros. */
portile_status ptl_check_operands(const portile_device *device, const ptl_operand *operands,
                                  int count, ptl_view *views);

/* Checks the events, and that the views may be read and written as their roles say. */
portile_status ptl_check_call(const portile_device *device, const ptl_view *views, int count,
                              const portile_cl_events *events);

/* The role of an output that is added to `beta` times its old values. */
static inline unsigned ptl_role_under_beta(float beta)
{
    return beta != 0 ? PTL_READ | PTL_WRITTEN : PTL_WRITTEN;
}

/* For a device that is not NULL. */
portile_status ptl_check_layout(const portile_device *device, const portile_layout *layout);

portile_status ptl_check_same_type(const ptl_view *first, const ptl_view *second);

/* Fails with both shapes, and the rule that they break. */
portile_status ptl_refuse_pair(const ptl_view *first, const ptl_view *second, const char *rule);

/* Checks that `lse`, unless it is absent, has one f32 for each row of `out`. */
portile_status ptl_check_lse(const ptl_view *lse, const ptl_view *out);

portile_status ptl_check_reserved(int32_t reserved);

/* Small enough that a position plus a few lengths can't overflow. */
#define PTL_MAX_QUERY_OFFSET (INT64_C(1) << 60)

portile_status ptl_check_query_offset(int64_t offset);

/* Checks that `out` ends in the `count` lengths that follow from two inputs. */
portile_status ptl_check_last_axes(const ptl_view *out, int count, const int64_t *expected,
                                   const ptl_view *first, const ptl_view *second);

/* Broadcasting lets a few bytes stand for more work than would ever end. */
portile_status ptl_check_work(double multiplies);

/* Finishes an operation whose result is empty. */
portile_status ptl_skip(portile_device *device, const portile_cl_events *events);

/* The matrix in a view's last two axes, without its batch strides. A vector is one row. */
ptl_matrix ptl_matrix_of(const ptl_view *view);

#endif
