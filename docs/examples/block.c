/* One Llama-style block, with the calls of llama.py. A prompt fills the KV cache, and one more
 * token follows it. Only the tokens go to the device, and only the results come back. */
#include "block_reference.h"

enum { MOST_TENSORS = 32 };

typedef struct block {
    portile_device *device;
    portile_tensor embedding, attention_norm, qkv, o, mlp_norm, gate, up, down, cos, sin;
    portile_tensor cache; /* (1, the keys' heads and then the values', TOKENS, HEAD_SIZE) */
    portile_tensor owned[MOST_TENSORS];
    int owned_count;
} block;

static portile_tensor make(block *self, portile_dtype dtype, int rank, const int64_t *shape,
                           const void *values)
{
    portile_tensor *tensor = &self->owned[self->owned_count++];
    must(portile_tensor_create(self->device, dtype, rank, shape, values, tensor));
    return *tensor;
}

/* `values` may be NULL. */
static portile_tensor matrix(block *self, int64_t rows, int64_t cols, const void *values)
{
    return make(self, PORTILE_F32, 2, (int64_t[]){rows, cols}, values);
}

static void release_down_to(block *self, int count)
{
    while (self->owned_count > count)
        portile_tensor_release(&self->owned[--self->owned_count]);
}

static portile_tensor slice(portile_tensor x, int axis, int64_t start, int64_t count)
{
    must(portile_tensor_slice(&x, axis, start, count, 1, &x));
    return x;
}

/* (tokens, heads * HEAD_SIZE), seen as (1, heads, tokens, HEAD_SIZE). */
static portile_tensor by_head(portile_tensor x)
{
    const int64_t shape[] = {1, x.shape[0], x.shape[1] / HEAD_SIZE, HEAD_SIZE};
    must(portile_tensor_reshape(&x, 4, shape, &x));
    must(portile_tensor_transpose(&x, 1, 2, &x));
    return x;
}

/* out = activation(x * weight) + beta * out. A checkpoint stores the weight transposed. */
static void linear(const block *self, const portile_tensor *x, portile_tensor weight,
                   portile_activation activation, float beta, const portile_tensor *out)
{
    portile_matmul_options options = PORTILE_MATMUL_OPTIONS_INIT;
    options.activation = activation;
    options.beta = beta;
    must(portile_tensor_transpose(&weight, 0, 1, &weight));
    must(portile_matmul(self->device, x, &weight, out, &options));
}

static void add_attention(block *self, const portile_tensor *x, int start, int count)
{
    const portile_tensor normed = matrix(self, count, WIDTH, NULL);
    const portile_tensor qkv = matrix(self, count, QKV_WIDTH, NULL);
    must(portile_rms_norm(self->device, x, &self->attention_norm, &normed, NULL));
    linear(self, &normed, self->qkv, PORTILE_ACTIVATION_NONE, 0, &qkv);

    const portile_tensor qk = slice(by_head(qkv), 1, 0, HEADS + KV_HEADS);
    const portile_tensor cosines = slice(self->cos, 0, start, count);
    const portile_tensor sines = slice(self->sin, 0, start, count);
    must(portile_rotary(self->device, &qk, &cosines, &sines, &qk, NULL));

    const portile_tensor kv = slice(by_head(qkv), 1, HEADS, KV_HEADS + KV_HEADS);
    const portile_tensor slots = slice(self->cache, 2, start, count);
    must(portile_copy(self->device, &kv, &slots, NULL));

    const portile_tensor filled = slice(self->cache, 2, 0, start + count);
    const portile_tensor q = slice(qk, 1, 0, HEADS), k = slice(filled, 1, 0, KV_HEADS);
    const portile_tensor v = slice(filled, 1, KV_HEADS, KV_HEADS);
    const portile_tensor mixed = matrix(self, count, WIDTH, NULL), out = by_head(mixed);
    portile_attention_options options = PORTILE_ATTENTION_OPTIONS_INIT;
    options.is_causal = 1;
    options.query_offset = start;
    must(portile_attention(self->device, &q, &k, &v, &out, NULL, &options));
    linear(self, &mixed, self->o, PORTILE_ACTIVATION_NONE, 1, x);
}

static void add_mlp(block *self, const portile_tensor *x, int count)
{
    const portile_tensor normed = matrix(self, count, WIDTH, NULL);
    const portile_tensor gate = matrix(self, count, INNER, NULL);
    const portile_tensor up = matrix(self, count, INNER, NULL);
    must(portile_rms_norm(self->device, x, &self->mlp_norm, &normed, NULL));
    linear(self, &normed, self->gate, PORTILE_ACTIVATION_SILU, 0, &gate);
    linear(self, &normed, self->up, PORTILE_ACTIVATION_NONE, 0, &up);
    must(portile_mul(self->device, &gate, &up, &gate, NULL));
    linear(self, &gate, self->down, PORTILE_ACTIVATION_NONE, 1, x);
}

/* Runs `count` tokens, which follow the cache's first `start`. */
static void run(block *self, const int32_t *tokens, int start, int count, float (*results)[WIDTH])
{
    const int kept = self->owned_count;
    const portile_tensor indices = make(self, PORTILE_I32, 1, (int64_t[]){count}, tokens + start);
    const portile_tensor x = matrix(self, count, WIDTH, NULL);
    must(portile_take(self->device, &self->embedding, &indices, &x, NULL));
    add_attention(self, &x, start, count);
    add_mlp(self, &x, count);
    must(portile_tensor_read(&x, results + start, count * (int64_t)sizeof *results));
    release_down_to(self, kept); /* the device reuses their memory */
}

static void load(block *self, const checkpoint *w)
{
    self->embedding = matrix(self, VOCABULARY, WIDTH, w->embedding);
    self->attention_norm = matrix(self, 1, WIDTH, w->attention_norm);
    self->qkv = matrix(self, QKV_WIDTH, WIDTH, w->qkv);
    self->o = matrix(self, WIDTH, WIDTH, w->o);
    self->mlp_norm = matrix(self, 1, WIDTH, w->mlp_norm);
    self->gate = matrix(self, INNER, WIDTH, w->gate);
    self->up = matrix(self, INNER, WIDTH, w->up);
    self->down = matrix(self, WIDTH, INNER, w->down);
    self->cos = matrix(self, TOKENS, PAIRS, w->cos);
    self->sin = matrix(self, TOKENS, PAIRS, w->sin);
    const int64_t shape[] = {1, KV_HEADS + KV_HEADS, TOKENS, HEAD_SIZE};
    self->cache = make(self, PORTILE_F32, 4, shape, NULL);
}

int main(void)
{
    static checkpoint weights;
    static float results[TOKENS][WIDTH];
    static const int32_t tokens[TOKENS] = {3, 14, 15, 9, 26, 5, 35, 8, 9, 7, 0, 49};
    make_checkpoint(&weights);

    block self = {0};
    must(portile_device_open(NULL, NULL, &self.device));
    load(&self, &weights);
    run(&self, tokens, 0, TOKENS - 1, results);
    run(&self, tokens, TOKENS - 1, 1, results);
    release_down_to(&self, 0);
    portile_device_release(self.device);
    return check_block(&weights, tokens, results);
}
