#include "variant.h"

#include "cl/runtime/program.h"

#include <stdio.h>
#include <stdlib.h>

const ptl_cl_variant *ptl_cl_find_variant(const ptl_cl_device *device,
                                          const ptl_cl_gemm_config *config)
{
    const ptl_cl_variant *variant = device->variants;
    while (variant && !ptl_cl_same_recipe(&variant->config, config))
        variant = variant->next;
    return variant;
}

static portile_status build(ptl_cl_device *device, ptl_cl_variant *variant)
{
    const ptl_cl_gemm_config *config = &variant->config;
    const ptl_cl_unit *unit = config->unit;
    char title[96];
    (void)snprintf(title, sizeof title, "%s %s for %s", unit->name, variant->name,
                   portile_dtype_name(config->dtype));
    ptl_cl_source source;
    ptl_cl_write_source(&device->hardware, config, &source);
    PTL_TRY(ptl_cl_build(device, title, &source, &variant->program));
    int max_items = 0;
    if (unit->is_pipelined || ptl_cl_packs_panels(unit, &config->tile))
        PTL_TRY(ptl_cl_create_kernel(device, variant->program, "prepare", &variant->prepare,
                                     &max_items));
    PTL_TRY(ptl_cl_create_kernel(device, variant->program, "gemm", &variant->kernel, &max_items));
    const int items = ptl_cl_gemm_items(config);
    if (max_items < items)
        return ptl_fail(PORTILE_UNSUPPORTED, "%s needs %d work-items, and the driver allows it %d",
                        title, items, max_items);
    return PORTILE_OK;
}

static void release_kernel(ptl_cl_variant *variant)
{
    if (variant->kernel)
        (void)ptl_cl.ReleaseKernel(variant->kernel);
    if (variant->prepare)
        (void)ptl_cl.ReleaseKernel(variant->prepare);
    if (variant->program)
        (void)ptl_cl.ReleaseProgram(variant->program);
    variant->kernel = variant->prepare = NULL;
    variant->program = NULL;
}

portile_status ptl_cl_get_variant(ptl_cl_device *device, const ptl_cl_gemm_config *config,
                                  const ptl_cl_variant **variant)
{
    *variant = ptl_cl_find_variant(device, config);
    if (*variant)
        return PORTILE_OK;
    ptl_cl_variant *made = calloc(1, sizeof *made);
    if (!made)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a kernel");
    made->config = *config;
    (void)snprintf(made->name, sizeof made->name, "%dx%dx%d", config->tile.m, config->tile.n,
                   config->tile.k);
    const portile_status status = build(device, made);
    if (status != PORTILE_OK)
        release_kernel(made);
    if (status == PORTILE_UNSUPPORTED) {
        device->has_rejects = true;
        ptl_log(PORTILE_LOG_WARNING, "%s passes over a kernel: %s", device->hardware.info.name,
                ptl_error_sentence());
    } else if (status != PORTILE_OK) {
        free(made);
        return status;
    }
    made->next = device->variants;
    *variant = device->variants = made;
    return PORTILE_OK;
}

void ptl_cl_forget_rejects(ptl_cl_device *device, const ptl_cl_variant *latest)
{
    while (device->variants != latest && !device->variants->kernel) {
        ptl_cl_variant *reject = device->variants;
        device->variants = reject->next;
        free(reject);
    }
}

void ptl_cl_free_variants(ptl_cl_variant *variants)
{
    while (variants) {
        ptl_cl_variant *next = variants->next;
        if (!ptl_cl_is_forked())
            release_kernel(variants);
        free(variants);
        variants = next;
    }
}
