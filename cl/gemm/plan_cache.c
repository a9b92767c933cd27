#include "plan_cache.h"

#include "repack.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SLOT_BITS = 6, KEY_WORDS = 19 };

typedef struct key {
    int64_t words[KEY_WORDS];
} key;

struct ptl_cl_kept_plan {
    key of;
    ptl_cl_plan plan;
};

/* All that the planner reads. */
static key key_of(const ptl_cl_problem *problem)
{
    const ptl_gemm *gemm = &problem->gemm;
    const ptl_cl_gemm *p = &problem->arguments;
    const int64_t options = (gemm->beta != 0) | problem->is_rough << 1 | problem->gate << 2;
    const int64_t fused =
        ptl_gemm_is_fused(gemm) | (gemm->bias.row_stride != 0) << 1 | gemm->activation << 2;
    return (key){{p->m, p->n, p->k, p->batch_count, gemm->a.dtype, gemm->c.dtype, gemm->precision,
                  gemm->col_group, options, fused, p->a.inner_major | p->b.inner_major << 1,
                  p->a.vector_width, p->b.vector_width, p->c.vector_width,
                  PTL_CL_LINE_STRIDE(&p->a), PTL_CL_LINE_STRIDE(&p->b), PTL_CL_LINE_STRIDE(&p->c),
                  p->pair_width, (int64_t)fmin(ptl_cl_repack_bytes(problem), 0x1p62)}};
}

static bool is_overridden(const ptl_cl_device *device)
{
    const ptl_forced *forced = &device->forced;
    return device->tuning.count > 0 || device->has_rejects || forced->tile.unit || forced->splits ||
           forced->pieces || forced->gpu_configuration || forced->tiles_per_launch ||
           forced->terms_per_launch;
}

portile_status ptl_cl_find_plan(ptl_cl_device *device, ptl_cl_problem *problem, ptl_cl_plan *plan)
{
    if (ptl_cl_pattern_of(&problem->gemm) || is_overridden(device))
        return ptl_cl_make_plan(device, problem, plan);
    if (!device->plans)
        device->plans = calloc(1 << SLOT_BITS, sizeof *device->plans);
    if (!device->plans)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a device's plans");
    const key wanted = key_of(problem);
    uint64_t hash = 0;
    for (int i = 0; i < KEY_WORDS; i++)
        hash = (hash ^ (uint64_t)wanted.words[i]) * UINT64_C(0x9e3779b97f4a7c15);
    struct ptl_cl_kept_plan *slot = &device->plans[hash >> (64 - SLOT_BITS)];
    if (memcmp(&slot->of, &wanted, sizeof wanted) != 0) {
        PTL_TRY(ptl_cl_make_plan(device, problem, plan));
        *slot = (struct ptl_cl_kept_plan){wanted, *plan};
    }
    *plan = slot->plan;
    return PORTILE_OK;
}
