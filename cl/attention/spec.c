#include "spec.h"

#include "arguments.h"
#include "cl/runtime/nvidia.h"
#include "cl/sources.h"
#include "src/core/problem.h"

typedef ptl_cl_attention_config config;
typedef ptl_cl_attention_traits traits;

/* The producer's warp group gives up the registers that the others gain. */
static void define_for_hopper(const config *c, ptl_cl_spec *spec)
{
    const int consumers = c->rows / 64;
    /* A lone group can't gain more than its 248. */
    spec->nvidia_registers = (int)ptl_min(spec->nvidia_registers, 168);
    const int producer = consumers == 3 ? 32 : 40;
    const int spare = spec->nvidia_registers * (consumers + 1) - producer;
    spec->root = &ptl_cl_attention_hopper_loop_root;
    spec->kernels[1] = "prepare";
    spec->needs_sm_90a = true;
    ptl_cl_define(spec, "STAGES", c->stages);
    ptl_cl_define(spec, "QUERY_STAGES", c->query_stages);
    ptl_cl_define(spec, "PRODUCER_REGISTERS", producer);
    ptl_cl_define(spec, "CONSUMER_REGISTERS", (int)ptl_min(spare / consumers & ~7, 248));
    ptl_cl_define(spec, "ON_TRIAL", false);
}

static ptl_cl_spec cpu_spec(const config *c, const traits *t)
{
    ptl_cl_spec spec = {.root = &ptl_cl_attention_cpu_loop_root, .kernels = {"attend"}, .items = 1};
    ptl_cl_define(&spec, "NARROW_ORDINALS", !t->has_many_tasks);
    ptl_cl_define(&spec, "DTYPE", t->dtype);
    ptl_cl_define(&spec, "MASK_DTYPE", t->mask_dtype);
    ptl_cl_define(&spec, "ALIGNED", false);
    ptl_cl_define(&spec, "PAGED", t->is_paged);
    ptl_cl_define(&spec, "ITEMS", 1);
    ptl_cl_define(&spec, "TILE_ROWS", c->rows);
    ptl_cl_define(&spec, "KEYS", c->keys);
    ptl_cl_define(&spec, "TILE_COLS", c->cols);
    ptl_cl_define(&spec, "WIDTH", c->width);
    return spec;
}

ptl_cl_spec ptl_cl_attention_spec(const ptl_cl_hardware *hardware, const config *c, const traits *t)
{
    if (c->items == 1)
        return cpu_spec(c, t);
    const bool is_plain = c->unit == PTL_CL_FMA;
    ptl_cl_spec spec = {.root = is_plain ? &ptl_cl_attention_fma_loop_root
                                         : &ptl_cl_attention_matrix_loop_root,
                        .kernels = {"attend"},
                        .items = c->items,
                        .wants_intel_registers = true};
    if (hardware->nvidia_capability)
        spec.nvidia_registers = ptl_cl_nvidia_register_cap(c->items, c->occupancy);
    ptl_cl_define(&spec, "NARROW_ORDINALS", !t->has_many_tasks);
    ptl_cl_define(&spec, "DTYPE", t->dtype);
    ptl_cl_define(&spec, "OUT_DTYPE", t->out_dtype);
    ptl_cl_define(&spec, "MASK_DTYPE", t->mask_dtype);
    /* Without a matrix unit, scaling first costs next to nothing. */
    ptl_cl_define(&spec, "LOGITS",
                  is_plain && t->logits == PTL_CL_RAW_LOGITS ? PTL_CL_SCALED_LOGITS : t->logits);
    ptl_cl_define(&spec, "ALIGNED", t->vector_width >= (is_plain ? 4 : 8));
    ptl_cl_define(&spec, "PAGED", t->is_paged);
    ptl_cl_define(&spec, "ITEMS", c->items);
    ptl_cl_define(&spec, "TILE_ROWS", c->rows);
    ptl_cl_define(&spec, "KEYS", c->keys);
    ptl_cl_define(&spec, "TILE_COLS", c->cols);
    ptl_cl_define(&spec, is_plain ? "OWN_ROWS" : "WARP_ROWS", c->warp_rows);
    if (!is_plain) {
        ptl_cl_define(&spec, "WIDTH", c->width);
        ptl_cl_define(&spec, "HOLDS_QUERIES", c->holds_queries);
        ptl_cl_define(&spec, "INSTRUCTION", ptl_cl_instruction_of(hardware));
    }
    if (c->unit == PTL_CL_WGMMA)
        define_for_hopper(c, &spec);
    return spec;
}

ptl_cl_spec ptl_cl_combine_spec(bool has_many_tasks)
{
    ptl_cl_spec spec = {.root = &ptl_cl_attention_combine_root,
                        .kernels = {"combine", "lay_out_sequences"},
                        .items = 1};
    ptl_cl_define(&spec, "NARROW_ORDINALS", !has_many_tasks);
    return spec;
}
