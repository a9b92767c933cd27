/* The f64 reference for the gradients of a block-sparse product: each term a[i,l]*b[l,j] of c[i,j]
 * gives d_c[i,j]*b[l,j] to d_a[i,l], and d_c[i,j]*a[i,l] to d_b[l,j]. */
#include "operands.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef struct total {
    double sum, magnitude;
    int64_t terms;
} total;

/* A matrix with its lines packed along the axis that a gradient sums over. */
typedef struct lines {
    int64_t count, length;
    double *values;
    bool *stored;
} lines;

static bool unpack(const sweep_slice *slice, bool by_rows, lines *into)
{
    into->count = by_rows ? slice->matrix->rows : slice->matrix->cols;
    into->length = by_rows ? slice->matrix->cols : slice->matrix->rows;
    const int64_t elements = into->count * into->length;
    into->values = calloc((size_t)elements + 1, sizeof *into->values);
    into->stored = calloc((size_t)elements + 1, sizeof *into->stored);
    if (!into->values || !into->stored)
        return false;
    for (int64_t i = 0; i < elements; i++) {
        const int64_t row = by_rows ? i / into->length : i % into->length;
        const int64_t col = by_rows ? i % into->length : i / into->length;
        into->stored[i] = sweep_locate(slice, row, col) != SWEEP_ABSENT;
        if (into->stored[i])
            into->values[i] = sweep_before(slice, row, col);
    }
    return true;
}

static total add_terms(total so_far, const lines *x, int64_t i, const lines *y, int64_t j)
{
    for (int64_t l = 0; l < x->length; l++) {
        if (!x->stored[i * x->length + l] || !y->stored[j * y->length + l])
            continue;
        const double term = x->values[i * x->length + l] * y->values[j * y->length + l];
        so_far.sum += term;
        so_far.magnitude += fabs(term);
        so_far.terms++;
    }
    return so_far;
}

/* `totals` is laid out as the gradient's buffer, so products that share an input add up. */
static bool add_product(const sweep_operands *operands, const sweep_matrix *gradient, int64_t batch,
                        total *totals)
{
    const sweep_shape *whole = &operands->spec->batch;
    const bool is_of_a = gradient == &operands->d_a;
    const sweep_slice left = sweep_slice_of(whole, is_of_a ? &operands->c : &operands->a, batch);
    const sweep_slice right = sweep_slice_of(whole, is_of_a ? &operands->b : &operands->c, batch);
    const sweep_slice result = sweep_slice_of(whole, gradient, batch);
    lines x = {0};
    lines y = {0};
    const bool fits = unpack(&left, is_of_a, &x) && unpack(&right, is_of_a, &y);
    for (int64_t i = 0; fits && i < x.count; i++) {
        for (int64_t j = 0; j < y.count; j++) {
            const int64_t offset = sweep_locate(&result, i, j);
            if (offset != SWEEP_ABSENT)
                totals[offset] = add_terms(totals[offset], &x, i, &y, j);
        }
    }
    free(x.values);
    free(x.stored);
    free(y.values);
    free(y.stored);
    return fits;
}

static bool matches(sweep_context *context, const gemm_case *spec, const sweep_tensor *gradient,
                    const total *totals)
{
    const portile_dtype dtype = gradient->view.dtype;
    const double alpha = spec->scale.alpha;
    const double beta = spec->scale.beta;
    for (sweep_cursor at = sweep_first(&gradient->view); at.left > 0; sweep_next(&at)) {
        const total *own = &totals[at.offset];
        const double carried =
            beta == 0 ? 0 : beta * sweep_load(dtype, gradient->before, at.offset);
        const double expected = alpha * own->sum + carried;
        const double slack = spec->values == INTEGERS
                                 ? 0
                                 : sweep_error_constant(spec, own->terms) *
                                       (fabs(alpha) * own->magnitude + fabs(carried));
        const double actual = sweep_load(dtype, gradient->after, at.offset);
        if (!sweep_is_close(dtype, actual, expected, slack))
            return sweep_fail(
                context, "got %.9g for %.9g at (%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 ")",
                actual, expected, at.index[0], at.index[1], at.index[2], at.index[3]);
    }
    return true;
}

static bool verify(sweep_context *context, const sweep_operands *operands,
                   const sweep_matrix *gradient, const char *name)
{
    total *totals = calloc((size_t)gradient->tensor.buffer_elements, sizeof *totals);
    bool fits = totals != NULL;
    for (int64_t batch = 0; fits && batch < sweep_shape_count(&operands->spec->batch); batch++)
        fits = add_product(operands, gradient, batch, totals);
    const bool passed = fits ? matches(context, operands->spec, &gradient->tensor, totals)
                             : sweep_fail(context, "the host is out of memory");
    free(totals);
    return passed || sweep_fail(context, " in %s", name);
}

bool sweep_verify_gradients(sweep_context *context, const sweep_operands *operands)
{
    const unsigned wanted = operands->spec->gradients;
    return (!(wanted & D_A) || verify(context, operands, &operands->d_a, "d_a")) &&
           (!(wanted & D_B) || verify(context, operands, &operands->d_b, "d_b"));
}
