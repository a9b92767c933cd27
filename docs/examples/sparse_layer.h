/* A causal attention layer in which each block of tokens sees a window of blocks and the first. */
#ifndef SPARSE_LAYER_H
#define SPARSE_LAYER_H

#include "example.h"

enum { HEADS = 2, TOKENS = 256, BLOCK = 32, BLOCKS = TOKENS / BLOCK, WINDOW = 3 };

typedef float activations[HEADS][TOKENS][HEAD_SIZE];

typedef struct layer {
    portile_device *device;
    portile_layout *layout;
    portile_tensor weights; /* the stored blocks of the attention matrix */
    portile_softmax_options softmax;
} layer;

static inline int is_stored(int block_row, int block_col)
{
    return block_col == 0 || (block_col <= block_row && block_row - block_col < WINDOW);
}

/* `values` may be NULL. */
static inline portile_tensor make_dense(const layer *self, const void *values)
{
    const int64_t shape[] = {1, HEADS, TOKENS, HEAD_SIZE};
    portile_tensor tensor;
    must(portile_tensor_create(self->device, PORTILE_F32, 4, shape, values, &tensor));
    return tensor;
}

static inline portile_tensor make_sparse(const layer *self)
{
    const int64_t shape[] = {1, HEADS * portile_layout_nnz(self->layout), BLOCK, BLOCK};
    portile_tensor tensor;
    must(portile_tensor_create(self->device, PORTILE_F32, 4, shape, NULL, &tensor));
    return tensor;
}

static inline layer make_layer(void)
{
    uint8_t mask[BLOCKS * BLOCKS];
    for (int i = 0; i < BLOCKS * BLOCKS; i++)
        mask[i] = (uint8_t)is_stored(i / BLOCKS, i % BLOCKS);

    layer self = {.softmax = PORTILE_SOFTMAX_OPTIONS_INIT};
    self.softmax.scale = 1 / sqrtf(HEAD_SIZE);
    self.softmax.is_causal = 1;
    must(portile_device_open(NULL, NULL, &self.device));
    /* A layout of one head serves them all. */
    must(portile_layout_create(self.device, mask, 1, BLOCKS, BLOCKS, BLOCK, &self.layout));
    self.weights = make_sparse(&self);
    return self;
}

/* out = softmax(q k') v, with nothing leaving the device. */
static inline void forward(const layer *self, const portile_tensor *q, const portile_tensor *k,
                           const portile_tensor *v, const portile_tensor *out)
{
    const portile_tensor *weights = &self->weights;
    portile_blocksparse_matmul_options scores = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT;
    scores.trans_b = 1;
    must(portile_blocksparse_matmul(self->device, self->layout, PORTILE_SDD, q, k, weights,
                                    &scores));
    must(portile_blocksparse_softmax(self->device, self->layout, weights, weights, &self->softmax));
    must(
        portile_blocksparse_matmul(self->device, self->layout, PORTILE_DSD, weights, v, out, NULL));
}

static inline void release_layer(const layer *self)
{
    portile_buffer_release(self->weights.buffer);
    portile_layout_release(self->layout);
    portile_device_release(self->device);
}

#endif
