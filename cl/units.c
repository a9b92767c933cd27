#include "units.h"

#include "cl/sources.h"

#define KIB INT64_C(1024)

/* clang-format off */
static const ptl_tile fma_tiles[] = {
    /*        m    n    k  part   stages, resident, rate */
    {"fma", 128, 128,  16, 16,  8, 2, 2, 90},
    {"fma", 128, 128,   8,  8,  8, 2, 2, 75},
    {"fma",  64,  64,  16,  8,  4, 2, 4, 65},
    {"fma",  32,  32,  16,  4,  4, 2, 8, 40},
    {"fma",  16, 128,  16,  4,  4, 2, 4, 35},
    {"fma", 128,  16,  16,  4,  4, 2, 4, 35},
    /* For CPU devices. m is a multiple of 24: of the part's 6 rows, and of the 8 packed together. */
    {"fma", 192, 256, 128,  6, 16, 1, 1, 14},
    {"fma",  96, 128, 128,  6, 16, 1, 1, 12},
    {"fma",  48,  64,  32,  6, 16, 1, 1,  8},
    {0},
};

static const ptl_tile mma_tiles[] = {
    {"mma", 128, 128,  64, 64, 64, 3, 2, 900},
    {"mma", 128, 128,  32, 64, 64, 3, 2, 750},
    {"mma",  64, 128,  64, 32, 64, 3, 3, 650},
    {"mma", 128,  64,  64, 64, 32, 3, 3, 650},
    {"mma",  64,  64,  64, 32, 32, 3, 4, 480},
    {"mma",  32, 128,  64, 32, 32, 3, 3, 380},
    {"mma", 128,  32,  64, 32, 32, 3, 3, 380},
    {"mma",  16, 128,  64, 16, 32, 3, 4, 210},
    {"mma", 128,  16,  64, 32, 16, 3, 4, 210},
    {0},
};
/* clang-format on */

static int64_t reported_local_bytes(const ptl_cl_hardware *hardware)
{
    return hardware->local_bytes;
}

/* NVIDIA's driver reports 48 KiB, but lets a static array take all that the chip has. */
static int64_t mma_local_bytes(const ptl_cl_hardware *hardware)
{
    const int capability = hardware->nvidia_capability;
    if (capability < 80)
        return 0;
    if (capability == 90 || capability == 100)
        return 227 * KIB;
    return capability == 80 ? 163 * KIB : 99 * KIB;
}

#define HALF_TYPES (PTL_CL_DTYPE_BIT(PORTILE_F16) | PTL_CL_DTYPE_BIT(PORTILE_BF16))

const ptl_cl_unit ptl_cl_units[PTL_CL_UNITS] = {
    {.name = "fma",
     .source = ptl_cl_unit_fma_source,
     .dtypes = PTL_CL_DTYPE_BIT(PORTILE_F32) | HALF_TYPES,
     .makes_pairs = true,
     .lanes = 1,
     .chunk = 4,
     .staged_bytes = 4,
     .line_padding = 4,
     .f32_flush_k = 4096,
     .local_bytes = reported_local_bytes,
     .tiles = fma_tiles},
    {.name = "mma",
     .source = ptl_cl_unit_mma_source,
     .dtypes = HALF_TYPES,
     .lanes = 32,
     .chunk = 8,
     .staged_bytes = 2,
     .copies_by_width = true,
     .f32_flush_k = 1024,
     .local_bytes = mma_local_bytes,
     .tiles = mma_tiles},
};

const char *const ptl_cl_unit_names[PTL_CL_UNITS + 1] = {"fma", "mma", NULL};

int ptl_cl_tile_items(const ptl_cl_unit *unit, const ptl_tile *tile)
{
    if (ptl_cl_is_cpu_tile(tile))
        return 1;
    return tile->m / tile->part_m * (tile->n / tile->part_n) * unit->lanes;
}

int ptl_cl_slot_bytes(const ptl_cl_unit *unit, const ptl_tile *tile)
{
    return (tile->m + tile->n + 2 * unit->line_padding) * tile->k * unit->staged_bytes;
}

int64_t ptl_cl_tile_local_bytes(const ptl_cl_unit *unit, const ptl_tile *tile)
{
    /* The three arrays of product_cpu.cl. */
    if (ptl_cl_is_cpu_tile(tile))
        return (int64_t)sizeof(float) * (tile->m * (tile->k + 8) + tile->n * (tile->k + tile->m));
    return (int64_t)tile->stages * ptl_cl_slot_bytes(unit, tile);
}
