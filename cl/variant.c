#include "variant.h"

#include "cl/sources.h"
#include "kernels/arguments.h"
#include "program.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_SOURCES = 12,
    OPTIONS_SIZE = 400,
    NVIDIA_REGISTERS = 65536,
    NVIDIA_ITEM_REGISTERS = 255
};

static bool same_recipe(const ptl_cl_recipe *x, const ptl_cl_recipe *y)
{
    return x->unit == y->unit && x->dtype == y->dtype && x->form == y->form &&
           x->a_k_major == y->a_k_major && x->b_k_major == y->b_k_major &&
           x->copy_width == y->copy_width && x->tile.m == y->tile.m && x->tile.n == y->tile.n &&
           x->tile.k == y->tile.k && x->tile.part_m == y->tile.part_m &&
           x->tile.part_n == y->tile.part_n && x->tile.stages == y->tile.stages &&
           x->tile.resident == y->tile.resident;
}

const ptl_cl_variant *ptl_cl_find_variant(const ptl_cl_device *device, const ptl_cl_recipe *recipe)
{
    const ptl_cl_variant *variant = device->variants;
    while (variant && !same_recipe(&variant->recipe, recipe))
        variant = variant->next;
    return variant;
}

/* A kernel is its store, schedule, operand, unit and main loop, in that order. */
static void list_sources(const ptl_cl_recipe *recipe, const char *sources[MAX_SOURCES])
{
    const bool is_sparse = recipe->form != PTL_CL_DENSE && recipe->form != PTL_CL_PAIRS;
    *sources++ = ptl_cl_arguments_source;
    *sources++ = ptl_cl_elements_source;
    *sources++ = ptl_cl_store_source;
    *sources++ = ptl_cl_schedule_source;
    *sources++ = is_sparse ? ptl_cl_schedule_sparse_source : ptl_cl_schedule_dense_source;
    *sources++ = ptl_cl_operand_source;
    if (ptl_cl_is_cpu_tile(&recipe->tile)) {
        *sources++ = ptl_cl_product_cpu_source;
    } else {
        *sources++ = ptl_cl_chunks_source;
        *sources++ = recipe->unit->source;
        *sources++ = ptl_cl_product_gpu_source;
    }
    *sources = NULL;
}

static void list_options(const ptl_cl_hardware *hardware, const ptl_cl_recipe *recipe,
                         char options[OPTIONS_SIZE])
{
    const ptl_tile *tile = &recipe->tile;
    const int items = ptl_cl_tile_items(recipe->unit, tile);
    const int used = snprintf(
        options, OPTIONS_SIZE,
        "-DDTYPE=%d -DFORM=%d -DA_K_MAJOR=%d -DB_K_MAJOR=%d -DCOPY_WIDTH=%d -DTILE_M=%d "
        "-DTILE_N=%d -DTILE_K=%d -DPART_M=%d -DPART_N=%d -DSTAGES=%d -DITEMS=%d -DSLOT_BYTES=%d "
        "-DUNIT_CHUNK=%d",
        (int)recipe->dtype, recipe->form, recipe->a_k_major, recipe->b_k_major, recipe->copy_width,
        tile->m, tile->n, tile->k, tile->part_m, tile->part_n, tile->stages, items,
        ptl_cl_slot_bytes(recipe->unit, tile), recipe->unit->chunk);
    /* Registers are granted in eights, and too many would leave room for fewer work-groups. */
    if (hardware->nvidia_capability)
        (void)snprintf(
            options + used, OPTIONS_SIZE - (size_t)used, " -cl-nv-maxrregcount=%d",
            (int)ptl_min(NVIDIA_REGISTERS / (items * tile->resident) & ~7, NVIDIA_ITEM_REGISTERS));
}

static portile_status build(ptl_cl_device *device, ptl_cl_variant *variant)
{
    const ptl_cl_recipe *recipe = &variant->recipe;
    const char *sources[MAX_SOURCES];
    char options[OPTIONS_SIZE];
    char title[96];
    list_sources(recipe, sources);
    list_options(&device->hardware, recipe, options);
    (void)snprintf(title, sizeof title, "%s %s for %s", recipe->unit->name, variant->name,
                   portile_dtype_name(recipe->dtype));
    PTL_TRY(ptl_cl_build(device, title, sources, options, &variant->program));
    int max_items = 0;
    PTL_TRY(
        ptl_cl_create_kernel(device, variant->program, "product", &variant->kernel, &max_items));
    const int items = ptl_cl_tile_items(recipe->unit, &recipe->tile);
    if (max_items < items)
        return ptl_fail(PORTILE_UNSUPPORTED, "%s needs %d work-items, and the driver allows it %d",
                        title, items, max_items);
    return PORTILE_OK;
}

static void release_kernel(ptl_cl_variant *variant)
{
    if (variant->kernel)
        (void)ptl_cl.ReleaseKernel(variant->kernel);
    if (variant->program)
        (void)ptl_cl.ReleaseProgram(variant->program);
    variant->kernel = NULL;
    variant->program = NULL;
}

portile_status ptl_cl_get_variant(ptl_cl_device *device, const ptl_cl_recipe *recipe,
                                  const ptl_cl_variant **variant)
{
    *variant = ptl_cl_find_variant(device, recipe);
    if (*variant)
        return PORTILE_OK;
    ptl_cl_variant *made = calloc(1, sizeof *made);
    if (!made)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a kernel");
    made->recipe = *recipe;
    (void)snprintf(made->name, sizeof made->name, "%dx%dx%d", recipe->tile.m, recipe->tile.n,
                   recipe->tile.k);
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
