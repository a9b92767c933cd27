#include "cpu/taylor/keys.h"

#include "cpu/taylor/doubt.h"

enum {
    CHUNK = PTL_CPU_TAYLOR_CHUNK,
    /* Direct sums have no segments, so longer ones would be less accurate than a state's. */
    MOST_DIRECT_KEYS = 16 * CHUNK,
    /* Packing, and the lanes that a short panel wastes, cost about as much as this many tokens. */
    OVERHEAD_TOKENS = 16,
    WEIGHT_COST = 8, /* of turning a score into a weight, in multiply-adds */
};

int64_t ptl_cpu_taylor_tiles_across(const ptl_taylor *problem, const ptl_cpu_taylor_shape *shape)
{
    return problem->cols <= shape->tile_cols ? 1 : ptl_ceil_div(problem->cols, shape->tile_cols);
}

ptl_cpu_taylor_keys ptl_cpu_taylor_open_keys(ptl_cpu_taylor_task *task)
{
    const ptl_taylor *problem = task->call;
    ptl_cpu_taylor_work *work = &task->work;
    const int64_t across = ptl_cpu_taylor_tiles_across(problem, work->shape);
    ptl_cpu_taylor_keys keys = {.problem = problem,
                                .tile = task->tile,
                                .matrix = task->tile / across * problem->sharers,
                                .col = task->tile % across * work->shape->tile_cols};
    keys.k = ptl_cpu_taylor_view(&problem->batch, &problem->k, keys.matrix, 0);
    keys.v = ptl_cpu_taylor_view(&problem->batch, &problem->v, keys.matrix, keys.col);
    if (problem->key_mask.memory)
        keys.mask = ptl_cpu_taylor_view(&problem->batch, &problem->key_mask, keys.matrix, 0);
    work->cols = (int)ptl_min(work->shape->tile_cols, problem->cols - keys.col);
    return keys;
}

bool ptl_cpu_taylor_load_keys(const ptl_cpu_taylor_keys *keys, int64_t chunk,
                              ptl_cpu_taylor_work *work)
{
    ptl_cpu_taylor_block *block = &work->block;
    const ptl_cpu_range tokens = ptl_cpu_taylor_chunk(chunk, keys->problem->keys);
    /* A causal chunk serves each of its sharers, and is then summed. */
    if (block->key_tile == keys->tile && block->tokens.first == tokens.first)
        return block->present > 0;
    block->tokens = tokens;
    ptl_cpu_taylor_fill(block->lasts, tokens.count, 1);
    ptl_cpu_taylor_fill(block->weights, tokens.count, 1);
    for (int t = 0; keys->problem->key_mask.memory && t < tokens.count; t++)
        block->weights[t] = ptl_cpu_taylor_has_key(keys, tokens.first + t);
    const bool has_any = ptl_cpu_taylor_load_block(work, &keys->k, &keys->v);
    block->key_tile = keys->tile;
    return has_any;
}

ptl_cpu_taylor_state ptl_cpu_taylor_given_state(const ptl_cpu_taylor_keys *keys)
{
    const ptl_taylor *problem = keys->problem;
    ptl_cpu_taylor_state state = {.is_empty = true};
    if (!problem->state.memory)
        return state;
    const ptl_cpu_view whole =
        ptl_cpu_taylor_view(&problem->batch, &problem->state, keys->matrix, 0);
    state.values = ptl_cpu_view_from(&whole, 0, keys->col);
    state.lasts = ptl_cpu_view_from(&whole, 0, problem->cols);
    state.is_empty = ptl_cpu_taylor_last(&state, 0) == 0;
    state.has_given = true;
    return state;
}

ptl_cpu_taylor_state ptl_cpu_taylor_seen_state(const ptl_cpu_taylor_keys *keys,
                                               const ptl_cpu_taylor_shape *shape, float *summed)
{
    if (!summed)
        return ptl_cpu_taylor_given_state(keys);
    ptl_cpu_taylor_state state = ptl_cpu_taylor_state_in(shape, summed);
    state.has_given = keys->problem->state.memory != NULL;
    return state;
}

void ptl_cpu_taylor_start_keys(ptl_cpu_taylor_task *task, float *state)
{
    const ptl_cpu_taylor_keys keys = ptl_cpu_taylor_open_keys(task);
    const ptl_cpu_taylor_state given = ptl_cpu_taylor_given_state(&keys);
    ptl_cpu_taylor_load_state(&task->work, &given, state);
}

void ptl_cpu_taylor_add_keys(ptl_cpu_taylor_task *task, int64_t chunk, float *state)
{
    const ptl_cpu_taylor_keys keys = ptl_cpu_taylor_open_keys(task);
    if (!ptl_cpu_taylor_load_keys(&keys, chunk, &task->work))
        return;
    ptl_cpu_taylor_add_block(&task->work, 1, state);
    ptl_cpu_taylor_add_marks(task->work.shape, ptl_cpu_taylor_mark_keys(&task->work), state);
}

double ptl_cpu_taylor_state_cost(const ptl_cpu_taylor_shape *shape, int64_t tokens)
{
    return (double)(ptl_min(tokens, CHUNK) + OVERHEAD_TOKENS) * (double)shape->state_floats;
}

double ptl_cpu_taylor_direct_cost(const ptl_cpu_taylor_shape *shape, int64_t tokens, double others)
{
    return (double)(ptl_min(tokens, CHUNK) + OVERHEAD_TOKENS) * (others + OVERHEAD_TOKENS) *
           (shape->width + shape->tile_cols + WEIGHT_COST);
}

double ptl_cpu_taylor_answer_cost(const ptl_taylor *problem, const ptl_cpu_taylor_shape *shape,
                                  bool is_summed)
{
    const int64_t own_keys = problem->is_causal ? CHUNK : 0;
    const double keys = (double)(is_summed ? own_keys : problem->keys) / (1 + problem->is_causal);
    const bool has_state = is_summed || problem->state.memory;
    return ptl_cpu_taylor_direct_cost(shape, problem->queries, keys) +
           (has_state ? ptl_cpu_taylor_state_cost(shape, problem->queries) : 0);
}

/* The answer changes a result's last bits, so it must not depend on the threads or work space. */
bool ptl_cpu_taylor_has_few_keys(ptl_cpu_device *device, const ptl_taylor *problem)
{
    if (problem->keys == 0 || (problem->is_causal && problem->keys <= CHUNK))
        return true;
    if (problem->keys > (atomic_load(&device->forces_states) ? CHUNK : MOST_DIRECT_KEYS))
        return false;
    const ptl_cpu_taylor_shape shape =
        ptl_cpu_taylor_shape_of(&device->unit, PTL_CPU_TAYLOR_FORWARD, problem->width,
                                (int)ptl_min(problem->cols, PTL_CPU_TAYLOR_MAX_TILE_COLS));
    const double chunks =
        (double)problem->sharers * (double)ptl_cpu_taylor_chunks(problem->queries);
    const double spared_keys =
        problem->is_causal ? (double)(problem->keys - CHUNK) / 2 : (double)problem->keys;
    const double summing = (double)ptl_cpu_taylor_chunks(problem->keys) *
                           ptl_cpu_taylor_state_cost(&shape, problem->keys);
    return chunks * ptl_cpu_taylor_direct_cost(&shape, problem->queries, spared_keys) <
           summing + chunks * ptl_cpu_taylor_state_cost(&shape, problem->queries);
}
