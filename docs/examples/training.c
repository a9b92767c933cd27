/* Gradient descent through the layer of sparse_layer.h: q, k and v learn to produce a target.
 * Only the loss is worked out on the host, to show that it falls. */
#include "sparse_layer.h"

enum { Q, K, V, Q_STEP, K_STEP, V_STEP, MINUS_TARGET, OUT, ERROR, D_OUT, LSE, DOWNHILL, TENSORS };
enum { STEPS = 8 };

#define LEARNING_RATE 0.25f

static activations scratch;

/* The identity matrix times minus the learning rate. */
static portile_tensor make_downhill(const layer *self)
{
    static float values[HEAD_SIZE][HEAD_SIZE];
    for (int i = 0; i < HEAD_SIZE; i++)
        values[i][i] = -LEARNING_RATE;
    const int64_t shape[] = {HEAD_SIZE, HEAD_SIZE};
    portile_tensor tensor;
    must(portile_tensor_create(self->device, PORTILE_F32, 2, shape, values, &tensor));
    return tensor;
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

/* Leaves the error in x[ERROR], and moves q, k and v against its gradient. */
static void take_step(const layer *self, const portile_tensor *x)
{
    portile_attention_options causal = PORTILE_ATTENTION_OPTIONS_INIT;
    causal.is_causal = 1;
    must(portile_blocksparse_attention(self->device, self->layout, &x[Q], &x[K], &x[V], &x[OUT],
                                       &x[LSE], &causal));
    must(portile_add(self->device, &x[OUT], &x[MINUS_TARGET], &x[ERROR], NULL));

    /* Scaling the result's gradient scales every other into a step downhill. */
    must(portile_matmul(self->device, &x[ERROR], &x[DOWNHILL], &x[D_OUT], NULL));
    must(portile_blocksparse_attention_backward(self->device, self->layout, &x[Q], &x[K], &x[V],
                                                &x[OUT], &x[LSE], &x[D_OUT], NULL, &x[Q_STEP],
                                                &x[K_STEP], &x[V_STEP], &causal));
    for (int i = Q; i <= V; i++)
        must(portile_add(self->device, &x[i], &x[Q_STEP + i], &x[i], NULL));
}

int main(void)
{
    const layer attention = make_layer();
    portile_tensor x[TENSORS];
    for (int i = 0; i < LSE; i++) {
        fill_randomly(scratch, sizeof scratch);
        x[i] = make_dense(&attention, scratch);
    }
    const int64_t rows[] = {1, HEADS, TOKENS};
    must(portile_tensor_create(attention.device, PORTILE_F32, 3, rows, NULL, &x[LSE]));
    x[DOWNHILL] = make_downhill(&attention);

    double previous = INFINITY;
    int always_fell = 1;
    for (int step = 0; step < STEPS; step++) {
        take_step(&attention, x);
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
