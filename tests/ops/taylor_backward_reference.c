/* The gradients of Taylor attention in f64, in their quadratic form. As in the forward pass's
 * bound, each term counts by its ceiling, and again for the error of its row's denominator. */
#include "taylor_head.h"

#include <stdlib.h>

/* A value, and what its error is in proportion to. */
typedef struct bounded {
    double value, ceiling;
} bounded;

/* One query at a time. */
typedef struct pass {
    taylor_head head;
    taylor_row row;
    double *d_out;
    bounded *products; /* of d_out with each v */
    bounded mean;      /* of those, under the weights */
} pass;

/* False if the row adds nothing to any gradient. That makes a long case quick to check, if most of
 * its d_out is 0 and no weight is NaN. */
static bool start_row(pass *at, int64_t batch, int64_t row)
{
    taylor_head *head = &at->head;
    const op_matrix d_out = op_matrix_of(head->call, TAYLOR_OUT, TAYLOR_OUT, batch);
    bool is_zero = true;
    for (int64_t j = 0; j < head->dv; j++) {
        at->d_out[j] = op_read(&d_out, row, j);
        is_zero &= at->d_out[j] == 0;
    }
    if (is_zero)
        return false;
    const op_matrix q = op_matrix_of(head->call, TAYLOR_Q, TAYLOR_OUT, batch);
    at->row = taylor_weigh(head, &q, row);
    return !at->row.is_empty;
}

static void multiply_values(pass *at)
{
    const taylor_head *head = &at->head;
    bounded sum = {0};
    for (int64_t n = 0; n < at->row.end; n++) {
        if (!head->exists[n])
            continue;
        bounded product = {0};
        for (int64_t j = 0; j < head->dv; j++) {
            product.value += at->d_out[j] * head->v[n * head->dv + j];
            product.ceiling += fabs(at->d_out[j] * head->v[n * head->dv + j]);
        }
        at->products[n] = product;
        sum.value += head->weights[n].value * product.value;
        sum.ceiling += head->weights[n].ceiling * product.ceiling;
    }
    at->mean.value = sum.value / at->row.total;
    at->mean.ceiling = (sum.ceiling + fabs(at->mean.value) * at->row.ceiling) / at->row.total;
}

static bounded over_total(const pass *at, double value, double ceiling)
{
    value /= at->row.total;
    return (bounded){value, (ceiling + fabs(value) * at->row.ceiling) / at->row.total};
}

/* The gradient of the dot product with key n. */
static bounded d_dot(const pass *at, int64_t n)
{
    const taylor_weight *weight = &at->head.weights[n];
    const double scale = at->head.scale;
    return over_total(at, scale * weight->slope * (at->products[n].value - at->mean.value),
                      fabs(scale) * weight->slope_ceiling *
                          (at->products[n].ceiling + at->mean.ceiling));
}

static void add(op_exact *exact, bounded factor, const double *vector, const op_lines *cols)
{
    const double error = 2 * TAYLOR_ERROR * factor.ceiling;
    for (int64_t j = 0; j < cols->count; j++) {
        exact[j].value += factor.value * vector[op_line(cols, j)];
        exact[j].slack += error * fabs(vector[op_line(cols, j)]);
    }
}

static void sum_over_keys(pass *at, const op_region *region, op_exact *exact)
{
    const taylor_head *head = &at->head;
    for (int64_t i = 0; i < region->rows.count; i++, exact += region->cols.count) {
        if (!start_row(at, region->batch, op_line(&region->rows, i)))
            continue;
        multiply_values(at);
        for (int64_t n = 0; n < at->row.end; n++)
            if (head->exists[n])
                add(exact, d_dot(at, n), head->k + n * head->d, &region->cols);
    }
}

static void add_query(pass *at, const op_region *region, op_exact *exact)
{
    const taylor_head *head = &at->head;
    if (region->output == TAYLOR_D_K)
        multiply_values(at);
    for (int64_t i = 0; i < region->rows.count; i++, exact += region->cols.count) {
        const int64_t n = head->past + op_line(&region->rows, i);
        if (n >= at->row.end || !head->exists[n])
            continue;
        if (region->output == TAYLOR_D_K)
            add(exact, d_dot(at, n), head->query, &region->cols);
        else
            add(exact, over_total(at, head->weights[n].value, head->weights[n].ceiling), at->d_out,
                &region->cols);
    }
}

static void sum_over_queries(pass *at, const op_region *region, op_exact *exact)
{
    const op_call *call = at->head.call;
    const portile_tensor *d_out = &call->tensors[TAYLOR_OUT];
    const op_shape whole = op_batch(call, TAYLOR_OUT);
    const op_shape own = op_batch(call, region->output);
    for (int64_t sharer = 0; sharer < op_shape_count(&whole) / op_shape_count(&own); sharer++) {
        const int64_t batch = op_served(&whole, &own, region->batch, sharer);
        for (int64_t row = 0; row < d_out->shape[d_out->rank - 2]; row++)
            if (start_row(at, batch, row))
                add_query(at, region, exact);
    }
}

bool taylor_backward_reference(const op_call *call, const op_region *region, op_exact *exact)
{
    const op_matrix v = op_matrix_of(call, TAYLOR_V, region->output, region->batch);
    pass at = {0};
    bool fits = taylor_head_read(&at.head, call, region->output, region->batch, v.rows,
                                 &(op_lines){.count = v.cols});
    at.d_out = calloc((size_t)v.cols + 1, sizeof *at.d_out);
    at.products = calloc((size_t)at.head.keys + 1, sizeof *at.products);
    fits = fits && at.d_out && at.products;
    if (fits && region->output == TAYLOR_D_Q)
        sum_over_keys(&at, region, exact);
    else if (fits)
        sum_over_queries(&at, region, exact);
    taylor_head_free(&at.head);
    free(at.d_out);
    free(at.products);
    return fits;
}
