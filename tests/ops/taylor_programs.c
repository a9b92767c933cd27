#include "cl/taylor/arguments.h"
#include "cl/taylor/config.h"
#include "programs.h"
#include "src/core/taylor.h"

static void add(const op_target *target, int unit, ptl_cl_taylor_traits traits)
{
    static const char *const roles[] = {"sum", "answer", "weigh", "values", "factors", "query_sum"};
    const ptl_cl_taylor_config config =
        ptl_cl_taylor_config_for(&target->hardware, unit, target->hardware.max_items, &traits);
    char name[64];
    (void)snprintf(name, sizeof name, "%s_taylor_%s%s%s%s_%d_%s%s", ptl_cl_unit_names[unit],
                   traits.is_pairs_only ? "pair_" : "", traits.writes_state ? "state_" : "",
                   config.makes_d_q ? "weigh_d_q" : roles[traits.role],
                   traits.is_causal ? "" : "_of_all", traits.width,
                   portile_dtype_name(traits.dtype), traits.has_f32_result ? "_to_f32" : "");
    if (config.items > 0)
        target->add(target, ptl_cl_taylor_spec(&config, &traits), name);
}

static void add_roles(const op_target *target, int unit, ptl_cl_taylor_traits traits)
{
    traits.is_causal = true;
    for (traits.role = PTL_CL_SUM; traits.role <= PTL_CL_FACTOR_GRADIENTS; traits.role++)
        add(target, unit, traits);
    traits.role = PTL_CL_SUM;
    const ptl_cl_taylor_config of_sum =
        ptl_cl_taylor_config_for(&target->hardware, unit, target->hardware.max_items, &traits);
    ptl_cl_taylor_traits with_state = traits;
    with_state.writes_state = true;
    if (unit != PTL_CL_FMA && traits.dtype != PORTILE_F16)
        add(target, unit, with_state);
    traits.role = PTL_CL_SUM_QUERIES;
    if (of_sum.keeps_bf16)
        add(target, unit, traits);
    /* Without runs, only this one has another shape. */
    ptl_cl_taylor_traits of_all = traits;
    of_all.role = PTL_CL_ANSWER;
    of_all.is_causal = false;
    if (of_sum.has_runs && traits.width == 16)
        add(target, unit, of_all);
    traits.is_pairs_only = true;
    for (traits.role = PTL_CL_VALUE_GRADIENTS; traits.role <= PTL_CL_FACTOR_GRADIENTS;
         traits.role++)
        add(target, unit, traits);
}

static void add_matrix_unit(const op_target *target, int unit)
{
    for (int width = 16; width <= PTL_TAYLOR_MAX_WIDTH; width *= 2) {
        for (portile_dtype dtype = PORTILE_F32; dtype <= PORTILE_BF16; dtype++)
            add_roles(
                target, unit,
                (ptl_cl_taylor_traits){.dtype = dtype,
                                       .width = width,
                                       .is_aligned = width != 32 || dtype != PORTILE_F16,
                                       .has_f32_result = width == 128 && dtype != PORTILE_F32});
    }
}

void taylor_programs(const op_target *target)
{
    int64_t unit_local_bytes[PTL_CL_UNITS];
    for (int unit = 0; unit < PTL_CL_UNITS; unit++)
        unit_local_bytes[unit] = ptl_cl_unit_local_bytes(&target->hardware, unit);
    const int unit = ptl_cl_taylor_unit(
        unit_local_bytes,
        &(ptl_cl_limits){.allows_ptx = target->has_mma, .max_items = target->hardware.max_items});
    target->add(target, ptl_cl_taylor_states_spec, "taylor_states");
    for (int width = 16, turn = 0; width <= PTL_TAYLOR_MAX_WIDTH; width *= 2, turn++)
        add_roles(target, PTL_CL_FMA,
                  (ptl_cl_taylor_traits){
                      .dtype = PORTILE_F32 + turn % 3, .width = width, .is_aligned = turn != 3});
    if (unit != PTL_CL_FMA)
        add_matrix_unit(target, unit);
    /* Hopper falls back on it. */
    if (unit == PTL_CL_WGMMA)
        add_matrix_unit(target, PTL_CL_MMA);
}
