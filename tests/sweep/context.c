#include "context.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void sweep_append(sweep_text *text, const char *format, ...)
{
    const size_t used = strlen(text->text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text->text + used, sizeof text->text - used, format, arguments);
    va_end(arguments);
}

/* FNV-1a. */
uint64_t sweep_hash(const void *data, size_t bytes)
{
    uint64_t hash = 0xcbf29ce484222325u;
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3u;
    return hash;
}

bool sweep_is_host(const sweep_context *context)
{
    return strcmp(context->info.name, "cpu") == 0;
}

bool sweep_is_oclgrind(const sweep_context *context)
{
    return strstr(context->info.description, "Oclgrind") != NULL;
}

bool sweep_may_flush_bf16(const sweep_context *context)
{
    return context->kind == HALF_UNIT && strcmp(context->unit, "mma") != 0;
}

bool sweep_compiles_slowly(const sweep_context *context)
{
    return (context->info.kind == PORTILE_DEVICE_CPU && !sweep_is_host(context)) ||
           sweep_is_oclgrind(context);
}

sweep_unit_kind sweep_kind_of_unit(const char *unit)
{
    if (strcmp(unit, "wgmma-tf32") == 0)
        return SPLITTING_UNIT;
    if (strcmp(unit, "amx") == 0)
        return AMX_UNIT;
    if (strcmp(unit, "wgmma") == 0)
        return PIPELINED_UNIT;
    static const char *const half_units[] = {"mma", "wmma", "mfma", "dpas"};
    for (int i = 0; i < SWEEP_COUNT(half_units); i++)
        if (strcmp(unit, half_units[i]) == 0)
            return HALF_UNIT;
    return PLAIN_UNIT;
}

bool sweep_owns(const sweep_context *context, int key)
{
    return context->request->parts <= 0 || key % context->request->parts == context->request->part;
}

/* These groups have many kernels, which take longer to optimise than their cases take to run. */
static bool compiles_hastily(const sweep_context *context)
{
    static const char *const groups[] = {"matmul", "blocksparse", "gradients", "k_cross_mm",
                                         "softmax"};
    if (!context->gpu_configuration || !context->request->is_brief)
        return false;
    for (int i = 0; i < SWEEP_COUNT(groups); i++)
        if (strcmp(context->group, groups[i]) == 0)
            return true;
    return strstr(context->group, "taylor") != NULL;
}

void sweep_force(const sweep_context *context, portile_device *device, ptl_forced forced)
{
    forced.gpu_configuration = context->gpu_configuration;
    forced.splits_anywhere = true;
    forced.compiles_hastily = compiles_hastily(context);
    ptl_force(device, &forced);
}

portile_device *sweep_open(sweep_context *context, int threads, int64_t workspace_bytes)
{
    portile_device_options options = PORTILE_DEVICE_OPTIONS_INIT;
    options.threads = threads;
    options.workspace_bytes = workspace_bytes;
    (void)snprintf(options.kernels, sizeof options.kernels, "%s", context->unit);
    portile_device *device = NULL;
    if (!sweep_succeeded(context, portile_device_open(context->info.name, &options, &device)))
        return NULL;
    sweep_force(context, device, (ptl_forced){0});
    /* A pooled buffer may be larger than its tensor, and would hide a stray access from the tools.
     */
    ptl_limit_pool(device, 0);
    return device;
}

bool sweep_find_tiles(sweep_context *context)
{
    ptl_tile tiles[PTL_MAX_TILES];
    const int count = ptl_list_tiles(context->device, tiles);
    context->tile_count = 0;
    for (int i = 0; i < count; i++)
        if (strcmp(tiles[i].unit, context->unit) == 0)
            context->tiles[context->tile_count++] = tiles[i];
    return context->tile_count > 0 || sweep_fail(context, "the unit has no tiles");
}

bool sweep_succeeded(sweep_context *context, portile_status status)
{
    return status == PORTILE_OK ||
           sweep_fail(context, "%s: %s", portile_status_name(status), portile_last_error());
}

static void send(sweep_context *context, sweep_outcome outcome, const char *description,
                 const char *reason)
{
    sweep_text detail = {""};
    sweep_append(&detail, "%s", description);
    if (outcome != SWEEP_PASSED)
        sweep_append(&detail, ": %s", reason);
    const sweep_event event = {context->variant, context->group, outcome, detail.text};
    context->request->report(context->request->user, &event);
    context->reason.text[0] = '\0';
}

void sweep_report(sweep_context *context, const char *description, bool passed)
{
    /* A stated limit of that device: see cl/runtime/llvmpipe.h. */
    if (!passed && strstr(context->reason.text, "llvmpipe cuts long loops short"))
        send(context, SWEEP_SKIPPED, description, "its loops are too long for llvmpipe");
    else
        send(context, passed ? SWEEP_PASSED : SWEEP_FAILED, description, context->reason.text);
}

void sweep_skip(sweep_context *context, const char *description, const char *reason)
{
    send(context, SWEEP_SKIPPED, description, reason);
}

bool sweep_skips_work(sweep_context *context, const char *description, int64_t work)
{
    /* A CPU would take ten seconds for more, with the kernels for GPUs. */
    const int64_t brief_work = INT64_C(5000000000);
    const bool skips =
        (context->request->max_work && work > context->request->max_work) ||
        (context->request->is_brief && context->gpu_configuration && work > brief_work);
    if (skips)
        sweep_skip(context, description, "above the limit on work");
    return skips;
}
