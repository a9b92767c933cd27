#include "trial.h"

#include <string.h>

static bool run(sweep_attempt *attempt, const sweep_trial *trial)
{
    sweep_context *context = attempt->context;
    const op_call *call = &attempt->call;
    for (int i = 0; i < OP_MAX_TENSORS; i++)
        if (attempt->tensors[i].view.buffer && !sweep_upload(context, &attempt->tensors[i]))
            return false;
    sweep_force(context, call->device, trial->forced);
    const portile_status status = trial->run ? trial->run(call, trial->spec) : op_run(call);
    if (status == PORTILE_OK)
        sweep_append(&attempt->kernel, "%s", portile_last_kernel());
    sweep_force(context, call->device, (ptl_forced){0});
    attempt->is_refused = trial->refusal && !(trial->may_succeed && status == PORTILE_OK);
    if (!attempt->is_refused)
        return sweep_succeeded(context, status);
    if (status != PORTILE_UNSUPPORTED)
        return sweep_fail(context, "the status is \"%s\"", portile_status_name(status));
    return strstr(portile_last_error(), trial->refusal) ||
           sweep_fail(context, "\"%s\" doesn't say \"%s\"", portile_last_error(), trial->refusal);
}

/* Checks all that isn't an output's own element, and hashes the outputs. */
static bool download(sweep_attempt *attempt, const sweep_trial *trial, uint64_t *bits)
{
    for (sweep_tensor *x = attempt->tensors; x < attempt->tensors + OP_MAX_TENSORS; x++) {
        if (!x->view.buffer)
            continue;
        if (!sweep_download(attempt->context, x, attempt->is_refused ? OP_INPUT : x->role))
            return false;
        if (x->role == OP_OUTPUT && trial->repeat)
            *bits = 31 * *bits + sweep_hash(x->after, (size_t)portile_buffer_size(x->view.buffer));
    }
    return true;
}

static bool try_once(sweep_context *context, portile_device *device, const sweep_trial *trial,
                     bool is_repeat, uint64_t *bits)
{
    const char *seed = trial->description.text;
    sweep_attempt attempt = {.context = context,
                             .random = {sweep_hash(seed, strlen(seed))},
                             .is_repeat = is_repeat,
                             .call = op_call_of(trial->op, device),
                             .layout = trial->layout};
    const bool passed = device && trial->prepare(&attempt, trial->spec) && run(&attempt, trial) &&
                        download(&attempt, trial, bits) &&
                        (attempt.is_refused || trial->verify(&attempt, trial->spec));
    if (!passed && attempt.kernel.text[0])
        sweep_append(&context->reason, " (kernel: %s)", attempt.kernel.text);
    for (int i = 0; i < OP_MAX_TENSORS; i++)
        sweep_tensor_free(&attempt.tensors[i]);
    portile_layout_release(attempt.call.layout);
    op_pattern_free(&attempt.pattern);
    return passed;
}

/* Releases the device. */
static bool repeats(sweep_context *context, portile_device *device, const sweep_trial *trial,
                    uint64_t expected, const char *how)
{
    uint64_t bits = 0;
    const bool ran = try_once(context, device, trial, true, &bits);
    portile_device_release(device);
    return ran && (bits == expected || sweep_fail(context, "the bits differ %s", how));
}

static bool repeats_on_other_hosts(sweep_context *context, const sweep_trial *trial, uint64_t bits)
{
    const int64_t bytes = trial->workspace_bytes;
    return repeats(context, sweep_open(context, 1, bytes), trial, bits, "with 1 thread") &&
           repeats(context, sweep_open(context, 7, bytes), trial, bits, "with 7 threads") &&
           (!trial->ignores_workspace ||
            repeats(context, sweep_open(context, 3, bytes ? 0 : LEAST_WORKSPACE), trial, bits,
                    "with another work space"));
}

void sweep_run_trial(sweep_context *context, const sweep_trial *trial)
{
    if (sweep_skips_work(context, trial->description.text, trial->work * (trial->repeat ? 2 : 1)))
        return;
    portile_device *device = trial->workspace_bytes ? sweep_open(context, 0, trial->workspace_bytes)
                                                    : portile_device_retain(context->device);
    uint64_t bits = 0;
    bool passed = try_once(context, device, trial, false, &bits);
    if (passed && trial->repeat)
        passed = repeats(context, portile_device_retain(device), trial, bits, "on a repeat") &&
                 (!sweep_is_host(context) || repeats_on_other_hosts(context, trial, bits));
    portile_device_release(device);
    sweep_report(context, trial->description.text, passed);
}
