#include "taylor_head.h"

#include <float.h>
#include <stdlib.h>

static int64_t rows_of(const portile_tensor *view)
{
    return view->shape[view->rank - 2];
}

static void read_rows(const op_matrix *matrix, int64_t rows, const op_lines *cols, double *values)
{
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < cols->count; j++)
            *values++ = op_read(matrix, i, op_line(cols, j));
}

bool taylor_head_read(taylor_head *head, const op_call *call, int whole, int64_t batch,
                      int64_t keys, const op_lines *cols)
{
    const portile_tensor *q = &call->tensors[TAYLOR_Q];
    const int64_t d = q->shape[q->rank - 1];
    const int64_t past = call->is_given[TAYLOR_STATE] ? rows_of(&call->tensors[TAYLOR_PAST_K]) : 0;
    const size_t room = (size_t)(past + keys + 1);
    const float scale = call->options.taylor_attention.scale;
    *head = (taylor_head){call,
                          d,
                          cols->count,
                          past,
                          past + keys,
                          .k = malloc(room * (size_t)(d + 1) * sizeof(double)),
                          .v = malloc(room * (size_t)(cols->count + 1) * sizeof(double)),
                          .exists = malloc(room * sizeof(bool)),
                          .scale =
                              scale == PORTILE_DEFAULT_SCALE ? 1 / sqrt(fmax((double)d, 1)) : scale,
                          .query = malloc((size_t)(d + 1) * sizeof(double)),
                          .weights = malloc(room * sizeof(taylor_weight))};
    if (!head->k || !head->v || !head->exists || !head->query || !head->weights)
        return false;
    for (int is_own = 0; is_own < 2; is_own++) {
        const int64_t first = is_own ? past : 0;
        const int64_t count = is_own ? keys : past;
        if (count == 0)
            continue;
        const op_matrix k = op_matrix_of(call, is_own ? TAYLOR_K : TAYLOR_PAST_K, whole, batch);
        const op_matrix v = op_matrix_of(call, is_own ? TAYLOR_V : TAYLOR_PAST_V, whole, batch);
        const bool has_mask = is_own && call->is_given[TAYLOR_KEY_MASK];
        const op_matrix mask = has_mask ? op_matrix_of(call, TAYLOR_KEY_MASK, whole, batch) : k;
        read_rows(&k, count, &(op_lines){.count = d}, head->k + first * d);
        read_rows(&v, count, cols, head->v + first * cols->count);
        for (int64_t n = 0; n < count; n++)
            head->exists[first + n] = !has_mask || op_read(&mask, 0, n) != 0;
    }
    return true;
}

void taylor_head_free(taylor_head *head)
{
    free(head->k);
    free(head->v);
    free(head->exists);
    free(head->query);
    free(head->weights);
}

static double most_cancellation(const op_call *call)
{
    static const double limits[] = {
        [PORTILE_F32] = 256, [PORTILE_F16] = 1024, [PORTILE_BF16] = 8192};
    double limit = limits[call->tensors[TAYLOR_OUT].dtype];
    for (int gradient = TAYLOR_D_Q; gradient <= TAYLOR_D_V; gradient++)
        if (op_tensor(call, gradient))
            limit = fmin(limit, limits[call->tensors[gradient].dtype]);
    return limit;
}

/* Only for cases that are far from the limit. `gain` is what magnifies the state's errors. */
static bool has_tiny_values(const taylor_head *head, double gain)
{
    double largest = 0;
    for (int64_t i = 0; i < head->past * head->dv; i++)
        largest = fmax(largest, fabs(head->v[i]));
    return gain > 0x1p12 && largest > 0 && largest / gain < 0x1p-110;
}

/* Whether the query is doubtful against the state, whose keys are gone. */
static bool doubts_state(const taylor_head *head, double total)
{
    const double most_key_squares = op_tensor(head->call, TAYLOR_D_Q) ? 0x1p60 : FLT_MAX;
    double query_squares = 1;
    double squares = (double)head->past;
    for (int64_t i = 0; i < head->d; i++) {
        const double y = head->scale * head->query[i];
        double key_squares = 0;
        for (int64_t n = 0; n < head->past; n++)
            key_squares += head->k[n * head->d + i] * head->k[n * head->d + i];
        if (key_squares > most_key_squares)
            return true;
        query_squares += y * y;
        squares += y * y * key_squares;
    }
    return query_squares > 0x1p40 || squares > most_cancellation(head->call) * total ||
           has_tiny_values(head, query_squares * (double)head->past / total);
}

static taylor_weight weigh_key(const taylor_head *head, const double *key)
{
    double score = 0;
    double magnitude = 0;
    for (int64_t i = head->call->cancels_exactly ? 2 : 0; i < head->d; i++) {
        score += head->query[i] * key[i];
        magnitude += fabs(head->query[i] * key[i]);
    }
    if (head->call->cancels_exactly)
        score += head->query[0] * key[0] + head->query[1] * key[1];
    score *= head->scale;
    magnitude *= fabs(head->scale);
    return (taylor_weight){1 + score + score * score / 2, 1 + magnitude + magnitude * magnitude / 2,
                           1 + score, 1 + magnitude};
}

taylor_row taylor_weigh(taylor_head *head, const op_matrix *q, int64_t row)
{
    for (int64_t i = 0; i < head->d; i++)
        head->query[i] = op_read(q, row, i);
    taylor_row sums = {head->keys, .is_empty = true};
    if (head->call->options.taylor_attention.is_causal && head->past + row < head->keys)
        sums.end = head->past + row + 1;
    for (int64_t n = 0; n < sums.end; n++) {
        if (!head->exists[n])
            continue;
        head->weights[n] = weigh_key(head, head->k + n * head->d);
        sums.total += head->weights[n].value;
        sums.ceiling += head->weights[n].ceiling;
        sums.is_empty = false;
    }
    if (sums.total > FLT_MAX || (head->past > 0 && doubts_state(head, sums.total)))
        sums.total = NAN;
    return sums;
}
