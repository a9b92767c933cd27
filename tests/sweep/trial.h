/* What happens around a case of any operation: the limit on work, the device, repeats, the report.
 */
#ifndef SWEEP_TRIAL_H
#define SWEEP_TRIAL_H

#include "tensor.h"

#define LEAST_WORKSPACE (INT64_C(4) << 20)

/* One run of a case. */
typedef struct sweep_attempt {
    sweep_context *context;
    portile_device *device;
    sweep_random random; /* gives the same data in whichever part, order or repeat the case runs */
    bool is_repeat;      /* which needs no reference, as its bits are compared */
    bool is_hashed;
    uint64_t bits; /* a hash of the outputs */
    sweep_text kernel;
} sweep_attempt;

typedef struct sweep_trial {
    const void *spec;
    bool (*passes)(sweep_attempt *attempt, const void *spec);
    sweep_text description;
    int64_t work; /* in multiply-adds, or their like */
    int64_t workspace_bytes;
    bool repeat; /* must give the same bits again, and on "cpu" with other thread counts */
    bool ignores_workspace; /* and with the least work space */
} sweep_trial;

/* Runs a case and reports it. */
void sweep_run_trial(sweep_context *context, const sweep_trial *trial);

/* Takes the status of the call under test, and notes its kernel. */
bool sweep_called(sweep_attempt *attempt, portile_status status);

/* These pass over tensors that were never made. Downloading checks all that isn't an output's
 * own element, and hashes the outputs. */
bool sweep_upload_all(sweep_attempt *attempt, sweep_tensor *const *tensors, int count);
bool sweep_download_all(sweep_attempt *attempt, sweep_tensor *const *tensors, int count);
void sweep_free_all(sweep_tensor *const *tensors, int count);

#endif
