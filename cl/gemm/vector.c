#include "vector.h"

#include "cl/gemm/tuning/tuning.h"
#include "cl/runtime/buffers.h"
#include "cl/runtime/nvidia.h"
#include "cl/runtime/program.h"
#include "cl/sources.h"
#include "cost.h"
#include "launch.h"

enum {
    /* A work-item's sum stays within the error bound, a watchdog's time and llvmpipe's loops. */
    MOST_ITEM_TERMS = 1024,
    RUN_BYTES = 16,
    /* These many neighbouring work-items read one stretch of memory, in b's two orders. */
    LEAST_LANES = 32,
    LEAST_TEAMS = 4,
    /* Adding slices takes another launch, which is about as long as this many runs. */
    RUNS_WORTH_SLICING = 16,
    FEWEST_SLICES_TO_FILL = 4,
    LEAST_SLICE_RUNS = 4
};

/* The work-items that a compute unit has registers for. */
static int items_in_a_unit(int vectors)
{
    return vectors == 1 ? 1024 : 512;
}

ptl_cl_spec ptl_cl_vector_spec(const ptl_cl_hardware *hardware, const ptl_cl_vector_config *config)
{
    ptl_cl_spec spec = {
        .root = &ptl_cl_gemm_vector_root, .kernels = {"multiply_vectors"}, .items = config->items};
    ptl_cl_define(&spec, "NARROW_ORDINALS", 1);
    ptl_cl_define(&spec, "DTYPE", config->dtype);
    ptl_cl_define(&spec, "B_K_MAJOR", config->b_k_major);
    ptl_cl_define(&spec, "VECTORS", config->vectors);
    ptl_cl_define(&spec, "ITEMS", config->items);
    ptl_cl_define(&spec, "IS_FUSED", config->is_fused);
    if (hardware->nvidia_capability)
        spec.nvidia_registers =
            ptl_cl_nvidia_register_cap(spec.items, items_in_a_unit(config->vectors) / spec.items);
    return spec;
}

static bool has_tile_chosen(const ptl_cl_device *device, const ptl_cl_problem *problem)
{
    const ptl_forced *forced = &device->forced;
    if (forced->tile.unit || forced->splits || forced->pieces || forced->terms_per_launch ||
        forced->scales_operands)
        return true;
    if (device->tuning.count == 0 || forced->gpu_configuration)
        return false;
    const ptl_cl_class products = ptl_cl_classify(problem);
    return ptl_cl_find_tuned(&device->tuning, &products) != NULL;
}

/* Widening 16-bit elements and multiplying each several times loses to a matrix unit. Without one,
 * a second pass over b still beats a half-empty tile, but not in f32, which has twice the bytes. */
static int64_t most_vectors(const ptl_cl_device *device, portile_dtype dtype)
{
    if (dtype == PORTILE_F32)
        return PTL_CL_MOST_VECTORS;
    for (int unit = PTL_CL_FMA + 1; unit < PTL_CL_UNITS; unit++)
        if (device->unit_local_bytes[unit] > 0)
            return 1;
    return INT64_C(2) * PTL_CL_MOST_VECTORS;
}

static int64_t count_teams(const ptl_cl_gemm *p)
{
    return p->batch_count * p->tiles_n * p->slices;
}

/* The largest teams that the device runs all at once, if there are terms for them. */
static int size_team(const ptl_cl_gemm *p, int items, int run, int64_t room)
{
    const int largest = p->b.inner_major ? items : items / LEAST_TEAMS;
    const int least = p->b.inner_major ? LEAST_LANES : 1;
    int team = 1;
    while (team < largest && (int64_t)team * run < p->k &&
           (team < least || INT64_C(2) * team <= room || p->k > (int64_t)team * MOST_ITEM_TERMS))
        team *= 2;
    return team;
}

/* Slices K if the teams are too few to fill the device, or their sums too long. False if the work
 * space is too small for that. */
static bool share_sums(const ptl_cl_device *device, const ptl_cl_vector_config *config,
                       ptl_cl_problem *problem)
{
    ptl_cl_gemm *p = &problem->arguments;
    p->tiles_m = ptl_ceil_div(p->m, config->vectors);
    p->tiles_n = ptl_ceil_div(p->n, 4);
    p->slice_stride = ptl_cl_slice_stride(&problem->gemm);
    const int run = RUN_BYTES / ptl_dtype_size(config->dtype);
    const int64_t items_a_quad = device->hardware.info.compute_units *
                                 items_in_a_unit(config->vectors) /
                                 (p->batch_count * p->tiles_m * p->tiles_n);
    const int64_t team = size_team(p, config->items, run, items_a_quad);
    p->team_shift = __builtin_ctzll((uint64_t)team);

    const int64_t fewest = ptl_ceil_div(p->k, team * MOST_ITEM_TERMS);
    const int64_t most =
        ptl_min(device->workspace_limit / (int)sizeof(float) / p->slice_stride, PTL_CL_MAX_SLICES);
    if (fewest > ptl_max(most, 1))
        return false;
    const int64_t runs = ptl_ceil_div(p->k, team * run);
    const bool pays = runs > RUNS_WORTH_SLICING && items_a_quad >= FEWEST_SLICES_TO_FILL * team;
    const int64_t filling = pays ? ptl_min(items_a_quad / team, runs / LEAST_SLICE_RUNS) : 1;
    p->slice_k = ptl_ceil_div(runs, ptl_max(fewest, ptl_min(filling, most))) * team * run;
    p->slices = (int)ptl_ceil_div(p->k, p->slice_k);
    return count_teams(p) * p->tiles_m <= INT32_MAX;
}

/* Turns the problem so that the vectors are the rows of a. False if it is left to the tiles. */
static bool plan(const ptl_cl_device *device, const ptl_gemm *given, ptl_cl_problem *problem,
                 ptl_cl_vector_config *config)
{
    if (ptl_min(given->m, given->n) > most_vectors(device, given->a.dtype) || given->k == 0 ||
        given->col_group || ptl_cl_mode_of(given) != PTL_CL_DENSE ||
        ptl_cl_uses_cpu_configuration(device))
        return false;
    ptl_cl_describe(given, problem);
    if (has_tile_chosen(device, problem))
        return false;
    const ptl_gemm described = problem->gemm;
    if (described.m > described.n)
        ptl_cl_describe_flipped(&described, problem);
    ptl_cl_gemm *p = &problem->arguments;
    /* Results leave in quads along n, however c lies. */
    if (!p->c.inner_major) {
        p->c.inner_major = true;
        p->c.vector_width = 1;
    }
    *config =
        (ptl_cl_vector_config){given->a.dtype, p->b.inner_major,
                               p->m == 1 ? 1 : PTL_CL_MOST_VECTORS, PTL_CL_VECTOR_ITEMS, false};
    while (config->items > device->hardware.max_items)
        config->items /= 2;
    if (!share_sums(device, config, problem))
        return false;
    config->is_fused = ptl_gemm_is_fused(given) && p->slices == 1;
    return true;
}

static void note_kernel(int slices)
{
    char detail[32] = "vector";
    if (slices > 1)
        (void)snprintf(detail, sizeof detail, "vector split-k %d", slices);
    ptl_note_kernel("fma", detail);
}

static portile_status launch_teams(ptl_cl_call *call, const ptl_cl_program *program,
                                   ptl_cl_problem *problem)
{
    ptl_cl_device *device = call->device;
    const ptl_gemm *gemm = &problem->gemm;
    ptl_cl_gemm *p = &problem->arguments;
    const int teams = program->spec.items >> p->team_shift;
    const double bytes =
        4.0 * teams * (double)ptl_min(p->slice_k, p->k) * ptl_dtype_size(gemm->b.dtype);
    ptl_cl_launch launch = {.kernel = program->kernels[0],
                            .arguments = p,
                            .argument_bytes = sizeof *p,
                            .buffers = {gemm->a.memory->handle, gemm->b.memory->handle,
                                        gemm->c.memory->handle, ptl_cl_bias_buffer(gemm)},
                            .buffer_count = 4,
                            .groups = ptl_ceil_div(count_teams(p), teams) * p->tiles_m,
                            .items = program->spec.items,
                            .group_cost = bytes * PTL_CL_BYTE_COST};
    note_kernel(p->slices);
    if (p->slices == 1)
        return ptl_cl_enqueue_groups(call, launch, &p->first_tile);

    PTL_TRY(ptl_cl_reserve_workspace(device, p->slices * p->slice_stride * (int)sizeof(float)));
    ptl_cl_launch finish;
    PTL_TRY(ptl_cl_describe_adding(device, gemm, p, &finish));
    launch.buffers[2] = device->workspace.handle;
    PTL_TRY(ptl_cl_enqueue_groups(call, launch, &p->first_tile));
    return ptl_cl_enqueue(call, &finish);
}

portile_status ptl_cl_try_vectors(ptl_cl_call *call, const ptl_gemm *given, bool *has_run)
{
    ptl_cl_device *device = call->device;
    ptl_cl_problem problem;
    ptl_cl_vector_config config;
    if (!plan(device, given, &problem, &config))
        return PORTILE_OK;
    const ptl_cl_spec spec = ptl_cl_vector_spec(&device->hardware, &config);
    ptl_cl_program *program = NULL;
    PTL_TRY(ptl_cl_get_optional_program(device, &spec, &program));
    *has_run = program != NULL;
    return program ? launch_teams(call, program, &problem) : PORTILE_OK;
}
