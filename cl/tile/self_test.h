/* Tries every primitive of the tile layer on a device's matrix instruction: see self_test.cl. */
#ifndef PTL_CL_TILE_SELF_TEST_H
#define PTL_CL_TILE_SELF_TEST_H

#include "arguments.h"
#include "cl/runtime/device.h"
#include "cl/runtime/spec.h"

/* -3 to 4, with no pattern that a misplaced row, column or term could hide behind. */
int ptl_cl_test_value(int index);

/* A test value's bits. It is rounded to nearest, but for f16's subnormals, which must be exact. */
uint32_t ptl_cl_encode(portile_dtype dtype, float value);

ptl_cl_spec ptl_cl_tile_test_spec(const ptl_cl_hardware *hardware, portile_dtype dtype);

/* Fills in the results of a device that works. */
void ptl_cl_expect_tile_results(ptl_cl_tile_test *test);

/* In f16 and in bf16. The error says what was wrong. */
portile_status ptl_cl_test_tile_layer(ptl_cl_device *device);

#endif
