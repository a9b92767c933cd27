#include "backend.h"

#include "cl/elementwise/elementwise.h"
#include "cl/gemm/units.h"
#include "cl/runtime/buffers.h"
#include "cl/runtime/call.h"
#include "cl/runtime/layout_tables.h"
#include "cl/runtime/listing.h"
#include "open.h"
#include "operations.h"

static portile_status describe(int index, portile_device_info *info, double *merit)
{
    *info = ptl_cl_hardware_at(index)->info;
    *merit = ptl_cl_hardware_at(index)->merit;
    return PORTILE_OK;
}

static portile_status wait_for_queue(void *state)
{
    ptl_cl_device *device = state;
    PTL_TRY(ptl_cl_require_usable(device));
    return ptl_cl_check_wait(device, ptl_cl.Finish(device->queue), "waiting for the queue");
}

static portile_status skip(void *state, const portile_cl_events *events)
{
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, events, &call));
    return ptl_cl_end_call(&call, PORTILE_OK);
}

static int list_tiles(void *state, ptl_tile *tiles, int capacity)
{
    ptl_cl_device *device = state;
    int count = 0;
    ptl_mutex_lock(&device->lock);
    for (int unit = 0; unit < PTL_CL_GEMM_UNITS; unit++) {
        ptl_tile own[PTL_CL_UNIT_TILES];
        const int own_count = ptl_cl_own_tiles(device, unit, own);
        for (int i = 0; i < own_count && count < capacity; i++)
            tiles[count++] = own[i];
    }
    ptl_mutex_unlock(&device->lock);
    return count;
}

static void force(void *state, const ptl_forced *forced)
{
    ptl_cl_device *device = state;
    ptl_mutex_lock(&device->lock);
    device->forced = *forced;
    ptl_mutex_unlock(&device->lock);
}

#define ENTRY(name) .name = ptl_cl_run_##name,

const ptl_backend ptl_opencl_backend = {.unit_names = ptl_cl_unit_names,
                                        .count = ptl_cl_hardware_count,
                                        .omissions = ptl_cl_hardware_omissions,
                                        .describe = describe,
                                        .open = ptl_cl_open,
                                        .close = ptl_cl_close,
                                        .wait = wait_for_queue,
                                        .require_usable = ptl_cl_require_usable,
                                        .allocate = ptl_cl_allocate,
                                        .release = ptl_cl_release,
                                        .write = ptl_cl_write,
                                        .read = ptl_cl_read,
                                        .skip = skip,
                                        .transfer = ptl_cl_transfer,
                                        .release_tables = ptl_cl_release_tables,
                                        .list_tiles = list_tiles,
                                        .force = force,
                                        PTL_FOR_EACH_ENTRY(ENTRY)};
