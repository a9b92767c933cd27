#include "trial.h"

#include <string.h>

static bool try_once(sweep_context *context, portile_device *device, const sweep_trial *trial,
                     bool is_repeat, uint64_t *bits)
{
    const char *seed = trial->description.text;
    sweep_attempt attempt = {.context = context,
                             .device = device,
                             .random = {sweep_hash(seed, strlen(seed))},
                             .is_repeat = is_repeat,
                             .is_hashed = trial->repeat};
    const bool passed = device && trial->passes(&attempt, trial->spec);
    if (!passed && attempt.kernel.text[0])
        sweep_append(&context->reason, " (kernel: %s)", attempt.kernel.text);
    *bits = attempt.bits;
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

bool sweep_called(sweep_attempt *attempt, portile_status status)
{
    if (status == PORTILE_OK)
        sweep_append(&attempt->kernel, "%s", portile_last_kernel());
    return sweep_succeeded(attempt->context, status);
}

bool sweep_upload_all(sweep_attempt *attempt, sweep_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++)
        if (tensors[i]->view.buffer && !sweep_upload(attempt->context, tensors[i]))
            return false;
    return true;
}

bool sweep_download_all(sweep_attempt *attempt, sweep_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++) {
        sweep_tensor *tensor = tensors[i];
        if (!tensor->view.buffer)
            continue;
        if (!sweep_download(attempt->context, tensor, tensor->role))
            return false;
        if (tensor->role == SWEEP_OUTPUT && attempt->is_hashed)
            attempt->bits =
                31 * attempt->bits +
                sweep_hash(tensor->after, (size_t)portile_buffer_size(tensor->view.buffer));
    }
    return true;
}

void sweep_free_all(sweep_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++)
        sweep_tensor_free(tensors[i]);
}
