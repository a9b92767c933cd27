/* Each case is a call and the value of any one element of its result. A first operand starts at the
 * input's beginning, and a second one SHIFT elements in. */
#include "huge.h"

#include <math.h>
#include <stdbool.h>

enum { WIDTH = 64, ROW = 1 << 15, BLOCK = 128, BLOCK_AREA = BLOCK * BLOCK, D = 4 };

#define SHAPE(...) \
    (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), ((int64_t[]){__VA_ARGS__})

/* A failure leaves the buffer NULL, which the operation then reports. */
static portile_tensor input(const huge_run *run, int64_t offset, int rank, const int64_t *shape)
{
    portile_tensor view = {0};
    (void)portile_tensor_view(run->input, PORTILE_BF16, offset, rank, shape, NULL, &view);
    return view;
}

static const portile_tensor *result(huge_run *run, portile_dtype dtype, int rank,
                                    const int64_t *shape)
{
    run->result.buffer = NULL;
    (void)portile_tensor_view(run->output, dtype, 0, rank, shape, NULL, &run->result);
    return &run->result;
}

static double second_at(int64_t index)
{
    return input_at(index + SHIFT);
}

/* How many of 0 to count - 1 leave this remainder. */
static double repeats(int64_t count, int remainder)
{
    const int64_t whole = count / PERIOD;
    return (double)(whole + (remainder < count % PERIOD));
}

static double dot(int64_t first, int64_t first_step, int64_t second, int64_t second_step,
                  int64_t count)
{
    double sum = 0;
    for (int i = 0; i < PERIOD && i < count; i++)
        sum += repeats(count, i) * input_at(first + i * first_step) *
               second_at(second + i * second_step);
    return sum;
}

/* ---- add and copy ---- */

static portile_status add(huge_run *run)
{
    const portile_tensor a = input(run, 0, SHAPE(run->elements));
    const portile_tensor b = input(run, SHIFT, SHAPE(run->elements));
    return portile_add(run->device, &a, &b, result(run, PORTILE_BF16, 1, a.shape), NULL);
}

static double add_at(const huge_run *run, int64_t index)
{
    (void)run;
    return input_at(index) + second_at(index);
}

static portile_status transpose(huge_run *run)
{
    portile_tensor a = input(run, 0, SHAPE(run->elements / ROW, ROW));
    (void)portile_tensor_transpose(&a, 0, 1, &a);
    return portile_copy(run->device, &a, result(run, PORTILE_BF16, 2, a.shape), NULL);
}

static double transpose_at(const huge_run *run, int64_t index)
{
    const int64_t cols = run->elements / ROW;
    return input_at(index % cols * ROW + index / cols);
}

/* ---- Dense products ---- */

static portile_status tall(huge_run *run)
{
    const portile_tensor a = input(run, 0, SHAPE(run->elements / WIDTH, WIDTH));
    const portile_tensor b = input(run, SHIFT, SHAPE(WIDTH, WIDTH));
    return portile_matmul(run->device, &a, &b, result(run, PORTILE_BF16, 2, a.shape), NULL);
}

static double tall_at(const huge_run *run, int64_t index)
{
    (void)run;
    return dot(index - index % WIDTH, 1, index % WIDTH, WIDTH, WIDTH);
}

static portile_status deep(huge_run *run)
{
    const portile_tensor a = input(run, 0, SHAPE(WIDTH, run->elements / WIDTH));
    const portile_tensor b = input(run, SHIFT, SHAPE(run->elements / WIDTH, WIDTH));
    return portile_matmul(run->device, &a, &b, result(run, PORTILE_BF16, SHAPE(WIDTH, WIDTH)),
                          NULL);
}

static double deep_at(const huge_run *run, int64_t index)
{
    const int64_t depth = run->elements / WIDTH;
    return dot(index / WIDTH * depth, 1, index % WIDTH, WIDTH, depth);
}

static portile_status long_dot(huge_run *run)
{
    const portile_tensor a = input(run, 0, SHAPE(run->elements));
    const portile_tensor b = input(run, SHIFT, SHAPE(run->elements));
    return portile_matmul(run->device, &a, &b, result(run, PORTILE_BF16, 0, NULL), NULL);
}

static double long_dot_at(const huge_run *run, int64_t index)
{
    return dot(index, 1, 0, 1, run->elements);
}

static portile_status many_products(huge_run *run)
{
    const portile_tensor a = input(run, 0, SHAPE(run->elements / 2, 1, 1));
    const portile_tensor b = input(run, SHIFT, 3, a.shape);
    return portile_matmul(run->device, &a, &b, result(run, PORTILE_BF16, 3, a.shape), NULL);
}

static double many_products_at(const huge_run *run, int64_t index)
{
    (void)run;
    return input_at(index) * second_at(index);
}

/* With two columns in k there is one pair. */
static portile_status k_cross_mm(huge_run *run)
{
    const portile_tensor k = input(run, 0, SHAPE(run->elements / WIDTH, 2));
    const portile_tensor v = input(run, SHIFT, SHAPE(run->elements / WIDTH, WIDTH));
    return portile_k_cross_mm(run->device, &k, &v, result(run, PORTILE_F32, SHAPE(1, WIDTH)), NULL);
}

static double k_cross_mm_at(const huge_run *run, int64_t index)
{
    double sum = 0;
    for (int n = 0; n < PERIOD; n++)
        sum += repeats(run->elements / WIDTH, n) * input_at(2 * n) * input_at(2 * n + 1) *
               second_at(n * WIDTH + index);
    return 2 * sum;
}

/* ---- Block-sparse, under a layout of two blocks on the anti-diagonal ---- */

typedef enum sparse_call { SDD, DSD, DSD_GRADIENT, SPARSE_SOFTMAX } sparse_call;

static portile_status run_sparse(huge_run *run, sparse_call call)
{
    const int64_t z = run->elements / (2 * BLOCK_AREA);
    const portile_tensor blocks = input(run, 0, SHAPE(z, 2, BLOCK, BLOCK));
    const portile_tensor dense = input(run, 0, SHAPE(z, 1, 2 * BLOCK, BLOCK));
    const portile_tensor second = input(run, SHIFT, 4, dense.shape);
    const portile_tensor *out =
        result(run, PORTILE_BF16, 4, call == DSD ? dense.shape : blocks.shape);
    portile_blocksparse_matmul_options transposing = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT;
    transposing.trans_b = 1;
    portile_device *device = run->device;
    portile_layout *layout = NULL;
    portile_status status =
        portile_layout_create(device, (uint8_t[]){0, 1, 1, 0}, 1, 2, 2, BLOCK, &layout);
    if (status != PORTILE_OK)
        return status;
    if (call == SDD)
        status = portile_blocksparse_matmul(device, layout, PORTILE_SDD, &dense, &second, out,
                                            &transposing);
    else if (call == DSD)
        status =
            portile_blocksparse_matmul(device, layout, PORTILE_DSD, &blocks, &second, out, NULL);
    else if (call == DSD_GRADIENT)
        status = portile_blocksparse_matmul_backward(device, layout, PORTILE_DSD, &blocks, &second,
                                                     &dense, out, NULL, NULL);
    else
        status = portile_blocksparse_softmax(device, layout, &blocks, out, NULL);
    portile_layout_release(layout);
    return status;
}

static portile_status sdd(huge_run *run)
{
    return run_sparse(run, SDD);
}

static portile_status dsd(huge_run *run)
{
    return run_sparse(run, DSD);
}

static portile_status dsd_gradient(huge_run *run)
{
    return run_sparse(run, DSD_GRADIENT);
}

static portile_status sparse_softmax(huge_run *run)
{
    return run_sparse(run, SPARSE_SOFTMAX);
}

/* Where the second operand's block that meets an element starts. */
static int64_t other_block(int64_t index)
{
    return (index / BLOCK_AREA ^ 1) * BLOCK_AREA;
}

static double sdd_at(const huge_run *run, int64_t index)
{
    (void)run;
    return dot(index - index % BLOCK, 1, other_block(index) + index % BLOCK * BLOCK, 1, BLOCK);
}

static double dsd_at(const huge_run *run, int64_t index)
{
    (void)run;
    return dot(index - index % BLOCK, 1, other_block(index) + index % BLOCK, BLOCK, BLOCK);
}

/* ---- Softmax ---- */

static double softmax_in_rows_of(int64_t length, int64_t index)
{
    double sum = 0;
    for (int i = 0; i < PERIOD; i++)
        sum += repeats(length, i) * exp(input_at(index - index % length + i));
    return exp(input_at(index)) / sum;
}

static double sparse_softmax_at(const huge_run *run, int64_t index)
{
    (void)run;
    return softmax_in_rows_of(BLOCK, index);
}

static portile_status short_rows(huge_run *run)
{
    const portile_tensor a = input(run, 0, SHAPE(run->elements / WIDTH, WIDTH));
    return portile_softmax(run->device, &a, result(run, PORTILE_BF16, 2, a.shape), NULL);
}

static portile_status one_row(huge_run *run)
{
    const portile_tensor a = input(run, 0, SHAPE(1, run->elements));
    return portile_softmax(run->device, &a, result(run, PORTILE_BF16, 2, a.shape), NULL);
}

static double softmax_at(const huge_run *run, int64_t index)
{
    return softmax_in_rows_of(run->result.shape[1], index);
}

static portile_status softmax_gradient(huge_run *run)
{
    const portile_tensor out = input(run, 0, SHAPE(run->elements / ROW, ROW));
    const portile_tensor d_out = input(run, SHIFT, 2, out.shape);
    return portile_softmax_backward(run->device, &out, &d_out,
                                    result(run, PORTILE_BF16, 2, out.shape), NULL, NULL);
}

static double softmax_gradient_at(const huge_run *run, int64_t index)
{
    (void)run;
    const int64_t row = index - index % ROW;
    return input_at(index) * (second_at(index) - dot(row, 1, row, 1, ROW));
}

/* ---- Taylor attention, with k the same as q ---- */

static portile_status run_taylor(huge_run *run, bool is_causal)
{
    const portile_tensor q = input(run, 0, SHAPE(run->elements / WIDTH, D));
    const portile_tensor v = input(run, SHIFT, SHAPE(run->elements / WIDTH, WIDTH));
    portile_taylor_attention_options options = PORTILE_TAYLOR_ATTENTION_OPTIONS_INIT;
    options.is_causal = is_causal;
    return portile_taylor_attention(run->device, &q, &q, &v, result(run, PORTILE_BF16, 2, v.shape),
                                    &options);
}

static portile_status taylor(huge_run *run)
{
    return run_taylor(run, false);
}

static portile_status causal_taylor(huge_run *run)
{
    return run_taylor(run, true);
}

static double taylor_over(int64_t keys, int64_t index)
{
    double weighted = 0;
    double weights = 0;
    for (int n = 0; n < PERIOD; n++) {
        double s = 0;
        for (int i = 0; i < D; i++)
            s += input_at(index / WIDTH * D + i) * input_at(n * D + i) / sqrt(D);
        const double weight = repeats(keys, n) * (1 + s + s * s / 2);
        weighted += weight * second_at(n * WIDTH + index % WIDTH);
        weights += weight;
    }
    return weighted / weights;
}

static double taylor_at(const huge_run *run, int64_t index)
{
    return taylor_over(run->elements / WIDTH, index);
}

static double causal_taylor_at(const huge_run *run, int64_t index)
{
    (void)run;
    return taylor_over(index / WIDTH + 1, index);
}

const huge_case huge_cases[] = {
    {"add", add, add_at},
    {"a transposing copy", transpose, transpose_at},
    {"matmul with a tall a and c", tall, tall_at},
    {"matmul with a deep a and b", deep, deep_at},
    {"k_cross_mm", k_cross_mm, k_cross_mm_at},
    {"sdd", sdd, sdd_at},
    {"dsd", dsd, dsd_at},
    {"dsd's gradient", dsd_gradient, sdd_at},
    {"sparse softmax", sparse_softmax, sparse_softmax_at},
    {"softmax of short rows", short_rows, softmax_at},
    {"softmax of one row", one_row, softmax_at},
    {"softmax's gradient", softmax_gradient, softmax_gradient_at},
    {"Taylor attention", taylor, taylor_at},
    {"causal Taylor attention", causal_taylor, causal_taylor_at},
    {"one long dot product", long_dot, long_dot_at},
    {"a batch of 1x1 products", many_products, many_products_at},
    {0},
};
