#include "nvidia.h"

#include "src/core/report.h"

enum { AMPERE = 80, HOPPER = 90 };

/* The first drivers that take our instructions as we write them. */
enum {
    PREFETCH_DRIVER = 470, /* PTX 7.4, for cp.async with .L2::128B */
    /* PTX 8.5. Before it, tensormap.replace counts strides in sixteens of bytes, so that the
     * self-test itself would fault. */
    TENSOR_MAP_DRIVER = 555
};

/* Each chip has 65,536 registers and at least 32 warps on a compute unit. No tile's register cap
 * admits that many warps, so only local memory sets the chips' occupancy apart. */
typedef struct chip {
    int first, last; /* capabilities */
    int lanes, shared_kib;
} chip;

/* clang-format off */
static const chip chips[] = {
    {  0,  29,  32,  48}, /* Fermi */
    { 30,  49, 192,  48}, /* Kepler */
    { 52,  52, 128,  96}, /* Maxwell */
    { 60,  60,  64,  64}, /* P100 */
    { 61,  61, 128,  96}, /* GeForce 10 */
    { 50,  69, 128,  64}, /* the rest of Maxwell and Pascal */
    { 70,  74,  64,  96}, /* Volta */
    { 75,  79,  64,  64}, /* Turing */
    { 80,  80,  64, 164}, /* A100 */
    { 87,  87, 128, 164}, /* Orin */
    { 90,  90, 128, 228}, /* Hopper */
    {100, 110, 128, 228}, /* B200, B300 and Thor */
};
/* clang-format on */

/* GeForce 30 to 50 and their kin. No chip since Turing has less, so it serves for unknown ones. */
static const chip usual_chip = {.lanes = 128, .shared_kib = 100};

static const chip *chip_of(int capability)
{
    for (const chip *row = chips; row < chips + sizeof chips / sizeof *chips; row++) {
        if (capability >= row->first && capability <= row->last)
            return row;
    }
    return &usual_chip;
}

int ptl_cl_nvidia_lanes(int capability)
{
    return chip_of(capability)->lanes;
}

int64_t ptl_cl_nvidia_shared_bytes(int capability)
{
    return (chip_of(capability)->shared_kib - 1) * INT64_C(1024);
}

/* Each quarter of a compute unit has 512 registers a lane for its warps, granted in eights. */
int ptl_cl_nvidia_register_cap(int items, int occupancy)
{
    const int registers = 512 / (((items + 31) / 32 * occupancy + 3) / 4) & ~7;
    return registers < 255 ? registers : 255;
}

bool ptl_cl_has_mma(const ptl_cl_hardware *hardware)
{
    const int driver = hardware->nvidia_driver;
    return hardware->nvidia_capability >= AMPERE && (driver == 0 || driver >= PREFETCH_DRIVER);
}

bool ptl_cl_has_hopper_units(const ptl_cl_hardware *hardware)
{
    return hardware->nvidia_capability == HOPPER && hardware->nvidia_driver >= TENSOR_MAP_DRIVER;
}

static void warn(const ptl_cl_hardware *hardware, const char *units, int driver)
{
    ptl_log(PORTILE_LOG_WARNING,
            "%s runs without %s, for which NVIDIA's driver must be %d or later; it is %s",
            hardware->info.description, units, driver, hardware->info.driver);
}

void ptl_cl_warn_of_old_driver(const ptl_cl_hardware *hardware)
{
    if (hardware->nvidia_capability >= AMPERE && !ptl_cl_has_mma(hardware))
        warn(hardware, "mma", PREFETCH_DRIVER);
    if (hardware->nvidia_capability == HOPPER && !ptl_cl_has_hopper_units(hardware))
        warn(hardware, "wgmma and wgmma-tf32", TENSOR_MAP_DRIVER);
}
