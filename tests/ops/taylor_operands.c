/* The tensors of a Taylor case, and their values. */
#include "taylor_trial.h"

#include <float.h>

/* The terms that a reference may take for each output, before the queries are sampled. */
enum { FORWARD_TERMS = 4000000, BACKWARD_TERMS = 8000000, LEAST_ROWS = 4 };

bool taylor_expects_nan(const taylor_case *spec)
{
    return spec->nan_in || spec->nan_from || spec->checks_all || spec->n + spec->past == 0;
}

/* Always the first and the last, and those at the edge of the first chunk, whatever its size. */
bool taylor_checks_query(const taylor_case *spec, int64_t batch, int64_t row)
{
    const int64_t queries = op_shape_count(&spec->batch) * spec->m;
    const int64_t query = batch * spec->m + row;
    const int64_t terms = (spec->past + spec->n) * (spec->d + spec->dv);
    const int64_t wanted =
        LEAST_ROWS + (spec->is_backward ? BACKWARD_TERMS : FORWARD_TERMS) / (terms + 1);
    const int64_t edge = row + row % 2;
    const bool is_at_edge = edge >= 128 && edge <= 2048 && (edge & (edge - 1)) == 0;
    sweep_random random = {(uint64_t)query};
    return taylor_expects_nan(spec) || query == 0 || query == queries - 1 ||
           (is_at_edge && batch == 0) || sweep_random_below(&random, queries) < wanted;
}

static double draw_value(sweep_attempt *attempt, const taylor_case *spec, int tensor)
{
    static const double means[] = {
        [TAYLOR_Q] = 0.5, [TAYLOR_K] = 1, [TAYLOR_V] = 100, [TAYLOR_OUT] = 4};
    const double gain = tensor <= TAYLOR_OUT && spec->gains[tensor] != 0 ? spec->gains[tensor] : 1;
    if (spec->values == CONSTANT_VALUES && tensor != TAYLOR_OUT)
        return gain;
    const double value = sweep_random_normal(&attempt->random);
    if (spec->cancelling[0] != 0 && tensor <= TAYLOR_K)
        return round(8 * value) / 8;
    if (spec->tiny_one_in && sweep_random_below(&attempt->random, spec->tiny_one_in) == 0)
        return copysign(1e-35, value);
    if (spec->dtype == PORTILE_BF16 && fabs(gain * value) < FLT_MIN &&
        sweep_may_flush_bf16(attempt->context))
        return 0;
    return gain * value + (spec->values == POSITIVE_VALUES ? means[tensor] : 0);
}

static void plant_cancelling(const taylor_case *spec, int tensor, const op_matrix *matrix,
                             int64_t row)
{
    const float *pair = spec->cancelling;
    const bool is_query = tensor == TAYLOR_Q;
    const bool cancels = is_query ? row % spec->cancels_one_in == spec->cancels_one_in / 2
                                  : tensor == TAYLOR_K || !spec->is_past_harmless;
    sweep_set(matrix, row, 0, cancels ? pair[is_query] : 0);
    const float second = is_query ? -pair[0] : pair[1];
    sweep_set(matrix, row, 1, cancels ? second : 0);
}

static void fill_row(const op_matrix *matrix, int64_t row, double value)
{
    for (int64_t col = 0; col < matrix->cols; col++)
        sweep_set(matrix, row, col, value);
}

static void plant_columns(const taylor_case *spec, int tensor, const op_matrix *matrix, int64_t row)
{
    if (tensor <= TAYLOR_K && spec->first_gains[tensor] != 0)
        sweep_set(matrix, row, 0, spec->first_gains[tensor] * op_read(matrix, row, 0));
    if (tensor == TAYLOR_K && spec->first_k[0] != 0)
        sweep_set(matrix, row, 0, spec->first_k[row % 2]);
    if (tensor == TAYLOR_V && spec->last_v[0] != 0)
        sweep_set(matrix, row, matrix->cols - 1, spec->last_v[row % 2]);
    if (tensor == TAYLOR_V && spec->first_v != 0 && row == 0)
        fill_row(matrix, row, spec->first_v);
    if (tensor == TAYLOR_V && spec->alternates_v)
        fill_row(matrix, row, (row % 2 ? 1 : -1) * spec->gains[TAYLOR_V]);
}

static bool make_input(sweep_attempt *attempt, const taylor_case *spec, int tensor, sweep_form form,
                       sweep_matrices shape)
{
    if (!sweep_make_matrices(attempt, tensor, spec->dtype, form, shape))
        return false;
    const int like = tensor >= TAYLOR_PAST_K ? tensor - TAYLOR_PAST_K + TAYLOR_K : tensor;
    sweep_tensor *input = &attempt->tensors[tensor];
    for (sweep_cursor at = sweep_first(&input->view); at.left > 0; sweep_next(&at))
        sweep_store(spec->dtype, input->before, at.offset, draw_value(attempt, spec, like));
    for (int64_t batch = 0; batch < op_shape_count(&shape.batch); batch++) {
        const op_matrix matrix = op_matrix_of(&attempt->call, tensor, tensor, batch);
        for (int64_t row = 0; row < shape.rows; row++) {
            if (spec->cancelling[0] != 0 && like <= TAYLOR_K)
                plant_cancelling(spec, tensor, &matrix, row);
            plant_columns(spec, like, &matrix, row);
            if (tensor == TAYLOR_OUT && !taylor_checks_query(spec, batch, row))
                fill_row(&matrix, row, 0);
            if (tensor == TAYLOR_V && spec->nan_from && row >= spec->nan_from)
                fill_row(&matrix, row, NAN);
        }
        if (batch == 0 && tensor <= TAYLOR_OUT && spec->nan_in == "qkvg"[tensor])
            sweep_set(&matrix, 2 * shape.rows / 3, shape.cols - 1,
                      spec->is_infinite ? INFINITY : NAN);
    }
    return true;
}

static bool is_kept(sweep_attempt *attempt, const taylor_case *spec, int64_t batch, int64_t key)
{
    switch (spec->mask) {
    case RANDOM_MASK:
        return sweep_random_below(&attempt->random, 3) > 0;
    case LEFT_PADDING:
        return key >= spec->n * (3 - batch % 4) / 4;
    case WHOLE_HEADS:
        return batch % 2 == 0;
    default:
        return false;
    }
}

static void hide_nan(sweep_attempt *attempt, int tensor)
{
    const op_shape batches = op_batch(&attempt->call, tensor);
    for (int64_t batch = 0; batch < op_shape_count(&batches); batch++) {
        const op_matrix matrix = op_matrix_of(&attempt->call, tensor, tensor, batch);
        const op_matrix mask = op_matrix_of(&attempt->call, TAYLOR_KEY_MASK, tensor, batch);
        for (int64_t row = 0; row < matrix.rows; row++)
            if (op_read(&mask, 0, row) == 0)
                fill_row(&matrix, row, row % 4 ? NAN : INFINITY);
    }
}

static bool make_mask(sweep_attempt *attempt, const taylor_case *spec)
{
    const sweep_matrices shape = {sweep_shape_or(spec->mask_batch, spec->key_batch), 1,
                                  spec->mask == WHOLE_HEADS ? 1 : spec->n, 0};
    if (!sweep_make_matrices(attempt, TAYLOR_KEY_MASK, PORTILE_BOOL, spec->mask_form, shape))
        return false;
    for (int64_t batch = 0; batch < op_shape_count(&shape.batch); batch++) {
        const op_matrix mask =
            op_matrix_of(&attempt->call, TAYLOR_KEY_MASK, TAYLOR_KEY_MASK, batch);
        /* Any byte but 0 is true. */
        for (int64_t key = 0; key < shape.cols; key++)
            sweep_set(&mask, 0, key, is_kept(attempt, spec, batch, key) << key % 8);
    }
    if (spec->has_hidden_nan) {
        hide_nan(attempt, TAYLOR_K);
        hide_nan(attempt, TAYLOR_V);
    }
    if (spec->has_idle_nan)
        hide_nan(attempt, TAYLOR_Q);
    if (spec->has_idle_nan && spec->is_backward)
        hide_nan(attempt, TAYLOR_OUT);
    return true;
}

static bool make_state(sweep_attempt *attempt, const taylor_case *spec)
{
    const op_shape batch = sweep_shape_or(spec->state_batch, spec->key_batch);
    return make_input(attempt, spec, TAYLOR_PAST_K, PACKED,
                      (sweep_matrices){batch, spec->past, spec->d, 0}) &&
           make_input(attempt, spec, TAYLOR_PAST_V, PACKED,
                      (sweep_matrices){batch, spec->past, spec->dv, 0}) &&
           sweep_make_matrices(
               attempt, TAYLOR_STATE, F32, spec->state,
               (sweep_matrices){batch, taylor_features(spec->d), spec->dv + 1, 0}) &&
           sweep_has_memory(
               attempt->context,
               taylor_write_past_state(&attempt->call, attempt->tensors[TAYLOR_STATE].before));
}

static bool make_gradients(sweep_attempt *attempt, const taylor_case *spec)
{
    const sweep_matrices shapes[] = {{spec->batch, spec->m, spec->d, 0},
                                     {spec->key_batch, spec->n, spec->d, 0},
                                     {spec->key_batch, spec->n, spec->dv, 0}};
    for (int i = 0; i < SWEEP_COUNT(shapes); i++) {
        const portile_dtype dtype = F32 + (spec->out_dtype - F32 + i * spec->mixes_types) % 3;
        if (!sweep_make_matrices(attempt, TAYLOR_D_Q + i, dtype, spec->gradients, shapes[i]))
            return false;
    }
    return true;
}

bool taylor_prepare(sweep_attempt *attempt, const void *given)
{
    const taylor_case *spec = given;
    op_call *call = &attempt->call;
    call->options.taylor_attention.is_causal = spec->is_causal;
    if (spec->has_scale)
        call->options.taylor_attention.scale = spec->scale;
    call->omits_options = !spec->is_causal && !spec->has_scale && !spec->has_state && !spec->mask;
    call->cancels_exactly = spec->cancelling[0] != 0;
    const sweep_matrices q = {sweep_shape_or(spec->q_batch, spec->batch), spec->m, spec->d, 0};
    const sweep_matrices k = {sweep_shape_or(spec->k_batch, spec->key_batch), spec->n, spec->d, 0};
    const sweep_matrices v = {sweep_shape_or(spec->v_batch, spec->key_batch), spec->n, spec->dv, 0};
    const sweep_matrices out = {spec->batch, spec->m, spec->dv, 0};
    return make_input(attempt, spec, TAYLOR_Q, spec->q, q) &&
           make_input(attempt, spec, TAYLOR_K, spec->k, k) &&
           make_input(attempt, spec, TAYLOR_V, spec->v, v) &&
           (spec->is_backward
                ? make_input(attempt, spec, TAYLOR_OUT, spec->out, out) &&
                      make_gradients(attempt, spec)
                : sweep_make_matrices(attempt, TAYLOR_OUT, spec->out_dtype, spec->out, out)) &&
           (!spec->mask || make_mask(attempt, spec)) &&
           (!spec->has_state || make_state(attempt, spec));
}
