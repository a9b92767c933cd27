/* A causal attention layer in which each block of tokens sees a window of blocks and the first. */
#ifndef SPARSE_LAYER_H
#define SPARSE_LAYER_H

#include "example.h"

enum { HEADS = 2, TOKENS = 256, BLOCK = 32, BLOCKS = TOKENS / BLOCK, WINDOW = 3 };

typedef float activations[HEADS][TOKENS][HEAD_SIZE];

typedef struct layer {
    portile_device *device;
    portile_layout *layout;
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

static inline layer make_layer(void)
{
    uint8_t mask[BLOCKS * BLOCKS];
    for (int i = 0; i < BLOCKS * BLOCKS; i++)
        mask[i] = (uint8_t)is_stored(i / BLOCKS, i % BLOCKS);

    layer self;
    must(portile_device_open(NULL, NULL, &self.device));
    /* A layout of one head serves them all. */
    must(portile_layout_create(self.device, mask, 1, BLOCKS, BLOCKS, BLOCK, &self.layout));
    return self;
}

static inline void release_layer(const layer *self)
{
    portile_layout_release(self->layout);
    portile_device_release(self->device);
}

#endif
