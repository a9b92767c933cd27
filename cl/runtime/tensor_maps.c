#include "tensor_maps.h"

#include "buffers.h"
#include "cl/gemm/variant.h"

#include <stdlib.h>

static portile_status create_buffer(ptl_cl_device *device)
{
    /* Zeros, for the tile counter. */
    const size_t bytes = (size_t)(1 + 3 * PTL_CL_MAP_SLOTS) * PTL_CL_MAP_BYTES;
    void *zeros = calloc(1, bytes);
    if (!zeros)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for the tensor maps");
    const portile_status status = ptl_cl_create_buffer(device, CL_MEM_READ_WRITE, (int64_t)bytes,
                                                       zeros, &device->maps.buffer);
    free(zeros);
    return status;
}

static bool same_key(const ptl_cl_map_key *x, const ptl_cl_map_key *y)
{
    return x->variant == y->variant && x->m == y->m && x->n == y->n && x->k == y->k &&
           x->line_strides[0] == y->line_strides[0] && x->line_strides[1] == y->line_strides[1] &&
           x->line_strides[2] == y->line_strides[2];
}

portile_status ptl_cl_prepare_maps(ptl_cl_call *call, const ptl_cl_variant *variant,
                                   ptl_cl_gemm *arguments)
{
    ptl_cl_maps *maps = &call->device->maps;
    const ptl_cl_map_key key = {variant,
                                arguments->m,
                                arguments->n,
                                arguments->k,
                                {PTL_CL_LINE_STRIDE(&arguments->a),
                                 PTL_CL_LINE_STRIDE(&arguments->b),
                                 PTL_CL_LINE_STRIDE(&arguments->c)}};
    for (int age = 0; age < PTL_CL_MAP_SLOTS; age++) {
        arguments->map_slot = (maps->latest + PTL_CL_MAP_SLOTS - age) % PTL_CL_MAP_SLOTS;
        if (same_key(&maps->keys[arguments->map_slot], &key))
            return PORTILE_OK;
    }
    if (!maps->buffer)
        PTL_TRY(create_buffer(call->device));
    /* The search ended on the oldest slot, whose users are all earlier in the queue. */
    const ptl_cl_launch launch = {.kernel = variant->prepare,
                                  .arguments = arguments,
                                  .argument_bytes = sizeof *arguments,
                                  .buffers = {maps->buffer},
                                  .buffer_count = 1,
                                  .groups = 1,
                                  .items = 1};
    PTL_TRY(ptl_cl_enqueue(call, &launch));
    maps->latest = arguments->map_slot;
    maps->keys[maps->latest] = key;
    return PORTILE_OK;
}
