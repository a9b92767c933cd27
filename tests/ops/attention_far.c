/* Attention and its gradients, on tokens that lie 2^31 and 2^32 elements into their buffer. */
#include "attention_trial.h"

#include <math.h>

enum { PAGE_STRIDE = 1 << 16, PAGE_SIZE = 16, WIDEST = 128, SEQUENCES = 3, MOST_ROWS = 130 };
enum { K_OFFSET = 1024, V_OFFSET = 4096 };

_Static_assert(V_OFFSET + PAGE_SIZE * WIDEST <= SWEEP_FAR_SPARE, "the last page must fit");

static const int32_t pages[SEQUENCES] = {0, 1 << 15, 1 << 16};

/* Each sequence has one key, so every row is that key's v. */
static double value_in(int64_t sequence)
{
    return 1 + 6 * (double)sequence;
}

static portile_status write_keys(portile_buffer *buffer)
{
    portile_status status = PORTILE_OK;
    for (int i = 0; i < 2 * SEQUENCES && status == PORTILE_OK; i++) {
        uint16_t row[WIDEST];
        for (int j = 0; j < WIDEST; j++)
            sweep_store(BF16, row, j, i % 2 ? value_in(i / 2) : 0);
        const int64_t offset = (int64_t)pages[i / 2] * PAGE_STRIDE + (i % 2 ? V_OFFSET : K_OFFSET);
        status = portile_buffer_write(buffer, 2 * offset, row, sizeof row);
    }
    return status;
}

static bool attend(sweep_context *context, portile_buffer *buffer, int64_t d, bool is_paged)
{
    static const int32_t lengths[SEQUENCES] = {1, 1, 1};
    uint16_t rows[SEQUENCES * MOST_ROWS * WIDEST] = {0};
    const int64_t m = is_paged ? 1 : MOST_ROWS;
    const struct {
        int tensor;
        portile_dtype dtype;
        int rank;
        int64_t shape[4];
        const void *data;
    } own[] = {{ATTENTION_Q, BF16, 4, {SEQUENCES, 1, m, d}, rows},
               {ATTENTION_OUT, BF16, 4, {SEQUENCES, 1, m, d}, rows},
               {ATTENTION_KEY_LENGTHS, PORTILE_I32, 1, {SEQUENCES}, lengths},
               {ATTENTION_PAGE_TABLE, PORTILE_I32, 2, {SEQUENCES, 1}, pages}};
    op_call call = op_call_of(&op_attention, context->device);
    portile_status status = write_keys(buffer);
    for (int i = 0; i < SWEEP_COUNT(own) - !is_paged && status == PORTILE_OK; i++) {
        call.is_given[own[i].tensor] = true;
        status = portile_tensor_create(call.device, own[i].dtype, own[i].rank, own[i].shape,
                                       own[i].data, &call.tensors[own[i].tensor]);
    }
    const int64_t z = is_paged ? pages[SEQUENCES - 1] + 1 : SEQUENCES;
    const int64_t stride = (int64_t)PAGE_STRIDE * (is_paged ? 1 : pages[1]);
    portile_tensor keys = {BF16, 4, K_OFFSET, {z, 1, PAGE_SIZE, d}, {stride, 0, WIDEST, 1}, buffer};
    call.tensors[ATTENTION_K] = keys;
    keys.offset = V_OFFSET;
    call.tensors[ATTENTION_V] = keys;
    bool passed = sweep_succeeded(context, status) && sweep_succeeded(context, op_run(&call)) &&
                  sweep_succeeded(context, portile_tensor_read(&call.tensors[ATTENTION_OUT], rows,
                                                               2 * SEQUENCES * m * d));
    for (int64_t i = 0; passed && i < SEQUENCES * m * d; i++)
        passed =
            sweep_load(BF16, rows, i) == value_in(i / (m * d)) ||
            sweep_fail(context, "got %g for %g", sweep_load(BF16, rows, i), value_in(i / (m * d)));
    for (int i = 0; i < SWEEP_COUNT(own); i++)
        portile_buffer_release(call.tensors[own[i].tensor].buffer);
    return passed;
}

enum { TOKENS = 8, SLOT = TOKENS * WIDEST };

static const int far_tensors[] = {ATTENTION_Q,     ATTENTION_K,   ATTENTION_V,   ATTENTION_OUT,
                                  ATTENTION_D_OUT, ATTENTION_D_Q, ATTENTION_D_K, ATTENTION_D_V};

_Static_assert(SWEEP_COUNT(far_tensors) * SLOT <= SWEEP_FAR_SPARE, "the last sequence must fit");

/* Each matrix holds one value. With a scale of 1, every logit is 1 and every weight 1 / TOKENS. */
static double value_of(int place, int64_t sequence, int64_t d)
{
    const double d_out = (double)(1 << sequence) / (double)d;
    const double excess = d_out * (value_in(sequence) + 1);
    const double values[] = {1 / (double)d, 1,    value_in(sequence), -1, d_out, excess * (double)d,
                             excess,        d_out};
    return values[place];
}

static bool find_gradients(sweep_context *context, portile_buffer *buffer, portile_dtype dtype,
                           int64_t d)
{
    op_call call = op_call_of(&op_attention_backward, context->device);
    call.options.attention.scale = 1;
    float lses[SEQUENCES * TOKENS];
    for (int i = 0; i < SWEEP_COUNT(lses); i++)
        lses[i] = 1 + logf(TOKENS);
    portile_status status = portile_tensor_create(
        call.device, F32, 3, (int64_t[]){SEQUENCES, 1, TOKENS}, lses, &call.tensors[ATTENTION_LSE]);
    uint16_t data[SEQUENCES * SLOT];
    const int64_t count = SEQUENCES * TOKENS * d;
    for (int i = 0; i < SWEEP_COUNT(far_tensors) && status == PORTILE_OK; i++) {
        const int tensor = far_tensors[i];
        call.is_given[tensor] = true;
        call.tensors[tensor] = (portile_tensor){
            dtype, 4, i * SLOT, {SEQUENCES, 1, TOKENS, d}, {INT64_C(1) << 31, 0, d, 1}, buffer};
        for (int64_t j = 0; j < count; j++)
            sweep_store(dtype, data, j,
                        tensor < ATTENTION_D_Q ? value_of(i, j / (TOKENS * d), d) : NAN);
        status = portile_tensor_write(&call.tensors[tensor], data, 2 * count);
    }
    bool passed = sweep_succeeded(context, status) && sweep_succeeded(context, op_run(&call));
    for (int i = 0; passed && i < SWEEP_COUNT(far_tensors); i++) {
        passed = sweep_succeeded(
            context, portile_tensor_read(&call.tensors[far_tensors[i]], data, 2 * count));
        for (int64_t j = 0; passed && j < count; j++) {
            const double expected = value_of(i, j / (TOKENS * d), d);
            passed = sweep_load(dtype, data, j) == expected ||
                     sweep_fail(context, "got %g for %g in %s", sweep_load(dtype, data, j),
                                expected, call.op->tensors[far_tensors[i]].name);
        }
    }
    portile_buffer_release(call.tensors[ATTENTION_LSE].buffer);
    return passed;
}

void attention_sweep_far(sweep_context *context, portile_buffer *buffer)
{
    static const int widths[] = {64, 1, WIDEST};
    const int count = sweep_compiles_slowly(context) ? 1 : 2 * SWEEP_COUNT(widths);
    for (int i = 0; i < count; i++) {
        sweep_text description = {""};
        sweep_append(&description, "attention with d=%d over %s at 2^31 and 2^32", widths[i / 2],
                     i % 2 ? "sequences" : "pages");
        sweep_report(context, description.text, attend(context, buffer, widths[i / 2], i % 2 == 0));
    }
    /* These are among the programs of attention_share.c. */
    sweep_report(context, "attention's gradients with d=4 at 2^31 and 2^32",
                 find_gradients(context, buffer, F16, 4));
    if (context->kind != PLAIN_UNIT && context->kind != SPLITTING_UNIT)
        sweep_report(context, "attention's gradients with d=128 at 2^31 and 2^32",
                     find_gradients(context, buffer, BF16, WIDEST));
}
