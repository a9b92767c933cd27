/* Taylor attention in f64, in its quadratic form, and its state, with the documented bounds. */
#include "taylor_head.h"

#include <stdlib.h>

static void attend(taylor_head *head, const op_matrix *q, int64_t row, op_exact *exact)
{
    const taylor_row sums = taylor_weigh(head, q, row);
    if (sums.is_empty && head->call->is_given[TAYLOR_KEY_MASK])
        return;
    for (int64_t n = 0; n < sums.end; n++) {
        if (!head->exists[n])
            continue;
        const taylor_weight weight = head->weights[n];
        for (int64_t j = 0; j < head->dv; j++) {
            exact[j].value += weight.value * head->v[n * head->dv + j];
            exact[j].slack += weight.ceiling * fabs(head->v[n * head->dv + j]);
        }
    }
    for (int64_t j = 0; j < head->dv; j++) {
        exact[j].value /= sums.total;
        exact[j].slack =
            TAYLOR_ERROR * (exact[j].slack + fabs(exact[j].value) * sums.ceiling) / sums.total;
    }
}

/* Row j*(j+1)/2 + i sums x[i]*x[j]*(v, 1), where x is (1, k). */
static void sum_feature(const taylor_head *head, int64_t row, const op_lines *cols, op_exact *exact)
{
    int64_t j = 0;
    while (taylor_features(j) <= row)
        j++;
    const int64_t i = row - j * (j + 1) / 2;
    for (int64_t n = 0; n < head->keys; n++) {
        const double *key = head->k + n * head->d;
        const double feature = (i ? key[i - 1] : 1) * (j ? key[j - 1] : 1);
        for (int64_t place = 0; head->exists[n] && place < cols->count; place++) {
            const int64_t col = op_line(cols, place);
            const double term = col < head->dv ? feature * head->v[n * head->dv + col] : feature;
            exact[place].value += term;
            exact[place].slack += TAYLOR_ERROR * fabs(term);
        }
    }
}

static bool sum_state(const op_call *call, const op_region *region, int64_t keys, op_exact *exact)
{
    const op_matrix state = op_matrix_of(call, TAYLOR_STATE, TAYLOR_STATE, region->batch);
    taylor_head head;
    const bool fits = taylor_head_read(&head, call, TAYLOR_STATE, region->batch, keys,
                                       &(op_lines){.count = state.cols - 1});
    for (int64_t i = 0; fits && i < region->rows.count; i++)
        sum_feature(&head, op_line(&region->rows, i), &region->cols,
                    exact + i * region->cols.count);
    taylor_head_free(&head);
    return fits;
}

bool taylor_write_past_state(const op_call *call, void *data)
{
    const op_shape batches = op_batch(call, TAYLOR_STATE);
    bool fits = true;
    for (int64_t batch = 0; fits && batch < op_shape_count(&batches); batch++) {
        const op_matrix state = op_matrix_of(call, TAYLOR_STATE, TAYLOR_STATE, batch);
        const op_region all = {TAYLOR_STATE, batch, {.count = state.rows}, {.count = state.cols}};
        op_exact *exact = calloc((size_t)(state.rows * state.cols), sizeof *exact);
        fits = exact && sum_state(call, &all, 0, exact);
        for (int64_t i = 0; fits && i < state.rows * state.cols; i++)
            sweep_store(PORTILE_F32, data, op_locate(&state, i / state.cols, i % state.cols),
                        exact[i].value);
        free(exact);
    }
    return fits;
}

bool taylor_reference(const op_call *call, const op_region *region, op_exact *exact)
{
    const op_lines *rows = &region->rows;
    int64_t keys = op_matrix_of(call, TAYLOR_K, region->output, region->batch).rows;
    if (region->output == TAYLOR_STATE)
        return sum_state(call, region, keys, exact);
    if (call->options.taylor_attention.is_causal && keys > 0)
        keys = op_line(rows, rows->count - 1) + 1;
    const op_matrix q = op_matrix_of(call, TAYLOR_Q, TAYLOR_OUT, region->batch);
    taylor_head head;
    const bool fits = taylor_head_read(&head, call, TAYLOR_OUT, region->batch, keys, &region->cols);
    for (int64_t i = 0; fits && i < rows->count; i++)
        attend(&head, &q, op_line(rows, i), exact + i * head.dv);
    taylor_head_free(&head);
    return fits;
}
