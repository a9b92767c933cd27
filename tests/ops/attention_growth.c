/* Lengths are arguments: a sequence that grows from 1 to 100,000 tokens needs three programs. */
#include "attention_trial.h"
#include "cl/runtime/program.h"
#include "src/handles.h"

#include <stdlib.h>

enum { LONGEST = 100000, WIDTH = 64, MOST_PROGRAMS = 3 };

static int count_programs(const portile_device *device)
{
    const ptl_cl_device *state = device->state;
    int count = 0;
    for (const ptl_cl_program *each = state->programs; each; each = each->next)
        count++;
    return count;
}

/* Each length runs as a step of decoding, and as a prompt, which a narrow window keeps short. */
static bool grow(sweep_context *context, op_call *call)
{
    const int before = count_programs(call->device);
    portile_tensor *x = call->tensors;
    for (int64_t n = LONGEST; n > 0; n = n > 1000 ? n / 9 : n * 3 / 4) {
        for (int is_prompt = 0; is_prompt < 2; is_prompt++) {
            x[ATTENTION_K].shape[2] = x[ATTENTION_V].shape[2] = n;
            x[ATTENTION_Q].shape[2] = x[ATTENTION_OUT].shape[2] = is_prompt ? n : 1;
            call->options.attention.is_causal = is_prompt;
            call->options.attention.window_left = is_prompt ? 0 : PORTILE_UNBOUNDED;
            if (!sweep_succeeded(context, op_run(call)))
                return false;
        }
    }
    const int made = count_programs(call->device) - before;
    return sweep_succeeded(context, portile_device_wait(call->device)) &&
           (made <= MOST_PROGRAMS || sweep_fail(context, "it took %d programs", made));
}

void attention_sweep_growth(sweep_context *context)
{
    const char *description = "attention over 1 to 100,000 tokens needs at most three programs";
    if (sweep_is_host(context) || !sweep_owns(context, 0) ||
        sweep_skips_work(context, description, INT64_C(256) * LONGEST * WIDTH))
        return;
    const portile_dtype dtype =
        context->kind == PLAIN_UNIT || context->kind == SPLITTING_UNIT ? F32 : BF16;
    op_call call = op_call_of(&op_attention, sweep_open(context, 0, 0));
    float *zeros = calloc((size_t)LONGEST * WIDTH, sizeof *zeros);
    bool passed = call.device && sweep_has_memory(context, zeros);
    for (int i = ATTENTION_V; passed && i <= ATTENTION_OUT; i++)
        passed = sweep_succeeded(context, portile_tensor_create(call.device, dtype, 4,
                                                                (int64_t[]){1, 1, LONGEST, WIDTH},
                                                                zeros, &call.tensors[i]));
    call.tensors[ATTENTION_Q] = call.tensors[ATTENTION_K] = call.tensors[ATTENTION_V];
    sweep_report(context, description, passed && grow(context, &call));
    for (int i = ATTENTION_V; i <= ATTENTION_OUT; i++)
        portile_buffer_release(call.tensors[i].buffer);
    portile_device_release(call.device);
    free(zeros);
}
