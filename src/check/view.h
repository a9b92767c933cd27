/* Checking a caller's tensor, once, before anything relies on it. */
#ifndef PTL_VIEW_H
#define PTL_VIEW_H

#include "src/handles.h"

/* What an operation does with a tensor: any of these together. With neither of the first two, it
 * uses only the shape. */
enum {
    PTL_READ = 1,
    PTL_WRITTEN = 2,
    PTL_IN_PLACE = 4, /* an output and an input that both have this may be the same view */
    PTL_OPTIONAL = 8,
    /* A tensor has a float type, unless one of these is set. */
    PTL_TABLE = 16, /* it is i32 */
    PTL_MASK = 32,  /* it may also be bool */
    PTL_ANY_TYPE = 64,
};

/* A tensor known to lie in its buffer. Strides that move nowhere (those of an axis of length 1, and
 * all of an empty view's) are 0, as is an empty view's offset. */
typedef struct ptl_view {
    const char *name; /* the argument's, for messages */
    const ptl_memory *memory;
    unsigned role;
    portile_dtype dtype;
    int element_bytes;
    int rank;
    int64_t offset;
    int64_t shape[PORTILE_MAX_RANK];
    int64_t strides[PORTILE_MAX_RANK];
    int64_t count;
    int64_t lowest, highest; /* the offsets of the outermost elements, if count > 0 */
} ptl_view;

/* For a view of rank 2 or more. */
static inline int64_t ptl_rows_of(const ptl_view *view)
{
    return view->shape[view->rank - 2];
}

static inline int64_t ptl_cols_of(const ptl_view *view)
{
    return view->shape[view->rank - 1];
}

/* A view of less than the greatest rank, with a last axis of length 1 added. */
static inline ptl_view ptl_as_column(const ptl_view *view)
{
    ptl_view column = *view;
    column.shape[column.rank] = 1;
    column.strides[column.rank++] = 0;
    return column;
}

/* Checks type, rank and lengths, and counts the elements. */
portile_status ptl_check_shape(const char *name, portile_dtype dtype, int rank,
                               const int64_t *shape, int64_t *count);

portile_status ptl_check_view(const char *name, const portile_tensor *tensor, ptl_view *view);

/* Fails if a stride overflows, which only an empty shape that passed ptl_check_shape can cause. */
portile_status ptl_row_major_strides(int rank, const int64_t *shape, int64_t *strides);

/* For messages: "(2, 3, 4)". */
typedef struct ptl_shape_text {
    char text[PORTILE_MAX_RANK * 22 + 4];
} ptl_shape_text;

ptl_shape_text ptl_format_shape(int rank, const int64_t *shape);

#define PTL_SHAPE_OF(view) ptl_format_shape((view)->rank, (view)->shape).text

#endif
