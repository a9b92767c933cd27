#include "draft.h"

#include <string.h>

enum { A, B, C, D, E };
enum { MOST_LINES = 3 };

typedef struct drafter {
    fuzz_input *input;
    sweep_call *call;
    portile_tensor *const *tensors;
    portile_dtype dtype;
    int batch_rank;
    int64_t batch[PORTILE_MAX_RANK];
    int64_t m, n, k;
    /* With a layout. */
    int block;
    int64_t blocks, layout_rows, layout_cols;
} drafter;

static int64_t wrapped_product(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

static bool is_rare(drafter *d)
{
    return fuzz_byte(d->input) >= 208;
}

static float draw_scale(drafter *d)
{
    static const float scales[] = {1, 0, -2, 3e38f};
    return scales[fuzz_below(d->input, COUNT_OF(scales))];
}

fuzz_reach reach_of(const portile_tensor *tensor)
{
    fuzz_reach reach = fuzz_reach_from(tensor->offset);
    for (int axis = 0; axis < tensor->rank && axis < PORTILE_MAX_RANK; axis++)
        fuzz_extend(&reach, tensor->shape[axis], tensor->strides[axis]);
    return reach;
}

/* Packed from any axis on, with some strides changed, and with its lowest element at 0. */
static void lay_out(drafter *d, portile_tensor *x)
{
    enum { PACKED, STEPPED, ANY, BROADCAST, REVERSED };
    const int first = fuzz_byte(d->input);
    const int changed = is_rare(d) ? fuzz_byte(d->input) : 0;
    int64_t stride = 1;
    for (int place = x->rank - 1; place >= 0; place--) {
        const int axis = (place + first) % x->rank;
        const int change = changed >> axis & 1 ? 1 + fuzz_below(d->input, REVERSED) : PACKED;
        if (change == STEPPED)
            stride = wrapped_product(stride, fuzz_number(d->input));
        x->strides[axis] = change == ANY ? fuzz_number(d->input) : stride;
        if (change == REVERSED)
            stride = wrapped_product(stride, -1);
        if (change == BROADCAST)
            x->strides[axis] = 0;
        else
            stride = wrapped_product(stride, x->shape[axis]);
    }
    x->offset = (int64_t)-reach_of(x).lowest;
}

static void make_matrices(drafter *d, int index, int64_t rows, int64_t cols)
{
    portile_tensor *x = d->tensors[index];
    /* Low bits broadcast an axis, and the top two leave axes out. */
    enum { VECTOR = 0xc0 };
    const unsigned shared = is_rare(d) ? (unsigned)fuzz_byte(d->input) : 0;
    x->dtype = is_rare(d) ? PORTILE_F32 + fuzz_below(d->input, 3) : d->dtype;
    for (unsigned axis = shared / 64; axis < (unsigned)d->batch_rank; axis++)
        x->shape[x->rank++] = shared >> axis & 1 ? 1 + (axis == 1 && is_rare(d)) : d->batch[axis];
    if (x->rank < PORTILE_MAX_RANK - 1 && shared != VECTOR)
        x->shape[x->rank++] = rows;
    x->shape[x->rank++] = cols;
    lay_out(d, x);
}

static void make_blocks(drafter *d, int index)
{
    const int64_t heads = d->batch[1];
    d->batch[1] = d->blocks;
    make_matrices(d, index, d->block, d->block);
    d->batch[1] = heads;
}

static void make_layout(drafter *d)
{
    uint8_t mask[4 * MOST_LINES * MOST_LINES];
    const int heads = (1 + fuzz_byte(d->input)) % 5;
    const int rows = (1 + fuzz_byte(d->input)) % (MOST_LINES + 1);
    const int cols = (1 + fuzz_byte(d->input)) % (MOST_LINES + 1);
    const int absent = fuzz_byte(d->input);
    for (int i = 0; i < heads * rows * cols; i++)
        mask[i] = !(absent >> i % 8 & 1);
    d->block = is_rare(d) ? 8 << fuzz_below(d->input, 5) : 8;
    REQUIRE(portile_layout_create(d->call->device, mask, heads, rows, cols, d->block,
                                  &d->call->layout) == PORTILE_OK);
    d->batch_rank = 2;
    d->batch[0] = fuzz_number(d->input);
    d->batch[1] = heads == 1 ? fuzz_number(d->input) : heads;
    d->blocks = wrapped_product(portile_layout_nnz(d->call->layout), heads == 1 ? d->batch[1] : 1);
    d->layout_rows = rows * d->block;
    d->layout_cols = cols * d->block;
}

static void draw_blocksparse(drafter *d)
{
    sweep_call *call = d->call;
    const int flags = fuzz_byte(d->input);
    call->options.blocksparse = (portile_blocksparse_matmul_options){
        sizeof call->options.blocksparse, .trans_a = flags & 1, .trans_b = flags & 2,
        .trans_c = flags & 4, .beta = (float)(flags & 8)};
    call->mode = PORTILE_SDD + fuzz_below(d->input, 3);
    make_layout(d);
    static const int sparse_sides[] = {[PORTILE_SDD] = C, [PORTILE_DSD] = A, [PORTILE_DDS] = B};
    const int sparse = sparse_sides[call->mode];
    int64_t *const sides[3][2] = {{&d->m, &d->k}, {&d->k, &d->n}, {&d->m, &d->n}};
    *sides[sparse][flags >> sparse & 1] = d->layout_rows;
    *sides[sparse][!(flags >> sparse & 1)] = d->layout_cols;
    const bool is_backward = call->function == CALL_BLOCKSPARSE_BACKWARD;
    for (int side = A; side <= C; side++) {
        const int index = is_backward && side == C ? D : side;
        const int turned = flags >> side & 1;
        if (side == sparse)
            make_blocks(d, index);
        else
            make_matrices(d, index, *sides[side][turned], *sides[side][!turned]);
    }
    for (int side = A; is_backward && side <= B; side++) {
        portile_tensor *gradient = d->tensors[side == A ? C : E];
        gradient->dtype = is_rare(d) ? d->dtype : PORTILE_F32;
        gradient->rank = d->tensors[side]->rank;
        memcpy(gradient->shape, d->tensors[side]->shape, sizeof gradient->shape);
        lay_out(d, gradient);
    }
}

static void draw_softmax(drafter *d, bool is_sparse, bool is_backward)
{
    const int flags = fuzz_byte(d->input);
    d->call->options.softmax = (portile_softmax_options){
        sizeof d->call->options.softmax, .query_offset = fuzz_number(d->input),
        .is_causal = flags & 1, .zero_masked_rows = flags & 2};
    d->call->options.softmax.scale = draw_scale(d);
    if (is_sparse)
        make_layout(d);
    for (int index = A; index <= C; index += is_backward ? 1 : 2) {
        if (is_sparse)
            make_blocks(d, index);
        else
            make_matrices(d, index, d->m, d->n);
    }
    if (flags & 4)
        make_matrices(d, is_backward ? E : B, is_sparse ? d->layout_rows : d->m, d->k);
}

static void draw_product(drafter *d)
{
    sweep_call *call = d->call;
    const portile_precision precision = fuzz_below(d->input, 3);
    const float beta = 1 - draw_scale(d);
    const bool is_matmul = call->function == CALL_MATMUL;
    if (is_matmul)
        call->options.matmul = (portile_matmul_options){
            sizeof call->options.matmul, NULL, draw_scale(d), beta, precision, 0};
    else
        call->options.k_cross_mm =
            (portile_k_cross_mm_options){sizeof call->options.k_cross_mm, NULL, beta, precision};
    make_matrices(d, A, is_matmul ? d->m : d->k, is_matmul ? d->k : d->m);
    make_matrices(d, B, d->k, d->n);
    d->dtype = is_matmul ? d->dtype : PORTILE_F32;
    make_matrices(d, C, is_matmul ? d->m : (int64_t)((fuzz_wide)d->m * ((fuzz_wide)d->m - 1) / 2),
                  d->n);
    /* A vector's axis is left out of the result too. */
    if (is_matmul && (call->a.rank == 1 || call->b.rank == 1) && call->c.rank > 0) {
        call->c.rank--;
        if (call->a.rank == 1 && call->c.rank > 0)
            call->c.shape[call->c.rank - 1] = d->n;
        lay_out(d, &call->c);
    }
}

static void draw_taylor(drafter *d)
{
    const bool is_causal = fuzz_below(d->input, 2);
    d->call->options.taylor = (portile_taylor_attention_options){sizeof d->call->options.taylor,
                                                                 NULL, draw_scale(d), is_causal};
    const int64_t keys = is_causal ? d->m : fuzz_number(d->input);
    make_matrices(d, A, d->m, d->k);
    make_matrices(d, B, keys, d->k);
    make_matrices(d, D, keys, d->n);
    make_matrices(d, C, d->m, d->n);
}

static void draw_arguments(drafter *d)
{
    const sweep_function function = d->call->function;
    switch (function) {
    case CALL_ADD:
    case CALL_COPY:
        d->call->options.elementwise.size = sizeof d->call->options.elementwise;
        for (int index = A; index <= C; index += function == CALL_ADD ? 1 : 2)
            make_matrices(d, index, d->m, d->n);
        break;
    case CALL_MATMUL:
    case CALL_K_CROSS_MM:
        draw_product(d);
        break;
    case CALL_BLOCKSPARSE:
    case CALL_BLOCKSPARSE_BACKWARD:
        draw_blocksparse(d);
        break;
    case CALL_TAYLOR:
        draw_taylor(d);
        break;
    default:
        draw_softmax(d, function == CALL_SPARSE_SOFTMAX || function == CALL_SPARSE_SOFTMAX_BACKWARD,
                     function == CALL_SOFTMAX_BACKWARD || function == CALL_SPARSE_SOFTMAX_BACKWARD);
    }
}

void draw_call(fuzz_input *input, portile_device *device, draft *made)
{
    sweep_call *call = &made->call;
    *made = (draft){.tensors = {&call->a, &call->b, &call->c, &call->d, &call->e}};
    call->device = device;
    call->function = fuzz_below(input, CALL_COUNT);
    drafter d = {.input = input, .call = call, .tensors = made->tensors};
    d.dtype = PORTILE_F32 + fuzz_below(input, 3);
    d.m = fuzz_number(input);
    d.n = fuzz_number(input);
    d.k = fuzz_number(input);
    d.batch_rank = fuzz_below(input, PORTILE_MAX_RANK);
    for (int axis = 0; axis < d.batch_rank; axis++)
        d.batch[axis] = fuzz_number(input);
    draw_arguments(&d);
    for (int index = A; index <= E; index++) {
        if (!made->tensors[index]->dtype)
            made->tensors[index] = NULL;
    }
}

void spoil_call(fuzz_input *input, draft *made)
{
    for (int choice = fuzz_byte(input); choice >= 128; choice = fuzz_byte(input)) {
        portile_tensor *x = made->tensors[choice % CALL_TENSORS];
        const int field = fuzz_below(input, 2 * PORTILE_MAX_RANK + 3);
        const int64_t value = fuzz_number(input);
        if (!x)
            continue;
        if (field < 2 * PORTILE_MAX_RANK)
            (field % 2 ? x->shape : x->strides)[field / 2] = value;
        else if (field == 2 * PORTILE_MAX_RANK)
            x->offset = value;
        else
            *(field % 2 ? &x->rank : &x->dtype) = (int32_t)value;
    }
}
