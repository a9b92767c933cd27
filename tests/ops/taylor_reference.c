/* Taylor attention in f64, in its quadratic form, with the documented bound. */
#include "taylor.h"

#include <math.h>
#include <stdlib.h>

#define RELATIVE_ERROR 2e-6

/* Row-major; NULL if the host is out of memory. */
static double *pack(const op_matrix *matrix, const op_lines *rows, const op_lines *cols)
{
    double *values = malloc((size_t)(rows->count * cols->count + 1) * sizeof *values);
    for (int64_t i = 0; values && i < rows->count; i++)
        for (int64_t j = 0; j < cols->count; j++)
            values[i * cols->count + j] = op_read(matrix, op_line(rows, i), op_line(cols, j));
    return values;
}

typedef struct head {
    double *k, *v;
    int64_t d, dv;
    double scale;
} head;

static double weigh(double score)
{
    return 1 + score + score * score / 2;
}

/* The results of one query that sees the first `keys` tokens. */
static void attend(const head *to, const double *query, int64_t keys, op_exact *exact)
{
    double weights = 0;
    double ceilings = 0; /* the weights as they would be if no term of a score cancelled */
    for (int64_t n = 0; n < keys; n++) {
        double score = 0;
        double magnitude = 0;
        for (int64_t i = 0; i < to->d; i++) {
            const double term = to->scale * query[i] * to->k[n * to->d + i];
            score += term;
            magnitude += fabs(term);
        }
        const double weight = weigh(score);
        const double ceiling = weigh(magnitude);
        weights += weight;
        ceilings += ceiling;
        for (int64_t j = 0; j < to->dv; j++) {
            exact[j].value += weight * to->v[n * to->dv + j];
            exact[j].slack += ceiling * fabs(to->v[n * to->dv + j]);
        }
    }
    for (int64_t j = 0; j < to->dv; j++) {
        exact[j].value /= weights;
        exact[j].slack =
            RELATIVE_ERROR * (exact[j].slack + fabs(exact[j].value) * ceilings) / weights;
    }
}

bool taylor_reference(const op_call *call, const op_region *region, op_exact *exact)
{
    const portile_taylor_attention_options *options = &call->options.taylor_attention;
    const op_matrix q = op_matrix_of(call, TAYLOR_Q, TAYLOR_OUT, region->batch);
    const op_matrix k = op_matrix_of(call, TAYLOR_K, TAYLOR_OUT, region->batch);
    const op_matrix v = op_matrix_of(call, TAYLOR_V, TAYLOR_OUT, region->batch);
    const op_lines *rows = &region->rows;
    const op_lines features = {.count = q.cols};
    const op_lines keys = {.count =
                               options->is_causal ? op_line(rows, rows->count - 1) + 1 : k.rows};
    const head to = {
        pack(&k, &keys, &features), pack(&v, &keys, &region->cols), q.cols, region->cols.count,
        options->scale == PORTILE_DEFAULT_SCALE ? 1 / sqrt((double)q.cols) : options->scale};
    double *queries = pack(&q, rows, &features);
    const bool fits = queries && to.k && to.v;
    for (int64_t i = 0; fits && i < rows->count; i++)
        attend(&to, queries + i * to.d, options->is_causal ? op_line(rows, i) + 1 : k.rows,
               exact + i * to.dv);
    free(queries);
    free(to.k);
    free(to.v);
    return fits;
}
