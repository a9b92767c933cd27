/* What the sweep doesn't reach in fused attention on CPUs: the plan, very long rows, and keys that
 * must not even be read. */
#include "src/hooks.h"
#include "tests/support.h"
#include "tests/sweep/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>

FIXTURE(open_cpu, close_cpu)

/* One head, in a new buffer. */
static portile_tensor head_of(portile_device *device, portile_dtype dtype, int64_t tokens,
                              int64_t width, double (*value)(int64_t index))
{
    void *data = calloc((size_t)(tokens * width), sizeof(float));
    for (int64_t i = 0; i < tokens * width; i++)
        sweep_store(dtype, data, i, value(i));
    portile_tensor tensor;
    assert_ok(
        portile_tensor_create(device, dtype, 4, (int64_t[]){1, 1, tokens, width}, data, &tensor));
    free(data);
    return tensor;
}

static double wave(int64_t index)
{
    return sin((double)index * 0.7);
}

static double one(int64_t index)
{
    (void)index;
    return 1;
}

/* Releases the inputs, and returns the f32 result for free(). */
static float *attend(portile_device *device, portile_tensor q, portile_tensor k, portile_tensor v,
                     const portile_attention_options *options)
{
    portile_tensor out = head_of(device, PORTILE_F32, q.shape[2], v.shape[3], one);
    assert_ok(portile_attention(device, &q, &k, &v, &out, NULL, options));
    const int64_t bytes = q.shape[2] * v.shape[3] * (int64_t)sizeof(float);
    float *result = malloc((size_t)bytes);
    assert_ok(portile_buffer_read(out.buffer, 0, result, bytes));
    portile_tensor_release(&q);
    portile_tensor_release(&k);
    portile_tensor_release(&v);
    portile_tensor_release(&out);
    return result;
}

static const struct {
    int queries, keys, width;
    const char *kernel;
} plans[] = {{1, 9000, 64, "attention flat split"},
             {70, 3000, 32, "attention split"},
             {200, 300, 576, "attention"}};

LOOP_TEST(threads_and_work_space_change_no_bits, COUNT(plans))
{
    const portile_device_options options[] = {{.threads = 1},
                                              {.threads = 5, .workspace_bytes = 4 << 20}};
    const int width = plans[_i].width;
    float *results[2];
    for (int i = 0; i < 2; i++) {
        portile_device *device = open_device_with("cpu", options[i]);
        results[i] = attend(device, head_of(device, PORTILE_BF16, plans[_i].queries, width, wave),
                            head_of(device, PORTILE_BF16, plans[_i].keys, width, wave),
                            head_of(device, PORTILE_BF16, plans[_i].keys, width, wave), NULL);
        ck_assert_str_eq(strchr(portile_last_kernel(), ' ') + 1, plans[_i].kernel);
        portile_device_release(device);
    }
    ck_assert_mem_eq(results[0], results[1], sizeof(float) * plans[_i].queries * width);
    free(results[0]);
    free(results[1]);
}

static double tenth(int64_t index)
{
    (void)index;
    return 0.1;
}

/* Rounding errors don't cancel among equal terms. The keys are not split, which would hide that. */
LOOP_TEST(a_million_equal_keys_stay_accurate, 2)
{
    ptl_force(cpu_device, &(ptl_forced){.splits = 1});
    portile_tensor k = head_of(cpu_device, PORTILE_F32, 1, 1, one);
    portile_tensor v = head_of(cpu_device, PORTILE_F32, 1, 1, tenth);
    k.shape[2] = v.shape[2] = 1000000;
    k.strides[2] = v.strides[2] = 0;
    float *result =
        attend(cpu_device, head_of(cpu_device, PORTILE_F32, _i ? 32 : 1, 1, one), k, v, NULL);
    ck_assert_ptr_null(strstr(portile_last_kernel(), "split"));
    ck_assert_float_eq_tol(result[0], 0.1F, 0.1F * 5e-6F);
    free(result);
}

static double leap(int64_t key)
{
    return key == 300 ? 200 : 0;
}

static double hundreds(int64_t key)
{
    return floor((double)key / 100);
}

/* AMX weighs a tile against the largest logit of the earlier ones, and must notice the overflow. */
TEST(a_late_logit_may_dwarf_the_earlier_ones)
{
    float *result = attend(cpu_device, head_of(cpu_device, PORTILE_BF16, 40, 1, one),
                           head_of(cpu_device, PORTILE_BF16, 512, 1, leap),
                           head_of(cpu_device, PORTILE_BF16, 512, 1, hundreds), NULL);
    for (int row = 0; row < 40; row++)
        ck_assert_float_eq_tol(result[row], 3, 1e-5F);
    free(result);
}

/* The middle third of k and v is all that can be read, and all that the window shows. */
LOOP_TEST(keys_outside_the_window_are_not_read, 2)
{
    enum { THIRD = 1 << 16, WIDTH = 64, KEYS = THIRD / WIDTH / sizeof(uint16_t) };
    const int queries = _i ? 100 : 1;
    char *memory = mmap(NULL, 3 * THIRD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert_int_eq(mprotect(memory + THIRD, THIRD, PROT_READ | PROT_WRITE), 0);
    for (int i = 0; i < KEYS * WIDTH; i++)
        sweep_store(PORTILE_BF16, memory + THIRD, i, 2);
    portile_tensor sides[2];
    for (int i = 0; i < 2; i++) {
        portile_buffer *buffer = NULL;
        assert_ok(portile_buffer_wrap(cpu_device, memory, 3 * THIRD, &buffer));
        assert_ok(portile_tensor_view(buffer, PORTILE_BF16, 0, 4,
                                      (int64_t[]){1, 1, 3 * KEYS, WIDTH}, NULL, &sides[i]));
    }
    portile_attention_options options = PORTILE_ATTENTION_OPTIONS_INIT;
    options.is_causal = true;
    options.query_offset = 2 * KEYS - queries;
    options.window_left = KEYS - queries;
    float *result = attend(cpu_device, head_of(cpu_device, PORTILE_BF16, queries, WIDTH, one),
                           sides[0], sides[1], &options);
    for (int i = 0; i < queries * WIDTH; i++)
        ck_assert_float_eq_tol(result[i], 2, 1e-4F);
    free(result);
    munmap(memory, 3 * THIRD);
}

/* If the driver rejected it, the GPUs' plain loop would give the same results ten times slower. */
TEST(pocl_runs_the_loop_for_cpus)
{
    portile_device *device = open_device(POCL);
    free(attend(device, head_of(device, PORTILE_F32, 1, 64, one),
                head_of(device, PORTILE_F32, 1, 64, one), head_of(device, PORTILE_F32, 1, 64, one),
                NULL));
    assert_says(portile_last_kernel(), "x128x64");
    portile_device_release(device);
}
