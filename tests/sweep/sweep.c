/* Runs each group of cases on each variant of a device. */
#include "context.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    void (*run)(sweep_context *context);
    enum { EACH_VARIANT, NO_PRODUCTS, ONCE } scope; /* ONCE: the same on every variant */
} groups[] = {
    {"add", sweep_add, EACH_VARIANT},
    {"copy", sweep_copy, EACH_VARIANT},
    {"matmul", sweep_matmul, EACH_VARIANT},
    {"blocksparse", sweep_blocksparse, EACH_VARIANT},
    {"gradients", sweep_gradients, EACH_VARIANT},
    {"k_cross_mm", sweep_k_cross_mm, EACH_VARIANT},
    {"softmax", sweep_softmax, NO_PRODUCTS},
    {"taylor", sweep_taylor, EACH_VARIANT},
    {"clblast", sweep_clblast, EACH_VARIANT},
    {"far-offsets", sweep_far_offsets, EACH_VARIANT},
    {"refusals", sweep_refusals, ONCE},
    {"tuned", sweep_tuned, ONCE},
};

const char *sweep_group_name(int index)
{
    return index >= 0 && index < SWEEP_COUNT(groups) ? groups[index].name : NULL;
}

static void run_variant(const sweep_request *request, const portile_device_info *info,
                        const char *unit, bool gpu_configuration, bool first)
{
    sweep_context context = {.request = request,
                             .group = request->group ? request->group : groups[0].name,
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
    for (int i = 0; i < SWEEP_COUNT(groups); i++) {
        context.group = groups[i].name;
        const bool wanted = !request->group || strcmp(request->group, context.group) == 0;
        /* A matrix unit passes such a group on to a plain one. */
        const bool is_passed_on = groups[i].scope == NO_PRODUCTS && context.kind != PLAIN_UNIT;
        if (wanted && !is_passed_on && (first || groups[i].scope != ONCE))
            groups[i].run(&context);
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
