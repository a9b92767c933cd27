/* One matrix of keys in f64, and the weights that a query gives them, for Taylor's references. */
#ifndef OPS_TAYLOR_HEAD_H
#define OPS_TAYLOR_HEAD_H

#include "taylor.h"

/* A ceiling is what a value would be if no term of the score cancelled. */
typedef struct taylor_weight {
    double value, ceiling;
    double slope, slope_ceiling; /* by the score */
} taylor_weight;

typedef struct taylor_head {
    const op_call *call;
    int64_t d, dv;
    int64_t past, keys; /* the past keys come first, and count among `keys` */
    double *k, *v;      /* row-major */
    bool *exists;
    double scale;
    /* taylor_weigh() fills in these. */
    double *query;
    taylor_weight *weights;
} taylor_head;

/* Takes the past keys and the call's first `keys`, and `cols` of their values, that serve number
 * `batch` of the tensor `whole`. False if the host is out of memory; it needs freeing even then. */
bool taylor_head_read(taylor_head *head, const op_call *call, int whole, int64_t batch,
                      int64_t keys, const op_lines *cols);
void taylor_head_free(taylor_head *head);

typedef struct taylor_row {
    int64_t end;   /* it sees the head's keys before this, if they exist */
    bool is_empty; /* none does */
    double total;  /* of the weights; NaN where the documented result is */
    double ceiling;
} taylor_row;

taylor_row taylor_weigh(taylor_head *head, const op_matrix *q, int64_t row);

#endif
