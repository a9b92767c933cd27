/* Chooses each operation's programs, and tests them before their first use. */
#include "cl/operations.h"
#include "cl/runtime/llvmpipe.h"
#include "cl/runtime/matrices.h"
#include "decode.h"
#include "launch.h"
#include "self_test.h"

#include <stdlib.h>

enum { LEAST_GROUP_ROWS = 8, MOST_GROUP_ROWS = 256 };

typedef struct choice {
    ptl_cl_device *device;
    ptl_cl_taylor_traits traits;
    int count, roles[PTL_CL_MOST_PROGRAMS];
    bool wants_fma;
    ptl_cl_taylor_programs with;
} choice;

static bool configure(choice *c, int max_items, ptl_cl_spec *specs)
{
    for (int i = 0; i < c->count; i++) {
        ptl_cl_taylor_config *config = &c->with.configs[c->roles[i]];
        c->traits.role = c->roles[i];
        *config =
            ptl_cl_taylor_config_for(&c->device->hardware, c->with.unit, max_items, &c->traits);
        if (config->items == 0) {
            specs[0].root = NULL;
            return false;
        }
        c->with.parts = config->parts;
        specs[i] = ptl_cl_taylor_spec(config, &c->traits);
    }
    return true;
}

static portile_status choose(void *context, const ptl_cl_limits *limits, ptl_cl_spec *specs)
{
    choice *c = context;
    c->traits.suits_cpu_loop = ptl_cl_uses_cpu_configuration(c->device) && !limits->wants_plainest;
    c->traits.is_aligned &= !limits->wants_plainest;
    c->with.unit =
        c->wants_fma ? PTL_CL_FMA : ptl_cl_taylor_unit(c->device->unit_local_bytes, limits);
    if (!configure(c, limits->max_items, specs) && c->with.unit != PTL_CL_FMA) {
        c->with.unit = PTL_CL_FMA;
        (void)configure(c, limits->max_items, specs);
    }
    return PORTILE_OK;
}

/* A test runs all the programs, and if it fails, the first untested one is rejected. */
static portile_status find_programs(choice *c, const char *name)
{
    ptl_cl_taylor_programs *with = &c->with;
    /* f32's accuracy takes up to six products of parts, which a weak matrix unit does too slowly.
     */
    c->wants_fma |= (c->traits.dtype == PORTILE_F32 || c->traits.has_f32_result) &&
                    ptl_cl_splitting_speed(&c->device->hardware) < 1 &&
                    !c->device->forced.splits_anywhere;
    ptl_cl_program *programs[PTL_CL_MOST_PROGRAMS], *untested = NULL;
    do {
        PTL_TRY(ptl_cl_choose_programs(c->device, choose, c, c->count, programs));
        with->scan_items = PTL_CL_SCAN_ITEMS;
        PTL_TRY(ptl_cl_get_program(c->device, &ptl_cl_taylor_states_spec, &with->scan_items,
                                   &with->scan));
        untested = NULL;
        for (int i = c->count - 1; i >= 0; i--) {
            with->programs[c->roles[i]] = programs[i];
            if (with->unit != PTL_CL_FMA && !programs[i]->is_tested)
                untested = programs[i];
        }
        if (untested)
            PTL_TRY(ptl_cl_test_taylor(c->device, with, &c->traits, untested));
    } while (untested && !untested->handle);
    for (int i = 0; i < c->count; i++)
        programs[i]->is_tested = true;
    ptl_note_kernel(ptl_cl_unit_names[with->unit], name);
    return PORTILE_OK;
}

/* `terms` is the most that a row may take one by one, times the strips that it goes through. */
static portile_status check_loops(const ptl_cl_device *device, int width, double terms)
{
    if (device->hardware.is_llvmpipe &&
        (width > PTL_CL_LLVMPIPE_WIDTH || terms > PTL_CL_LLVMPIPE_TAYLOR_TERMS))
        return ptl_fail(PORTILE_UNSUPPORTED,
                        "llvmpipe cuts long loops short, so k may be %d wide, and a gradient may "
                        "sum %d terms, not %d and %.0f; use another device",
                        PTL_CL_LLVMPIPE_WIDTH, PTL_CL_LLVMPIPE_TAYLOR_TERMS, width, terms);
    return PORTILE_OK;
}

static double terms_in_strips(int64_t tokens, int64_t sharers, int64_t cols)
{
    return (double)sharers * (double)(tokens + PTL_CL_LLVMPIPE_STRIP_TERMS) *
           (double)ptl_ceil_div(cols, PTL_CL_STRIP_COLS);
}

static bool is_aligned(const ptl_batch *batch, const ptl_matrix *x, int64_t cols)
{
    return ptl_cl_describe_rows(batch, x, cols).vector_width >= 4 &&
           llabs(x->row_stride) < INT32_MAX / MOST_GROUP_ROWS;
}

/* For a problem with at least these inputs. */
static ptl_cl_taylor_traits traits_of(const ptl_batch *batch, const ptl_matrix *k,
                                      const ptl_matrix *v, int64_t tokens, int width, int64_t cols)
{
    const double strips = (double)cols / PTL_CL_STRIP_COLS + 1;
    const double row_groups = ((double)tokens / LEAST_GROUP_ROWS + 1) * (strips + width / 16.0);
    const double sum_groups = ((double)tokens / 128 + 1) * strips *
                              (ptl_taylor_features(width + 8) / (double)LEAST_GROUP_ROWS);
    return (ptl_cl_taylor_traits){
        .dtype = k->dtype,
        .width = width,
        .is_aligned = is_aligned(batch, k, width) && is_aligned(batch, v, cols),
        .has_many_groups = (double)batch->count * (row_groups + sum_groups) > UINT32_MAX};
}

static ptl_cl_taylor_traits traits_of_attention(const ptl_taylor *problem)
{
    ptl_cl_taylor_traits traits =
        traits_of(&problem->batch, &problem->k, &problem->v,
                  ptl_max(problem->queries, problem->keys), problem->width, problem->cols);
    traits.is_aligned &= is_aligned(&problem->batch, &problem->q, problem->width);
    traits.is_causal = problem->is_causal;
    return traits;
}

static bool is_f32(const ptl_matrix *x)
{
    return x->memory && x->dtype == PORTILE_F32;
}

static portile_status run_forward(ptl_cl_call *call, const ptl_taylor *problem)
{
    choice c = {call->device, traits_of_attention(problem), .count = 2,
                .roles = {PTL_CL_ANSWER, PTL_CL_SUM}};
    c.traits.has_f32_result = is_f32(&problem->out);
    c.traits.writes_state = problem->state.memory && problem->keys > 0;
    PTL_TRY(check_loops(call->device, problem->width, 0));
    bool is_done = false;
    PTL_TRY(ptl_cl_try_decoding(call, problem, &is_done));
    if (is_done)
        return PORTILE_OK;
    PTL_TRY(find_programs(&c, problem->is_causal ? "taylor causal" : "taylor"));
    return ptl_cl_launch_taylor(call, &c.with, problem);
}

static portile_status run_backward(ptl_cl_call *call, const ptl_taylor_backward *problem)
{
    const ptl_taylor *forward = &problem->forward;
    choice c = {call->device, traits_of_attention(forward), .count = 5,
                .roles = {PTL_CL_FACTOR_GRADIENTS, PTL_CL_VALUE_GRADIENTS, PTL_CL_WEIGH, PTL_CL_SUM,
                          PTL_CL_SUM_QUERIES}};
    c.traits.has_f32_result =
        is_f32(&problem->d_q) || is_f32(&problem->d_k) || is_f32(&problem->d_v);
    c.traits.is_aligned &= is_aligned(&forward->batch, &forward->out, forward->cols);
    PTL_TRY(check_loops(call->device, forward->width,
                        terms_in_strips(ptl_max(forward->queries, forward->keys), forward->sharers,
                                        forward->cols)));
    PTL_TRY(find_programs(&c, "taylor backward"));
    return ptl_cl_launch_taylor_backward(call, &c.with, problem);
}

static portile_status run_k_cross(ptl_cl_call *call, const ptl_k_cross_backward *problem)
{
    choice c = {call->device,
                traits_of(&problem->batch, &problem->k, &problem->v, problem->tokens,
                          problem->width, problem->cols),
                .count = 2, .roles = {PTL_CL_FACTOR_GRADIENTS, PTL_CL_VALUE_GRADIENTS},
                .wants_fma = problem->precision == PORTILE_PRECISION_IEEE};
    c.traits.has_f32_result = is_f32(&problem->d_k) || is_f32(&problem->d_v);
    c.traits.is_pairs_only = true;
    PTL_TRY(check_loops(call->device, problem->width, terms_in_strips(0, 1, problem->cols)));
    PTL_TRY(find_programs(&c, "k_cross backward"));
    return ptl_cl_launch_k_cross_backward(call, &c.with, problem);
}

portile_status ptl_cl_run_taylor(void *state, const ptl_taylor *problem,
                                 const portile_cl_events *events)
{
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, events, &call));
    return ptl_cl_end_call(&call, run_forward(&call, problem));
}

portile_status ptl_cl_run_taylor_backward(void *state, const ptl_taylor_backward *problem,
                                          const portile_cl_events *events)
{
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, events, &call));
    return ptl_cl_end_call(&call, run_backward(&call, problem));
}

portile_status ptl_cl_run_k_cross_backward(void *state, const ptl_k_cross_backward *problem,
                                           const portile_cl_events *events)
{
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, events, &call));
    return ptl_cl_end_call(&call, run_k_cross(&call, problem));
}
