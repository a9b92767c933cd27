#include "tensor_maps.h"

#include "arguments.h"
#include "buffers.h"

#include <stdlib.h>
#include <string.h>

enum {
    SLOTS = PTL_CL_MAP_SLOTS,
    BUFFER_BYTES = PTL_CL_MAP_INDEX(SLOTS, 0) * PTL_CL_MAP_BYTES + PTL_CL_MAP_COUNTERS * 4
};

struct ptl_cl_maps {
    cl_mem buffer;
    ptl_cl_map_key keys[SLOTS];
    int latest; /* the slot written last */
};

static portile_status create_maps(ptl_cl_device *device)
{
    static char zeros[BUFFER_BYTES]; /* for the counters */
    ptl_cl_maps *maps = calloc(1, sizeof *maps);
    if (!maps)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for the tensor maps");
    const portile_status status =
        ptl_cl_create_buffer(device, CL_MEM_READ_WRITE, BUFFER_BYTES, zeros, &maps->buffer);
    if (status == PORTILE_OK)
        device->maps = maps;
    else
        free(maps);
    return status;
}

portile_status ptl_cl_prepare_maps(ptl_cl_call *call, const ptl_cl_map_key *key,
                                   const ptl_cl_launch *launch, int *slot, cl_mem *buffer)
{
    if (!call->device->maps)
        PTL_TRY(create_maps(call->device));
    ptl_cl_maps *maps = call->device->maps;
    *buffer = maps->buffer;
    for (int age = 0; age < SLOTS; age++) {
        *slot = (maps->latest + SLOTS - age) % SLOTS;
        const ptl_cl_map_key *known = &maps->keys[*slot];
        if (known->writer == key->writer &&
            memcmp(known->sizes, key->sizes, sizeof key->sizes) == 0)
            return PORTILE_OK;
    }
    /* The search ended on the oldest slot, whose users are all earlier in the queue. */
    const ptl_cl_launch write = {.kernel = key->writer,
                                 .arguments = launch->arguments,
                                 .argument_bytes = launch->argument_bytes,
                                 .buffers = {maps->buffer},
                                 .buffer_count = 1,
                                 .groups = 1,
                                 .items = 1};
    PTL_TRY(ptl_cl_enqueue(call, &write));
    maps->latest = *slot;
    maps->keys[*slot] = *key;
    return PORTILE_OK;
}

void ptl_cl_free_maps(ptl_cl_maps *maps)
{
    if (maps && !ptl_cl_is_forked())
        (void)ptl_cl.ReleaseMemObject(maps->buffer);
    free(maps);
}
