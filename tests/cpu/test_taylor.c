/* What the sweep doesn't reach in Taylor attention on CPUs: every schedule. */
#include "tests/support.h"

#include <math.h>
#include <stdlib.h>

/* The results come last. */
enum { Q, K, V, D_OUT, KEY_MASK, STATE, OUT, D_Q, D_K, D_V, TENSORS };

typedef struct shape {
    int64_t heads, sharers, queries, keys, width, cols;
    bool is_causal;
    bool cancels; /* every 97th query takes the careful path */
} shape;

static float value_at(const shape *s, int which, int64_t index)
{
    if (which >= STATE)
        return 0;
    const int64_t col = index % s->width;
    if (s->cancels && which == K && col < 2)
        return 100;
    if (s->cancels && which == Q && col < 2)
        return index / s->width % 97 == 5 ? 100.0F - 200.0F * (float)col : 0;
    return (float)sin((double)index * (0.7 + which));
}

static portile_tensor create(portile_device *device, const shape *s, int which)
{
    const bool is_of_queries = which == Q || which == D_OUT || which == OUT || which == D_Q;
    const bool has_width = which == Q || which == K || which == D_Q || which == D_K;
    int64_t lengths[] = {s->heads, is_of_queries ? s->sharers : 1,
                         is_of_queries ? s->queries : s->keys, has_width ? s->width : s->cols};
    if (which == STATE) {
        lengths[2] = (s->width + 1) * (s->width + 2) / 2;
        lengths[3]++;
    }
    const bool is_mask = which == KEY_MASK;
    const int64_t count = lengths[0] * lengths[1] * lengths[2] * (is_mask ? 1 : lengths[3]);
    float *data = calloc((size_t)count, sizeof *data);
    for (int64_t i = 0; i < count; i++) {
        if (is_mask)
            ((bool *)data)[i] = i % 7 != 3;
        else
            data[i] = value_at(s, which, i);
    }
    portile_tensor tensor;
    assert_ok(portile_tensor_create(device, is_mask ? PORTILE_BOOL : PORTILE_F32, is_mask ? 3 : 4,
                                    lengths, data, &tensor));
    free(data);
    return tensor;
}

/* The state, the result and the gradients, one after another, for free(). */
static float *run(const shape *s, portile_device_options device_options, int64_t *bytes)
{
    portile_device *device = open_device_with("cpu", device_options);
    portile_tensor x[TENSORS];
    int64_t total = 0;
    for (int i = 0; i < TENSORS; i++) {
        x[i] = create(device, s, i);
        total += portile_buffer_size(x[i].buffer);
    }
    portile_taylor_attention_options options = PORTILE_TAYLOR_ATTENTION_OPTIONS_INIT;
    options.is_causal = s->is_causal;
    options.key_mask = &x[KEY_MASK];
    options.state = &x[STATE];
    /* Rows that cancel against an earlier call's keys would only be NaN. */
    if (!s->cancels)
        assert_ok(portile_taylor_attention(device, &x[Q], &x[K], &x[V], &x[OUT], &options));
    assert_ok(portile_taylor_attention_backward(device, &x[Q], &x[K], &x[V], &x[D_OUT], &x[D_Q],
                                                &x[D_K], &x[D_V], &options));
    assert_ok(portile_taylor_attention(device, &x[Q], &x[K], &x[V], &x[OUT], &options));

    char *result = malloc((size_t)total);
    *bytes = 0;
    for (int i = 0; i < TENSORS; i++) {
        const int64_t size = i >= STATE ? portile_buffer_size(x[i].buffer) : 0;
        assert_ok(portile_buffer_read(x[i].buffer, 0, result + *bytes, size));
        *bytes += size;
        portile_tensor_release(&x[i]);
    }
    portile_device_release(device);
    return (float *)result;
}

enum { LEAST_WORKSPACE = 4 << 20 };

static const struct {
    shape shape;
    portile_device_options sharing;
} plans[] = {
    /* One head in several rounds of segments. */
    {{1, 1, 14000, 14000, 5, 7, true, false}, {.threads = 3}},
    {{1, 1, 14000, 13000, 5, 7, false, false}, {.threads = 3}},
    /* Several heads in a round, and a last round with fewer. */
    {{3, 1, 2100, 2100, 8, 9, true, false}, {.threads = 16}},
    {{3, 2, 4000, 3000, 8, 9, false, false}, {.threads = 2}},
    /* A causal segment's sharers in several tasks. */
    {{1, 7, 600, 600, 8, 20, true, false}, {.threads = 5}},
    /* Tiles of columns, which share the state's last column. */
    {{2, 2, 1100, 1100, 4, 300, true, false}, {.threads = 9}},
    {{40, 3, 1, 1, 16, 300, true, false}, {.threads = 5}},
    /* Several groups of heads, and fewer workers than threads. */
    {{70, 1, 600, 600, 3, 4, true, false}, {.threads = 2}},
    {{2, 1, 2100, 2100, 40, 40, true, false}, {.threads = 16, .workspace_bytes = LEAST_WORKSPACE}},
    /* The careful path. */
    {{1, 2, 2500, 2500, 6, 5, true, true}, {.threads = 5}},
    {{2, 1, 700, 2500, 6, 5, false, true}, {.threads = 5}},
};

LOOP_TEST(a_schedule_changes_no_bits, COUNT(plans))
{
    int64_t bytes;
    float *alone = run(&plans[_i].shape, (portile_device_options){.threads = 1}, &bytes);
    float *shared = run(&plans[_i].shape, plans[_i].sharing, &bytes);
    int64_t not_finite = 0;
    for (int64_t i = 0; i < bytes / (int64_t)sizeof(float); i++)
        not_finite += !isfinite(alone[i]);
    ck_assert_int_eq(not_finite, 0);
    ck_assert_mem_eq(alone, shared, bytes);
    free(alone);
    free(shared);
}
