/* One decoding step, on the program's own OpenCL queue and buffers: a new token's grouped-query
 * heads attend to the filled part of a KV cache. Nothing is copied, and only the last read waits.
 */
#include "example.h"

#include <portile/opencl.h>

enum { KV_HEADS = 2, GROUP = 4, HEADS = KV_HEADS * GROUP, CAPACITY = 512, FILLED = 300 };

static float queries[HEADS][HEAD_SIZE], result[HEADS][HEAD_SIZE];
static float keys[CAPACITY][KV_HEADS][HEAD_SIZE], values[CAPACITY][KV_HEADS][HEAD_SIZE];

static void must_cl(cl_int code)
{
    if (code != CL_SUCCESS) {
        fprintf(stderr, "OpenCL returned %d\n", code);
        exit(EXIT_FAILURE);
    }
}

static cl_device_id find_device(void)
{
    cl_platform_id platforms[16];
    cl_uint count = 0;
    must_cl(clGetPlatformIDs(16, platforms, &count));
    cl_device_id id = NULL;
    cl_int code = CL_DEVICE_NOT_FOUND;
    for (cl_uint i = 0; i < count && i < 16 && code != CL_SUCCESS; i++)
        code = clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &id, NULL);
    must_cl(code);
    return id;
}

static cl_mem make_memory(cl_context context, void *data, size_t bytes)
{
    cl_int code;
    cl_mem memory = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, data, &code);
    must_cl(code);
    return memory;
}

static portile_tensor wrap(portile_device *device, cl_mem memory, const int64_t shape[4])
{
    portile_buffer *buffer;
    portile_tensor tensor;
    must(portile_cl_wrap_buffer(device, memory, &buffer));
    must(portile_tensor_view(buffer, PORTILE_F32, 0, 4, shape, NULL, &tensor));
    return tensor;
}

/* The cache's filled tokens, seen as (1, KV_HEADS, FILLED, HEAD_SIZE). */
static portile_tensor wrap_cache(portile_device *device, cl_mem memory)
{
    portile_tensor cache = wrap(device, memory, (int64_t[]){1, CAPACITY, KV_HEADS, HEAD_SIZE});
    must(portile_tensor_slice(&cache, 1, 0, FILLED, 1, &cache));
    must(portile_tensor_transpose(&cache, 1, 2, &cache));
    return cache;
}

enum { Q, K, V, OUT, BUFFERS };

static void enqueue_step(portile_device *device, const cl_mem memory[BUFFERS])
{
    portile_tensor q = wrap(device, memory[Q], (int64_t[]){1, HEADS, 1, HEAD_SIZE});
    portile_tensor k = wrap_cache(device, memory[K]);
    portile_tensor v = wrap_cache(device, memory[V]);
    portile_tensor out = wrap(device, memory[OUT], q.shape);
    must(portile_attention(device, &q, &k, &v, &out, NULL, NULL));

    /* Queued work keeps what it needs. */
    portile_tensor_release(&q);
    portile_tensor_release(&k);
    portile_tensor_release(&v);
    portile_tensor_release(&out);
}

static int check_result(void)
{
    int mismatches = 0;
    for (int head = 0; head < HEADS; head++) {
        reference sums = {0};
        for (int n = 0; n < FILLED; n++)
            attend(&sums, queries[head], keys[n][head / GROUP], values[n][head / GROUP]);
        mismatches += count_mismatches(&sums, result[head]);
    }
    printf("%d values differ from attention in plain C\n", mismatches);
    return mismatches == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(void)
{
    fill_randomly(queries, sizeof queries);
    fill_randomly(keys, sizeof keys);
    fill_randomly(values, sizeof values);

    cl_int code;
    cl_device_id id = find_device();
    cl_context context = clCreateContext(NULL, 1, &id, NULL, NULL, &code);
    must_cl(code);
    cl_command_queue queue = clCreateCommandQueue(context, id, 0, &code);
    must_cl(code);
    const cl_mem memory[BUFFERS] = {
        make_memory(context, queries, sizeof queries), make_memory(context, keys, sizeof keys),
        make_memory(context, values, sizeof values), make_memory(context, result, sizeof result)};

    portile_device *device;
    must(portile_cl_wrap_queue(queue, NULL, &device));
    enqueue_step(device, memory);
    must_cl(
        clEnqueueReadBuffer(queue, memory[OUT], CL_TRUE, 0, sizeof result, result, 0, NULL, NULL));

    portile_device_release(device);
    for (int i = 0; i < BUFFERS; i++)
        clReleaseMemObject(memory[i]);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return check_result();
}
