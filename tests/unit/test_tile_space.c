/* The tile search's candidates, held to the kernels' constraints on hardware that needn't be here.
 */
#include "bench/tune/search.h"
#include "cl/gemm/units.h"
#include "tests/support.h"

enum { HOPPER_LOCAL_BYTES = 227 * 1024 };

static ptl_cl_space candidates_on(int kind, int nvidia_capability, int64_t local_bytes,
                                  bool is_sparse)
{
    ptl_cl_device device = {.hardware = {.info.kind = kind,
                                         .local_bytes = local_bytes,
                                         .max_items = nvidia_capability ? 1024 : 256,
                                         .nvidia_capability = nvidia_capability,
                                         .nvidia_driver = 580}};
    for (int i = 0; i < PTL_CL_UNITS; i++)
        device.unit_local_bytes[i] = ptl_cl_unit_local_bytes(&device.hardware, i);
    ptl_cl_space found;
    ptl_cl_list_space(&device, is_sparse, &found);
    return found;
}

static bool is_power_in(int value, int least, int most)
{
    return (value & (value - 1)) == 0 && value >= least && value <= most;
}

static bool suits_fma(const ptl_tile *t, int items)
{
    const int deepest = t->warp_m * t->warp_n <= 16 ? 32 : 16;
    return t->stages == 2 && is_power_in(t->k, 8, deepest) && is_power_in(items, 64, 256) &&
           is_power_in(t->m, 2 * t->warp_m, items) && is_power_in(t->n, t->warp_n, items);
}

static bool suits_mma(const ptl_tile *t, int items)
{
    const int warps_a_quarter = (items / 32 * t->occupancy + 3) / 4;
    return is_power_in(t->warp_m, 16, 64) && is_power_in(t->warp_n, 16, 64) &&
           is_power_in(items, 64, 256) && is_power_in(t->k, 32, 256) && t->stages >= 2 &&
           t->stages <= 6 && is_power_in(t->m, t->warp_m, 8 * items) &&
           is_power_in(t->n, t->warp_n, 4 * items) &&
           t->warp_m * t->warp_n / 32 + 64 <= (512 / warps_a_quarter & ~7);
}

static bool suits_wgmma(const ptl_tile *t, bool is_sparse)
{
    const int sums = t->warp_m * t->warp_n / 128;
    const bool may_share = t->m == t->warp_m && (!is_sparse || sums <= 64);
    return t->k == 64 && t->n == t->warp_n && is_power_in(t->n, 64, 256) &&
           is_power_in(t->warp_m, 64, 128) && is_power_in(t->m, t->warp_m, 2 * t->warp_m) &&
           sums <= 128 && t->stages >= 2 && t->stages <= 12 && t->occupancy <= (may_share ? 2 : 1);
}

static bool is_own(const ptl_cl_gemm_unit *unit, const ptl_tile *tile)
{
    bool is_listed = false;
    for (const ptl_tile *own = unit->tiles; own->unit; own++)
        is_listed |= ptl_cl_same_tile(own, tile);
    return is_listed;
}

static bool suits(const ptl_cl_gemm_unit *unit, const ptl_tile *tile, bool is_sparse)
{
    if (unit->is_pipelined && !ptl_cl_is_for_dense(unit, tile))
        return suits_wgmma(tile, is_sparse);
    if (strcmp(unit->name, "mma") == 0)
        return suits_mma(tile, ptl_cl_tile_items(unit, tile));
    if (strcmp(unit->name, "fma") == 0)
        return suits_fma(tile, ptl_cl_tile_items(unit, tile));
    return is_own(unit, tile);
}

LOOP_TEST(hoppers_candidates_suit_their_kernels, 2)
{
    const bool is_sparse = _i;
    const ptl_cl_space found = candidates_on(PORTILE_DEVICE_GPU, 90, 48 * 1024, is_sparse);
    for (const ptl_cl_gemm_unit *unit = ptl_cl_gemm_units; unit < ptl_cl_gemm_units + PTL_CL_UNITS;
         unit++) {
        int count = 0;
        for (const ptl_tile *tile = found.tiles; tile < found.tiles + found.count; tile++) {
            if (strcmp(tile->unit, unit->name) != 0)
                continue;
            count++;
            ck_assert_msg(suits(unit, tile, is_sparse) && tile->rate > 0 && tile->occupancy > 0 &&
                              ptl_cl_tile_local_bytes(unit, tile) * tile->occupancy <=
                                  HOPPER_LOCAL_BYTES,
                          "%s", name_choice(&(ptl_cl_choice){*tile, 0}).text);
        }
        if (unit->loads_patches) {
            ck_assert_int_eq(count, 0);
            continue;
        }
        ck_assert_int_ge(count, unit->splits_operands ? 1 : 24);
        ck_assert_int_le(count, 60);
    }
}

LOOP_TEST(other_devices_get_only_fma_within_their_memory, 2)
{
    const bool on_cpu = _i;
    const int64_t local_bytes = on_cpu ? 256 * 1024 : 32 * 1024;
    const ptl_cl_space found =
        candidates_on(on_cpu ? PORTILE_DEVICE_CPU : PORTILE_DEVICE_GPU, 0, local_bytes, false);
    ck_assert_uint_ge(found.count, 12);
    for (const ptl_tile *tile = found.tiles; tile < found.tiles + found.count; tile++) {
        ck_assert_str_eq(tile->unit, "fma");
        /* The library runs its own tiles even where fewer are resident than they hope for. */
        const int occupancy = is_own(ptl_cl_gemm_units, tile) ? 1 : tile->occupancy;
        ck_assert_int_le(ptl_cl_tile_local_bytes(ptl_cl_gemm_units, tile) * occupancy, local_bytes);
        if (on_cpu)
            ck_assert(tile->stages == 1 && tile->m % 24 + tile->n % 16 + tile->k % 8 == 0);
        else
            ck_assert(suits(ptl_cl_gemm_units, tile, false));
    }
}
