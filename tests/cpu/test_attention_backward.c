/* What the sweep doesn't reach in attention's backward pass on CPUs: the plan.
 */
#include "tests/support.h"
#include "tests/sweep/numbers.h"

#include <math.h>
#include <stdlib.h>

enum { Q, K, V, OUT, D_OUT, D_Q, D_K, D_V, LSE, TENSORS };

typedef struct shape {
    portile_dtype dtype;
    int64_t heads, queries, keys, width;
    int64_t window_left; /* 0 for none */
} shape;

static portile_tensor waves(portile_device *device, const shape *s, int which)
{
    const bool is_of_keys = which == K || which == V || which == D_K || which == D_V;
    const int64_t lengths[] = {1, is_of_keys ? 1 : s->heads, is_of_keys ? s->keys : s->queries,
                               which == LSE ? 1 : s->width};
    const int64_t count = lengths[1] * lengths[2] * lengths[3];
    const portile_dtype dtype = which == LSE ? PORTILE_F32 : s->dtype;
    void *data = calloc((size_t)count, sizeof(float));
    for (int64_t i = 0; i < count; i++)
        sweep_store(dtype, data, i, sin((double)i * (0.7 + which)));
    portile_tensor tensor;
    assert_ok(portile_tensor_create(device, dtype, which == LSE ? 3 : 4, lengths, data, &tensor));
    free(data);
    return tensor;
}

/* The three gradients' bytes, one after another, for free(). */
static char *differentiate(const shape *s, portile_device_options device_options,
                           const char *kernel, int64_t *bytes)
{
    portile_device *device = open_device_with("cpu", device_options);
    portile_tensor x[TENSORS];
    for (int i = 0; i < TENSORS; i++)
        x[i] = waves(device, s, i);
    portile_attention_options options = PORTILE_ATTENTION_OPTIONS_INIT;
    options.scale = 0.1F;
    if (s->window_left > 0) {
        options.is_causal = true;
        options.window_left = s->window_left;
    }
    assert_ok(portile_attention(device, &x[Q], &x[K], &x[V], &x[OUT], &x[LSE], &options));
    assert_ok(portile_attention_backward(device, &x[Q], &x[K], &x[V], &x[OUT], &x[LSE], &x[D_OUT],
                                         NULL, &x[D_Q], &x[D_K], &x[D_V], &options));
    ck_assert_str_eq(strchr(portile_last_kernel(), ' ') + 1, kernel);
    char *result = malloc(
        (size_t)(portile_buffer_size(x[D_Q].buffer) + 2 * portile_buffer_size(x[D_K].buffer)));
    *bytes = 0;
    for (int i = D_Q; i <= D_V; i++) {
        const int64_t size = portile_buffer_size(x[i].buffer);
        assert_ok(portile_buffer_read(x[i].buffer, 0, result + *bytes, size));
        *bytes += size;
    }
    for (int i = 0; i < TENSORS; i++)
        portile_tensor_release(&x[i]);
    portile_device_release(device);
    return result;
}

static const struct {
    shape shape;
    portile_device_options splitting;
} plans[] = {
    {{PORTILE_F32, 1, 300, 700, 40, 0}, {.threads = 5}},
    {{PORTILE_BF16, 3, 700, 700, 64, 150}, {.threads = 5}},
    {{PORTILE_F16, 1, 70, 200, 576, 0}, {.threads = 5, .workspace_bytes = 4 << 20}},
    /* The sums of all keys don't fit. */
    {{PORTILE_BF16, 1, 20, 9000, 64, 0}, {.threads = 1, .workspace_bytes = 4 << 20}},
};

LOOP_TEST(splitting_a_head_changes_no_bits, COUNT(plans))
{
    int64_t bytes;
    char *whole = differentiate(&plans[_i].shape, (portile_device_options){.threads = 1},
                                "attention_backward", &bytes);
    char *split =
        differentiate(&plans[_i].shape, plans[_i].splitting, "attention_backward split", &bytes);
    ck_assert_mem_eq(whole, split, bytes);
    free(whole);
    free(split);
}
