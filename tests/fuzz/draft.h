/* A call of any operation, drawn from a fuzzer's input. Its shapes agree until a few fields are
 * overwritten, as random ones would seldom get past the first check. */
#ifndef FUZZ_DRAFT_H
#define FUZZ_DRAFT_H

#include "fuzz.h"
#include "tests/sweep/call.h"

typedef struct draft {
    sweep_call call; /* with no buffers yet */
    /* Its a to e, or NULL for those that the function doesn't take. */
    portile_tensor *tensors[CALL_TENSORS];
} draft;

/* The call needs sweep_call_free(). */
void draw_call(fuzz_input *input, portile_device *device, draft *made);

/* Overwrites a few fields of the tensors. */
void spoil_call(fuzz_input *input, draft *made);

/* That of the axes that a tensor has room for, whatever its rank says. */
fuzz_reach reach_of(const portile_tensor *tensor);

#endif
