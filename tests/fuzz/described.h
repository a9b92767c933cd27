/* OpenCL devices that exist only as descriptions, which is all that planning needs. */
#ifndef FUZZ_DESCRIBED_H
#define FUZZ_DESCRIBED_H

#include "cl/runtime/device.h"

enum { DESCRIBED_DEVICES = 4 };

/* Valid until the next call. */
ptl_cl_device *described_device(int index);

/* Requires a plan that covers the GEMM, within the device's limits. */
void require_sound_plan(const ptl_cl_device *device, const ptl_gemm *gemm);

#endif
