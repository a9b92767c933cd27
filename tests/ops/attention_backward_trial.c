/* Makes the further tensors of a case of attention's backward pass, and judges its results. */
#include "attention_trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- The tensors ---- */

static portile_status copy_layout(const op_pattern *pattern, op_call *call)
{
    const int64_t entries = pattern->heads * pattern->rows * pattern->cols;
    uint8_t *mask = malloc((size_t)entries + 1);
    for (int64_t i = 0; mask && i < entries; i++)
        mask[i] = pattern->number[i] != OP_ABSENT;
    const portile_status status =
        portile_layout_create(call->device, mask, pattern->heads, pattern->rows, pattern->cols,
                              pattern->block, &call->layout);
    free(mask);
    return status;
}

/* The reference takes `out` and `lse` as they are, so it owes nothing to this call. */
static bool run_forward(sweep_attempt *attempt)
{
    op_call call = attempt->call;
    call.op = call.layout ? &op_blocksparse_attention : &op_attention;
    call.device = NULL;
    call.layout = NULL;
    portile_device_options options = PORTILE_DEVICE_OPTIONS_INIT;
    options.threads = 1;
    portile_status status = portile_device_open("cpu", &options, &call.device);
    if (status == PORTILE_OK && call.pattern)
        status = copy_layout(call.pattern, &call);
    for (int i = 0; i <= ATTENTION_KEY_STARTS && status == PORTILE_OK; i++) {
        const sweep_tensor *x = &attempt->tensors[i];
        if (x->view.buffer)
            status = portile_buffer_wrap(call.device, x->before,
                                         portile_buffer_size(x->view.buffer), &call.owned[i]);
        call.tensors[i].buffer = call.owned[i];
    }
    const bool ran =
        sweep_succeeded(attempt->context, status == PORTILE_OK ? op_run(&call) : status);
    for (int i = 0; i <= ATTENTION_KEY_STARTS; i++)
        portile_buffer_release(call.owned[i]);
    portile_layout_release(call.layout);
    portile_device_release(call.device);
    return ran;
}

static void scale_and_add(const sweep_tensor *x, double factor, double added)
{
    for (sweep_cursor at = sweep_first(&x->view); at.left > 0; sweep_next(&at))
        sweep_store(x->view.dtype, x->before, at.offset,
                    sweep_load(x->view.dtype, x->before, at.offset) * factor + added);
}

static bool make_incoming(sweep_attempt *attempt, const attention_case *spec, int tensor)
{
    const bool is_lse = tensor == ATTENTION_D_LSE;
    op_shape shape = SHAPE(spec->packs_queries ? 1 : spec->z, spec->h, spec->m, spec->dv);
    shape.rank -= is_lse;
    if (!sweep_make_tensor(attempt, tensor, is_lse ? F32 : spec->dtype, spec->d_out, &shape))
        return false;
    sweep_tensor *x = &attempt->tensors[tensor];
    sweep_tensor_fill_normal(x, &attempt->random);
    if (spec->value_of)
        scale_and_add(x, 0, spec->d_out_value != 0 ? spec->d_out_value : 1);
    return true;
}

bool attention_backward_prepare(sweep_attempt *attempt, const void *given)
{
    const attention_case *spec = given;
    bool made = make_incoming(attempt, spec, ATTENTION_D_OUT) &&
                (!spec->has_d_lse || make_incoming(attempt, spec, ATTENTION_D_LSE)) &&
                attention_prepare(attempt, spec) && run_forward(attempt);
    if (made && spec->merged != 0) {
        scale_and_add(&attempt->tensors[ATTENTION_OUT], exp(-(double)spec->merged), 0);
        scale_and_add(&attempt->tensors[ATTENTION_LSE], 1, spec->merged);
    }
    for (int i = ATTENTION_Q; made && i <= ATTENTION_V; i++) {
        op_shape shape = {true, 4, {0}};
        memcpy(shape.sizes, attempt->call.tensors[i].shape, sizeof shape.sizes);
        made = spec->lacks >> i & 1 ||
               sweep_make_tensor(attempt, ATTENTION_D_Q + i, spec->dtype, spec->gradients, &shape);
    }
    return made;
}

/* ---- The reference against the forward pass's ---- */

/* The sum whose gradients the call gives. NaN if the host is out of memory. */
static double loss_of(const op_call *call)
{
    double loss = 0;
    for (int i = 0; i < 2 && op_tensor(call, ATTENTION_D_OUT + i); i++) {
        const op_shape batches = op_batch(call, ATTENTION_OUT);
        for (int64_t batch = 0; batch < op_shape_count(&batches); batch++) {
            const op_matrix by = op_matrix_of(call, ATTENTION_D_OUT + i, ATTENTION_OUT, batch);
            const op_region all = {
                ATTENTION_OUT + i, batch, {.count = by.rows}, {.count = by.cols}};
            op_exact *exact = calloc((size_t)(by.rows * by.cols) + 1, sizeof *exact);
            if (!exact || !attention_reference(call, &all, exact))
                loss = NAN;
            for (int64_t j = 0; exact && j < by.rows * by.cols; j++)
                if (exact[j].value != -INFINITY)
                    loss += exact[j].value * op_read(&by, j / by.cols, j % by.cols);
            free(exact);
        }
    }
    return loss;
}

static bool matches_differences(const sweep_element *at, int input)
{
    const op_call *call = &at->attempt->call;
    const op_matrix x = op_matrix_of(call, input, input, at->batch);
    const double middle = op_read(&x, at->row, at->col);
    double rise = 0;
    double run = 0;
    for (int sign = -1; sign <= 1; sign += 2) {
        sweep_set(&x, at->row, at->col, middle + sign * 0x1p-12);
        run += sign * op_read(&x, at->row, at->col);
        rise += sign * loss_of(call);
    }
    sweep_set(&x, at->row, at->col, middle);
    return fabs(rise / run - at->exact.value) <= 1e-5 ||
           sweep_fail(at->attempt->context, "the reference has %.9g, but differences give %.9g",
                      at->exact.value, rise / run);
}

/* ---- The verdict ---- */

typedef struct verdict {
    attention_tally sums;
    int input;
} verdict;

static bool is_of_keys(int tensor)
{
    return tensor == ATTENTION_K || tensor == ATTENTION_V;
}

/* -1 for a key beyond its sequence's length. */
static int64_t sequence_of(const op_call *call, int tensor, int64_t z, int64_t token)
{
    const int table = is_of_keys(tensor) ? ATTENTION_KEY_STARTS : ATTENTION_QUERY_STARTS;
    const int64_t number =
        op_tensor(call, table) ? attention_range_around(call, table, token).number : z;
    const attention_sequence own =
        attention_sequence_of(call, attention_range_at(call, ATTENTION_QUERY_STARTS, number));
    return is_of_keys(tensor) && token >= own.first_key + own.keys ? -1 : number;
}

/* A NaN or Inf may spread through its own sequence, in the heads that share its keys. */
static bool may_be_spoilt(const verdict *own, const sweep_element *at)
{
    const attention_case *spec = own->sums.spec;
    const attention_plant *plant = &spec->plants[0];
    const op_call *call = &at->attempt->call;
    const int64_t heads = call->tensors[own->input].shape[1];
    if (!plant->is_given || (plant->tensor > ATTENTION_V && plant->tensor != ATTENTION_D_OUT) ||
        plant->row >= call->tensors[plant->tensor].shape[2] ||
        at->batch % heads >= (own->input == ATTENTION_Q ? spec->group : 1))
        return false;
    const int64_t spoilt = sequence_of(call, plant->tensor, 0, plant->row);
    return spoilt >= 0 && spoilt < spec->z &&
           spoilt == sequence_of(call, own->input, at->batch / heads, at->row);
}

static bool judge(sweep_element *at, void *user)
{
    verdict *own = user;
    const attention_case *spec = own->sums.spec;
    if (own->input == ATTENTION_V && at->row < spec->result_count)
        at->exact.value = spec->results[at->row];
    if (spec->checks_reference && !matches_differences(at, own->input))
        return false;
    if (isinf(at->exact.slack) || (!isfinite(at->actual) && may_be_spoilt(own, at)))
        return true;
    attention_count_error(&own->sums, at);
    return sweep_is_within_bound(at);
}

static bool verify_gradient(sweep_attempt *attempt, const attention_case *spec, int input)
{
    const int output = ATTENTION_D_Q + input;
    const int64_t *shape = attempt->call.tensors[output].shape;
    verdict own = {{.spec = spec}, input};
    int64_t *rows = calloc((size_t)shape[2] + 1, sizeof *rows);
    bool passed = sweep_has_memory(attempt->context, rows);
    for (int64_t batch = 0; passed && batch < shape[0] * shape[1]; batch++) {
        const op_lines sampled = {attention_sample_rows(spec, batch, shape[2], rows),
                                  .listed = rows};
        const op_region region = {output, batch, sampled, {.count = shape[3]}};
        passed = sweep_judge_region(attempt, &region, judge, &own);
    }
    free(rows);
    /* Where each row has one key, d_q and d_k are nothing but rounding errors. */
    const bool is_noise = own.sums.value_squares < own.sums.slack_squares;
    const double bound = attention_backward_norm_bound(spec->dtype);
    return passed &&
           (is_noise || attention_is_within_norm(attempt->context, &own.sums, bound) ||
            sweep_fail(attempt->context, " in %s", attempt->call.op->tensors[output].name)) &&
           (spec->plants[0].is_given || sweep_has_no_nan(attempt, output));
}

bool attention_backward_verify(sweep_attempt *attempt, const void *given)
{
    for (int i = ATTENTION_Q; i <= ATTENTION_V; i++)
        if (op_tensor(&attempt->call, ATTENTION_D_Q + i) && !verify_gradient(attempt, given, i))
            return false;
    return true;
}
