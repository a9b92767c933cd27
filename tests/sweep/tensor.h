/* A test tensor: a view of some form in its own buffer, with a copy of that buffer on the host.
 *
 *     | fence | row, gap, row, gap, ... | fence |
 *
 * Around an input, fences and gaps hold NaN, so a stray read spoils the result. Around an output
 * they hold guard values, so a stray write shows. */
#ifndef SWEEP_TENSOR_H
#define SWEEP_TENSOR_H

#include "context.h"
#include "tests/ops/matrix.h"

#define SHAPE(...)                                           \
    {                                                        \
        true, SWEEP_COUNT(((const int64_t[]){__VA_ARGS__})), \
        {                                                    \
            __VA_ARGS__                                      \
        }                                                    \
    }
#define NO_AXES {true, 0, {0}}

/* Short names for the tables. */
#define F32 PORTILE_F32
#define F16 PORTILE_F16
#define BF16 PORTILE_BF16

/* How a view lies in memory: any mix of these flags. Rows and columns are the last two axes. */
typedef unsigned sweep_form;
enum {
    PACKED = 0,
    TRANSPOSED = 1 << 0,   /* column-major */
    HEADS_INSIDE = 1 << 1, /* (batch, seq, head, dim) */
    STEPPED = 1 << 2,      /* every third element, so that no axis is contiguous */
    REVERSED_BATCH = 1 << 3,
    REVERSED_ROWS = 1 << 4,
    REVERSED_COLS = 1 << 5,
    SAME_BATCH = 1 << 6, /* stride 0 */
    SAME_ROWS = 1 << 7,
    SAME_COLS = 1 << 8,
    /* Padded lines that start at a multiple of this many bytes and of no more. */
    ALIGN_16 = 1 << 9,
    ALIGN_8 = 1 << 10,
    ALIGN_4 = 1 << 11,
    ALIGN_2 = 1 << 12,
    UNFENCED = 1 << 13, /* touches both ends of its buffer, for memory checkers */
    PLUS_1 = 1 << 14,   /* starts this many elements later */
    PLUS_2 = 1 << 15,
    OVERLAPPING = 1 << 16, /* inputs only: each line starts halfway along the one before */
    /* Times a number below SHUFFLES, which picks the axes' order, directions and gaps. */
    SHUFFLED = 1 << 17,
    SHUFFLES = 1 << 14,

    REVERSED = REVERSED_BATCH | REVERSED_ROWS | REVERSED_COLS,
    ANY_SAME = SAME_BATCH | SAME_ROWS | SAME_COLS,
    ANY_ALIGN = ALIGN_16 | ALIGN_8 | ALIGN_4 | ALIGN_2
};

typedef struct sweep_tensor {
    portile_tensor view;
    op_role role;
    int64_t buffer_elements;
    void *before; /* the whole buffer as uploaded; an output's own elements start as NaN */
    void *after;  /* the whole buffer as downloaded */
} sweep_tensor;

/* A tensor needs sweep_tensor_free() even after a failure. A zeroed one may be freed too. */
bool sweep_tensor_make(sweep_context *context, portile_device *device, portile_dtype dtype,
                       const op_shape *shape, sweep_form form, op_role role, sweep_tensor *tensor);
void sweep_tensor_free(sweep_tensor *tensor);

void sweep_tensor_fill_normal(sweep_tensor *tensor, sweep_random *random);

bool sweep_upload(sweep_context *context, const sweep_tensor *tensor);
/* Fails if an input changed at all, or an output anywhere but in its own elements. */
bool sweep_download(sweep_context *context, sweep_tensor *tensor, op_role role);

/* Visits a view's elements in row-major order:
 *     for (sweep_cursor at = sweep_first(view); at.left > 0; sweep_next(&at)) */
typedef struct sweep_cursor {
    const portile_tensor *view;
    int64_t left;   /* elements to go, this one included */
    int64_t offset; /* of this one in the buffer */
    int64_t index[PORTILE_MAX_RANK];
} sweep_cursor;

sweep_cursor sweep_first(const portile_tensor *view);
void sweep_next_line(sweep_cursor *cursor); /* only for sweep_next() */

static inline void sweep_next(sweep_cursor *cursor)
{
    const portile_tensor *view = cursor->view;
    const int last = view->rank - 1;
    cursor->left--;
    if (last < 0 || cursor->index[last] + 1 == view->shape[last]) {
        sweep_next_line(cursor);
        return;
    }
    cursor->index[last]++;
    cursor->offset += view->strides[last];
}

void sweep_append_shape(sweep_text *text, const op_shape *shape);
/* These append nothing for a batch that isn't given, or for PACKED. */
void sweep_append_batch(sweep_text *text, const char *label, const op_shape *batch);
void sweep_append_form(sweep_text *text, const char *argument, sweep_form form);

#endif
