#include "units.h"

#include "arguments.h"
#include "cl/gemm/pairs/arguments.h"
#include "cl/runtime/llvmpipe.h"
#include "cl/sources.h"
#include "cl/tile/arguments.h"

#define KIB INT64_C(1024)
#define HOPPER_LOCAL_BYTES (227 * KIB)

enum { WARP = 32, NARROW_WIDTH = 32 };

/* The rates only rank tiles. They are rough fits to timings on Hopper, and for CPU devices
 * estimates for AVX2; `portile tune --verbose` measures them. */
/* clang-format off */
static const ptl_tile fma_tiles[] = {
    /*        m    n    k  warp   stages, occupancy, rate */
    {"fma",  64, 128,  16,  8,  8, 2, 3, 78},
    {"fma",  64,  64,  16,  8,  4, 2, 4, 70},
    {"fma",  32,  32,  16,  4,  4, 2, 8, 55},
    /* Few tiles wait for memory at each step, so they gain by fewer steps. */
    {"fma",  32,  32,  32,  4,  4, 2, 6, 58},
    {"fma",  16, 128,  16,  4,  4, 2, 4, 53},
    {"fma", 128,  16,  16,  4,  4, 2, 4, 53},
    /* For CPU devices. m is a multiple of 24: of the register tile's 6 rows, and of the 8 packed together. */
    {"fma", 192, 256, 128,  6, 16, 1, 1, 14},
    {"fma",  48,  64,  32,  6, 16, 1, 1,  8},
    {0},
};

static const ptl_tile mma_tiles[] = {
    {"mma", 128, 128,  64, 64, 64, 3, 2, 840},
    {"mma",  64, 128,  64, 32, 64, 3, 3, 700},
    {"mma", 128,  64,  64, 64, 32, 3, 3, 700},
    {"mma",  64,  64,  64, 32, 32, 3, 4, 600},
    {"mma", 128, 256,  64, 64, 64, 3, 1, 700},
    /* For short sums, where a work-group's start and end are much of its time. */
    {"mma", 128, 128,  32, 64, 64, 3, 2, 700},
    {"mma",  32, 128,  32, 32, 32, 4, 5, 400},
    {"mma", 128,  32,  32, 32, 32, 4, 5, 400},
    {"mma",  16, 128,  32, 16, 32, 4, 5, 240},
    {"mma", 128,  16,  32, 32, 16, 4, 5, 240},
    /* For a sparse c, which gains more by a fourth work-group than by a third stage. */
    {"mma",  64, 128,  64, 64, 32, 2, 4, 700},
    /* Deep steps, so that a GEMM with a short side fills the chip without splitting K. */
    {"mma",  16,  32, 256, 16, 16, 4, 1, 160},
    {"mma",  32,  16, 256, 16, 16, 4, 1, 160},
    {0},
};

/* Where a work-group gets less local memory than on Hopper, shallower steps keep occupancy up.
 * None of these has been timed on its chip. First for the A100's 163 KiB. */
static const ptl_tile mma_163_kib_tiles[] = {
    {"mma", 128, 128,  32, 64, 64, 4, 2, 780},
    {"mma",  64,  64,  64, 32, 32, 3, 3, 560},
    {"mma",  32, 128,  32, 32, 32, 3, 5, 380},
    {"mma", 128,  32,  32, 32, 32, 3, 5, 380},
    {"mma",  16, 128,  32, 16, 32, 4, 4, 230},
    {"mma", 128,  16,  32, 32, 16, 4, 4, 230},
    {"mma",  16,  32, 256, 16, 16, 4, 1, 150},
    {"mma",  32,  16, 256, 16, 16, 4, 1, 150},
    {0},
};

/* These chips' tensor cores peak at 256 or 512 a cycle, so a small tile loses less. */
static const ptl_tile mma_99_kib_tiles[] = {
    {"mma", 128, 128,  32, 64, 64, 3, 2, 250},
    {"mma",  64,  64,  32, 32, 32, 4, 3, 215},
    {"mma",  32, 128,  32, 32, 32, 3, 3, 190},
    {"mma", 128,  32,  32, 32, 32, 3, 3, 190},
    {"mma",  16, 128,  32, 16, 32, 3, 3, 140},
    {"mma", 128,  16,  32, 32, 16, 3, 3, 140},
    {"mma",  16,  32, 256, 16, 16, 4, 1, 100},
    {"mma",  32,  16, 256, 16, 16, 4, 1, 100},
    {0},
};

/* For any chip whose driver holds to the 48 KiB that it reports. */
static const ptl_tile mma_48_kib_tiles[] = {
    {"mma", 128,  64,  32, 64, 32, 3, 3, 235},
    {"mma",  64,  64,  32, 32, 32, 4, 4, 215},
    {"mma",  32, 128,  32, 32, 32, 3, 4, 190},
    {"mma", 128,  32,  32, 32, 32, 3, 4, 190},
    {"mma",  16, 128,  32, 16, 32, 3, 4, 140},
    {"mma", 128,  16,  32, 32, 16, 3, 4, 140},
    {"mma",  16,  32, 128, 16, 16, 3, 2, 100},
    {"mma",  32,  16, 128, 16, 16, 3, 2, 100},
    {0},
};

static const ptl_tile tf32_tiles[] = {
    {"wgmma-tf32", 128, 128, 32, 64, 128, 4, 1, 340},
    {"wgmma-tf32", 128, 128, 32, 64, 128, 2, 1, 225},
    {"wgmma-tf32", 128,  64, 32, 64,  64, 2, 1, 155},
    {0},
};

static const ptl_tile wgmma_tiles[] = {
    {"wgmma", 128, 256, 64,  64, 256, 4, 1, 1900},
    {"wgmma", 128, 256, 64,  64, 256, 3, 1, 1900},
    {"wgmma", 256, 128, 64, 128, 128, 4, 1, 1850},
    {"wgmma", 128, 128, 64,  64, 128, 6, 1, 1800},
    {"wgmma",  64, 256, 64,  64, 256, 2, 2, 1800},
    {"wgmma", 128,  64, 64,  64,  64, 8, 1, 1700},
    {"wgmma",  64,  64, 64,  64,  64, 4, 2, 1600},
    {"wgmma",  64,  64, 64,  64,  64, 12, 1, 1600},
    {"wgmma",  64, 128, 64,  64, 128, 8, 1, 1700},
    /* For dense GEMMs, whose last wave these may fill better. */
    {"wgmma", 128, 192, 64,  64, 192, 4, 1, 1880},
    {"wgmma", 192, 128, 64,  64, 128, 4, 1, 1850},
    {"wgmma", 192, 192, 64,  64, 192, 3, 1, 1900},
    {"wgmma",  64, 192, 64,  64, 192, 6, 1, 1750},
    {0},
};

/* These rates are guesses from the instructions' peaks and the traffic, as none has been timed.
 * Each tile is eight kernels for each chip, all of which CI compiles, so there are few. */
static const ptl_tile wmma_tiles[] = {
    {"wmma", 128, 128, 32, 64, 32, 2,  3, 360},
    {"wmma",  64,  64, 32, 32, 32, 2,  6, 240},
    {"wmma",  32,  32, 32, 32, 16, 2, 12, 130},
    {0},
};

static const ptl_tile mfma_tiles[] = {
    /* With deeper steps, a compute unit's 64 KiB would hold only one work-group. */
    {"mfma", 128, 128, 16, 64, 64, 2, 3, 400},
    {"mfma",  64,  64, 32, 64, 32, 2, 3, 260},
    {"mfma",  32,  32, 32, 32, 32, 2, 6, 140},
    {0},
};

/* Intel's compute unit is one vector engine, an eighth or a sixteenth of what runs a work-group. */
static const ptl_tile dpas_tiles[] = {
    {"dpas", 128, 128, 32, 32, 32, 2, 1, 60},
    {"dpas",  64,  64, 32, 32, 16, 2, 1, 40},
    {"dpas",  32,  32, 32, 16, 16, 2, 1, 22},
    {0},
};

/* These are rated for one product of parts, and against fma: as if a compute unit had its 128 lanes. */
static const ptl_tile mma_split_tiles[] = {{"mma-split", 128, 128, 16, 64, 64, 2, 2, 1200}, {0}};
static const ptl_tile wmma_split_tiles[] = {{"wmma-split", 128, 64, 16, 32, 32, 2, 3, 800}, {0}};
static const ptl_tile mfma_split_tiles[] = {{"mfma-split", 64, 64, 16, 32, 32, 2, 2, 800}, {0}};
static const ptl_tile dpas_split_tiles[] = {{"dpas-split", 128, 128, 16, 32, 32, 2, 1, 1200}, {0}};

static const ptl_tile mma_pairs_tiles[] = {
    {"mma-pairs", 128, 128, 32, 32, 128, 2, 2, 1900},
    {"mma-pairs", 128,  64, 32, 32,  64, 2, 3, 1200},
    {0},
};

static const ptl_tile wgmma_pairs_tiles[] = {
    {"wgmma-pairs", 128, 128, 64, 64, 128, 3, 1, 2200},
    {"wgmma-pairs", 128,  96, 64, 64,  96, 4, 1, 2200},
    {"wgmma-pairs", 128,  64, 64, 64,  64, 4, 1, 1800},
    {0},
};

static const ptl_tile wmma_pairs_tiles[] = {{"wmma-pairs", 128, 64, 32, 16, 64, 2, 3, 800}, {0}};
static const ptl_tile mfma_pairs_tiles[] = {{"mfma-pairs", 128, 64, 32, 32, 64, 2, 2, 800}, {0}};
static const ptl_tile dpas_pairs_tiles[] = {{"dpas-pairs", 128, 64, 16, 16, 64, 2, 1, 1200}, {0}};

static const ptl_tile mma_narrow_tiles[] = {{"mma-narrow", 128, 64, 64, 32, 64, 3, 2, 1000}, {0}};
/* clang-format on */

static bool serves_all(const ptl_gemm *gemm)
{
    (void)gemm;
    return true;
}

static bool serves_16_bits(const ptl_gemm *gemm)
{
    return gemm->a.dtype != PORTILE_F32 && gemm->a.kind != PTL_PAIRS;
}

/* Splitting can cost a product 2^-17 of its size, which fits the error bound only of a longer sum.
 */
static bool serves_by_splitting(const ptl_gemm *gemm)
{
    return !serves_16_bits(gemm) && gemm->precision != PORTILE_PRECISION_IEEE &&
           (gemm->k >= 128 || ptl_cl_allows_tf32(gemm));
}

static bool serves_in_tf32(const ptl_gemm *gemm)
{
    return serves_by_splitting(gemm) && gemm->a.kind != PTL_PAIRS;
}

static bool serves_packed_pairs(const ptl_gemm *gemm)
{
    return serves_by_splitting(gemm) && gemm->a.kind == PTL_PAIRS && gemm->k > 0;
}

static bool serves_narrow_pairs(const ptl_gemm *gemm)
{
    return serves_packed_pairs(gemm) && gemm->a.dtype == PORTILE_BF16 &&
           gemm->a.pair_width <= NARROW_WIDTH;
}

/* TMA's coordinates have 32 bits, and its smallest useful box is 16 x 16. */
static bool serves_pipelined(const ptl_gemm *gemm)
{
    const ptl_pattern *pattern = ptl_cl_pattern_of(gemm);
    return serves_16_bits(gemm) && gemm->k > 0 && !gemm->col_group &&
           (!pattern || pattern->block >= 16) &&
           ptl_max(ptl_max(gemm->m, gemm->n), gemm->k) <= INT32_MAX / 2;
}

/* Leaving 2^31 tiles or more to fma halves the number of kernels. A tile has at least one of c's
 * squares of 8 x 8. */
static bool has_few_tiles(const ptl_gemm *gemm)
{
    double squares = (double)ptl_ceil_div(gemm->m, 8) * (double)ptl_ceil_div(gemm->n, 8);
    if (gemm->c.kind == PTL_BLOCKS) {
        const ptl_pattern *pattern = gemm->c.by_row;
        squares =
            (double)pattern->count / (double)pattern->heads * pattern->block * pattern->block / 64;
    }
    return gemm->batch_count <= INT32_MAX && squares * (double)gemm->batch_count <= INT32_MAX;
}

/* Some of these instructions take bf16's subnormals as zero. */
static bool serves_in_patches(const ptl_gemm *gemm)
{
    return serves_16_bits(gemm) && has_few_tiles(gemm) &&
           (gemm->a.dtype == PORTILE_F16 || gemm->precision != PORTILE_PRECISION_IEEE);
}

/* These follow the panels that each unit's kernel file describes. */
static int fma_stage_bytes(const ptl_tile *tile)
{
    return (tile->m + tile->n + 2 * PTL_CL_FMA_PADDING) * tile->k * 4;
}

static int half_stage_bytes(const ptl_tile *tile)
{
    return (tile->m + tile->n) * tile->k * 2;
}

static int patch_stage_bytes(const ptl_tile *tile)
{
    return tile->k / 4 * (PTL_CL_PATCH_ROW_BYTES(tile->m) + PTL_CL_PATCH_ROW_BYTES(tile->n));
}

static int tf32_stage_bytes(const ptl_tile *tile)
{
    return (2 * tile->n + tile->m) * tile->k * 4 + (int)KIB; /* the last for a barrier */
}

/* Three parts of each operand. The rows of patches are padded, so mma's tiles fit too. */
static int split_stage_bytes(const ptl_tile *tile)
{
    return 3 * patch_stage_bytes(tile);
}

static int pair_stage_bytes(const ptl_tile *tile)
{
    return tile->k / 4 * (3 * PTL_CL_PATCH_ROW_BYTES(tile->n) + PTL_CL_TILE_KEY_BLOCKS * 128);
}

static int narrow_stage_bytes(const ptl_tile *tile)
{
    return (NARROW_WIDTH + tile->n) * tile->k * 2;
}

static int panel_stage_bytes(const ptl_tile *tile)
{
    return PTL_CL_VALUE_PANEL_BYTES(tile->n, 3) + PTL_CL_TILE_KEY_BLOCKS * PTL_CL_KEY_BLOCK_BYTES;
}

/* Six products round toward zero six times as often, so it flushes sooner. */
#define SPLIT_UNIT(unit, number, instruction) \
    {.name = #unit "-split",                  \
     .device_unit = (number),                 \
     .root = &ptl_cl_gemm_unit_split_root,    \
     .tiles = unit##_split_tiles,             \
     .serves = serves_by_splitting,           \
     .stage_bytes = split_stage_bytes,        \
     .lanes = PTL_CL_LANES(instruction),      \
     .f32_flush_k = 192,                      \
     .flush_k = 4096,                         \
     .loads_patches = true,                   \
     .splits_operands = true}

#define PAIRS_UNIT(unit, number, instruction)     \
    {.name = #unit "-pairs",                      \
     .device_unit = (number),                     \
     .root = &ptl_cl_gemm_pairs_matrix_loop_root, \
     .tiles = unit##_pairs_tiles,                 \
     .serves = serves_packed_pairs,               \
     .stage_bytes = pair_stage_bytes,             \
     .lanes = PTL_CL_LANES(instruction),          \
     .splits_operands = true,                     \
     .packs_pairs = true}

/* How these instructions round is not documented, so they flush as often as tensor cores do. */
#define MATRIX_UNIT(unit, number, instruction)   \
    {.name = #unit,                              \
     .device_unit = (number),                    \
     .root = &ptl_cl_gemm_unit_matrix_root,      \
     .tiles = unit##_tiles,                      \
     .serves = serves_in_patches,                \
     .stage_bytes = patch_stage_bytes,           \
     .lanes = PTL_CL_LANES(instruction),         \
     .f32_flush_k = 1024,                        \
     .flush_k = 16384,                           \
     .test_dtypes = {PORTILE_F16, PORTILE_BF16}, \
     .loads_patches = true}

const char *const ptl_cl_gemm_unit_names[PTL_CL_GEMM_UNITS + 1] = {
    "fma",         "mma",        "wgmma-tf32", "wgmma",      "wmma",       "mfma",
    "dpas",        "mma-split",  "wmma-split", "mfma-split", "dpas-split", "mma-pairs",
    "wgmma-pairs", "wmma-pairs", "mfma-pairs", "dpas-pairs", "mma-narrow", NULL};

const ptl_cl_gemm_unit ptl_cl_gemm_units[PTL_CL_GEMM_UNITS] = {
    {.name = "fma",
     .device_unit = PTL_CL_FMA,
     .root = &ptl_cl_gemm_unit_fma_root,
     .tiles = fma_tiles,
     .serves = serves_all,
     .stage_bytes = fma_stage_bytes,
     .lanes = 1,
     .f32_flush_k = PTL_CL_FMA_FLUSH_TERMS,
     .flush_k = PTL_CL_FMA_FLUSH_TERMS},
    {.name = "mma",
     .device_unit = PTL_CL_MMA,
     .root = &ptl_cl_gemm_unit_matrix_root,
     .tiles = mma_tiles,
     .serves = serves_16_bits,
     .stage_bytes = half_stage_bytes,
     .lanes = WARP,
     .f32_flush_k = 1024,
     .flush_k = 16384,
     .test_dtypes = {PORTILE_F16},
     .copies_by_width = true},
    {.name = "wgmma-tf32",
     .device_unit = PTL_CL_WGMMA_TF32,
     .root = &ptl_cl_gemm_hopper_unit_split_root,
     .tiles = tf32_tiles,
     .serves = serves_in_tf32,
     .stage_bytes = tf32_stage_bytes,
     .lanes = 4 * WARP,
     .f32_flush_k = 256,
     .flush_k = 256,
     .test_dtypes = {PORTILE_F32},
     .splits_operands = true,
     .needs_sm_90a = true},
    {.name = "wgmma",
     .device_unit = PTL_CL_WGMMA,
     .root = &ptl_cl_gemm_hopper_pipeline_root,
     .tiles = wgmma_tiles,
     .serves = serves_pipelined,
     .stage_bytes = half_stage_bytes,
     .lanes = 4 * WARP,
     .f32_flush_k = 1024,
     .flush_k = 16384,
     .test_dtypes = {PORTILE_F16},
     .is_pipelined = true,
     .needs_sm_90a = true},
    MATRIX_UNIT(wmma, PTL_CL_WMMA, PTL_CL_WMMA_GFX11),
    MATRIX_UNIT(mfma, PTL_CL_MFMA, PTL_CL_MFMA_GFX942),
    MATRIX_UNIT(dpas, PTL_CL_DPAS, PTL_CL_DPAS_16),
    SPLIT_UNIT(mma, PTL_CL_MMA, PTL_CL_MMA_SYNC),
    SPLIT_UNIT(wmma, PTL_CL_WMMA, PTL_CL_WMMA_GFX11),
    SPLIT_UNIT(mfma, PTL_CL_MFMA, PTL_CL_MFMA_GFX942),
    SPLIT_UNIT(dpas, PTL_CL_DPAS, PTL_CL_DPAS_16),
    PAIRS_UNIT(mma, PTL_CL_MMA, PTL_CL_MMA_SYNC),
    {.name = "wgmma-pairs",
     .device_unit = PTL_CL_WGMMA,
     .root = &ptl_cl_gemm_pairs_hopper_loop_root,
     .tiles = wgmma_pairs_tiles,
     .serves = serves_packed_pairs,
     .stage_bytes = panel_stage_bytes,
     .lanes = 4 * WARP,
     .splits_operands = true,
     .packs_pairs = true,
     .needs_sm_90a = true},
    PAIRS_UNIT(wmma, PTL_CL_WMMA, PTL_CL_WMMA_GFX11),
    PAIRS_UNIT(mfma, PTL_CL_MFMA, PTL_CL_MFMA_GFX942),
    PAIRS_UNIT(dpas, PTL_CL_DPAS, PTL_CL_DPAS_16),
    {.name = "mma-narrow",
     .device_unit = PTL_CL_MMA,
     .root = &ptl_cl_gemm_pairs_unit_narrow_root,
     .tiles = mma_narrow_tiles,
     .serves = serves_narrow_pairs,
     .stage_bytes = narrow_stage_bytes,
     .lanes = WARP,
     .f32_flush_k = 768,
     .copies_by_width = true,
     .splits_operands = true},
};

const ptl_tile *ptl_cl_tiles_within(const ptl_cl_gemm_unit *unit, int64_t local_bytes)
{
    if (unit->tiles != mma_tiles || local_bytes >= HOPPER_LOCAL_BYTES)
        return unit->tiles;
    if (local_bytes >= 163 * KIB)
        return mma_163_kib_tiles;
    return local_bytes >= 99 * KIB ? mma_99_kib_tiles : mma_48_kib_tiles;
}

ptl_tile ptl_cl_fma_tile_like(const ptl_tile *tile)
{
    if (tile->m == 64)
        return fma_tiles[1];
    return (ptl_tile){"fma", tile->m, tile->n, 16, 8, 8, 2, tile->n == 128 ? 2 : 3, 78};
}

static int count_warp_tiles(const ptl_tile *tile)
{
    return tile->m / tile->warp_m * (tile->n / tile->warp_n);
}

/* All of them if they fit beside the pipeline, so that the next tile needn't wait for memory. */
int ptl_cl_staged_squares(const ptl_tile *tile)
{
    const int squares = tile->warp_m / 64 * (tile->warp_n / 64);
    const int64_t room =
        HOPPER_LOCAL_BYTES / tile->occupancy - KIB - (int64_t)tile->stages * half_stage_bytes(tile);
    return squares > 2 && (int64_t)PTL_CL_SQUARE_BYTES * squares * count_warp_tiles(tile) <= room
               ? squares
               : 2;
}

int ptl_cl_tile_items(const ptl_cl_gemm_unit *unit, const ptl_tile *tile)
{
    if (ptl_cl_is_cpu_tile(tile))
        return 1;
    return count_warp_tiles(tile) * unit->lanes;
}

int64_t ptl_cl_tile_local_bytes(const ptl_cl_gemm_unit *unit, const ptl_tile *tile)
{
    /* The three arrays of cpu_loop.cl. */
    if (ptl_cl_is_cpu_tile(tile))
        return (int64_t)sizeof(float) *
               (tile->m * (tile->k + PTL_CL_CPU_PADDING) + tile->n * (tile->k + tile->m));
    const int64_t stages = (int64_t)tile->stages * unit->stage_bytes(tile);
    /* The last KiB is for the kernels' other variables, such as barriers. */
    return stages +
           (unit->is_pipelined ? (int64_t)PTL_CL_SQUARE_BYTES * ptl_cl_staged_squares(tile) *
                                     count_warp_tiles(tile)
                               : 0) +
           KIB;
}

bool ptl_cl_admits_tile(const ptl_cl_device *device, int unit, const ptl_tile *tile)
{
    return ptl_cl_is_cpu_tile(tile) == ptl_cl_uses_cpu_configuration(device) &&
           (!device->hardware.is_llvmpipe || ptl_cl_suits_llvmpipe(tile)) &&
           ptl_cl_tile_local_bytes(&ptl_cl_gemm_units[unit], tile) <=
               ptl_cl_local_bytes_for(device, unit) &&
           ptl_cl_tile_items(&ptl_cl_gemm_units[unit], tile) <= device->hardware.max_items;
}

int ptl_cl_own_tiles(const ptl_cl_device *device, int unit, ptl_tile tiles[PTL_CL_UNIT_TILES])
{
    const ptl_cl_gemm_unit *owner = &ptl_cl_gemm_units[unit];
    const int64_t shared_bytes = ptl_cl_shared_bytes(&device->hardware);
    int count = 0;
    for (const ptl_tile *tile = ptl_cl_tiles_within(owner, ptl_cl_local_bytes_for(device, unit));
         tile->unit && count < PTL_CL_UNIT_TILES; tile++) {
        if (!ptl_cl_admits_tile(device, unit, tile))
            continue;
        ptl_tile *own = &tiles[count++];
        *own = *tile;
        own->rate *= unit >= PTL_CL_UNITS ? ptl_cl_splitting_speed(&device->hardware) : 1;
        /* Other drivers tell only what one work-group may take, and a compute unit may have more.
         */
        if (!device->hardware.nvidia_capability)
            continue;
        while (own->occupancy > 1 &&
               own->occupancy * ptl_cl_tile_local_bytes(owner, own) > shared_bytes)
            own->occupancy--;
    }
    return count;
}
