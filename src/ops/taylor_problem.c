/* Orders the batch of Taylor attention so that a back end sums each matrix of keys once. */
#include "taylor_problem.h"

#include "src/check/batch.h"

enum { QUERY_TENSORS = 3 };

static const int query_tensors[QUERY_TENSORS] = {Q, OUT, D_Q};

static bool is_shared(const ptl_view *x, const ptl_view *whole, int axis)
{
    static const int key_tensors[] = {K, V, STATE, KEY_MASK, D_K, D_V};
    for (size_t i = 0; i < sizeof key_tensors / sizeof *key_tensors; i++) {
        if (ptl_broadcast_stride(&x[key_tensors[i]], whole, axis) != 0)
            return false;
    }
    return true;
}

/* Makes a batch axis part of the queries' rows, if it lies just outside or just inside them. */
static bool fold_axis(ptl_taylor *p, const ptl_batched *operands, int axis)
{
    const ptl_view *out = operands[OUT].view;
    int64_t strides[QUERY_TENSORS];
    bool lies_outside = true;
    bool lies_inside = true;
    for (int i = 0; i < QUERY_TENSORS; i++) {
        const ptl_batched *operand = &operands[query_tensors[i]];
        strides[i] = ptl_broadcast_stride(operand->view, out, axis);
        lies_outside &= strides[i] == p->queries * operand->matrix->row_stride;
        lies_inside &= operand->matrix->row_stride == out->shape[axis] * strides[i];
    }
    if (lies_inside || p->queries == 1) {
        for (int i = 0; i < QUERY_TENSORS; i++)
            operands[query_tensors[i]].matrix->row_stride = strides[i];
    } else if (!lies_outside) {
        return false;
    }
    p->queries *= out->shape[axis];
    return true;
}

/* `is_sharing` marks the sharers' axes, and loses those that become rows. */
static void fold_sharers(ptl_taylor *p, const ptl_batched *operands, bool *is_sharing)
{
    /* One axis may bring another into reach. */
    for (bool has_folded = true; has_folded;) {
        has_folded = false;
        for (int axis = PTL_MAX_BATCH_RANK - 1; axis >= 0; axis--) {
            if (is_sharing[axis] && fold_axis(p, operands, axis)) {
                is_sharing[axis] = false;
                has_folded = true;
            }
        }
    }
}

static void order_batch(ptl_taylor *p, const ptl_view *x, const ptl_view *whole,
                        const ptl_batched *operands)
{
    bool is_sharing[PTL_MAX_BATCH_RANK] = {false};
    p->batch = (ptl_batch){.count = 1};
    for (int axis = 0; axis < whole->rank - 2; axis++) {
        if (whole->shape[axis] == 1)
            continue;
        is_sharing[axis] = is_shared(x, whole, axis);
        if (!is_sharing[axis])
            ptl_append_batch_axis(&p->batch, whole, axis, operands, TENSORS);
    }
    /* A single causal query sees every key, so the heads of a decoded token fold too. */
    if (!p->is_causal || p->queries == 1)
        fold_sharers(p, operands, is_sharing);
    p->is_causal = p->is_causal && p->queries == p->keys;
    const int64_t key_matrices = p->batch.count;
    for (int axis = 0; axis < whole->rank - 2; axis++) {
        if (is_sharing[axis])
            ptl_append_batch_axis(&p->batch, whole, axis, operands, TENSORS);
    }
    p->sharers = p->batch.count / key_matrices;
}

void ptl_describe_taylor(const ptl_view x[TENSORS], bool is_causal, ptl_taylor_backward *problem)
{
    ptl_taylor *p = &problem->forward;
    const bool has_queries = x[OUT].count > 0 || x[D_Q].count > 0;
    p->queries = has_queries ? ptl_rows_of(&x[Q]) : 0;
    p->keys = ptl_rows_of(&x[K]);
    p->width = (int)ptl_cols_of(&x[K]);
    p->cols = ptl_cols_of(&x[V]);
    p->is_causal = is_causal && p->queries == p->keys;

    ptl_matrix *matrices[TENSORS] = {&p->q,         &p->k,         &p->v,
                                     &p->out,       &p->state,     &p->key_mask,
                                     &problem->d_q, &problem->d_k, &problem->d_v};
    ptl_batched operands[TENSORS];
    for (int i = Q; i < TENSORS; i++) {
        *matrices[i] = ptl_matrix_of(&x[i]);
        operands[i] = (ptl_batched){&x[i], matrices[i]};
    }
    if (has_queries) {
        order_batch(p, x, &x[OUT], operands);
        return;
    }
    /* The queries' batch may be empty where that of the keys is not. */
    const ptl_view absent = {0};
    for (int i = 0; i < QUERY_TENSORS; i++)
        operands[query_tensors[i]].view = &absent;
    p->batch = ptl_merge_batch(x[D_K].memory ? &x[D_K] : &x[STATE], operands, TENSORS);
    p->sharers = 1;
}
