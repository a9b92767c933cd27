/* Chooses the programs of attention's backward pass, and cuts it into rounds. */
#include "cl/attention/attention.h"
#include "cl/attention/spec.h"
#include "config.h"
#include "self_test.h"

#include <inttypes.h>
#include <stdio.h>

enum { HELPER_ITEMS = 256, STATISTICS_BYTES = 8 };

typedef struct choice {
    const ptl_cl_device *device;
    ptl_cl_side *side;
} choice;

static portile_status choose(void *context, const ptl_cl_limits *limits, ptl_cl_spec *spec)
{
    const choice *c = context;
    const ptl_cl_hardware *hardware = &c->device->hardware;
    ptl_cl_attention_plan *plan = &c->side->plan;
    plan->config = ptl_cl_backward_config_for(hardware, c->device->unit_local_bytes, limits,
                                              &plan->traits, c->side->for_keys);
    if (plan->config.items > 0)
        *spec = ptl_cl_backward_spec(hardware, &plan->config, &plan->traits, c->side->for_keys);
    return PORTILE_OK;
}

static portile_status find_program(ptl_cl_device *device, const ptl_cl_backward_round *round,
                                   ptl_cl_side *side)
{
    do {
        PTL_TRY(ptl_cl_choose_programs(device, choose, &(choice){device, side}, 1, &side->program));
        if (side->plan.config.unit != PTL_CL_FMA && !side->program->is_tested)
            PTL_TRY(ptl_cl_test_backward(device, round, side));
    } while (!side->program->handle);
    return PORTILE_OK;
}

static portile_status find_helpers(ptl_cl_device *device, bool has_many_tasks,
                                   ptl_cl_backward_round *round)
{
    ptl_cl_program *program = NULL;
    ptl_cl_spec spec = ptl_cl_backward_rows_spec(has_many_tasks);
    round->items = HELPER_ITEMS;
    PTL_TRY(ptl_cl_get_program(device, &spec, &round->items, &program));
    round->rows = program;
    if (!round->problem.forward.query_starts.memory)
        return PORTILE_OK;
    spec = ptl_cl_combine_spec(has_many_tasks);
    PTL_TRY(ptl_cl_get_program(device, &spec, &round->items, &program));
    round->starts = program;
    return PORTILE_OK;
}

/* Keeps `count` indices from `first` on, along the sequences or the heads of the keys. */
static void narrow(ptl_attention_backward *problem, bool along_heads, int64_t first, int64_t count)
{
    ptl_attention *forward = &problem->forward;
    ptl_matrix *const of_queries[] = {&forward->q,    &forward->out,   &forward->lse,
                                      &forward->mask, &problem->d_out, &problem->d_lse,
                                      &problem->d_q};
    ptl_matrix *const of_keys[] = {&forward->k, &forward->v, &problem->d_k, &problem->d_v};
    for (size_t i = 0; i < sizeof of_queries / sizeof(ptl_matrix *); i++)
        of_queries[i]->offset +=
            first * (along_heads ? forward->group : 1) * of_queries[i]->batch_strides[along_heads];
    for (size_t i = 0; i < sizeof of_keys / sizeof(ptl_matrix *); i++)
        of_keys[i]->offset += first * of_keys[i]->batch_strides[along_heads];
    if (along_heads) {
        problem->key_heads = count;
        forward->heads = count * forward->group;
    } else {
        forward->key_lengths.offset += first * forward->key_lengths.row_stride;
        forward->sequences = count;
    }
}

/* Sequences that add to one gradient must be in one round, as packed ones must. */
static bool needs_all_sequences(const ptl_cl_side *sides, int count, const ptl_attention *problem)
{
    bool needs = problem->query_starts.memory;
    for (int i = 0; i < count; i++)
        needs |= sides[i].problem.sequences != problem->sequences;
    return needs;
}

/* Half of the work space is for the statistics, and the rest for the partial sums. */
static portile_status launch_rounds(ptl_cl_call *call, ptl_cl_backward_round round,
                                    ptl_cl_side *sides, int count)
{
    const ptl_attention_backward whole = round.problem;
    const ptl_attention *forward = &whole.forward;
    const int64_t spare = call->device->workspace_limit - 4 * ptl_cl_statistics_offset(forward);
    const int64_t room = spare / 2 / STATISTICS_BYTES, rows = ptl_cl_statistics_rows(forward);
    if (rows <= room)
        return ptl_cl_launch_backward(call, &round, sides, count);
    const bool is_whole = needs_all_sequences(sides, count, forward);
    const int64_t batches = is_whole ? 1 : forward->sequences;
    const int64_t least = rows / batches / whole.key_heads;
    if (least > room)
        return ptl_fail(PORTILE_UNSUPPORTED,
                        "%" PRId64 " queries share a head of k, which needs %" PRId64
                        " bytes of work space; the device's workspace_bytes is %" PRId64,
                        least, 2 * least * STATISTICS_BYTES + call->device->workspace_limit - spare,
                        call->device->workspace_limit);
    const int64_t heads = ptl_min(room / least, whole.key_heads);
    const int64_t sequences = ptl_max(room / least / whole.key_heads, 1);
    for (int64_t batch = 0; batch < batches; batch += sequences) {
        for (int64_t head = 0; head < whole.key_heads; head += heads) {
            round.problem = whole;
            round.first_head =
                forward->pattern && forward->pattern->heads > 1 ? (int)(head * forward->group) : 0;
            if (!is_whole)
                narrow(&round.problem, false, batch, ptl_min(sequences, batches - batch));
            narrow(&round.problem, true, head, ptl_min(heads, whole.key_heads - head));
            PTL_TRY(ptl_cl_launch_backward(call, &round, sides, count));
        }
    }
    return PORTILE_OK;
}

static void note_kernel(const ptl_cl_side *side)
{
    const ptl_cl_attention_config *config = &side->plan.config;
    char *label = side->program->label;
    if (!*label)
        (void)snprintf(label, sizeof side->program->label, "attention backward %dx%dx%d",
                       config->rows, config->keys, config->cols);
    ptl_note_kernel(ptl_cl_unit_names[config->unit], label);
}

/* Whether the tasks or visits could be more than 32 bits count, on any tile. A task has at least 8
 * rows, and is split only to fill the device or to shorten a sum. */
static bool has_many_tasks(const ptl_attention_backward *problem)
{
    const ptl_attention *p = &problem->forward;
    const bool is_packed = p->query_starts.memory;
    const double sequences = (double)ptl_max(p->sequences, 1);
    const double heads = (double)ptl_max(p->heads, problem->key_heads);
    const double tokens = (double)ptl_max(p->queries, p->keys);
    const double parts = (double)ptl_max(p->width, p->cols) / 32 + 1;
    const double tiles = is_packed && p->key_starts.memory ? tokens / 8 + sequences + 2
                                                           : sequences * (tokens / 8 + 3);
    return heads * tiles * parts * (tokens / 32768 + 1) > INT32_MAX;
}

static portile_status run(ptl_cl_call *call, const ptl_attention_backward *problem)
{
    ptl_cl_device *device = call->device;
    ptl_cl_side sides[PTL_CL_MOST_SIDES];
    const int count = ptl_cl_list_sides(problem, sides);
    ptl_cl_backward_round round = {.problem = *problem};
    const bool has_many = has_many_tasks(problem);
    PTL_TRY(find_helpers(device, has_many, &round));
    for (int i = 0; i < count; i++) {
        sides[i].plan.traits.has_many_tasks = has_many;
        sides[i].plan.traits.suits_cpu_loop = ptl_cl_uses_cpu_configuration(device);
        PTL_TRY(find_program(device, &round, &sides[i]));
    }
    note_kernel(&sides[0]);
    return launch_rounds(call, round, sides, count);
}

portile_status ptl_cl_run_attention_backward(void *state, const ptl_attention_backward *problem,
                                             const portile_cl_events *events)
{
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, events, &call));
    return ptl_cl_end_call(&call, run(&call, problem));
}
