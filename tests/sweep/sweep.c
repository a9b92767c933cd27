/* Runs each group of cases on each variant of a device. */
#include "context.h"
#include "tests/ops/record.h"

#include <stdio.h>
#include <string.h>

typedef struct group {
    const char *name;
    void (*run)(sweep_context *context);
    bool runs_once; /* as it is the same on every variant */
} group;

/* The records' groups come first. Past the last, it has no name. */
static group group_at(int index)
{
    static const group others[] = {{"clblast", sweep_clblast, false},
                                   {"far-offsets", sweep_far_offsets, false},
                                   {"refusals", sweep_refusals, true},
                                   {"tuned", sweep_tuned, true}};
    int records = 0;
    while (op_group_at(records))
        records++;
    if (index < 0 || index >= records + SWEEP_COUNT(others))
        return (group){0};
    const op_group *own = op_group_at(index);
    return own ? (group){own->name, own->sweep, false} : others[index - records];
}

const char *sweep_group_name(int index)
{
    return group_at(index).name;
}

static void run_variant(const sweep_request *request, const portile_device_info *info,
                        const char *unit, bool gpu_configuration, bool first)
{
    sweep_context context = {.request = request,
                             .group = request->group ? request->group : group_at(0).name,
                             .kind = sweep_kind_of_unit(unit),
                             .gpu_configuration = gpu_configuration,
                             .info = *info};
    (void)snprintf(context.unit, sizeof context.unit, "%s", unit);
    (void)snprintf(context.variant, sizeof context.variant, "%s%s", unit,
                   gpu_configuration ? ", GPU configuration" : "");
    context.device = sweep_open(&context, 0, 0);
    if (!context.device || !sweep_find_tiles(&context)) {
        sweep_report(&context, "opening the device", false);
        portile_device_release(context.device);
        return;
    }
    for (int i = 0; group_at(i).name; i++) {
        const group each = group_at(i);
        context.group = each.name;
        if ((!request->group || strcmp(request->group, each.name) == 0) &&
            (first || !each.runs_once))
            each.run(&context);
    }
    portile_device_release(context.device);
}

/* Only the tiles for CPU devices hold a single step. */
static bool runs_cpu_kernels(portile_device *device)
{
    ptl_tile tiles[PTL_MAX_TILES];
    const int count = ptl_list_tiles(device, tiles);
    for (int i = 0; i < count; i++)
        if (tiles[i].stages == 1)
            return true;
    return false;
}

portile_status sweep_run(const sweep_request *request)
{
    portile_device *device = NULL;
    portile_device_info info = PORTILE_DEVICE_INFO_INIT;
    portile_status status = portile_device_open(request->device, NULL, &device);
    if (status != PORTILE_OK)
        return status;
    status = portile_device_get_info(device, &info);
    const bool has_two_configurations = strcmp(info.name, "cpu") != 0 && runs_cpu_kernels(device);
    portile_device_release(device);
    if (status != PORTILE_OK)
        return status;

    char units[sizeof info.units];
    memcpy(units, info.units, sizeof units);
    char *rest = NULL;
    for (char *unit = strtok_r(units, " ", &rest); unit; unit = strtok_r(NULL, " ", &rest)) {
        if (request->unit && strcmp(unit, request->unit) != 0)
            continue;
        run_variant(request, &info, unit, false, unit == units);
        if (has_two_configurations)
            run_variant(request, &info, unit, true, false);
    }
    return PORTILE_OK;
}
