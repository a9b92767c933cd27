/* Gradient descent through the layer of sparse_layer.h: q, k and v learn to produce a target.
 * The layer runs as three steps, since their gradients need its weights. Only the loss is worked
 * out on the host, to show that it falls. */
#include "sparse_layer.h"

enum { Q, K, V, Q_STEP, K_STEP, V_STEP, MINUS_TARGET, ERROR, WEIGHTS, D_WEIGHTS, TENSORS };
enum { STEPS = 8 };

#define LEARNING_RATE 0.25f

static activations scratch;

static portile_tensor make_sparse(const layer *self)
{
    const int64_t shape[] = {1, HEADS * portile_layout_nnz(self->layout), BLOCK, BLOCK};
    portile_tensor tensor;
    must(portile_tensor_create(self->device, PORTILE_F32, 4, shape, NULL, &tensor));
    return tensor;
}

static portile_softmax_options causal_softmax(void)
{
    portile_softmax_options options = PORTILE_SOFTMAX_OPTIONS_INIT;
    options.scale = 1 / sqrtf(HEAD_SIZE);
    options.is_causal = 1;
    return options;
}

/* Leaves softmax(q k') v in x[ERROR]. */
static void forward(const layer *self, const portile_tensor *x)
{
    const portile_softmax_options softmax = causal_softmax();
    portile_blocksparse_matmul_options scores = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT;
    scores.trans_b = 1;
    must(portile_blocksparse_matmul(self->device, self->layout, PORTILE_SDD, &x[Q], &x[K],
                                    &x[WEIGHTS], &scores));
    must(portile_blocksparse_softmax(self->device, self->layout, &x[WEIGHTS], &x[WEIGHTS],
                                     &softmax));
    must(portile_blocksparse_matmul(self->device, self->layout, PORTILE_DSD, &x[WEIGHTS], &x[V],
                                    &x[ERROR], NULL));
}

/* Half the squared error, whose gradient is the error itself. */
static double read_loss(const portile_tensor *error)
{
    must(portile_tensor_read(error, scratch, sizeof scratch));
    double loss = 0;
    for (int head = 0; head < HEADS; head++)
        for (int m = 0; m < TOKENS; m++)
            for (int i = 0; i < HEAD_SIZE; i++)
                loss += scratch[head][m][i] * scratch[head][m][i] / 2;
    return loss;
}

/* The forward calls in reverse. Scaling the first scales every gradient into a step downhill. */
static void backward(const layer *self, const portile_tensor *x)
{
    const portile_tensor *d_weights = &x[D_WEIGHTS];
    const portile_softmax_options softmax = causal_softmax();
    portile_blocksparse_matmul_options downhill = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT;
    portile_blocksparse_matmul_options scores = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT;
    downhill.alpha = -LEARNING_RATE;
    scores.trans_b = 1;
    must(portile_blocksparse_matmul_backward(self->device, self->layout, PORTILE_DSD, &x[WEIGHTS],
                                             &x[V], &x[ERROR], d_weights, &x[V_STEP], &downhill));
    must(portile_blocksparse_softmax_backward(self->device, self->layout, &x[WEIGHTS], d_weights,
                                              d_weights, NULL, &softmax));
    must(portile_blocksparse_matmul_backward(self->device, self->layout, PORTILE_SDD, &x[Q], &x[K],
                                             d_weights, &x[Q_STEP], &x[K_STEP], &scores));
}

int main(void)
{
    const layer attention = make_layer();
    portile_tensor x[TENSORS];
    for (int i = 0; i < TENSORS; i++) {
        fill_randomly(scratch, sizeof scratch);
        x[i] = i < WEIGHTS ? make_dense(&attention, scratch) : make_sparse(&attention);
    }

    double previous = INFINITY;
    int always_fell = 1;
    for (int step = 0; step < STEPS; step++) {
        forward(&attention, x);
        must(portile_add(attention.device, &x[ERROR], &x[MINUS_TARGET], &x[ERROR], NULL));
        backward(&attention, x);
        for (int i = Q; i <= V; i++)
            must(portile_add(attention.device, &x[i], &x[Q_STEP + i], &x[i], NULL));

        const double loss = read_loss(&x[ERROR]);
        printf("step %d: loss %.1f\n", step, loss);
        always_fell = always_fell && loss < previous;
        previous = loss;
    }

    for (int i = 0; i < TENSORS; i++)
        portile_buffer_release(x[i].buffer);
    release_layer(&attention);
    return always_fell ? EXIT_SUCCESS : EXIT_FAILURE;
}
