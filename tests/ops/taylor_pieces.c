/* Runs a forward call as several calls through its state, which must give the same results. */
#include "taylor_trial.h"

#include <stdlib.h>

typedef struct span {
    int64_t first, count;
} span;

static void cut(op_call *call, int tensor, int from_end, span tokens)
{
    portile_tensor *view = &call->tensors[tensor];
    const int axis = view->rank - from_end;
    if (tokens.count > 0)
        view->offset += tokens.first * view->strides[axis];
    view->shape[axis] = tokens.count;
}

static portile_status run_piece(op_call call, span queries, span keys)
{
    cut(&call, TAYLOR_Q, 2, queries);
    cut(&call, TAYLOR_OUT, 2, queries);
    cut(&call, TAYLOR_K, 2, keys);
    cut(&call, TAYLOR_V, 2, keys);
    if (call.is_given[TAYLOR_KEY_MASK])
        cut(&call, TAYLOR_KEY_MASK, 1, keys);
    return op_run(&call);
}

static int64_t tokens_of(const op_call *call, int tensor)
{
    return call->tensors[tensor].shape[call->tensors[tensor].rank - 2];
}

static portile_status run_all(const op_call *call, taylor_pieces pieces, bool takes_queries,
                              bool takes_keys)
{
    static const int64_t lengths[] = {1, 17, 0, 2, 130, 1, 64, 300, 31};
    const int64_t tokens = tokens_of(call, takes_keys ? TAYLOR_K : TAYLOR_Q);
    portile_status status = PORTILE_OK;
    span piece = {0};
    for (int i = 0; status == PORTILE_OK && piece.first < tokens; i++) {
        piece.count = pieces == TOKEN_BY_TOKEN ? 1 : lengths[i % SWEEP_COUNT(lengths)];
        if (piece.count > tokens - piece.first)
            piece.count = tokens - piece.first;
        status =
            run_piece(*call, takes_queries ? piece : (span){0}, takes_keys ? piece : (span){0});
        piece.first += piece.count;
    }
    return status;
}

static portile_status add_shards(const op_call *call)
{
    const int64_t keys = tokens_of(call, TAYLOR_K);
    const portile_tensor *state = &call->tensors[TAYLOR_STATE];
    op_call second = *call;
    portile_tensor *shard = &second.tensors[TAYLOR_STATE];
    float *zeros = calloc((size_t)op_elements(state) + 1, sizeof *zeros);
    portile_status status =
        zeros ? portile_tensor_create(call->device, F32, state->rank, state->shape, zeros, shard)
              : PORTILE_OUT_OF_MEMORY;
    free(zeros);
    if (status != PORTILE_OK)
        return status;
    status = run_piece(*call, (span){0}, (span){0, keys / 3});
    if (status == PORTILE_OK)
        status = run_piece(second, (span){0}, (span){keys / 3, keys - keys / 3});
    if (status == PORTILE_OK)
        status = portile_add(call->device, state, shard, state, NULL);
    portile_tensor_release(shard);
    return status;
}

portile_status taylor_run_in_pieces(const op_call *call, taylor_pieces pieces)
{
    if (call->options.taylor_attention.is_causal)
        return run_all(call, pieces, true, true);
    const portile_status status =
        pieces == TWO_SHARDS ? add_shards(call) : run_all(call, pieces, false, true);
    return status == PORTILE_OK ? run_all(call, pieces, true, false) : status;
}
